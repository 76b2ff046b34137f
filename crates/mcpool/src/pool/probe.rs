//! Trying servers out, on connections that nothing else uses or remembers.

use futures_util::future::join_all;

use super::Pool;
use super::agent::Agent;
use crate::config::{Config, DEFAULT_AGENT, ServerConfig, ServerEntry};
use crate::error::Error;
use crate::tool::Tool;
use crate::upstream::ServerState;

impl Pool {
    /// Connects to a server once, lists its tools and disconnects. No pool learns of it.
    pub async fn probe(server: ServerConfig) -> Result<Vec<Tool>, Error> {
        let name = server.name.clone();
        let pool = Pool::new(Config::default().with_server(server));
        let agent = pool.agent(DEFAULT_AGENT)?;
        let mut events = agent.events();
        agent.warm()?;
        while agent.status().iter().any(|row| row.state == ServerState::Connecting) {
            events.recv().await;
        }
        let tools = match agent.route_to(&name, "") {
            Ok(route) if route.seat.upstream.listing().is_some() => Ok(agent.list_tools().await),
            Ok(route) => Err(route.unavailable().into()),
            Err(error) => Err(error),
        };
        pool.shutdown().await;
        tools
    }
}

impl Agent {
    /// [Probes](Pool::probe) all enabled servers at once, and gives each name with its outcome.
    pub async fn probe(&self) -> Vec<(String, Result<Vec<Tool>, Error>)> {
        let plan = self.core.state.lock().plan.clone();
        let is_enabled =
            |entry: &&ServerEntry| !matches!(entry, ServerEntry::Valid(it) if !it.enabled);
        let entries: Vec<_> =
            plan.iter().flat_map(|plan| &plan.servers).filter(is_enabled).cloned().collect();
        join_all(entries.into_iter().map(|entry| async move {
            let outcome = match &entry {
                ServerEntry::Valid(server) => Pool::probe((**server).clone()).await,
                ServerEntry::Invalid { reason, .. } => Err(Error::InvalidRequest(reason.clone())),
            };
            (entry.name().to_owned(), outcome)
        }))
        .await
    }
}
