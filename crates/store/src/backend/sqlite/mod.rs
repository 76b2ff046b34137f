//! The SQLite backend.

mod file;

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use sqlx::query::Query;
use sqlx::sqlite::{SqliteArguments, SqliteRow, SqliteSynchronous};
use sqlx::{AssertSqlSafe, Connection, Executor, Row as _, Sqlite, SqliteConnection, ValueRef};
use tokio::sync::{MappedMutexGuard, Mutex, MutexGuard};

pub(crate) use self::file::DbFileLock;
use super::migrate::{STORE_MIGRATIONS, migrate};
use super::sql::{Row, Sql, Value};
use crate::error::StoreError;

/// How long a checkpoint is tried again. SQLite does not wait for another process's checkpoint.
const CHECKPOINT_RETRIES: Duration = Duration::from_secs(2);
const CHECKPOINT_POLL: Duration = Duration::from_millis(10);

/// A connection that is opened on first use.
type Slot = Mutex<Option<SqliteConnection>>;

/// A store in a SQLite file, or in memory. Each connection costs a thread, so there are two at
/// most, and none until one is needed.
#[derive(Default)]
pub(crate) struct SqliteBackend {
    /// `None` keeps the data in memory.
    path: Option<PathBuf>,
    writer: Slot,
    /// Separate from the writer, so that a read never waits for the disk to take a write.
    reader: Slot,
    is_open: AtomicBool,
}

impl SqliteBackend {
    pub fn at(path: PathBuf) -> Self {
        Self { path: Some(path), ..Self::default() }
    }

    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    /// Whether the database has been created. A file that cannot be examined counts as existing.
    pub fn exists(&self) -> bool {
        self.is_open.load(Ordering::Acquire)
            || self.path().is_some_and(|path| path.try_exists().unwrap_or(true))
    }

    pub async fn read(&self, statement: Sql) -> Result<Vec<Row>, StoreError> {
        if !self.exists() {
            return Ok(Vec::new());
        }
        let slot = if self.path.is_some() { &self.reader } else { &self.writer };
        let rows = to_query(statement).fetch_all(&mut *self.connect(slot).await?).await?;
        rows.iter().map(decode_row).collect()
    }

    /// Runs statements as one transaction. The future must not be dropped before it ends, or the
    /// transaction would stay open.
    pub async fn write(&self, statements: Vec<Sql>) -> Result<Option<Vec<Row>>, StoreError> {
        let mut db = self.connect(&self.writer).await?;
        db.execute("BEGIN IMMEDIATE").await?;
        let outcome = run_and_commit(&mut db, statements).await;
        if !matches!(outcome, Ok(Some(_))) {
            // This fails if SQLite has already rolled back.
            let _ = db.execute("ROLLBACK").await;
        }
        outcome
    }

    /// Whether this process has opened a database in a file that is still there.
    pub fn has_open_file(&self) -> bool {
        self.is_open.load(Ordering::Acquire) && self.path().is_some_and(Path::exists)
    }

    /// Moves all that is in the write-ahead log into the database file, and empties the log. Other
    /// processes may have the database open. It waits for their transactions, and opens nothing.
    pub fn checkpoint(&self) -> BoxFuture<'_, Result<(), StoreError>> {
        Box::pin(async move {
            let (mut writer, mut reader) = (self.writer.lock().await, self.reader.lock().await);
            let Some(db) = writer.as_mut().or(reader.as_mut()) else { return Ok(()) };
            let deadline = Instant::now() + CHECKPOINT_RETRIES;
            loop {
                let checkpoint = sqlx::query_scalar("PRAGMA wal_checkpoint(TRUNCATE)");
                let is_blocked: bool = checkpoint.fetch_one(&mut *db).await?;
                if !is_blocked {
                    return Ok(());
                }
                if Instant::now() >= deadline {
                    return Err(StoreError::Unfit(
                        "another process holds a transaction open, so the latest changes are still in \
                     the `-wal` file; keep the two files together",
                    ));
                }
                tokio::time::sleep(CHECKPOINT_POLL).await;
            }
        })
    }

    async fn connect<'a>(
        &self,
        slot: &'a Slot,
    ) -> Result<MappedMutexGuard<'a, SqliteConnection>, StoreError> {
        let mut slot = slot.lock().await;
        let connection = match (slot.take(), &self.path) {
            (Some(connection), _) => connection,
            (None, Some(path)) => {
                DbFileLock::acquire(path)
                    .await?
                    .open(STORE_MIGRATIONS, SqliteSynchronous::Full)
                    .await?
            }
            (None, None) => {
                let mut connection = SqliteConnection::connect("sqlite::memory:").await?;
                migrate(&mut connection, STORE_MIGRATIONS).await?;
                connection
            }
        };
        self.is_open.store(true, Ordering::Release);
        Ok(MutexGuard::map(slot, |slot| slot.insert(connection)))
    }
}

async fn run_and_commit(
    db: &mut SqliteConnection,
    statements: Vec<Sql>,
) -> Result<Option<Vec<Row>>, StoreError> {
    let mut returned = Vec::new();
    for statement in statements {
        let is_required = statement.is_required;
        let has_changed = if statement.text.contains("RETURNING") {
            let rows = to_query(statement).fetch_all(&mut *db).await?;
            returned.extend(rows.iter().map(decode_row).collect::<Result<Vec<_>, _>>()?);
            !rows.is_empty()
        } else {
            to_query(statement).execute(&mut *db).await?.rows_affected() > 0
        };
        if is_required && !has_changed {
            return Ok(None);
        }
    }
    db.execute("COMMIT").await?;
    Ok(Some(returned))
}

fn to_query(statement: Sql) -> Query<'static, Sqlite, SqliteArguments> {
    let query = sqlx::query(AssertSqlSafe(statement.text.into_owned()));
    statement.values.into_iter().fold(query, |query, value| match value {
        Value::Number(number) => query.bind(number),
        Value::Text(text) => query.bind(text),
    })
}

pub(crate) fn decode_row(row: &SqliteRow) -> Result<Row, StoreError> {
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
