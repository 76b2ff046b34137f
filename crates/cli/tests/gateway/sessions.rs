//! The sessions and streams of legacy clients.

use crate::support::*;

const PING: &str = r#"{"jsonrpc":"2.0","id":"ping","method":"ping"}"#;

async fn is_known(client: &Client) -> bool {
    client.post(PING).send().await.status != 404
}

fn initialize(version: &str) -> String {
    let info = json!({"name": "tester", "version": "1"});
    let params = json!({"protocolVersion": version, "capabilities": {}, "clientInfo": info});
    json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params}).to_string()
}

#[tokio::test]
async fn a_session_is_needed_and_can_be_ended() {
    let gateway = serve(json!({})).await;
    let client = gateway.legacy().await;
    assert_eq!(client.post(PING).send().await.reply().await["result"], json!({}));
    assert_eq!(client.post(PING).without("mcp-session-id").send().await.status, 400);
    assert_eq!(client.post(PING).header("mcp-session-id", "unknown").send().await.status, 404);
    assert_eq!(
        client.post(PING).header("mcp-protocol-version", "1999-01-01").send().await.status,
        400
    );

    let mut stream = client.http("GET").send().await;
    assert!((200..300).contains(&client.http("DELETE").send().await.status));
    assert!(!is_known(&client).await);
    assert!(within("the stream to end", stream.message()).await.is_none());
}

#[tokio::test]
async fn an_unknown_revision_is_answered_with_the_newest_legacy_one() {
    let gateway = serve(json!({})).await;
    let reply = gateway.http().post("/mcp", initialize("2031-01-01")).send().await.reply().await;
    assert_eq!(reply.result()["protocolVersion"], "2025-11-25");
}

#[tokio::test]
async fn notifications_and_answers_get_202_and_no_body() {
    let gateway = serve(json!({})).await;
    let client = gateway.legacy().await;
    let messages = [
        json!({"jsonrpc": "2.0", "method": "notifications/initialized"}),
        json!({"jsonrpc": "2.0", "method": "notifications/of/the/future"}),
        json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 99}}),
        json!({"jsonrpc": "2.0", "id": 99, "result": {}}),
    ];
    for message in messages {
        let response = client.post(message.to_string()).send().await;
        assert_eq!((response.status, response.text().await.as_str()), (202, ""), "{message}");
    }
}

#[tokio::test]
async fn a_session_belongs_to_its_agent() {
    let server = Server::stdio(Script::legacy());
    let gateway = serve(json!({"agents": {"a": with_server(&server, json!({}))}})).await;
    let http = gateway.http();
    let opened =
        http.post("/v1/agents/a/mcp", initialize("2025-11-25")).bearer(ADMIN_TOKEN).send().await;
    let id = opened.header("mcp-session-id").unwrap();
    assert_eq!(http.post("/mcp", PING).header("mcp-session-id", id).send().await.status, 404);
}

#[tokio::test]
async fn an_ended_session_releases_its_process() {
    let server = Server::stdio(Script::legacy());
    let gateway = serve_one(&server, json!({"share": "session"})).await;
    let (deleted, kept) = (gateway.legacy().await, gateway.legacy().await);
    let dropped = gateway.client(ClientOptions::new(Era::Legacy, Via::Sse)).await;
    let pids = [deleted.echo("s__echo", "").await, dropped.echo("s__echo", "").await];
    let kept_pid = kept.echo("s__echo", "").await;

    deleted.http("DELETE").send().await;
    drop(dropped);
    process::wait_for_exit(&pids).await;
    assert_eq!(kept.echo("s__echo", "").await, kept_pid);
}

#[tokio::test]
async fn sessions_are_capped() {
    let gateway = serve(json!({"limits": {"client_sessions": 4}})).await;
    let http = gateway.http();
    let mut ids = Vec::new();
    for _ in 0..12 {
        let response = http.post("/mcp", initialize("2025-11-25")).send().await;
        assert!(matches!(response.status, 200 | 429 | 503), "{}", response.status);
        ids.extend(response.header("mcp-session-id").map(str::to_owned));
    }
    let mut live = 0;
    for id in ids {
        live += usize::from(
            http.post("/mcp", PING).header("mcp-session-id", &id).send().await.status == 200,
        );
    }
    assert_eq!(live, 4);
}

