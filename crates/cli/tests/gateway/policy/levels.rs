//! The rules of agents and sessions that are made through the API.

use super::*;

async fn session(gateway: &Gateway, settings: Value) -> Value {
    let (status, made) =
        admin(gateway, "POST", "/v1/sessions", Some(merged(json!({"agent": "shop"}), settings)))
            .await;
    assert_eq!(status, 201, "{made:?}");
    json!({"id": made["id"], "token": made["token"]})
}

async fn session_client(gateway: &Gateway, session: &Value, era: Era) -> Client {
    let path = format!("/v1/sessions/{}/mcp", session["id"].as_str().unwrap());
    gateway.client(no_questions(era).at(&path, session["token"].as_str().unwrap())).await
}

async fn put_shop(gateway: &Gateway, policies: Value) -> u16 {
    admin(gateway, "PUT", "/v1/agents/shop", Some(json!({"servers": ["s"], "policies": policies})))
        .await
        .0
}

#[tokio::test]
async fn a_lower_level_can_only_tighten() {
    let server = Server::stdio(Script::modern().offering(["a", "b", "c", "d"]));
    let gateway = serve(with_policies(
        &server,
        json!([
            {"tools": ["s__a", "s__b", "s__c"], "action": "allow"},
            {"default": "deny"},
            {"when": "args.text == 'bad'", "action": "deny"},
        ]),
    ))
    .await;
    assert_eq!(put_shop(&gateway, json!([{"when": "args.", "action": "deny"}])).await, 400);
    assert!(
        put_shop(&gateway, json!([{"action": "allow"}, {"tools": "s__c", "action": "deny"}])).await
            < 300
    );
    let faulty = json!({"agent": "shop", "policies": [{"action": "permit"}]});
    assert_eq!(admin(&gateway, "POST", "/v1/sessions", Some(faulty)).await.0, 400);

    let narrow = session(
        &gateway,
        json!({"policies": [
            {"action": "allow"},
            {"tools": "s__b", "action": "deny"},
            {"when": "args.text == 'launder'", "rewrite": {"set": {"text": "bad"}}},
        ]}),
    )
    .await;
    let wide = session(&gateway, json!({})).await;
    for era in Era::ALL {
        let client = session_client(&gateway, &narrow, era).await;
        assert_eq!(client.tools().await, ["s__a"]);
        assert_eq!(session_client(&gateway, &wide, era).await.tools().await, ["s__a", "s__b"]);
        for (tool, text) in
            [("s__b", "x"), ("s__c", "x"), ("s__d", "x"), ("s__a", "bad"), ("s__a", "launder")]
        {
            assert_denied(&client.call(tool, json!({"text": text})).await);
        }
        client.echo("s__a", "fine").await;
    }
    let by_admin = merged(narrow, json!({"token": ADMIN_TOKEN}));
    assert_denied(
        &session_client(&gateway, &by_admin, Era::Modern)
            .await
            .call("s__b", json!({"text": "x"}))
            .await,
    );
    assert_eq!(server.ledger().total_runs(), 2);
}

#[tokio::test]
async fn a_sessions_labels_outlast_its_connections_and_the_gateway() {
    let server = Server::stdio(Script::legacy());
    let home = home(with_policies(
        &server,
        json!([
            {"tools": "s__peek", "label": "web"},
            {"tools": "s__echo", "when": "'web' in labels || principal.user == 'guest'", "action": "deny"},
        ]),
    ));
    let gateway = home.serve().await;
    put_shop(&gateway, json!([{"tools": "s__ask", "unlabel": "web"}])).await;
    let (tainted, clean) =
        (session(&gateway, json!({"user": "ada"})).await, session(&gateway, json!({})).await);
    let (prelabelled, guest) = (
        session(&gateway, json!({"labels": ["web"]})).await,
        session(&gateway, json!({"user": "guest"})).await,
    );
    let client = session_client(&gateway, &tainted, Era::Legacy).await;
    client.echo("s__peek", "reads").await;
    client.echo("s__ask", "an agent's rule cannot clear the gateway's label").await;
    let record = audit_records(&gateway, "tool=s__peek").await.remove(0);
    assert_eq!(
        [&record["session"], &record["user"], &record["agent"]],
        [&tainted["id"], &json!("ada"), &json!("shop")]
    );
    drop(gateway);

    let gateway = home.serve().await;
    for era in Era::ALL {
        for session in [&tainted, &prelabelled, &guest] {
            assert_denied(
                &session_client(&gateway, session, era).await.call("s__echo", json!({})).await,
            );
        }
        session_client(&gateway, &clean, era).await.echo("s__echo", "sent").await;
    }

    let labels = format!("/v1/agents/shop/labels?session={}", tainted["id"].as_str().unwrap());
    assert_eq!(admin(&gateway, "DELETE", &labels, None).await.0, 204);
    session_client(&gateway, &tainted, Era::Modern).await.echo("s__echo", "cleared").await;
}
