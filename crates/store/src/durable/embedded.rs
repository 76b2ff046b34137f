//! The store in SQLite.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use sqlx::query::Query;
use sqlx::sqlite::{SqliteArguments, SqliteRow, SqliteSynchronous};
use sqlx::{AssertSqlSafe, Connection, Executor, Row as _, Sqlite, SqliteConnection, ValueRef};
use tokio::sync::{MappedMutexGuard, Mutex, MutexGuard};

use super::MIGRATIONS;
use super::sql::{Row, Sql, Value};
use crate::StoreError;
use crate::migrate::migrate;
use crate::sqlite::Custody;

type Slot = Mutex<Option<SqliteConnection>>;

/// Each connection is a thread, so there are two at most, and none until one is needed.
#[derive(Default)]
pub(super) struct Embedded {
    /// `None` keeps the data in memory.
    path: Option<PathBuf>,
    writer: Slot,
    /// Apart from the writer, so that a read never waits for the disk to take a write.
    reader: Slot,
    is_open: AtomicBool,
}

impl Embedded {
    pub fn at(path: PathBuf) -> Self {
        Self { path: Some(path), ..Self::default() }
    }

    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    /// A file that cannot be looked at may well exist.
    pub fn exists(&self) -> bool {
        self.is_open.load(Ordering::Acquire)
            || self.path().is_some_and(|path| path.try_exists().unwrap_or(true))
    }

    pub async fn read(&self, statement: Sql) -> Result<Vec<Row>, StoreError> {
        if !self.exists() {
            return Ok(Vec::new());
        }
        let slot = if self.path.is_some() { &self.reader } else { &self.writer };
        let rows = bound(statement).fetch_all(&mut *self.connect(slot).await?).await?;
        rows.iter().map(row).collect()
    }

    /// The caller runs this to its end, or the transaction would stay open.
    pub async fn write(&self, statements: Vec<Sql>) -> Result<Option<Vec<Row>>, StoreError> {
        let mut db = self.connect(&self.writer).await?;
        db.execute("BEGIN IMMEDIATE").await?;
        let outcome = commit(&mut db, statements).await;
        if !matches!(outcome, Ok(Some(_))) {
            // It fails where SQLite has already rolled back.
            let _ = db.execute("ROLLBACK").await;
        }
        outcome
    }

    async fn connect<'a>(
        &self,
        slot: &'a Slot,
    ) -> Result<MappedMutexGuard<'a, SqliteConnection>, StoreError> {
        let mut slot = slot.lock().await;
        let connection = match (slot.take(), &self.path) {
            (Some(connection), _) => connection,
            (None, Some(path)) => {
                Custody::take(path).await?.open(MIGRATIONS, SqliteSynchronous::Full).await?
            }
            (None, None) => {
                let mut connection = SqliteConnection::connect("sqlite::memory:").await?;
                migrate(&mut connection, MIGRATIONS).await?;
                connection
            }
        };
        self.is_open.store(true, Ordering::Release);
        Ok(MutexGuard::map(slot, |slot| slot.insert(connection)))
    }
}

async fn commit(
    db: &mut SqliteConnection,
    statements: Vec<Sql>,
) -> Result<Option<Vec<Row>>, StoreError> {
    let mut returned = Vec::new();
    for statement in statements {
        let is_required = statement.is_required;
        let has_changed = if statement.text.contains("RETURNING") {
            let rows = bound(statement).fetch_all(&mut *db).await?;
            returned.extend(rows.iter().map(row).collect::<Result<Vec<_>, _>>()?);
            !rows.is_empty()
        } else {
            bound(statement).execute(&mut *db).await?.rows_affected() > 0
        };
        if is_required && !has_changed {
            return Ok(None);
        }
    }
    db.execute("COMMIT").await?;
    Ok(Some(returned))
}

fn bound(statement: Sql) -> Query<'static, Sqlite, SqliteArguments> {
    let query = sqlx::query(AssertSqlSafe(statement.text.into_owned()));
    statement.values.into_iter().fold(query, |query, value| match value {
        Value::Number(number) => query.bind(number),
        Value::Text(text) => query.bind(text),
    })
}

pub(super) fn row(row: &SqliteRow) -> Result<Row, StoreError> {
    let value = |column| -> Result<Value, StoreError> {
        let raw = row.try_get_raw(column)?;
        Ok(if <i64 as sqlx::Type<Sqlite>>::compatible(&raw.type_info()) {
            Value::Number(row.try_get(column)?)
        } else {
            Value::Text(row.try_get(column)?)
        })
    };
    Ok(Row((0..row.len()).map(value).collect::<Result<Vec<_>, _>>()?.into_iter()))
}
