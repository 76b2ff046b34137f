//! Tests of the store. They run on SQLite, or on the Postgres server whose URL is in
//! `MCPOOL_TEST_POSTGRES`.

mod encryption;
mod nodes;
#[cfg(feature = "postgres")]
mod postgres;
mod scratch;
mod tables;

use std::collections::BTreeSet;
use std::fs;
use std::time::Duration;

use tempfile::TempDir;
use tokio::time::timeout;

use self::scratch::{KEY, OTHER_KEY, ScratchDb};
use super::*;
use crate::backend::sql::sql;
use crate::system::{now_ms, random};
use crate::tables::api_keys::StoredKey;
use crate::tables::approvals::{ApprovalDecision, StoredApproval};
use crate::tables::audit::{AuditCursor, Retention};
use crate::tables::changes::{KEPT_ENTRIES, log_change};
use crate::tables::conversations::Conversation;
use crate::tables::nodes::StoredNode;
use crate::tables::sessions::StoredSession;
use crate::tables::{COPIED_TABLES, Page};

const ALL: Page = Page { after: "", limit: 1000 };
const FOR_EVER: Retention = Retention { age: Duration::MAX, bytes: u64::MAX };
/// A timeout that only a hang reaches.
const HANG_TIMEOUT: Duration = Duration::from_secs(120);
const NEVER: Duration = Duration::from_secs(3600);

/// Runs `work` on six separately opened stores at once, as six processes would.
async fn race<T: Send + 'static, E: fmt::Debug + Send + 'static, F>(
    db: &ScratchDb,
    work: impl Fn(Store) -> F,
) -> Vec<T>
where
    F: Future<Output = std::result::Result<T, E>> + Send + 'static,
{
    let racers: tokio::task::JoinSet<_> = (0..6).map(|_| work(db.open())).collect();
    racers.join_all().await.into_iter().map(|outcome| outcome.unwrap()).collect()
}

fn count_true(outcomes: Vec<bool>) -> usize {
    outcomes.into_iter().filter(|it| *it).count()
}

fn approval(id: &str) -> StoredApproval {
    let (id, agent, request) = (id.to_owned(), "shop".to_owned(), "hunter2".to_owned());
    StoredApproval { id, agent, expires_at: i64::MAX, request }
}

fn approved() -> ApprovalDecision {
    ApprovalDecision { is_approved: true, approver: "ada".to_owned(), note: None }
}

fn session(id: &str, agent: &str) -> StoredSession {
    let (id, agent, settings) = (id.to_owned(), agent.to_owned(), Some("hunter2".to_owned()));
    StoredSession { id, agent, user: None, settings, created_at: 1, expires_at: None }
}

fn key(id: &str, agent: &str) -> StoredKey {
    let (id, agent, user) = (id.to_owned(), agent.to_owned(), Some("42".to_owned()));
    StoredKey {
        id,
        name: None,
        agent,
        user,
        created_at: 1,
        expires_at: None,
        revoked_at: None,
        role: None,
        groups: None,
    }
}

async fn read_error(store: &Store) -> String {
    store.agents().get("shop").await.err().expect("the read should fail").to_string()
}

#[tokio::test]
async fn reading_creates_nothing() {
    let dir = TempDir::new().unwrap();
    let store = Store::at(dir.path().join("store.db"), &Home::at(dir.path()));
    assert!(store.agents().list(ALL).await.unwrap().is_empty());
    assert!(!store.api_keys().revoke("none").await.unwrap());
    assert_eq!(store.change_log().latest().await.unwrap(), 0);
    assert_eq!(store.rotate_key().await.unwrap(), 0);
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 0);
}

#[tokio::test]
async fn processes_that_start_together_migrate_once() {
    let db = ScratchDb::new().await;
    race(&db, |store| async move { store.0.write(log_change("topic", "id")).await.map(drop) })
        .await;
    let store = db.open();
    assert_eq!(store.0.read(sql("SELECT version FROM migrations")).await.unwrap().len(), 2);
    assert_eq!(store.change_log().since(0).await.unwrap().list.unwrap().len(), 6);
}

#[tokio::test]
async fn a_failed_or_abandoned_write_leaves_no_transaction_open() {
    let db = ScratchDb::new().await;
    let store = db.open();
    let failing = log_change("topic", "id").into_iter().chain([sql("DELETE FROM nowhere")]);
    assert!(store.0.write(failing).await.is_err());
    assert_eq!(store.change_log().latest().await.unwrap(), 0);
    tokio::select! {
        biased;
        _ = store.agents().put("dropped", "{}", None) => {}
        () = async {} => {}
    }
    assert!(store.agents().put("shop", "{}", None).await.unwrap().is_some());
}

#[tokio::test]
async fn a_newer_schema_is_refused() {
    let db = ScratchDb::new().await;
    db.open().0.write([sql("INSERT INTO migrations VALUES (99)")]).await.unwrap();
    assert!(read_error(&db.open()).await.contains("a newer mcpool wrote it (schema 99"));
}

#[tokio::test]
async fn damage_is_reported_and_left_as_it_is() {
    let db = ScratchDb::sqlite();
    let (path, junk) = (db.file(), "not a database ".repeat(500));
    fs::write(&path, &junk).unwrap();
    let store = db.open();
    let error = read_error(&store).await;
    assert!(error.contains("store.db: it is damaged") && error.contains("restore"), "{error}");
    assert!(store.agents().put("shop", "{}", None).await.is_err());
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

#[cfg(not(feature = "postgres"))]
#[test]
fn a_postgres_url_names_the_missing_feature() {
    let error = Store::postgres("postgres://me:hush@host/db", KEY).unwrap_err().to_string();
    assert!(error.contains("feature `postgres`") && !error.contains("hush"), "{error}");
}
