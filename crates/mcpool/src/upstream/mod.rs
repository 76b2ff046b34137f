//! One supervised connection to a server.
//!
//! [`Upstream`] is the handle that the pool holds. Behind it is one [`Instance`] for each process
//! of the server: the primary, and any replicas. Each module imports only those listed before it:
//!
//! - `apps`, `strict_clients`: reading and repairing one listed item.
//! - `client_roots`: the roots of the editors that share a server.
//! - `server_info`, `watchers`, `listing`, `status`: what the other modules share.
//! - `state`: the state machines, which have no I/O and no clock.
//! - `questions`: what a server may ask of its callers.
//! - `connection`: the handshake, one live connection, and which connection is the current one.
//! - `lists`: fetching, screening, caching and refreshing the server's lists.
//! - `instance`: owns the parts above, and runs the driver task.
//! - `call`: a call's permit, its attempts and its rounds of questions.

mod apps;
mod call;
mod client_roots;
mod connection;
mod dependencies;
mod instance;
mod listing;
mod lists;
mod questions;
mod repairs;
mod server_info;
mod state;
mod status;
mod strict_clients;
mod watchers;

#[cfg(test)]
mod tests;

use std::fmt::Display;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::future::{BoxFuture, join_all};
use mcpool_wire::{Era, LogLevel, Method, RpcError};
use tokio::runtime::Handle;

pub(crate) use self::apps::{PAGE_LINKS, PAGE_SCHEME};
pub(crate) use self::call::Call;
use self::call::Replicas;
pub use self::call::{Reply, TaskHandle};
pub(crate) use self::client_roots::{
    ClientRoots, ROOTS_SETTLE, RootsHolder, RootsUse, SharedRoots,
};
pub use self::connection::IMPLEMENTATION;
pub(crate) use self::connection::PendingLists;
pub(crate) use self::dependencies::UpstreamDependencies;
use self::instance::Instance;
pub(crate) use self::listing::Listing;
pub use self::listing::{ListKind, ListedItem};
pub use self::lists::CatalogCache;
pub(crate) use self::lists::{CachePlan, CacheSlot, MemoryCache, Start};
pub use self::questions::{ElicitationCounts, SamplingCounts};
pub(crate) use self::repairs::{RepairBudget, RepairOutcome};
use self::server_info::ServerInfo;
pub use self::status::{ServerState, ServerStatus};
pub(crate) use self::watchers::{Recipients, Watcher};
use crate::base::deadline::timeout;
use crate::base::error::Failure;
use crate::base::redact::Redactor;
use crate::base::thread_safe::thread_safe;
use crate::config::{ServerConfig, ServerEndpoint};
use crate::credentials::Credential;

/// The handle to one supervised server. Dropping it stops the server.
pub(crate) struct Upstream {
    /// The process that serves the lists and subscriptions, and calls while it has room.
    primary: Arc<Instance>,
    replicas: Replicas,
}

thread_safe!(Upstream: primary replicas);

impl Upstream {
    /// Makes an upstream that does nothing until it is started, so that a view can watch it first.
    pub fn new(
        config: Arc<ServerConfig>,
        credential: Option<Arc<Credential>>,
        label: String,
        cache: Option<CachePlan>,
        roots: Option<SharedRoots>,
        deps: Arc<UpstreamDependencies>,
    ) -> Self {
        let server = Arc::new(ServerInfo::new(config, credential, label, roots));
        Self { primary: Instance::primary(server, cache, deps), replicas: Replicas::default() }
    }

    /// Spawns the driver task.
    pub fn start(&self, runtime: &Handle) {
        self.primary.start(runtime);
    }

    /// Sends a client's request and waits for the reply. Dropping the future cancels the request.
    pub fn call<'a>(&'a self, call: Call<'a>) -> BoxFuture<'a, Result<Reply, Failure>> {
        Box::pin(call::run(&self.primary, &self.replicas, call))
    }

    /// The current lists, after screening. `None` until they were first fetched or loaded.
    pub fn listing(&self) -> Option<Arc<Listing>> {
        self.primary.lists.screener().listing()
    }

    /// The current lists, after any fetch under way that might bring the item `name`.
    pub async fn listing_for(
        &self,
        server: &str,
        kind: ListKind,
        name: &str,
    ) -> Result<Arc<Listing>, Failure> {
        self.primary.lists.listing_for(server, kind, name).await
    }

    pub fn pending_lists(&self) -> PendingLists {
        self.primary.lifecycle.pending_lists()
    }

    /// Call this when a client lists. It refreshes a list that may have changed unannounced.
    pub fn refresh_if_stale(&self, kind: ListKind) {
        self.primary.lists.refresh_if_stale(kind);
    }

    /// Starts to serve the definitions that were accepted since the pins were last read.
    pub async fn recheck_pins(&self) {
        for instance in self.instances() {
            instance.lists.screener().recheck_pins().await;
        }
    }

    /// Registers a view, in which this server has the position `index`.
    pub fn watch(&self, watcher: Weak<dyn Watcher>, index: usize) {
        self.primary.watchers.add(watcher, index);
    }

    /// The roots of the local clients that share the server, if it gets any.
    pub fn shared_roots(&self) -> Option<&SharedRoots> {
        self.primary.server.roots.as_ref()
    }

