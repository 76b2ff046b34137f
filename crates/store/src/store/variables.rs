//! The variables that `mcpool secret set` keeps, encrypted, in the store.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use mcpool::internal::system::{create_private_dir, random_id};
use mcpool::{BoxError, TokenStore};

use super::Store;
use crate::home::Home;

/// The key among the store's tokens, which are sealed, copied and rotated as they are.
const KEY: &str = "/variables";
const LOCK_LEASE: Duration = Duration::from_secs(20);

/// The values of variables, by name.
pub type Secrets = BTreeMap<String, String>;

/// Why the stored secrets could not be used.
#[derive(Debug, thiserror::Error)]
#[error("cannot use the stored secrets: {0}")]
pub struct SecretsError(#[from] BoxError);

/// The stored secrets of one home.
pub struct StoredSecrets<'a> {
    /// The home.
    pub home: &'a Home,
    /// The home's store.
    pub store: &'a Store,
}

impl StoredSecrets<'_> {
    /// A file that exists once a secret was set, and is written at each change. Nothing need open
    /// the store without it, and a running gateway watches it.
    pub fn stamp_file(home: &Home) -> PathBuf {
        home.state_dir().join("secrets-changed")
    }

    /// Reads them all.
    pub async fn load(&self) -> Result<Secrets, SecretsError> {
        let Some(text) = self.store.load(KEY).await? else { return Ok(Secrets::new()) };
        serde_json::from_str(&text).map_err(|_| SecretsError("they are damaged".into()))
    }

    /// Reads them for a config, without opening a store that can have none.
    pub async fn load_if_any(&self) -> Result<Secrets, SecretsError> {
        match Self::stamp_file(self.home).exists() {
            true => self.load().await,
            // Another node may have set some. A store that fails is reported by whatever needs it.
            false if self.store.is_shared() => Ok(self.load().await.unwrap_or_default()),
            false => Ok(Secrets::new()),
        }
    }

    /// Changes the secrets, while no other process does.
    pub async fn update<T>(
        &self,
        change: impl FnOnce(&mut Secrets) -> T,
    ) -> Result<T, SecretsError> {
        let (holder, started) = (random_id().map_err(BoxError::from)?, Instant::now());
        while !self.store.lock(KEY, &holder, LOCK_LEASE).await? {
            if started.elapsed() > 2 * LOCK_LEASE {
                return Err(SecretsError("other commands keep changing them; try again".into()));
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        let changing = async {
            let mut secrets = self.load().await?;
            let outcome = change(&mut secrets);
            self.store.save(KEY, &serde_json::json!(secrets).to_string(), None).await?;
            let stamped = create_private_dir(&self.home.state_dir())
                .and_then(|()| std::fs::write(Self::stamp_file(self.home), &holder));
            stamped.map_err(BoxError::from)?;
            Ok(outcome)
        };
        let outcome = changing.await;
        let _ = self.store.unlock(KEY, &holder).await;
        outcome
    }
}
