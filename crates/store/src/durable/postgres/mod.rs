//! The store in Postgres.

mod address;
mod connect;
mod listen;
mod pool;
mod values;

use std::sync::Arc;

pub(super) use self::address::Address;
pub(super) use self::listen::listen;
pub(super) use self::pool::{Lane, Pool};
use self::pool::{Lease, state_of};
use super::Result;
use super::sql::{Row, Sql, sql};
use crate::StoreError;

/// Writers take the rows that all share in one order, but two that prune expired rows can still
/// block each other. The server then undoes one, which starts again.
const DEADLOCK: &str = "40P01";
const ATTEMPTS: usize = 3;

/// It is undone if it is dropped, at the cost of its connection.
pub(super) struct Transaction(Lease);

impl Pool {
    pub async fn read(self: &Arc<Self>, lane: Lane, query: &Sql) -> Result<Vec<Row>> {
        let (lease, outcome) = self.lease(lane, query).await?;
        lease.release();
        Ok(outcome.rows)
    }

    pub async fn write(self: &Arc<Self>, statements: &[Sql]) -> Result<Option<Vec<Row>>> {
        for _ in 1..ATTEMPTS {
            match self.write_once(statements).await {
                Err(error) if state_of(&error).as_deref() == Some(DEADLOCK) => {}
                outcome => return outcome,
            }
        }
        self.write_once(statements).await
    }

    async fn write_once(self: &Arc<Self>, statements: &[Sql]) -> Result<Option<Vec<Row>>> {
        let (mut transaction, mut returned) = (self.begin(Lane::Writes).await?, Vec::new());
        for statement in statements {
            let Some(rows) = transaction.run(statement).await? else {
                transaction.undo().await;
                return Ok(None);
            };
            returned.extend(rows);
        }
        transaction.commit().await?;
        Ok(Some(returned))
    }

    pub async fn begin(self: &Arc<Self>, lane: Lane) -> Result<Transaction> {
        Ok(Transaction(self.lease(lane, &sql("BEGIN")).await?.0))
    }
}

impl Transaction {
    /// `None` means that a required statement changed no row.
    pub async fn run(&mut self, statement: &Sql) -> Result<Option<Vec<Row>>> {
        let outcome = self.0.run(statement).await?;
        if let Some(hint) = &statement.hint {
            let notify = sql("SELECT '' FROM pg_notify($1, $2)");
            self.0.run(&notify.bind(listen::CHANNEL).bind(&**hint)).await?;
        }
        Ok((outcome.has_changed || !statement.is_required).then_some(outcome.rows))
    }

    /// It is never tried again, since a lost answer says nothing of whether it took effect.
    pub async fn commit(mut self) -> Result<()> {
        self.0.run(&sql("COMMIT")).await.map_err(|cause| StoreError::Uncertain(cause.into()))?;
        self.0.release();
        Ok(())
    }

    pub async fn undo(mut self) {
        if self.0.run(&sql("ROLLBACK")).await.is_ok() {
            self.0.release();
        }
    }
}
