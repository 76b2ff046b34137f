//! `mcpool pins`: shows or accepts changes to pinned tool definitions.

use std::io;

use console::style;
use http::Method;
use mcpool::internal::text::printable;
use mcpool::{BoxError, Config, PinChange};
use serde_json::json;

use crate::context::Context;
use crate::error::{CliError, Outcome};
use crate::gateway_client::AdminClient;
use crate::output::{note, print, print_json};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Accept changes, so that their tools are served again
    Accept {
        /// The ids that `mcpool pins` shows
        #[arg(value_name = "ID", required_unless_present = "server")]
        ids: Vec<String>,
        /// Accept every pending change of this server, and show those changes
        #[arg(long, value_name = "NAME", conflicts_with = "ids")]
        server: Option<String>,
    },
}

pub async fn run(context: &Context, command: Option<Command>) -> Outcome {
    let pool = context.pool(Config::default())?;
    let mut changes = pool.pin_changes().await.map_err(failed)?;
    let is_of = |change: &PinChange, agent: &str| change.agent == agent || change.agent == "*";
    let Some(Command::Accept { mut ids, server }) = command else {
        changes.retain(|it| context.options.agent.as_ref().is_none_or(|agent| is_of(it, agent)));
        return list(context, &changes);
    };
    if let Some(server) = &server {
        changes.retain(|it| it.server == *server && is_of(it, context.agent_name()));
        ids = changes.iter().map(|change| change.id.clone()).collect();
    }
    let unknown = ids.iter().find(|id| changes.iter().all(|change| change.id != **id));
    if let Some(name) = unknown.or(server.as_ref().filter(|_| ids.is_empty())) {
        return Err(CliError::Failed(format!(
            "nothing was accepted, as no change is pending for {name:?}; it was accepted already, \
             or the server has changed again; see `mcpool pins`"
        )));
    }
    let ids: Vec<_> = ids.iter().map(String::as_str).collect();
    let accepted = pool.accept_pins(&ids).await.map_err(failed)?;
    for change in &accepted {
        let target = format!("{}__{}", change.server, change.tool.as_deref().unwrap_or_default());
        super::record::record(context, "acceptPin", &target, Some(&change.agent), None).await?;
    }
    // Every gateway notices the acceptance within a second. A redundant request to accept makes the
    // running gateway read the pins at once.
    if let (Ok(Some(gateway)), Some(id)) = (AdminClient::find(&context.home), ids.first()) {
        let _ = gateway.request(Method::POST, &format!("/v1/pins/{id}/accept"), None).await;
    }
    match (context.options.json, server) {
        (true, _) => print_json(&json!({"accepted": accepted}))?,
        (false, Some(_)) => accepted.iter().try_for_each(show)?,
        (false, None) => {}
    }
    note(format_args!("Accepted {} of {}.", accepted.len(), ids.len()));
    Ok(())
}

fn list(context: &Context, changes: &[PinChange]) -> Outcome {
    if context.options.json {
        return Ok(print_json(&json!({"changes": changes}))?);
    }
    changes.iter().try_for_each(show)?;
    note(match changes {
        [] => "No pinned server has changed.",
        _ => "Accept a change with `mcpool pins accept ID`.",
    });
    Ok(())
}

fn show(change: &PinChange) -> io::Result<()> {
    let what = change.tool.as_ref().map_or("instructions".to_owned(), |it| format!("tool {it}"));
    let how = if change.pinned.is_some() { "changed" } else { "added" };
    let title = format!("{}  {}/{}: {what} {how}", change.id, change.agent, change.server);
    print(style(printable(&title)).bold())?;
    for line in change.diff.lines().map(printable) {
        print(match line.chars().next() {
            Some('+') => style(line).green(),
            Some('-') => style(line).red(),
            _ => style(line),
        })?;
    }
    print("")
}

fn failed(error: BoxError) -> CliError {
    CliError::Failed(printable(&error.to_string()).into_owned())
}
