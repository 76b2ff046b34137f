//! A small pool of connections, made on demand. sqlx's own pool would hide why a connection failed
//! behind its retries, and would wait for ever when returning a connection to a frozen server.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use futures_util::TryStreamExt;
use futures_util::future::BoxFuture;
use mcpool::internal::time::timeout;
use parking_lot::Mutex;
use sqlx::{AssertSqlSafe, Either, Executor, PgConnection};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::address::Address;
use super::connect::{MIGRATION_TIMEOUT, connect};
use super::values::{decode_row, to_query};
use crate::backend::migrate::{STORE_MIGRATIONS, migrate};
use crate::backend::sql::{Row, Sql, Workload};
use crate::error::StoreError;

/// Statements take milliseconds, so a server that is silent for this long is frozen or cut off.
pub(super) const TIMEOUT: Duration = Duration::from_secs(5);
/// The most connections for each [`Workload`], in the order of its variants.
const CONNECTIONS: [usize; 3] = [4, 3, 3];

/// The connections to one Postgres database.
pub(crate) struct Pool {
    address: Address,
    permits: [Arc<Semaphore>; 3],
    idle: Mutex<Vec<PgConnection>>,
    is_migrated: AtomicBool,
    /// Whether the last request timed out. While this is set, only the request that holds `probe`
    /// tries to connect, and the others fail at once.
    is_unresponsive: AtomicBool,
    probe: tokio::sync::Mutex<()>,
}

/// A connection in use. Dropping it closes it, which rolls back an open transaction.
pub(super) struct PooledConnection {
    pool: Arc<Pool>,
    connection: PgConnection,
    _permit: OwnedSemaphorePermit,
}

/// What one statement gave.
pub(super) struct StatementOutcome {
    pub rows: Vec<Row>,
    pub has_changed: bool,
}

impl Pool {
    /// A pool for the database at `url`. It does not connect yet.
    pub fn new(url: &str) -> Result<Arc<Self>, StoreError> {
        Ok(Arc::new(Self {
            address: Address::parse(url)?,
            permits: CONNECTIONS.map(|count| Arc::new(Semaphore::new(count))),
            idle: Mutex::default(),
            is_migrated: AtomicBool::new(false),
            is_unresponsive: AtomicBool::new(false),
            probe: tokio::sync::Mutex::default(),
        }))
    }

    pub fn address(&self) -> &Address {
        &self.address
    }

    /// Takes a connection and runs `first` on it. That statement must be safe to run twice, since
    /// it is repeated on a new connection if an idle one turns out to be dead.
    pub(super) fn acquire<'a>(
        self: &'a Arc<Self>,
        workload: Workload,
        first: &'a Sql,
    ) -> BoxFuture<'a, Result<(PooledConnection, StatementOutcome), StoreError>> {
        Box::pin(async move {
            let permit =
                timeout(TIMEOUT, self.permits[workload as usize].clone().acquire_owned()).await;
            let permit = permit.ok().and_then(Result::ok).ok_or(StoreError::Silent)?;
            let pooled =
                |connection| PooledConnection { pool: self.clone(), connection, _permit: permit };
            let idle = self.idle.lock().pop();
            if let Some(mut connection) = idle {
                match self.run(&mut connection, first).await {
                    Ok(outcome) => return Ok((pooled(connection), outcome)),
                    // The server has restarted, so the other idle connections are dead too.
                    Err(error) if is_connection_lost(&error) => self.idle.lock().clear(),
                    Err(error) => return Err(error),
                }
            }
            let mut connection = pooled(self.connect().await?);
            let outcome = connection.run(first).await?;
            Ok((connection, outcome))
        })
    }

    async fn connect(&self) -> Result<PgConnection, StoreError> {
        let probe = self.is_unresponsive.load(Relaxed).then(|| self.probe.try_lock());
        let _probe = probe.transpose().map_err(|_| StoreError::Silent)?;
        let mut connection = self.with_timeout(TIMEOUT, connect(&self.address)).await?;
        if !self.is_migrated.load(Relaxed) {
            self.with_timeout(MIGRATION_TIMEOUT, migrate(&mut connection, STORE_MIGRATIONS))
                .await?;
            self.is_migrated.store(true, Relaxed);
        }
        Ok(connection)
    }

    async fn run(
        &self,
        db: &mut PgConnection,
        statement: &Sql,
    ) -> Result<StatementOutcome, StoreError> {
        let running = async {
            let mut outcome = StatementOutcome { rows: Vec::new(), has_changed: false };
            // A text without parameters is sent as it is, and so may hold several statements.
            let mut results = match statement.values.is_empty() {
                true => db.fetch_many(AssertSqlSafe(statement.text.to_string())),
                false => db.fetch_many(to_query(statement)),
            };
            while let Some(result) = results.try_next().await? {
                match result {
                    Either::Left(done) => outcome.has_changed |= done.rows_affected() > 0,
                    Either::Right(found) => outcome.rows.push(decode_row(&found)?),
                }
            }
            Ok(outcome)
        };
        self.with_timeout(TIMEOUT, running).await.map_err(|error| match sqlstate(&error).as_deref() {
            // A prepared statement exists already, or is gone.
            Some("42P05" | "26000") => StoreError::Unfit(
                "its pooler loses prepared statements; use PgBouncer's session mode, or 1.21 or later \
                 with `max_prepared_statements` above 0",
            ),
            _ => error,
        })
    }

    async fn with_timeout<T>(
        &self,
        limit: Duration,
        work: impl Future<Output = Result<T, StoreError>>,
    ) -> Result<T, StoreError> {
        let outcome = timeout(limit, work).await;
        self.is_unresponsive.store(outcome.is_err(), Relaxed);
        outcome.unwrap_or_else(|_| {
            self.idle.lock().clear();
            Err(StoreError::Silent)
        })
    }
}

impl PooledConnection {
    pub async fn run(&mut self, statement: &Sql) -> Result<StatementOutcome, StoreError> {
        self.pool.run(&mut self.connection, statement).await
    }

    /// Returns the connection to the pool. It must not be in a transaction.
    pub fn release(self) {
        self.pool.idle.lock().push(self.connection);
    }
}

/// The SQLSTATE, if the server itself reported the failure.
pub(super) fn sqlstate(error: &StoreError) -> Option<String> {
    let StoreError::Database(error) = error else { return None };
    Some(error.downcast_ref::<sqlx::Error>()?.as_database_error()?.code()?.into_owned())
}

fn is_connection_lost(error: &StoreError) -> bool {
    // Class 08 is for connections, and 57P for a server that has ended the session.
    let is_ended = |state: String| state.starts_with("08") || state.starts_with("57P");
    matches!(error, StoreError::Database(_)) && sqlstate(error).is_none_or(is_ended)
}
