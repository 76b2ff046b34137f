//! An agent's servers as one user or session has them, and their catalog.

use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use mcpool_wire::Message;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use super::Shared;
use super::links::Links;
use super::listeners::Listeners;
use super::lookup::SeatIndex;
use super::plan::Plan;
use super::registry::{Scope, UpstreamKey};
use crate::caller::Caller;
use crate::catalog::{Catalog, Source};
use crate::config::{ServerConfig, ServerEntry};
use crate::upstream::{PendingLists, Recipients, ServerStatus, Upstream, Watcher};

/// One server in a view. Holding it is a lease on its upstream.
pub(super) struct Seat {
    pub config: Arc<ServerConfig>,
    pub upstream: Arc<Upstream>,
    pub key: UpstreamKey,
}

impl Seat {
    pub fn source(&self) -> Source {
        Source { config: self.config.clone(), listing: self.upstream.listing() }
    }
}

/// Its servers never change: a new config makes a new view, which takes over the upstreams whose
/// keys are the same.
pub(super) struct View {
    pub agent: String,
    pub scope: Scope,
    pub plan: Arc<Plan>,
    /// In the order of the catalog's sources.
    pub seats: Vec<Arc<Seat>>,
    /// The servers whose variables could not be expanded, and why.
    unresolved: Vec<(String, String)>,
    pub startup_wait: Duration,
    pub listeners: Arc<Listeners>,
    pub links: Mutex<Links>,
    pub runtime: Handle,
    pub this: Weak<Self>,
    /// Counts changes of the upstreams' offers.
    generation: AtomicU64,
    /// The last generation in which no server was awaited.
    settled: AtomicU64,
    built: ArcSwapOption<(u64, Arc<Catalog>)>,
    building: Mutex<()>,
    pub index: OnceLock<Box<SeatIndex>>,
    /// The items that lookups have gone through since the catalog was last built.
    pub detours: AtomicUsize,
    pub changed: Notify,
    pub is_announcing: AtomicBool,
    is_retired: AtomicBool,
}

impl View {
    pub fn open(
        shared: &Shared,
        agent: &str,
        scope: Scope,
        plan: Arc<Plan>,
        listeners: Arc<Listeners>,
        runtime: Handle,
    ) -> Arc<Self> {
        let (mut seats, mut unresolved, mut fresh) = (Vec::new(), Vec::new(), Vec::new());
        for entry in &plan.servers {
            let ServerEntry::Valid(config) = entry else { continue };
            let resolve = || {
                scope.place.as_ref().map_or_else(|| config.resolve(), |place| place.resolve(config))
            };
            match config.enabled.then(resolve) {
                Some(Ok(resolved)) => {
                    let lease = shared.registry.lease(agent, &scope, resolved);
                    fresh.extend(lease.is_new.then(|| lease.upstream.clone()));
                    seats.push(Arc::new(Seat {
                        config: config.clone(),
                        upstream: lease.upstream,
                        key: lease.key,
                    }));
                }
                Some(Err(error)) => {
                    tracing::warn!(
                        server = format!("{agent}/{}", config.name),
                        "not started: {error}"
                    );
                    unresolved.push((config.name.clone(), error.to_string()));
                }
                None => {}
            }
        }
        let view = Arc::new_cyclic(|this| Self {
            agent: agent.to_owned(),
            scope,
            plan,
            seats,
            unresolved,
            startup_wait: shared.config.load().settings().startup_wait,
            listeners,
            links: Mutex::default(),
            runtime,
            this: this.clone(),
            generation: AtomicU64::new(1),
            settled: AtomicU64::new(0),
            built: ArcSwapOption::empty(),
            building: Mutex::new(()),
            index: OnceLock::new(),
            detours: AtomicUsize::new(0),
            changed: Notify::new(),
            is_announcing: AtomicBool::new(false),
            is_retired: AtomicBool::new(false),
        });
        for (at, seat) in view.seats.iter().enumerate() {
            seat.upstream.watch(view.this.clone(), at);
        }
        fresh.iter().for_each(|upstream| upstream.start(&view.runtime));
        view.listing_changed();
        view
    }

    pub fn retire(&self) {
        self.is_retired.store(true, Ordering::Release);
        self.state_changed();
        self.changed.notify_waiters();
    }

    /// Whether a list, a lookup or a call is using it.
    pub fn is_in_use(self: &Arc<Self>) -> bool {
        Arc::strong_count(self) > 1 || self.seats.iter().any(|seat| Arc::strong_count(seat) > 1)
    }

    /// Why a server has no seat, if the fault is in its config.
    pub fn fault_of<'a>(&'a self, entry: &'a ServerEntry) -> Option<&'a str> {
        match entry {
            ServerEntry::Invalid { reason, .. } => Some(reason),
            ServerEntry::Valid(config) => self
                .unresolved
                .iter()
                .find(|(name, _)| *name == config.name)
                .map(|(_, reason)| &**reason),
        }
    }

