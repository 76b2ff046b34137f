//! Typed access to a pool's [`TokenStore`], and notification of changes to it.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use super::{Credential, LoginError, TokenExchanger, TokenStore, random_id};
use crate::base::error::BoxError;
use crate::base::redact::printable;

/// How long a lock lasts. It outlasts a request to the token endpoint and the write after it. It is
/// also how long the others wait if the holder was killed.
const LEASE: Duration = Duration::from_secs(45);
const LOCK_POLL_INTERVAL: Duration = Duration::from_millis(50);

/// The credentials to reload when a value changes, by the value's key.
type Subscribers = Mutex<HashMap<String, Vec<Weak<Credential>>>>;

/// A pool's [`TokenStore`], with JSON values, locks, and the credentials that cache its values.
pub(crate) struct LoginStore {
    store: Arc<dyn TokenStore>,
    subscribers: Arc<Subscribers>,
    /// The background task that follows changes by other processes.
    watch_task: OnceLock<AbortOnDropHandle<()>>,
    /// Weak, since the gateway that exchanges tokens holds the pool.
    exchanger: Mutex<Option<Weak<dyn TokenExchanger>>>,
}

fn store_error(error: BoxError) -> LoginError {
    LoginError::Store(printable(&error.to_string()).into_owned())
}

impl LoginStore {
    pub fn new(store: Arc<dyn TokenStore>) -> Self {
        Self {
            store,
            subscribers: Arc::default(),
            watch_task: OnceLock::new(),
            exchanger: Mutex::default(),
        }
    }

    pub fn set_exchanger(&self, exchanger: Weak<dyn TokenExchanger>) {
        *self.exchanger.lock() = Some(exchanger);
    }

    pub(super) fn exchanger(&self) -> Option<Arc<dyn TokenExchanger>> {
        self.exchanger.lock().as_ref()?.upgrade()
    }

    pub fn store(&self) -> Arc<dyn TokenStore> {
        self.store.clone()
    }

    pub(super) async fn load<T: DeserializeOwned>(
        &self,
        key: &str,
    ) -> Result<Option<T>, LoginError> {
        let value = self.store.load(key).await.map_err(store_error)?;
        value.map(|value| serde_json::from_str(&value)).transpose().map_err(|_| {
            LoginError::Store("a stored login cannot be read; log out and in again".to_owned())
        })
    }

    pub(super) async fn save(
        &self,
        key: &str,
        value: &(impl Serialize + Sync),
        ttl: Option<Duration>,
    ) -> Result<(), LoginError> {
        let value = serde_json::to_string(value).map_err(|error| store_error(error.into()))?;
        self.store.save(key, &value, ttl).await.map_err(store_error)
    }

    pub(super) async fn delete(&self, key: &str) -> Result<bool, LoginError> {
        self.store.delete(key).await.map_err(store_error)
    }

    /// Removes a value. Of those who try at once, only one gets the value.
    pub(super) async fn take<T: DeserializeOwned>(
        &self,
        key: &str,
    ) -> Result<Option<T>, LoginError> {
        let Some(value) = self.load(key).await? else { return Ok(None) };
        Ok(self.delete(key).await?.then_some(value))
    }

    /// Runs `work` while no other task or process changes `key`.
    pub(super) async fn with_lock<T>(
        &self,
        key: &str,
        work: impl Future<Output = Result<T, LoginError>>,
    ) -> Result<T, LoginError> {
        let (holder, deadline) = (random_id()?, Instant::now() + LEASE * 2);
        while !self.store.lock(key, &holder, LEASE).await.map_err(store_error)? {
            if Instant::now() > deadline {
                return Err(LoginError::Store("another process keeps the login locked".to_owned()));
            }
            sleep(LOCK_POLL_INTERVAL).await;
        }
        let outcome = work.await;
        if let Err(error) = self.store.unlock(key, &holder).await {
            tracing::warn!("{}", store_error(error));
        }
        outcome
    }

    /// Has `credential` reloaded whenever the value under `key` changes.
    pub(super) fn subscribe(&self, key: &str, credential: &Arc<Credential>) {
        let mut subscribers = self.subscribers.lock();
        let is_alive = |credential: &Weak<Credential>| credential.strong_count() > 0;
        if subscribers.len() == subscribers.capacity() {
            subscribers.retain(|_, credentials| credentials.iter().any(is_alive));
        }
        let credentials = subscribers.entry(key.to_owned()).or_default();
        credentials.retain(is_alive);
        credentials.push(Arc::downgrade(credential));
    }

    /// Starts to follow changes by other processes. A pool with no use for logins never calls this.
    pub(super) fn start_watching(&self) {
        self.watch_task.get_or_init(|| {
            let (store, subscribers) = (self.store.clone(), self.subscribers.clone());
            AbortOnDropHandle::new(tokio::spawn(async move {
                let changed = |key: Option<String>| {
                    let credentials = subscribed_credentials(&subscribers, key.as_deref());
                    if !credentials.is_empty() {
                        tokio::spawn(reload(credentials));
                    }
                };
                store.watch(&changed).await;
            }))
        });
    }

    /// Reloads this pool's credentials after a change that the pool made itself.
    pub(super) async fn notify_changed(&self, key: &str) {
        reload(subscribed_credentials(&self.subscribers, Some(key))).await;
    }
}

/// The credentials that subscribe to `key`, or with `None` to any key.
fn subscribed_credentials(subscribers: &Subscribers, key: Option<&str>) -> Vec<Arc<Credential>> {
    let subscribers = subscribers.lock();
    match key {
        Some(key) => subscribers.get(key).into_iter().flatten().filter_map(Weak::upgrade).collect(),
        None => subscribers.values().flatten().filter_map(Weak::upgrade).collect(),
    }
}

async fn reload(credentials: Vec<Arc<Credential>>) {
    for credential in credentials {
        credential.reload().await;
    }
}
