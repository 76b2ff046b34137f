//! An agent's servers as one user or session has them, and their catalog.

mod large;
mod lookup;
mod resource_links;

use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock, Weak};

use arc_swap::ArcSwapOption;
use mcpool_wire::Message;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::Notify;
use tokio::time::Instant;

use self::lookup::ServerIndex;
use self::resource_links::LinkOwners;
use super::listeners::Listeners;
use super::plan::{AgentPlan, Presentation, ResolvedPlan};
use super::registry::{Registry, Scope, UpstreamKey};
use crate::base::deadline::timeout_at;
use crate::base::thread_safe::thread_safe;
use crate::caller::Caller;
use crate::catalog::{Catalog, CatalogServer};
use crate::config::{ServerConfig, ServerEntry};
use crate::upstream::{
    ClientRoots, PendingLists, Recipients, RootsHolder, ServerState, ServerStatus, Upstream,
    Watcher,
};

/// One server of a view: its config and its upstream. Holding it is a lease on the upstream.
pub(super) struct ServerHandle {
    pub config: Arc<ServerConfig>,
    pub upstream: Arc<Upstream>,
    pub key: UpstreamKey,
    /// The plan that `config` is from.
    pub plan: Arc<AgentPlan>,
}

thread_safe!(ServerHandle: config upstream key plan);

impl ServerHandle {
    /// The server's contribution to a catalog.
    pub fn source(&self) -> CatalogServer {
        CatalogServer { config: self.config.clone(), listing: self.upstream.listing() }
    }
}

/// An agent's servers as one scope has them. The set never changes: a new config makes a new view,
/// which takes over the upstreams whose keys are the same.
pub(super) struct View {
    pub agent: String,
    pub scope: Scope,
    pub plan: Arc<AgentPlan>,
    pub presentation: Presentation,
    /// The servers that can run, in the catalog's order.
    pub servers: Vec<Arc<ServerHandle>>,
    /// The servers whose variables could not be expanded, and why.
    unresolved: Vec<(String, String)>,
    pub listeners: Arc<Listeners>,
    pub link_owners: Mutex<LinkOwners>,
    pub runtime: Handle,
    pub this: Weak<Self>,
    /// Goes up whenever an upstream's lists change, or the wait for them does.
    generation: AtomicU64,
    /// The last generation in which no server was loading its lists.
    settled: AtomicU64,
    /// The latest catalog, with the generation that it was built in.
    built: ArcSwapOption<(u64, Arc<Catalog>)>,
    /// Held while a catalog is built, so that concurrent callers build it once.
    building: Mutex<()>,
    /// Held by the job that builds a large catalog. Tasks wait for this, and not for `building`.
    background_build: Arc<tokio::sync::Mutex<()>>,
    index: OnceLock<Box<ServerIndex>>,
    /// How many items lookups have put into partial catalogs since the whole one was last built.
    partial_lookup_cost: AtomicUsize,
    /// Wakes lists and lookups that wait for a server.
    pub changed: Notify,
    /// Whether a task is about to tell listeners which lists changed.
    pub is_announcing: AtomicBool,
    is_retired: AtomicBool,
    has_started_all: AtomicBool,
}

impl View {
    /// Leases an upstream for each server of `resolved`, and starts those that are new.
    pub fn open(
        registry: &Registry,
        agent: &str,
        scope: Scope,
        resolved: &ResolvedPlan,
        listeners: Arc<Listeners>,
        runtime: Handle,
    ) -> Arc<Self> {
        let (mut servers, mut unresolved) = (Vec::new(), Vec::new());
        for (config, server) in &resolved.servers {
            match server {
                Ok(server) => {
                    let lease = registry.lease(agent, &scope, server);
                    servers.push(Arc::new(ServerHandle {
                        config: config.clone(),
                        upstream: lease.upstream,
                        key: lease.key,
                        plan: resolved.plan.clone(),
                    }));
                }
                Err(error) => {
                    tracing::warn!(
                        server = format!("{agent}/{}", config.name),
                        "not started: {error}"
                    );
                    unresolved.push((config.name.clone(), error.to_string()));
                }
            }
        }
        let view = Arc::new_cyclic(|this| Self {
            agent: agent.to_owned(),
            scope,
            plan: resolved.plan.clone(),
            presentation: resolved.presentation.clone(),
            servers,
            unresolved,
            listeners,
            link_owners: Mutex::default(),
            runtime,
            this: this.clone(),
            generation: AtomicU64::new(1),
            settled: AtomicU64::new(0),
            built: ArcSwapOption::empty(),
            building: Mutex::new(()),
            background_build: Arc::default(),
            index: OnceLock::new(),
            partial_lookup_cost: AtomicUsize::new(0),
            changed: Notify::new(),
            is_announcing: AtomicBool::new(false),
            is_retired: AtomicBool::new(false),
            has_started_all: AtomicBool::new(false),
        });
        for (at, handle) in view.servers.iter().enumerate() {
            handle.upstream.watch(view.this.clone(), at);
            handle.upstream.shared_roots().inspect(|roots| roots.add_holder(view.this.clone()));
        }
        view.listing_changed();
        view
    }

