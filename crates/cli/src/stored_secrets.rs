//! The variables that `mcpool secret set` keeps, encrypted, in the store.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use mcpool::TokenStore;
use mcpool::internal::system::{create_private_dir, random_id};
use mcpool_store::{Home, Store};

use crate::error::{CliError, Outcome};

/// The key among the store's tokens, which are sealed, copied and rotated as they are.
const KEY: &str = "/variables";
const LOCK_LEASE: Duration = Duration::from_secs(20);

pub type Secrets = BTreeMap<String, String>;

/// A file that exists once a secret was set, and is written at each change. Other commands need not
/// open the store without it, and a running gateway watches it.
pub fn stamp_file(home: &Home) -> PathBuf {
    home.state_dir().join("secrets-changed")
}

fn failed(error: impl std::fmt::Display) -> CliError {
    CliError::Failed(format!("cannot use the stored secrets: {error}"))
}

pub async fn load(store: &Store) -> Outcome<Secrets> {
    let text = store.load(KEY).await.map_err(failed)?;
    text.map_or(Ok(Secrets::new()), |text| {
        serde_json::from_str(&text).map_err(|_| failed("they are damaged"))
    })
}

/// Changes the secrets, while no other process does.
pub async fn update<T>(
    home: &Home,
    store: &Store,
    change: impl FnOnce(&mut Secrets) -> T,
) -> Outcome<T> {
    let (holder, started) = (random_id()?, Instant::now());
    while !store.lock(KEY, &holder, LOCK_LEASE).await.map_err(failed)? {
        if started.elapsed() > 2 * LOCK_LEASE {
            return Err(failed("other commands keep changing them; try again"));
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    let changing = async {
        let mut secrets = load(store).await?;
        let outcome = change(&mut secrets);
        store.save(KEY, &serde_json::json!(secrets).to_string(), None).await.map_err(failed)?;
        create_private_dir(&home.state_dir())?;
        std::fs::write(stamp_file(home), &holder)?;
        Ok(outcome)
    };
    let outcome = changing.await;
    let _ = store.unlock(KEY, &holder).await;
    outcome
}
