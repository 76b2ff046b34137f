//! Logins to servers, sealed, and the leases under which one process at a time renews them.

use std::time::Duration;

use async_trait::async_trait;
use mcpool::{BoxError, TokenStore};

use super::changes::announce;
use super::secrets::Sealed;
use super::{Store, now_ms, sql};

const TOPIC: &str = "token";
/// How soon a running gateway learns of a login that another process made.
const POLL: Duration = Duration::from_millis(200);

type Outcome<T> = Result<T, BoxError>;

pub(super) const SEALED: Sealed =
    Sealed { table: "tokens", key: &["id"], column: "sealed_value", place: |key| place(&key[0]) };

fn place(key: &str) -> String {
    format!("token/{key}")
}

fn after(wait: Duration) -> i64 {
    now_ms().saturating_add(wait.as_millis().try_into().unwrap_or(i64::MAX))
}

#[async_trait]
impl TokenStore for Store {
    async fn load(&self, key: &str) -> Outcome<Option<String>> {
        let query = "SELECT sealed_value FROM tokens WHERE id = $1 AND (expires_at IS NULL OR expires_at > $2)";
        let Some(mut row) = self.read_one(sql(query).bind(key).bind(now_ms())).await? else {
            return Ok(None);
        };
        Ok(Some(self.unseal(&place(key), &row.text()?)?))
    }

    async fn save(&self, key: &str, value: &str, life: Option<Duration>) -> Outcome<()> {
        let agent = key.rsplit_once('/').map_or("", |(agent, _)| agent);
        let statements = [
            sql("DELETE FROM tokens WHERE expires_at <= $1").bind(now_ms()),
            sql("INSERT INTO tokens VALUES ($1, $2, $3, $4) ON CONFLICT (id) DO UPDATE
                 SET sealed_value = excluded.sealed_value, expires_at = excluded.expires_at")
            .bind(key)
            .bind(agent)
            .bind_sealed(place(key), Some(value))
            .bind(life.map(after)),
        ];
        self.write(statements.into_iter().chain(announce(TOPIC, key))).await?;
        Ok(())
    }

    async fn delete(&self, key: &str) -> Outcome<bool> {
        let delete = sql("DELETE FROM tokens WHERE id = $1").bind(key).required();
        Ok(self.exists()
            && self.write([delete].into_iter().chain(announce(TOPIC, key))).await?.is_some())
    }

    async fn lock(&self, key: &str, holder: &str, lease: Duration) -> Outcome<bool> {
        let take = sql("INSERT INTO token_leases VALUES ($1, $2, $3) ON CONFLICT (id) DO UPDATE
             SET holder = excluded.holder, expires_at = excluded.expires_at
             WHERE token_leases.expires_at <= $4");
        let take = take.bind(key).bind(holder).bind(after(lease)).bind(now_ms());
        Ok(self.write([take.required()]).await?.is_some())
    }

    async fn unlock(&self, key: &str, holder: &str) -> Outcome<()> {
        self.write([sql("DELETE FROM token_leases WHERE id = $1 AND holder = $2")
            .bind(key)
            .bind(holder)])
            .await?;
        Ok(())
    }

    /// While the store fails, what is cached stays in force; those who read it report the fault.
    async fn watch(&self, changed: &(dyn Fn(Option<String>) + Send + Sync)) {
        let mut watch = self.watch_changes();
        let mut seen = loop {
            match self.latest_change().await {
                Ok(latest) => break latest,
                Err(_) => tokio::time::sleep(POLL).await,
            }
        };
        changed(None);
        loop {
            watch.wait(POLL).await;
            let Ok(changes) = self.changes_since(seen).await else { continue };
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
