//! The database engines, SQLite and Postgres, behind one way to run statements.

pub(crate) mod migrate;
#[cfg_attr(not(feature = "postgres"), path = "postgres_disabled.rs")]
pub(crate) mod postgres;
pub(crate) mod sql;
pub(crate) mod sqlite;

use std::fmt;
use std::sync::Arc;

use self::postgres::Pool;
use self::sql::{Row, Sql, Workload};
use self::sqlite::SqliteBackend;
use crate::error::Result;

/// The engine that holds a store's data.
pub(crate) enum Backend {
    Sqlite(Box<SqliteBackend>),
    Postgres(Arc<Pool>),
}

impl Backend {
    /// Whether anything may have been written, by any process. It opens nothing.
    pub fn exists(&self) -> bool {
        match self {
            Self::Sqlite(sqlite) => sqlite.exists(),
            Self::Postgres(_) => true,
        }
    }

    pub fn is_in_memory(&self) -> bool {
        matches!(self, Self::Sqlite(sqlite) if sqlite.path().is_none())
    }

    pub async fn read(&self, workload: Workload, query: Sql) -> Result<Vec<Row>> {
        match self {
            Self::Sqlite(sqlite) => sqlite.read(query).await,
            Self::Postgres(pool) => Box::pin(pool.read(workload, &query)).await,
        }
    }

    /// Runs statements as one transaction. `None` means that a required statement changed no row.
    pub async fn write(&self, statements: Vec<Sql>) -> Result<Option<Vec<Row>>> {
        match self {
            Self::Sqlite(sqlite) => sqlite.write(statements).await,
            Self::Postgres(pool) => Box::pin(pool.write(&statements)).await,
        }
    }
}

/// Where the data is, without any password.
impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sqlite(sqlite) => match sqlite.path() {
                Some(path) => path.display().fmt(f),
                None => f.write_str("in memory"),
            },
            Self::Postgres(pool) => pool.address().fmt(f),
        }
    }
}

pub(crate) fn is_postgres_url(url: &str) -> bool {
    url.starts_with("postgres://") || url.starts_with("postgresql://")
}
