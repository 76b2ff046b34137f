//! Gives a command an [`Agent`] to work with, and shows progress while the agent's servers start.

use std::time::Duration;

use indicatif::ProgressBar;
use mcpool::internal::calls::{LocalClient, LocalClientKind};
use mcpool::internal::system::process_variables;
use mcpool::internal::text::printable;
use mcpool::{Agent, Config, Pool, ServerState};

use crate::context::{Context, close_audit};
use crate::error::{CliError, Outcome};
use crate::gateway_client::RemoteAgent;
use crate::system::Signals;

const TICK: Duration = Duration::from_millis(20);

/// This process as a local client. With `server`, it gets only that one.
pub fn local_client(kind: LocalClientKind, server: Option<String>) -> LocalClient {
    let directory = std::env::current_dir().unwrap_or_default();
    LocalClient { directory, variables: process_variables(), server, kind }
}

/// Runs `work` on servers that this process starts, and stops them afterwards, also on Ctrl-C.
pub async fn with_agent(context: &Context, work: impl AsyncFnOnce(&Agent) -> Outcome) -> Outcome {
    with_agent_of(context.load_config()?, context, work).await
}

/// As [`with_agent`], for a config that is already loaded. One from a pipe can be read only once.
pub async fn with_agent_of(
    config: Config,
    context: &Context,
    work: impl AsyncFnOnce(&Agent) -> Outcome,
) -> Outcome {
    with_agent_as(LocalClientKind::Command, config, context, work).await
}

async fn with_agent_as(
    kind: LocalClientKind,
    config: Config,
    context: &Context,
    work: impl AsyncFnOnce(&Agent) -> Outcome,
) -> Outcome {
    let pool = context.pool(config)?;
    let agent = pool.agent(context.agent_name())?.for_client(local_client(kind, None)).await?;
    run_and_shut_down(pool, agent, work).await
}

/// As [`with_agent`], but if a daemon is running, tools are listed from the daemon's cache without
/// starting the servers again.
pub async fn with_listing_agent(
    context: &Context,
    work: impl AsyncFnOnce(&Agent) -> Outcome,
) -> Outcome {
    if crate::daemon::is_running(context) {
        return with_agent_as(LocalClientKind::Editor, context.load_config()?, context, work).await;
    }
    with_agent(context, work).await
}

/// As [`with_agent`], but if `may_share`, calls go to the servers of a running gateway or daemon.
pub async fn with_calling_agent(
    context: &Context,
    may_share: bool,
    work: impl AsyncFnOnce(&Agent) -> Outcome,
) -> Outcome {
    if !may_share || uses_rule_state(context)? {
        return with_agent(context, work).await;
    }
    if let Some(remote) = RemoteAgent::find(context).await? {
        remote.announce();
        return with_proxy_agent(remote.proxy_config(context)?, work).await;
    }
    if crate::daemon::is_running(context) {
        return with_proxy_agent(crate::daemon::proxy_config(context)?, work).await;
    }
    with_agent(context, work).await
}

/// Runs `work` on a pool whose only server is a running gateway or daemon.
async fn with_proxy_agent(config: Config, work: impl AsyncFnOnce(&Agent) -> Outcome) -> Outcome {
    let pool = Pool::new(config);
    let agent = pool.agent("default")?;
    run_and_shut_down(pool, agent, work).await
}

/// Whether the agent's rules use labels or counters. Such a call must stay in this process:
/// elsewhere its principal would not be `local`, so it would see other rule state.
fn uses_rule_state(context: &Context) -> Outcome<bool> {
    let (config, agent) = (context.read_config()?, context.agent_name());
    let Some(spec) = config.agent(agent) else { return Ok(false) };
    Ok(mcpool_policy::internal::Explainer::new(&config, agent, spec)?.uses_rule_state())
}

/// Runs `work`, and then stops the pool, also on Ctrl-C.
pub async fn run_and_shut_down(
    pool: Pool,
    agent: Agent,
    work: impl AsyncFnOnce(&Agent) -> Outcome,
) -> Outcome {
    let mut signals = Signals::to_stop()?;
    let outcome = tokio::select! {
        outcome = work(&agent) => outcome,
        () = signals.next() => Err(CliError::Failed("interrupted".to_owned())),
    };
    pool.shutdown().await;
    close_audit(&pool).await.and(outcome)
}

/// Waits until every server has finished its first connection attempt, or `is_enough` holds.
pub async fn wait_for_servers(agent: &Agent, is_enough: impl AsyncFn() -> bool) -> Outcome {
    agent.warm()?;
    // The spinner draws nothing unless stderr is a terminal.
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
