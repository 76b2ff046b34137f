//! The gateways that share the store.

use super::{Result, Row, Store, random, sql};

/// A gateway that was running a moment ago.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StoredNode {
    /// It lasts as long as the process.
    pub id: String,
    /// Differs each time that the node joins. What it owned in an earlier term is no longer its own.
    pub term: i64,
    /// The URL at which the others reach it.
    pub address: String,
    /// Rises while it lives.
    pub beat: i64,
}

#[doc(hidden)]
impl Store {
    /// Says that a node lives. One that is not listed joins, with a new term.
    pub async fn beat(&self, node: &str, address: &str) -> Result<()> {
        let upsert = sql("INSERT INTO nodes VALUES ($1, $2, $3, 0)
             ON CONFLICT (id) DO UPDATE SET beat = nodes.beat + 1");
        let term = i64::from_le_bytes(random()?);
        self.write([upsert.bind(node).bind(term).bind(address)]).await.map(drop)
    }

    /// All nodes.
    pub async fn nodes(&self) -> Result<Vec<StoredNode>> {
        let read = |mut row: Row| {
            Ok(StoredNode {
                id: row.text()?,
                term: row.number()?,
                address: row.text()?,
                beat: row.number()?,
            })
        };
        let rows = self.read(sql("SELECT id, term, address, beat FROM nodes ORDER BY id")).await?;
        rows.into_iter().map(read).collect()
    }

    /// Takes a node off the list, unless it has beaten since `last_beat`.
    pub async fn remove_node(&self, node: &str, last_beat: i64) -> Result<()> {
        let delete = sql("DELETE FROM nodes WHERE id = $1 AND beat <= $2");
        self.write([delete.bind(node).bind(last_beat)]).await.map(drop)
    }
}
