//! What the endpoint checks before it serves a request.

use crate::support::*;

const HEADER_MISMATCH: Option<i64> = Some(-32020);

fn call_of(client: &Client, tool: &str, arguments: Value) -> String {
    client.compose("tools/call", json!({"name": tool, "arguments": arguments})).to_string()
}

/// A tool whose parameters are mirrored in headers.
fn mirrored() -> Value {
    let properties = json!({
        "region": {"type": "string", "x-mcp-header": "Region"},
        "shard": {"type": "integer", "x-mcp-header": "Shard"},
        "dry": {"type": "boolean", "x-mcp-header": "Dry"},
    });
    json!({"name": "routed", "inputSchema": {"type": "object", "properties": properties}})
}

#[tokio::test]
async fn a_foreign_host_or_origin_is_refused() {
    let server = Server::stdio(Script::legacy());
    let gateway = serve_one(&server, json!({})).await;
    let client = gateway.modern();
    let port = gateway.address().port();
    let foreign = [
        ("host", "rebound.example".to_owned()),
        ("host", format!("localhost.rebound.example:{port}")),
        ("host", format!("127.0.0.1.rebound.example:{port}")),
        ("origin", "https://rebound.example".to_owned()),
        ("origin", format!("http://localhost.rebound.example:{port}")),
        ("origin", "null".to_owned()),
    ];
    for (name, value) in foreign {
        let requests = [
            client.post(call_of(&client, "s__echo", json!({}))),
            gateway.http().request("GET", "/sse"),
            gateway.http().request("GET", "/v1/status").bearer(ADMIN_TOKEN),
        ];
        for request in requests {
            let status = request.header(name, &value).send().await.status;
            assert!(matches!(status, 403 | 421), "{name}: {value} got {status}");
        }
    }
    assert_eq!(server.ledger().total_runs(), 0);

    let own =
        [("host", format!("localhost:{port}")), ("origin", format!("http://127.0.0.1:{port}"))];
    for (name, value) in own {
        let request = client.post(call_of(&client, "s__echo", json!({}))).header(name, &value);
        assert_eq!(request.send().await.status, 200, "{name}: {value}");
    }
}

#[tokio::test]
async fn only_the_plain_local_endpoint_is_open() {
    let server = Server::stdio(Script::legacy());
    let gateway = serve(merged(
        with_server(&server, json!({})),
        json!({"agents": {"a": {"servers": ["s"]}}}),
    ))
    .await;
    let (http, client) = (gateway.http(), gateway.modern());
    let call = || call_of(&client, "s__echo", json!({}));
    for header in ["x-forwarded-for", "forwarded", "x-real-ip"] {
        let status = client.post(call()).header(header, "192.0.2.1").send().await.status;
        assert!(matches!(status, 401 | 403), "{header} got {status}");
    }
    let guarded = || {
        [
            http.request("GET", "/v1/status"),
            http.post("/v1/agents/a/mcp", call()),
            http.post("/v1/agents/default/mcp-servers/s/reconnect", ""),
        ]
    };
    for request in guarded().into_iter().chain(guarded().map(|request| request.bearer("wrong"))) {
        assert_eq!(request.send().await.status, 401);
    }
    assert_eq!(server.ledger().total_runs(), 0);
    assert_eq!(http.request("GET", "/healthz").send().await.status, 200);
    assert_eq!(
        http.post("/v1/agents/nobody/mcp", call()).bearer(ADMIN_TOKEN).send().await.status,
        404
    );
}

#[tokio::test]
async fn a_post_that_a_web_form_could_send_is_refused() {
    let gateway = serve(json!({})).await;
    let client = gateway.modern();
    let list = || client.post(client.compose("tools/list", json!({})).to_string());
    assert_eq!(list().header("content-type", "text/plain").send().await.status, 415);
    assert_eq!(
        list().header("content-type", "application/json; charset=utf-8").send().await.status,
        200
    );
}

