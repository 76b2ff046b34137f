//! The sessions that were opened through the admin API.

use super::Page;
use super::changes::log_change;
use crate::backend::sql::{Row, sql};
use crate::database::{Database, EncryptedColumn};
use crate::error::Result;
use crate::system::now_ms;

const SELECT: &str =
    "SELECT id, agent, user_name, sealed_settings, created_at, expires_at FROM sessions";
const LIVE: &str = "(expires_at IS NULL OR expires_at > $1)";

/// A session as it is stored: one conversation of an agent.
#[derive(Clone, PartialEq, Eq)]
pub struct StoredSession {
    /// Its id.
    pub id: String,
    /// Its agent.
    pub agent: String,
    /// The user that the session is for.
    pub user: Option<String>,
    /// Its own rules and labels as JSON, decrypted.
    pub settings: Option<String>,
    /// When it was opened.
    pub created_at: i64,
    /// When it expires.
    pub expires_at: Option<i64>,
}

impl StoredSession {
    /// The change log's topic for a session that was deleted.
    pub const TOPIC: &str = "session";
}

/// The `sessions` table.
#[derive(Clone, Copy)]
pub struct Sessions<'a>(pub(crate) &'a Database);

impl Sessions<'_> {
    /// Adds a session, and says whether it did. With `needs_agent`, the agent must be in the store.
    pub async fn add(
        self,
        session: &StoredSession,
        token_hash: &str,
        needs_agent: bool,
    ) -> Result<bool> {
        let insert = sql("INSERT INTO sessions VALUES ($1, $2, $3, $4, $5, $6, $7)")
            .bind(&*session.id)
            .bind(token_hash)
            .bind(&*session.agent)
            .bind(session.user.as_deref())
            .bind_secret(aad(&session.id), session.settings.as_deref())
            .bind(session.created_at)
            .bind(session.expires_at);
        let now = now_ms();
        let prune = [
            "DELETE FROM marks WHERE (agent, holder) IN
             (SELECT agent, 'session/' || id FROM sessions WHERE expires_at <= $1)",
            "DELETE FROM sessions WHERE expires_at <= $1",
        ];
        let prune = prune.map(|text| sql(text).bind(now));
        let lock_agent = needs_agent.then(|| super::agents::lock_row(&session.agent));
        Ok(self.0.write(lock_agent.into_iter().chain([insert]).chain(prune)).await?.is_some())
    }

    /// The live session of this id.
    pub async fn get(self, id: &str) -> Result<Option<StoredSession>> {
        self.find_by("id", id).await
    }

    /// The live session whose token has this hash.
    pub async fn find_by_token(self, token_hash: &str) -> Result<Option<StoredSession>> {
        self.find_by("token_hash", token_hash).await
    }

    async fn find_by(self, column: &str, value: &str) -> Result<Option<StoredSession>> {
        let query = sql(format!("{SELECT} WHERE {LIVE} AND {column} = $2"));
        let row = self.0.read_one(query.bind(now_ms()).bind(value)).await?;
        row.map(|row| self.decode(row)).transpose()
    }

    /// A page of the live sessions, of one agent or of all.
    pub async fn list(self, agent: Option<&str>, page: Page<'_>) -> Result<Vec<StoredSession>> {
        let filter = if agent.is_some() { "agent = $4" } else { "$4 IS NULL" };
        let query =
            sql(format!("{SELECT} WHERE {LIVE} AND {filter} AND id > $2 ORDER BY id LIMIT $3"));
        let query = query.bind(now_ms()).bind(page.after).bind(i64::from(page.limit)).bind(agent);
        self.0.read(query).await?.into_iter().map(|row| self.decode(row)).collect()
    }

    /// Deletes a session, and gives its agent if there was one.
    pub async fn delete(self, id: &str) -> Result<Option<String>> {
        if !self.0.exists() {
            return Ok(None);
        }
        let delete = sql("DELETE FROM sessions WHERE id = $1 RETURNING agent").bind(id).required();
        let statements = [delete].into_iter().chain(log_change(StoredSession::TOPIC, id));
        let deleted = self.0.write(statements).await?.and_then(|mut rows| rows.pop());
        deleted.map(|mut row| row.text()).transpose()
    }

    fn decode(self, mut row: Row) -> Result<StoredSession> {
        let id = row.text()?;
        let decrypt = |encrypted: String| self.0.decrypt(&aad(&id), &encrypted);
        Ok(StoredSession {
            agent: row.text()?,
            user: row.optional_text()?,
            settings: row.optional_text()?.map(decrypt).transpose()?,
            created_at: row.number()?,
            expires_at: row.optional_number()?,
            id,
        })
    }
}

pub(super) const ENCRYPTED: EncryptedColumn = EncryptedColumn {
    table: "sessions",
    primary_key: &["id"],
    column: "sealed_settings",
    aad: |key| aad(&key[0]),
};

/// The associated data of a row's encrypted value.
fn aad(id: &str) -> String {
    format!("session/{id}")
}
