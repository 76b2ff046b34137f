//! What each table keeps.

use mcpool::{PinKey, PinStore, TokenStore};

use super::*;
use crate::tables::approvals::ApprovalState;

#[tokio::test]
async fn of_racing_writers_one_wins() {
    let db = ScratchDb::new().await;
    let winners = race(&db, |store| async move { store.agents().put("shop", "{}", None).await });
    let winners: Vec<_> = winners.await.into_iter().flatten().collect();
    assert_eq!(winners.len(), 1);

    let (store, revision) = (db.open(), Some(winners[0].revision));
    assert!(store.agents().put("shop", "second", revision).await.unwrap().is_some());
    assert!(store.agents().put("shop", "stale", revision).await.unwrap().is_none());
    assert_eq!(store.agents().get("shop").await.unwrap().unwrap().spec, "second");
    assert_eq!(store.change_log().since(0).await.unwrap().list.unwrap().len(), 2);
}

#[tokio::test]
async fn deleting_an_agent_ends_its_sessions_and_keys_alone() {
    let db = ScratchDb::new().await;
    let store = db.open();
    for agent in ["a", "b"] {
        store.agents().put(agent, "{}", None).await.unwrap();
        assert!(store.sessions().add(&session(agent, agent), agent, true).await.unwrap());
        assert!(store.api_keys().add(&key(agent, agent), agent, true).await.unwrap());
    }
    assert!(store.agents().delete("a").await.unwrap());
    assert!(store.sessions().list(None, ALL).await.unwrap() == [session("b", "b")]);
    assert_eq!(store.api_keys().find_by_token("a").await.unwrap(), None);
    assert_eq!(store.api_keys().find_by_token("b").await.unwrap(), Some(key("b", "b")));
    assert_eq!(store.api_keys().list(Some("a"), ALL).await.unwrap().len(), 1);
    assert!(!store.sessions().add(&session("late", "a"), "late", true).await.unwrap());

    assert!(store.api_keys().revoke("b").await.unwrap());
    assert_eq!(store.api_keys().find_by_token("b").await.unwrap(), None);
    assert_eq!(store.sessions().delete("b").await.unwrap().as_deref(), Some("b"));
    assert!(store.sessions().list(Some("b"), ALL).await.unwrap().is_empty());
}

#[tokio::test]
async fn no_session_outlives_an_agent_that_is_deleted_as_it_is_made() {
    let db = ScratchDb::new().await;
    let (one, other) = (db.open(), db.open());
    for id in (0..20).map(|round| round.to_string()) {
        one.agents().put("shop", "{}", None).await.unwrap();
        let new = session(&id, "shop");
        let both =
            tokio::try_join!(one.sessions().add(&new, &id, true), other.agents().delete("shop"));
        assert!(both.unwrap().1);
        assert!(one.sessions().list(None, ALL).await.unwrap().is_empty());
    }
}

#[tokio::test]
async fn expired_credentials_are_not_found() {
    let (db, expires_at) = (ScratchDb::new().await, Some(now_ms() - 1));
    let store = db.open();
    store.api_keys().add(&StoredKey { expires_at, ..key("k", "a") }, "hash", false).await.unwrap();
    store.rule_states().save("a", "session/s", "{}").await.unwrap();
    let old = StoredSession { expires_at, ..session("s", "a") };
    store.sessions().add(&old, "hash", false).await.unwrap();
    assert_eq!(store.api_keys().find_by_token("hash").await.unwrap(), None);
    assert!(store.sessions().find_by_token("hash").await.unwrap().is_none());
    assert_eq!(store.rule_states().get("a", "session/s").await.unwrap(), None);
}

