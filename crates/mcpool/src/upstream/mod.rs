//! One supervised connection to a server.

mod breaker;
mod cache;
mod call;
mod connection;
mod counts;
mod dependencies;
mod driver;
mod exchange;
mod handshake;
mod inbound;
mod listing;
mod lists;
mod questions;
mod screen;
mod sealed;
mod state;
mod status;
mod subscriptions;
mod supervisor;
mod table;
mod turns;

#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap};
use std::fmt::Display;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Weak};
use std::time::Duration;

use mcpool_wire::{Era, LogLevel, Message, Method, RpcError};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::{Notify, Semaphore};
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

pub use self::cache::CatalogCache;
pub(crate) use self::cache::MemoryCache;
pub(crate) use self::call::Call;
pub use self::call::Reply;
pub use self::connection::IMPLEMENTATION;
pub(crate) use self::counts::TOKENS_KEY;
pub use self::counts::{ElicitationCounts, SamplingCounts};
pub(crate) use self::dependencies::UpstreamDependencies;
pub(crate) use self::listing::Listing;
pub use self::listing::{ListKind, ListedItem};
pub use self::questions::TASKS_EXTENSION;
use self::state::State;
pub use self::status::{ServerState, ServerStatus};
use crate::base::error::Failure;
use crate::base::redact::{Redactor, printable};
use crate::caller::{Caller, ClientId};
use crate::config::ServerConfig;
use crate::credentials::Credential;
use crate::net::Cause;

/// How many requests for roots one server may have open outside a call.
const ROOTS_TURNS: usize = 4;

/// Why a list should wait for this server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PendingLists {
    None,
    FirstAttempt { since: Instant },
    Refresh { until: Instant },
}

/// Who may hear a notification that belongs to no call.
pub(crate) enum Recipients {
    /// Those who subscribed to its resource.
    Subscribers,
    Client(ClientId),
    /// This user's clients that asked for logs.
    User(Option<Arc<str>>),
}

/// A view that includes the upstream. `seat` is the server's place in that view.
pub(crate) trait Watcher: Send + Sync {
    fn is_retired(&self) -> bool;
    /// The listing changed, or whether it is awaited.
    fn listing_changed(&self);
    /// Its status may have changed.
    fn state_changed(&self);
    fn subscribed_uris(&self, seat: usize) -> Vec<String>;
    fn forward_notification(&self, seat: usize, message: &Message, recipients: &Recipients);
    /// The client that the view's session belongs to.
    fn session_client(&self) -> Option<Arc<dyn Caller>>;
}

/// A lease on an upstream. The server stops when the last one is dropped.
pub(crate) struct Upstream {
    core: Arc<Core>,
    /// More processes of the same server, for calls that find it held.
    spares: Mutex<Vec<Arc<Core>>>,
}

/// The part of an upstream that its tasks share.
pub(crate) struct Core {
    /// With variables expanded.
    config: Arc<ServerConfig>,
    /// `<agent>/<server>`, for logs.
    label: String,
    /// It lacks the credential's secrets; `redactor()` has them too.
    config_redactor: Arc<Redactor>,
    credential: Option<Arc<Credential>>,
    deps: Arc<UpstreamDependencies>,
    /// Set for a lazy server.
    cache_key: Option<String>,
    holds_claim: AtomicBool,
    idle_timeout: Option<Duration>,
    state: Mutex<State>,
    screen: screen::Screen,
    /// Wakes the driver.
    kick: Notify,
    /// Wakes those who wait for the state to change.
    changed: Notify,
    stopped: CancellationToken,
    turns: Semaphore,
    roots_turns: Arc<Semaphore>,
    /// Tools that may have asked a question, and until when they count as interactive.
    suspected_askers: Arc<Mutex<HashMap<String, Instant>>>,
    sampling: Mutex<questions::SamplingUse>,
    counts: Mutex<counts::Counts>,
    watchers: Mutex<Vec<(Weak<dyn Watcher>, usize)>>,
}