    /// Records that a list has waited for the server in vain, so that none does again.
    pub fn note_hang(&self) {
        self.primary.lists.note_hang();
    }

    /// Stops the server's processes once their calls have ended. The next call starts it again.
    pub fn sleep(&self) {
        for instance in self.instances() {
            if let Some(connection) = instance.lifecycle.connection() {
                instance.lifecycle.recycle(&connection, false);
            }
        }
    }

    /// Whether a live view still includes this server.
    pub fn is_watched(&self) -> bool {
        !self.primary.watchers.is_empty()
    }

    /// The server's config, with its variables expanded.
    pub fn config(&self) -> &ServerConfig {
        &self.primary.server.config
    }

    /// `<agent>/<server>`, by which logs know the server.
    pub fn label(&self) -> &str {
        &self.primary.server.label
    }

    /// The redactor for all of this server's secrets.
    pub fn redactor(&self) -> Arc<Redactor> {
        self.primary.server.redactor()
    }

    /// A digest of which remote server this is, which is the same in every process. `None` for a
    /// child.
    pub fn remote_identity(&self) -> Option<[u8; 32]> {
        let config = &self.primary.server.config;
        matches!(config.endpoint, ServerEndpoint::Remote(_)).then(|| config.identity())
    }

    /// Makes text from or about the server safe to show.
    pub fn sanitize(&self, text: &dyn Display) -> String {
        self.primary.server.sanitize(text)
    }

    /// The server's status. `config` is the server as `agent` configured it.
    pub fn status(&self, agent: &str, config: &ServerConfig) -> ServerStatus {
        let directory = match &self.primary.server.config.endpoint {
            ServerEndpoint::Stdio(launch) => launch.cwd.as_ref(),
            ServerEndpoint::Remote(_) => None,
        };
        let project = directory.map(|directory| self.sanitize(&directory.display()));
        ServerStatus { project, ..self.primary.status(agent, config) }
    }

    /// The failure that tells a caller why the server has no connection.
    pub fn unavailable(&self, server: &str) -> Failure {
        self.primary.lifecycle.unavailable(server)
    }

    /// Starts a server that is asleep, or that is parked and has cooled down.
    pub fn wake(&self) {
        self.primary.lifecycle.wake();
    }

    /// Updates the server's subscriptions to what the subscribers now want, in the background.
    pub fn resubscribe(&self) {
        if let Some(connection) = self.primary.lifecycle.connection() {
            connection.subscriptions.request_sync();
        }
    }

    /// Like [`Self::resubscribe`], but starts the server and waits. Returns the server's error if
    /// it refused `uri`.
    pub async fn subscribe(&self, server: &str, uri: &str) -> Result<Option<RpcError>, Failure> {
        let connection = self.primary.lifecycle.admit(server).await?.connection.clone();
        connection.subscriptions.request_sync();
        connection.subscriptions.synced(self.primary.server.config.retry.check_timeout).await;
        Ok(connection.subscriptions.refusal(uri))
    }

    /// Sends a client's log level to a running legacy server, unless it already logs that much.
    pub async fn lower_log_level(&self, level: LogLevel) {
        if let Some(connection) = self.primary.lifecycle.connection() {
            connection.lower_log_level(level).await;
        }
    }

    /// Notifies a running legacy server that the client's roots changed.
    pub fn roots_changed(&self) {
        let connections = self.instances().into_iter().filter_map(|it| it.lifecycle.connection());
        for connection in connections.filter(|connection| connection.era() == Era::Legacy) {
            let notification = mcpool_wire::notification(Method::RootsChanged, None);
            connection.send_detached(notification, Method::RootsChanged);
        }
    }

    /// Replaces the connection, or wakes a parked server. This does not count as a retry. Calls in
    /// flight finish on the old connection, and no longer hold up others, since they may be stuck.
    pub fn reconnect(&self) {
        let mut connected = self.instances();
        connected.retain(|instance| instance.lifecycle.connection().is_some());
        self.replicas.all().iter().for_each(|it| it.lifecycle.reconnect_when_needed());
        self.primary.lifecycle.reconnect();
        connected.iter().for_each(|instance| instance.queue.reset());
    }

    pub fn is_stopped(&self) -> bool {
        self.primary.lifecycle.is_stopped()
    }

    /// Waits for the calls in flight, for at most `limit`.
    pub async fn drain(&self, limit: Duration) {
        let instances = self.instances();
        let idle = instances.iter().map(|instance| instance.lifecycle.idle());
        let _ = timeout(limit, join_all(idle)).await;
    }

    /// Stops the server, whoever still holds it. The future resolves once its processes are gone.
    pub fn stop(&self) -> impl Future<Output = ()> + use<> {
        let connections: Vec<_> =
            self.instances().iter().flat_map(|it| it.lifecycle.open_connections()).collect();
        let exits: Vec<_> = connections
            .iter()
            .filter_map(|connection| Some(connection.transport.stdio()?.stopped()))
            .collect();
        self.instances().iter().for_each(|instance| instance.lifecycle.stop());
        async { drop(join_all(exits).await) }
    }

    fn instances(&self) -> Vec<Arc<Instance>> {
        std::iter::once(self.primary.clone()).chain(self.replicas.all()).collect()
    }
}

impl Drop for Upstream {
    fn drop(&mut self) {
        self.instances().iter().for_each(|instance| instance.lifecycle.stop());
    }
}
