//! A call may be silent for `timeout`, and last for `max_timeout`.

use crate::support::*;

#[tokio::test]
async fn a_silent_call_times_out_is_cancelled_and_is_not_sent_again() {
    let fleet = Fleet::new();
    let gateway =
        serve(fleet.config(json!({"timeout": 0.5, "retry": {"check_timeout": NEVER}}))).await;
    let client = gateway.modern();
    join_all(fleet.iter().map(async |(name, _, server)| {
        let tool = format!("{name}__peek");
        let pid = wait_until_callable(&client, &tool).await;
        let (text, call) = start_gated_call(&client, &tool, server, "never").await;
        let reply = call.reply().await;
        assert_eq!(reply.failure(), Some("timeout"), "{name}: {reply:?}");
        server.wait_for_event(Event::Cancelled(text.clone())).await;
        assert_eq!(wait_until_callable(&client, &tool).await, pid);
        assert_eq!(server.ledger().runs(&text), 1);
    }))
    .await;
}

#[tokio::test]
async fn the_top_level_timeout_binds_servers_that_set_none() {
    let server = Server::stdio(Script::legacy());
    let gateway = serve(merged(with_server(&server, json!({})), json!({"timeout": 0.2}))).await;
    gateway.wait_for_status("s", "state", "connected").await;
    let reply = gateway.modern().call("s__echo", plan("", [Step::gate("never")])).await;
    assert_eq!(reply.failure(), Some("timeout"), "{reply:?}");
}

/// Both need more real time than `timeout`, so they share it.
#[tokio::test]
async fn progress_and_open_questions_keep_a_call_alive() {
    const TIMEOUT: f64 = 4.0;
    let (busy, asking) = (Server::stdio(Script::legacy()), Server::stdio(Script::legacy()));
    let settings = json!({"timeout": TIMEOUT, "max_timeout": NEVER});
    let servers =
        json!({"busy": busy.entry_with(settings.clone()), "asking": asking.entry_with(settings)});
    let gateway = serve(json!({"mcp_servers": servers})).await;
    let client = gateway.client(ClientOptions::http(Era::Legacy).silent()).await;
    // The client gives no progress token, so mcpool must add its own.
    let params = json!({"name": "busy__echo", "arguments": plan("long", [Step::ProgressUntil("go".into())])});
    let long = client.start("tools/call", params);
    let asked = client.start_call("asking__ask", plan("asked", [Step::elicit("well?")]));
    let question = client.wait_for_messages(ELICIT, 1).await.remove(0);
    busy.wait_for_run("long").await;
    let_time_pass(TIMEOUT + 1.0).await;

    busy.open("go");
    client.send(json!({"id": question["id"], "result": {"action": "decline"}})).await;
    assert_eq!(long.reply().await.text(), "long");
    assert_eq!(asked.reply().await.text(), "asked");
}

#[tokio::test]
async fn progress_does_not_move_the_hard_limit() {
    let server = Server::stdio(Script::legacy());
    let gateway = serve_one(&server, json!({"timeout": 0.5, "max_timeout": 1})).await;
    gateway.wait_for_status("s", "state", "connected").await;
    let steps = [Step::ProgressUntil("never".into())];
    let reply = gateway.modern().call("s__echo", plan("forever", steps)).await;
    assert_eq!(reply.failure(), Some("timeout"), "{reply:?}");
    server.wait_for_event(Event::Cancelled("forever".into())).await;
}

#[tokio::test]
async fn a_child_that_reads_nothing_times_out_a_large_call() {
    let server = Server::stdio(Script::legacy());
    let gateway = serve_one(&server, json!({"timeout": 0.3})).await;
    let client = gateway.modern();
    let _frozen = Frozen::new(wait_until_callable(&client, "s__echo").await);
    let reply = client.call("s__echo", json!({"text": "x".repeat(2 << 20)})).await;
    assert_eq!(reply.failure(), Some("timeout"), "{reply:?}");
}
