//! `mcpool add` and `mcpool search`: finding a server, adding it, and trying it.

use std::io::{self, IsTerminal};
use std::time::Duration;

use mcpool::ServerState;
use mcpool::internal::calls::LocalClientKind;
use mcpool::internal::text::printable;
use serde_json::{Map, Value, json};

use super::agent::{local_client, run_and_shut_down, wait_for_servers};
use super::list::runs;
use crate::config_edit::{Add, EditTarget, quote};
use crate::context::Context;
use crate::error::{CliError, Outcome};
use crate::output::{note, print_json, print_table};
use crate::registry::{EntryBuilder, Registry, default_name, text};

/// How long a new server gets to answer. A first `npx` has a package to fetch.
const TRY_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct SearchArgs {
    /// Words that the server's name or description must have
    #[arg(required = true)]
    words: Vec<String>,
    /// The most servers to show
    #[arg(long, default_value_t = 30)]
    limit: usize,
}

pub async fn search(context: &Context, args: SearchArgs) -> Outcome {
    let registry = Registry::new(context.read_config()?.registry_url());
    let found = registry.search(&args.words, args.limit).await?;
    if context.options.json {
        return Ok(print_json(&json!({"servers": found}))?);
    }
    if found.is_empty() {
        note("The registry has no such server. It looks for at least one of the words in names.");
        return Ok(());
    }
    let row = |server| ["name", "version", "description"].map(|key| text(server, key).to_owned());
    print_table(["NAME", "VERSION", "DESCRIPTION"], found.iter().map(row))?;
    note("To add one: mcpool add --from-registry NAME");
    Ok(())
}

pub async fn add(context: &Context, args: Add) -> Outcome {
    let listed_name = args.from_registry.as_deref().map(default_name);
    let name = args.name.as_deref().or(listed_name).unwrap_or_default();
    let (base, may_start) = match &args.from_registry {
        Some(listed) => from_registry(context, listed, name, args.yes).await?,
        None => (Map::new(), true),
    };
    args.run(&EditTarget::of(context)?, name, base)?;
    // The entry stays even if the server fails: it may only lack a login, or be down just now.
    if may_start
        && !args.no_check
        && let Err(error) = try_server(context, name).await
    {
        let (name, error) = (printable(&quote(name)).into_owned(), error.to_string());
        note(format_args!("warning: it does not work yet: {}", printable(&error)));
        note(format_args!(
            "Fix it with `mcpool set {name} KEY=VALUE`, and check with `mcpool doctor`."
        ));
    }
    Ok(())
}

/// The entry for a server of the registry, once it has been shown, and whether the user has agreed
/// to run it.
async fn from_registry(
    context: &Context,
    listed: &str,
    name: &str,
    yes: bool,
) -> Outcome<(Map<String, Value>, bool)> {
    let (server, is_deprecated) =
        Registry::new(context.read_config()?.registry_url()).server(listed).await?;
    let mut builder = EntryBuilder::new(name);
    let entry = builder.entry(&server).ok_or_else(|| {
        CliError::Failed(format!(
            "{listed:?} has no package or endpoint that mcpool can use; add it by hand"
        ))
    })?;
    let shown = Value::Object(entry.clone());
    let deprecated = if is_deprecated { ", which is deprecated," } else { "" };
    note(printable(&format!(
        "{listed} {}{deprecated} is, as its publisher describes it:",
        text(&server, "version")
    )));
    note(format_args!("    {}", printable(&runs(&shown))));
    for (name, value) in
        ["env", "headers"].iter().filter_map(|key| shown[key].as_object()).flatten()
    {
        note(format_args!(
            "    with {}",
            printable(&format!("{name}={}", value.as_str().unwrap_or_default()))
        ));
    }
    builder
        .variables
        .iter()
        .for_each(|it| note(format_args!("It needs {it}: mcpool secret set {it}")));
    if yes {
        return Ok((entry, true));
    }
    if !io::stdin().is_terminal() {
        note("It is not started now, since nobody could agree to that; --yes does.");
        return Ok((entry, false));
    }
    note("Add it and run it? [y/N]");
    match io::stdin().lines().next().transpose()?.unwrap_or_default().trim().to_lowercase().as_str()
    {
        "y" | "yes" => Ok((entry, true)),
        _ => Err(CliError::Failed("nothing was added".to_owned())),
    }
}

/// Starts one server of the config, and says how many tools it has.
async fn try_server(context: &Context, name: &str) -> Outcome {
    let pool = context.pool(context.read_config()?)?;
    let client = local_client(LocalClientKind::Command, Some(name.to_owned()));
    let agent = pool.agent(context.agent_name())?.for_client(client).await?;
    run_and_shut_down(pool, agent, async |agent| {
        let _ = tokio::time::timeout(TRY_TIMEOUT, wait_for_servers(agent, async || false)).await;
        let Some(status) = agent.status().into_iter().find(|it| it.name == name) else {
            return Ok(());
        };
        match (status.error, status.state) {
            (Some(error), _) => return Err(CliError::Failed(error)),
            (None, ServerState::Connecting) => {
                return Err(CliError::Failed("it has not answered".into()));
            }
            (None, ServerState::Disabled) => {}
            (None, _) => {
                note(format_args!("It works, and has {}.", super::doctor::counted(status.tools)))
            }
        }
        Ok(())
    })
    .await
}
