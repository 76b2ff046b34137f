//! How far the audit trail has been pushed to each sink.

use std::time::Duration;

use crate::backend::sql::sql;
use crate::database::Database;
use crate::error::Result;
use crate::system::{ms_after, now_ms};

/// The `audit_sinks` table.
#[derive(Clone, Copy)]
pub struct AuditSinks<'a>(pub(crate) &'a Database);

impl AuditSinks<'_> {
    /// The id of the last record that the sink has, or `None` for a new sink.
    pub async fn pushed(self, sink: &str) -> Result<Option<i64>> {
        let row = self.0.read_one(sql("SELECT pushed FROM audit_sinks WHERE id = $1").bind(sink));
        row.await?.map(|mut row| row.number()).transpose()
    }

    /// Adds a sink that starts after the record `pushed`, unless it is there.
    pub async fn add(self, sink: &str, pushed: i64) -> Result<()> {
        let insert = sql("INSERT INTO audit_sinks VALUES ($1, $2, 0) ON CONFLICT DO NOTHING");
        self.0.write([insert.bind(sink).bind(pushed)]).await.map(drop)
    }

    /// Keeps other processes from the sink for `lease`, if it is free and still at `pushed`.
    pub async fn lease(self, sink: &str, pushed: i64, lease: Duration) -> Result<bool> {
        let update = sql("UPDATE audit_sinks SET leased_until = $3
                          WHERE id = $1 AND pushed = $2 AND leased_until <= $4");
        let update = update.bind(sink).bind(pushed).bind(ms_after(lease)).bind(now_ms());
        Ok(self.0.write([update.required()]).await?.is_some())
    }

    /// Ends a lease, and records how far the sink has got.
    pub async fn release(self, sink: &str, pushed: i64) -> Result<()> {
        let update = sql(
            "UPDATE audit_sinks SET pushed = $2, leased_until = 0 WHERE id = $1 AND pushed <= $2",
        );
        self.0.write([update.bind(sink).bind(pushed)]).await.map(drop)
    }
}
