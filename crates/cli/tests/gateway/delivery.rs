//! A call never runs twice by accident.

use crate::support::*;

#[tokio::test]
async fn a_write_whose_server_dies_is_not_sent_again() {
    for (era, transport) in Server::KINDS {
        eprintln!("{era:?} over {transport:?}");
        let server = Server::new(transport, Script::new(era));
        let gateway = serve_one(&server, fast_retries(json!({}))).await;
        let client = gateway.modern();
        client.echo("s__echo", "proof").await;

        let reply = client.call("s__echo", plan("write", [Step::DieOnce])).await;
        assert_eq!(reply.failure(), Some("outcome_unknown"), "{reply:?}");
        wait_until_callable(&client, "s__echo").await;
        assert_eq!(server.ledger().runs("write"), 1);
    }
}

#[tokio::test]
async fn a_read_whose_server_dies_is_sent_again() {
    for (era, transport) in Server::KINDS {
        eprintln!("{era:?} over {transport:?}");
        let server = Server::new(transport, Script::new(era).with_resource("test://doc"));
        let gateway = serve_one(&server, json!({"idempotent": ["ec*"]})).await;
        let client = gateway.modern();
        client.echo("s__echo", "proof").await;

        for tool in ["s__peek", "s__echo"] {
            assert_eq!(client.call(tool, plan(tool, [Step::DieOnce])).await.text(), tool);
            assert_eq!(server.ledger().runs(tool), 2);
        }
    }
}

#[tokio::test]
async fn a_prompt_whose_server_dies_is_fetched_again() {
    let server = Server::stdio(Script::legacy());
    let gateway = serve_one(&server, json!({})).await;
    let client = gateway.modern();
    client.echo("s__echo", "proof").await;
    let params = with_steps(json!({"name": "s__greet"}), [Step::DieOnce]);
    assert_eq!(client.request("prompts/get", params).await.report()["tool"], "greet");
}

#[tokio::test]
async fn a_read_that_kills_every_server_is_given_up() {
    let server = Server::stdio(Script::legacy());
    let gateway = serve_one(&server, fast_retries(json!({}))).await;
    let client = gateway.modern();
    client.echo("s__echo", "proof").await;
    assert!(client.call("s__peek", plan("poison", [Step::Die])).await.failure().is_some());
    assert!(server.ledger().runs("poison") <= 3);
    wait_until_callable(&client, "s__echo").await;
}

#[tokio::test]
async fn an_untrusted_server_cannot_declare_its_own_tool_safe_to_repeat() {
    let server = Server::stdio(Script::legacy());
    let gateway = serve_one(&server, json!({"trust": "untrusted"})).await;
    let client = gateway.modern();
    client.echo("s__peek", "proof").await;
    let reply = client.call("s__peek", plan("read", [Step::DieOnce])).await;
    assert_eq!(reply.failure(), Some("outcome_unknown"), "{reply:?}");
    assert_eq!(server.ledger().runs("read"), 1);
}

#[tokio::test]
async fn calls_in_flight_fail_at_once_when_the_child_dies() {
    // The grandchild keeps the pipes open, so only the child's exit reveals the death.
    let scripts = [Script::legacy(), Script::legacy().with(Quirk::Launcher).with(Quirk::Stubborn)];
    for script in scripts {
        let server = Server::stdio(script);
        let gateway = serve_one(&server, json!({"timeout": NEVER})).await;
        let client = gateway.modern();
        let calls: Vec<_> = (0..8)
            .map(|_| client.start_call("s__echo", plan("held", [Step::gate("never")])))
            .collect();
        server.wait_for("the calls to run", |ledger| ledger.runs("held") == 8).await;
        let pid = serde_json::from_value(gateway.server("s").await["pid"].clone()).unwrap();
        process::signal(pid, Signal::KILL);
        for call in calls {
            assert_eq!(call.reply().await.failure(), Some("outcome_unknown"));
        }
        assert_eq!(server.ledger().runs("held"), 8);
    }
}

