//! Servers whose bytes are odd, but whose meaning is clear.

use crate::support::*;

/// Checks that a server with these quirks reports progress and answers, on one connection.
async fn assert_works(transport: Transport, era: Era, quirks: &[Quirk]) -> (Server, Gateway) {
    eprintln!("{era:?} over {transport:?} with {quirks:?}");
    let server = Server::new(transport, Script { quirks: quirks.to_vec(), ..Script::new(era) });
    let gateway = serve_one(&server, json!({})).await;
    let client = gateway.modern();
    for text in ["first", "second"] {
        let reply = client.start_call("s__echo", plan(text, [Step::Progress])).reply().await;
        assert_eq!(reply.text(), text);
        assert_eq!(reply.result()["resultType"], "complete");
    }
    assert_eq!(client.received(PROGRESS).len(), 2);
    assert_eq!(gateway.server("s").await["restarts"], 0);
    (server, gateway)
}

#[tokio::test]
async fn a_banner_on_stdout_is_skipped_and_logged() {
    let (_server, gateway) = assert_works(Transport::Stdio, Era::Legacy, &[Quirk::Banner]).await;
    let logs = async || gateway.home().run(&["logs", "s"]).await.stdout + &gateway.stderr();
    eventually("the banner", logs, |logs| logs.contains("Scripted server 1.0 is ready")).await;
}

#[tokio::test]
async fn junk_between_messages_is_skipped() {
    for transport in [Transport::Stdio, Transport::Events, Transport::Sse] {
        let server = Server::new(transport, Script::legacy());
        let gateway = serve_one(&server, json!({})).await;
        let junk =
            ["", "  ", "DEBUG starting", "42", "[]", r#"{"level":"info"}"#, "[INFO] {broken"];
        let steps = junk.map(|line| Step::Emit(line.into()));
        assert_eq!(gateway.modern().call("s__echo", plan("ok", steps)).await.text(), "ok");
    }
}

#[tokio::test]
async fn lines_on_stdout_may_end_in_crlf() {
    assert_works(Transport::Stdio, Era::Modern, &[Quirk::CrLf]).await;
}

#[tokio::test]
async fn event_lines_may_end_in_any_way_at_any_chunk_boundary() {
    let endings: [&[Quirk]; 5] = [
        &[Quirk::CrLf],
        &[Quirk::Cr],
        &[Quirk::SplitsLineEnds],
        &[Quirk::CrLf, Quirk::SplitsLineEnds],
        &[Quirk::Cr, Quirk::SplitsLineEnds],
    ];
    for quirks in endings {
        assert_works(Transport::Events, Era::Legacy, quirks).await;
        assert_works(Transport::Sse, Era::Legacy, quirks).await;
    }
}

#[tokio::test]
async fn an_empty_event_is_not_the_reply() {
    for era in Era::ALL {
        assert_works(Transport::Events, era, &[Quirk::EmptyEvent]).await;
    }
    assert_works(Transport::Sse, Era::Legacy, &[Quirk::EmptyEvent]).await;
}

#[tokio::test]
async fn a_notification_may_be_answered_with_200() {
    assert_works(Transport::Json, Era::Legacy, &[Quirk::OkForNotifications]).await;
}

#[tokio::test]
async fn a_reply_counts_although_its_stream_stays_open() {
    for era in Era::ALL {
        assert_works(Transport::Events, era, &[Quirk::LeavesStreamsOpen]).await;
    }
}

#[tokio::test]
async fn lines_of_json_that_never_end_are_read_as_they_come() {
    assert_works(Transport::Events, Era::Modern, &[Quirk::JsonLines, Quirk::OmitsResultType]).await;
}

#[tokio::test]
async fn a_reply_may_come_in_a_batch() {
    for transport in [Transport::Stdio, Transport::Json, Transport::Events, Transport::Sse] {
        let script = Script { version: "2025-03-26".into(), ..Script::legacy() };
        let server = Server::new(transport, script.with(Quirk::Batches));
        let gateway = serve_one(&server, json!({})).await;
        gateway.modern().echo("s__echo", "batched").await;
    }
}

#[tokio::test]
async fn sloppy_replies_are_understood_and_passed_on_well_formed() {
    let content = r#""result":{"content":[{"type":"text","text":"ok"}]}"#;
    let replies = [
        format!(r#"{{{content},"id":$ID,"jsonrpc":"2.0"}}"#),
        format!(r#"{{"jsonrpc":"2.0","id":"$ID",{content}}}"#),
        format!(r#"{{"id":$ID,{content}}}"#),
        format!(r#"{{"jsonrpc":"2.0","id":$ID,"error":null,{content}}}"#),
        format!(r#"  {{ "jsonrpc" : "2.0" , "id" : $ID , {content} }}  "#),
    ];
    for transport in [Transport::Stdio, Transport::Json] {
        let server = Server::new(transport, Script::legacy());
        let gateway = serve_one(&server, json!({})).await;
        for text in &replies {
            let reply =
                gateway.modern().call("s__echo", plan("", [Step::Reply(text.clone())])).await;
            assert_eq!(reply.text(), "ok");
            assert_eq!(reply["jsonrpc"], "2.0");
            assert!(reply.get("error").is_none(), "{reply:?}");
        }
    }
}

#[tokio::test]
async fn sequential_streamed_calls_reuse_their_connection() {
    for era in Era::ALL {
        let server = Server::new(Transport::Events, Script::new(era));
        let gateway = serve_one(&server, json!({})).await;
        let client = gateway.modern();
        for _ in 0..100 {
            client.echo("s__echo", "again").await;
        }
        let connections = server.ledger().count(&Event::Connected);
        assert!(connections < 20, "{connections} connections for 100 calls");
    }
}

#[tokio::test]
async fn a_stream_to_a_client_ends_at_its_reply() {
    let server = Server::stdio(Script::legacy());
    let gateway = serve_one(&server, json!({})).await;
    for era in Era::ALL {
        let client = gateway.client(ClientOptions::http(era)).await;
        let call = |steps: Vec<Step>| {
            let params = json!({"name": "s__echo", "arguments": plan("done", steps), "_meta": {"progressToken": 1}});
            client.post(client.compose("tools/call", params).to_string()).send()
        };
        let streamed = call(vec![Step::Progress]).await;
        assert!(streamed.is_stream());
        assert_mentions(&within("the stream to end", streamed.text()).await, r#""result""#);
    }
}
