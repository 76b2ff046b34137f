use super::*;

async fn joined(store: &Store, id: &str) -> Result<StoredNode> {
    store.beat(id, "http://127.0.0.1:1").await?;
    Ok(store.nodes().await?.into_iter().find(|node| node.id == id).unwrap())
}

#[tokio::test]
async fn nodes_that_claim_together_agree_on_one_owner() {
    let (db, chat) = (Scratch::new().await, Conversation::new("shop", "chat"));
    let owners = race(&db, |store| {
        let chat = chat.clone();
        async move {
            let node = joined(&store, &hex::encode(random::<8>()?)).await?;
            store.claim(&chat, node.term, i64::MAX).await
        }
    });
    assert_eq!(BTreeSet::from_iter(owners.await).len(), 1);
}

#[tokio::test]
async fn a_node_that_was_removed_comes_back_owning_nothing() {
    let db = Scratch::new().await;
    let (store, chat) = (db.open(), Conversation::new("shop", "chat"));
    let (a, b) = (joined(&store, "a").await.unwrap(), joined(&store, "b").await.unwrap());
    store.claim(&chat, a.term, i64::MAX).await.unwrap();

    let later = joined(&store, "a").await.unwrap();
    store.remove_node("a", a.beat).await.unwrap();
    assert_eq!(store.claim(&chat, b.term, i64::MAX).await.unwrap(), a.term, "it had beaten since");

    store.remove_node("a", later.beat).await.unwrap();
    joined(&store, "a").await.unwrap();
    assert_eq!(store.claim(&chat, b.term, i64::MAX).await.unwrap(), b.term);
}

#[tokio::test]
async fn an_ended_conversation_stays_ended_and_only_a_long_expired_one_loses_its_labels() {
    let db = Scratch::new().await;
    let (store, named) = (db.open(), |id: &str| Conversation::new("shop", id));
    store.end_conversation(&named("7"), i64::MAX).await.unwrap();
    let many = (0..600).map(|number| named(&(number % 300).to_string())).collect();
    assert_eq!(store.renew_conversations(many, i64::MAX).await.unwrap(), [named("7")]);
    for (id, until) in [("old", 0), ("recent", now_ms() - 1)] {
        store.renew_conversations(vec![named(id)], until).await.unwrap();
        store.save_marks("shop", &format!("connection/{id}"), "{}").await.unwrap();
    }
    store.prune_conversations().await.unwrap();
    for (id, state) in
        [("7", Some(false)), ("299", Some(true)), ("recent", Some(false)), ("old", None)]
    {
        assert_eq!(store.goes_on(&named(id)).await.unwrap(), state, "{id}");
    }
    assert!(store.marks("shop", "connection/old").await.unwrap().is_none());
    assert!(store.marks("shop", "connection/recent").await.unwrap().is_some());
}