#[tokio::test]
async fn a_second_listening_stream_replaces_the_first() {
    let server = Server::stdio(Script::legacy());
    let gateway = serve_one(&server, json!({"share": "session"})).await;
    let client = gateway.legacy().await;
    let pid = client.echo("s__echo", "hello").await;
    let first = client.http("GET").send().await;
    client.listen(&[]).await;
    within("the first stream to end", first.text()).await;

    server.rewrite(|script| script.tools.push(tool("new").to_string()));
    let reply = client.call("s__echo", plan("", [Step::ListChanged("tools".into())])).await;
    assert_eq!(reply.pid(), pid);
    client.wait_for_messages(TOOLS_CHANGED, 1).await;
}

#[tokio::test]
async fn a_broken_stream_is_resumed_from_its_last_event() {
    let server = Server::stdio(Script::legacy());
    let gateway = serve_one(&server, json!({})).await;
    let client = gateway.legacy().await;
    let steps = [Step::Progress, Step::gate("go"), Step::Progress];
    let params = json!({"name": "s__echo", "arguments": plan("write", steps), "_meta": {"progressToken": 1}});
    let mut stream = client.post(client.compose("tools/call", params).to_string()).send().await;
    let last = loop {
        let event = within("progress", stream.event()).await.expect("an open stream");
        if !event.data.is_empty() {
            break event.id.expect("an event id");
        }
    };
    drop(stream);
    server.open("go");
    server.wait_for_event(Event::Finished("write".into())).await;

    let stranger = gateway.legacy().await;
    let stolen = stranger.http("GET").header("last-event-id", &last).send().await;
    let mut resumed = client.http("GET").header("last-event-id", &last).send().await;
    let missed = within("the missed event", resumed.message()).await.unwrap();
    assert_eq!(missed["params"]["progress"], 2, "{missed:?}");
    assert_eq!(resumed.reply().await.text(), "write");
    assert_eq!(server.ledger().runs("write"), 1);

    stranger.http("DELETE").send().await;
    assert!(!within("the stranger's stream to end", stolen.text()).await.contains("write"));
}

#[tokio::test]
async fn a_legacy_sse_client_that_skips_the_handshake_gets_an_answer() {
    let server = Server::stdio(Script::legacy());
    let gateway = serve_one(&server, json!({})).await;
    let http = gateway.http();
    let mut stream = http.request("GET", "/sse").send().await;
    let path = within("the endpoint", stream.message()).await.unwrap().raw().to_owned();
    let call = r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"s__echo"}}"#;
    assert_eq!(http.post(&path, call).send().await.status, 202);
    let reply = stream.reply().await;
    assert!(!reply.is_failure() || reply.raw().contains("initialize"), "{reply:?}");

    let ping = async || http.post(&path, PING).send().await.status;
    eventually("the session to end with its stream", ping, |&status| status == 404).await;
}

#[tokio::test]
async fn a_batch_gets_one_reply_for_each_request() {
    let server = Server::stdio(Script::legacy());
    let gateway = serve_one(&server, json!({})).await;
    let client = gateway.client(ClientOptions::http(Era::Legacy).speaking("2025-03-26")).await;
    let call = |id: &str, tool: &str| raw_call(&client, id, tool, &json!({"text": id}).to_string());
    let notification = r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#;
    let batch = format!(
        "[{},{notification},{},{}]",
        call("11", "s__echo"),
        call("12", "nothing"),
        call("13", "s__peek")
    );
    let mut response = client.post(batch).send().await;
    let mut replies = Vec::new();
    if response.is_stream() {
        while let Some(message) = within("the stream to end", response.message()).await {
            replies.extend(Message::split(message.raw()));
        }
    } else {
        replies = Message::split(&response.text().await);
    }
    replies.sort_by_key(|reply| reply["id"].as_u64());
    assert_eq!(replies.len(), 3, "{replies:?}");
    assert_eq!(
        (replies[0].text(), replies[1].code(), replies[2].text()),
        ("11", INVALID_PARAMS, "13")
    );
    assert_eq!(client.post(format!("[{notification}]")).send().await.status, 202);
}
