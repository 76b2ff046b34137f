//! Whose labels and counters a rule sets.

use super::*;

const WARNING: &str = "the rule `read-web` may have no effect";

fn no_mail_after_web(server: &Server, scope: &str) -> Value {
    let rules = json!([
        {"name": "read-web", "tools": "s__peek", "label": "web", "scope": scope},
        {"tools": "s__echo", "when": "'web' in labels", "action": "deny"},
    ]);
    with_policies(server, rules)
}

async fn new_key(gateway: &Gateway, user: Option<&str>) -> Value {
    gateway.admin("POST", "/v1/keys", json!({"agent": "default", "user": user})).await.1
}

async fn new_session(gateway: &Gateway, key: &Value) -> Client {
    gateway.client(no_questions(Era::Legacy).at("/mcp", key["token"].as_str().unwrap())).await
}

async fn is_denied(client: &Client) -> bool {
    client.call("s__echo", json!({"text": "mail"})).await.failure() == DENIED
}

#[tokio::test]
async fn a_label_binds_exactly_its_scope_until_it_is_reset() {
    let server = Server::stdio(Script::legacy());
    for (scope, expected) in [
        ("session", [false, false, false, false]),
        ("principal", [true, false, false, false]),
        ("user", [true, true, false, false]),
        ("agent", [true, true, true, true]),
    ] {
        let home = home(no_mail_after_web(&server, scope));
        let gateway = home.serve().await;
        let users = [Some("ada"), Some("ada"), Some("bob"), None];
        let keys = join_all(users.map(|user| new_key(&gateway, user))).await;
        let reader = new_session(&gateway, &keys[0]).await;
        reader.echo("s__peek", "a page").await;
        assert!(is_denied(&reader).await, "{scope}");
        drop(gateway);

        let gateway = home.serve().await;
        for (key, expected) in keys.iter().zip(expected) {
            assert_eq!(is_denied(&new_session(&gateway, key).await).await, expected, "{scope}");
        }
        let owner = match scope {
            "user" => ["--user", "ada"],
            "agent" => ["--scope", "agent"],
            _ => ["--principal", keys[0]["id"].as_str().unwrap()],
        };
        assert_eq!(home.run(&["policy", "reset", owner[0], owner[1]]).await.code, Some(0));
        assert!(!is_denied(&new_session(&gateway, &keys[0]).await).await, "{scope}");
    }
}

#[tokio::test]
async fn limits_in_two_scopes_both_hold_under_concurrent_calls() {
    let server = Server::stdio(Script::modern());
    let rules = json!([
        {"count": "own"},
        {"count": "all", "scope": "agent"},
        {"when": "counters.own >= 4 || counters.all >= 6", "action": "deny"},
    ]);
    let gateway = serve(with_policies(&server, rules)).await;
    for allowed in [4, 2, 0] {
        let client = gateway.legacy().await;
        let denied = join_all((0..10).map(|_| is_denied(&client))).await;
        assert_eq!(denied.iter().filter(|it| !**it).count(), allowed);
    }
}

#[tokio::test]
async fn a_client_with_a_session_for_each_call_earns_one_warning_unless_the_scope_is_wider() {
    let server = Server::stdio(Script::legacy());
    for (scope, warnings) in [("session", 1), ("user", 0)] {
        let gateway = serve(no_mail_after_web(&server, scope)).await;
        // One key serves a client that keeps its session and a client that does not.
        let key = new_key(&gateway, None).await;
        for _ in 0..2 {
            let client = new_session(&gateway, &key).await;
            client.echo("s__peek", "a page").await;
            assert!(is_denied(&client).await);
        }
        assert!(!gateway.stderr().contains(WARNING));
        for _ in 0..2 {
            new_session(&gateway, &key).await.echo("s__peek", "a page").await;
            assert_eq!(is_denied(&new_session(&gateway, &key).await).await, scope == "user");
        }
        let logged = async || gateway.stderr().matches(WARNING).count();
        eventually("the warnings", logged, |count| *count == warnings).await;
    }
}
