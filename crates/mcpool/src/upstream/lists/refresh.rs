//! Fetches a server's lists when it connects, and again when they may have changed.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::cached_listing::{Cached, CachedListing, Start};
use super::fetch::fetch_list;
use super::screener::{ListingUpdate, Screener};
use crate::base::deadline::{timeout, timeout_at};
use crate::base::error::Failure;
use crate::net::Cause;
use crate::screening::ListingSource;
use crate::shared_io::SharedIo;
use crate::upstream::connection::{Connection, Lifecycle, PendingLists};
use crate::upstream::listing::{List, ListKind, Listing};
use crate::upstream::server_info::ServerInfo;
use crate::upstream::state::REFRESH_INTERVAL;

/// The longest pause before a list that keeps failing is tried again.
const RETRY_MAX: Duration = Duration::from_secs(300);
const LOGGED_NOTES: usize = 20;

/// Keeps one instance's listing up to date, from the server or from the catalog cache.
pub(crate) struct ListRefresher {
    server: Arc<ServerInfo>,
    io: Arc<SharedIo>,
    lifecycle: Arc<Lifecycle>,
    screener: Screener,
    /// Set for a lazy server, and for a local client's.
    cached: Option<Arc<CachedListing>>,
    /// When each list was last fetched.
    listed_at: Mutex<[Instant; 4]>,
}

impl ListRefresher {
    pub fn new(
        server: Arc<ServerInfo>,
        io: Arc<SharedIo>,
        lifecycle: Arc<Lifecycle>,
        screener: Screener,
        cached: Option<CachedListing>,
    ) -> Self {
        let (cached, listed_at) = (cached.map(Arc::new), Mutex::new([Instant::now(); 4]));
        Self { server, io, lifecycle, screener, cached, listed_at }
    }

    /// The holder of the current listing.
    pub fn screener(&self) -> &Screener {
        &self.screener
    }

    /// When the server starts.
    pub fn start(&self) -> Start {
        self.cached.as_ref().map_or(Start::AtOnce, |cached| cached.start())
    }

    /// Fills a lazy server's listing from the cache. Returns whether the server can stay asleep.
    pub async fn load_cached(&self) -> bool {
        let Some(cached) = &self.cached else { return false };
        let (listing, is_enough) = match cached.load(&self.io.limits).await {
            Cached::Listing(listing) => (listing, true),
            Cached::Provisional(listing) => (listing, false),
            Cached::Hung => {
                self.lifecycle.clear_pending_lists();
                return false;
            }
            Cached::Nothing => return false,
        };
        if let Some(credential) = &self.server.credential {
            Box::pin(credential.redact_stored_secret()).await;
        }
        self.screener.begin_update().await.install(listing, ListingSource::Cache).await;
        cached.release_claim().await;
        is_enough
    }

    /// Records that the server was waited for in vain, unless it has listed.
    pub fn note_hang(&self) {
        if let (Some(cached), None) = (&self.cached, self.screener.listing()) {
            cached.note_hang(&self.io.tasks);
        }
    }

    /// Saves the listing again whenever more is known of the server's use of roots. Never returns.
    pub async fn cache_roots_use(&self) {
        let (Some(cached), Some(roots)) = (&self.cached, &self.server.roots) else {
            return std::future::pending().await;
        };
        loop {
            roots.usage_changed().await;
            self.screener.unscreened().inspect(|listing| cached.save(listing, &self.io.tasks));
        }
    }

    /// Lets another process list the server, if this one had claimed that.
    pub async fn release_cache_claim(&self) {
        if let Some(cached) = &self.cached {
            cached.release_claim().await;
        }
    }

    /// Fetches all lists of a new connection. Only the tools must succeed; any other list that
    /// fails keeps its old items and is tried again later.
    pub async fn fetch_all(&self, connection: &Connection) -> Result<Listing, Cause> {
        let config = &self.server.config;
        let fetches = ListKind::ALL.map(|kind| match kind {
            ListKind::Tools => self.fetch(connection, kind, config.connect_timeout),
            _ => self.fetch(connection, kind, config.retry.check_timeout),
        });
        let mut lists = self.screener.unscreened().map(|known| known.lists).unwrap_or_default();
        for (kind, fetched) in ListKind::ALL.into_iter().zip(join_all(fetches).await) {
            match fetched {
                Ok(list) => lists[kind as usize] = list,
                Err(cause) if kind == ListKind::Tools => return Err(cause),
                Err(_) => self.lifecycle.mark_stale(connection, kind),
            }
        }
        let negotiated = connection.negotiated.get().ok_or(Cause::Closed)?;
        Ok(Listing {
            era: connection.era(),
            capabilities: negotiated.capabilities.clone(),
            instructions: negotiated.instructions.clone(),
            server_info: negotiated.server_info.clone(),
            lists,
            screened: Default::default(),
        })
    }

    async fn fetch(
        &self,
        connection: &Connection,
        kind: ListKind,
        limit: Duration,
    ) -> Result<List, Cause> {
        let known = self.screener.listing();
        let fetched = timeout(limit, fetch_list(connection, kind, &self.io.limits, known)).await;
        self.listed_at.lock()[kind as usize] = Instant::now();
        fetched.unwrap_or(Err(Cause::Timeout(limit)))
    }

