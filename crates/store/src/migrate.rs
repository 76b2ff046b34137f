//! Versioned migrations, for any SQL database.

use async_trait::async_trait;

use crate::StoreError;

/// The scripts that build a schema, oldest first. Version `n` is the result of the first `n`, so a
/// script that has been released never changes.
pub(crate) type Migrations = &'static [&'static str];

/// What migration needs of a connection.
#[async_trait]
pub(crate) trait Migratable: Send {
    /// Begins a transaction that excludes every other process that migrates.
    const BEGIN_ALONE: &'static str;

    async fn run(&mut self, script: &str) -> Result<(), StoreError>;

    async fn number(&mut self, query: &'static str) -> Result<i64, StoreError>;
}

/// Brings the schema up to date, wholly or not at all.
pub(crate) async fn migrate<C: Migratable>(
    connection: &mut C,
    migrations: Migrations,
) -> Result<(), StoreError> {
    connection.run(C::BEGIN_ALONE).await?;
    let applied = apply(connection, migrations).await;
    let ended = connection.run(if applied.is_ok() { "COMMIT" } else { "ROLLBACK" }).await;
    applied.and(ended)
}

async fn apply(connection: &mut impl Migratable, migrations: Migrations) -> Result<(), StoreError> {
    connection.run("CREATE TABLE IF NOT EXISTS migrations (version BIGINT PRIMARY KEY)").await?;
    let found = connection.number("SELECT COALESCE(MAX(version), 0) FROM migrations").await?;
    let known = migrations.len() as i64;
    if found > known {
        return Err(StoreError::Newer { found, known });
    }
    for (version, script) in (1..).zip(migrations).filter(|(version, _)| *version > found) {
        connection.run(script).await?;
        connection.run(&format!("INSERT INTO migrations VALUES ({version})")).await?;
    }
    Ok(())
}
