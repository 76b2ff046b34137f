//! The admin API for agents and their servers.

use super::*;

const SHOP: &str = "/v1/agents/shop";

async fn shop(gateway: &Gateway) -> Client {
    gateway.client(ClientOptions::http(Era::Modern).of_agent("shop")).await
}

#[tokio::test]
async fn a_changed_spec_restarts_only_what_changed() {
    let (kept, changed) = (Server::stdio(Script::legacy()), Server::stdio(Script::modern()));
    let spec = |value: &str| {
        let changed = changed.entry_with(json!({"env": {"VALUE": value}}));
        json!({"mcp_servers": {"kept": kept.entry(), "changed": changed}})
    };
    let gateway = serve(json!({})).await;
    assert_eq!(gateway.admin("PUT", SHOP, spec("one")).await.0, 201);
    assert!(kept.ledger().launches().is_empty());
    let client = shop(&gateway).await;
    let before = (client.echo("kept__echo", "a").await, client.echo("changed__echo", "a").await);

    assert_eq!(gateway.admin("PUT", SHOP, spec("two")).await.0, 200);
    assert_eq!(client.echo("kept__echo", "b").await, before.0);
    assert_ne!(client.echo("changed__echo", "b").await, before.1);
    process::wait_for_exit(&[before.1]).await;
}

#[tokio::test]
async fn secrets_are_masked_encrypted_and_kept_when_the_mask_is_sent_back() {
    let (local, remote) = (Server::stdio(Script::legacy()), Server::http(Script::modern()));
    let gateway = home(json!({})).with_env("HOST_SECRET", "of-the-host").serve().await;
    let env = json!({"A": "hush-plain", "B": "${OWN}", "C": "${HOST_SECRET}"});
    let spec = json!({"secrets": {"OWN": "hush-own"}, "mcp_servers": {
        "local": local.entry_with(json!({"env": env})),
        "remote": remote.entry_with(json!({"headers": {"Authorization": "Bearer hush-header"}})),
    }});
    let answer = put_agent(&gateway, "shop", spec).await;
    let read = ok(&gateway, "GET", SHOP, NO_BODY).await;
    let servers = ok(&gateway, "GET", "/v1/agents/shop/mcp-servers", NO_BODY).await;
    assert!(!format!("{answer}{read}{servers}").contains("hush"));
    assert_eq!(read["mcp_servers"]["local"]["env"]["A"], "***");

    put_agent(&gateway, "shop", read).await;
    ok(&gateway, "PUT", "/v1/agents/shop/mcp-servers/remote", remote.entry()).await;
    let client = shop(&gateway).await;
    client.echo("local__echo", "a").await;
    client.echo("remote__echo", "a").await;
    let env = local.ledger().launches()[0].env.clone();
    assert_eq!([&env["A"], &env["B"], &env["C"]], ["hush-plain", "hush-own", "${HOST_SECRET}"]);
    let sent = remote.ledger().last("tools/call").header("authorization").map(str::to_owned);
    assert_eq!(sent.as_deref(), Some("Bearer hush-header"));
    for file in ["store.db", "store.db-wal"] {
        let bytes = std::fs::read(gateway.home().path().join(file)).unwrap();
        assert!(!String::from_utf8_lossy(&bytes).contains("hush"), "{file}");
    }

    let elsewhere = json!({"url": "http://127.0.0.1:1/mcp", "enabled": false});
    let moved = ok(&gateway, "PUT", "/v1/agents/shop/mcp-servers/remote", elsewhere).await;
    assert_eq!(moved["headers"], Value::Null);
}

#[tokio::test]
async fn servers_are_added_and_removed_one_at_a_time() {
    let (server, gateway) =
        (Server::stdio(Script::legacy().offering(["echo"])), serve(json!({})).await);
    put_agent(&gateway, "shop", json!({})).await;
    let client = gateway.client(ClientOptions::http(Era::Legacy).of_agent("shop")).await;
    client.listen(&[]).await;
    assert!(client.tools().await.is_empty());
    let (all, entry) = ("/v1/agents/shop/mcp-servers", server.entry_with(json!({"name": "s"})));
    assert_eq!(gateway.admin("POST", all, entry.clone()).await.0, 201);
    assert_eq!(gateway.admin("POST", all, entry).await.0, 409);
    client.wait_for_messages(TOOLS_CHANGED, 1).await;
    client.echo("s__echo", "a").await;

    let one = "/v1/agents/shop/mcp-servers/s";
    assert_eq!(gateway.admin("DELETE", one, NO_BODY).await.0, 204);
    assert_eq!(gateway.admin("DELETE", one, NO_BODY).await.0, 404);
    assert!(client.tools().await.is_empty());
    server.wait_for_exit().await;
}

#[tokio::test]
async fn concurrent_edits_are_all_kept_and_a_stale_one_can_be_refused() {
    let gateway = serve(json!({})).await;
    let put = || gateway.http().request("PUT", SHOP).bearer(ADMIN_TOKEN).json("{}");
    let tag = put().send().await.header("etag").unwrap().to_owned();
    let paths: Vec<_> = (0..12).map(|n| format!("{SHOP}/mcp-servers/s{n}")).collect();
    join_all(paths.iter().map(|path| ok(&gateway, "PUT", path, json!({"command": "true"})))).await;
    assert_eq!(put().header("if-match", &tag).send().await.status, 412);
    assert_eq!(put().header("if-none-match", "*").send().await.status, 412);
    let read = ok(&gateway, "GET", SHOP, NO_BODY).await;
    assert_eq!(read["mcp_servers"].as_object().unwrap().len(), 12);
}

