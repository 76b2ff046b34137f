//! A pool's token store, with typed values, and the credentials to tell when one changes.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use super::{Credential, LoginError, TokenStore, random_id};
use crate::base::error::BoxError;
use crate::base::redact::printable;

/// Outlasts a request to the token endpoint and the write after it. It is also how long the
/// others wait for a holder that was killed.
const LEASE: Duration = Duration::from_secs(45);
const LOCK_POLL: Duration = Duration::from_millis(50);

type Followers = Mutex<HashMap<String, Vec<Weak<Credential>>>>;

pub(crate) struct LoginStore {
    store: Arc<dyn TokenStore>,
    followers: Arc<Followers>,
    watching: OnceLock<AbortOnDropHandle<()>>,
}

fn failed(error: BoxError) -> LoginError {
    LoginError::Store(printable(&error.to_string()).into_owned())
}

impl LoginStore {
    pub fn new(store: Arc<dyn TokenStore>) -> Self {
        Self { store, followers: Arc::default(), watching: OnceLock::new() }
    }

    pub fn store(&self) -> Arc<dyn TokenStore> {
        self.store.clone()
    }

    pub(super) async fn load<T: DeserializeOwned>(
        &self,
        key: &str,
    ) -> Result<Option<T>, LoginError> {
        let value = self.store.load(key).await.map_err(failed)?;
        value.map(|value| serde_json::from_str(&value)).transpose().map_err(|_| {
            LoginError::Store("a stored login cannot be read; log out and in again".to_owned())
        })
    }

    pub(super) async fn save(
        &self,
        key: &str,
        value: &(impl Serialize + Sync),
        life: Option<Duration>,
    ) -> Result<(), LoginError> {
        let value = serde_json::to_string(value).map_err(|error| failed(error.into()))?;
        self.store.save(key, &value, life).await.map_err(failed)
    }

    pub(super) async fn delete(&self, key: &str) -> Result<bool, LoginError> {
        self.store.delete(key).await.map_err(failed)
    }

    /// Removes a value, and gives it to only one of those who ask.
    pub(super) async fn take<T: DeserializeOwned>(
        &self,
        key: &str,
    ) -> Result<Option<T>, LoginError> {
        let Some(value) = self.load(key).await? else { return Ok(None) };
        Ok(self.delete(key).await?.then_some(value))
    }

    /// Runs `work` while no other task or process changes `key`.
    pub(super) async fn locked<T>(
        &self,
        key: &str,
        work: impl Future<Output = Result<T, LoginError>>,
    ) -> Result<T, LoginError> {
        let (holder, give_up) = (random_id()?, Instant::now() + LEASE * 2);
        while !self.store.lock(key, &holder, LEASE).await.map_err(failed)? {
            if Instant::now() > give_up {
                return Err(LoginError::Store("another process keeps the login locked".to_owned()));
            }
            sleep(LOCK_POLL).await;
        }
        let outcome = work.await;
        if let Err(error) = self.store.unlock(key, &holder).await {
            tracing::warn!("{}", failed(error));
        }
        outcome
    }

    pub(super) fn follow(&self, key: &str, credential: &Arc<Credential>) {
        let mut followers = self.followers.lock();
        let is_alive = |credential: &Weak<Credential>| credential.strong_count() > 0;
        if followers.len() == followers.capacity() {
            followers.retain(|_, credentials| credentials.iter().any(is_alive));
        }
        let credentials = followers.entry(key.to_owned()).or_default();
        credentials.retain(is_alive);
        credentials.push(Arc::downgrade(credential));
    }

    /// Starts to follow other processes. A pool that has no use for logins never does.
    pub(super) fn watch(&self) {
        self.watching.get_or_init(|| {
            let (store, followers) = (self.store.clone(), self.followers.clone());
            AbortOnDropHandle::new(tokio::spawn(async move {
                let changed = |key: Option<String>| {
                    let credentials = following(&followers, key.as_deref());
                    if !credentials.is_empty() {
                        tokio::spawn(reload(credentials));
                    }
                };
                store.watch(&changed).await;
            }))
        });
    }

    /// Brings this pool's upstreams in line with a change that it made itself.
    pub(super) async fn changed(&self, key: &str) {
        reload(following(&self.followers, Some(key))).await;
    }
}

fn following(followers: &Followers, key: Option<&str>) -> Vec<Arc<Credential>> {
    let followers = followers.lock();
    match key {
        Some(key) => followers.get(key).into_iter().flatten().filter_map(Weak::upgrade).collect(),
        None => followers.values().flatten().filter_map(Weak::upgrade).collect(),
    }
}

async fn reload(credentials: Vec<Arc<Credential>>) {
    for credential in credentials {
        credential.reload().await;
    }
}
