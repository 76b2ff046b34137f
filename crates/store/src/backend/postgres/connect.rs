//! Opening and setting up a connection.

use std::time::Duration;

use async_trait::async_trait;
use sqlx::{AssertSqlSafe, ConnectOptions, Executor, PgConnection, PgExecutor, Row};

use super::address::Address;
use crate::backend::migrate::Migratable;
use crate::error::StoreError;

/// How long migrations may take. A later version may have large tables to change.
pub(super) const MIGRATION_TIMEOUT: Duration = Duration::from_secs(120);

/// Begins a transaction, with its settings. The server times out before this client does, and so
/// frees the locks of a node that froze. A commit must survive a crash, whatever the server's
/// default. They are set for each transaction, since a pooler may run each in another session.
pub(super) const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED;
    SET LOCAL statement_timeout = '4s';
    SET LOCAL idle_in_transaction_session_timeout = '3s';
    SELECT set_config('synchronous_commit', 'on', true)
    WHERE current_setting('synchronous_commit') = 'off'";

/// The settings for reads outside a transaction, on a session that no other client shares.
const SESSION_SETTINGS: &str = "
    SET statement_timeout = '4s';
    SET default_transaction_isolation = 'read committed';
    SET client_min_messages = 'error'";

/// Whether a pooler such as PgBouncer is in between. It sets the application's name with a
/// statement, where a client gives it as it connects.
pub(super) async fn is_pooled<'c>(connection: impl PgExecutor<'c>) -> sqlx::Result<bool> {
    let query = "SELECT source <> 'client' FROM pg_settings WHERE name = 'application_name'";
    connection.fetch_one(query).await?.try_get(0)
}

pub(super) async fn connect(address: &Address) -> Result<PgConnection, StoreError> {
    let mut connection = address.connect_with(|it| async move { it.connect().await }).await?;
    if !is_pooled(&mut connection).await? {
        connection.execute(SESSION_SETTINGS).await?;
    }
    let query = "SELECT pg_is_in_recovery(), current_setting('server_encoding')";
    let row = connection.fetch_one(query).await?;
    let (is_standby, encoding): (bool, String) = (row.try_get(0)?, row.try_get(1)?);
    match (is_standby, encoding.as_str()) {
        (false, "UTF8" | "SQL_ASCII") => Ok(connection),
        // A standby may not know of a revocation yet.
        (true, _) => Err(StoreError::Unfit("it is a standby; name the primary")),
        (false, _) => Err(StoreError::Unfit("it cannot hold all text; create it with UTF8")),
    }
}

#[async_trait]
impl Migratable for PgConnection {
    /// The lock's number is "mcpool" in ASCII.
    const BEGIN_EXCLUSIVE: &'static str = "BEGIN ISOLATION LEVEL READ COMMITTED;
        SET LOCAL statement_timeout = 0;
        SET LOCAL idle_in_transaction_session_timeout = '3s';
        SET LOCAL client_min_messages = 'error';
        SELECT pg_advisory_xact_lock(x'6d63706f6f6c'::bigint)";

    async fn run_script(&mut self, script: &str) -> Result<(), StoreError> {
        // Ids sort by their bytes, as in SQLite, whatever the database's locale.
        self.execute(AssertSqlSafe(script.replace(" TEXT", r#" TEXT COLLATE "C""#))).await?;
        Ok(())
    }

    async fn query_number(&mut self, query: &'static str) -> Result<i64, StoreError> {
        Ok(self.fetch_one(query).await?.try_get(0)?)
    }
}