impl Core {
    fn new(config: Arc<ServerConfig>, label: String, deps: Arc<UpstreamDependencies>) -> Self {
        Self {
            screen: screen::Screen::new(&config, &label),
            label,
            config_redactor: Arc::new(Redactor::new(config.secrets())),
            deps,
            credential: None,
            cache_key: None,
            holds_claim: AtomicBool::new(false),
            idle_timeout: config.idle_timeout,
            state: Mutex::new(State::new(&config, Instant::now())),
            kick: Notify::new(),
            changed: Notify::new(),
            stopped: CancellationToken::new(),
            turns: Semaphore::new(config.max_concurrent_calls as usize),
            roots_turns: Arc::new(Semaphore::new(ROOTS_TURNS)),
            suspected_askers: Arc::default(),
            sampling: Mutex::default(),
            counts: Mutex::default(),
            watchers: Mutex::default(),
            config,
        }
    }

    pub fn listing(&self) -> Option<Arc<Listing>> {
        self.state.lock().listing.clone()
    }

    pub fn pending_lists(&self) -> PendingLists {
        self.state.lock().awaited
    }

    pub fn watch(&self, watcher: Weak<dyn Watcher>, seat: usize) {
        let mut watchers = self.watchers.lock();
        // Pruning only when full keeps this cheap for a server that many sessions share.
        if watchers.len() == watchers.capacity() {
            watchers.retain(|(watcher, _)| watcher.strong_count() > 0);
        }
        watchers.push((watcher, seat));
    }

    fn watchers(&self) -> Vec<(Arc<dyn Watcher>, usize)> {
        let mut live: Vec<_> = self
            .watchers
            .lock()
            .iter()
            .filter_map(|(watcher, seat)| Some((watcher.upgrade()?, *seat)))
            .collect();
        live.retain(|(watcher, _)| !watcher.is_retired());
        live
    }

    pub fn is_watched(&self) -> bool {
        !self.watchers().is_empty()
    }

    fn listing_changed(&self) {
        self.watchers().iter().for_each(|(watcher, _)| watcher.listing_changed());
    }

    fn state_changed(&self) {
        self.watchers().iter().for_each(|(watcher, _)| watcher.state_changed());
    }

    pub fn redactor(&self) -> Arc<Redactor> {
        let with_credential = self.credential.as_ref().and_then(|it| it.redactor());
        with_credential.unwrap_or_else(|| self.config_redactor.clone())
    }

    fn stop_awaiting(&self) {
        if std::mem::replace(&mut self.state.lock().awaited, PendingLists::None)
            != PendingLists::None
        {
            self.listing_changed();
        }
        self.changed.notify_waiters();
        self.state_changed();
    }

    fn forward_notification(&self, message: &Message, recipients: &Recipients) {
        self.watchers()
            .iter()
            .for_each(|(watcher, seat)| watcher.forward_notification(*seat, message, recipients));
    }

    fn subscribed_uris(&self) -> BTreeSet<String> {
        self.watchers().iter().flat_map(|(watcher, seat)| watcher.subscribed_uris(*seat)).collect()
    }

    fn session_client(&self) -> Option<Arc<dyn Caller>> {
        self.watchers().iter().find_map(|(watcher, _)| watcher.session_client())
    }

    /// Text from or about the server, safe to show.
    pub fn sanitize(&self, text: &dyn Display) -> String {
        printable(&self.redactor().redact(&text.to_string())).into_owned()
    }

    fn live_connection(&self) -> Option<Arc<connection::Connection>> {
        self.state.lock().connection.clone()
    }

    /// Brings the server in line with what subscribers now want.
    pub fn resubscribe(&self) {
        self.live_connection().inspect(|connection| connection.subscriptions.request());
    }

