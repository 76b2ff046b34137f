//! Trying servers out, on connections that nothing else uses or remembers.

use std::time::Duration;

use futures_util::future::join_all;

use super::agent::Agent;
use super::registry::Scope;
use super::{Pool, PoolBuilder};
use crate::base::error::Error;
use crate::catalog::Tool;
use crate::config::{DEFAULT_AGENT, RemoteTransport, ServerConfig, ServerEndpoint};
use crate::upstream::ServerState;

/// The paths that the SDKs serve their two transports on.
const USUAL_PATHS: [&str; 2] = ["/mcp", "/sse"];
/// The most time that each other endpoint gets to connect.
const ENDPOINT_TIMEOUT: Duration = Duration::from_secs(10);

/// How a remote server that does not answer as configured can be reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EndpointHint {
    /// At its URL, but not on the transport that the config pins.
    OtherTransport,
    /// When its URL has this ending.
    Path(&'static str),
}

impl Pool {
    /// Connects to a server once, lists its tools and disconnects. The probe uses this pool's
    /// settings, such as `osv`, and its logins, and leaves nothing behind in the pool.
    pub async fn probe(&self, server: ServerConfig) -> Result<Vec<Tool>, Error> {
        self.probe_as(DEFAULT_AGENT, Scope::default(), server).await
    }

    /// Probes a server in a pool of its own. `agent` and the scope's user decide whose login is
    /// used.
    pub(super) async fn probe_as(
        &self,
        agent: &str,
        scope: Scope,
        server: ServerConfig,
    ) -> Result<Vec<Tool>, Error> {
        let (name, sandbox_paths) =
            (server.name.clone(), self.0.registry.deps.io.spawner.sandbox_paths.clone());
        let config = self.config().with_only(server);
        let spec = config.agent(DEFAULT_AGENT).cloned().unwrap_or_default();
        let builder = Pool::builder(config);
        let pool =
            PoolBuilder { sandbox_paths, tokens: self.login_store().store(), ..builder }.build();
        let agent = Agent { scope, ..pool.agent(agent).or_else(|_| pool.put_agent(agent, spec))? };
        let mut events = agent.events();
        agent.warm()?;
        while agent.status().iter().any(|row| row.state == ServerState::Connecting) {
            events.recv().await;
        }
        let tools = match agent.route_to(&name, "") {
            Ok(route) if route.handle.upstream.listing().is_some() => Ok(agent.list_tools().await),
            Ok(route) => Err(route.unavailable().into()),
            Err(error) => Err(error),
        };
        pool.shutdown().await;
        tools
    }

    /// Tries a remote server on the other transport, and at the usual paths of its own origin.
    pub(super) async fn find_endpoint(&self, config: &ServerConfig) -> Option<EndpointHint> {
        let ServerEndpoint::Remote(remote) = &config.endpoint else { return None };
        if remote.openapi.is_some() {
            return None;
        }
        let base = remote.url.trim_end_matches('/');
        let base = USUAL_PATHS.iter().find_map(|path| base.strip_suffix(path)).unwrap_or(base);
        let moved = USUAL_PATHS.map(|path| (EndpointHint::Path(path), format!("{base}{path}")));
        let moved = moved.into_iter().filter(|(_, url)| *url != remote.url && !url.contains('?'));
        let is_pinned = remote.transport != RemoteTransport::Auto;
        let unpinned = is_pinned.then(|| (EndpointHint::OtherTransport, remote.url.clone()));
        let tries = unpinned.into_iter().chain(moved).map(async |(found, url)| {
            let (mut config, mut remote) = (config.clone(), remote.clone());
            (remote.url, remote.transport) = (url, RemoteTransport::Auto);
            config.endpoint = ServerEndpoint::Remote(remote);
            config.connect_timeout = config.connect_timeout.min(ENDPOINT_TIMEOUT);
            self.probe(config).await.ok().map(|_| found)
        });
        join_all(tries).await.into_iter().flatten().next()
    }
}
