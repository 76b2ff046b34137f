//! Fetching a server's lists, and keeping them fresh.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join_all;
use mcpool_wire::json::{self, Object};
use mcpool_wire::{Era, Key, code};
use tokio::time::{Instant, sleep, timeout};

use super::connection::Connection;
use super::handshake::accepted;
use super::listing::{List, ListKind, Listing};
use super::screen::Known;
use super::sealed::CacheSeal;
use super::supervisor::Phase;
use super::{Core, PendingLists};
use crate::base::error::Failure;
use crate::config::Share;
use crate::net::Cause;
use crate::screening::ListingSource;

/// Lets a burst of change notifications become one fetch.
const COALESCE: Duration = Duration::from_millis(20);
/// After a few fetches in quick succession, one server gets one fetch per interval.
const RELIST_INTERVAL: Duration = Duration::from_secs(1);
const RELIST_BURST: u32 = 5;
/// How long a client's list waits for a fetch that is under way.
const REFRESH_WAIT: Duration = Duration::from_secs(1);
const RETRY_MAX: Duration = Duration::from_secs(300);
const CACHE_POLL: Duration = Duration::from_millis(50);
/// A cache that is stuck must not hold up a server.
const CACHE_LIMIT: Duration = Duration::from_secs(5);
const LOGGED_NOTES: usize = 20;

impl Core {
    /// Lists a new connection. Only the tools must succeed; the other lists are tried again later.
    pub(super) async fn fetch_listing(&self, connection: &Connection) -> Result<Listing, Cause> {
        let fetches = ListKind::ALL.map(|kind| async move {
            let limit = if kind == ListKind::Tools {
                self.config.connect_timeout
            } else {
                self.config.retry.check_timeout
            };
            timeout(limit, self.fetch(connection, kind)).await.unwrap_or(Err(Cause::Timeout(limit)))
        });
        let mut lists = self.offered().map(|known| known.lists).unwrap_or_default();
        for (kind, fetched) in ListKind::ALL.into_iter().zip(join_all(fetches).await) {
            match fetched {
                Ok(list) => lists[kind as usize] = list,
                Err(cause) if kind == ListKind::Tools => return Err(cause),
                Err(_) => self.mark_stale(connection, kind),
            }
        }
        let terms = connection.terms.get().ok_or(Cause::Closed)?;
        Ok(Listing {
            era: connection.era(),
            capabilities: terms.capabilities.clone(),
            instructions: terms.instructions.clone(),
            lists,
            screened: Default::default(),
        })
    }

    async fn fetch(&self, connection: &Connection, kind: ListKind) -> Result<List, Cause> {
        // A server that declares nothing at all is more likely careless than empty.
        let is_careless = kind == ListKind::Tools
            && !ListKind::ALL.iter().any(|kind| connection.offers(&[kind.capability()]));
        let is_declared = connection.offers(&[kind.capability()]);
        if !is_declared && !is_careless {
            return Ok(List::default());
        }
        let limits = &self.deps.io.limits;
        let (mut entries, mut cursors, mut cursor) = (Vec::new(), HashSet::new(), None::<Bytes>);
        let (mut ttl, mut is_private, mut bytes) = (None::<Duration>, false, 0);
        let cut_short = loop {
            let reply = connection
                .request(kind.method(), Object::new().maybe("cursor", cursor.as_ref()))
                .await;
            let code = reply.as_ref().ok().and_then(|reply| reply.error_code());
            if code.is_some_and(|code| {
                code == code::METHOD_NOT_FOUND || !is_declared || kind == ListKind::Templates
            }) {
                break None;
            }
            let page = match accepted(reply, kind.method()) {
                Err(Cause::Protocol(refusal)) if cursor.is_some() => break Some(refusal),
                page => page?,
            };
            // A copy of its own lets go of the read buffer that the page lies in.
            let items =
                Bytes::copy_from_slice(json::get(page.body(), kind.field()).unwrap_or_default());
            entries.extend(json::elements(&items).map(|raw| items.slice_ref(raw)));
            bytes += items.len();
            ttl = ttl
                .into_iter()
                .chain(page.get(Key::TtlMs).and_then(json::number).map(Duration::from_millis))
                .min();
            is_private |= page.text(Key::CacheScope).as_deref() != Some("public");
            // An empty cursor is a cursor in the modern era; legacy servers mean "no more" by it.
            let next = json::get(page.body(), "nextCursor")
                .filter(|next| *next != b"\"\"" || connection.era() == Era::Modern);
            let Some(next) = next.map(Bytes::copy_from_slice) else { break None };
            if !cursors.insert(next.clone()) {
                break Some("the server repeats a cursor".to_owned());
            } else if cursors.len() >= limits.list_pages {
                break Some(format!(
                    "it has more than {} pages; raise limits.list_pages",
                    limits.list_pages
                ));
            } else if bytes > limits.message_bytes {
                break Some("it is larger than limits.message_bytes".to_owned());
            }
            cursor = Some(next);
        };
        let needs_headers = connection.era() == Era::Modern && connection.link.pipe().is_none();
        let mut list = List { ttl, is_private, ..List::new(kind, entries, needs_headers) };
        list.notes.extend(
            cut_short.map(|why| format!("the list of {} is cut short: {why}", kind.field())),
        );
        Ok(list)
    }

