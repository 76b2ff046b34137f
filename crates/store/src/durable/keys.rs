//! API keys, of which only hashes are kept.

use super::changes::announce;
use super::{Page, Result, Row, Store, now_ms, sql};

const SELECT: &str =
    "SELECT id, name, agent, user_name, created_at, expires_at, revoked_at FROM api_keys";

/// All that is known of an API key, except the key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredKey {
    /// Its id, which is no secret.
    pub id: String,
    /// What it is for.
    pub name: Option<String>,
    /// The agent that it opens.
    pub agent: String,
    /// Whose it is.
    pub user: Option<String>,
    /// When it was made.
    pub created_at: i64,
    /// When it stops working by itself.
    pub expires_at: Option<i64>,
    /// When it was revoked.
    pub revoked_at: Option<i64>,
}

impl StoredKey {
    /// The topic of a key that was made or revoked.
    pub const TOPIC: &str = "key";
}

#[doc(hidden)]
impl Store {
    /// Adds a key. With `needs_agent`, only if its agent is in the store; says whether it did.
    pub async fn add_key(
        &self,
        key: &StoredKey,
        token_hash: &str,
        needs_agent: bool,
    ) -> Result<bool> {
        let insert = sql("INSERT INTO api_keys VALUES ($1, $2, $3, $4, $5, $6, $7, $8)")
            .bind(&*key.id)
            .bind(token_hash)
            .bind(key.name.as_deref())
            .bind(&*key.agent)
            .bind(key.user.as_deref())
            .bind(key.created_at)
            .bind(key.expires_at)
            .bind(key.revoked_at);
        let hold = needs_agent.then(|| super::agents::hold(&key.agent));
        let statements =
            hold.into_iter().chain([insert]).chain(announce(StoredKey::TOPIC, &key.id));
        Ok(self.write(statements).await?.is_some())
    }

    /// The key of this id, even if it no longer works.
    pub async fn key(&self, id: &str) -> Result<Option<StoredKey>> {
        let query = sql(format!("{SELECT} WHERE id = $1")).bind(id);
        self.read_one(query).await?.map(key_in).transpose()
    }

    /// The working key that has this hash.
    pub async fn key_with_token(&self, token_hash: &str) -> Result<Option<StoredKey>> {
        let query = sql(format!(
            "{SELECT} WHERE token_hash = $1 AND revoked_at IS NULL
             AND (expires_at IS NULL OR expires_at > $2)"
        ));
        self.read_one(query.bind(token_hash).bind(now_ms())).await?.map(key_in).transpose()
    }

    /// A page of all keys that were ever made, of one agent or of all.
    pub async fn keys(&self, agent: Option<&str>, page: Page<'_>) -> Result<Vec<StoredKey>> {
        let filter = if agent.is_some() { "agent = $3" } else { "$3 IS NULL" };
        let query = sql(format!("{SELECT} WHERE {filter} AND id > $1 ORDER BY id LIMIT $2"));
        let query = query.bind(page.after).bind(i64::from(page.limit)).bind(agent);
        self.read(query).await?.into_iter().map(key_in).collect()
    }

    /// Revokes a key, and says whether there is one of this id. Revoking twice changes nothing.
    pub async fn revoke_key(&self, id: &str) -> Result<bool> {
        let revoke = sql("UPDATE api_keys SET revoked_at = COALESCE(revoked_at, $2) WHERE id = $1");
        let revoke = revoke.bind(id).bind(now_ms()).required();
        let statements = [revoke].into_iter().chain(announce(StoredKey::TOPIC, id));
        Ok(self.exists() && self.write(statements).await?.is_some())
    }
}

fn key_in(mut row: Row) -> Result<StoredKey> {
    Ok(StoredKey {
        id: row.text()?,
        name: row.optional_text()?,
        agent: row.text()?,
        user: row.optional_text()?,
        created_at: row.number()?,
        expires_at: row.optional_number()?,
        revoked_at: row.optional_number()?,
    })
}
