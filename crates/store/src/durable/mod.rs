//! The database of all that cannot be had again. Each feature keeps its tables and its queries in
//! files of its own, in SQL that SQLite and Postgres both take.

mod agents;
mod approvals;
mod audit;
mod changes;
mod conversations;
mod copy;
mod embedded;
mod hints;
mod keys;
mod marks;
mod nodes;
mod pins;
mod postgres;
mod seal;
mod secrets;
mod sessions;
mod sql;
#[cfg(test)]
mod tests;
mod tokens;

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;
use std::{env, fmt, io};

pub use self::agents::StoredAgent;
pub use self::approvals::{Ruling, StoredApproval};
pub use self::audit::{AuditBatch, Retention, Walk};
pub use self::changes::{Change, Changes};
pub use self::conversations::Conversation;
use self::embedded::Embedded;
use self::hints::Hints;
pub use self::hints::Watch;
pub use self::keys::StoredKey;
pub use self::marks::HeldMarks;
use self::marks::Turns;
pub use self::nodes::StoredNode;
use self::postgres::{Address, Lane, Pool};
use self::seal::Keyring;
use self::secrets::Source;
pub use self::sessions::StoredSession;
use self::sql::{Row, Sql, sql};
use crate::migrate::Migrations;
use crate::{Home, StoreError, home};

const MIGRATIONS: Migrations = &[concat!(
    include_str!("../../migrations/store/1/changes.sql"),
    include_str!("../../migrations/store/1/secret_key.sql"),
    include_str!("../../migrations/store/1/agents.sql"),
    include_str!("../../migrations/store/1/sessions.sql"),
    include_str!("../../migrations/store/1/keys.sql"),
    include_str!("../../migrations/store/1/policy.sql"),
    include_str!("../../migrations/store/1/pins.sql"),
    include_str!("../../migrations/store/1/tokens.sql"),
    include_str!("../../migrations/store/1/nodes.sql"),
)];

type Result<T> = std::result::Result<T, StoreError>;

/// The durable database, which any number of processes may share. Clones share one store.
///
/// It is opened on first use, and created by the first write. A write that has returned is on the
/// disk. A damaged database, or one from a newer release, is reported and left as it is.
#[derive(Clone)]
pub struct Store(Arc<Inner>);

struct Inner {
    database: Database,
    source: Source,
    keyring: OnceLock<Keyring>,
    /// Whether a shared store's key has been found among this process's.
    is_admitted: AtomicBool,
    hints: Hints,
    turns: OnceLock<Box<Turns>>,
}

enum Database {
    Sqlite(Box<Embedded>),
    Postgres(Arc<Pool>),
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
        let url = url.to_str().unwrap_or_default();
        if Address::is_meant(url) {
            // A key that each node generated for itself would be of use to no other.
            let keys = env::var(home::SECRET_KEY).unwrap_or_default();
            return Self::postgres(url, &keys);
        }
        let mend = "write `sqlite://` and the path of a file, or a `postgres://` URL, or unset it";
        Ok(Self::at(sqlite_path(url).ok_or_else(|| StoreError::Url(mend.to_owned()))?, home))
    }

    /// The SQLite file at `path`, whose secrets are sealed with the key of `home`.
    pub fn at(path: impl Into<PathBuf>, home: &Home) -> Self {
        Self::over(Database::Sqlite(Embedded::at(path.into()).into()), Source::Home(home.clone()))
    }

    /// The Postgres database at `url`. `secret_keys` is written like `MCPOOL_SECRET_KEY`.
    pub fn postgres(url: &str, secret_keys: &str) -> Result<Self> {
        let address = Address::parse(url)?;
        let keys = home::parse_keys(secret_keys.as_bytes()).ok_or(StoreError::NoSharedKey)?;
        Ok(Self::over(Database::Postgres(Pool::new(address)), Source::Given(keys)))
    }

    /// A store that ends with the process.
    pub fn in_memory() -> Self {
        Self::over(Database::Sqlite(Box::default()), Source::Random)
    }

    fn over(database: Database, source: Source) -> Self {
        Self(Arc::new(Inner {
            database,
            source,
            keyring: OnceLock::new(),
            is_admitted: AtomicBool::new(false),
            hints: Hints::default(),
            turns: OnceLock::new(),
        }))
    }

    /// Whether gateways on other machines may be using it too, as on Postgres.
    pub fn is_shared(&self) -> bool {
        matches!(self.0.database, Database::Postgres(_))
    }

    /// Whether anything may have been written, by any process. It opens nothing.
    #[doc(hidden)]
    pub fn exists(&self) -> bool {
        match &self.0.database {
            Database::Sqlite(file) => file.exists(),
            Database::Postgres(_) => true,
        }
    }

    /// Runs a query. A store that does not exist gives no rows, not even for a `COUNT`.
    async fn read(&self, query: Sql) -> Result<Vec<Row>> {
        self.admit().await?;
        self.fetch(Lane::Reads, query).await
    }

    async fn read_one(&self, query: Sql) -> Result<Option<Row>> {
        Ok(self.read(query).await?.into_iter().next())
    }

    /// Runs statements as one transaction, and gives the rows of their `RETURNING` clauses.
    /// `None` means that a [`required`](Sql::required) one changed no row, so nothing was done.
    async fn write(&self, statements: impl IntoIterator<Item = Sql>) -> Result<Option<Vec<Row>>> {
        let statements = Vec::from_iter(statements);
        self.admit().await?;
        match statements.iter().any(|statement| !statement.secrets.is_empty()) {
            true => Box::pin(self.write_sealed(&statements)).await,
            false => self.commit(statements).await,
        }
    }

    /// Keeps a node that lacks the others' key from doing anything at all.
    async fn admit(&self) -> Result<()> {
        if self.is_shared() && !self.0.is_admitted.load(Relaxed) {
            Box::pin(self.follow_key()).await?;
            self.0.is_admitted.store(true, Relaxed);
        }
        Ok(())
    }

    async fn fetch(&self, lane: Lane, query: Sql) -> Result<Vec<Row>> {
        let store = self.clone();
        self.finish(async move {
            match &store.0.database {
                Database::Sqlite(file) => file.read(query).await,
                Database::Postgres(pool) => Box::pin(pool.read(lane, &query)).await,
            }
        })
        .await
    }

    async fn commit(&self, statements: Vec<Sql>) -> Result<Option<Vec<Row>>> {
        let store = self.clone();
        self.finish(async move {
            let hint = statements.iter().find_map(|statement| statement.hint.clone());
            let outcome = match &store.0.database {
                Database::Sqlite(file) => file.write(statements).await,
                Database::Postgres(pool) => Box::pin(pool.write(&statements)).await,
            };
            if let (Ok(Some(_)), Some(hint)) = (&outcome, hint) {
                let _ = store.0.hints.sender.send(hint);
            }
            outcome
        })
        .await
    }

    /// Runs `work` to its end, even if the caller stops waiting.
    async fn finish<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        let outcome = tokio::spawn(work).await.unwrap_or_else(|e| Err(io::Error::other(e).into()));
        outcome.map_err(|cause| self.failed(cause))
    }

    fn failed(&self, cause: StoreError) -> StoreError {
        StoreError::Unusable { store: self.to_string(), cause: Box::new(cause) }
    }
}

impl fmt::Display for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0.database {
            Database::Sqlite(file) => match file.path() {
                Some(path) => path.display().fmt(f),
                None => f.write_str("in memory"),
            },
            Database::Postgres(pool) => pool.address.fmt(f),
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
