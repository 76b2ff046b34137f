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
