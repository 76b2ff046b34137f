//! Two gateways on one database, on the Postgres server whose URL is in `MCPOOL_TEST_POSTGRES`.
//! `scripts/interop store` runs them.

use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection};

use crate::logins::{log_in, oauth_home, result_text};
use crate::support::*;

const KEY: &str = "1111111111111111111111111111111111111111111111111111111111111111";
pub const NEW_KEY: &str = "2222222222222222222222222222222222222222222222222222222222222222";

pub struct Database(String);

impl Database {
    pub async fn new() -> Self {
        let server = Self(std::env::var("MCPOOL_TEST_POSTGRES").expect("MCPOOL_TEST_POSTGRES"));
        let name = format!("test_{:016x}", fastrand::u64(..));
        server.run(&format!("CREATE DATABASE {name}")).await;
        let mut url = url::Url::parse(&server.0).unwrap();
        url.set_path(&name);
        Self(url.into())
    }

    pub async fn run(&self, script: &str) -> PgConnection {
        let mut connection = PgConnection::connect(&self.0).await.unwrap();
        connection.execute(AssertSqlSafe(script.to_owned())).await.unwrap();
        connection
    }

    /// Makes `home` use this database, with these secret keys.
    pub fn joined(&self, home: Home, keys: &[&str]) -> Home {
        home.with_env("MCPOOL_STORE", &self.0).with_env("MCPOOL_SECRET_KEY", &keys.join(","))
    }

    /// Starts two gateways on this database, each with its own home.
    async fn nodes(&self, settings: Value) -> [Gateway; 2] {
        let [one, other] = [(); 2].map(|()| self.joined(home(settings.clone()), &[KEY]));
        tokio::join!(one.serve(), other.serve()).into()
    }
}

async fn with_policies(server: &Server, policies: Value) -> (Database, [Gateway; 2]) {
    let database = Database::new().await;
    let nodes =
        database.nodes(merged(with_server(server, json!({})), json!({"policies": policies}))).await;
    (database, nodes)
}

pub async fn ok(node: &Gateway, method: &str, path: &str, body: Value) -> Value {
    let (status, answer) = node.admin(method, path, body).await;
    assert!((200..300).contains(&status), "{method} {path}: {status} {answer}");
    answer
}

/// A client that uses `credential`, which is a key or a session as the API returned it.
async fn client(node: &Gateway, credential: &Value) -> Client {
    node.client(ClientOptions::http(Era::Modern).at("/mcp", credential["token"].as_str().unwrap()))
        .await
}

fn text(text: &str) -> Value {
    json!({"text": text})
}

#[tokio::test]
#[ignore = "needs MCPOOL_TEST_POSTGRES"]
async fn what_one_node_makes_the_other_serves_until_it_is_revoked() {
    let server = Server::stdio(Script::modern());
    let [one, other] = Database::new().await.nodes(json!({})).await;
    ok(&one, "PUT", "/v1/agents/shop", with_server(&server, json!({}))).await;
    for kind in ["/v1/keys", "/v1/sessions"] {
        let credential = ok(&one, "POST", kind, json!({"agent": "shop"})).await;
        let client = client(&other, &credential).await;
        client.echo("s__echo", "known").await;
        ok(&one, "DELETE", &format!("{kind}/{}", credential["id"].as_str().unwrap()), Value::Null)
            .await;
        // A revocation reaches every node within a second. A slow machine cannot fail this, since a
        // node that is behind makes its callers wait.
        let_time_pass(1.0).await;
        let list = client.compose("tools/list", json!({})).to_string();
        assert_eq!(client.post(list).send().await.status, 401, "{kind}");
    }
}

#[tokio::test]
#[ignore = "needs MCPOOL_TEST_POSTGRES"]
async fn a_label_binds_the_next_call_on_any_node() {
    let server = Server::stdio(Script::modern());
    let policies = json!([
        {"tools": "s__peek", "phase": "result", "label": "web"},
        {"tools": "s__echo", "when": "'web' in labels && args.text == 'mail'", "action": "deny"},
        {"tools": "s__echo", "when": "'web' in labels && args.text == 'note'", "rewrite": {"set": {"text": "tainted"}}},
    ]);
    let (_, [one, other]) = with_policies(&server, policies).await;
    other.modern().echo("s__echo", "mail").await;
    one.modern().echo("s__peek", "a page").await;
    assert_eq!(other.modern().call("s__echo", text("mail")).await.failure(), Some("denied"));
    assert_eq!(other.modern().call("s__echo", text("note")).await.text(), "tainted");
    ok(&one, "DELETE", "/v1/agents/default/labels?principal=local", Value::Null).await;
    other.modern().echo("s__echo", "mail").await;
}

