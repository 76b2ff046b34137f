//! `mcpool tools`: lists the agent's tools.

use std::io;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use mcpool::internal::calls::ListKind;
use mcpool::internal::text::printable;
use mcpool::{Agent, Provider, ServerState, ServerStatus};
use mcpool_wire::{Era, json};
use tokio::time::timeout;

use super::agent::{wait_for_servers, with_agent, with_listing_agent};
use super::status::report_problems;
use crate::context::Context;
use crate::error::{CliError, Outcome};
use crate::gateway_client::RemoteAgent;
use crate::output::{note, print, print_json, print_table};

#[derive(clap::Args)]
pub struct Args {
    /// Show this tool alone, with its parameters and an example
    #[arg(conflicts_with = "format")]
    tool: Option<String>,
    /// Print the definitions for this model API, as a JSON array
    #[arg(long, value_name = "API", value_parser = providers())]
    format: Option<Provider>,
    /// Start the servers in this process, even if a gateway or a daemon is running
    #[arg(long)]
    no_daemon: bool,
}

fn providers() -> impl TypedValueParser<Value = Provider> {
    let names = Provider::ALL.iter().map(|provider| provider.name());
    PossibleValuesParser::new(names).try_map(|name| name.parse::<Provider>())
}

pub async fn run(context: &Context, args: Args) -> Outcome {
    let as_json = context.options.json;
    if let Some(name) = &args.tool {
        let show = async |agent: &Agent| describe(agent, name, as_json).await;
        return match args.no_daemon {
            true => with_agent(context, show).await,
            false => with_listing_agent(context, show).await,
        };
    }
    let own = async |agent: &Agent| list(agent, args.format, as_json).await;
    if args.no_daemon {
        return with_agent(context, own).await;
    }
    // A gateway returns only the list that its clients see: no provider's format, and in search
    // mode not the underlying tools.
    if args.format.is_none()
        && (as_json || !is_searching(context)?)
        && let Some(remote) = RemoteAgent::find(context).await?
    {
        remote.announce();
        let listed = remote.tools().await?;
        show(json::elements(&listed), as_json)?;
        return report_outcome(json::elements(&listed).next().is_some(), &remote.status().await?);
    }
    with_listing_agent(context, own).await
}

async fn describe(agent: &Agent, name: &str, as_json: bool) -> Outcome {
    super::call::find(agent, name).await?;
    let catalog = agent.current_catalog().await?;
    let entry = catalog.find(ListKind::Tools, name).ok_or_else(|| {
        CliError::Usage(format!("{name:?} is not listed; `mcpool tools` shows the tools that are"))
    })?;
    let tool = catalog.definition(ListKind::Tools, entry, Era::Modern);
    Ok(match as_json {
        true => print(String::from_utf8_lossy(&tool)),
        false => super::tool_help::show(name, &serde_json::from_slice(&tool).unwrap_or_default()),
    }?)
}

/// Whether the agent has `expose: search` or `expose: code`.
fn is_searching(context: &Context) -> Outcome<bool> {
    let shown = context.read_config()?.show();
    let expose = shown["agents"][context.agent_name()].get("expose").unwrap_or(&shown["expose"]);
    Ok(expose == "search" || expose == "code")
}

async fn list(agent: &Agent, format: Option<Provider>, as_json: bool) -> Outcome {
    // The catalog is ready once `startup_wait` has passed, whatever is still starting.
    wait_for_servers(agent, async || timeout(Duration::ZERO, agent.wait_for_lists()).await.is_ok())
        .await?;
    let tools = agent.list_tools().await;
    if let Some(provider) = format {
        // The utility tools are left out, since only the library can run them.
        print_json(&agent.toolset(provider).utilities(false).await?.declarations())?;
    } else if as_json {
        show(json::elements(agent.catalog_now()?.listed_tools(Era::Modern)), true)?;
    } else {
        show(tools.iter().map(|tool| tool.json().as_bytes()), false)?;
    }
    report_outcome(!tools.is_empty(), &agent.status())
}

/// Prints MCP tool objects.
fn show<'a>(tools: impl Iterator<Item = &'a [u8]>, as_json: bool) -> io::Result<()> {
    let tools: Vec<_> = tools.collect();
    if as_json {
        let tools: Vec<_> = tools.into_iter().map(String::from_utf8_lossy).collect();
        return print(format_args!("[{}]", tools.join(",\n")));
    }
    if tools.is_empty() {
        return Ok(());
    }
    let first_line = |tool, key| {
        let text = json::get_text(tool, key).unwrap_or_default();
        text.trim().lines().next().unwrap_or_default().to_owned()
    };
    let row = |tool| ["name", "description"].map(|key| first_line(tool, key));
    print_table(["TOOL", "DESCRIPTION"], tools.into_iter().map(row))
}

/// Reports the servers' problems. Fails only if no tool was listed and a server is down or still
/// starting.
fn report_outcome(has_tools: bool, servers: &[ServerStatus]) -> Outcome {
    report_problems(servers);
    let is_late = |server: &ServerStatus| server.state == ServerState::Connecting;
    for late in servers.iter().filter(|server| is_late(server)) {
        note(format_args!(
            "{} is still starting; raise startup_wait to wait for it.",
            printable(&late.name)
        ));
    }
    match !has_tools && servers.iter().any(|server| server.error.is_some() || is_late(server)) {
        true => Err(CliError::Reported),
        false => Ok(()),
    }
}
