//! `mcpool tools`.

use mcpool::{Agent, Tool};

use super::starting::{wait_for_servers, with_agent};
use super::status::report_trouble;
use crate::context::Context;
use crate::error::{CliError, Outcome};
use crate::output::{print, print_table};

pub async fn run(context: &Context) -> Outcome {
    with_agent(context, async |agent| list(agent, context.options.json).await).await
}

/// It fails only if servers are down and there is nothing to show.
async fn list(agent: &Agent, as_json: bool) -> Outcome {
    wait_for_servers(agent, async || false).await?;
    let tools = agent.list_tools().await;
    if as_json {
        print(format_args!("[{}]", tools.iter().map(Tool::json).collect::<Vec<_>>().join(",\n")))?;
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
    match tools.is_empty() && servers.iter().any(|server| server.error.is_some()) {
        true => Err(CliError::Reported),
        false => Ok(()),
    }
}
