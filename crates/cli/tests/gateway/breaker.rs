//! The circuit breaker counts only faults of the transport.

use crate::support::*;

fn breaker(open_for: f64) -> Value {
    merged(fast_retries(json!({})), json!({"breaker": {"strikes": 3, "open_for": open_for}}))
}

/// Makes calls that break their connection, until the breaker opens.
async fn trip(gateway: &Gateway) {
    let cut_off = async || {
        gateway.modern().call("s__echo", plan("cut", [Step::Die])).await;
        gateway.server("s").await
    };
    eventually("the breaker to open", cut_off, |row| row["breaker"] != "closed").await;
}

#[tokio::test]
async fn any_reply_counts_as_success() {
    for transport in [Transport::Stdio, Transport::Json] {
        let server = Server::new(transport, Script::legacy());
        let gateway = serve_one(&server, breaker(NEVER as f64)).await;
        let client = gateway.modern();
        let failed = Step::Result(r#"{"content":[],"isError":true}"#.into());
        for step in [failed, Step::Error(-32603), Step::Error(-32000)] {
            for _ in 0..5 {
                let reply = client.call("s__echo", plan("connection closed", [step.clone()])).await;
                assert!(reply.is_failure() && reply.failure().is_none(), "{reply:?}");
            }
        }
        assert_eq!(server.ledger().total_runs(), 15);
        let row = gateway.server("s").await;
        assert_eq!((&row["breaker"], &row["restarts"]), (&json!("closed"), &json!(0)));
    }
}

#[tokio::test]
async fn one_death_is_one_strike_however_many_calls_it_cuts() {
    let server = Server::stdio(Script::legacy());
    let gateway = serve_one(&server, breaker(NEVER as f64)).await;
    let client = gateway.modern();
    let pid = client.echo("s__echo", "proof").await;
    let calls: Vec<_> =
        (0..8).map(|_| client.start_call("s__echo", plan("held", [Step::gate("never")]))).collect();
    server.wait_for("the calls to run", |ledger| ledger.runs("held") == 8).await;
    process::signal(pid, Signal::KILL);
    join_all(calls.into_iter().map(Pending::reply)).await;
    wait_until_callable(&client, "s__echo").await;
}

#[tokio::test]
async fn an_open_breaker_fails_calls_without_sending_them() {
    let server = Server::http(Script::modern());
    let gateway = serve_one(&server, breaker(NEVER as f64)).await;
    trip(&gateway).await;
    assert_eq!(server.ledger().runs("cut"), 3);

    let reply = gateway.modern().call("s__echo", json!({"text": "refused"})).await;
    assert_eq!(reply.failure(), Some("unavailable"), "{reply:?}");
    let wait = reply.result()["_meta"]["mcpool/error"]["retry_after_ms"].as_u64().unwrap();
    assert!(wait > 60_000, "{reply:?}");
    assert_eq!(server.ledger().runs("refused"), 0);

    gateway.home().run(&["reconnect", "s"]).await;
    wait_until_callable(&gateway.modern(), "s__echo").await;
}

#[tokio::test]
async fn a_half_open_breaker_lets_one_call_through() {
    let server = Server::http(Script::modern());
    let gateway = serve_one(&server, breaker(0.2)).await;
    trip(&gateway).await;
    let client = gateway.modern();
    let (text, trial) = start_gated_call(&client, "s__echo", &server, "go").await;
    assert_eq!(gateway.server("s").await["breaker"], "half_open");
    assert_eq!(client.call("s__echo", json!({})).await.failure(), Some("unavailable"));

    server.open("go");
    assert_eq!(trial.reply().await.text(), text);
    gateway.wait_for_status("s", "breaker", "closed").await;
}
