//! The conversations that were opened through the admin API.

use super::changes::announce;
use super::secrets::Sealed;
use super::{Page, Result, Row, Store, now_ms, sql};

const SELECT: &str =
    "SELECT id, agent, user_name, sealed_settings, created_at, expires_at FROM sessions";
const LIVE: &str = "(expires_at IS NULL OR expires_at > $1)";

/// One conversation of an agent.
#[derive(Clone, PartialEq, Eq)]
pub struct StoredSession {
    /// Its id.
    pub id: String,
    /// Its agent.
    pub agent: String,
    /// The person in it.
    pub user: Option<String>,
    /// Its own rules and labels as JSON, unsealed.
    pub settings: Option<String>,
    /// When it was opened.
    pub created_at: i64,
    /// When it ends by itself.
    pub expires_at: Option<i64>,
}

impl StoredSession {
    /// The topic of a session's deletion.
    pub const TOPIC: &str = "session";
}

#[doc(hidden)]
impl Store {
    /// Adds a session. With `needs_agent`, only if its agent is in the store; says whether it did.
    pub async fn add_session(
        &self,
        session: &StoredSession,
        token_hash: &str,
        needs_agent: bool,
    ) -> Result<bool> {
        let insert = sql("INSERT INTO sessions VALUES ($1, $2, $3, $4, $5, $6, $7)")
            .bind(&*session.id)
            .bind(token_hash)
            .bind(&*session.agent)
            .bind(session.user.as_deref())
            .bind_sealed(place(&session.id), session.settings.as_deref())
            .bind(session.created_at)
            .bind(session.expires_at);
        let now = now_ms();
        let prune = [
            "DELETE FROM marks WHERE (agent, holder) IN
             (SELECT agent, 'session/' || id FROM sessions WHERE expires_at <= $1)",
            "DELETE FROM sessions WHERE expires_at <= $1",
        ];
        let prune = prune.map(|text| sql(text).bind(now));
        let hold = needs_agent.then(|| super::agents::hold(&session.agent));
        Ok(self.write(hold.into_iter().chain([insert]).chain(prune)).await?.is_some())
    }

    /// The live session of this id.
    pub async fn session(&self, id: &str) -> Result<Option<StoredSession>> {
        self.session_by("id", id).await
    }

    /// The live session whose token has this hash.
    pub async fn session_with_token(&self, token_hash: &str) -> Result<Option<StoredSession>> {
        self.session_by("token_hash", token_hash).await
    }

    async fn session_by(&self, column: &str, value: &str) -> Result<Option<StoredSession>> {
        let query = sql(format!("{SELECT} WHERE {LIVE} AND {column} = $2"));
        let row = self.read_one(query.bind(now_ms()).bind(value)).await?;
        row.map(|row| self.session_in(row)).transpose()
    }

    /// A page of the live sessions, of one agent or of all.
    pub async fn sessions(
        &self,
        agent: Option<&str>,
        page: Page<'_>,
    ) -> Result<Vec<StoredSession>> {
        let filter = if agent.is_some() { "agent = $4" } else { "$4 IS NULL" };
        let query =
            sql(format!("{SELECT} WHERE {LIVE} AND {filter} AND id > $2 ORDER BY id LIMIT $3"));
        let query = query.bind(now_ms()).bind(page.after).bind(i64::from(page.limit)).bind(agent);
        self.read(query).await?.into_iter().map(|row| self.session_in(row)).collect()
    }

    /// Deletes a session, and gives its agent if there was one.
    pub async fn delete_session(&self, id: &str) -> Result<Option<String>> {
        if !self.exists() {
            return Ok(None);
        }
        let delete = sql("DELETE FROM sessions WHERE id = $1 RETURNING agent").bind(id).required();
        let statements = [delete].into_iter().chain(announce(StoredSession::TOPIC, id));
        let deleted = self.write(statements).await?.and_then(|mut rows| rows.pop());
        deleted.map(|mut row| row.text()).transpose()
    }

    fn session_in(&self, mut row: Row) -> Result<StoredSession> {
        let id = row.text()?;
        let unseal = |sealed: String| self.unseal(&place(&id), &sealed);
        Ok(StoredSession {
            agent: row.text()?,
            user: row.optional_text()?,
            settings: row.optional_text()?.map(unseal).transpose()?,
            created_at: row.number()?,
            expires_at: row.optional_number()?,
            id,
        })
    }
}

pub(super) const SEALED: Sealed = Sealed {
    table: "sessions",
    key: &["id"],
    column: "sealed_settings",
    place: |key| place(&key[0]),
};

fn place(id: &str) -> String {
    format!("session/{id}")
}
