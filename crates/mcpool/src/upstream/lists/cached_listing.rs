//! One server's entries in the catalog cache.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use mcpool_wire::Era;
use tokio::time::{Instant, sleep};
use tokio_util::task::TaskTracker;

use super::cache::SharedCache;
use super::cipher::CacheCipher;
use crate::base::workers::Job;
use crate::config::{Limits, Share};
use crate::upstream::client_roots::{RootsUse, SharedRoots};
use crate::upstream::listing::Listing;
use crate::upstream::server_info::ServerInfo;

/// How often to look for the listing that another process is about to save.
const POLL: Duration = Duration::from_millis(50);

/// Where one listing is kept.
#[derive(Clone, PartialEq)]
pub(crate) struct CacheSlot {
    pub key: String,
    /// The digest of the server's settings, from which the cipher's key is derived.
    pub identity: [u8; 32],
}

/// When a server starts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Start {
    AtOnce,
    /// When it is called, or if the cache has no listing.
    Lazily,
    /// It is only listed from the cache.
    Never,
}

/// How a server uses the cache.
pub(crate) struct CachePlan {
    pub start: Start,
    /// The listing of exactly this server.
    pub own: CacheSlot,
    /// The latest listing of this server in any directory.
    pub any_directory: CacheSlot,
    /// The latest listing of this server with any inherited variables.
    pub any_environment: CacheSlot,
}

/// What the cache knows of a server.
pub(super) enum Cached {
    Listing(Listing),
    /// A listing that will do for a handshake, but whose lists may be another account's.
    Provisional(Listing),
    /// The server has never listed, and was waited for in vain.
    Hung,
    Nothing,
}

/// Loads and saves a server's listing. A claim on the entry lets one process list the server while
/// others wait for the result.
pub(crate) struct CachedListing {
    server: Arc<ServerInfo>,
    cache: Arc<SharedCache>,
    plan: CachePlan,
    holds_claim: AtomicBool,
    has_noted_hang: AtomicBool,
}

impl CachedListing {
    pub fn new(server: Arc<ServerInfo>, cache: Arc<SharedCache>, plan: CachePlan) -> Self {
        let (holds_claim, has_noted_hang) = Default::default();
        Self { server, cache, plan, holds_claim, has_noted_hang }
    }

    pub(super) fn start(&self) -> Start {
        self.plan.start
    }

    /// Loads the listing, and waits for it if another process is listing the server now.
    pub(super) async fn load(&self, limits: &Limits) -> Cached {
        let (label, plan) = (&self.server.label, &self.plan);
        if let Some(listing) = self.read(&plan.own, limits).await {
            return Cached::Listing(listing);
        }
        if plan.any_directory != plan.own
            && let Some(listing) = self.read(&plan.any_directory, limits).await
        {
            return Cached::Listing(listing);
        }
        if plan.any_environment != plan.any_directory
            && let Some(listing) = self.read(&plan.any_environment, limits).await
        {
            return Cached::Provisional(listing);
        }
        if plan.start == Start::Never {
            return Cached::Nothing;
        }
        let hang_key = self.hang_key();
        if self.cache.run(label, |cache| cache.load(&hang_key)).await.flatten().is_some() {
            return Cached::Hung;
        }
        let lease = self.server.config.connect_timeout;
        let give_up = Instant::now() + lease;
        loop {
            let claiming = self.cache.run(label, |cache| cache.claim(&plan.own.key, lease));
            let has_claim = claiming.await.unwrap_or(true);
            self.holds_claim.store(has_claim, Ordering::Relaxed);
            if !has_claim {
                sleep(POLL).await;
            }
            // The winner loads once more too: the last holder may have saved since the load above.
            match self.read(&plan.own, limits).await {
                Some(listing) => return Cached::Listing(listing),
                None if has_claim || Instant::now() >= give_up => return Cached::Nothing,
                None => {}
            }
        }
    }

    async fn read(&self, slot: &CacheSlot, limits: &Limits) -> Option<Listing> {
        let cached = self.cache.run(&self.server.label, |cache| cache.load(&slot.key)).await??;
        let (is_large, cipher) = (Job::is_large(cached.len()), CacheCipher::new(&slot.identity));
        let limits = limits.clone();
        let parse = move || Listing::from_cache(cipher.decrypt(cached)?.into(), &limits);
        let (listing, usage) = Job::Listing.run_if(is_large, parse).await?;
        self.server.roots.as_ref().inspect(|roots| roots.learn(usage));
        Some(listing)
    }

    /// Saves the listing and releases the claim, in a background task.
    pub(super) fn save(self: &Arc<Self>, listing: &Listing, tasks: &TaskTracker) {
        // What a server shows to one session only must not be shown to the next.
        let is_personal = self.server.config.share == Share::Session
            && listing.era == Era::Modern
            && listing.lists.iter().any(|list| list.is_private);
        let CachePlan { own, any_directory, any_environment, .. } = &self.plan;
        let mut slots = Vec::from([own, any_directory, any_environment].map(Clone::clone));
        slots.dedup();
        slots.retain(|_| !is_personal);
        let usage = self.server.roots.as_ref().map_or(RootsUse::Unknown, SharedRoots::usage);
        let (is_large, listing, this) =
            (Job::is_large(listing.weight()), listing.clone(), self.clone());
        let encrypt = move || {
            let text = listing.to_cache(usage);
            let sealed =
                |it: CacheSlot| Some((it.key, CacheCipher::new(&it.identity).encrypt(&text)?));
            slots.into_iter().filter_map(sealed).collect::<Vec<_>>()
        };
        tasks.spawn(async move {
            for (key, value) in Job::Listing.run_if(is_large, encrypt).await {
                this.cache.run(&this.server.label, |cache| cache.save(&key, &value)).await;
            }
            this.release_claim().await;
        });
    }

    /// Records, in a background task, that the server was waited for in vain. Any listing that it
    /// gives later counts before that.
    pub(super) fn note_hang(self: &Arc<Self>, tasks: &TaskTracker) {
        if !self.has_noted_hang.swap(true, Ordering::Relaxed) {
            let (this, key) = (self.clone(), self.hang_key());
            tasks.spawn(async move {
                this.cache.run(&this.server.label, |cache| cache.save(&key, b"hung")).await;
            });
        }
    }

    fn hang_key(&self) -> String {
        format!("{}-hung", self.plan.any_environment.key)
    }

    pub(super) async fn release_claim(&self) {
        if self.holds_claim.swap(false, Ordering::Relaxed) {
            self.cache.run(&self.server.label, |cache| cache.release(&self.plan.own.key)).await;
        }
    }
}