    /// The catalog as of now, built again only if an offer has changed.
    pub fn catalog(&self) -> Arc<Catalog> {
        let generation = self.generation.load(Ordering::Acquire);
        self.built_since(generation).unwrap_or_else(|| {
            let _alone = self.building.lock();
            self.built_since(generation).unwrap_or_else(|| self.build(generation))
        })
    }

    /// The catalog, unless it would have to be built.
    pub fn current_catalog(&self) -> Option<Arc<Catalog>> {
        self.built_since(self.generation.load(Ordering::Acquire))
    }

    pub fn last_catalog(&self) -> Option<Arc<Catalog>> {
        self.built_since(0)
    }

    fn built_since(&self, generation: u64) -> Option<Arc<Catalog>> {
        let built = self.built.load();
        built.as_ref().filter(|built| built.0 >= generation).map(|built| built.1.clone())
    }

    fn build(&self, generation: u64) -> Arc<Catalog> {
        let sources: Vec<_> = self.seats.iter().map(|seat| seat.source()).collect();
        let address = |source: &Source| source.listing.as_ref().map(Arc::as_ptr);
        let known = self
            .last_catalog()
            .filter(|known| known.sources().iter().map(address).eq(sources.iter().map(address)));
        let catalog = known.unwrap_or_else(|| {
            Arc::new(Catalog::new(sources, &self.plan.naming, self.plan.exposure.clone()))
        });
        self.built.store(Some(Arc::new((generation, catalog.clone()))));
        self.detours.store(0, Ordering::Relaxed);
        // Lookups by name look only at their own seats, and leave it to this to see that all is calm.
        self.pending_lists();
        catalog
    }

    /// Whether it is known that no server is awaited.
    pub fn is_settled(&self) -> bool {
        self.settled.load(Ordering::Acquire) == self.generation.load(Ordering::Acquire)
    }

    /// The seats whose offers are about to change.
    fn pending_lists(&self) -> Vec<usize> {
        if self.is_settled() {
            return Vec::new();
        }
        let generation = self.generation.load(Ordering::Acquire);
        let is_awaited =
            |at: &usize| self.seats[*at].upstream.pending_lists() != PendingLists::None;
        let awaited: Vec<_> = (0..self.seats.len()).filter(is_awaited).collect();
        if awaited.is_empty() {
            self.settled.store(generation, Ordering::Release);
        }
        awaited
    }

    /// When a list stops waiting for a server. It counts from the server's start, so that one
    /// which hangs delays only the first lists.
    pub fn patience_ends(&self, awaited: PendingLists) -> Option<Instant> {
        match awaited {
            PendingLists::None => None,
            PendingLists::FirstAttempt { since } => Some(since + self.startup_wait),
            PendingLists::Refresh { until } => Some(until),
        }
    }

    /// Waits until no server is worth waiting for, or the view is retired.
    pub async fn settle(&self) {
        let mut has_waited = true;
        while std::mem::take(&mut has_waited) {
            // One at a time, so that a change costs a look at one seat rather than at all.
            for at in self.pending_lists() {
                loop {
                    let changed = self.changed.notified();
                    let until = self.patience_ends(self.seats[at].upstream.pending_lists());
                    match until.filter(|until| Instant::now() < *until && !self.is_retired()) {
                        Some(until) => drop(timeout_at(until, changed).await),
                        None => break,
                    }
                    has_waited = true;
                }
            }
        }
    }

    pub fn status(&self, agent: &str) -> impl Iterator<Item = (Option<UpstreamKey>, ServerStatus)> {
        let mut seats = self.seats.iter().peekable();
        self.plan.servers.iter().map(move |entry| {
            match seats.next_if(|seat| seat.config.name == entry.name()) {
                Some(seat) => {
                    let user =
                        self.scope.narrowed(seat.config.share).user.as_deref().map(Into::into);
                    (
                        Some(seat.key),
                        ServerStatus { user, ..seat.upstream.status(agent, &seat.config) },
                    )
                }
                None => (None, idle_status(agent, entry, self.fault_of(entry))),
            }
        })
    }
}

pub(super) fn idle_status(agent: &str, entry: &ServerEntry, fault: Option<&str>) -> ServerStatus {
    match entry {
        ServerEntry::Valid(config) => ServerStatus::idle(agent, &config.name, Some(config), fault),
        ServerEntry::Invalid { name, reason } => {
            ServerStatus::idle(agent, name, None, Some(reason))
        }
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
        self.listeners.stirred.notify_waiters();
    }

    fn subscribed_uris(&self, seat: usize) -> Vec<String> {
        self.listeners.subscribed_uris(self, &self.seats[seat].config.name)
    }

    fn forward_notification(&self, seat: usize, message: &Message, recipients: &Recipients) {
        self.listeners.forward_notification(
            self,
            &self.seats[seat].config.name,
            message,
            recipients,
        );
    }

    fn session_client(&self) -> Option<Arc<dyn Caller>> {
        self.listeners.session_client(self)
    }
}
