//! The trait for storing logins, and its in-memory default.

use std::collections::HashMap;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::base::error::BoxError;

/// Keeps tokens, stored secrets, client registrations and logins that are under way.
///
/// Values are secret: encrypt them, and quote none in an error. A key is `<agent>/<digest>`,
/// where the agent is empty if none owns the value, and the digest has no `/`.
#[async_trait]
pub trait TokenStore: Send + Sync + 'static {
    /// The value under `key`, unless it has expired.
    async fn load(&self, key: &str) -> Result<Option<String>, BoxError>;

    /// Replaces the value under `key`. The value expires after `ttl`, or never if that is `None`.
    async fn save(&self, key: &str, value: &str, ttl: Option<Duration>) -> Result<(), BoxError>;

    /// Removes a value, and returns whether it existed. Of those who try at once, only one gets
    /// `true`.
    async fn delete(&self, key: &str) -> Result<bool, BoxError>;

    /// Makes `holder` the one holder of `key`, among all processes, for at most `lease`. Returns
    /// `false` at once if someone else holds the key.
    async fn lock(&self, key: &str, holder: &str, lease: Duration) -> Result<bool, BoxError>;

    /// Ends a lease, if it is still `holder`'s.
    async fn unlock(&self, key: &str, holder: &str) -> Result<(), BoxError>;

    /// Reports, until the future is dropped, the keys that other processes save or delete.
    /// `None` means that any may have changed; report it once when watching has begun.
    async fn watch(&self, changed: &(dyn Fn(Option<String>) + Send + Sync)) {
        let _ = changed;
    }
}

/// The default store, which lives as long as its pool.
#[derive(Default)]
pub(crate) struct MemoryTokenStore {
    values: Mutex<HashMap<String, (String, Option<Instant>)>>,
    leases: Mutex<HashMap<String, (String, Instant)>>,
}

fn is_alive((_, until): &(String, Option<Instant>)) -> bool {
    until.is_none_or(|until| Instant::now() < until)
}

#[async_trait]
impl TokenStore for MemoryTokenStore {
    async fn load(&self, key: &str) -> Result<Option<String>, BoxError> {
        Ok(self.values.lock().get(key).filter(|entry| is_alive(entry)).map(|entry| entry.0.clone()))
    }

    async fn save(&self, key: &str, value: &str, ttl: Option<Duration>) -> Result<(), BoxError> {
        let mut values = self.values.lock();
        if values.len() == values.capacity() {
            values.retain(|_, entry| is_alive(entry));
        }
        values.insert(key.to_owned(), (value.to_owned(), ttl.map(|ttl| Instant::now() + ttl)));
        Ok(())
    }

    async fn delete(&self, key: &str) -> Result<bool, BoxError> {
        Ok(self.values.lock().remove(key).is_some())
    }

    async fn lock(&self, key: &str, holder: &str, lease: Duration) -> Result<bool, BoxError> {
        let (mut leases, now) = (self.leases.lock(), Instant::now());
        let is_free = leases.get(key).is_none_or(|(_, until)| *until <= now);
        if is_free {
            leases.insert(key.to_owned(), (holder.to_owned(), now + lease));
        }
        Ok(is_free)
    }

    async fn unlock(&self, key: &str, holder: &str) -> Result<(), BoxError> {
        let mut leases = self.leases.lock();
        if leases.get(key).is_some_and(|(current, _)| current == holder) {
            leases.remove(key);
        }
        Ok(())
    }
}
