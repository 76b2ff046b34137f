//! The audit trail. A row holds a batch of records, since a row for each would cost more than
//! relaying its call.

use std::time::Duration;

use super::{Database, Result, Row, Store, now_ms, sql};

/// What a store in memory keeps at most.
const BYTES_IN_MEMORY: u64 = 16 << 20;

/// How long a batch is kept: until it is this old, or until this much has been written after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retention {
    /// The age.
    pub age: Duration,
    /// The size.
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

/// Where to start reading, with the batch of this number, and which way to go.
#[derive(Clone, Copy, Debug)]
pub enum Walk {
    /// To newer ones.
    Forward(i64),
    /// To older ones.
    Backward(i64),
}

#[doc(hidden)]
impl Store {
    /// Adds a batch unless one of this `id` is there, and removes those whose time is up.
    pub async fn add_audit_batch(&self, id: &str, records: String, keep: Retention) -> Result<()> {
        // Far from overflow, even when added to a time or a total.
        let bounded = |number: u128| number.min(1 << 60) as i64;
        let keep = match &self.0.database {
            Database::Sqlite(file) if file.path().is_none() => {
                Retention { bytes: keep.bytes.min(BYTES_IN_MEMORY), ..keep }
            }
            _ => keep,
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
                .bind(now + bounded(keep.age.as_millis()))
                .bind(bounded(keep.bytes.into()))
                .bind(records)
                .bind(id)
                .required(),
        ];
        self.write(statements).await.map(drop)
    }

    /// At most `limit` batches that have not expired.
    pub async fn audit_batches(&self, walk: Walk, limit: u32) -> Result<Vec<AuditBatch>> {
        let (comparison, order, start) = match walk {
            Walk::Forward(start) => (">=", "ASC", start),
            Walk::Backward(start) => ("<=", "DESC", start),
        };
        // `+ 0` keeps the planner on the primary key.
        let query = sql(format!(
            "SELECT number, written_at, records FROM audit_batches
             WHERE number {comparison} $1 AND expires_at + 0 > $2 ORDER BY number {order} LIMIT $3"
        ));
        let rows = self.read(query.bind(start).bind(now_ms()).bind(i64::from(limit))).await?;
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
