//! The audit trail. A row holds a batch of records, since writing a row for each record would cost
//! more than relaying its call.

use std::time::Duration;

use crate::backend::sql::{Row, sql};
use crate::database::Database;
use crate::error::Result;
use crate::system::now_ms;

/// The most bytes of records that a store in memory keeps.
const BYTES_IN_MEMORY: u64 = 16 << 20;

/// How long a batch is kept: until it is this old, or until this much has been written after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retention {
    /// The age at which a batch is removed.
    pub age: Duration,
    /// How many bytes may be written after a batch before it is removed.
    pub bytes: u64,
}

/// Records that were written together.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AuditBatch {
    /// Batches count from 1, in the order of their commits.
    pub number: i64,
    /// When it was written.
    pub written_at: i64,
    /// One record on each line.
    pub records: String,
}

/// The number of the first batch to read, and the direction to read in.
#[derive(Clone, Copy, Debug)]
pub enum AuditCursor {
    /// Towards newer batches.
    Forward(i64),
    /// Towards older batches.
    Backward(i64),
}

/// The `audit_batches` table, with its `audit_counter`.
#[derive(Clone, Copy)]
pub struct AuditBatches<'a>(pub(crate) &'a Database);

impl AuditBatches<'_> {
    /// Adds a batch unless one of this `id` is there, and removes the batches that have expired.
    pub async fn add(self, id: &str, records: String, retention: Retention) -> Result<()> {
        // The bound keeps a number far from overflow, even when it is added to a time or a total.
        let bounded = |number: u128| number.min(1 << 60) as i64;
        let retention = match self.0.backend().is_in_memory() {
            true => Retention { bytes: retention.bytes.min(BYTES_IN_MEMORY), ..retention },
            false => retention,
        };
        let now = now_ms();
        let statements = [
            sql("UPDATE audit_counter SET batches = batches + 1, bytes = bytes + $1").bind(bounded(records.len() as u128)),
            sql("DELETE FROM audit_batches WHERE expires_at <= $1").bind(now),
            sql("DELETE FROM audit_batches WHERE expires_at_bytes <= (SELECT bytes FROM audit_counter)"),
            // Without a `WHERE`, SQLite would read `ON` as part of a join.
            sql("INSERT INTO audit_batches SELECT batches, $1, $2, bytes + $3, $4, $5 FROM audit_counter
                 WHERE true ON CONFLICT (id) DO NOTHING")
                .bind(now)
                .bind(now + bounded(retention.age.as_millis()))
                .bind(bounded(retention.bytes.into()))
                .bind(records)
                .bind(id)
                .required(),
        ];
        self.0.write(statements).await.map(drop)
    }

    /// At most `limit` batches that have not expired.
    pub async fn list(self, cursor: AuditCursor, limit: u32) -> Result<Vec<AuditBatch>> {
        let (comparison, order, start) = match cursor {
            AuditCursor::Forward(start) => (">=", "ASC", start),
            AuditCursor::Backward(start) => ("<=", "DESC", start),
        };
        // `+ 0` keeps the planner on the primary key.
        let query = sql(format!(
            "SELECT number, written_at, records FROM audit_batches
             WHERE number {comparison} $1 AND expires_at + 0 > $2 ORDER BY number {order} LIMIT $3"
        ));
        let rows = self.0.read(query.bind(start).bind(now_ms()).bind(i64::from(limit))).await?;
        let read = |mut row: Row| {
            Ok(AuditBatch {
                number: row.number()?,
                written_at: row.number()?,
                records: row.text()?,
            })
        };
        rows.into_iter().map(read).collect()
    }
}
