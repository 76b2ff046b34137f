//! The gateways that share the store.

use crate::backend::sql::{Row, sql};
use crate::database::Database;
use crate::error::Result;
use crate::system::random;

/// A gateway that was running a moment ago.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StoredNode {
    /// The node's id, which lasts as long as its process.
    pub id: String,
    /// A random number that is new each time that the node joins. Ownership is recorded by term, so
    /// a node that joins again owns nothing.
    pub term: i64,
    /// The URL at which the others reach it.
    pub address: String,
    /// The number of the node's heartbeats in this term.
    pub beat: i64,
}

/// The `nodes` table.
#[derive(Clone, Copy)]
pub struct Nodes<'a>(pub(crate) &'a Database);

impl Nodes<'_> {
    /// Records that a node is alive. A node that is not listed joins, with a new term.
    pub async fn heartbeat(self, node: &str, address: &str) -> Result<()> {
        let upsert = sql("INSERT INTO nodes VALUES ($1, $2, $3, 0)
             ON CONFLICT (id) DO UPDATE SET beat = nodes.beat + 1");
        let term = i64::from_le_bytes(random()?);
        self.0.write([upsert.bind(node).bind(term).bind(address)]).await.map(drop)
    }

    /// All nodes.
    pub async fn list(self) -> Result<Vec<StoredNode>> {
        let read = |mut row: Row| {
            Ok(StoredNode {
                id: row.text()?,
                term: row.number()?,
                address: row.text()?,
                beat: row.number()?,
            })
        };
        let rows =
            self.0.read(sql("SELECT id, term, address, beat FROM nodes ORDER BY id")).await?;
        rows.into_iter().map(read).collect()
    }

    /// Takes a node off the list, unless its count of heartbeats is above `last_beat`.
    pub async fn remove(self, node: &str, last_beat: i64) -> Result<()> {
        let delete = sql("DELETE FROM nodes WHERE id = $1 AND beat <= $2");
        self.0.write([delete.bind(node).bind(last_beat)]).await.map(drop)
    }
}
