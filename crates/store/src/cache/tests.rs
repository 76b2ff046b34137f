use std::fs;
use std::sync::Arc;

use tempfile::TempDir;
use tokio::task::JoinSet;

use super::queries::{DAY_MS, MAX_ENTRIES};
use super::*;
use crate::backend::migrate::{Migratable, migrate};
use crate::system::now_ms;

const HOUR: Duration = Duration::from_secs(3600);

fn cache(dir: &TempDir) -> CacheFile {
    CacheFile::new(dir.path().join("state/cache.db"))
}

async fn run(cache: &CacheFile, script: &str) {
    cache.run_query(script, |db, script| db.run_script(script)).await.unwrap();
}

/// Closes the cache, which moves its write-ahead log into the main file.
async fn close(cache: CacheFile) -> PathBuf {
    let ConnectionState::Open(connection) = cache.state.into_inner() else {
        panic!("it is not open")
    };
    connection.close().await.unwrap();
    cache.path
}

#[tokio::test]
async fn the_last_value_saved_is_there_for_the_next_process() {
    let dir = TempDir::new().unwrap();
    let first = cache(&dir);
    assert!(!first.path.exists());
    assert_eq!(first.load("k").await.unwrap(), None);
    first.save("k", b"old").await.unwrap();
    first.save("k", b"\0\xff").await.unwrap();
    close(first).await;
    assert_eq!(cache(&dir).load("k").await.unwrap().unwrap(), b"\0\xff");
}

#[tokio::test]
async fn of_many_that_start_together_one_wins_the_claim() {
    let dir = Arc::new(TempDir::new().unwrap());
    let claims: JoinSet<bool> = std::iter::repeat_n(dir.clone(), 8)
        .map(|dir| async move { cache(&dir).claim("k", HOUR).await.unwrap() })
        .collect();
    assert_eq!(claims.join_all().await.into_iter().filter(|won| *won).count(), 1);
}

#[tokio::test]
async fn a_claim_ends_by_release_expiry_or_death() {
    let dir = TempDir::new().unwrap();
    let (a, b) = (cache(&dir), cache(&dir));
    assert!(a.claim("k", Duration::MAX).await.unwrap());
    b.release("k").await.unwrap();
    assert!(!b.claim("k", HOUR).await.unwrap());
    a.release("k").await.unwrap();
    assert!(b.claim("k", Duration::ZERO).await.unwrap());
    assert!(a.claim("k", HOUR).await.unwrap());

    let mut other = std::process::Command::new(std::env::current_exe().unwrap());
    let mut other = other.arg("--list").stdout(std::process::Stdio::null()).spawn().unwrap();
    run(&a, &format!("UPDATE claims SET pid = {}", other.id())).await;
    assert!(!b.claim("k", HOUR).await.unwrap());
    other.wait().unwrap();
    drop(other);
    assert!(b.claim("k", HOUR).await.unwrap());
}

#[tokio::test]
async fn damage_anywhere_in_the_file_is_repaired() {
    let damages: [fn(&mut Vec<u8>); 3] =
        [|file| file.fill(b'x'), |file| file.truncate(5000), |file| file[12_288..].fill(0xff)];
    for damage in damages {
        let dir = TempDir::new().unwrap();
        let first = cache(&dir);
        first.save("k", &[1; 50_000]).await.unwrap();
        let path = close(first).await;
        let mut bytes = fs::read(&path).unwrap();
        damage(&mut bytes);
        fs::write(&path, bytes).unwrap();

        let (a, b) = (cache(&dir), cache(&dir));
        assert_eq!(tokio::try_join!(a.load("k"), b.load("k")).unwrap(), (None, None));
        a.save("k", b"new").await.unwrap();
        assert_eq!(b.load("k").await.unwrap().unwrap(), b"new");
    }
}

#[tokio::test]
async fn a_newer_file_is_refused_and_left_alone() {
    let dir = TempDir::new().unwrap();
    let newer = cache(&dir);
    run(&newer, "INSERT INTO migrations VALUES (99)").await;
    let path = close(newer).await;
    let before = fs::read(&path).unwrap();
    let error = cache(&dir).save("k", b"v").await.unwrap_err().to_string();
    assert!(error.contains("cache.db: a newer mcpool wrote it (schema 99"), "{error}");
    assert!(fs::read(&path).unwrap() == before);
}

#[tokio::test]
async fn stale_and_surplus_entries_are_pruned() {
    let dir = TempDir::new().unwrap();
    let cache = cache(&dir);
    let old = now_ms() - 40 * DAY_MS;
    run(&cache, &format!("INSERT INTO catalogs VALUES ('a', {old}, x''), ('b', {old}, x'')")).await;
    cache.load("a").await.unwrap();
    cache.save("c", b"").await.unwrap();
    assert!(cache.load("a").await.unwrap().is_some());
    assert!(cache.load("b").await.unwrap().is_none());

    let fill = format!(
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {MAX_ENTRIES})
         INSERT INTO catalogs SELECT i, {} + i, x'' FROM n",
        now_ms() - DAY_MS
    );
    run(&cache, &fill).await;
    cache.save("d", b"").await.unwrap();
    assert!(cache.load("3").await.unwrap().is_none());
    assert!(cache.load("4").await.unwrap().is_some());
}

#[tokio::test]
async fn migrations_apply_once_and_wholly() {
    let db = &mut SqliteConnection::connect("sqlite::memory:").await.unwrap();
    const FIRST: &str = "CREATE TABLE t (n); INSERT INTO t VALUES (1)";
    const SECOND: &str = "UPDATE t SET n = n + 1";
    migrate(db, &[FIRST]).await.unwrap();
    assert!(migrate(db, &[FIRST, SECOND, "nonsense"]).await.is_err());
    assert_eq!(db.query_number("SELECT n FROM t").await.unwrap(), 1);
    for _ in 0..2 {
        migrate(db, &[FIRST, SECOND]).await.unwrap();
    }
    assert_eq!(db.query_number("SELECT n FROM t").await.unwrap(), 2);
}
