//! Malformed, oversized or too deeply nested input fails one request, with a clear error.

use crate::support::*;

const MEBIBYTE: usize = 1 << 20;

async fn serve_limited(server: &Server, limits: Value) -> Gateway {
    serve(merged(with_server(server, fast_retries(json!({}))), json!({"limits": limits}))).await
}

fn nested(depth: usize) -> String {
    format!(r#"{{"deep":{}{}}}"#, "[".repeat(depth), "]".repeat(depth))
}

#[tokio::test]
async fn malformed_requests_are_refused_over_http() {
    let server = Server::stdio(Script::legacy());
    let gateway = serve_one(&server, json!({})).await;
    let client = gateway.legacy().await;
    let call = |params: &str| {
        format!(r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{params}}}"#)
            .into_bytes()
    };
    let unparsable = [
        b"".to_vec(),
        b"{".to_vec(),
        b"not json".to_vec(),
        [call(r#"{"name":"s__echo"}"#), b" trailing".to_vec()].concat(),
        call(r#"{"name":"s__echo","arguments":{"a":01}}"#),
        call(r#"{"name":"s__echo","arguments":{"a":[1,]}}"#),
        call(r#"{"name":"s__echo","arguments":{"a":"\q"}}"#),
        call("{\"name\":\"s__echo\",\"arguments\":{\"a\":\"line\nbreak\"}}"),
        call(r#"{"name":"s__echo","arguments":{"a":"?"}}"#)
            .iter()
            .map(|&byte| if byte == b'?' { 0xff } else { byte })
            .collect(),
    ];
    for body in unparsable {
        let response = client.post(&body).send().await;
        assert_eq!(response.status, 400, "{}", body.escape_ascii());
        assert_eq!(response.reply().await.code(), Some(-32700), "{}", body.escape_ascii());
    }
    let invalid = [
        b"7".to_vec(),
        b"[]".to_vec(),
        b"{}".to_vec(),
        br#"{"jsonrpc":"2.0","id":1,"method":7}"#.to_vec(),
        br#"{"jsonrpc":"2.0","id":{},"method":"ping"}"#.to_vec(),
        call("{}"),
        call("[]"),
        call(r#"{"name":7}"#),
        call(r#"{"name":"s__echo","_meta":7}"#),
    ];
    for body in invalid {
        let reply = client.post(&body).send().await.reply().await;
        assert!(
            matches!(reply.code(), Some(-32600 | -32602)),
            "{}: {reply:?}",
            body.escape_ascii()
        );
    }
    assert_eq!(server.ledger().total_runs(), 0);
    client.echo("s__echo", "still here").await;
}

#[tokio::test]
async fn a_request_that_could_be_read_in_two_ways_is_refused() {
    let server = Server::stdio(Script::legacy());
    let gateway = serve_one(&server, json!({"tools": {"exclude": ["echo"]}})).await;
    let client = gateway.legacy().await;
    let ambiguous = [
        r#""method":"tools/call","params":{"name":"s__peek","name":"echo"}"#,
        r#""method":"tools/call","params":{"name":"s__peek","n\u0061me":"echo"}"#,
        r#""method":"tools/call","params":{"name":"s__peek","Name":"echo"}"#,
        r#""method":"tools/call","params":{"name":"s__peek","arguments":{},"arguments":{}}"#,
        r#""method":"tools/call","params":{"name":"s__peek","arguments":{},"argumentſ":{}}"#,
        r#""method":"tools/call","params":{"name":"s__peek"},"params":{"name":"echo"}"#,
        r#""method":"tools/call","params":{"name":"s__peek"},"Params":{"name":"echo"}"#,
        r#""method":"ping","method":"tools/call","params":{"name":"s__peek"}"#,
        r#""id":2,"method":"tools/call","params":{"name":"s__peek"}"#,
    ];
    for fields in ambiguous {
        let body = format!(r#"{{"jsonrpc":"2.0","id":1,{fields}}}"#);
        let reply = client.post(body).send().await.reply().await;
        assert!(reply.code().is_some(), "{fields}: {reply:?}");
    }
    assert!(server.ledger().received("tools/call").is_empty());
}

#[tokio::test]
async fn a_bad_line_on_stdio_fails_alone() {
    let server = Server::stdio(Script::legacy());
    let home = home(merged(
        with_server(&server, json!({})),
        json!({"limits": {"message_bytes": MEBIBYTE}}),
    ));
    let client = home.stdio(ClientOptions::new(Era::Modern, Via::Stdio)).await;
    assert_eq!(client.start_raw(Value::Null, "{oops").reply().await.code(), Some(-32700));

    let huge = format!(r#"{{"text":"{}"}}"#, "x".repeat(2 * MEBIBYTE));
    for (arguments, cause) in [(huge, "message_bytes"), (nested(100_000), "json_depth")] {
        let request = raw_call(&client, "\"bad\"", "s__echo", &arguments);
        let reply = client.start_raw(json!("bad"), request).reply().await;
        assert!(reply.is_failure());
        assert_mentions(reply.raw(), cause);
    }
    assert_eq!(server.ledger().total_runs(), 0);
    client.echo("s__echo", "still here").await;
}

#[tokio::test]
async fn an_oversized_request_is_refused_with_413() {
    let server = Server::stdio(Script::legacy());
    let gateway = serve_limited(&server, json!({"message_bytes": 16_384})).await;
    let client = gateway.modern();
    let arguments = format!(r#"{{"text":"{}"}}"#, "x".repeat(20_000));
    let response = client.post(raw_call(&client, "1", "s__echo", &arguments)).send().await;
    assert_eq!(response.status, 413);
    assert_mentions(&response.text().await, "message_bytes");
    gateway.modern().echo("s__echo", &"x".repeat(10_000)).await;
}

#[tokio::test]
async fn depth_is_limited_in_both_directions() {
    for transport in [Transport::Stdio, Transport::Json, Transport::Events] {
        let server = Server::new(transport, Script::legacy());
        let gateway = serve_one(&server, json!({})).await;
        let client = gateway.legacy().await;
        let send = async |depth| {
            client
                .post(raw_call(&client, "9", "s__echo", &nested(depth)))
                .send()
                .await
                .reply()
                .await
        };
        send(100).await.text();
        assert_mentions(&send(100_000).await["error"].to_string(), "json_depth");

        let bystander = client.start_call("s__echo", plan("bystander", [Step::gate("go")]));
        server.wait_for_run("bystander").await;
        let reply = client.call("s__echo", plan("deep", [Step::Result(nested(100_000))])).await;
        assert!(reply.is_failure());
        assert_mentions(reply.raw(), "json_depth");
        server.open("go");
        assert_eq!(bystander.reply().await.text(), "bystander");
    }
}

#[tokio::test]
async fn an_oversized_reply_fails_only_its_call() {
    for (era, transport) in Server::KINDS {
        eprintln!("{era:?} over {transport:?}");
        let server = Server::new(transport, Script::new(era));
        let gateway = serve_limited(&server, json!({"message_bytes": MEBIBYTE})).await;
        let client = gateway.modern();
        let bystander = client.start_call("s__echo", plan("bystander", [Step::gate("go")]));
        server.wait_for_run("bystander").await;

        let reply = client.call("s__peek", plan("huge", [Step::Fill(2 * MEBIBYTE)])).await;
        assert_eq!(reply.failure(), Some("too_large"), "{reply:?}");
        assert_mentions(reply.raw(), "message_bytes");
        assert_eq!(server.ledger().runs("huge"), 1);
        server.open("go");
        assert_eq!(bystander.reply().await.text(), "bystander");
    }
}

#[tokio::test]
async fn an_oversized_reply_is_matched_by_an_id_at_its_end() {
    let server = Server::stdio(Script::legacy());
    let gateway = serve_limited(&server, json!({"message_bytes": 65_536})).await;
    // The TypeScript SDK writes the id last.
    let text = r#"{"result":{"id":0,"text":"$MEBIBYTE"},"jsonrpc":"2.0","id":$ID}"#;
    let steps = [Step::Reply(text.into())];
    let reply = gateway.modern().call("s__echo", plan("huge", steps)).await;
    assert_eq!(reply.failure(), Some("too_large"), "{reply:?}");
}

#[tokio::test]
async fn an_endless_reply_is_cut_off_in_bounded_memory() {
    for (era, transport) in Server::KINDS {
        eprintln!("{era:?} over {transport:?}");
        let server = Server::new(transport, Script::new(era));
        let gateway = serve_limited(&server, json!({"message_bytes": MEBIBYTE})).await;
        let client = gateway.modern();
        client.echo("s__echo", "warm").await;
        let before = process::peak_memory(gateway.pid());

        let reply = client.call("s__echo", plan("endless", [Step::Endless])).await;
        assert_eq!(reply.failure(), Some("too_large"), "{reply:?}");
        wait_until_callable(&client, "s__echo").await;
        let growth = process::peak_memory(gateway.pid()) - before;
        assert!(growth < 48 * MEBIBYTE, "memory grew by {growth} bytes");
    }
}

#[tokio::test]
async fn a_malformed_reply_fails_its_call_at_once() {
    let replies = [
        r#"{"jsonrpc":"2.0","id":$ID,"result":{"content":[}}"#,
        r#"{"jsonrpc":"2.0","id":$ID,"result":{"n":NaN}}"#,
        r#"{"jsonrpc":"2.0","id":$ID}"#,
    ];
    for transport in [Transport::Stdio, Transport::Json, Transport::Events, Transport::Sse] {
        let server = Server::new(transport, Script::legacy());
        let gateway = serve_one(&server, json!({})).await;
        let client = gateway.modern();
        for text in replies {
            eprintln!("{text} over {transport:?}");
            let reply = client.call("s__echo", plan(text, [Step::Reply(text.into())])).await;
            assert!(reply.failure().is_some() || reply.code().is_some(), "{reply:?}");
            assert_eq!(server.ledger().runs(text), 1);
            client.echo("s__echo", "still here").await;
        }
    }
}

#[tokio::test]
async fn calls_in_flight_are_capped() {
    let server = Server::stdio(Script::legacy());
    let gateway = serve_limited(&server, json!({"calls_in_flight": 3})).await;
    let client = gateway.modern();
    let held: Vec<_> =
        (0..3).map(|_| client.start_call("s__echo", plan("held", [Step::gate("go")]))).collect();
    server.wait_for("the cap to be reached", |ledger| ledger.runs("held") == 3).await;

    let refused = gateway.legacy().await.call("s__echo", json!({"text": "one more"})).await;
    assert_eq!(refused.failure(), Some("rate_limited"), "{refused:?}");
    server.open("go");
    join_all(held.into_iter().map(Pending::reply)).await;
    wait_until_callable(&client, "s__echo").await;
    assert_eq!(server.ledger().runs("one more"), 0);
}

#[tokio::test]
async fn a_full_server_queues_calls_for_a_bounded_time() {
    let server = Server::stdio(Script::legacy());
    let gateway =
        serve_one(&server, json!({"max_concurrent_calls": 1, "queue_timeout": 0.2})).await;
    let client = gateway.modern();
    gateway.wait_for_status("s", "state", "connected").await;
    let held = client.start_call("s__echo", plan("held", [Step::gate("go")]));
    server.wait_for_run("held").await;

    let refused = client.call("s__echo", json!({"text": "queued"})).await;
    assert!(matches!(refused.failure(), Some("rate_limited" | "unavailable")), "{refused:?}");
    server.open("go");
    assert_eq!(held.reply().await.text(), "held");
    assert_eq!(server.ledger().runs("queued"), 0);
}
