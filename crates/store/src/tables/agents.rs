//! The agents that were defined through the admin API.

use super::Page;
use super::changes::log_change;
use crate::backend::sql::{Row, Sql, sql};
use crate::database::{Database, EncryptedColumn};
use crate::error::Result;
use crate::system::{now_ms, random};

const SELECT: &str = "SELECT id, revision, sealed_spec, created_at, updated_at FROM agents";

/// An agent as it is stored. Its spec holds secrets, so the type has no `Debug`.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct StoredAgent {
    /// Its name.
    pub id: String,
    /// Differs after every write.
    pub revision: i64,
    /// The spec as JSON, decrypted.
    pub spec: String,
    /// When it was first put.
    pub created_at: i64,
    /// When it was last put.
    pub updated_at: i64,
}

impl StoredAgent {
    /// The change log's topic for an agent that was put, or deleted with its sessions and keys.
    pub const TOPIC: &str = "agent";
}

/// The `agents` table.
#[derive(Clone, Copy)]
pub struct Agents<'a>(pub(crate) &'a Database);

impl Agents<'_> {
    /// The agent of this name.
    pub async fn get(self, id: &str) -> Result<Option<StoredAgent>> {
        let row = self.0.read_one(sql(format!("{SELECT} WHERE id = $1")).bind(id)).await?;
        row.map(|row| self.decode(row)).transpose()
    }

    /// A page of the agents.
    pub async fn list(self, page: Page<'_>) -> Result<Vec<StoredAgent>> {
        let query = sql(format!("{SELECT} WHERE id > $1 ORDER BY id LIMIT $2"));
        let rows = self.0.read(query.bind(page.after).bind(i64::from(page.limit))).await?;
        rows.into_iter().map(|row| self.decode(row)).collect()
    }

    /// Writes an agent if it is still at the revision `replacing`, or still absent if that is
    /// `None`. Gives `None` if another write came first.
    pub async fn put(
        self,
        id: &str,
        spec: &str,
        replacing: Option<i64>,
    ) -> Result<Option<StoredAgent>> {
        let (revision, now) = (i64::from_le_bytes(random()?), now_ms());
        let values =
            |text| sql(text).bind(id).bind(revision).bind_secret(aad(id), Some(spec)).bind(now);
        let write = match replacing {
            None => values(
                "INSERT INTO agents VALUES ($1, $2, $3, $4, $4) ON CONFLICT DO NOTHING
                 RETURNING created_at",
            ),
            Some(old) => values(
                "UPDATE agents SET revision = $2, sealed_spec = $3, updated_at = $4
                 WHERE id = $1 AND revision = $5 RETURNING created_at",
            )
            .bind(old),
        };
        let statements = [write.required()].into_iter().chain(log_change(StoredAgent::TOPIC, id));
        let Some(mut row) = self.0.write(statements).await?.and_then(|mut rows| rows.pop()) else {
            return Ok(None);
        };
        let (id, spec, created_at) = (id.to_owned(), spec.to_owned(), row.number()?);
        Ok(Some(StoredAgent { id, revision, spec, created_at, updated_at: now }))
    }

    /// Deletes an agent with its sessions, pins and logins, and revokes its keys.
    /// Says whether there was one.
    pub async fn delete(self, id: &str) -> Result<bool> {
        let statements = [
            sql("DELETE FROM agents WHERE id = $1").bind(id).required(),
            sql("DELETE FROM pins WHERE agent = $1").bind(id),
            sql("DELETE FROM sessions WHERE agent = $1").bind(id),
            sql("DELETE FROM tokens WHERE agent = $1").bind(id),
            sql("UPDATE api_keys SET revoked_at = $2 WHERE agent = $1 AND revoked_at IS NULL")
                .bind(id)
                .bind(now_ms()),
        ];
        let statements = statements.into_iter().chain(log_change(StoredAgent::TOPIC, id));
        Ok(self.0.exists() && self.0.write(statements).await?.is_some())
    }

    fn decode(self, mut row: Row) -> Result<StoredAgent> {
        let (id, revision) = (row.text()?, row.number()?);
        let spec = self.0.decrypt(&aad(&id), &row.text()?)?;
        Ok(StoredAgent { id, revision, spec, created_at: row.number()?, updated_at: row.number()? })
    }
}

pub(super) const ENCRYPTED: EncryptedColumn = EncryptedColumn {
    table: "agents",
    primary_key: &["id"],
    column: "sealed_spec",
    aad: |key| aad(&key[0]),
};

/// The associated data of a row's encrypted value.
fn aad(id: &str) -> String {
    format!("agent/{id}")
}

/// A statement that keeps an agent from being deleted until the transaction ends. It rolls the
/// transaction back if the agent is gone.
pub(super) fn lock_row(id: &str) -> Sql {
    sql("UPDATE agents SET revision = revision WHERE id = $1").bind(id).required()
}