    /// Makes a new connection's listing the current one, and caches it.
    pub async fn publish(&self, listing: Listing) {
        // A listing that equals the known one may have come from another directory's entry.
        if let Some(cached) =
            self.cached.as_ref().filter(|_| self.screener.unscreened().as_ref() == Some(&listing))
        {
            cached.save(&listing, &self.io.tasks);
        }
        self.publish_in(self.screener.begin_update().await, listing).await;
    }

    async fn publish_in(&self, update: ListingUpdate<'_>, listing: Listing) {
        let known = self.screener.unscreened();
        if known.as_ref() == Some(&listing) {
            return;
        }
        for kind in ListKind::ALL {
            let is_new = |note: &&String| {
                known.as_ref().is_none_or(|known| !known.list(kind).notes.contains(note))
            };
            for note in listing.list(kind).notes.iter().take(LOGGED_NOTES).filter(is_new) {
                tracing::warn!(server = self.server.label, "{}", self.server.sanitize(note));
            }
        }
        if let Some(cached) = &self.cached {
            cached.save(&listing, &self.io.tasks);
        }
        update.install(listing, ListingSource::Server).await;
    }

    /// Call this when a client lists. Wakes a parked server that has cooled down, and fetches the
    /// list again if its `ttlMs` has passed, or if it may have changed unannounced.
    pub fn refresh_if_stale(&self, kind: ListKind) {
        if self.lifecycle.is_parked() {
            return self.lifecycle.wake();
        }
        let Some(listing) = self.screener.listing() else { return };
        let Some(connection) = self.lifecycle.connection() else { return };
        let announces = connection.declares(&[kind.capability(), "listChanged"]);
        let ttl = match listing.list(kind).ttl {
            _ if announces && connection.subscriptions.is_interrupted() => Some(Duration::ZERO),
            // Tools and prompts are taken as fixed; resources often come and go unannounced.
            None if !announces && kind == ListKind::Resources => Some(Duration::ZERO),
            ttl => ttl,
        };
        let age = self.listed_at.lock()[kind as usize].elapsed();
        if ttl.is_some_and(|ttl| age > ttl.max(REFRESH_INTERVAL))
            && connection.declares(&[kind.capability()])
        {
            self.lifecycle.mark_stale(&connection, kind);
        }
    }

    /// Fetches each list that goes stale. Never returns.
    pub async fn run(&self, connection: &Connection) {
        let (stale, mut retry) = (&connection.stale_lists, REFRESH_INTERVAL);
        loop {
            stale.added().await;
            sleep(self.lifecycle.reserve_refresh()).await;
            let failed = self.refresh(connection, stale.take()).await;
            if failed != 0 || stale.is_empty() {
                self.lifecycle.clear_pending_lists();
            }
            if failed == 0 {
                retry = REFRESH_INTERVAL;
                continue;
            }
            // Another stale list cuts the pause short, so a list that always fails delays no other.
            let _ = timeout(retry, stale.added()).await;
            retry = (retry * 2).min(RETRY_MAX);
            stale.restore(failed);
        }
    }

    /// Fetches the lists whose bits are set in `stale`. Returns the bits of the lists that failed.
    pub fn refresh<'a>(&'a self, connection: &'a Connection, stale: u8) -> BoxFuture<'a, u8> {
        Box::pin(async move {
            let mut failed = 0;
            for kind in ListKind::ALL.into_iter().filter(|kind| stale & kind.bit() != 0) {
                match self.fetch(connection, kind, self.server.config.connect_timeout).await {
                    Ok(list) => {
                        let update = self.screener.begin_update().await;
                        let Some(mut listing) = self.screener.unscreened() else { continue };
                        listing.lists[kind as usize] = list;
                        self.publish_in(update, listing).await;
                    }
                    Err(cause) => {
                        tracing::warn!(
                            server = self.server.label,
                            "cannot list {}: {}",
                            kind.field(),
                            self.server.sanitize(&cause)
                        );
                        self.lifecycle.request_failed(connection, &cause);
                        failed |= kind.bit();
                    }
                }
            }
            failed
        })
    }

    /// The current listing, after any fetch under way that might bring the item `name`.
    pub async fn listing_for(
        &self,
        server: &str,
        kind: ListKind,
        name: &str,
    ) -> Result<Arc<Listing>, Failure> {
        loop {
            let changed = self.lifecycle.changed();
            match (self.lifecycle.pending_lists(), self.screener.listing()) {
                (_, Some(listing)) if listing.list(kind).find(name).is_some() => {
                    return Ok(listing);
                }
                (PendingLists::FirstAttempt { .. }, _) => changed.await,
                (PendingLists::Refresh { until }, _) if Instant::now() < until => {
                    drop(timeout_at(until, changed).await)
                }
                (_, Some(listing)) => return Ok(listing),
                (_, None) => drop(self.lifecycle.admit(server).await?),
            }
        }
    }
}
