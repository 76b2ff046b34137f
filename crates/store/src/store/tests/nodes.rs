use super::*;

async fn joined(store: &Store, id: &str) -> Result<StoredNode> {
    store.nodes().heartbeat(id, "http://127.0.0.1:1").await?;
    Ok(store.nodes().list().await?.into_iter().find(|node| node.id == id).unwrap())
}

#[tokio::test]
async fn nodes_that_claim_together_agree_on_one_owner() {
    let (db, chat) = (ScratchDb::new().await, Conversation::new("shop", "chat"));
    let owners = race(&db, |store| {
        let chat = chat.clone();
        async move {
            let node = joined(&store, &hex::encode(random::<8>()?)).await?;
            store.conversations().claim(&chat, node.term, i64::MAX).await
        }
    });
    assert_eq!(BTreeSet::from_iter(owners.await).len(), 1);
}

#[tokio::test]
async fn a_node_that_was_removed_comes_back_owning_nothing() {
    let db = ScratchDb::new().await;
    let (store, chat) = (db.open(), Conversation::new("shop", "chat"));
    let (a, b) = (joined(&store, "a").await.unwrap(), joined(&store, "b").await.unwrap());
    store.conversations().claim(&chat, a.term, i64::MAX).await.unwrap();

    let later = joined(&store, "a").await.unwrap();
    store.nodes().remove("a", a.beat).await.unwrap();
    assert_eq!(
        store.conversations().claim(&chat, b.term, i64::MAX).await.unwrap(),
        a.term,
        "it had beaten since"
    );

    store.nodes().remove("a", later.beat).await.unwrap();
    joined(&store, "a").await.unwrap();
    assert_eq!(store.conversations().claim(&chat, b.term, i64::MAX).await.unwrap(), b.term);
}

#[tokio::test]
async fn an_ended_conversation_stays_ended_and_only_a_long_expired_one_loses_its_labels() {
    let db = ScratchDb::new().await;
    let (store, named) = (db.open(), |id: &str| Conversation::new("shop", id));
    store.conversations().end(&named("7"), i64::MAX).await.unwrap();
    let many = (0..600).map(|number| named(&(number % 300).to_string())).collect();
    assert_eq!(store.conversations().renew(many, i64::MAX).await.unwrap(), [named("7")]);
    for (id, until) in [("old", 0), ("recent", now_ms() - 1)] {
        store.conversations().renew(vec![named(id)], until).await.unwrap();
        store.rule_states().save("shop", &format!("connection/{id}"), "{}").await.unwrap();
    }
    store.conversations().prune().await.unwrap();
    for (id, state) in
        [("7", Some(false)), ("299", Some(true)), ("recent", Some(false)), ("old", None)]
    {
        assert_eq!(store.conversations().is_active(&named(id)).await.unwrap(), state, "{id}");
    }
    assert!(store.rule_states().get("shop", "connection/old").await.unwrap().is_none());
    assert!(store.rule_states().get("shop", "connection/recent").await.unwrap().is_some());
}
