use mcpool::Provider;
use mcpool_testkit::{Script, Server, tool};

use super::*;

fn shop() -> Server {
    let described = |name, text| merged(tool(name), json!({ "description": text }));
    let script =
        Script::legacy().offering(["status"]).with_tool(described("refund", "Refunds an order"));
    Server::http(script.with_tool(described("purge", "Deletes every order")))
}

async fn found(tools: &Toolset, query: &str) -> Value {
    serde_json::from_str(&told(tools, "search_tools", json!({ "query": query })).await).unwrap()
}

#[tokio::test]
async fn search_finds_and_calls_only_what_is_not_hidden() {
    let (server, other) = (shop(), shop());
    let entry = server.entry_with(json!({ "tools": { "exclude": ["purge"] } }));
    let servers = json!({ "shop": entry, "other": other.entry() });
    let settings =
        json!({ "mcp_servers": servers, "expose": "search", "keep_listed": ["*__status"] });
    let agent = Pool::new(config(settings)).agent("default").unwrap();
    let tools = agent.toolset(Provider::OpenAi).servers(["shop"]).await.unwrap();
    assert_eq!(names(&tools), ["search_tools", "call_tool", "shop__status"]);

    let refund = json!({
        "name": "shop__refund", "description": "Refunds an order", "inputSchema": tool("")["inputSchema"],
    });
    assert_eq!(found(&tools, "orders").await["tools"], json!([refund]));
    assert_eq!(found(&tools, "shop__refund").await["tools"][0], refund);
    assert_eq!(found(&tools, "read a resource").await["tools"][0]["name"], "shop__read_resource");
    assert_eq!(found(&tools, "purge").await["servers"], json!(["shop"]));

    for (name, arguments, expected) in [
        ("call_tool", json!({ "name": "shop__refund", "arguments": { "text": "one" } }), "one\n"),
        ("call_tool", json!({ "name": "shop__refund", "arguments": r#"{"text":"two"}"# }), "two\n"),
        ("shop__refund", json!({ "text": "three" }), "three\n"),
        ("call_tool", json!({ "name": "shop__refund", "arguments": { "text": 4 } }), "not of type"),
        ("call_tool", json!({ "name": "shop__refund", "text": "five" }), "inside `arguments`"),
        ("call_tool", json!({ "name": "shop__purge" }), "There is no tool"),
        ("call_tool", json!({ "name": "other__refund" }), "There is no tool"),
        ("call_tool", json!({ "name": "call_tool" }), "There is no tool"),
        ("search_tools", json!({}), "Give `query`"),
    ] {
        let said = told(&tools, name, arguments).await;
        assert!(said.contains(expected), "{said}");
    }
    assert_eq!((server.ledger().total_runs(), other.ledger().total_runs()), (3, 0));
}

#[tokio::test]
async fn every_provider_can_pass_arguments_through_call_tool() {
    let server = shop();
    let agent = agent(json!({ "shop": server.entry() }));
    for provider in Provider::ALL {
        let tools = agent.toolset(*provider).search(true).await.unwrap();
        let definition = tools.declarations()[1].to_string();
        assert!(
            definition.contains(r#""additionalProperties":true"#)
                && !definition.contains(r#""strict":true"#)
                || definition.contains("JSON text"),
            "{provider}: {definition}"
        );
    }
    let tools = agent.toolset(Provider::GeminiOpenApi).search(true).await.unwrap();
    let args = json!({ "name": "shop__refund", "arguments": r#"{"text":"quoted"}"# });
    tools.run(&json!([{ "functionCall": { "name": "call_tool", "args": args } }])).await;
    assert_eq!(server.ledger().runs("quoted"), 1);
}
