//! Encryption, and rotation of the key.

use mcpool::{PinKey, PinStore, TokenStore};

use super::*;

#[tokio::test]
async fn secrets_decrypt_only_with_their_key_and_in_their_row() {
    let db = ScratchDb::new().await;
    let store = db.open();
    store.agents().put("other", "hunter2", None).await.unwrap();
    store.0.write([sql("UPDATE agents SET id = 'shop'")]).await.unwrap();
    assert!(read_error(&store).await.contains("were altered"));
    let stranger = db.open_with(&[OTHER_KEY]);
    assert!(read_error(&stranger).await.contains("MCPOOL_SECRET_KEY"));
    assert!(
        stranger.agents().put("new", "{}", None).await.is_err(),
        "the others could not decrypt it"
    );

    let encrypted = store.encrypt("here", "hunter2").unwrap();
    assert_eq!(db.open().decrypt("here", &encrypted).unwrap(), "hunter2");
    for (aad, text) in
        [("there", &*encrypted), ("here", &encrypted[..20]), ("here", "ééééé"), ("here", "")]
    {
        assert!(store.decrypt(aad, text).is_err(), "{aad} {text}");
    }
}

/// Puts `hunter2` in each encrypted column.
async fn fill(store: &Store) {
    store.agents().put("shop", "hunter2", None).await.unwrap();
    store.sessions().add(&session("s", "shop"), "hash", true).await.unwrap();
    store.approvals().add(&approval("x"), "owner", i64::MAX).await.unwrap();
    TokenStore::save(store, "shop/t", "hunter2", None).await.unwrap();
    PinStore::save(store, &PinKey::new("shop", "git"), None, "hunter2").await.unwrap();
}

#[tokio::test]
async fn a_file_holds_no_secret_in_the_clear() {
    let db = ScratchDb::sqlite();
    let store = db.open();
    fill(&store).await;
    for file in [db.file(), db.file().with_extension("db-wal")] {
        assert!(!fs::read(file).unwrap().windows(7).any(|window| window == b"hunter2"));
    }
}

#[tokio::test]
async fn every_encrypted_column_is_known_to_rotation_and_every_table_to_copying() {
    let db = ScratchDb::sqlite();
    let store = db.open();
    fill(&store).await;
    let names = async |query: &'static str| {
        let rows = store.0.read(sql(query)).await.unwrap();
        BTreeSet::from_iter(rows.into_iter().map(|mut row| row.text().unwrap()))
    };
    let encrypted =
        "SELECT t.name || '.' || c.name FROM sqlite_schema t, pragma_table_info(t.name) c
        WHERE t.type = 'table' AND c.name LIKE 'sealed%'";
    let known = ENCRYPTED_COLUMNS.iter().map(|it| format!("{}.{}", it.table, it.column));
    assert_eq!(names(encrypted).await, known.collect());

    let mut left = names("SELECT name FROM sqlite_schema WHERE type = 'table'").await;
    left.retain(|table| !COPIED_TABLES.contains(&&**table));
    let not_copied = "approvals audit_counter change_counter changes conversations migrations nodes \
         secret_key token_leases";
    assert_eq!(Vec::from_iter(left).join(" "), not_copied);
}

#[tokio::test]
async fn a_new_key_is_handed_out_first_and_used_by_all_after_a_rotation() {
    let db = ScratchDb::new().await;
    let (old, both) = (db.open(), db.open_with(&[OTHER_KEY, KEY]));
    fill(&old).await;
    for id in (0..120).map(|number| number.to_string()) {
        both.sessions().add(&session(&id, "shop"), &id, false).await.unwrap();
    }
    assert_eq!(old.sessions().list(None, ALL).await.unwrap().len(), 121, "still the old key");
    let (before, watcher) = (both.encrypt("here", "x").unwrap(), db.open_with(&[KEY, OTHER_KEY]));

    assert_eq!(db.open_with(&[OTHER_KEY, KEY]).rotate_key().await.unwrap(), 125);
    // This process has not yet learnt of the rotation.
    both.agents().put("late", "{}", None).await.unwrap();
    assert_eq!(both.rotate_key().await.unwrap(), 0);
    assert_eq!(both.decrypt("here", &before).unwrap(), "x");
    assert!(old.agents().put("stale", "{}", None).await.is_err());
    watcher.change_log().since(0).await.unwrap();

    let new = db.open_with(&[OTHER_KEY]);
    assert_eq!(new.decrypt("here", &watcher.encrypt("here", "x").unwrap()).unwrap(), "x");
    assert_eq!(new.agents().list(ALL).await.unwrap().len(), 2);
    assert_eq!(new.sessions().list(None, ALL).await.unwrap().len(), 121);
    assert_eq!(new.approvals().pending(None, ALL).await.unwrap(), [approval("x")]);
    assert_eq!(TokenStore::load(&new, "shop/t").await.unwrap().unwrap(), "hunter2");
    let pin = PinStore::load(&new, &PinKey::new("shop", "git")).await.unwrap();
    assert_eq!(pin.unwrap().1, "hunter2");
}

#[tokio::test]
async fn a_rotation_without_the_old_key_changes_nothing() {
    let db = ScratchDb::new().await;
    fill(&db.open()).await;
    let error = db.open_with(&[OTHER_KEY]).rotate_key().await.unwrap_err().to_string();
    assert!(error.contains("NEW,OLD"), "{error}");
    assert!(db.open().agents().put("more", "{}", None).await.unwrap().is_some());
}

#[tokio::test]
async fn a_file_takes_another_key_while_nothing_is_encrypted_in_it() {
    let db = ScratchDb::sqlite();
    db.open().agents().put("shop", "{}", None).await.unwrap();
    db.open().agents().delete("shop").await.unwrap();
    assert!(db.open_with(&[OTHER_KEY]).agents().put("shop", "{}", None).await.unwrap().is_some());
    assert!(read_error(&db.open()).await.contains("MCPOOL_SECRET_KEY"));
}
