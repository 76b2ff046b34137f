//! A server heals without a person, and the status says why it is down.

use crate::support::*;

/// The shortest keepalive interval that the config allows, in seconds.
const KEEPALIVE: u64 = 5;

#[tokio::test]
async fn a_killed_server_restarts_without_a_delay() {
    for era in Era::ALL {
        let server = Server::stdio(Script::new(era));
        let retry = json!({"backoff_base_s": NEVER, "backoff_max_s": NEVER});
        let gateway = serve_one(&server, json!({"retry": retry})).await;
        let client = gateway.legacy().await;
        for restarts in 1..=3 {
            let pid = client.echo("s__echo", "proof").await;
            process::signal(pid, Signal::KILL);
            let row = gateway.wait_for_status("s", "restarts", restarts).await;
            assert_ne!(row["pid"], pid);
        }
        let pid = client.echo("s__echo", "proof").await;
        assert_eq!(gateway.server("s").await["pid"], pid);
    }
}

#[tokio::test]
async fn the_first_connect_is_retried_then_parked_until_reconnect() {
    let server = Server::stdio(Script::legacy().with(Quirk::ExitsAtStart));
    let gateway = serve_one(&server, merged(stay_parked(), json!({"protocol": "legacy"}))).await;
    let row = gateway.wait_for_status("s", "state", "parked").await;
    assert!(row["next_retry_ms"].as_u64().is_some_and(|ms| ms > 60_000), "{row}");
    assert_eq!(server.ledger().launches().len(), 4);

    server.rewrite(|script| script.quirks.clear());
    assert_eq!(gateway.home().run(&["reconnect", "s"]).await.code, Some(0));
    let row = gateway.wait_for_status("s", "state", "connected").await;
    assert_eq!(row["error"], Value::Null);
    gateway.modern().echo("s__echo", "hello").await;
}

#[tokio::test]
async fn a_server_that_dies_after_each_handshake_is_parked() {
    let server = Server::stdio(Script::legacy().with(Quirk::Flaps));
    let gateway = serve_one(&server, merged(stay_parked(), json!({"protocol": "legacy"}))).await;
    gateway.wait_for_status("s", "state", "parked").await;
    let launches = server.ledger().launches().len();
    assert!(launches <= 1 + 3 + 5, "{launches} launches");
}

#[tokio::test]
async fn calls_to_a_server_that_is_down_fail_fast_and_cause_no_restart_storm() {
    let server = Server::stdio(Script::legacy());
    let retry = json!({"backoff_base_s": NEVER, "backoff_max_s": NEVER});
    let gateway = serve_one(&server, json!({"protocol": "legacy", "retry": retry})).await;
    let client = gateway.modern();
    let pid = client.echo("s__echo", "proof").await;
    server.rewrite(|script| script.quirks.push(Quirk::ExitsAtStart));
    process::signal(pid, Signal::KILL);
    server.wait_for("the restart to fail", |ledger| ledger.launches().len() == 2).await;

    for reply in join_all((0..50).map(|_| client.call("s__echo", json!({})))).await {
        assert_eq!(reply.failure(), Some("unavailable"), "{reply:?}");
        assert!(reply.result()["_meta"]["mcpool/error"]["retry_after_ms"].is_u64(), "{reply:?}");
    }
    assert_eq!(server.ledger().launches().len(), 2);
    assert_eq!(client.tools().await.len(), 3);
}

#[tokio::test]
async fn a_requested_reconnect_costs_no_retry() {
    let server = Server::stdio(Script::legacy());
    let gateway =
        serve_one(&server, merged(stay_parked(), json!({"retry": {"max_retries": 1}}))).await;
    let mut pid = gateway.wait_for_status("s", "state", "connected").await["pid"].clone();
    for _ in 0..4 {
        let path = "/v1/agents/default/mcp-servers/s/reconnect";
        let response = gateway.http().post(path, "").bearer(ADMIN_TOKEN).send().await;
        assert!((200..300).contains(&response.status), "{}", response.status);
        pid = retry("a new process", async || {
            let row = gateway.server("s").await;
            assert_ne!(row["state"], "parked");
            (row["state"] == "connected" && row["pid"] != pid)
                .then(|| row["pid"].clone())
                .ok_or(row)
        })
        .await;
    }
    server.wait_for("the old processes to end", |ledger| ledger.alive().len() == 1).await;
}

#[tokio::test]
async fn a_refused_credential_parks_at_once() {
    for status in [401, 403] {
        let server = Server::http(Script::legacy().with(Quirk::Refuses(status)));
        let retry = json!({"backoff_base_s": NEVER, "backoff_max_s": NEVER});
        let gateway = serve_one(&server, json!({"retry": retry})).await;
        let row = gateway.wait_for_status("s", "state", "parked").await;
        assert_mentions(&row["error"].to_string(), &status.to_string());
    }
}

#[tokio::test]
async fn a_proven_connection_gets_one_grace_reconnect_after_a_401() {
    let server = Server::http(Script::legacy());
    let gateway = serve_one(&server, stay_parked()).await;
    let client = gateway.modern();
    client.echo("s__echo", "proof").await;
    server.rewrite(|script| script.quirks.push(Quirk::Refuses(401)));

    let reply = client.call("s__echo", json!({"text": "refused"})).await;
    assert!(matches!(reply.failure(), Some("needs_login" | "unavailable")), "{reply:?}");
    gateway.wait_for_status("s", "state", "parked").await;
    assert_eq!(server.ledger().received("initialize").len(), 2);
}

