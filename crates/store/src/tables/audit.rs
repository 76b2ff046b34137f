//! The audit trail. A row holds a batch of records, since writing a row for each record would cost
//! more than relaying its call.

use std::collections::BTreeSet;
use std::time::Duration;

use aws_lc_rs::digest::{SHA256, digest};

use crate::backend::sql::{Row, Sql, sql};
use crate::database::Database;
use crate::error::Result;
use crate::system::now_ms;

/// The most bytes of records that a store in memory keeps.
const BYTES_IN_MEMORY: u64 = 16 << 20;

/// How far the time at which a batch was written may be from the times of its records, and from the
/// order of the batches, which nodes with different clocks write. A later batch is marked as late.
const TIME_MARGIN_MS: i64 = 60_000;
/// Stands for every user in `audit_users`.
const ANY_USER: i64 = 0;

/// What a batch is found by.
#[derive(Debug, Default)]
pub struct AuditIndex {
    /// The users that its records name, in lower case.
    pub users: Vec<String>,
    /// Whether it has a record that concerns every user.
    pub concerns_all: bool,
    /// The time of its oldest record.
    pub oldest_at: Option<i64>,
}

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
    pub async fn add(
        self,
        id: &str,
        records: String,
        index: &AuditIndex,
        retention: Retention,
    ) -> Result<()> {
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
            sql("INSERT INTO audit_batches SELECT batches, $1, $2, bytes + $3, $4, $5, $6 FROM audit_counter
                 WHERE true ON CONFLICT (id) DO NOTHING")
                .bind(now)
                .bind(now + bounded(retention.age.as_millis()))
                .bind(bounded(retention.bytes.into()))
                .bind(records)
                .bind(id)
.bind(index.oldest_at.filter(|oldest| now - oldest > TIME_MARGIN_MS / 2))
.required(),
sql("DELETE FROM audit_users WHERE batch < (SELECT MIN(number) FROM audit_batches)"),
];
        self.0.write(statements.into_iter().chain(index_users(index))).await.map(drop)
    }

    /// At most `limit` batches that have not expired. With `user`, which is in lower case, batches
    /// that have no record of that user are skipped.
    pub async fn list(
        self,
        cursor: AuditCursor,
        user: Option<&str>,
        limit: u32,
    ) -> Result<Vec<AuditBatch>> {
        let (comparison, order, start) = match cursor {
            AuditCursor::Forward(start) => (">=", "ASC", start),
            AuditCursor::Backward(start) => ("<=", "DESC", start),
        };
        // `+ 0` keeps the planner on the primary key.
        let is_kept = "expires_at + 0 > $2";
        let of_user = |hash: &str| {
            format!(
                "SELECT batch FROM (SELECT batch FROM audit_users JOIN audit_batches ON number = batch
                 WHERE user_hash = {hash} AND batch {comparison} $1 AND {is_kept}
                 ORDER BY batch {order} LIMIT $3) AS found"
            )
        };
        let filter = match user {
            Some(_) => {
                format!("number IN ({} UNION {})", of_user("$4"), of_user(&ANY_USER.to_string()))
            }
            None => format!("number {comparison} $1 AND {is_kept}"),
        };
        let query = sql(format!(
            "SELECT number, written_at, records FROM audit_batches WHERE {filter}
             ORDER BY number {order} LIMIT $3"
        ));
        let query = query.bind(start).bind(now_ms()).bind(i64::from(limit));
        let rows = self.0.read(user.map(user_hash).into_iter().fold(query, Sql::bind)).await?;
        let read = |mut row: Row| {
            Ok(AuditBatch {
                number: row.number()?,
                written_at: row.number()?,
                records: row.text()?,
            })
        };
        rows.into_iter().map(read).collect()
    }

    /// The number of the last batch that was written before `time`, or 0.
    pub async fn last_written_before(self, time: i64) -> Result<i64> {
        let query = "SELECT number FROM audit_batches WHERE written_at < $1
                     ORDER BY written_at DESC, number DESC LIMIT 1";
        self.number(sql(query).bind(time)).await
    }

    /// A number below which no batch has a record from `time` or later.
    pub async fn first_since(self, time: i64) -> Result<i64> {
        self.last_written_before(time.saturating_sub(TIME_MARGIN_MS)).await
    }

    /// A number above which no batch has a record from before `time`.
    pub async fn last_until(self, time: i64) -> Result<i64> {
        let late =
            sql("SELECT MAX(number + 0) FROM audit_batches WHERE late_since < $1").bind(time);
        let timely = self.last_written_before(time.saturating_add(TIME_MARGIN_MS)).await?;
        Ok(timely.max(self.number(late).await?))
    }

    async fn number(self, query: Sql) -> Result<i64> {
        let row = self.0.read_one(query).await?;
        Ok(row.map(|mut row| row.optional_number()).transpose()?.flatten().unwrap_or(0))
    }
}

/// The statements that list the newest batch under its users. They take several users each, and
/// all have one text, so that it is prepared once.
fn index_users(index: &AuditIndex) -> Vec<Sql> {
    const INSERT: &str = "INSERT INTO audit_users SELECT DISTINCT users.column1, batches FROM audit_counter,
        (VALUES ($1), ($2), ($3), ($4), ($5), ($6), ($7), ($8)) AS users WHERE users.column1 IS NOT NULL";
    let hashes = index.users.iter().map(|user| user_hash(user));
    let hashes: BTreeSet<_> = hashes.chain(index.concerns_all.then_some(ANY_USER)).collect();
    let insert = |some: &[i64]| (0..8).map(|at| some.get(at).copied()).fold(sql(INSERT), Sql::bind);
    Vec::from_iter(hashes).chunks(8).map(insert).collect()
}

fn user_hash(user: &str) -> i64 {
    let digest = digest(&SHA256, user.as_bytes());
    digest.as_ref().iter().take(7).fold(1, |hash, byte| hash << 8 | i64::from(*byte))
}
