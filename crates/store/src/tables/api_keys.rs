//! API keys, of which only hashes are kept.

use std::path::Path;

use super::Page;
use super::changes::log_change;
use crate::backend::sql::{Row, sql};
use crate::database::Database;
use crate::error::Result;
use crate::system::now_ms;

const SELECT: &str = "SELECT id, name, agent, user_name, created_at, expires_at, revoked_at,
    role_name, group_names FROM api_keys";

/// An API key as it is stored, which is without its token.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredKey {
    /// Its id, which is no secret.
    pub id: String,
    /// A note on what the key is for.
    pub name: Option<String>,
    /// The agent that the key gives access to. It is empty for a key that only has a role.
    pub agent: String,
    /// The user that the key belongs to.
    pub user: Option<String>,
    /// When it was made.
    pub created_at: i64,
    /// When it expires.
    pub expires_at: Option<i64>,
    /// When it was revoked.
    pub revoked_at: Option<i64>,
    /// The name of its role in the admin API.
    pub role: Option<String>,
    /// Its groups, as a JSON array.
    pub groups: Option<String>,
}

impl StoredKey {
    /// The change log's topic for a key that was made or revoked.
    pub const TOPIC: &str = "key";
}

/// The `api_keys` table.
#[derive(Clone, Copy)]
pub struct ApiKeys<'a>(pub(crate) &'a Database);

impl<'a> ApiKeys<'a> {
    /// Adds a key, and says whether it did. With `needs_agent`, the agent must be in the store.
    pub async fn add(self, key: &StoredKey, token_hash: &str, needs_agent: bool) -> Result<bool> {
        let insert = sql("INSERT INTO api_keys VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)")
            .bind(&*key.id)
            .bind(token_hash)
            .bind(key.name.as_deref())
            .bind(&*key.agent)
            .bind(key.user.as_deref())
            .bind(key.created_at)
            .bind(key.expires_at)
            .bind(key.revoked_at)
            .bind(key.role.as_deref())
            .bind(key.groups.as_deref());
        let lock_agent = needs_agent.then(|| super::agents::lock_row(&key.agent));
        let statements =
            lock_agent.into_iter().chain([insert]).chain(log_change(StoredKey::TOPIC, &key.id));
        let is_added = self.0.write(statements).await?.is_some();
        if is_added {
            self.mark_home().await;
        }
        Ok(is_added)
    }

    /// Whether any key was ever made, even one that no longer works. If so, the home records it.
    pub async fn were_made(self) -> Result<bool> {
        let were_made = self.0.read_one(sql("SELECT id FROM api_keys LIMIT 1")).await?.is_some();
        if were_made {
            self.mark_home().await;
        }
        Ok(were_made)
    }

    /// The home's file that records that a key was made, in this store or another, if it exists.
    pub fn marker(self) -> Option<&'a Path> {
        self.0.key_marker.as_ref().filter(|marker| marker.exists()).map(|marker| marker.path())
    }

    /// Records in the home that a key was made.
    pub async fn mark_home(self) {
        if let Some(marker) = &self.0.key_marker {
            marker.create().await;
        }
    }

    /// The key of this id, even if it no longer works.
    pub async fn get(self, id: &str) -> Result<Option<StoredKey>> {
        let query = sql(format!("{SELECT} WHERE id = $1")).bind(id);
        self.0.read_one(query).await?.map(decode).transpose()
    }

    /// The key whose token has this hash, unless it is revoked or has expired.
    pub async fn find_by_token(self, token_hash: &str) -> Result<Option<StoredKey>> {
        let query = sql(format!(
            "{SELECT} WHERE token_hash = $1 AND revoked_at IS NULL
             AND (expires_at IS NULL OR expires_at > $2)"
        ));
        self.0.read_one(query.bind(token_hash).bind(now_ms())).await?.map(decode).transpose()
    }

    /// A page of all keys that were ever made, of one agent or of all.
    pub async fn list(self, agent: Option<&str>, page: Page<'_>) -> Result<Vec<StoredKey>> {
        let filter = if agent.is_some() { "agent = $3" } else { "$3 IS NULL" };
        let query = sql(format!("{SELECT} WHERE {filter} AND id > $1 ORDER BY id LIMIT $2"));
        let query = query.bind(page.after).bind(i64::from(page.limit)).bind(agent);
        self.0.read(query).await?.into_iter().map(decode).collect()
    }

    /// Revokes a key, and says whether there is one of this id. Revoking twice changes nothing.
    pub async fn revoke(self, id: &str) -> Result<bool> {
        let revoke = sql("UPDATE api_keys SET revoked_at = COALESCE(revoked_at, $2) WHERE id = $1");
        let revoke = revoke.bind(id).bind(now_ms()).required();
        let statements = [revoke].into_iter().chain(log_change(StoredKey::TOPIC, id));
        Ok(self.0.exists() && self.0.write(statements).await?.is_some())
    }
}

fn decode(mut row: Row) -> Result<StoredKey> {
    Ok(StoredKey {
        id: row.text()?,
        name: row.optional_text()?,
        agent: row.text()?,
        user: row.optional_text()?,
        created_at: row.number()?,
        expires_at: row.optional_number()?,
        revoked_at: row.optional_number()?,
        role: row.optional_text()?,
        groups: row.optional_text()?,
    })
}
