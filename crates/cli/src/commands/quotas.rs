//! `mcpool quotas`: shows and resets what has been used.

use mcpool_gateway::internal::Quota;
use mcpool_store::internal::{Page, QuotaFilter, QuotaUsage};
use serde_json::json;

use super::record::record;
use super::time::timestamp;
use crate::context::Context;
use crate::error::{CliError, Outcome};
use crate::output::{note, print_json, print_table};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    /// Only this rule's quotas
    #[arg(long, global = true)]
    rule: Option<String>,
    /// Only this user's
    #[arg(long, global = true, conflicts_with = "owner")]
    user: Option<String>,
    /// Only this owner's, as the list names it
    #[arg(long, global = true)]
    owner: Option<String>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List what has been used in the current periods (the default)
    List,
    /// Set what has been used back to nothing
    Reset,
}

pub async fn run(context: &Context, args: Args) -> Outcome {
    let (store, owner) =
        (context.store()?, args.user.map(|user| format!("user/{user}")).or(args.owner));
    let filter = QuotaFilter {
        rule: args.rule.as_deref(),
        agent: context.options.agent.as_deref(),
        owner: owner.as_deref(),
    };
    if let Some(Command::Reset) = args.command {
        let target =
            [filter.rule, filter.agent, filter.owner].into_iter().flatten().collect::<Vec<_>>();
        if target.is_empty() {
            return Err(CliError::Usage(
                "say which quotas, with --rule, --user, --owner or --agent".to_owned(),
            ));
        }
        let count = store.quotas().reset(filter).await?;
        record(context, "resetQuotas", &target.join(" "), filter.agent, None).await?;
        match context.options.json {
            true => print_json(&json!({"reset": count}))?,
            false => note(format_args!("Quotas that were reset: {count}.")),
        }
        return Ok(());
    }
    let mut used = store.quotas().list(filter, Page { after: "", limit: u32::MAX }).await?;
    used.sort_by(|a, b| a.key.cmp(&b.key));
    if context.options.json {
        return Ok(print_json(
            &json!({"quotas": Vec::from_iter(used.into_iter().map(Quota::from))}),
        )?);
    }
    let row = |QuotaUsage { key, used, limit, resets_at, .. }| {
        let [agent, owner] =
            [key.agent, key.owner].map(|it| if it.is_empty() { "all".to_owned() } else { it });
        [
            key.rule,
            agent,
            owner,
            used.to_string(),
            limit.to_string(),
            resets_at.map_or("never".to_owned(), timestamp),
        ]
    };
    Ok(print_table(
        ["RULE", "AGENT", "OWNER", "USED", "LIMIT", "RESETS"],
        used.into_iter().map(row),
    )?)
}
