//! The catalog cache on disk. All of it can be had again from the servers, so damage is mended by
//! starting over.

mod queries;
#[cfg(test)]
mod tests;

use std::hash::{BuildHasher, RandomState};
use std::path::PathBuf;
use std::pin::Pin;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use mcpool::{BoxError, CatalogCache};
use sqlx::sqlite::SqliteSynchronous;
use sqlx::{Connection, SqliteConnection};
use tokio::sync::Mutex;

use crate::StoreError;
use crate::migrate::Migrations;
use crate::sqlite::Custody;

const MIGRATIONS: Migrations = &[include_str!("../../migrations/cache/1_catalogs.sql")];

/// After a failure, requests fail at once for this long. Otherwise each of hundreds of servers
/// would wait its turn for a lock that a frozen process holds.
const REST: Duration = Duration::from_secs(2);

/// A [`CatalogCache`] in a SQLite file, which any number of processes may share.
#[derive(Debug)]
pub struct CacheFile {
    path: PathBuf,
    /// Tells this cache's claims from those of others, in this process too.
    owner: i64,
    state: Mutex<State>,
}

#[derive(Debug)]
enum State {
    Closed,
    /// One connection is one thread, and a read takes microseconds.
    Open(SqliteConnection),
    Resting {
        until: Instant,
        reason: String,
    },
}

type Query<'c, T> = Pin<Box<dyn Future<Output = Result<T, StoreError>> + Send + 'c>>;

impl CacheFile {
    /// A cache in the file at `path`, which is opened or created on first use.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        let owner = RandomState::new().hash_one(std::process::id()).cast_signed();
        Self { path: path.into(), owner, state: Mutex::new(State::Closed) }
    }

    async fn with<A: Sync + ?Sized, T>(
        &self,
        arguments: &A,
        query: impl for<'c> Fn(&'c mut SqliteConnection, &'c A) -> Query<'c, T>,
    ) -> Result<T, BoxError> {
        let mut state = self.state.lock().await;
        if let State::Resting { until, reason } = &*state
            && Instant::now() < *until
        {
            return Err(reason.as_str().into());
        }
        let mut suspect = false;
        loop {
            let attempt = async {
                loop {
                    match &mut *state {
                        State::Open(connection) => break query(connection, arguments).await,
                        _ => *state = State::Open(self.open(suspect).await?),
                    }
                }
            };
            let error = match attempt.await {
                Ok(value) => return Ok(value),
                Err(error) => error,
            };
            if let State::Open(connection) = std::mem::replace(&mut *state, State::Closed) {
                let _ = connection.close().await;
            }
            if suspect || !matches!(error, StoreError::Damaged(_)) {
                let reason = format!("cannot use the cache {}: {error}", self.path.display());
                *state = State::Resting { until: Instant::now() + REST, reason: reason.clone() };
                return Err(reason.into());
            }
            suspect = true;
        }
    }

    /// A `suspect` file is checked before it is replaced: another process may just have done so.
    async fn open(&self, suspect: bool) -> Result<SqliteConnection, StoreError> {
        let custody = Custody::take(&self.path).await?;
        let open = || custody.open(MIGRATIONS, SqliteSynchronous::Normal);
        let opened = async {
            let mut connection = open().await?;
            if suspect && let Err(error) = queries::check(&mut connection).await {
                let _ = connection.close().await;
                return Err(error);
            }
            Ok(connection)
        };
        match opened.await {
            Err(StoreError::Damaged(damage)) => {
                tracing::warn!("rebuilding the damaged cache {}: {damage}", self.path.display());
                custody.remove()?;
                open().await
            }
            other => other,
        }
    }
}

#[async_trait]
impl CatalogCache for CacheFile {
    async fn load(&self, key: &str) -> Result<Option<Vec<u8>>, BoxError> {
        self.with(key, |db, key| Box::pin(queries::load(db, key))).await
    }

    async fn save(&self, key: &str, value: &[u8]) -> Result<(), BoxError> {
        self.with(&(key, value), |db, (key, value)| Box::pin(queries::save(db, key, value))).await
    }

    async fn claim(&self, key: &str, lease: Duration) -> Result<bool, BoxError> {
        self.with(key, |db, key| Box::pin(queries::claim(db, key, self.owner, lease))).await
    }

    async fn release(&self, key: &str) -> Result<(), BoxError> {
        self.with(key, |db, key| Box::pin(queries::release(db, key, self.owner))).await
    }
}