#[tokio::test]
#[ignore = "needs MCPOOL_TEST_POSTGRES"]
async fn a_counter_is_shared_by_the_cluster_and_a_rate_is_per_node() {
    let server = Server::stdio(Script::modern());
    let policies = json!([
        {"tools": "s__echo", "count": "sent"},
        {"tools": "s__echo", "when": "counters.sent >= 25", "action": "deny"},
        {"tools": "s__peek", "rate": {"calls": 4, "per": "1d"}},
    ]);
    let (_, nodes) = with_policies(&server, policies).await;
    let clients = nodes.each_ref().map(Gateway::modern);
    for (tool, allowed, kind) in [("s__echo", 25, "denied"), ("s__peek", 8, "rate_limited")] {
        let replies = join_all((0..60).map(|call| clients[call % 2].call(tool, text(tool)))).await;
        assert_eq!(replies.iter().filter(|it| it.failure() == Some(kind)).count(), 60 - allowed);
        assert_eq!(server.ledger().runs(tool), allowed);
    }
    assert_mentions(result_text(&clients[0].call("s__peek", text("later")).await), "on each node");
}

#[tokio::test]
#[ignore = "needs MCPOOL_TEST_POSTGRES"]
async fn counters_in_several_scopes_change_together_on_any_node() {
    let server = Server::stdio(Script::modern());
    let policies = json!([
        {"count": "own"},
        {"count": "all", "scope": "agent"},
        {"when": "counters.own >= 10 || counters.all >= 15", "action": "deny"},
    ]);
    let (_, nodes) = with_policies(&server, policies).await;
    for (user, allowed) in [("ada", 10), ("bob", 5)] {
        let key = ok(&nodes[0], "POST", "/v1/keys", json!({"agent": "default"})).await;
        let clients = [client(&nodes[0], &key).await, client(&nodes[1], &key).await];
        join_all((0..30).map(|call| clients[call % 2].call("s__echo", text(user)))).await;
        assert_eq!(server.ledger().runs(user), allowed);
    }
}

#[tokio::test]
#[ignore = "needs MCPOOL_TEST_POSTGRES"]
async fn only_a_rule_that_reads_rule_state_waits_for_the_store() {
    let server = Server::stdio(Script::modern());
    let policies = json!([
        {"tools": "s__peek", "when": "'web' in labels", "action": "deny"},
        {"tools": "s__echo", "when": "args.text == 'no'", "action": "deny"},
    ]);
    let (database, [node, _]) = with_policies(&server, policies).await;
    let lock = database.run("BEGIN; LOCK TABLE marks").await;
    node.modern().echo("s__echo", "plain").await;
    assert_eq!(node.modern().call("s__peek", text("judged")).await.failure(), Some("unavailable"));
    lock.close().await.unwrap();
    node.modern().echo("s__peek", "judged").await;
    assert_eq!(server.ledger().runs("judged"), 1);
}

