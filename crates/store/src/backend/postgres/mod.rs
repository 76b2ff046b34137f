//! The Postgres backend.

mod address;
mod connect;
mod listen;
mod pool;
mod tls;
mod tunnel;
mod values;

use std::sync::Arc;

pub(crate) use self::listen::listen;
pub(crate) use self::pool::Pool;
use self::pool::{PooledConnection, sqlstate};
use super::sql::{Row, Sql, Workload, sql};
use crate::error::{Result, StoreError};

/// The SQLSTATE of a deadlock. Writers lock the common rows in one order, but two that prune
/// expired rows can still block each other. The server then rolls one back, which starts again.
const DEADLOCK: &str = "40P01";
const ATTEMPTS: usize = 3;

/// An open transaction. Dropping it rolls it back, by closing its connection.
pub(crate) struct Transaction(PooledConnection);

impl Pool {
    pub async fn read(self: &Arc<Self>, workload: Workload, query: &Sql) -> Result<Vec<Row>> {
        let (connection, outcome) = self.acquire(workload, query).await?;
        connection.release();
        Ok(outcome.rows)
    }

    pub async fn write(self: &Arc<Self>, statements: &[Sql]) -> Result<Option<Vec<Row>>> {
        for _ in 1..ATTEMPTS {
            match self.write_once(statements).await {
                Err(error) if sqlstate(&error).as_deref() == Some(DEADLOCK) => {}
                outcome => return outcome,
            }
        }
        self.write_once(statements).await
    }

    async fn write_once(self: &Arc<Self>, statements: &[Sql]) -> Result<Option<Vec<Row>>> {
        let (mut transaction, mut returned) = (self.begin(Workload::Writes).await?, Vec::new());
        for statement in statements {
            let Some(rows) = transaction.run(statement).await? else {
                transaction.rollback().await;
                return Ok(None);
            };
            returned.extend(rows);
        }
        transaction.commit().await?;
        Ok(Some(returned))
    }

    pub async fn begin(self: &Arc<Self>, workload: Workload) -> Result<Transaction> {
        Ok(Transaction(self.acquire(workload, &sql(connect::BEGIN)).await?.0))
    }
}

impl Transaction {
    /// Runs a statement and gives its rows. `None` means that a required statement changed no row.
    pub async fn run(&mut self, statement: &Sql) -> Result<Option<Vec<Row>>> {
        let outcome = self.0.run(statement).await?;
        if let Some(subject) = &statement.notifies {
            let notify = sql("SELECT '' FROM pg_notify($1, $2)");
            self.0.run(&notify.bind(listen::CHANNEL).bind(&**subject)).await?;
        }
        Ok((outcome.has_changed || !statement.is_required).then_some(outcome.rows))
    }

    /// Commits. A failure is never retried, since the commit may have taken effect all the same.
    pub async fn commit(mut self) -> Result<()> {
        self.0.run(&sql("COMMIT")).await.map_err(|cause| StoreError::Uncertain(cause.into()))?;
        self.0.release();
        Ok(())
    }

    pub async fn rollback(mut self) {
        if self.0.run(&sql("ROLLBACK")).await.is_ok() {
            self.0.release();
        }
    }
}
