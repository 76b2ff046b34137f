//! Search mode, schema dialects and the sampler, as a gateway's clients see them.

use mcpool_testkit::{ClientOptions, Era, MockApi, Step, eventually, plan};

use super::*;

#[tokio::test]
async fn search_mode_lists_its_own_tools_and_reaches_all_that_are_not_hidden() {
    let region =
        json!({ "properties": { "region": { "type": "string", "x-mcp-header": "Region" } } });
    let refund = merged(tool("refund_order"), json!({ "inputSchema": region }));
    let server = Server::http(Script::modern().with_tool(refund).with_tool(tool("purge_order")));
    let entry = server.entry_with(json!({ "tools": { "exclude": ["purge*"] } }));
    let home = home(entry, json!({ "expose": "search", "keep_listed": "s__peek" }));
    let gateway = home.serve().await;
    for era in Era::ALL {
        let client = gateway.client(ClientOptions::http(era)).await;
        assert_eq!(
            client.tools().await,
            ["search_tools", "call_tool", "call_read_only_tool", "s__peek"]
        );
        let found = client.call("search_tools", json!({ "query": "orders" })).await;
        assert!(found.text().contains("s__refund_order") && !found.text().contains("purge"));

        let arguments = json!({ "text": "paid", "region": "eu" });
        let reply =
            client.call("call_tool", json!({ "name": "s__refund_order", "arguments": arguments }));
        assert_eq!(reply.await.text(), "paid");
        assert_eq!(server.ledger().last("tools/call").headers["mcp-param-region"], "eu");

        let asking = json!({ "name": "s__ask", "arguments": plan("", [Step::elicit("Sure?")]) });
        let reply = client
            .request_answering("tools/call", json!({ "name": "call_tool", "arguments": asking }))
            .await;
        assert_eq!(reply.report()["answers"][0]["action"], "accept");

        for refused in
            [json!({ "name": "s__purge_order" }), json!({ "name": "call_tool" }), json!({})]
        {
            assert_eq!(client.call("call_tool", refused).await.result()["isError"], true);
        }
    }
    assert!(!server.ledger().arrivals().any(|it| it.raw.contains("purge")));
}

#[tokio::test]
async fn search_names_the_servers_and_takes_one_of_them_and_a_limit() {
    let server = Server::http(Script::modern());
    let about = server.entry_with(json!({ "description": "The other shop" }));
    let settings = json!({
        "expose": "search",
        "mcp_servers": { "t": about, "vault": server.entry() },
        "policies": [{ "tools": "vault__*", "action": "deny" }, { "servers": "vault", "action": "deny" }],
    });
    let gateway = home(server.entry(), settings).serve().await;
    let client = gateway.modern();
    let description = client.list("tools/list", "tools").await[0]["description"].to_string();
    assert!(description.ends_with("Servers: s, t (The other shop).\""), "{description}");
    for (arguments, expected) in [
        (json!({ "query": "echo" }), json!(["s__echo", "t__echo"])),
        (json!({ "query": "echo", "limit": 1, "server": null }), json!(["s__echo"])),
        (json!({ "query": "echo", "server": "t" }), json!(["t__echo"])),
        (json!({ "query": "", "server": "t", "limit": "2" }), json!(["t__ask", "t__echo"])),
        (json!({ "query": "", "server": "vault" }), json!([])),
    ] {
        let found: Value = client.call("search_tools", arguments).await.text().parse().unwrap();
        let names = found["tools"].as_array().unwrap().iter().map(|it| it["name"].clone());
        assert_eq!(names.collect::<Value>(), expected);
    }
    assert!(client.call("search_tools", json!({ "query": "a", "limit": 0 })).await.is_failure());
}

