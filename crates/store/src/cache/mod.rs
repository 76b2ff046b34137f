//! The catalog cache on disk. Everything in it can be fetched again from the servers, so a damaged
//! file is simply replaced.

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

use crate::backend::migrate::Migrations;
use crate::backend::sqlite::DbFileLock;
use crate::error::StoreError;

const MIGRATIONS: Migrations = &[include_str!("../../migrations/cache/1_catalogs.sql")];

/// After a failure, requests fail at once for this long. Otherwise each of hundreds of servers
/// would wait in turn for a lock that a frozen process holds.
const FAILURE_COOLDOWN: Duration = Duration::from_secs(2);

/// A [`CatalogCache`] in a SQLite file, which any number of processes may share.
#[derive(Debug)]
pub struct CacheFile {
    path: PathBuf,
    /// A random id that distinguishes this cache's claims from all others, even in this process.
    owner: i64,
    state: Mutex<ConnectionState>,
}

#[derive(Debug)]
enum ConnectionState {
    Closed,
    /// One connection is enough: each costs a thread, and a read takes microseconds.
    Open(SqliteConnection),
    /// The last request failed, and requests fail for the same reason until the time is up.
    Failed {
        until: Instant,
        reason: String,
    },
}

type Query<'c, T> = Pin<Box<dyn Future<Output = Result<T, StoreError>> + Send + 'c>>;

impl CacheFile {
    /// A cache in the file at `path`, which is opened or created on first use.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        let owner = RandomState::new().hash_one(std::process::id()).cast_signed();
        Self { path: path.into(), owner, state: Mutex::new(ConnectionState::Closed) }
    }

    /// Runs a query, opening the file if need be. If the file proves damaged, it is replaced and
    /// the query runs once more.
    async fn run_query<A: Sync + ?Sized, T>(
        &self,
        arguments: &A,
        query: impl for<'c> Fn(&'c mut SqliteConnection, &'c A) -> Query<'c, T>,
    ) -> Result<T, BoxError> {
        let mut state = self.state.lock().await;
        if let ConnectionState::Failed { until, reason } = &*state
            && Instant::now() < *until
        {
            return Err(reason.as_str().into());
        }
        let mut suspect = false;
        loop {
            let attempt = async {
                loop {
                    match &mut *state {
                        ConnectionState::Open(connection) => {
                            break query(connection, arguments).await;
                        }
                        _ => *state = ConnectionState::Open(self.open(suspect).await?),
                    }
                }
            };
            let error = match attempt.await {
                Ok(value) => return Ok(value),
                Err(error) => error,
            };
            if let ConnectionState::Open(connection) =
                std::mem::replace(&mut *state, ConnectionState::Closed)
            {
                let _ = connection.close().await;
            }
            if suspect || !matches!(error, StoreError::Damaged(_)) {
                let reason = format!("cannot use the cache {}: {error}", self.path.display());
                *state = ConnectionState::Failed {
                    until: Instant::now() + FAILURE_COOLDOWN,
                    reason: reason.clone(),
                };
                return Err(reason.into());
            }
            suspect = true;
        }
    }

    /// Opens the file, and replaces it if it is damaged. A file that is only `suspect` is checked
    /// first, since another process may just have replaced it.
    async fn open(&self, suspect: bool) -> Result<SqliteConnection, StoreError> {
        let lock = DbFileLock::acquire(&self.path).await?;
        let open = || lock.open(MIGRATIONS, SqliteSynchronous::Normal);
        let opened = async {
            let mut connection = open().await?;
            if suspect && let Err(error) = queries::check_integrity(&mut connection).await {
                let _ = connection.close().await;
                return Err(error);
            }
            Ok(connection)
        };
        match opened.await {
            Err(StoreError::Damaged(damage)) => {
                tracing::warn!("rebuilding the damaged cache {}: {damage}", self.path.display());
                lock.remove()?;
                open().await
            }
            other => other,
        }
    }
}

#[async_trait]
impl CatalogCache for CacheFile {
    async fn load(&self, key: &str) -> Result<Option<Vec<u8>>, BoxError> {
        self.run_query(key, |db, key| Box::pin(queries::load(db, key))).await
    }

    async fn save(&self, key: &str, value: &[u8]) -> Result<(), BoxError> {
        self.run_query(&(key, value), |db, (key, value)| Box::pin(queries::save(db, key, value)))
            .await
    }

    async fn claim(&self, key: &str, lease: Duration) -> Result<bool, BoxError> {
        self.run_query(key, |db, key| Box::pin(queries::claim(db, key, self.owner, lease))).await
    }

    async fn release(&self, key: &str) -> Result<(), BoxError> {
        self.run_query(key, |db, key| Box::pin(queries::release(db, key, self.owner))).await
    }
}