    /// Starts the server at `at`, unless that has been done.
    pub fn start(&self, at: usize) {
        self.servers[at].upstream.start(&self.runtime);
    }

    /// Starts every server, unless that has been done.
    pub fn start_all(&self) {
        if !self.has_started_all.load(Ordering::Acquire) {
            (0..self.servers.len()).for_each(|at| self.start(at));
            self.has_started_all.store(true, Ordering::Release);
        }
    }

    /// Starts every server if `old`, which this view replaces, had.
    pub fn start_like(&self, old: &Self) {
        if old.has_started_all.load(Ordering::Acquire) {
            self.start_all();
        }
    }

    /// Marks the view as replaced or closed, and wakes whatever waits on it.
    pub fn retire(&self) {
        self.is_retired.store(true, Ordering::Release);
        self.state_changed();
        self.changed.notify_waiters();
    }

    /// Whether a list, a lookup or a call is using the view.
    pub fn is_in_use(self: &Arc<Self>) -> bool {
        Arc::strong_count(self) > 1
            || self.servers.iter().any(|handle| Arc::strong_count(handle) > 1)
    }

    /// The error in a server's config that keeps it out of the view.
    pub fn config_error_of<'a>(&'a self, entry: &'a ServerEntry) -> Option<&'a str> {
        match entry {
            ServerEntry::Invalid { reason, .. } => Some(reason),
            ServerEntry::Valid(config) => self
                .unresolved
                .iter()
                .find(|(name, _)| *name == config.name)
                .map(|(_, reason)| &**reason),
        }
    }

    /// The current catalog. It is built again only if a server's lists have changed.
    pub fn catalog(&self) -> Arc<Catalog> {
        let generation = self.generation.load(Ordering::Acquire);
        self.built_since(generation).unwrap_or_else(|| {
            let _alone = self.building.lock();
            self.built_since(generation).unwrap_or_else(|| self.build(generation))
        })
    }

    /// The current catalog, if it is already built.
    pub fn current_catalog(&self) -> Option<Arc<Catalog>> {
        self.built_since(self.generation.load(Ordering::Acquire))
    }

    /// The catalog that was built last, which may be out of date.
    pub fn last_catalog(&self) -> Option<Arc<Catalog>> {
        self.built_since(0)
    }

    fn built_since(&self, generation: u64) -> Option<Arc<Catalog>> {
        let built = self.built.load();
        built.as_ref().filter(|built| built.0 >= generation).map(|built| built.1.clone())
    }

    fn build(&self, generation: u64) -> Arc<Catalog> {
        let sources: Vec<_> = self.servers.iter().map(|handle| handle.source()).collect();
        let address = |source: &CatalogServer| source.listing.as_ref().map(Arc::as_ptr);
        let known = self
            .last_catalog()
            .filter(|known| known.sources().iter().map(address).eq(sources.iter().map(address)));
        let catalog = known.unwrap_or_else(|| {
            Arc::new(Catalog::new(
                sources,
                &self.presentation.naming,
                self.presentation.exposure.clone(),
            ))
        });
        self.built.store(Some(Arc::new((generation, catalog.clone()))));
        self.partial_lookup_cost.store(0, Ordering::Relaxed);
        // Name lookups check only the servers that could own the name, so they never set `settled`.
        // Set it here if no server is still loading its lists.
        self.pending_servers();
        catalog
    }

    /// Whether no server was loading its lists when the current generation was checked.
    pub fn is_settled(&self) -> bool {
        self.settled.load(Ordering::Acquire) == self.generation.load(Ordering::Acquire)
    }

    /// The positions of the servers that are loading their lists. If there are none, the view is
    /// marked as settled.
    fn pending_servers(&self) -> Vec<usize> {
        if self.is_settled() {
            return Vec::new();
        }
        let generation = self.generation.load(Ordering::Acquire);
        let is_pending =
            |at: &usize| self.servers[*at].upstream.pending_lists() != PendingLists::None;
        let pending: Vec<_> = (0..self.servers.len()).filter(is_pending).collect();
        if pending.is_empty() {
            self.settled.store(generation, Ordering::Release);
        }
        pending
    }

