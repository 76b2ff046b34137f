//! A few connections, made on demand. sqlx's own pool would hide why a connection failed behind
//! its retries, and would wait for ever for a frozen server to take one back.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use futures_util::TryStreamExt;
use parking_lot::Mutex;
use sqlx::{Either, Executor, PgConnection};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use super::Address;
use super::connect::{MIGRATION_LIMIT, connect};
use super::values::{bound, row};
use crate::StoreError;
use crate::durable::MIGRATIONS;
use crate::durable::sql::{Row, Sql};
use crate::migrate::migrate;

/// Statements take milliseconds, so a server that is silent for this long is frozen or cut off.
pub(super) const LIMIT: Duration = Duration::from_secs(5);
/// For each lane, in their order.
const CONNECTIONS: [usize; 3] = [4, 3, 3];

/// Each has connections of its own, so that neither a flood of calls nor writes that wait for a
/// lock keep a node from reading of a revocation.
#[derive(Clone, Copy)]
pub(in crate::durable) enum Lane {
    /// What rules ask for on each call.
    Calls,
    Reads,
    Writes,
}

pub(in crate::durable) struct Pool {
    pub address: Address,
    lanes: [Arc<Semaphore>; 3],
    idle: Mutex<Vec<PgConnection>>,
    is_migrated: AtomicBool,
    /// While it is, one request at a time finds out whether it still is, and the others fail.
    is_silent: AtomicBool,
    probe: tokio::sync::Mutex<()>,
}

/// A connection in use. Dropping it closes it, which undoes an open transaction.
pub(super) struct Lease {
    pool: Arc<Pool>,
    connection: PgConnection,
    _place: OwnedSemaphorePermit,
}

pub(super) struct Outcome {
    pub rows: Vec<Row>,
    pub has_changed: bool,
}

impl Pool {
    pub fn new(address: Address) -> Arc<Self> {
        Arc::new(Self {
            address,
            lanes: CONNECTIONS.map(|count| Arc::new(Semaphore::new(count))),
            idle: Mutex::default(),
            is_migrated: AtomicBool::new(false),
            is_silent: AtomicBool::new(false),
            probe: tokio::sync::Mutex::default(),
        })
    }

    /// Takes a connection and runs `first` on it, which must be safe to run twice.
    pub(super) async fn lease(
        self: &Arc<Self>,
        lane: Lane,
        first: &Sql,
    ) -> Result<(Lease, Outcome), StoreError> {
        let place = timeout(LIMIT, self.lanes[lane as usize].clone().acquire_owned()).await;
        let place = place.ok().and_then(Result::ok).ok_or(StoreError::Silent)?;
        let lease = |connection| Lease { pool: self.clone(), connection, _place: place };
        let idle = self.idle.lock().pop();
        if let Some(mut connection) = idle {
            match self.run(&mut connection, first).await {
                Ok(outcome) => return Ok((lease(connection), outcome)),
                // The server has restarted, so the others are as dead.
                Err(error) if is_lost(&error) => self.idle.lock().clear(),
                Err(error) => return Err(error),
            }
        }
        let mut lease = lease(self.connect().await?);
        let outcome = lease.run(first).await?;
        Ok((lease, outcome))
    }

    async fn connect(&self) -> Result<PgConnection, StoreError> {
        let probe = self.is_silent.load(Relaxed).then(|| self.probe.try_lock());
        let _probe = probe.transpose().map_err(|_| StoreError::Silent)?;
        let mut connection = self.within(LIMIT, connect(&self.address)).await?;
        if !self.is_migrated.load(Relaxed) {
            self.within(MIGRATION_LIMIT, migrate(&mut connection, MIGRATIONS)).await?;
            self.is_migrated.store(true, Relaxed);
        }
        Ok(connection)
    }

    async fn run(&self, db: &mut PgConnection, statement: &Sql) -> Result<Outcome, StoreError> {
        let running = async {
            let mut outcome = Outcome { rows: Vec::new(), has_changed: false };
            let mut results = db.fetch_many(bound(statement));
            while let Some(result) = results.try_next().await? {
                match result {
                    Either::Left(done) => outcome.has_changed |= done.rows_affected() > 0,
                    Either::Right(found) => outcome.rows.push(row(&found)?),
                }
            }
            Ok(outcome)
        };
        self.within(LIMIT, running).await
    }

    async fn within<T>(
        &self,
        limit: Duration,
        work: impl Future<Output = Result<T, StoreError>>,
    ) -> Result<T, StoreError> {
        let outcome = timeout(limit, work).await;
        self.is_silent.store(outcome.is_err(), Relaxed);
        outcome.unwrap_or_else(|_| {
            self.idle.lock().clear();
            Err(StoreError::Silent)
        })
    }
}

impl Lease {
    pub async fn run(&mut self, statement: &Sql) -> Result<Outcome, StoreError> {
        self.pool.run(&mut self.connection, statement).await
    }

    /// Gives back a connection that is in no transaction.
    pub fn release(self) {
        self.pool.idle.lock().push(self.connection);
    }
}

/// The SQLSTATE, if the server itself reported the failure.
pub(super) fn state_of(error: &StoreError) -> Option<String> {
    let StoreError::Database(error) = error else { return None };
    Some(error.downcast_ref::<sqlx::Error>()?.as_database_error()?.code()?.into_owned())
}

fn is_lost(error: &StoreError) -> bool {
    // Class 08 is for connections, and 57P for a server that has ended the session.
    let is_ended = |state: String| state.starts_with("08") || state.starts_with("57P");
    matches!(error, StoreError::Database(_)) && state_of(error).is_none_or(is_ended)
}
