//! What each table keeps.

use mcpool::{PinKey, PinStore, TokenStore};

use super::*;

#[tokio::test]
async fn of_racing_writers_one_wins() {
    let db = Scratch::new().await;
    let winners = race(&db, |store| async move { store.put_agent("shop", "{}", None).await });
    let winners: Vec<_> = winners.await.into_iter().flatten().collect();
    assert_eq!(winners.len(), 1);

    let (store, revision) = (db.open(), Some(winners[0].revision));
    assert!(store.put_agent("shop", "second", revision).await.unwrap().is_some());
    assert!(store.put_agent("shop", "stale", revision).await.unwrap().is_none());
    assert_eq!(store.agent("shop").await.unwrap().unwrap().spec, "second");
    assert_eq!(store.changes_since(0).await.unwrap().list.unwrap().len(), 2);
}

#[tokio::test]
async fn deleting_an_agent_ends_its_sessions_and_keys_alone() {
    let db = Scratch::new().await;
    let store = db.open();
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

    assert!(store.revoke_key("b").await.unwrap());
    assert_eq!(store.key_with_token("b").await.unwrap(), None);
    assert_eq!(store.delete_session("b").await.unwrap().as_deref(), Some("b"));
    assert!(store.sessions(Some("b"), ALL).await.unwrap().is_empty());
}

#[tokio::test]
async fn no_session_outlives_an_agent_that_is_deleted_as_it_is_made() {
    let db = Scratch::new().await;
    let (one, other) = (db.open(), db.open());
    for id in (0..20).map(|round| round.to_string()) {
        one.put_agent("shop", "{}", None).await.unwrap();
        let new = session(&id, "shop");
        let both = tokio::try_join!(one.add_session(&new, &id, true), other.delete_agent("shop"));
        assert!(both.unwrap().1);
        assert!(one.sessions(None, ALL).await.unwrap().is_empty());
    }
}

#[tokio::test]
async fn expired_credentials_are_not_found() {
    let (db, expires_at) = (Scratch::new().await, Some(now_ms() - 1));
    let store = db.open();
    store.add_key(&StoredKey { expires_at, ..key("k", "a") }, "hash", false).await.unwrap();
    store.save_marks("a", "session/s", "{}").await.unwrap();
    let old = StoredSession { expires_at, ..session("s", "a") };
    store.add_session(&old, "hash", false).await.unwrap();
    assert_eq!(store.key_with_token("hash").await.unwrap(), None);
    assert!(store.session_with_token("hash").await.unwrap().is_none());
    assert_eq!(store.marks("a", "session/s").await.unwrap(), None);
}

#[tokio::test]
async fn any_text_is_kept_and_pages_follow_its_bytes() {
    let db = Scratch::new().await;
    let store = db.open();
    let mut ids =
        ["a", "B", "_", "a-b", "ab", "é", "z", "a\0", "a\x01", "a\x01\x02", "a\x02", "'; --"];
    for id in ids {
        let named = StoredKey { name: Some(id.to_owned()), ..key(id, id) };
        store.add_key(&named, id, false).await.unwrap();
        assert_eq!(store.key(id).await.unwrap(), Some(named));
    }
    ids.sort_unstable();
    for (after, id) in [""].iter().chain(&ids).zip(ids) {
        assert_eq!(store.keys(None, Page { after, limit: 1 }).await.unwrap()[0].id, id);
    }
}

#[tokio::test]
async fn marks_are_kept_for_each_holder_however_long_its_name() {
    let db = Scratch::new().await;
    let (store, long) = (db.open(), hex::encode(random::<8000>().unwrap()));
    for (agent, holder) in [("a", "one"), ("a", &long), ("b", "one")] {
        store.save_marks(agent, holder, "first").await.unwrap();
        store.save_marks(agent, holder, agent).await.unwrap();
    }
    store.remove_marks("a", Some("one")).await.unwrap();
    assert_eq!(store.marks("a", "one").await.unwrap(), None);
    assert_eq!(store.marks("a", &long).await.unwrap().as_deref(), Some("a"));
    store.remove_marks("a", None).await.unwrap();
    assert_eq!(store.marks("a", &long).await.unwrap(), None);
    assert_eq!(store.marks("b", "one").await.unwrap().as_deref(), Some("b"));
}

