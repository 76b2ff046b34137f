//! `mcpool keys`.

use super::*;

async fn create(home: &Home, args: &[&str]) -> Credential {
    Credential::new(&home.run(&[&["keys", "create", "--json"], args].concat()).await.json(), "/mcp")
}

#[tokio::test]
async fn the_first_key_turns_on_authentication_and_revocation_is_immediate() {
    let server = Server::http(Script::modern());
    let gateway = serve(json!({"agents": {"shop": with_server(&server, json!({}))}})).await;
    let (home, anonymous_status) =
        (gateway.home(), async || initialize_request(&gateway, "/mcp").send().await.status);
    assert_eq!(anonymous_status().await, 200);

    let key = create(home, &["--agent", "shop", "--user", "ann", "--name", "laptop"]).await;
    assert_eq!(anonymous_status().await, 401);
    key.client(&gateway, Era::Modern).await.echo("s__echo", "a").await;
    let secret = key.token.rsplit('_').next().unwrap();
    assert!(!format!("{:?}", server.ledger().events()).contains(secret));
    let listed = home.run(&["keys", "list"]).await.stdout;
    assert!(listed.contains(&key.id) && listed.contains("laptop") && !listed.contains(secret));
    let stored =
        ["store.db", "store.db-wal"].map(|file| std::fs::read(home.path().join(file)).unwrap());
    assert!(!String::from_utf8_lossy(&stored.concat()).contains(secret));

    let (_, stream) = open_listening_stream(&gateway, &key).await;
    assert_eq!(home.run(&["keys", "revoke", &key.id]).await.code, Some(0));
    assert_eq!([key.initialize_status(&gateway).await, anonymous_status().await], [401, 401]);
    wait_for_end(stream).await;
    assert_mentions(&home.run(&["keys"]).await.stdout, "revoked");
    assert_eq!(initialize_request(&home.serve().await, "/mcp").send().await.status, 401);
}

#[tokio::test]
async fn wrong_usage_is_explained() {
    let home = home(json!({}));
    let cases: [(&[&str], &str); 3] = [
        (&["keys", "create", "--agent", "absent"], "no agent \"absent\""),
        (&["keys", "create", "--expires-in", "soon"], "90d"),
        (&["keys", "revoke", "key_0"], "mcpool keys list"),
    ];
    for (args, mention) in cases {
        let output = home.run(args).await;
        assert_eq!(output.code, Some(2), "{output:?}");
        assert_mentions(&output.stderr, mention);
    }
}

#[tokio::test]
async fn the_network_is_served_only_with_credentials() {
    let home = home(json!({}));
    let refused = home.run(&["serve", "--listen", "0.0.0.0:0"]).await;
    assert_eq!(refused.code, Some(2));
    assert_mentions(&refused.stderr, "mcpool keys create");

    let key = create(&home, &[]).await;
    let gateway = home.serve_with(&["--listen", "0.0.0.0:0"]).await;
    assert_eq!(key.initialize_status(&gateway).await, 200);
    assert_eq!(initialize_request(&gateway, "/mcp").send().await.status, 401);
    assert_eq!(home.run(&["status"]).await.code, Some(0));
}
