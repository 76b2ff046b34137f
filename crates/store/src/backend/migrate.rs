//! Versioned migrations for any SQL database, and the list of the store's migrations.

use async_trait::async_trait;

use crate::error::StoreError;

/// The scripts that build a schema, oldest first. Version `n` is the result of the first `n`, so a
/// script that has been released never changes.
pub(crate) type Migrations = &'static [&'static str];

pub(crate) const STORE_MIGRATIONS: Migrations = &[
    concat!(
        include_str!("../../migrations/store/1/changes.sql"),
        include_str!("../../migrations/store/1/secret_key.sql"),
        include_str!("../../migrations/store/1/agents.sql"),
        include_str!("../../migrations/store/1/sessions.sql"),
        include_str!("../../migrations/store/1/keys.sql"),
        include_str!("../../migrations/store/1/policy.sql"),
        include_str!("../../migrations/store/1/pins.sql"),
        include_str!("../../migrations/store/1/tokens.sql"),
        include_str!("../../migrations/store/1/nodes.sql"),
    ),
    concat!(
        include_str!("../../migrations/store/2/tasks.sql"),
        include_str!("../../migrations/store/2/people.sql"),
        include_str!("../../migrations/store/2/audit.sql"),
    ),
];

/// A connection on which migrations can run.
#[async_trait]
pub(crate) trait Migratable: Send {
    /// Begins a transaction that excludes every other process that migrates.
    const BEGIN_EXCLUSIVE: &'static str;

    async fn run_script(&mut self, script: &str) -> Result<(), StoreError>;

    async fn query_number(&mut self, query: &'static str) -> Result<i64, StoreError>;
}

/// Brings the schema up to date, wholly or not at all.
pub(crate) async fn migrate<C: Migratable>(
    connection: &mut C,
    migrations: Migrations,
) -> Result<(), StoreError> {
    connection.run_script(C::BEGIN_EXCLUSIVE).await?;
    let applied = apply(connection, migrations).await;
    let ended = connection.run_script(if applied.is_ok() { "COMMIT" } else { "ROLLBACK" }).await;
    applied.and(ended)
}

async fn apply(connection: &mut impl Migratable, migrations: Migrations) -> Result<(), StoreError> {
    connection
        .run_script("CREATE TABLE IF NOT EXISTS migrations (version BIGINT PRIMARY KEY)")
        .await?;
    let found = connection.query_number("SELECT COALESCE(MAX(version), 0) FROM migrations").await?;
    let known = migrations.len() as i64;
    if found > known {
        return Err(StoreError::Newer { found, known });
    }
    for (version, script) in (1..).zip(migrations).filter(|(version, _)| *version > found) {
        connection.run_script(script).await?;
        connection.run_script(&format!("INSERT INTO migrations VALUES ({version})")).await?;
    }
    Ok(())
}