#[tokio::test]
async fn any_text_is_kept_and_pages_follow_its_bytes() {
    let db = ScratchDb::new().await;
    let store = db.open();
    let mut ids =
        ["a", "B", "_", "a-b", "ab", "é", "z", "a\0", "a\x01", "a\x01\x02", "a\x02", "'; --"];
    for id in ids {
        let named = StoredKey { name: Some(id.to_owned()), ..key(id, id) };
        store.api_keys().add(&named, id, false).await.unwrap();
        assert_eq!(store.api_keys().get(id).await.unwrap(), Some(named));
    }
    ids.sort_unstable();
    for (after, id) in [""].iter().chain(&ids).zip(ids) {
        assert_eq!(store.api_keys().list(None, Page { after, limit: 1 }).await.unwrap()[0].id, id);
    }
}

#[tokio::test]
async fn rule_state_is_kept_for_each_owner_however_long_its_name() {
    let db = ScratchDb::new().await;
    let (store, long) = (db.open(), hex::encode(random::<8000>().unwrap()));
    for (agent, owner) in [("a", "one"), ("a", &long), ("b", "one")] {
        store.rule_states().save(agent, owner, "first").await.unwrap();
        store.rule_states().save(agent, owner, agent).await.unwrap();
    }
    store.rule_states().remove("a", Some("one")).await.unwrap();
    assert_eq!(store.rule_states().get("a", "one").await.unwrap(), None);
    assert_eq!(store.rule_states().get("a", &long).await.unwrap().as_deref(), Some("a"));
    store.rule_states().remove("a", None).await.unwrap();
    assert_eq!(store.rule_states().get("a", &long).await.unwrap(), None);
    assert_eq!(store.rule_states().get("b", "one").await.unwrap().as_deref(), Some("b"));
}

#[tokio::test]
async fn an_approval_is_decided_once_and_consumed_once() {
    let db = ScratchDb::new().await;
    let store = db.open();
    store.approvals().add(&approval("x"), "owner", 0).await.unwrap();
    assert_eq!(store.approvals().pending(None, ALL).await.unwrap(), [], "its owner is gone");
    store.approvals().renew("owner", i64::MAX).await.unwrap();
    assert_eq!(store.approvals().pending(Some("shop"), ALL).await.unwrap(), [approval("x")]);

    let decided =
        race(&db, |store| async move { store.approvals().decide("x", &approved()).await }).await;
    assert_eq!(count_true(decided), 1);
    assert_eq!(
        store.approvals().state("x").await.unwrap(),
        Some(ApprovalState::Decided(approved()))
    );
    assert_eq!(
        count_true(race(&db, |store| async move { store.approvals().remove("x").await }).await),
        1
    );
}

#[tokio::test]
async fn a_token_has_one_lease_holder_and_is_deleted_once() {
    let db = ScratchDb::new().await;
    let (store, hour) = (db.open(), Duration::from_secs(3600));
    assert!(store.lock("a/t", "gone", Duration::ZERO).await.unwrap());
    let locked = race(&db, |store| async move { store.lock("a/t", "one", hour).await }).await;
    assert_eq!(count_true(locked), 1);
    store.unlock("a/t", "gone").await.unwrap();
    assert!(!store.lock("a/t", "late", hour).await.unwrap());
    store.unlock("a/t", "one").await.unwrap();
    assert!(store.lock("a/t", "late", hour).await.unwrap());

    for (ttl, found) in [(Some(Duration::ZERO), None), (Some(hour), Some("hunter2"))] {
        TokenStore::save(&store, "a/t", "hunter2", ttl).await.unwrap();
        assert_eq!(TokenStore::load(&db.open(), "a/t").await.unwrap().as_deref(), found);
    }
    assert_eq!(count_true(race(&db, |store| async move { store.delete("a/t").await }).await), 1);
}

#[tokio::test]
async fn a_pin_is_replaced_only_by_a_writer_that_read_it() {
    let db = ScratchDb::new().await;
    let (store, key) = (db.open(), PinKey::new("shop", "git"));
    let first = PinStore::save(&store, &key, None, "one").await.unwrap();
    assert_eq!(PinStore::save(&store, &key, None, "other").await.unwrap(), None);
    let second = PinStore::save(&store, &key, first, "two").await.unwrap().unwrap();
    assert_eq!(PinStore::save(&store, &key, first, "stale").await.unwrap(), None);
    assert_eq!(PinStore::load(&store, &key).await.unwrap(), Some((second, "two".to_owned())));
    assert_eq!(store.revision(&key).await.unwrap(), Some(second));
    assert_eq!(PinStore::keys(&store).await.unwrap(), [key]);
}

