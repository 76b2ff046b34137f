//! A reply, a progress report or a cancellation reaches its own call or nobody.

use crate::support::*;

#[tokio::test]
async fn thirty_two_clients_with_the_same_ids_share_one_process() {
    for server_era in Era::ALL {
        let server = Server::stdio(Script::new(server_era));
        let gateway = serve_one(&server, json!({})).await;
        let mut calls = Vec::new();
        for n in 0..32 {
            let (era, via) =
                [(Era::Legacy, Via::Http), (Era::Legacy, Via::Sse), (Era::Modern, Via::Http)]
                    [n % 3];
            let client = gateway.client(ClientOptions::new(era, via)).await;
            let text = format!("client {n}");
            let steps = [Step::Progress, Step::gate("go"), Step::Progress];
            let params = json!({"name": "s__echo", "arguments": plan(&text, steps), "_meta": {"progressToken": "p"}});
            let request = merged(client.compose("tools/call", params), json!({"id": 77}));
            calls.push((client.start_raw(json!(77), request.to_string()), client, text));
        }
        server.wait_for("all calls to be in flight", |ledger| ledger.total_runs() == 32).await;
        server.open("go");

        for (pending, client, text) in calls {
            assert_eq!(pending.reply().await.text(), text);
            let reports: Vec<_> =
                client.received(PROGRESS).iter().map(|r| r["params"].clone()).collect();
            let own = [1, 2].map(|n| json!({"progressToken": "p", "progress": n, "message": text}));
            assert_eq!(reports, own);
            assert!(client.received("").is_empty());
        }
        assert_eq!(server.ledger().launches().len(), 1);
    }
}