    /// Makes a listing the current one, and keeps it for the next launch if the server is lazy.
    pub(super) async fn publish(self: &Arc<Self>, turn: &mut Known, listing: Listing) {
        let known = self.offered();
        self.state.lock().listed_at = Instant::now();
        if known.as_ref() == Some(&listing) {
            return;
        }
        for kind in ListKind::ALL {
            let is_new = |note: &&String| {
                known.as_ref().is_none_or(|known| !known.list(kind).notes.contains(note))
            };
            for note in listing.list(kind).notes.iter().take(LOGGED_NOTES).filter(is_new) {
                tracing::warn!(server = self.label, "{}", self.sanitize(note));
            }
        }
        // What a server shows to one session only must not be shown to the next.
        let is_personal = self.config.share == Share::Session
            && listing.era == Era::Modern
            && listing.lists.iter().any(|list| list.is_private);
        if let Some(key) = self.cache_key.clone() {
            let seal = || CacheSeal::of(&self.config).seal(listing.to_cache());
            let (core, value) = (self.clone(), (!is_personal).then(seal).flatten());
            self.deps.io.tasks.spawn(async move {
                if let Some(value) = value {
                    core.with_cache(core.deps.cache.save(&key, &value)).await;
                }
                core.release_claim().await;
            });
        }
        self.install(turn, listing, ListingSource::Server).await;
    }

    /// Fills a lazy server's listing from the cache. If another process is listing the server now,
    /// waits for that. Says whether the server can stay asleep.
    pub(super) async fn load_cached(&self, key: &str) -> bool {
        let (cache, lease) = (&self.deps.cache, self.config.connect_timeout);
        let (give_up, mut is_ours) = (Instant::now() + lease, false);
        loop {
            let cached = self.with_cache(cache.load(key)).await.flatten();
            if let Some(listing) = cached.and_then(|value| {
                let value = CacheSeal::of(&self.config).open(value)?;
                Listing::from_cache(value.into(), self.deps.io.limits.json_depth)
            }) {
                if let Some(credential) = &self.credential {
                    Box::pin(credential.redact_stored_secret()).await;
                }
                self.install(&mut *self.screen.turn.lock().await, listing, ListingSource::Cache)
                    .await;
                self.release_claim().await;
                return true;
            }
            if is_ours || Instant::now() >= give_up {
                return false;
            }
            // The winner looks once more: the last holder may have saved since the load above.
            is_ours = self.with_cache(cache.claim(key, lease)).await.unwrap_or(true);
            self.holds_claim.store(is_ours, Ordering::Relaxed);
            if !is_ours {
                sleep(CACHE_POLL).await;
            }
        }
    }

    pub(super) async fn release_claim(&self) {
        if let Some(key) =
            self.cache_key.as_ref().filter(|_| self.holds_claim.swap(false, Ordering::Relaxed))
        {
            self.with_cache(self.deps.cache.release(key)).await;
        }
    }

    async fn with_cache<T>(
        &self,
        work: impl Future<Output = Result<T, crate::base::error::BoxError>>,
    ) -> Option<T> {
        let (mut work, answers) = (std::pin::pin!(work), &self.deps.cache_answers);
        let outcome = loop {
            let before = answers.load(Ordering::Relaxed);
            match timeout(CACHE_LIMIT, &mut work).await {
                Ok(outcome) => {
                    answers.fetch_add(1, Ordering::Relaxed);
                    break outcome;
                }
                Err(late) if answers.load(Ordering::Relaxed) == before => break Err(late.into()),
                Err(_) => {}
            }
        };
        outcome
            .inspect_err(|error| {
                tracing::warn!(server = self.label, "the catalog cache failed: {error}")
            })
            .ok()
    }

