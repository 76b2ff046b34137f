//! Finding out which era a server speaks.

use crate::support::*;

const PROBE: &str = "server/discover";

#[tokio::test]
async fn the_status_names_each_servers_era() {
    let fleet = Fleet::new();
    let gateway = serve(fleet.config(json!({"retry": {"probe_silence": NEVER}}))).await;
    for (name, era, server) in fleet.iter() {
        let row = gateway.wait_for_status(name, "state", "connected").await;
        assert_eq!(row["era"], format!("{era:?}").to_lowercase());
        assert_eq!((&row["tools"], &row["restarts"]), (&json!(3), &json!(0)));
        let handshakes = usize::from(era == Era::Legacy);
        assert_eq!(server.ledger().received("initialize").len(), handshakes, "{name}");
    }
}

#[tokio::test]
async fn a_probe_that_kills_the_server_is_no_crash_and_is_not_repeated() {
    let server = Server::stdio(Script::legacy().with(Quirk::DiesOnProbe));
    let retry = json!({"first_connect_retries": 0, "probe_silence": NEVER});
    let gateway = serve_one(&server, json!({"retry": retry})).await;
    let client = gateway.modern();
    let pid = client.echo("s__echo", "hello").await;
    let row = gateway.server("s").await;
    assert_eq!((&row["era"], &row["restarts"]), (&json!("legacy"), &json!(0)));
    assert_eq!(row["error"], Value::Null);

    process::signal(pid, Signal::KILL);
    assert_ne!(wait_until_callable(&client, "s__echo").await, pid);
    assert_eq!(server.ledger().received(PROBE).len(), 1);
}

#[tokio::test]
async fn a_silent_probe_falls_back_to_the_handshake() {
    let server = Server::stdio(Script::legacy().with(Quirk::IgnoresProbe));
    let gateway = serve_one(&server, json!({"retry": {"probe_silence": 0.05}})).await;
    gateway.modern().echo("s__echo", "hello").await;
    assert_eq!(server.ledger().launches().len(), 1);
}

#[tokio::test]
async fn a_slow_server_may_answer_the_probe_late() {
    for era in Era::ALL {
        let server = Server::stdio(Script::new(era).with(Quirk::SlowStart));
        let gateway = serve_one(&server, json!({"retry": {"probe_silence": 0.02}})).await;
        server.wait_for("the fallback handshake", |it| !it.received("initialize").is_empty()).await;
        server.open("start");
        gateway.modern().echo("s__echo", "hello").await;
        assert_eq!(gateway.server("s").await["era"], format!("{era:?}").to_lowercase());
        assert_eq!(server.ledger().launches().len(), 1);
    }
}

#[tokio::test]
async fn any_bare_refusal_of_the_probe_falls_back_to_the_handshake() {
    for status in [400, 404, 405, 406, 415, 422] {
        eprintln!("status {status}");
        let server = Server::http(Script::legacy().with(Quirk::BareStatusOnProbe(status)));
        let gateway = serve_one(&server, json!({})).await;
        gateway.modern().echo("s__echo", "hello").await;
    }
}

#[tokio::test]
async fn a_server_error_teaches_nothing_about_the_era() {
    let server = Server::http(Script::modern().with(Quirk::Refuses(503)));
    let gateway = serve_one(&server, fast_retries(json!({}))).await;
    let row = gateway.wait_for_status("s", "state", "parked").await;
    assert_mentions(&row["error"].to_string(), "503");
    server.rewrite(|script| script.quirks.clear());
    wait_until_callable(&gateway.modern(), "s__echo").await;
    assert_eq!(gateway.server("s").await["era"], "modern");
}

#[tokio::test]
async fn a_server_that_changes_its_era_is_probed_again() {
    for (before, after) in [(Era::Legacy, Era::Modern), (Era::Modern, Era::Legacy)] {
        for transport in [Transport::Stdio, Transport::Json] {
            eprintln!("{before:?} to {after:?} over {transport:?}");
            let server = Server::new(transport, Script::new(before));
            let gateway = serve_one(&server, fast_retries(json!({}))).await;
            let client = gateway.modern();
            let pid = client.echo("s__echo", "before").await;
            server.rewrite(|script| *script = Script::new(after));
            if transport == Transport::Stdio {
                process::signal(pid, Signal::KILL);
            }
            wait_until_callable(&client, "s__echo").await;
            assert_eq!(gateway.server("s").await["era"], format!("{after:?}").to_lowercase());
        }
    }
}

#[tokio::test]
async fn a_pinned_era_is_the_only_one_tried() {
    let (legacy, other) = (Server::stdio(Script::legacy()), Server::stdio(Script::legacy()));
    let gateway = serve(json!({"mcp_servers": {
        "right": legacy.entry_with(json!({"protocol": "legacy"})),
        "wrong": other.entry_with(merged(stay_parked(), json!({"protocol": "modern"}))),
    }}))
    .await;
    gateway.modern().echo("right__echo", "hello").await;
    assert!(legacy.ledger().received(PROBE).is_empty());
    gateway.wait_for_status("wrong", "state", "parked").await;
    assert!(other.ledger().received("initialize").is_empty());
}

#[tokio::test]
async fn a_url_that_speaks_only_legacy_sse_is_found_out() {
    let server = Server::new(Transport::Sse, Script::legacy());
    let gateway = serve(json!({"mcp_servers": {"s": {"url": server.url()}}})).await;
    gateway.modern().echo("s__echo", "hello").await;
    assert_eq!(gateway.server("s").await["transport"], "sse");
}
