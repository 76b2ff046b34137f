//! The tasks of remote servers. A record is encrypted, since it holds the arguments of a call.

use std::time::Duration;

use crate::backend::sql::{Row, sql};
use crate::database::{Database, EncryptedColumn};
use crate::error::Result;
use crate::system::{ms_after, now_ms};

/// Beyond this many tasks of one owner, those that expire first are deleted.
const TASKS_PER_OWNER: i64 = 4096;

pub(super) const ENCRYPTED: EncryptedColumn = EncryptedColumn {
    table: "tasks",
    primary_key: &["owner", "id"],
    column: "sealed_record",
    aad: |key| aad(&key[0], &key[1]),
};

/// The associated data of a row's encrypted value.
fn aad(owner: &str, id: &str) -> String {
    format!("task/{owner}/{id}")
}

/// The `tasks` table.
#[derive(Clone, Copy)]
pub struct Tasks<'a>(pub(crate) &'a Database);

impl Tasks<'_> {
    /// The record of the task that `owner` knows by `id`.
    pub async fn load(self, owner: &str, id: &str) -> Result<Option<String>> {
        let query =
            "SELECT sealed_record FROM tasks WHERE owner = $1 AND id = $2 AND expires_at > $3";
        let row = self.0.read_one(sql(query).bind(owner).bind(id).bind(now_ms())).await?;
        row.map(|mut row| self.0.decrypt(&aad(owner, id), &row.text()?)).transpose()
    }

    /// The ids of an owner's tasks.
    pub async fn ids(self, owner: &str) -> Result<Vec<String>> {
        let query = sql("SELECT id FROM tasks WHERE owner = $1 AND expires_at > $2");
        let rows = self.0.read(query.bind(owner).bind(now_ms())).await?;
        rows.into_iter().map(|mut row: Row| row.text()).collect()
    }

    /// Deletes the task that a server knows by an id which it has now given to another.
    pub async fn forget(self, server_task: &str) -> Result<()> {
        let find = sql("SELECT id FROM tasks WHERE server_task = $1").bind(server_task);
        if self.0.read_one(find).await?.is_some() {
            self.0
                .write([sql("DELETE FROM tasks WHERE server_task = $1").bind(server_task)])
                .await?;
        }
        Ok(())
    }

    /// Saves a task for `keep_for`, in place of any with the same `server_task`.
    pub async fn save(
        self,
        owner: &str,
        id: &str,
        server_task: &str,
        record: &str,
        keep_for: Duration,
    ) -> Result<()> {
        let statements = [
            sql("DELETE FROM tasks WHERE expires_at <= $1 OR server_task = $2")
                .bind(now_ms())
                .bind(server_task),
            sql("DELETE FROM tasks WHERE owner = $1 AND id NOT IN
                 (SELECT id FROM tasks WHERE owner = $1 ORDER BY expires_at DESC LIMIT $2)")
            .bind(owner)
            .bind(TASKS_PER_OWNER - 1),
            sql("INSERT INTO tasks VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING")
                .bind(owner)
                .bind(id)
                .bind(server_task)
                .bind_secret(aad(owner, id), Some(record))
                .bind(ms_after(keep_for)),
        ];
        self.0.write(statements).await.map(drop)
    }
}
