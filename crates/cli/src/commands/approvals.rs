//! `mcpool approvals`. The command works on the store, so it reaches the calls of `serve`, `stdio`
//! and `call` alike.

use mcpool::internal::text::printable;
use mcpool_policy::internal::{Decider, Delivery};
use mcpool_policy::{Approval, Approvals};
use mcpool_store::internal::now_ms;
use mcpool_wire::json;
use serde::Serialize;

use crate::context::Context;
use crate::error::{CliError, Outcome};
use crate::output::{note, print, print_json};

const PAGE: u32 = 100;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the calls that wait for approval (the default)
    List,
    /// Approve one call
    Approve {
        /// The approval's id
        id: String,
        /// The reason, for the audit trail
        #[arg(long)]
        reason: Option<String>,
    },
    /// Deny one call
    Deny {
        /// The approval's id
        id: String,
        /// The reason that the caller is given
        #[arg(long)]
        reason: Option<String>,
    },
}

pub async fn run(context: &Context, args: Args) -> Outcome {
    let approvals = Approvals::new(context.store()?);
    let decider = Decider::operator("local", super::record::account().as_deref());
    let (id, is_approved, reason) = match args.command.unwrap_or(Command::List) {
        Command::List => return list(context, &approvals).await,
        Command::Approve { id, reason } => (id, true, reason),
        Command::Deny { id, reason } => (id, false, reason),
    };
    let delivery = approvals.decide(&id, is_approved, &decider, reason.as_deref()).await?;
    if let Some(why) = delivery.refusal() {
        if delivery.is_forbidden() {
            return Err(CliError::Failed(format!(
                "you may not approve this call here: {why}; an approver can in the dashboard, or through the admin API with their own key"
            )));
        }
        return Err(CliError::Failed(format!(
            "no call waits under {id:?}: {why}; `mcpool approvals` lists those that wait"
        )));
    }
    let waits_for_client = delivery == Delivery::WaitsForClient;
    match (context.options.json, is_approved) {
        (true, _) => print_json(&serde_json::json!({
            "id": id,
            "decision": if is_approved { "approve" } else { "deny" },
            "waits_for_client": waits_for_client,
        }))?,
        (false, true) if waits_for_client => note(
            "Approved, but the call has not run: its client has no request open. It runs if the client comes back in time.",
        ),
        (false, true) => note("Approved."),
        (false, false) => note("Denied."),
    }
    Ok(())
}

/// Prints the pending approvals. Arguments are shown in full, since an approval covers exactly
/// those arguments.
async fn list(context: &Context, pending: &Approvals) -> Outcome {
    #[derive(Serialize)]
    struct Listed {
        approvals: Vec<Approval>,
    }
    let mut approvals: Vec<Approval> = Vec::new();
    loop {
        let after = approvals.last().map_or("", Approval::id);
        match pending.pending(context.options.agent.as_deref(), after, PAGE).await? {
            page if page.is_empty() => break,
            page => approvals.extend(page),
        }
    }
    if context.options.json {
        return Ok(print_json(&Listed { approvals })?);
    }
    for approval in &approvals {
        let raw = approval.json().as_bytes();
        let field = |key| {
            let value = json::get(raw, key)?;
            Some(
                printable(&json::text(value).unwrap_or_else(|| String::from_utf8_lossy(value)))
                    .into_owned(),
            )
        };
        let left =
            json::get(raw, "expires_at").and_then(json::number::<i64>).unwrap_or(0) - now_ms();
        print(format_args!(
            "{}  {}  ({} s left)",
            approval.id(),
            field("tool").unwrap_or_default(),
            left.max(0) / 1000
        ))?;
        for key in
            ["agent", "principal", "user", "session", "rule", "reason", "arguments", "result"]
        {
            field(key).map(|value| print(format_args!("  {key:<10} {value}"))).transpose()?;
        }
    }
    note(match approvals.is_empty() {
        true => "No call waits for approval.",
        false => "Decide with `mcpool approvals approve ID` or `mcpool approvals deny ID`.",
    });
    Ok(())
}
