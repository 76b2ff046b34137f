//! Any client works with any server, whatever the era and the transport of each.

use crate::support::*;

#[tokio::test]
async fn tools_prompts_and_resources_work_in_every_pairing() {
    Fleet::each_pairing(json!({}), async |client, name, server, text| {
        let tool = format!("{name}__echo");
        assert!(client.tools().await.contains(&tool));
        let called = client.call(&tool, json!({"text": text})).await;
        assert_eq!(called.text(), text);
        assert_eq!(called.report()["server"], name);
        assert_eq!(called.report()["tool"], "echo");
        assert_eq!(server.ledger().runs(text), 1);

        let prompt = format!("{name}__greet");
        assert!(client.list("prompts/list", "prompts").await.iter().any(|p| p["name"] == prompt));
        let params = json!({"name": prompt, "arguments": {"text": "hi"}});
        let got = client.request("prompts/get", params).await;
        assert_eq!(got.result()["messages"][0]["content"]["text"], "hi");
        assert_eq!(got.report()["tool"], "greet");

        let uri = format!("test://{name}/doc");
        assert!(client.list("resources/list", "resources").await.iter().any(|r| r["uri"] == uri));
        let read = client.request("resources/read", json!({"uri": uri})).await;
        assert_eq!(read.result()["contents"][0]["text"], format!("{name} has {uri}"));

        if client.era() == Era::Modern {
            for reply in [&called, &got, &read] {
                assert_eq!(reply.result()["resultType"], "complete", "{reply:?}");
            }
            assert!(read.result()["ttlMs"].is_u64(), "{read:?}");
            assert!(read.result()["cacheScope"].is_string(), "{read:?}");
        }
    })
    .await;
}

#[tokio::test]
async fn progress_and_cancellation_work_in_every_pairing() {
    Fleet::each_pairing(json!({}), async |client, name, server, text| {
        let earlier = client.received(PROGRESS).len();
        let steps = [Step::Progress, Step::Progress, Step::gate("never")];
        let pending = client.start_call(&format!("{name}__echo"), plan(text, steps));
        let reports = client.wait_for_messages(PROGRESS, earlier + 2).await;
        for (report, count) in reports[earlier..].iter().zip(1..) {
            let expected = json!({"progressToken": pending.id, "progress": count, "message": text});
            assert_eq!(report["params"], expected);
        }

        client.cancel(&pending).await;
        server.wait_for_event(Event::Cancelled(text.to_owned())).await;
        client.echo(&format!("{name}__echo"), "still here").await;
        assert_eq!(server.ledger().runs(text), 1);
    })
    .await;
}

#[tokio::test]
async fn a_servers_errors_reach_the_client_in_every_pairing() {
    Fleet::each_pairing(json!({}), async |client, name, _, text| {
        let reply = client.call(&format!("{name}__echo"), plan(text, [Step::Error(4711)])).await;
        assert_eq!(reply["error"], json!({"code": 4711, "message": text}));
    })
    .await;
}

#[tokio::test]
async fn each_legacy_revision_is_spoken_on_both_sides() {
    let revisions = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"];
    let servers = revisions.map(|v| Server::http(Script { version: v.into(), ..Script::legacy() }));
    let entries = servers.iter().enumerate().map(|(n, server)| (format!("s{n}"), server.entry()));
    let gateway = serve(json!({"mcp_servers": Value::from_iter(entries)})).await;
    for revision in revisions {
        let client = gateway.client(ClientOptions::http(Era::Legacy).speaking(revision)).await;
        assert_eq!(client.handshake_result().await["protocolVersion"], revision);
        for n in 0..servers.len() {
            client.echo(&format!("s{n}__echo"), revision).await;
        }
    }
}

#[tokio::test]
async fn a_tls_server_is_reached_over_one_http2_connection() {
    let server = Server::new(Transport::Tls, Script::modern());
    let gateway = serve_one(&server, json!({})).await;
    let client = gateway.modern();
    client.echo("s__echo", "warm").await;
    let connections = server.ledger().count(&Event::Connected);

    let calls: Vec<_> =
        (0..16).map(|_| client.start_call("s__echo", plan("many", [Step::gate("go")]))).collect();
    server.wait_for("all calls to run at once", |ledger| ledger.runs("many") == 16).await;
    server.open("go");
    for call in calls {
        assert_eq!(call.reply().await.text(), "many");
    }
    assert_eq!(server.ledger().last("tools/call").line, "POST /mcp HTTP/2.0");
    assert_eq!(server.ledger().count(&Event::Connected), connections);
}

#[tokio::test]
async fn a_certificate_of_another_authority_is_refused() {
    let server = Server::new(Transport::Tls, Script::modern());
    let stranger = Server::new(Transport::Tls, Script::modern());
    let gateway = serve(json!({"mcp_servers": {
        "wrong": merged(stranger.entry_with(stay_parked()), json!({"url": server.url()})),
        "unchecked": {"url": stranger.url(), "ssl_verify": false},
    }}))
    .await;
    gateway.modern().echo("unchecked__echo", "hello").await;
    let row = gateway.wait_for_status("wrong", "state", "parked").await;
    assert_mentions(&row["error"].to_string(), "certificate");
    assert_eq!(server.ledger().arrivals().count(), 0);
}
