use std::fs;

use tempfile::TempDir;

use super::changes::{KEPT, announce};
use super::*;

const ALL: Page = Page { after: "", limit: 1000 };

/// Another process's view of the store in this folder.
fn store_in(dir: &TempDir) -> Store {
    let home = Home::at(dir.path());
    Store::at(home.store_file(), &home)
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
    let store = store_in(&dir);
    assert!(store.agents(ALL).await.unwrap().is_empty());
    assert!(!store.revoke_key("none").await.unwrap());
    assert_eq!(store.latest_change().await.unwrap(), 0);
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 0);
}

#[tokio::test]
async fn of_racing_writers_one_wins() {
    let dir = TempDir::new().unwrap();
    let mut racers = tokio::task::JoinSet::new();
    for store in (0..6).map(|_| store_in(&dir)) {
        racers.spawn(async move { store.put_agent("shop", "{}", None).await.unwrap() });
    }
    let winners: Vec<_> = racers.join_all().await.into_iter().flatten().collect();
    assert_eq!(winners.len(), 1);

    let (store, revision) = (store_in(&dir), Some(winners[0].revision));
    assert!(store.put_agent("shop", "second", revision).await.unwrap().is_some());
    assert!(store.put_agent("shop", "stale", revision).await.unwrap().is_none());
    assert_eq!(store.agent("shop").await.unwrap().unwrap().spec, "second");
    assert_eq!(store.changes_since(0).await.unwrap().list.unwrap().len(), 2);
}

#[tokio::test]
async fn deleting_an_agent_ends_its_sessions_and_keys_alone() {
    let store = Store::in_memory();
    for agent in ["a", "b"] {
        store.put_agent(agent, "{}", None).await.unwrap();
        assert!(store.add_session(&session(agent, agent), agent, true).await.unwrap());
        assert!(store.add_key(&key(agent, agent), agent, true).await.unwrap());
    }
    assert!(store.delete_agent("a").await.unwrap());
    assert!(store.sessions(None, ALL).await.unwrap() == [session("b", "b")]);
    assert_eq!(store.key_with_token("a").await.unwrap(), None);
    assert_eq!(store.key_with_token("b").await.unwrap(), Some(key("b", "b")));
    assert_eq!(store.keys(Some("a"), ALL).await.unwrap().len(), 1);
    assert!(!store.add_session(&session("late", "a"), "late", true).await.unwrap());
}

#[tokio::test]
async fn expired_credentials_are_not_found() {
    let (store, expires_at) = (Store::in_memory(), Some(now_ms() - 1));
    store.add_key(&StoredKey { expires_at, ..key("k", "a") }, "hash", false).await.unwrap();
    let old = StoredSession { expires_at, ..session("s", "a") };
    store.add_session(&old, "hash", false).await.unwrap();
    assert_eq!(store.key_with_token("hash").await.unwrap(), None);
    assert!(store.session_with_token("hash").await.unwrap().is_none());
}

#[tokio::test]
async fn a_reader_that_fell_behind_is_told() {
    let store = Store::in_memory();
    store.write((0..=KEPT).flat_map(|_| announce("topic", "id"))).await.unwrap();
    assert!(store.changes_since(0).await.unwrap().list.is_none());
    let changes = store.changes_since(1).await.unwrap();
    assert_eq!((changes.latest, changes.list.unwrap().len() as i64), (KEPT + 1, KEPT));
}

#[tokio::test]
async fn a_failed_or_abandoned_write_leaves_no_transaction_open() {
    let store = Store::in_memory();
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
async fn secrets_open_only_with_their_key_and_in_their_row() {
    let dir = TempDir::new().unwrap();
    let store = store_in(&dir);
    store.put_agent("other", "hunter2", None).await.unwrap();
    store.add_session(&session("s", "other"), "hash", true).await.unwrap();
    for file in ["store.db", "store.db-wal"] {
        let bytes = fs::read(dir.path().join(file)).unwrap();
        assert!(!bytes.windows(7).any(|window| window == b"hunter2"));
    }
    store.write([sql("UPDATE agents SET id = 'shop'")]).await.unwrap();
    assert!(refusal(&store).await.contains("were altered"));
    fs::remove_file(dir.path().join("secret-key")).unwrap();
    assert!(refusal(&store_in(&dir)).await.contains("MCPOOL_SECRET_KEY"));
}

#[tokio::test]
async fn a_newer_schema_is_refused() {
    let dir = TempDir::new().unwrap();
    store_in(&dir).write([sql("INSERT INTO migrations VALUES (99)")]).await.unwrap();
    assert!(refusal(&store_in(&dir)).await.contains("a newer mcpool wrote it (schema 99"));
}

#[tokio::test]
async fn damage_is_reported_and_left_as_it_is() {
    let dir = TempDir::new().unwrap();
    let (path, junk) = (dir.path().join("store.db"), "not a database ".repeat(500));
    fs::write(&path, &junk).unwrap();
    let store = store_in(&dir);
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