#[tokio::test]
async fn a_bad_request_says_why_and_changes_nothing() {
    let gateway = serve(json!({"agents": {"fixed": {}}})).await;
    let good = put_agent(&gateway, "shop", json!({"description": "good"})).await;
    let server = |entry: Value| json!({"mcp_servers": {"s": entry}});
    let cases = [
        (SHOP, json!([]), 400, "JSON object"),
        (SHOP, server(json!({})), 400, "command"),
        (SHOP, server(json!({"command": "x", "trsut": "full"})), 400, "`trust`"),
        (SHOP, server(json!({"command": "x", "env": {"A": "***"}})), 400, "mcp_servers.s.env.A"),
        (SHOP, json!({"env_file": ".env"}), 400, "`secrets`"),
        (SHOP, json!({"policies": [{"action": "deny", "wehn": "true"}]}), 400, "`when`"),
        (SHOP, json!({"servers": ["absent"]}), 400, "absent"),
        ("/v1/agents/.hidden", json!({}), 400, "1 to 128"),
        ("/v1/agents/fixed", json!({}), 409, "config file"),
        ("/v1/agents/default/mcp-servers/s", json!({"command": "x"}), 409, "config file"),
        ("/v1/agents/absent/mcp-servers/s", json!({"command": "x"}), 404, "absent"),
    ];
    for (path, body, expected, mention) in cases {
        let (status, answer) = gateway.admin("PUT", path, body).await;
        assert_eq!(status, expected, "{answer}");
        assert_mentions(text(&answer["error"]), mention);
    }
    let put = || gateway.http().request("PUT", SHOP).bearer(ADMIN_TOKEN);
    assert_eq!(put().json("{").send().await.status, 400);
    assert_eq!(put().json(r#"{"a":1,"a":2}"#).send().await.status, 400);
    assert_eq!(put().json("{}").header("content-type", "text/plain").send().await.status, 415);
    assert_eq!(put().json(" ".repeat((1 << 20) + 1)).send().await.status, 413);
    let read = ok(&gateway, "GET", SHOP, NO_BODY).await;
    assert_eq!(
        (&read["description"], &read["updated_at"]),
        (&good["description"], &good["updated_at"])
    );
}

#[tokio::test]
async fn lists_are_paged() {
    let gateway = serve(json!({"agents": {"c": {}}})).await;
    let servers = ["e", "d", "c", "b", "a"].map(|name| (name, json!({"command": "true"})));
    for id in ["a", "b", "z"] {
        put_agent(&gateway, id, json!({"mcp_servers": Value::from_iter(servers.clone())})).await;
    }
    for agent in ["a", "a", "b", "a", "a", "a"] {
        Credential::session(&gateway, json!({"agent": agent})).await;
        Credential::key(&gateway, json!({"agent": agent})).await;
    }
    let lists = [
        ("/v1/agents?", "agents", "id"),
        ("/v1/agents/a/mcp-servers?", "servers", "name"),
        ("/v1/sessions?agent=a&", "sessions", "id"),
        ("/v1/keys?agent=a&", "keys", "id"),
    ];
    for (path, field, id) in lists {
        let (mut ids, mut cursor) = (Vec::new(), json!(""));
        for length in [2, 2, 1] {
            let path = format!("{path}limit=2&cursor={}", text(&cursor));
            let page = ok(&gateway, "GET", &path, NO_BODY).await;
            let items = page[field].as_array().unwrap();
            assert_eq!(items.len(), length, "{path}");
            ids.extend(items.iter().map(|item| text(&item[id]).to_owned()));
            cursor = page["next_cursor"].clone();
        }
        assert!(cursor.is_null() && ids.is_sorted_by(|a, b| a < b), "{path}: {ids:?}");
        assert_eq!(gateway.admin("GET", &format!("{path}limit=0"), NO_BODY).await.0, 400);
    }
}

#[tokio::test]
async fn deleting_an_agent_ends_its_streams_calls_servers_and_credentials() {
    let (server, gateway) = (Server::stdio(Script::legacy()), serve(json!({})).await);
    put_agent(&gateway, "shop", with_server(&server, json!({}))).await;
    let session = Credential::session(&gateway, json!({"agent": "shop"})).await;
    let key = Credential::key(&gateway, json!({"agent": "shop"})).await;
    let streams = [
        open_listening_stream(&gateway, &session).await.1,
        open_listening_stream(&gateway, &key).await.1,
    ];
    let client = shop(&gateway).await;
    let listening = client.listen(&[]).await.unwrap();
    let (_, call) = start_gated_call(&client, "s__echo", &server, "never").await;

    assert_eq!(gateway.admin("DELETE", SHOP, NO_BODY).await.0, 204);
    join_all(streams.map(wait_for_end)).await;
    assert!(listening.reply().await.is_failure());
    assert_eq!(call.reply().await.failure(), Some("outcome_unknown"));
    server.wait_for_exit().await;
    assert_eq!(gateway.status().await["servers"], json!([]));

    put_agent(&gateway, "shop", json!({})).await;
    assert_eq!(
        [session.initialize_status(&gateway).await, key.initialize_status(&gateway).await],
        [401, 401]
    );
}

#[tokio::test]
async fn the_openapi_document_names_every_field_of_a_status() {
    let gateway = serve(with_server(&Server::stdio(Script::legacy()), json!({}))).await;
    let names = |object: &Value| Vec::from_iter(object.as_object().unwrap().keys().cloned());
    let document = ok(&gateway, "GET", "/openapi.json", NO_BODY).await;
    let answer = &document["paths"]["/v1/status"]["get"]["responses"]["200"]["content"];
    let row = &answer["application/json"]["schema"]["properties"]["servers"]["items"];
    let status = ok(&gateway, "GET", "/v1/status", NO_BODY).await;
    assert_eq!(names(&row["properties"]), names(&status["servers"][0]));
}