#[tokio::test]
async fn the_read_only_way_runs_only_what_a_trusted_server_marks_so() {
    let server = Server::http(Script::modern());
    let untrusted = server.entry_with(json!({ "trust": "untrusted" }));
    let settings = json!({ "expose": "search", "mcp_servers": { "u": untrusted } });
    let gateway = home(server.entry(), settings).serve().await;
    let client = gateway.modern();
    let listed = client.list("tools/list", "tools").await;
    let hints = listed.iter().map(|tool| tool["annotations"]["readOnlyHint"].clone());
    assert_eq!(hints.collect::<Value>(), json!([true, false, true]));
    for (name, is_run) in [("s__peek", true), ("s__echo", false), ("u__peek", false)] {
        let found = client.call("search_tools", json!({ "query": name, "limit": 1 })).await;
        assert_eq!(found.text().contains(r#""readOnly":true"#), is_run, "{name}");
        let call = json!({ "name": name, "arguments": { "text": name } });
        assert_eq!(client.call("call_read_only_tool", call).await.is_failure(), !is_run);
        assert_eq!(server.ledger().runs(name), usize::from(is_run));
    }
}

#[tokio::test]
async fn search_mode_announces_only_changes_of_its_own_list() {
    let server = Server::stdio(Script::legacy());
    let settings = json!({ "expose": "search", "keep_listed": "s__listed" });
    let gateway = home(server.entry(), settings).serve().await;
    let client = gateway.legacy().await;
    let _listening = client.listen(&[]).await;
    client.tools().await;
    for name in ["unlisted", "listed"] {
        server.rewrite(|script| script.tools.push(tool(name).to_string()));
        client.call("s__echo", plan("", [Step::ListChanged("tools".into())])).await;
        let search = async || client.call("search_tools", json!({ "query": name })).await;
        eventually(name, search, |found| found.text().contains(&format!("s__{name}"))).await;
    }
    client.wait_for_messages("notifications/tools/list_changed", 1).await;
    assert_eq!(
        client.tools().await,
        ["search_tools", "call_tool", "call_read_only_tool", "s__listed"]
    );
    assert_eq!(client.received("notifications/tools/list_changed").len(), 1);
}

#[tokio::test]
async fn a_dialect_repairs_one_agents_schemas_and_undoes_the_repairs() {
    let server = Server::stdio(Script::legacy().offering([""; 0]).with_tool(odd_tool()));
    let agents = json!({ "picky": { "servers": ["s"], "schema_dialect": "anthropic" } });
    let gateway = home(server.entry(), json!({ "agents": agents })).serve().await;
    let plain = gateway.modern().list("tools/list", "tools").await;
    assert_eq!(plain[0]["inputSchema"], odd_tool()["inputSchema"]);

    let picky = gateway.client(ClientOptions::http(Era::Legacy).of_agent("picky")).await;
    let listed = picky.list("tools/list", "tools").await;
    assert_eq!(listed[0]["inputSchema"]["properties"]["_filter"]["type"], "string");
    picky.call("s__odd", json!({ "_filter": "x" })).await;
    let sent = server.ledger().last("tools/call").message();
    assert_eq!(sent["params"]["arguments"], json!({ "$filter": "x" }));
}

#[tokio::test]
async fn the_sampler_serves_only_clients_that_cannot_sample() {
    let model = MockApi::saying("from the sampler").await;
    for kind in Era::ALL {
        let server = Server::stdio(Script::new(kind));
        let settings = json!({ "sampler": { "url": model.url(), "model": "m" } });
        let gateway = home(server.entry(), settings).serve().await;
        for era in Era::ALL {
            for (declared, uses_sampler) in [(json!({}), true), (json!({ "sampling": {} }), false)]
            {
                let client = gateway.client(ClientOptions::http(era).declaring(declared)).await;
                let call =
                    json!({ "name": "s__ask", "arguments": plan("", [Step::sample(json!({}))]) });
                let reply = client.request_answering("tools/call", call).await;
                let answer = reply.report()["answers"][0]["content"]["text"].as_str().unwrap();
                assert_eq!(answer == "from the sampler", uses_sampler, "{kind:?}, {era:?}");
            }
        }
    }
}
