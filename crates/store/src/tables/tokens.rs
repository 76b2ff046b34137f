//! Encrypted logins to servers, and the leases under which one process at a time renews them.

use std::time::Duration;

use super::changes::{ChangeLog, log_change};
use crate::backend::sql::sql;
use crate::database::{Database, EncryptedColumn};
use crate::error::Result;
use crate::system::{ms_after, now_ms};

const TOPIC: &str = "token";
/// How soon a running gateway learns of a login that another process made.
const POLL: Duration = Duration::from_millis(200);

pub(super) const ENCRYPTED: EncryptedColumn = EncryptedColumn {
    table: "tokens",
    primary_key: &["id"],
    column: "sealed_value",
    aad: |key| aad(&key[0]),
};

/// The associated data of a row's encrypted value.
fn aad(key: &str) -> String {
    format!("token/{key}")
}

/// The `tokens` and `token_leases` tables. Its methods are those of [`mcpool::TokenStore`].
#[derive(Clone, Copy)]
pub(crate) struct Tokens<'a>(pub(crate) &'a Database);

impl Tokens<'_> {
    pub async fn load(self, key: &str) -> Result<Option<String>> {
        let query = "SELECT sealed_value FROM tokens WHERE id = $1 AND (expires_at IS NULL OR expires_at > $2)";
        let Some(mut row) = self.0.read_one(sql(query).bind(key).bind(now_ms())).await? else {
            return Ok(None);
        };
        Ok(Some(self.0.decrypt(&aad(key), &row.text()?)?))
    }

    pub async fn save(self, key: &str, value: &str, ttl: Option<Duration>) -> Result<()> {
        let agent = key.rsplit_once('/').map_or("", |(agent, _)| agent);
        let statements = [
            sql("DELETE FROM tokens WHERE expires_at <= $1").bind(now_ms()),
            sql("INSERT INTO tokens VALUES ($1, $2, $3, $4) ON CONFLICT (id) DO UPDATE
                 SET sealed_value = excluded.sealed_value, expires_at = excluded.expires_at")
            .bind(key)
            .bind(agent)
            .bind_secret(aad(key), Some(value))
            .bind(ttl.map(ms_after)),
        ];
        self.0.write(statements.into_iter().chain(log_change(TOPIC, key))).await?;
        Ok(())
    }

    pub async fn delete(self, key: &str) -> Result<bool> {
        let delete = sql("DELETE FROM tokens WHERE id = $1").bind(key).required();
        Ok(self.0.exists()
            && self.0.write([delete].into_iter().chain(log_change(TOPIC, key))).await?.is_some())
    }

    pub async fn lock(self, key: &str, holder: &str, lease: Duration) -> Result<bool> {
        let take = sql("INSERT INTO token_leases VALUES ($1, $2, $3) ON CONFLICT (id) DO UPDATE
             SET holder = excluded.holder, expires_at = excluded.expires_at
             WHERE token_leases.expires_at <= $4");
        let take = take.bind(key).bind(holder).bind(ms_after(lease)).bind(now_ms());
        Ok(self.0.write([take.required()]).await?.is_some())
    }

    pub async fn unlock(self, key: &str, holder: &str) -> Result<()> {
        self.0
            .write([sql("DELETE FROM token_leases WHERE id = $1 AND holder = $2")
                .bind(key)
                .bind(holder)])
            .await?;
        Ok(())
    }

    /// Reports changed logins, for ever. Errors are ignored here: while the store fails, cached
    /// logins stay in use, and the callers that read the store report the failure.
    pub async fn watch(self, changed: &(dyn Fn(Option<String>) + Send + Sync)) {
        let log = ChangeLog(self.0);
        let mut watch = log.watch();
        let mut seen = loop {
            match log.latest().await {
                Ok(latest) => break latest,
                Err(_) => tokio::time::sleep(POLL).await,
            }
        };
        changed(None);
        loop {
            watch.wait(POLL).await;
            let Ok(changes) = log.since(seen).await else { continue };
            seen = changes.latest;
            match changes.list {
                Some(list) => list
                    .into_iter()
                    .filter(|it| it.topic == TOPIC)
                    .for_each(|it| changed(Some(it.id))),
                None => changed(None),
            }
        }
    }
}
