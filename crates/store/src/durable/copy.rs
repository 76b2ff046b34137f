//! Copying a SQLite store into Postgres.

use std::path::Path;

use futures_util::TryStreamExt;
use sqlx::sqlite::{SqliteRow, SqliteSynchronous};
use sqlx::{AssertSqlSafe, Column, Connection, Executor, Row as _, SqliteConnection};

use super::changes::announce_everything;
use super::postgres::{Lane, Transaction};
use super::seal::Keyring;
use super::secrets::{SEALED, claim};
use super::sql::Value;
use super::{Database, MIGRATIONS, Result, Sql, Store, embedded, sql};
use crate::sqlite::Custody;
use crate::{Home, StoreError};

/// Besides `audit_counter`. The other tables are about running processes, which do not move.
pub(super) const TABLES: &[&str] =
    &["agents", "api_keys", "sessions", "marks", "pins", "tokens", "audit_batches"];
/// What one statement carries at most, besides its last row.
const BATCH_ROWS: usize = 500;
const BATCH_BYTES: usize = 1 << 20;

impl Store {
    /// Copies the SQLite store in `file` into this one, which is an empty one in Postgres: wholly or
    /// not at all. Gives the number of rows.
    ///
    /// Its secrets are opened with this store's keys or the one in `home`, and sealed anew.
    pub async fn copy_from(&self, file: &Path, home: &Home) -> Result<u64> {
        let Database::Postgres(pool) = &self.0.database else {
            let mend = "a copy goes into Postgres; set MCPOOL_STORE to its URL";
            return Err(self.failed(StoreError::Unfit(mend)));
        };
        self.follow_key().await?;
        let of_source = |cause: StoreError| StoreError::Unusable {
            store: file.display().to_string(),
            cause: Box::new(cause),
        };
        let mut source = snapshot(file).await.map_err(of_source)?;
        let own_keys = home.stored_secret_keys()?.map(|keys| Keyring::new(&keys)).transpose()?;
        let copying = async {
            let target = pool.begin(Lane::Writes).await?;
            Copy { target, keys: self.keyring()?, own_keys }.run(&mut source).await
        };
        let outcome = copying.await;
        let _ = source.close().await;
        outcome.map_err(|cause| match cause {
            StoreError::Damaged(_) | StoreError::OtherKey { .. } => of_source(cause),
            _ => self.failed(cause),
        })
    }
}

/// A connection that sees the file as it is now.
async fn snapshot(file: &Path) -> Result<SqliteConnection> {
    // Opening would create it.
    file.metadata()?;
    let mut source = Custody::take(file).await?.open(MIGRATIONS, SqliteSynchronous::Full).await?;
    source.execute("BEGIN").await?;
    Ok(source)
}

struct Copy<'a> {
    target: Transaction,
    keys: &'a Keyring,
    /// Those in the source's home.
    own_keys: Option<Keyring>,
}

impl Copy<'_> {
    async fn run(mut self, source: &mut SqliteConnection) -> Result<u64> {
        let is_rotated = || StoreError::Unfit("its key has just been rotated; try again");
        self.target
            .run(&claim(self.keys.in_use().id()).required())
            .await?
            .ok_or_else(is_rotated)?;
        let lock = format!("LOCK TABLE audit_counter, {} IN EXCLUSIVE MODE", TABLES.join(", "));
        self.target.run(&sql(lock)).await?;
        for table in TABLES {
            let any = sql(format!("SELECT '' FROM {table} LIMIT 1"));
            if self.target.run(&any).await?.is_some_and(|rows| !rows.is_empty()) {
                let mend = "it is not empty, so nothing was copied; name a new database";
                return Err(StoreError::Unfit(mend));
            }
        }
        self.target.run(&sql("DELETE FROM audit_counter")).await?;
        self.table(source, "audit_counter").await?;
        let mut count = 0;
        for table in TABLES {
            count += self.table(source, table).await?;
        }
        for statement in announce_everything() {
            self.target.run(&statement).await?;
        }
        self.target.commit().await?;
        Ok(count)
    }

    async fn table(&mut self, source: &mut SqliteConnection, table: &str) -> Result<u64> {
        let mut rows = sqlx::query(AssertSqlSafe(format!("SELECT * FROM {table}"))).fetch(source);
        let (mut batch, mut bytes, mut count) = (Vec::new(), 0, 0);
        while let Some(row) = rows.try_next().await? {
            let values = self.resealed(table, &row)?;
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

    fn resealed(&self, table: &str, row: &SqliteRow) -> Result<Vec<Value>> {
        let mut values = Vec::from_iter(embedded::row(row)?.0);
        let Some(sealed) = SEALED.iter().find(|sealed| sealed.table == table) else {
            return Ok(values);
        };
        let key = sealed.key.iter().map(|name| row.try_get::<String, _>(*name));
        let place = (sealed.place)(&key.collect::<std::result::Result<Vec<_>, _>>()?);
        if let Value::Text(Some(text)) = &mut values[row.try_column(sealed.column)?.ordinal()] {
            let plain = match (self.keys.unseal(&place, text), &self.own_keys) {
                (Err(StoreError::OtherKey { .. }), Some(own)) => own.unseal(&place, text),
                (opened, _) => opened,
            };
            *text = self.keys.in_use().seal(&place, &plain?)?;
        }
        Ok(values)
    }
}

fn text_of(value: &Value) -> Option<&str> {
    if let Value::Text(text) = value { text.as_deref() } else { None }
}

fn insert(table: &str, rows: Vec<Vec<Value>>) -> Sql {
    let mut values = Vec::new();
    let mut place = |value| match value {
        // SQLite does not say of which type it is.
        Value::Number(None) | Value::Text(None) => "NULL".to_owned(),
        value => {
            values.push(value);
            format!("${}", values.len())
        }
    };
    let tuple = |row: Vec<Value>| Vec::from_iter(row.into_iter().map(&mut place)).join(", ");
    let tuples = Vec::from_iter(rows.into_iter().map(tuple)).join("), (");
    values.into_iter().fold(sql(format!("INSERT INTO {table} VALUES ({tuples})")), Sql::bind)
}
