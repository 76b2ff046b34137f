//! Running a command against servers of its own, with progress while they start.

use std::time::Duration;

use indicatif::ProgressBar;
use mcpool::internal::printable;
use mcpool::{Agent, ServerState};

use crate::context::{Context, close_audit};
use crate::error::{CliError, Outcome};
use crate::system::Signals;

const TICK: Duration = Duration::from_millis(20);

/// Stops the servers afterwards, also on Ctrl-C.
pub async fn with_agent(context: &Context, work: impl AsyncFnOnce(&Agent) -> Outcome) -> Outcome {
    let (pool, mut signals) = (context.pool(context.load_config()?)?, Signals::to_stop()?);
    let agent = pool.agent(context.agent_name())?;
    let outcome = tokio::select! {
        outcome = work(&agent) => outcome,
        () = signals.next() => Err(CliError::Failed("interrupted".to_owned())),
    };
    pool.shutdown().await;
    close_audit(&pool).await.and(outcome)
}

/// Waits until every server has had its first attempt, or `is_enough` holds. A person who asked
/// would rather wait for a slow server than see a list without it.
pub async fn wait_for_servers(agent: &Agent, is_enough: impl AsyncFn() -> bool) -> Outcome {
    agent.warm()?;
    // It draws nothing unless stderr is a terminal.
    let spinner = ProgressBar::new_spinner();
    loop {
        let servers = agent.status();
        let is_starting = |state| state == ServerState::Connecting;
        let starting: Vec<_> = servers
            .iter()
            .filter(|server| is_starting(server.state))
            .map(|server| printable(&server.name))
            .collect();
        if starting.is_empty() || is_enough().await {
            spinner.finish_and_clear();
            return Ok(());
        }
        let named = starting[..starting.len().min(4)].join(", ");
        spinner.set_message(format!(
            "{} of {} servers ready; waiting for {named}",
            servers.len() - starting.len(),
            servers.len()
        ));
        tokio::time::sleep(TICK).await;
    }
}
