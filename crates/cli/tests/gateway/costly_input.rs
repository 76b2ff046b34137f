//! Input that is costly to handle is bounded, and harms only the tool or list that it is in.

use crate::support::*;

async fn warnings(gateway: &Gateway) -> String {
    gateway.server("s").await["warnings"].to_string()
}

#[tokio::test]
async fn a_list_past_its_limit_of_entries_is_cut_short_and_the_status_says_why() {
    let junk = vec!["1"; 5000].join(",");
    let server =
        Server::stdio(Script::modern().offering(["first"]).with_tool(junk).with_tool(tool("last")));
    let limits = json!({"limits": {"list_items": 1000}});
    let gateway = serve(merged(with_server(&server, json!({})), limits)).await;
    assert_eq!(gateway.modern().tools().await, ["s__first"]);
    assert_mentions(&warnings(&gateway).await, "limits.list_items");
    assert_eq!(gateway.server("s").await["warnings"].as_array().unwrap().len(), 2);
}

#[tokio::test]
async fn a_tool_whose_schema_is_too_costly_is_withheld_alone() {
    let copies = vec![json!({"$ref": "#/$defs/a"}); 300];
    let schema =
        json!({"type": "object", "allOf": copies, "$defs": {"a": {"title": "x".repeat(5000)}}});
    let costly = json!({"name": "costly", "inputSchema": schema});
    let server = Server::stdio(Script::legacy().offering(["echo"]).with_tool(costly));
    let dialect = json!({"schema_dialect": "gemini"});
    let gateway = serve(merged(with_server(&server, json!({})), dialect)).await;
    for client in [gateway.legacy().await, gateway.modern()] {
        client.echo("s__echo", "before any list").await;
        assert_eq!(client.tools().await, ["s__echo"]);
    }
    assert_mentions(&warnings(&gateway).await, "too much work");
}

#[tokio::test]
async fn a_large_catalog_is_listed_searched_and_called() {
    let names = (0..6000).map(|n| format!("t{n}"));
    let server = Server::stdio(Script::modern().offering(names));
    let small = Server::stdio(Script::legacy());
    let gateway = serve(json!({
        "mcp_servers": {"s": server.entry(), "small": small.entry()},
        "policies": [{"name": "no", "tools": ["s__t0"], "action": "deny"}],
        "agents": {"searching": {"servers": ["s"], "expose": "search"}},
    }))
    .await;
    let client = gateway.modern();
    client.echo("small__echo", "small").await;
    client.echo("s__t5999", "large").await;
    assert_eq!(client.tools().await.len(), 5999 + 3);
    let searching = gateway.client(ClientOptions::http(Era::Legacy).of_agent("searching")).await;
    let query = format!("t4321{}", " the".repeat(200_000));
    assert_mentions(
        searching.call("search_tools", json!({"query": query})).await.text(),
        "s__t4321",
    );
}

#[tokio::test]
async fn a_flood_of_log_messages_is_cut_off_and_the_call_is_answered() {
    let server = Server::stdio(Script::legacy());
    let gateway = serve_one(&server, json!({})).await;
    let params = json!({"level": "debug", "data": "x".repeat(100_000)});
    let log = json!({"jsonrpc": "2.0", "method": "notifications/message", "params": params});
    let flood = Step::Emit(log.to_string().repeat(100));
    assert_eq!(gateway.modern().call("s__echo", plan("done", [flood])).await.text(), "done");
    gateway.wait_for_log("notifications/message comes too fast").await;
}

#[tokio::test]
async fn a_large_call_gets_its_question_and_its_large_reply_in_every_pairing() {
    let text = "x".repeat(600_000);
    Fleet::each_pairing(json!({}), async |client, name, _, pairing| {
        let arguments = plan(&text, [Step::elicit("sure?")]);
        let params = json!({"name": format!("{name}__ask"), "arguments": arguments});
        let reply = client.request_answering("tools/call", params).await;
        assert!(reply.text() == text, "{pairing}");
    })
    .await;
}

#[tokio::test]
async fn a_question_with_too_many_values_is_refused() {
    let server = Server::stdio(Script::modern());
    let gateway = serve_one(&server, json!({})).await;
    let client = gateway.legacy().await;
    let question = Step::sample(json!({"metadata": {"rows": vec![0; 200_001]}}));
    let reply = client.call("s__ask", plan("done", [question])).await;
    assert_eq!(reply.failure(), Some("denied"));
    assert_mentions(reply.raw(), "more than 200000 values");
    assert!(client.received("sampling/createMessage").is_empty());
}

#[tokio::test]
async fn a_server_whose_handshake_is_too_long_is_not_connected() {
    let talkative = Script { instructions: Some("x".repeat(3 << 20)), ..Script::legacy() };
    let capabilities = json!({"experimental": {"a": {"b": "x".repeat(100_000)}}});
    let boastful = Script { capabilities, ..Script::legacy() };
    for (script, reason) in [(talkative, "longer than 2 MiB"), (boastful, "longer than 64 KiB")] {
        let server = Server::stdio(script);
        let gateway = serve(with_server(&server, stay_parked())).await;
        assert!(gateway.modern().tools().await.is_empty());
        assert_mentions(&gateway.server("s").await["error"].to_string(), reason);
    }
}

#[tokio::test]
async fn an_initialize_that_is_too_long_is_refused() {
    let gateway = serve(json!({})).await;
    let params = json!({"protocolVersion": "2025-11-25", "padding": "x".repeat(3 << 20)});
    let request = json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params});
    let client = gateway.legacy().await;
    let reply = client.start_raw(json!(1), request.to_string()).reply().await;
    assert_mentions(reply.raw(), "`initialize` is larger than");
}