#[tokio::test]
async fn a_queued_call_survives_the_death_of_the_child() {
    let server = Server::stdio(Script::legacy());
    let gateway =
        serve_one(&server, json!({"max_concurrent_calls": 1, "queue_timeout": NEVER})).await;
    let client = gateway.modern();
    client.echo("s__echo", "proof").await;
    let fatal = client.start_call("s__echo", plan("fatal", [Step::gate("go"), Step::Die]));
    server.wait_for_run("fatal").await;
    let queued = client.start_call("s__echo", json!({"text": "queued"}));
    gateway.wait_for_status("s", "calls_in_flight", 2).await;
    server.open("go");
    assert_eq!(fatal.reply().await.failure(), Some("outcome_unknown"));
    assert_eq!(queued.reply().await.text(), "queued");
    assert_eq!(server.ledger().runs("queued"), 1);
}

#[tokio::test]
async fn a_stream_that_ends_without_a_reply_fails_the_call_at_once() {
    for (era, transport) in Server::KINDS {
        eprintln!("{era:?} over {transport:?}");
        let server = Server::new(transport, Script::new(era));
        let gateway =
            serve_one(&server, merged(fast_retries(json!({})), json!({"timeout": NEVER}))).await;
        let client = gateway.modern();
        let reply = client.call("s__echo", plan("write", [Step::HangUp])).await;
        assert_eq!(reply.failure(), Some("outcome_unknown"), "{reply:?}");
        wait_until_callable(&client, "s__echo").await;
        assert_eq!(server.ledger().runs("write"), 1);
    }
}

#[tokio::test]
async fn a_stream_that_ends_after_an_event_id_is_resumed() {
    let server = Server::new(Transport::Events, Script::legacy());
    let gateway = serve_one(&server, json!({})).await;
    let client = gateway.modern();
    let steps = [Step::Progress, Step::Suspend, Step::Progress, Step::Suspend];
    assert_eq!(client.start_call("s__echo", plan("write", steps)).reply().await.text(), "write");
    assert_eq!(client.received(PROGRESS).len(), 2);
    assert_eq!(server.ledger().runs("write"), 1);
}

#[tokio::test]
async fn a_server_error_status_leaves_the_outcome_of_a_write_unknown() {
    for era in Era::ALL {
        let server = Server::http(Script::new(era));
        let gateway = serve_one(&server, fast_retries(json!({}))).await;
        let client = gateway.modern();
        for status in [500, 502, 503, 504] {
            wait_until_callable(&client, "s__echo").await;
            let text = status.to_string();
            let reply = client.call("s__echo", plan(&text, [Step::Status(status)])).await;
            assert_eq!(reply.failure(), Some("outcome_unknown"), "{reply:?}");
            assert_eq!(server.ledger().runs(&text), 1);
        }
    }
}

#[tokio::test]
async fn an_expired_session_is_renewed_once_for_all_waiters() {
    let server = Server::http(Script::legacy());
    let gateway = serve_one(&server, json!({})).await;
    let client = gateway.legacy().await;
    // A call in flight keeps the old session's listening stream open, so only the new calls can
    // reveal the expiry.
    let _held = client.start_call("s__echo", plan("held", [Step::gate("never")]));
    server.wait_for_run("held").await;
    server.forget_sessions();

    let texts: Vec<_> = (0..16).map(|n| format!("write {n}")).collect();
    join_all(texts.iter().map(|text| client.echo("s__echo", text))).await;
    let ledger = server.ledger();
    assert_eq!(ledger.received("initialize").len(), 2);
    assert!(texts.iter().all(|text| ledger.runs(text) == 1));
    assert_eq!(ledger.runs("held"), 1);
}

#[tokio::test]
async fn a_rejected_call_is_sent_again_only_once() {
    let server = Server::http(Script::legacy());
    let gateway = serve_one(&server, fast_retries(json!({}))).await;
    let reply = gateway.modern().call("s__echo", plan("lost", [Step::Status(404)])).await;
    assert!(reply.failure().is_some(), "{reply:?}");
    assert_eq!(server.ledger().runs("lost"), 2);
}

#[tokio::test]
async fn a_call_that_found_the_port_closed_is_known_not_to_have_run() {
    let server = Server::http(Script::modern());
    let gateway = serve_one(&server, stay_parked()).await;
    let client = gateway.modern();
    client.echo("s__echo", "proof").await;
    server.go_down().await;
    // The first call may still use a connection that the gateway has not yet seen close.
    client.call("s__peek", json!({})).await;
    assert_eq!(client.call("s__echo", json!({})).await.failure(), Some("unavailable"));
}