    pub(super) fn mark_stale(&self, connection: &Connection, kind: ListKind) {
        if connection.stale.fetch_or(kind.bit(), Ordering::Relaxed) & kind.bit() != 0 {
            return;
        }
        connection.relist_due.notify_one();
        let (mut state, now) = (self.state.lock(), Instant::now());
        // A server that never stops changing must not slow every client's list.
        let is_calm = state.relist_debt < now + RELIST_INTERVAL * (RELIST_BURST - 2);
        if is_calm && state.is_current(connection) && state.awaited == PendingLists::None {
            state.awaited = PendingLists::Refresh { until: now + REFRESH_WAIT };
            drop(state);
            self.listing_changed();
        }
    }

    /// A client is listing: wakes a parked server that has cooled down, and fetches the list again
    /// if it may have changed and the server would not say so.
    pub(crate) fn refresh_if_stale(&self, kind: ListKind) {
        let state = self.state.lock();
        if let Phase::Parked { .. } = state.supervisor.phase() {
            drop(state);
            return self.wake();
        }
        let (Some(connection), Some(listing)) = (&state.connection, &state.listing) else { return };
        // Legacy tools and prompts are taken as fixed; resources often come and go unannounced.
        let ttl =
            listing.list(kind).ttl.or((kind == ListKind::Resources).then_some(Duration::ZERO));
        if ttl.is_some_and(|ttl| state.listed_at.elapsed() > ttl.max(RELIST_INTERVAL))
            && connection.offers(&[kind.capability()])
            && !connection.offers(&[kind.capability(), "listChanged"])
        {
            let connection = connection.clone();
            drop(state);
            self.mark_stale(&connection, kind);
        }
    }

    /// Fetches whatever goes stale, for as long as the connection lives.
    pub(super) async fn follow_lists(self: &Arc<Self>, connection: &Connection) {
        let mut retry = RELIST_INTERVAL;
        loop {
            connection.relist_due.notified().await;
            sleep(self.relist_delay()).await;
            let failed = self.relist(connection, connection.stale.swap(0, Ordering::Relaxed)).await;
            if failed != 0 || connection.stale.load(Ordering::Relaxed) == 0 {
                self.stop_awaiting();
            }
            if failed == 0 {
                retry = RELIST_INTERVAL;
                continue;
            }
            // News cuts the pause short, so a list that always fails delays no other.
            let _ = timeout(retry, connection.relist_due.notified()).await;
            retry = (retry * 2).min(RETRY_MAX);
            connection.stale.fetch_or(failed, Ordering::Relaxed);
            connection.relist_due.notify_one();
        }
    }

    fn relist_delay(&self) -> Duration {
        let (mut state, now) = (self.state.lock(), Instant::now());
        state.relist_debt = state.relist_debt.max(now) + RELIST_INTERVAL;
        (state.relist_debt - now).saturating_sub(RELIST_INTERVAL * RELIST_BURST).max(COALESCE)
    }

    /// Fetches the lists whose bits are set, and gives the bits of those that failed.
    pub(super) async fn relist(self: &Arc<Self>, connection: &Connection, stale: u8) -> u8 {
        let mut failed = 0;
        for kind in ListKind::ALL.into_iter().filter(|kind| stale & kind.bit() != 0) {
            let limit = self.config.connect_timeout;
            match timeout(limit, self.fetch(connection, kind))
                .await
                .unwrap_or(Err(Cause::Timeout(limit)))
            {
                Ok(list) => {
                    let mut turn = self.screen.turn.lock().await;
                    let Some(mut listing) = self.offered() else { continue };
                    listing.lists[kind as usize] = list;
                    self.publish(&mut turn, listing).await;
                }
                Err(cause) => {
                    tracing::warn!(
                        server = self.label,
                        "cannot list {}: {}",
                        kind.field(),
                        self.sanitize(&cause)
                    );
                    self.disturbed(connection, &cause);
                    failed |= kind.bit();
                }
            }
        }
        failed
    }

    /// The listing, after any fetch under way that might bring `name`.
    pub(crate) async fn listing_for(
        &self,
        server: &str,
        kind: ListKind,
        name: &str,
    ) -> Result<Arc<Listing>, Failure> {
        loop {
            let changed = self.changed.notified();
            match (self.pending_lists(), self.listing()) {
                (_, Some(listing)) if listing.list(kind).find(name).is_some() => {
                    return Ok(listing);
                }
                (PendingLists::FirstAttempt { .. }, _) => changed.await,
                (PendingLists::Refresh { until }, _) if Instant::now() < until => {
                    drop(tokio::time::timeout_at(until, changed).await)
                }
                (_, Some(listing)) => return Ok(listing),
                (_, None) => drop(self.admit(server).await?),
            }
        }
    }
}