    /// Like [`Self::resubscribe`], but starts the server and waits. Gives its refusal of `uri`.
    pub async fn subscribe(&self, server: &str, uri: &str) -> Result<Option<RpcError>, Failure> {
        let connection = self.admit(server).await?.connection.clone();
        connection.subscriptions.request();
        connection.subscriptions.served(self.config.retry.check_timeout).await;
        Ok(connection.subscriptions.refusal(uri))
    }

    /// Tells a running legacy server of a client's log level.
    pub async fn lower_log_level(&self, level: LogLevel) {
        if let Some(connection) = self.live_connection() {
            connection.lower_log_level(level).await;
        }
    }

    pub fn roots_changed(&self) {
        if let Some(connection) =
            self.live_connection().filter(|connection| connection.era() == Era::Legacy)
        {
            connection
                .post(mcpool_wire::notification(Method::RootsChanged, None), Method::RootsChanged);
        }
    }

    fn reconnect(&self) {
        let mut state = self.state.lock();
        state.supervisor.reconnect();
        state.breaker.replied();
        self.retire(state).inspect(|connection| connection.close(&Cause::Closed));
    }

    fn stop(&self) {
        let mut state = self.state.lock();
        state.supervisor.stop();
        self.stopped.cancel();
        self.retire(state).inspect(|connection| connection.close(&Cause::Closed));
        self.stop_awaiting();
    }

    async fn idle(&self) {
        loop {
            let changed = self.changed.notified();
            if self.state.lock().in_flight == 0 {
                return;
            }
            changed.await;
        }
    }
}

impl Upstream {
    /// An upstream that does nothing until it is started, so that a view can watch it first.
    pub fn new(
        config: Arc<ServerConfig>,
        credential: Option<Arc<Credential>>,
        label: String,
        cache_key: Option<String>,
        deps: Arc<UpstreamDependencies>,
    ) -> Self {
        Self {
            core: Arc::new(Core { cache_key, credential, ..Core::new(config, label, deps) }),
            spares: Mutex::default(),
        }
    }

    pub fn start(&self, runtime: &Handle) {
        self.core.deps.io.tasks.spawn_on(self.core.clone().drive(), runtime);
    }

    /// Tears the connection down, or wakes a parked server, at no cost in retries.
    pub fn reconnect(&self) {
        self.spares.lock().drain(..).for_each(|spare| spare.stop());
        self.core.reconnect();
    }

    /// Serves what has been accepted since the pins were last read.
    pub async fn recheck_pins(&self) {
        for core in self.processes() {
            core.recheck_pins().await;
        }
    }

    pub fn is_stopped(&self) -> bool {
        self.core.stopped.is_cancelled()
    }

    /// Waits for the calls in flight, for at most `limit`.
    pub async fn drain(&self, limit: Duration) {
        let _ = timeout(
            limit,
            futures_util::future::join_all(self.processes().iter().map(|core| core.idle())),
        )
        .await;
    }

    /// Stops the server whatever leases remain. Gives what resolves once its children are gone.
    pub fn stop(&self) -> impl Future<Output = ()> + use<> {
        let connections: Vec<_> =
            self.processes().iter().filter_map(|core| core.live_connection()).collect();
        let exits: Vec<_> = connections
            .iter()
            .filter_map(|connection| Some(connection.link.pipe()?.gone()))
            .collect();
        self.processes().iter().for_each(|core| core.stop());
        async { drop(futures_util::future::join_all(exits).await) }
    }

    fn processes(&self) -> Vec<Arc<Core>> {
        std::iter::once(&self.core).chain(&*self.spares.lock()).cloned().collect()
    }
}

impl std::ops::Deref for Upstream {
    type Target = Arc<Core>;

    fn deref(&self) -> &Arc<Core> {
        &self.core
    }
}

impl Drop for Upstream {
    fn drop(&mut self) {
        self.processes().iter().for_each(|core| core.stop());
    }
}
