//! Sealing, and changing the key.

use mcpool::{PinKey, PinStore, TokenStore};

use super::*;

#[tokio::test]
async fn secrets_open_only_with_their_key_and_in_their_row() {
    let db = Scratch::new().await;
    let store = db.open();
    store.put_agent("other", "hunter2", None).await.unwrap();
    store.write([sql("UPDATE agents SET id = 'shop'")]).await.unwrap();
    assert!(refusal(&store).await.contains("were altered"));
    let stranger = db.open_with(&[OTHER_KEY]);
    assert!(refusal(&stranger).await.contains("MCPOOL_SECRET_KEY"));
    assert!(stranger.put_agent("new", "{}", None).await.is_err(), "the others could not open it");

    let sealed = store.seal("here", "hunter2").unwrap();
    assert_eq!(db.open().unseal("here", &sealed).unwrap(), "hunter2");
    for (place, text) in
        [("there", &*sealed), ("here", &sealed[..20]), ("here", "ééééé"), ("here", "")]
    {
        assert!(store.unseal(place, text).is_err(), "{place} {text}");
    }
}

/// Puts `hunter2` in each sealed column.
async fn fill(store: &Store) {
    store.put_agent("shop", "hunter2", None).await.unwrap();
    store.add_session(&session("s", "shop"), "hash", true).await.unwrap();
    store.add_approval(&approval("x"), "owner", i64::MAX).await.unwrap();
    TokenStore::save(store, "shop/t", "hunter2", None).await.unwrap();
    PinStore::save(store, &PinKey::new("shop", "git"), None, "hunter2").await.unwrap();
}

#[tokio::test]
async fn a_file_holds_no_secret_in_the_clear() {
    let db = Scratch::sqlite();
    let store = db.open();
    fill(&store).await;
    for file in [db.file(), db.file().with_extension("db-wal")] {
        assert!(!fs::read(file).unwrap().windows(7).any(|window| window == b"hunter2"));
    }
}

#[tokio::test]
async fn every_sealed_column_is_known_to_rotation_and_every_table_to_copying() {
    let db = Scratch::sqlite();
    let store = db.open();
    fill(&store).await;
    let names = async |query: &'static str| {
        let rows = store.read(sql(query)).await.unwrap();
        BTreeSet::from_iter(rows.into_iter().map(|mut row| row.text().unwrap()))
    };
    let sealed = "SELECT t.name || '.' || c.name FROM sqlite_schema t, pragma_table_info(t.name) c
        WHERE t.type = 'table' AND c.name LIKE 'sealed%'";
    let known = SEALED.iter().map(|it| format!("{}.{}", it.table, it.column));
    assert_eq!(names(sealed).await, known.collect());

    let mut left = names("SELECT name FROM sqlite_schema WHERE type = 'table'").await;
    left.retain(|table| !copy::TABLES.contains(&&**table));
    let not_copied = "approvals audit_counter change_counter changes conversations migrations nodes \
         secret_key token_leases";
    assert_eq!(Vec::from_iter(left).join(" "), not_copied);
}

#[tokio::test]
async fn a_new_key_is_handed_out_first_and_used_by_all_after_a_rotation() {
    let db = Scratch::new().await;
    let (old, both) = (db.open(), db.open_with(&[OTHER_KEY, KEY]));
    fill(&old).await;
    for id in (0..120).map(|number| number.to_string()) {
        both.add_session(&session(&id, "shop"), &id, false).await.unwrap();
    }
    assert_eq!(old.sessions(None, ALL).await.unwrap().len(), 121, "still the old key");
    let (before, watcher) = (both.seal("here", "x").unwrap(), db.open_with(&[KEY, OTHER_KEY]));

    assert_eq!(db.open_with(&[OTHER_KEY, KEY]).rotate_key().await.unwrap(), 125);
    // It has not heard of the rotation.
    both.put_agent("late", "{}", None).await.unwrap();
    assert_eq!(both.rotate_key().await.unwrap(), 0);
    assert_eq!(both.unseal("here", &before).unwrap(), "x");
    assert!(old.put_agent("stale", "{}", None).await.is_err());
    watcher.changes_since(0).await.unwrap();

    let new = db.open_with(&[OTHER_KEY]);
    assert_eq!(new.unseal("here", &watcher.seal("here", "x").unwrap()).unwrap(), "x");
    assert_eq!(new.agents(ALL).await.unwrap().len(), 2);
    assert_eq!(new.sessions(None, ALL).await.unwrap().len(), 121);
    assert_eq!(new.pending_approvals(None, ALL).await.unwrap(), [approval("x")]);
    assert_eq!(TokenStore::load(&new, "shop/t").await.unwrap().unwrap(), "hunter2");
    let pin = PinStore::load(&new, &PinKey::new("shop", "git")).await.unwrap();
    assert_eq!(pin.unwrap().1, "hunter2");
}

#[tokio::test]
async fn a_rotation_without_the_old_key_changes_nothing() {
    let db = Scratch::new().await;
    fill(&db.open()).await;
    let refusal = db.open_with(&[OTHER_KEY]).rotate_key().await.unwrap_err().to_string();
    assert!(refusal.contains("NEW,OLD"), "{refusal}");
    assert!(db.open().put_agent("more", "{}", None).await.unwrap().is_some());
}

#[tokio::test]
async fn a_file_takes_another_key_while_nothing_is_sealed_in_it() {
    let db = Scratch::sqlite();
    db.open().put_agent("shop", "{}", None).await.unwrap();
    db.open().delete_agent("shop").await.unwrap();
    assert!(db.open_with(&[OTHER_KEY]).put_agent("shop", "{}", None).await.unwrap().is_some());
    assert!(refusal(&db.open()).await.contains("MCPOOL_SECRET_KEY"));
}