#[tokio::test]
async fn an_id_comes_back_with_its_type_and_its_text() {
    let server = Server::stdio(Script::legacy());
    let gateway = serve_one(&server, json!({})).await;
    let ids =
        [r#""42""#, "42", "0", "-7", r#""""#, r#""a\"b\u00e9""#, "123456789012345678901234567890"];
    for (era, via) in Client::KINDS {
        let client = gateway.client(ClientOptions::new(era, via)).await;
        for id in ids {
            let request = raw_call(&client, id, "s__echo", r#"{"text":"hello"}"#);
            let reply = client.start_raw(serde_json::from_str(id).unwrap(), request).reply().await;
            assert_eq!(reply.text(), "hello");
            assert_mentions(reply.raw(), &format!(r#""id":{id}"#));
        }
    }
}

#[tokio::test]
async fn a_client_that_asked_for_no_progress_gets_none() {
    let server = Server::stdio(Script::legacy());
    let gateway = serve_one(&server, json!({})).await;
    for (era, via) in Client::KINDS {
        let client = gateway.client(ClientOptions::new(era, via)).await;
        assert_eq!(client.call("s__echo", plan("quiet", [Step::Progress])).await.text(), "quiet");
        assert!(client.received(PROGRESS).is_empty());
    }
}

#[tokio::test]
async fn a_cancellation_passes_the_queue_and_hits_only_its_own_call() {
    let server = Server::stdio(Script::legacy());
    let gateway =
        serve_one(&server, json!({"max_concurrent_calls": 2, "queue_timeout": NEVER})).await;
    let (alice, bob, carol) =
        (gateway.legacy().await, gateway.legacy().await, gateway.legacy().await);
    let bobs = bob.start_call("s__echo", plan("bob", [Step::gate("go")]));
    let alices = alice.start_call("s__echo", plan("alice", [Step::gate("never")]));
    assert_eq!(alices.id, bobs.id);
    server.wait_for("both calls to run", |ledger| ledger.total_runs() == 2).await;
    let queued = carol.start_call("s__echo", json!({"text": "carol"}));
    gateway.wait_for_status("s", "calls_in_flight", 3).await;
    assert_eq!(server.ledger().runs("carol"), 0);

    alice.cancel(&alices).await;
    server.wait_for_event(Event::Cancelled("alice".into())).await;
    assert_eq!(queued.reply().await.text(), "carol");
    server.open("go");
    assert_eq!(bobs.reply().await.text(), "bob");
}

#[tokio::test]
async fn a_call_cancelled_in_the_queue_is_never_sent() {
    let server = Server::stdio(Script::legacy());
    let home =
        home(with_server(&server, json!({"max_concurrent_calls": 1, "queue_timeout": NEVER})));
    // One pipe keeps the call and its cancellation in order.
    let client = home.stdio(ClientOptions::new(Era::Legacy, Via::Stdio)).await;
    let first = client.start_call("s__echo", plan("first", [Step::gate("go")]));
    server.wait_for_run("first").await;
    let queued = client.start_call("s__echo", json!({"text": "queued"}));
    client.cancel(&queued).await;
    client.request("ping", json!({})).await.result();

    server.open("go");
    first.reply().await.text();
    client.echo("s__echo", "last").await;
    assert_eq!(server.ledger().runs("queued"), 0);
    assert!(!queued.is_answered());
}

#[tokio::test]
async fn a_late_reply_is_dropped_and_the_connection_kept() {
    for era in Era::ALL {
        let server = Server::stdio(Script::new(era));
        let gateway = serve_one(&server, json!({})).await;
        let client = gateway.client(ClientOptions::new(Era::Legacy, Via::Sse)).await;
        let steps = [Step::IgnoreCancel, Step::gate("go"), Step::Progress];
        let pending = client.start_call("s__echo", plan("late", steps));
        server.wait_for_run("late").await;
        client.cancel(&pending).await;
        server.wait_for_event(Event::Cancelled("late".into())).await;
        server.open("go");
        server.wait_for_event(Event::Finished("late".into())).await;

        client.echo("s__echo", "next").await;
        assert!(!pending.is_answered());
        assert!(client.received(PROGRESS).is_empty());
        assert_eq!(server.ledger().launches().len(), 1);
    }
}

#[tokio::test]
async fn replies_and_progress_for_no_call_reach_nobody() {
    let server = Server::stdio(Script::legacy());
    let gateway = serve_one(&server, json!({})).await;
    let client = gateway.client(ClientOptions::new(Era::Legacy, Via::Sse)).await;
    let strays = [
        r#"{"jsonrpc":"2.0","id":987654321,"result":{"content":[]}}"#,
        r#"{"jsonrpc":"2.0","id":"other","error":{"code":1,"message":"stray"}}"#,
        r#"{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":"other","progress":1}}"#,
    ];
    let steps = strays.map(|stray| Step::Emit(stray.into()));
    assert_eq!(client.start_call("s__echo", plan("mine", steps)).reply().await.text(), "mine");
    assert!(client.received("").is_empty() && client.received(PROGRESS).is_empty());
}

#[tokio::test]
async fn a_closed_stream_does_not_cancel_a_legacy_call() {
    let server = Server::stdio(Script::legacy());
    let gateway = serve_one(&server, json!({})).await;
    let client = gateway.legacy().await;
    for (text, first) in [("streaming", Step::Progress), ("silent", Step::Sleep(0))] {
        let pending = client.start_call("s__echo", plan(text, [first, Step::gate(text)]));
        server.wait_for_run(text).await;
        // The first call's progress report shows that its stream is open.
        client.wait_for_messages(PROGRESS, 1).await;
        let before = process::descriptors(gateway.pid());
        pending.hang_up();
        let descriptors = || process::descriptors(gateway.pid());
        until("the gateway to close the connection", descriptors, |&open| open < before).await;
        // A cancellation would reach the server before this call, which takes the same pipe.
        client.echo("s__echo", "after the close").await;
        server.open(text);
        server.wait_for_event(Event::Finished(text.into())).await;
    }
}

#[tokio::test]
async fn a_client_that_reads_nothing_stalls_nobody_else() {
    let server = Server::stdio(Script::legacy());
    let gateway = serve_one(&server, json!({})).await;
    let non_reader = gateway.modern();
    let params = json!({"name": "s__echo", "arguments": plan("flood", [Step::ProgressFlood(10_000)]), "_meta": {"progressToken": 1}});
    let unread = non_reader.post(non_reader.compose("tools/call", params).to_string()).send().await;
    server.wait_for_event(Event::Finished("flood".into())).await;

    gateway.modern().echo("s__echo", "behind the flood").await;
    assert_eq!(unread.reply().await.text(), "flood");
}