#[tokio::test]
async fn an_approval_is_decided_once_and_consumed_once() {
    let db = Scratch::new().await;
    let store = db.open();
    store.add_approval(&approval("x"), "owner", 0).await.unwrap();
    assert_eq!(store.pending_approvals(None, ALL).await.unwrap(), [], "its owner is gone");
    store.renew_approvals("owner", i64::MAX).await.unwrap();
    assert_eq!(store.pending_approvals(Some("shop"), ALL).await.unwrap(), [approval("x")]);

    let decided = race(&db, |store| async move { store.decide_approval("x", &yes()).await }).await;
    assert_eq!(trues(decided), 1);
    assert_eq!(store.ruling("x").await.unwrap(), Some(yes()));
    assert_eq!(trues(race(&db, |store| async move { store.remove_approval("x").await }).await), 1);
}

#[tokio::test]
async fn a_token_has_one_renewer_and_one_taker() {
    let db = Scratch::new().await;
    let (store, hour) = (db.open(), Duration::from_secs(3600));
    assert!(store.lock("a/t", "gone", Duration::ZERO).await.unwrap());
    let locked = race(&db, |store| async move { store.lock("a/t", "one", hour).await }).await;
    assert_eq!(trues(locked), 1);
    store.unlock("a/t", "gone").await.unwrap();
    assert!(!store.lock("a/t", "late", hour).await.unwrap());
    store.unlock("a/t", "one").await.unwrap();
    assert!(store.lock("a/t", "late", hour).await.unwrap());

    for (life, found) in [(Some(Duration::ZERO), None), (Some(hour), Some("hunter2"))] {
        TokenStore::save(&store, "a/t", "hunter2", life).await.unwrap();
        assert_eq!(TokenStore::load(&db.open(), "a/t").await.unwrap().as_deref(), found);
    }
    assert_eq!(trues(race(&db, |store| async move { store.delete("a/t").await }).await), 1);
}

#[tokio::test]
async fn a_pin_is_replaced_only_by_who_read_it() {
    let db = Scratch::new().await;
    let (store, key) = (db.open(), PinKey::new("shop", "git"));
    let first = PinStore::save(&store, &key, None, "one").await.unwrap();
    assert_eq!(PinStore::save(&store, &key, None, "rival").await.unwrap(), None);
    let second = PinStore::save(&store, &key, first, "two").await.unwrap().unwrap();
    assert_eq!(PinStore::save(&store, &key, first, "stale").await.unwrap(), None);
    assert_eq!(PinStore::load(&store, &key).await.unwrap(), Some((second, "two".to_owned())));
    assert_eq!(store.revision(&key).await.unwrap(), Some(second));
    assert_eq!(PinStore::keys(&store).await.unwrap(), [key]);
}

#[tokio::test]
async fn audit_batches_are_numbered_without_gaps_and_kept_once_within_their_limits() {
    let db = Scratch::new().await;
    let store = db.open();
    let numbers = async |walk| {
        Vec::from_iter(store.audit_batches(walk, 100).await.unwrap().iter().map(|it| it.number))
    };
    let keep = Retention { bytes: 8, ..FOR_EVER };
    race(&db, |store| async move { store.add_audit_batch("same", "1234".into(), keep).await })
        .await;
    store.add_audit_batch("second", "1234".into(), FOR_EVER).await.unwrap();
    assert_eq!(numbers(Walk::Forward(0)).await, [1, 2]);
    store.add_audit_batch("third", "1234".into(), FOR_EVER).await.unwrap();
    assert_eq!(numbers(Walk::Backward(i64::MAX)).await, [3, 2]);
}

#[tokio::test]
async fn a_reader_that_fell_behind_or_ran_ahead_is_told() {
    let db = Scratch::new().await;
    let store = db.open();
    let filled = "INSERT INTO changes WITH RECURSIVE numbers (n) AS
        (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < $1) SELECT n, '', '' FROM numbers";
    let full = [filled, "UPDATE change_counter SET latest = $1"].map(|it| sql(it).bind(KEPT));
    store.write(full.into_iter().chain(announce("topic", "id"))).await.unwrap();
    assert!(store.changes_since(0).await.unwrap().list.is_none());
    let changes = store.changes_since(1).await.unwrap();
    assert_eq!((changes.latest, changes.list.unwrap().len() as i64), (KEPT + 1, KEPT));

    // As after a backup has been restored.
    let changes = store.changes_since(KEPT + 9).await.unwrap();
    assert_eq!((changes.latest, changes.list), (KEPT + 1, None));
}

#[tokio::test]
async fn a_write_wakes_those_who_watch_for_it_alone() {
    let db = Scratch::new().await;
    let store = db.open();
    store.add_approval(&approval("x"), "owner", i64::MAX).await.unwrap();
    let (mut own, mut other) = (store.watch_ruling("x"), store.watch_ruling("y"));
    store.decide_approval("x", &yes()).await.unwrap();
    timeout(PATIENCE, own.wait(NEVER)).await.unwrap();
    assert!(timeout(Duration::from_millis(50), other.wait(NEVER)).await.is_err());
}