#[tokio::test]
async fn headers_that_contradict_the_body_are_refused() {
    let server = Server::http(Script::modern().with_tool(mirrored()));
    let gateway = serve_one(&server, json!({})).await;
    let client = gateway.modern();
    let right = || {
        let call = call_of(&client, "s__routed", json!({"region": "west"}));
        client.post(call).header("mcp-param-region", "west")
    };
    let wrong = [
        right().header("mcp-method", "tools/list"),
        right().header("mcp-name", "s__peek"),
        right().header("mcp-protocol-version", "2025-11-25"),
        right().header("mcp-param-region", "east"),
        right().header("mcp-param-shard", "1"),
        right().without("mcp-method"),
        right().without("mcp-name"),
        right().without("mcp-protocol-version"),
        right().without("mcp-param-region"),
    ];
    for (n, request) in wrong.into_iter().enumerate() {
        let response = request.send().await;
        assert_eq!(
            (response.status, response.reply().await.code()),
            (400, HEADER_MISMATCH),
            "case {n}"
        );
    }
    assert_eq!(server.ledger().total_runs(), 0);
    right().header("mcp-param-region", "=?base64?d2VzdA==?=").send().await.reply().await.text();
}

#[tokio::test]
async fn mirrored_headers_are_rebuilt_for_the_server() {
    let server = Server::http(Script::modern().with_tool(mirrored()).with_tool(tool("größe")));
    let gateway = serve_one(&server, json!({})).await;
    let client = gateway.legacy().await;
    // The server refuses a call whose headers do not match its body.
    for region in ["west", "", " padded ", "世界", "a\r\nX-Injected: 1", "=?base64?literal?="] {
        client.call("s__routed", json!({"region": region, "shard": -7, "dry": true})).await.text();
    }
    client.call("s__routed", json!({"region": null})).await.text();
    assert_eq!(server.ledger().last("tools/call").header("mcp-param-region"), None);
    for name in client.tools().await {
        client.echo(&name, "hello").await;
    }
}

#[tokio::test]
async fn a_header_mismatch_is_repaired_by_listing_again() {
    let server = Server::http(Script::modern().offering(["routed"]));
    let gateway = serve_one(&server, json!({})).await;
    let client = gateway.legacy().await;
    client.echo("s__routed", "proof").await;
    server.rewrite(|script| script.tools = vec![mirrored().to_string()]);
    assert_eq!(
        client.call("s__routed", json!({"text": "once", "region": "west"})).await.text(),
        "once"
    );
    assert_eq!(server.ledger().runs("once"), 1);
}

#[tokio::test]
async fn a_tool_with_an_invalid_header_annotation_is_withheld() {
    let mut invalid = mirrored();
    invalid["inputSchema"]["properties"]["region"]["x-mcp-header"] = json!("Bad Name\r\n");
    let server = Server::http(Script::modern().offering(["echo"]).with_tool(invalid));
    let gateway = serve_one(&server, json!({})).await;
    assert_eq!(gateway.modern().tools().await, ["s__echo"]);
}

#[tokio::test]
async fn modern_requests_get_the_errors_of_their_revision() {
    let gateway = serve(json!({})).await;
    let client = gateway.modern();
    let send = async |request: Value| {
        let response = client.post(request.to_string()).send().await;
        assert_eq!(response.header("mcp-session-id"), None);
        (response.status, response.reply().await)
    };
    for method in ["no/such/method", "ping", "resources/subscribe", "logging/setLevel"] {
        let (status, reply) = send(client.compose(method, json!({}))).await;
        assert_eq!((status, reply.code()), (404, Some(-32601)), "{method}");
    }
    let future = json!({"_meta": {"io.modelcontextprotocol/protocolVersion": "2099-01-01"}});
    let (status, reply) = send(client.compose("tools/list", future)).await;
    assert_eq!((status, reply.code()), (400, Some(-32022)));
    assert!(
        reply["error"]["data"]["supported"].as_array().unwrap().contains(&json!(MODERN_VERSION))
    );

    let mut bare = client.compose("tools/list", json!({}));
    bare["params"]["_meta"].as_object_mut().unwrap().retain(|key, _| key.ends_with("Version"));
    let (status, reply) = send(bare).await;
    assert_eq!((status, reply.code()), (400, INVALID_PARAMS));
}

#[tokio::test]
async fn an_incomplete_first_request_on_stdio_does_not_wedge() {
    let server = Server::stdio(Script::legacy());
    let home = home(with_server(&server, json!({})));
    let client = home.stdio(ClientOptions::new(Era::Modern, Via::Stdio)).await;
    for kept in ["Version", "Capabilities"] {
        let mut request = client.compose("tools/list", json!({}));
        request["params"]["_meta"].as_object_mut().unwrap().retain(|key, _| key.ends_with(kept));
        let reply = client.start_raw(request["id"].clone(), request.to_string()).reply().await;
        assert_eq!(reply.code(), INVALID_PARAMS, "{reply:?}");
    }
    client.echo("s__echo", "hello").await;
}