#[tokio::test]
#[ignore = "needs MCPOOL_TEST_POSTGRES"]
async fn an_approval_is_given_on_any_node_and_once() {
    let server = Server::stdio(Script::modern());
    let (_, nodes) = with_policies(&server, json!([{"tools": "s__echo", "action": "ask"}])).await;
    let client = nodes[0].client(ClientOptions::http(Era::Modern).declaring(json!({}))).await;
    let call = client.start_call("s__echo", text("once"));
    let path = retry("the approval", async || {
        let listed = ok(&nodes[1], "GET", "/v1/approvals", Value::Null).await;
        listed["approvals"][0]["id"].as_str().map(|id| format!("/v1/approvals/{id}")).ok_or(listed)
    })
    .await;
    let approve =
        |turn: usize| nodes[turn % 2].admin("POST", &path, json!({"decision": "approve"}));
    let statuses = join_all((0..4).map(approve)).await.into_iter().map(|(status, _)| status);
    assert_eq!(sorted(statuses.collect()), [200, 404, 404, 404]);
    assert_eq!(call.reply().await.text(), "once");
    assert_eq!(server.ledger().runs("once"), 1);
    let audit = ok(&nodes[1], "GET", "/v1/audit", Value::Null).await;
    assert_mentions(&audit.to_string(), r#""outcome":"approved""#);
}

#[tokio::test]
#[ignore = "needs MCPOOL_TEST_POSTGRES"]
async fn a_token_is_refreshed_once_for_all_nodes() {
    let (oauth_server, database) = (OAuthServer::start().await, Database::new().await);
    let homes = [(); 2].map(|()| database.joined(oauth_home(&oauth_server, json!({})), &[KEY]));
    let nodes = join_all(homes.iter().map(Home::serve)).await;
    let clients: Vec<_> = nodes.iter().map(Gateway::modern).collect();
    log_in(&homes[0], &oauth_server, "ada").await;
    for round in 1..=3 {
        for client in &clients {
            let call = async || client.call("s__whoami", json!({})).await;
            eventually("the login", call, |reply| !reply.is_failure()).await;
        }
        let refusals = oauth_server.state().unauthorized_requests;
        oauth_server.state().expire_tokens();
        oauth_server.hold(true);
        let calls: Vec<_> =
            (0..20).map(|call| clients[call % 2].start_call("s__whoami", json!({}))).collect();
        until(
            "every call to be refused",
            || oauth_server.state().unauthorized_requests,
            |&count| count >= refusals + 20,
        )
        .await;
        oauth_server.hold(false);
        for call in calls {
            assert_eq!(call.reply().await.text(), "ada: read");
        }
        assert_eq!(oauth_server.state().refreshes(), round);
    }
}

#[tokio::test]
#[ignore = "needs MCPOOL_TEST_POSTGRES"]
async fn a_key_is_rotated_while_a_node_always_serves() {
    let (server, database) = (Server::stdio(Script::modern()), Database::new().await);
    let with = |keys: &[&str]| database.joined(home(json!({})), keys);
    let refusal = async |keys: &[&str]| {
        let output = with(keys).run(&["serve", "--listen", "127.0.0.1:0"]).await;
        assert_mentions(&output.stderr, "MCPOOL_SECRET_KEY");
        output.code
    };
    let old = with(&[KEY]).serve().await;
    assert_eq!([refusal(&[]).await, refusal(&[NEW_KEY]).await], [Some(2), Some(1)]);

    let both = with(&[NEW_KEY, KEY]).serve().await;
    ok(&both, "PUT", "/v1/agents/shop", with_server(&server, json!({}))).await;
    let request = json!({"agent": "shop", "labels": ["kept"]});
    let before = ok(&both, "POST", "/v1/sessions", request.clone()).await;
    client(&old, &before).await.echo("s__echo", "on the old key alone").await;
    old.stop().await;

    let rotated = with(&[NEW_KEY, KEY]).run(&["store", "rotate", "--json"]).await.json();
    assert_eq!(rotated, json!({"secrets": 2}));
    let after = ok(&both, "POST", "/v1/sessions", request).await;
    let new = with(&[NEW_KEY]).serve().await;
    for (node, credential) in [(&both, &before), (&both, &after), (&new, &before), (&new, &after)] {
        client(node, credential).await.echo("s__echo", "on the new key").await;
    }
    assert_eq!(refusal(&[KEY]).await, Some(1));
}

#[tokio::test]
#[ignore = "needs MCPOOL_TEST_POSTGRES"]
async fn a_single_gateways_store_is_copied_under_a_running_node() {
    let (server, database) = (Server::stdio(Script::modern()), Database::new().await);
    let single = serve(json!({})).await;
    let policies = json!([{"count": "made"}, {"when": "counters.made >= 2", "action": "deny"}]);
    let spec = merged(with_server(&server, json!({})), json!({"policies": policies}));
    ok(&single, "PUT", "/v1/agents/shop", spec).await;
    let key = ok(&single, "POST", "/v1/keys", json!({"agent": "shop"})).await;
    client(&single, &key).await.echo("s__echo", "first").await;
    let old_home = single.home().clone();
    single.stop().await;
    assert_eq!(old_home.run(&["store", "copy"]).await.code, Some(2));

    let [node, _] = database.nodes(json!({})).await;
    let copier = database.joined(old_home, &[KEY]);
    assert_mentions(&copier.run(&["store", "copy", "nowhere.db"]).await.stderr, "nowhere.db");
    // An agent, a key, a counter, and as many batches as the audit records fell into.
    assert!(copier.run(&["store", "copy", "--json"]).await.json()["rows"].as_u64() >= Some(4));
    assert_mentions(&copier.run(&["store", "copy"]).await.stderr, "not empty");

    let audit = ok(&node, "GET", "/v1/audit?event=call", Value::Null).await;
    assert_eq!(audit["records"][0]["principal"], key["id"]);
    let client = client(&node, &key).await;
    client.echo("s__echo", "second").await;
    assert_eq!(client.call("s__echo", text("third")).await.failure(), Some("denied"));
}

#[tokio::test]
#[ignore = "needs MCPOOL_TEST_POSTGRES"]
async fn secrets_and_the_latest_calls_span_the_nodes_and_the_config_file_does_not() {
    let server = Server::http(Script::modern());
    let settings = with_server(&server, json!({"headers": {"X-Key": "${KEY}"}}));
    let [one, other] = Database::new().await.nodes(settings).await;
    let get = async |path| ok(&one, "GET", path, Value::Null).await;
    eventually("both nodes", async || get("/v1/status").await, |it| it["nodes"][1].is_object())
        .await;
    assert_mentions(get("/v1/config").await["notice"].as_str().unwrap(), "only this node");

    let stored = ok(&one, "PUT", "/v1/config/secrets/KEY", json!({"value": "hunter2"})).await;
    assert_eq!(stored["warnings"], json!([]));
    get("/v1/calls").await;
    other
        .client(ClientOptions::http(Era::Modern).at("/mcp", ADMIN_TOKEN))
        .await
        .echo("s__echo", "far")
        .await;
    assert_eq!(
        get("/v1/calls").await["calls"][0]["node"],
        get("/v1/status").await["nodes"][1]["id"]
    );
}