#[tokio::test]
async fn a_web_page_is_not_an_mcp_endpoint() {
    let server = Server::http(Script::legacy().with(Quirk::WebPage));
    let retry = json!({"backoff_base_s": NEVER, "backoff_max_s": NEVER});
    let gateway = serve_one(&server, json!({"retry": retry})).await;
    let row = gateway.wait_for_status("s", "state", "parked").await;
    assert_mentions(&row["error"].to_string(), "not an MCP endpoint");
}

#[tokio::test]
async fn an_http_server_that_was_down_is_used_again() {
    for (era, transport) in Server::KINDS.into_iter().filter(|kind| kind.1 != Transport::Stdio) {
        eprintln!("{era:?} over {transport:?}");
        let server = Server::new(transport, Script::new(era));
        server.go_down().await;
        let gateway = serve_one(&server, fast_retries(json!({}))).await;
        let client = gateway.modern();
        gateway.wait_for_status("s", "state", "parked").await;
        for _ in 0..2 {
            server.come_up();
            wait_until_callable(&client, "s__echo").await;
            server.go_down().await;
            assert!(client.call("s__echo", json!({})).await.failure().is_some());
        }
    }
}

#[tokio::test]
async fn a_new_legacy_sse_stream_gets_a_new_handshake() {
    let server = Server::new(Transport::Sse, Script::legacy());
    let gateway = serve_one(&server, json!({})).await;
    let client = gateway.modern();
    client.echo("s__echo", "before").await;
    server.drop_connections();
    server.wait_for("a second handshake", |ledger| ledger.received("initialize").len() == 2).await;
    client.echo("s__echo", "after").await;
}

#[tokio::test]
async fn a_frozen_child_is_replaced_after_a_timeout() {
    let server = Server::stdio(Script::legacy());
    let settings = merged(fast_retries(json!({"check_timeout": 0.2})), json!({"timeout": 0.3}));
    let gateway = serve_one(&server, settings).await;
    let client = gateway.modern();
    let pid = wait_until_callable(&client, "s__echo").await;
    let _frozen = Frozen::new(pid);

    assert_eq!(client.call("s__echo", json!({})).await.failure(), Some("timeout"));
    assert_ne!(wait_until_callable(&client, "s__echo").await, pid);
    process::wait_for_exit(&[pid]).await;
}

/// The scenarios that need real idle time share one wait.
#[tokio::test]
async fn idle_connections_and_streams_are_kept_alive() {
    tokio::join!(
        keepalive_finds_a_frozen_child(),
        an_idle_child_outlives_the_runtimes_idle_threads(),
        silent_streams_get_comments(),
    );
}

async fn keepalive_finds_a_frozen_child() {
    let server = Server::stdio(Script::legacy());
    let retry = json!({"keepalive_timeout": 0.5, "check_timeout": 0.5});
    let gateway =
        serve_one(&server, merged(fast_retries(retry), json!({"keepalive_interval": KEEPALIVE})))
            .await;
    let pid = gateway.modern().echo("s__echo", "proof").await;
    let _frozen = Frozen::new(pid);
    process::wait_for_exit(&[pid]).await;
    gateway.wait_for_status("s", "state", "connected").await;
}

/// Tokio retires a blocking thread after 10 s, which would fire a parent-death signal.
async fn an_idle_child_outlives_the_runtimes_idle_threads() {
    let server = Server::stdio(Script::legacy());
    let gateway = serve_one(&server, json!({})).await;
    let pid = gateway.modern().echo("s__echo", "proof").await;
    let_time_pass(12.0).await;
    assert_eq!(gateway.modern().echo("s__echo", "again").await, pid);
}

async fn silent_streams_get_comments() {
    let server = Server::stdio(Script::legacy());
    let gateway = serve_one(&server, json!({})).await;
    let (legacy, modern) = (gateway.legacy().await, gateway.modern());
    let slow = json!({"name": "s__echo", "arguments": plan("slow", [Step::gate("never")])});
    let listen = json!({"notifications": {"toolsListChanged": true}});
    let streams = [
        legacy.http("GET"),
        gateway.http().request("GET", "/sse"),
        modern.post(modern.compose("subscriptions/listen", listen).to_string()),
        modern.post(modern.compose("tools/call", slow).to_string()),
    ];
    let started = std::time::Instant::now();
    let commented = streams.map(async |request| {
        let mut stream = request.send().await;
        assert!(stream.is_stream());
        // A comment that opens the stream proves nothing.
        while !stream.event().await.expect("an open stream").is_comment
            || started.elapsed() < Duration::from_secs(2)
        {}
    });
    within("a comment on each stream", join_all(commented)).await;
}

#[tokio::test]
async fn a_server_that_floods_announcements_and_questions_harms_only_itself() {
    let (noisy, quiet) = (Server::stdio(Script::legacy()), Server::stdio(Script::legacy()));
    let gateway =
        serve(json!({"mcp_servers": {"noisy": noisy.entry(), "quiet": quiet.entry()}})).await;
    let client = gateway.client(ClientOptions::http(Era::Legacy).silent()).await;
    let questions = (0..500).map(|id| {
        json!({"jsonrpc": "2.0", "id": id, "method": ELICIT, "params": {"message": "well?"}})
            .to_string()
    });
    let flood = questions.flat_map(|text| [Step::Emit(text), Step::ListChanged("tools".into())]);
    let call = client.start_call("noisy__echo", plan("flood", flood));
    gateway.modern().echo("quiet__echo", "unharmed").await;
    assert_eq!(call.reply().await.text(), "flood");
    assert!(client.received(ELICIT).len() <= 64, "open questions are not capped");
}
