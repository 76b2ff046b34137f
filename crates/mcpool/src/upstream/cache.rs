//! Where the pool remembers what servers offer, so that it can list without starting them.

use std::collections::HashMap;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;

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

/// Enough for a few thousand servers; a forgotten entry costs one start.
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
