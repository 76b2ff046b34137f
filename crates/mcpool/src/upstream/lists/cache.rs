//! The cache of what servers listed, which lets the pool list them without starting them.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;

use crate::base::deadline::timeout;
use crate::base::error::BoxError;

/// Keeps what servers listed. Keys are digests and values are encrypted.
///
/// The pool logs a failure, and asks the server instead.
#[async_trait]
pub trait CatalogCache: Send + Sync + 'static {
    /// The value last saved under `key`.
    async fn load(&self, key: &str) -> Result<Option<Vec<u8>>, BoxError>;

    /// Replaces the value under `key`.
    async fn save(&self, key: &str, value: &[u8]) -> Result<(), BoxError>;

    /// Asks to be the one process that fills `key` during the next `lease`.
    /// On `false` the pool waits for the winner's value instead of starting the server.
    async fn claim(&self, key: &str, lease: Duration) -> Result<bool, BoxError> {
        let _ = (key, lease);
        Ok(true)
    }

    /// Gives up a claim, whether or not a value was saved.
    async fn release(&self, key: &str) -> Result<(), BoxError> {
        let _ = key;
        Ok(())
    }
}

/// The default cache's size: enough for a few thousand servers. An evicted entry costs one start.
const MEMORY_ENTRIES: usize = 4096;

/// The default cache, which lives as long as its pool.
#[derive(Default)]
pub(crate) struct MemoryCache(Mutex<HashMap<String, Vec<u8>>>);

#[async_trait]
impl CatalogCache for MemoryCache {
    async fn load(&self, key: &str) -> Result<Option<Vec<u8>>, BoxError> {
        Ok(self.0.lock().get(key).cloned())
    }

    async fn save(&self, key: &str, value: &[u8]) -> Result<(), BoxError> {
        let mut entries = self.0.lock();
        if entries.len() >= MEMORY_ENTRIES
            && let Some(any) = entries.keys().next().cloned()
        {
            entries.remove(&any);
        }
        entries.insert(key.to_owned(), value.to_vec());
        Ok(())
    }
}

/// How long the cache may answer nobody before it counts as stuck, and servers go on without it.
const STUCK_AFTER: Duration = Duration::from_secs(5);

/// A pool's catalog cache, with a timeout on each operation.
pub(crate) struct SharedCache {
    cache: Arc<dyn CatalogCache>,
    /// How many operations have ended, which tells a long queue from a stuck cache.
    completed: AtomicU64,
}

impl SharedCache {
    pub fn new(cache: Arc<dyn CatalogCache>) -> Self {
        Self { cache, completed: AtomicU64::new(0) }
    }

    /// Runs one operation for the server `label`. Logs a failure, and returns `None` for it.
    pub(super) async fn run<'a, T, F: Future<Output = Result<T, BoxError>>>(
        &'a self,
        label: &str,
        operation: impl FnOnce(&'a dyn CatalogCache) -> F,
    ) -> Option<T> {
        let (mut work, completed) = (std::pin::pin!(operation(&*self.cache)), &self.completed);
        let outcome = loop {
            let before = completed.load(Ordering::Relaxed);
            match timeout(STUCK_AFTER, &mut work).await {
                Ok(outcome) => {
                    completed.fetch_add(1, Ordering::Relaxed);
                    break outcome;
                }
                Err(late) if completed.load(Ordering::Relaxed) == before => break Err(late.into()),
                Err(_) => {}
            }
        };
        outcome
            .inspect_err(|error| {
                tracing::warn!(server = label, "the catalog cache failed: {error}")
            })
            .ok()
    }
}
