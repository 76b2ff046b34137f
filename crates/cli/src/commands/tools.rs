//! `mcpool tools`.

use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use mcpool::internal::printable;
use mcpool::{Agent, Provider, ServerState, ServerStatus, Tool};
use mcpool_wire::{Era, json};
use tokio::time::timeout;

use super::starting::{wait_for_servers, with_listing_agent};
use super::status::report_trouble;
use crate::context::Context;
use crate::error::{CliError, Outcome};
use crate::output::{note, print, print_json, print_table};

#[derive(clap::Args)]
pub struct Args {
    /// Print the definitions for this model API, as a JSON array
    #[arg(long, value_name = "API", value_parser = providers())]
    format: Option<Provider>,
}

fn providers() -> impl TypedValueParser<Value = Provider> {
    let names = Provider::ALL.iter().map(|provider| provider.name());
    PossibleValuesParser::new(names).try_map(|name| name.parse::<Provider>())
}

pub async fn run(context: &Context, args: Args) -> Outcome {
    with_listing_agent(context, async |agent| list(agent, args.format, context.options.json).await)
        .await
}

/// It fails only if servers are down and there is nothing to show.
async fn list(agent: &Agent, format: Option<Provider>, as_json: bool) -> Outcome {
    // The catalog is ready once `startup_wait` has passed, whatever is still starting.
    wait_for_servers(agent, async || timeout(Duration::ZERO, agent.catalog(None)).await.is_ok())
        .await?;
    let tools = agent.list_tools().await;
    if let Some(provider) = format {
        // Only the library can run the utility tools.
        print_json(&agent.toolset(provider).utilities(false).await?.declarations())?;
    } else if as_json {
        let catalog = agent.catalog_now()?;
        let listed =
            json::elements(catalog.presented_tools(Era::Modern)).map(String::from_utf8_lossy);
        print(format_args!("[{}]", listed.collect::<Vec<_>>().join(",\n")))?;
    } else if !tools.is_empty() {
        let summary = |tool: &Tool| {
            tool.description()
                .unwrap_or_default()
                .trim()
                .lines()
                .next()
                .unwrap_or_default()
                .to_owned()
        };
        print_table(
            ["TOOL", "DESCRIPTION"],
            tools.iter().map(|tool| [tool.exposed_name().to_owned(), summary(tool)]),
        )?;
    }
    let servers = agent.status();
    report_trouble(&servers);
    let is_late = |server: &ServerStatus| server.state == ServerState::Connecting;
    for late in servers.iter().filter(|server| is_late(server)) {
        note(format_args!(
            "{} is still starting; raise startup_wait to wait for it.",
            printable(&late.name)
        ));
    }
    match tools.is_empty() && servers.iter().any(|server| server.error.is_some() || is_late(server))
    {
        true => Err(CliError::Reported),
        false => Ok(()),
    }
}
