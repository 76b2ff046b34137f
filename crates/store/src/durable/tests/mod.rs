//! These run on SQLite, or on the Postgres server whose URL is in `MCPOOL_TEST_POSTGRES`.

mod nodes;
mod scratch;
mod secrets;
mod server;
mod tables;

use std::collections::BTreeSet;
use std::fs;
use std::time::Duration;

use tempfile::TempDir;
use tokio::time::timeout;

use self::scratch::{KEY, OTHER_KEY, Scratch};
use super::changes::{KEPT, announce};
use super::secrets::SEALED;
use super::*;

const ALL: Page = Page { after: "", limit: 1000 };
const FOR_EVER: Retention = Retention { age: Duration::MAX, bytes: u64::MAX };
/// It only ends a hang.
const PATIENCE: Duration = Duration::from_secs(120);
const NEVER: Duration = Duration::from_secs(3600);

/// Has six processes do the same at once.
async fn race<T: Send + 'static, E: fmt::Debug + Send + 'static, F>(
    db: &Scratch,
    work: impl Fn(Store) -> F,
) -> Vec<T>
where
    F: Future<Output = std::result::Result<T, E>> + Send + 'static,
{
    let racers: tokio::task::JoinSet<_> = (0..6).map(|_| work(db.open())).collect();
    racers.join_all().await.into_iter().map(|outcome| outcome.unwrap()).collect()
}

fn trues(outcomes: Vec<bool>) -> usize {
    outcomes.into_iter().filter(|it| *it).count()
}

fn approval(id: &str) -> StoredApproval {
    let (id, agent, request) = (id.to_owned(), "shop".to_owned(), "hunter2".to_owned());
    StoredApproval { id, agent, expires_at: i64::MAX, request }
}

fn yes() -> Ruling {
    Ruling { is_approved: true, approver: "ada".to_owned(), note: None }
}

fn session(id: &str, agent: &str) -> StoredSession {
    let (id, agent, settings) = (id.to_owned(), agent.to_owned(), Some("hunter2".to_owned()));
    StoredSession { id, agent, user: None, settings, created_at: 1, expires_at: None }
}

fn key(id: &str, agent: &str) -> StoredKey {
    let (id, agent, user) = (id.to_owned(), agent.to_owned(), Some("42".to_owned()));
    StoredKey { id, name: None, agent, user, created_at: 1, expires_at: None, revoked_at: None }
}

async fn refusal(store: &Store) -> String {
    store.agent("shop").await.err().expect("the read should fail").to_string()
}

#[tokio::test]
async fn reading_creates_nothing() {
    let dir = TempDir::new().unwrap();
    let store = Store::at(dir.path().join("store.db"), &Home::at(dir.path()));
    assert!(store.agents(ALL).await.unwrap().is_empty());
    assert!(!store.revoke_key("none").await.unwrap());
    assert_eq!(store.latest_change().await.unwrap(), 0);
    assert_eq!(store.rotate_key().await.unwrap(), 0);
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 0);
}

#[tokio::test]
async fn processes_that_start_together_migrate_once() {
    let db = Scratch::new().await;
    race(&db, |store| async move { store.write(announce("topic", "id")).await.map(drop) }).await;
    let store = db.open();
    assert_eq!(store.read(sql("SELECT version FROM migrations")).await.unwrap().len(), 1);
    assert_eq!(store.changes_since(0).await.unwrap().list.unwrap().len(), 6);
}

#[tokio::test]
async fn a_failed_or_abandoned_write_leaves_no_transaction_open() {
    let db = Scratch::new().await;
    let store = db.open();
    let failing = announce("topic", "id").into_iter().chain([sql("DELETE FROM nowhere")]);
    assert!(store.write(failing).await.is_err());
    assert_eq!(store.latest_change().await.unwrap(), 0);
    tokio::select! {
        biased;
        _ = store.put_agent("dropped", "{}", None) => {}
        () = async {} => {}
    }
    assert!(store.put_agent("shop", "{}", None).await.unwrap().is_some());
}

#[tokio::test]
async fn a_newer_schema_is_refused() {
    let db = Scratch::new().await;
    db.open().write([sql("INSERT INTO migrations VALUES (99)")]).await.unwrap();
    assert!(refusal(&db.open()).await.contains("a newer mcpool wrote it (schema 99"));
}

#[tokio::test]
async fn damage_is_reported_and_left_as_it_is() {
    let db = Scratch::sqlite();
    let (path, junk) = (db.file(), "not a database ".repeat(500));
    fs::write(&path, &junk).unwrap();
    let store = db.open();
    let refusal = refusal(&store).await;
    assert!(
        refusal.contains("store.db: it is damaged") && refusal.contains("restore"),
        "{refusal}"
    );
    assert!(store.put_agent("shop", "{}", None).await.is_err());
    assert_eq!(fs::read_to_string(path).unwrap(), junk);
}

#[test]
fn only_plain_sqlite_urls_name_a_file() {
    let absolute = std::path::absolute("data/s.db").ok();
    assert_eq!(sqlite_path("sqlite://data/s.db"), absolute);
    assert_eq!(sqlite_path("sqlite:data/s.db"), absolute);
    for url in ["", "sqlite:", "s.db", "sqlite::memory:", "sqlite:s.db?mode=ro", "mysql://h/db"] {
        assert_eq!(sqlite_path(url), None, "{url}");
    }
}
