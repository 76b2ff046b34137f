//! One lazy server's entry in the catalog cache.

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
use crate::upstream::listing::Listing;
use crate::upstream::server_info::ServerInfo;

/// How often to look for the listing that another process is about to save.
const POLL: Duration = Duration::from_millis(50);

/// Loads and saves a lazy server's listing. A claim on the entry lets one process list the server
/// while others wait for the result.
pub(crate) struct CachedListing {
    server: Arc<ServerInfo>,
    cache: Arc<SharedCache>,
    key: String,
    holds_claim: AtomicBool,
}

impl CachedListing {
    pub fn new(server: Arc<ServerInfo>, cache: Arc<SharedCache>, key: String) -> Self {
        Self { server, cache, key, holds_claim: AtomicBool::new(false) }
    }

    /// Loads the listing, and waits for it if another process is listing the server now. Returns
    /// `None` if this process must start the server.
    pub(super) async fn load(&self, limits: &Limits) -> Option<Listing> {
        let (config, label, key) = (&self.server.config, &self.server.label, &self.key);
        let lease = config.connect_timeout;
        let (give_up, mut has_claim) = (Instant::now() + lease, false);
        loop {
            let cached = self.cache.run(label, |cache| cache.load(key)).await.flatten();
            let is_large = cached.as_ref().is_some_and(|value| Job::is_large(value.len()));
            let (server, limits) = (self.server.clone(), limits.clone());
            let read = move || {
                let decrypted = CacheCipher::of(&server.config).decrypt(cached?)?;
                Listing::from_cache(decrypted.into(), &limits)
            };
            let listing = Job::Listing.run_if(is_large, read).await;
            if listing.is_some() || has_claim || Instant::now() >= give_up {
                return listing;
            }
            // The winner loads once more: the last holder may have saved since the load above.
            has_claim =
                self.cache.run(label, |cache| cache.claim(key, lease)).await.unwrap_or(true);
            self.holds_claim.store(has_claim, Ordering::Relaxed);
            if !has_claim {
                sleep(POLL).await;
            }
        }
    }

    /// Saves the listing and releases the claim, in a background task.
    pub(super) fn save(self: &Arc<Self>, listing: &Listing, tasks: &TaskTracker) {
        let config = &self.server.config;
        // What a server shows to one session only must not be shown to the next.
        let is_personal = config.share == Share::Session
            && listing.era == Era::Modern
            && listing.lists.iter().any(|list| list.is_private);
        let (is_large, listing) = (Job::is_large(listing.weight()), listing.clone());
        let (this, server) = (self.clone(), self.server.clone());
        let encrypt = move || {
            (!is_personal).then(|| CacheCipher::of(&server.config).encrypt(listing.to_cache()))?
        };
        tasks.spawn(async move {
            let value = Job::Listing.run_if(is_large, encrypt).await;
            if let Some(value) = value {
                this.cache.run(&this.server.label, |cache| cache.save(&this.key, &value)).await;
            }
            this.release_claim().await;
        });
    }

    pub(super) async fn release_claim(&self) {
        if self.holds_claim.swap(false, Ordering::Relaxed) {
            self.cache.run(&self.server.label, |cache| cache.release(&self.key)).await;
        }
    }
}
