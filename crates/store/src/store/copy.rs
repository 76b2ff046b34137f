//! Copying a SQLite store into Postgres.

use std::path::Path;

use futures_util::TryStreamExt;
use futures_util::future::BoxFuture;
use sqlx::sqlite::{SqliteRow, SqliteSynchronous};
use sqlx::{AssertSqlSafe, Column, Connection, Executor, Row as _, SqliteConnection};

use crate::backend::Backend;
use crate::backend::migrate::STORE_MIGRATIONS;
use crate::backend::postgres::Transaction;
use crate::backend::sql::{Sql, Value, Workload, sql};
use crate::backend::sqlite::{DbFileLock, decode_row};
use crate::database::{Database, claim_key};
use crate::error::{Result, StoreError};
use crate::home::Home;
use crate::keyring::Keyring;
use crate::tables::changes::log_gap;
use crate::tables::{COPIED_TABLES, ENCRYPTED_COLUMNS};

/// The most rows in one `INSERT`.
const BATCH_ROWS: usize = 500;
/// The most bytes of text in one `INSERT`, besides its last row.
const BATCH_BYTES: usize = 1 << 20;

/// Copies the store in `file` into `db` in one transaction, and gives the number of rows.
pub(super) fn copy_from_sqlite<'a>(
    db: &'a Database,
    file: &'a Path,
    home: &'a Home,
) -> BoxFuture<'a, Result<u64>> {
    Box::pin(async move {
        let Backend::Postgres(pool) = db.backend() else {
            let advice = "a copy goes into Postgres; set MCPOOL_STORE to its URL";
            return Err(db.unusable(StoreError::Unfit(advice)));
        };
        db.sync_active_key().await?;
        let source_unusable = |cause: StoreError| StoreError::Unusable {
            store: file.display().to_string(),
            cause: Box::new(cause),
        };
        let mut source = snapshot(file).await.map_err(source_unusable)?;
        let source_keys = home.stored_secret_keys()?.map(|keys| Keyring::new(&keys)).transpose()?;
        let copying = async {
            let target = pool.begin(Workload::Writes).await?;
            Copier { target, target_keys: db.keyring()?, source_keys }.run(&mut source).await
        };
        let outcome = copying.await;
        let _ = source.close().await;
        outcome.map_err(|cause| match cause {
            StoreError::Damaged(_) | StoreError::OtherKey { .. } => source_unusable(cause),
            _ => db.unusable(cause),
        })
    })
}

/// A connection that sees the file as it is now.
async fn snapshot(file: &Path) -> Result<SqliteConnection> {
    // Fails if the file is missing, which opening would create.
    file.metadata()?;
    let mut source =
        DbFileLock::acquire(file).await?.open(STORE_MIGRATIONS, SqliteSynchronous::Full).await?;
    source.execute("BEGIN").await?;
    Ok(source)
}

/// A copy in progress.
struct Copier<'a> {
    target: Transaction,
    target_keys: &'a Keyring,
    /// The keys in the source's home.
    source_keys: Option<Keyring>,
}

impl Copier<'_> {
    async fn run(mut self, source: &mut SqliteConnection) -> Result<u64> {
        let key_rotated = || StoreError::Unfit("its key has just been rotated; try again");
        self.target
            .run(&claim_key(self.target_keys.active().id()).required())
            .await?
            .ok_or_else(key_rotated)?;
        let lock =
            format!("LOCK TABLE audit_counter, {} IN EXCLUSIVE MODE", COPIED_TABLES.join(", "));
        self.target.run(&sql(lock)).await?;
        for table in COPIED_TABLES {
            let any = sql(format!("SELECT '' FROM {table} LIMIT 1"));
            if self.target.run(&any).await?.is_some_and(|rows| !rows.is_empty()) {
                let advice = "it is not empty, so nothing was copied; name a new database";
                return Err(StoreError::Unfit(advice));
            }
        }
        self.target.run(&sql("DELETE FROM audit_counter")).await?;
        self.copy_table(source, "audit_counter").await?;
        let mut count = 0;
        for table in COPIED_TABLES {
            count += self.copy_table(source, table).await?;
        }
        for statement in log_gap() {
            self.target.run(&statement).await?;
        }
        self.target.commit().await?;
        Ok(count)
    }

    async fn copy_table(&mut self, source: &mut SqliteConnection, table: &str) -> Result<u64> {
        let mut rows = sqlx::query(AssertSqlSafe(format!("SELECT * FROM {table}"))).fetch(source);
        let (mut batch, mut bytes, mut count) = (Vec::new(), 0, 0);
        while let Some(row) = rows.try_next().await? {
            let values = self.reencrypted(table, &row)?;
            bytes += values.iter().filter_map(text_of).map(str::len).sum::<usize>();
            batch.push(values);
            count += 1;
            if batch.len() == BATCH_ROWS || bytes >= BATCH_BYTES {
                self.target.run(&insert(table, std::mem::take(&mut batch))).await?;
                bytes = 0;
            }
        }
        if !batch.is_empty() {
            self.target.run(&insert(table, batch)).await?;
        }
        Ok(count)
    }

    /// A row's values, with its secret encrypted again under the target's key.
    fn reencrypted(&self, table: &str, row: &SqliteRow) -> Result<Vec<Value>> {
        let mut values = decode_row(row)?.into_values();
        let Some(encrypted) = ENCRYPTED_COLUMNS.iter().find(|encrypted| encrypted.table == table)
        else {
            return Ok(values);
        };
        let key = encrypted.primary_key.iter().map(|name| row.try_get::<String, _>(*name));
        let aad = (encrypted.aad)(&key.collect::<std::result::Result<Vec<_>, _>>()?);
        if let Value::Text(Some(text)) = &mut values[row.try_column(encrypted.column)?.ordinal()] {
            let plain = match (self.target_keys.decrypt(&aad, text), &self.source_keys) {
                (Err(StoreError::OtherKey { .. }), Some(source_keys)) => {
                    source_keys.decrypt(&aad, text)
                }
                (decrypted, _) => decrypted,
            };
            *text = self.target_keys.active().encrypt(&aad, &plain?)?;
        }
        Ok(values)
    }
}

fn text_of(value: &Value) -> Option<&str> {
    if let Value::Text(text) = value { text.as_deref() } else { None }
}

/// One statement that inserts all of `rows`.
fn insert(table: &str, rows: Vec<Vec<Value>>) -> Sql {
    let mut values = Vec::new();
    let mut placeholder = |value| match value {
        // SQLite does not give the type of a NULL, so it cannot be bound.
        Value::Number(None) | Value::Text(None) => "NULL".to_owned(),
        value => {
            values.push(value);
            format!("${}", values.len())
        }
    };
    let tuple = |row: Vec<Value>| Vec::from_iter(row.into_iter().map(&mut placeholder)).join(", ");
    let tuples = Vec::from_iter(rows.into_iter().map(tuple)).join("), (");
    values.into_iter().fold(sql(format!("INSERT INTO {table} VALUES ({tuples})")), Sql::bind)
}
