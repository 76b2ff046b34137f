//! Runs the examples against a scripted model and scripted servers.

#![cfg(unix)]

use std::process::Stdio;

use mcpool_testkit::http::Http;
use mcpool_testkit::{Home, MockApi, Script, Server, within};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

fn config(server: &Server) -> Value {
    json!({"startup_wait": 60, "mcp_servers": {"s": server.entry()}})
}

fn initialize() -> String {
    let client = json!({"name": "test", "version": "1"});
    let params = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client});
    json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params}).to_string()
}

#[tokio::test]
async fn the_agent_corrects_a_call_and_answers_from_its_result() {
    let model = MockApi::new(|request| {
        let last = request["messages"].as_array().unwrap().last().unwrap();
        let call = |arguments: &str| {
            let function = json!({"name": "s__echo", "arguments": arguments});
            json!({"tool_calls": [{"id": "1", "type": "function", "function": function}]})
        };
        let message = match last["content"].as_str().unwrap() {
            "Say it" => call(r#"{"text": 42}"#),
            refusal if refusal.starts_with("Error:") => call(r#"{"text": "forty-two"}"#),
            result => json!({"content": format!("It is {}.", result.lines().next().unwrap())}),
        };
        MockApi::reply(request, message)
    })
    .await;
    let server = Server::stdio(Script::legacy());
    let home = Home::new(env!("CARGO_BIN_EXE_agent_loop"), config(&server));
    let home = home.with_env("OPENAI_BASE_URL", model.url()).with_env("OPENAI_MODEL", "m");
    let output =
        Home::output(home.bare_command(&[home.config_file().to_str().unwrap(), "Say it"])).await;

    assert_eq!(output.stdout, "It is forty-two.\n", "{output:?}");
    let requests = model.bodies();
    assert_eq!(requests.len(), 3);
    assert!(requests[0]["tools"].is_array() && requests[0]["tools"] == requests[2]["tools"]);
    assert_eq!((server.ledger().total_runs(), server.ledger().alive()), (1, vec![]));
}

#[tokio::test]
async fn the_embedded_gateway_serves_beside_the_programs_own_routes() {
    let server = Server::stdio(Script::legacy().offering(["echo"]));
    let home = Home::new(env!("CARGO_BIN_EXE_embed_gateway"), config(&server));
    let command = home.bare_command(&[home.config_file().to_str().unwrap(), "127.0.0.1:0"]);
    let mut command = tokio::process::Command::from(command);
    let mut program = command.stderr(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    let mut lines = BufReader::new(program.stderr.take().unwrap()).lines();
    let line = within("the program to listen", lines.next_line()).await.unwrap().unwrap();
    let http = Http::new(line.strip_prefix("listening on http://").unwrap().parse().unwrap());

    assert_eq!(http.request("GET", "/").send().await.text().await, r#"["s__echo"]"#);
    let greeting = http.post("/tools/mcp", initialize()).send().await;
    let params = json!({"name": "s__echo", "arguments": {"text": "hi"}});
    let call = json!({"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": params});
    let call = http.post("/tools/mcp", call.to_string());
    let call = call.header("mcp-session-id", greeting.header("mcp-session-id").unwrap());
    assert_eq!(call.send().await.reply().await.text(), "hi");
    assert_eq!(server.ledger().launches().len(), 1);

    let mut stream = http.request("GET", "/tools/sse").send().await;
    assert!(stream.event().await.unwrap().data.starts_with("/tools/messages?"));
}

#[tokio::test]
async fn an_embedded_gateway_that_cannot_see_its_callers_wants_a_credential() {
    let pool = mcpool::Pool::new(mcpool::Config::default());
    let gateway = mcpool_gateway::Gateway::builder(pool).admin_token("the-token").build().unwrap();
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let http = Http::new(listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, gateway.router()).into_future());

    assert_eq!(http.post("/mcp", initialize()).send().await.status, 401);
    assert_eq!(http.post("/mcp", initialize()).bearer("the-token").send().await.status, 200);
}