#[tokio::test]
async fn audit_batches_are_numbered_without_gaps_and_kept_once_within_their_limits() {
    let db = ScratchDb::new().await;
    let store = db.open();
    let numbers = async |cursor| {
        Vec::from_iter(
            store.audit_batches().list(cursor, None, 100).await.unwrap().iter().map(|it| it.number),
        )
    };
    let keep = Retention { bytes: 8, ..FOR_EVER };
    race(&db, |store| async move {
        store.audit_batches().add("same", "1234".into(), &Default::default(), keep).await
    })
    .await;
    store
        .audit_batches()
        .add("second", "1234".into(), &Default::default(), FOR_EVER)
        .await
        .unwrap();
    assert_eq!(numbers(AuditCursor::Forward(0)).await, [1, 2]);
    store.audit_batches().add("third", "1234".into(), &Default::default(), FOR_EVER).await.unwrap();
    assert_eq!(numbers(AuditCursor::Backward(i64::MAX)).await, [3, 2]);
}

#[tokio::test]
async fn a_reader_that_fell_behind_or_ran_ahead_is_told() {
    let db = ScratchDb::new().await;
    let store = db.open();
    let filled = "INSERT INTO changes WITH RECURSIVE numbers (n) AS
        (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < $1) SELECT n, '', '' FROM numbers";
    let full =
        [filled, "UPDATE change_counter SET latest = $1"].map(|it| sql(it).bind(KEPT_ENTRIES));
    store.0.write(full.into_iter().chain(log_change("topic", "id"))).await.unwrap();
    assert!(store.change_log().since(0).await.unwrap().list.is_none());
    let changes = store.change_log().since(1).await.unwrap();
    assert_eq!(
        (changes.latest, changes.list.unwrap().len() as i64),
        (KEPT_ENTRIES + 1, KEPT_ENTRIES)
    );

    // As after a backup has been restored.
    let changes = store.change_log().since(KEPT_ENTRIES + 9).await.unwrap();
    assert_eq!((changes.latest, changes.list), (KEPT_ENTRIES + 1, None));
}

#[tokio::test]
async fn a_write_wakes_those_who_watch_for_it_alone() {
    let db = ScratchDb::new().await;
    let store = db.open();
    store.approvals().add(&approval("x"), "owner", i64::MAX).await.unwrap();
    let (mut own, mut other) =
        (store.approvals().watch_decision("x"), store.approvals().watch_decision("y"));
    store.approvals().decide("x", &approved()).await.unwrap();
    timeout(HANG_TIMEOUT, own.wait(NEVER)).await.unwrap();
    assert!(timeout(Duration::from_millis(50), other.wait(NEVER)).await.is_err());
}

#[tokio::test]
async fn a_decision_is_either_acted_on_or_abandoned() {
    let db = ScratchDb::new().await;
    let store = db.open();
    let table = store.approvals();
    for id in ["taken", "left"] {
        table.add(&approval(id), "owner", 0).await.unwrap();
        assert_eq!(table.abandon(id, "other").await.unwrap(), None, "it is undecided");
        assert!(table.decide(id, &approved()).await.unwrap());
    }
    assert!(table.wait_for_client("taken").await.unwrap());
    assert_eq!(table.abandon("taken", "other").await.unwrap(), None);
    assert_eq!(table.state("taken").await.unwrap(), Some(ApprovalState::WaitsForClient));

    assert_eq!(table.abandon("left", "owner").await.unwrap(), None);
    assert_eq!(table.abandon("left", "other").await.unwrap(), Some(approval("left")));
    assert!(!table.wait_for_client("left").await.unwrap() && !table.remove("left").await.unwrap());
}
