//! The database of all that cannot be had again. Each feature keeps its tables and its queries in
//! files of its own, in SQL that SQLite and Postgres both take.

mod agents;
mod approvals;
mod audit;
mod changes;
mod embedded;
mod keys;
mod marks;
mod pins;
mod seal;
mod sessions;
mod sql;
#[cfg(test)]
mod tests;
mod tokens;

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;
use std::{env, fmt, io};

pub use self::agents::StoredAgent;
pub use self::approvals::{Ruling, StoredApproval};
pub use self::audit::{AuditBatch, Retention, Walk};
pub use self::changes::{Change, Changes};
use self::embedded::Embedded;
pub use self::keys::StoredKey;
use self::seal::Sealer;
pub use self::sessions::StoredSession;
use self::sql::{Row, Sql, sql};
use crate::migrate::Migrations;
use crate::{Home, StoreError};

const MIGRATIONS: Migrations = &[concat!(
    include_str!("../../migrations/store/1/changes.sql"),
    include_str!("../../migrations/store/1/agents.sql"),
    include_str!("../../migrations/store/1/sessions.sql"),
    include_str!("../../migrations/store/1/keys.sql"),
    include_str!("../../migrations/store/1/policy.sql"),
    include_str!("../../migrations/store/1/pins.sql"),
    include_str!("../../migrations/store/1/tokens.sql"),
)];

type Result<T> = std::result::Result<T, StoreError>;

/// The durable database, which any number of processes may share. Clones share one store.
///
/// It is opened on first use, and created by the first write. A write that has returned is on the
/// disk. A damaged database, or one from a newer release, is reported and left as it is.
#[derive(Clone)]
pub struct Store(Arc<Inner>);

struct Inner {
    database: Embedded,
    /// Where the secret key comes from. Without a home, it lasts as long as the process.
    home: Option<Home>,
    sealer: OnceLock<Sealer>,
}

/// Which part of a list to give. Lists are in the order of their ids.
#[derive(Clone, Copy, Debug)]
pub struct Page<'a> {
    /// The last id of the page before, or `""`.
    pub after: &'a str,
    /// The most items.
    pub limit: u32,
}

impl Store {
    /// The database that `MCPOOL_STORE` names, or else the one in the home.
    pub fn locate(home: &Home) -> Result<Self> {
        let Some(url) = env::var_os("MCPOOL_STORE").filter(|url| !url.is_empty()) else {
            return Ok(Self::at(home.store_file(), home));
        };
        Ok(Self::at(url.to_str().and_then(sqlite_path).ok_or(StoreError::Url)?, home))
    }

    /// The SQLite file at `path`, whose secrets are sealed with the key of `home`.
    pub fn at(path: impl Into<PathBuf>, home: &Home) -> Self {
        Self::over(Embedded::at(path.into()), Some(home.clone()))
    }

    /// A store that ends with the process.
    pub fn in_memory() -> Self {
        Self::over(Embedded::default(), None)
    }

    fn over(database: Embedded, home: Option<Home>) -> Self {
        Self(Arc::new(Inner { database, home, sealer: OnceLock::new() }))
    }

    /// Whether anything has been written, by any process. It opens nothing.
    pub fn exists(&self) -> bool {
        self.0.database.exists()
    }

    /// Runs a query. A store that does not exist gives no rows, not even for a `COUNT`.
    async fn read(&self, query: Sql) -> Result<Vec<Row>> {
        let store = self.clone();
        self.finish(async move { store.0.database.read(query).await }).await
    }

    async fn read_one(&self, query: Sql) -> Result<Option<Row>> {
        Ok(self.read(query).await?.into_iter().next())
    }

    /// Runs statements as one transaction, and gives the rows of their `RETURNING` clauses.
    /// `None` means that a [`required`](Sql::required) one changed no row, so nothing was done.
    async fn write(&self, statements: impl IntoIterator<Item = Sql>) -> Result<Option<Vec<Row>>> {
        let (store, statements) = (self.clone(), Vec::from_iter(statements));
        self.finish(async move { store.0.database.write(statements).await }).await
    }

    /// Runs `work` to its end, even if the caller stops waiting.
    async fn finish<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        let outcome = tokio::spawn(work).await.unwrap_or_else(|e| Err(io::Error::other(e).into()));
        outcome.map_err(|cause| self.failed(cause))
    }

    /// Encrypts a value for one `place`, such as `agent/shop`. It opens nowhere else.
    fn seal(&self, place: &str, plain: &str) -> Result<String> {
        self.sealer()?.seal(place, plain)
    }

    fn unseal(&self, place: &str, sealed: &str) -> Result<String> {
        self.sealer()?.unseal(place, sealed).map_err(|cause| self.failed(cause))
    }

    fn sealer(&self) -> Result<&Sealer> {
        if let Some(sealer) = self.0.sealer.get() {
            return Ok(sealer);
        }
        let secret = self.0.home.as_ref().map_or_else(random, |home| Ok(home.secret_key()?))?;
        let sealer = Sealer::new(&secret)?;
        Ok(self.0.sealer.get_or_init(|| sealer))
    }

    fn failed(&self, cause: StoreError) -> StoreError {
        StoreError::Unusable { store: self.to_string(), cause: Box::new(cause) }
    }
}

impl fmt::Display for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.database.path() {
            Some(path) => path.display().fmt(f),
            None => f.write_str("in memory"),
        }
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Store({self})")
    }
}

fn sqlite_path(url: &str) -> Option<PathBuf> {
    let path = url.strip_prefix("sqlite://").or_else(|| url.strip_prefix("sqlite:"))?;
    let is_plain = !path.starts_with(':') && !path.contains('?');
    std::path::absolute(path).ok().filter(|_| is_plain)
}

fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|error| io::Error::other(error.to_string()))?;
    Ok(bytes)
}

/// The time as the store keeps it: milliseconds since 1970.
pub fn now_ms() -> i64 {
    let elapsed = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    elapsed.as_millis().try_into().unwrap_or(i64::MAX)
}