    /// The time at which a list stops waiting for a server. It counts from the server's start, so
    /// that a server which hangs delays only the first lists.
    pub fn wait_deadline(&self, pending: PendingLists) -> Option<Instant> {
        match pending {
            PendingLists::None => None,
            PendingLists::FirstAttempt { since } => Some(since + self.presentation.startup_wait),
            PendingLists::Refresh { until } => Some(until),
        }
    }

    /// Waits until every server has listed or passed its deadline, or the view is retired.
    pub async fn settle(&self) {
        self.start_all();
        let mut has_waited = true;
        while std::mem::take(&mut has_waited) {
            // Wait for one server at a time, so that each change costs a look at one server and not
            // at all.
            for at in self.pending_servers() {
                loop {
                    let changed = self.changed.notified();
                    let upstream = &self.servers[at].upstream;
                    let until = self.wait_deadline(upstream.pending_lists());
                    match until.filter(|until| Instant::now() < *until && !self.is_retired()) {
                        Some(until) if timeout_at(until, changed).await.is_err() => {
                            upstream.note_hang()
                        }
                        Some(_) => {}
                        None => break,
                    }
                    has_waited = true;
                }
            }
        }
    }

    /// Waits briefly for the servers that have yet to say what they are. The wait counts from each
    /// server's start.
    pub async fn settle_for_handshake(&self) {
        let Presentation { startup_wait, handshake_wait, .. } = self.presentation;
        for at in self.pending_servers() {
            let upstream = &self.servers[at].upstream;
            loop {
                let changed = self.changed.notified();
                let until = match upstream.pending_lists() {
                    PendingLists::FirstAttempt { since } => {
                        since + handshake_wait.min(startup_wait)
                    }
                    _ => break,
                };
                if self.is_retired() || timeout_at(until, changed).await.is_err() {
                    break;
                }
            }
        }
    }

    fn serves_one(&self) -> bool {
        self.presentation.naming.is_verbatim
    }

    /// The status of each server of the plan, with its upstream's key if it has an upstream.
    pub fn status(&self, agent: &str) -> impl Iterator<Item = (Option<UpstreamKey>, ServerStatus)> {
        let mut servers = self.servers.iter().peekable();
        self.plan.servers.iter().map(move |entry| {
            match servers.next_if(|handle| handle.config.name == entry.name()) {
                Some(handle) => {
                    let user =
                        self.scope.narrowed(handle.config.share).user.as_deref().map(Into::into);
                    let name = self.scope.client_env.as_ref().and_then(|it| it.name().get());
                    let clients = Vec::from_iter(name.cloned());
                    let status = handle.upstream.status(agent, &handle.config);
                    let awaits_user = status.needs_login
                        && handle.config.logs_in_each_user(self.scope.user.is_some());
                    (Some(handle.key), ServerStatus { user, clients, awaits_user, ..status })
                }
                // A server that this view does without is as good as switched off here.
                None => {
                    let mut status = idle_status(agent, entry, self.config_error_of(entry));
                    if status.state == ServerState::Asleep && !self.serves_one() {
                        status.state = ServerState::Disabled;
                    }
                    (None, status)
                }
            }
        })
    }
}

/// The status of a server that has no upstream.
pub(super) fn idle_status(agent: &str, entry: &ServerEntry, error: Option<&str>) -> ServerStatus {
    match entry {
        ServerEntry::Valid(config) => ServerStatus::idle(agent, &config.name, Some(config), error),
        ServerEntry::Invalid { name, reason } => {
            ServerStatus::idle(agent, name, None, Some(reason))
        }
    }
}

impl RootsHolder for View {
    fn client_roots(&self) -> Option<Arc<ClientRoots>> {
        Some(self.scope.client_env.as_ref().filter(|_| !self.is_retired())?.roots().clone())
    }
}

impl Watcher for View {
    fn is_retired(&self) -> bool {
        self.is_retired.load(Ordering::Acquire)
    }

    fn listing_changed(&self) {
        self.generation.fetch_add(1, Ordering::AcqRel);
        self.changed.notify_waiters();
        self.announce_changes();
        self.state_changed();
    }

    fn state_changed(&self) {
        self.listeners.status_changed.notify_waiters();
    }

    fn subscribed_uris(&self, at: usize) -> Vec<String> {
        self.listeners.subscribed_uris(self, &self.servers[at].config.name)
    }

    fn forward_notification(&self, at: usize, message: &Message, recipients: &Recipients) {
        self.listeners.forward_notification(self, at, message, recipients);
    }

    fn session_client(&self) -> Option<Arc<dyn Caller>> {
        self.listeners.session_client(self)
    }
}
