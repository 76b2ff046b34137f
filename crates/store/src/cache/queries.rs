//! The cache's SQL. Each statement stands alone, so a dropped future leaves no transaction open.

use std::time::Duration;

use mcpool::internal::system::process_exists;
use sqlx::{SqliteConnection, query, query_as, query_scalar};

use crate::error::{Result, StoreError};
use crate::system::{ms_after, now_ms};

pub(super) const DAY_MS: i64 = 24 * 60 * 60 * 1000;
/// How long an unused entry is kept. Every change of a server's config or credential leaves one.
const UNUSED_TTL_MS: i64 = 30 * DAY_MS;
/// The most entries: twice what 10,000 agents with one server each need. A pruned entry only costs
/// one start of its server.
pub(super) const MAX_ENTRIES: i64 = 20_000;

pub(super) async fn load(db: &mut SqliteConnection, key: &str) -> Result<Option<Vec<u8>>> {
    let select = query_as("SELECT used_at, value FROM catalogs WHERE key = ?").bind(key);
    let Some((used_at, value)): Option<(i64, _)> = select.fetch_optional(&mut *db).await? else {
        return Ok(None);
    };
    // The time of use is updated once a week at most, so that nearly every start only reads.
    if used_at < now_ms() - 7 * DAY_MS {
        let touch = query("UPDATE catalogs SET used_at = ? WHERE key = ?");
        touch.bind(now_ms()).bind(key).execute(db).await?;
    }
    Ok(Some(value))
}

pub(super) async fn save(db: &mut SqliteConnection, key: &str, value: &[u8]) -> Result<()> {
    let insert = query("INSERT OR REPLACE INTO catalogs (key, used_at, value) VALUES (?, ?, ?)");
    insert.bind(key).bind(now_ms()).bind(value).execute(&mut *db).await?;
    let prune = query(
        "DELETE FROM claims WHERE expires_at <= ?;
         DELETE FROM catalogs WHERE used_at < ?;
         DELETE FROM catalogs WHERE rowid IN (
             SELECT rowid FROM catalogs ORDER BY used_at
             LIMIT MAX(0, (SELECT COUNT(*) FROM catalogs) - ?))",
    );
    prune.bind(now_ms()).bind(now_ms() - UNUSED_TTL_MS).bind(MAX_ENTRIES).execute(db).await?;
    Ok(())
}

/// Takes the claim on `key`, unless a live process holds it, and says whether it did.
pub(super) async fn claim(
    db: &mut SqliteConnection,
    key: &str,
    owner: i64,
    lease: Duration,
) -> Result<bool> {
    let holder = query_as("SELECT owner, pid FROM claims WHERE key = ? AND expires_at > ?");
    let holder: Option<(i64, u32)> =
        holder.bind(key).bind(now_ms()).fetch_optional(&mut *db).await?;
    let replaceable = match holder {
        // A holder in another container may look dead, which costs one needless start.
        Some((holder, pid)) if holder != owner && process_exists(pid) => return Ok(false),
        Some((holder, _)) => holder,
        None => owner,
    };
    let claimed = query(
        "INSERT INTO claims (key, owner, pid, expires_at) VALUES (?1, ?2, ?3, ?4)
         ON CONFLICT (key) DO UPDATE SET owner = ?2, pid = ?3, expires_at = ?4
         WHERE owner = ?5 OR expires_at <= ?6",
    )
    .bind(key)
    .bind(owner)
    .bind(std::process::id())
    .bind(ms_after(lease))
    .bind(replaceable)
    .bind(now_ms())
    .execute(db)
    .await?;
    Ok(claimed.rows_affected() == 1)
}

pub(super) async fn release(db: &mut SqliteConnection, key: &str, owner: i64) -> Result<()> {
    let delete = query("DELETE FROM claims WHERE key = ? AND owner = ?");
    delete.bind(key).bind(owner).execute(db).await?;
    Ok(())
}

pub(super) async fn check_integrity(db: &mut SqliteConnection) -> Result<()> {
    let report: String = query_scalar("PRAGMA integrity_check(1)").fetch_one(db).await?;
    if report == "ok" { Ok(()) } else { Err(StoreError::Damaged(report)) }
}
