//! The `requestState` with which a modern client resumes a legacy server's paused call.

use crate::support::*;

fn asking(text: &str) -> Value {
    json!({"name": "s__ask", "arguments": plan(text, [Step::elicit("sure?")])})
}

/// Makes a call that pauses for input, and returns the parameters of the correct retry.
async fn pause(client: &Client, params: Value) -> Value {
    let reply = client.request("tools/call", params.clone()).await;
    assert_eq!(reply.result()["resultType"], "input_required", "{reply:?}");
    merged(params, client.answer_all(&reply))
}

fn accepted_answers(server: &Server) -> usize {
    server.ledger().answers().iter().filter(|answer| answer["result"]["action"] == "accept").count()
}

#[tokio::test]
async fn a_state_that_is_tampered_with_or_moved_is_refused_and_the_server_sees_nothing() {
    let (server, modern) = (Server::stdio(Script::legacy()), Server::stdio(Script::modern()));
    let gateway = serve(json!({
        "mcp_servers": {"s": server.entry_with(json!({"share": "all"})), "m": modern.entry()},
        "agents": {"other": {"servers": ["s"]}},
    }))
    .await;
    let client = gateway.modern();
    let retry = pause(&client, asking("write")).await;
    let state = retry["requestState"].as_str().unwrap();

    let mut forgeries: Vec<_> = (0..state.len() - 1)
        .step_by(3)
        .map(|at| {
            let other = if &state[at..=at] == "A" { "B" } else { "A" };
            format!("{}{other}{}", &state[..at], &state[at + 1..])
        })
        .collect();
    forgeries.extend([state[..state.len() - 4].to_owned(), format!("{state}AAAA"), "é".repeat(40)]);
    let mut changes: Vec<_> =
        forgeries.iter().map(|state| json!({"requestState": state})).collect();
    changes.extend([
        json!({"name": "s__echo"}),
        json!({"name": "m__ask"}),
        json!({"arguments": {"text": "another write"}}),
        json!({"arguments": {"force": true}}),
    ]);
    for change in changes {
        let reply = client.request("tools/call", merged(retry.clone(), change.clone())).await;
        assert_eq!(reply.code(), INVALID_PARAMS, "{change}: {reply:?}");
    }
    let as_prompt = merged(retry.clone(), json!({"name": "s__greet"}));
    assert_eq!(client.request("prompts/get", as_prompt).await.code(), INVALID_PARAMS);
    let stranger = gateway.client(ClientOptions::http(Era::Modern).of_agent("other")).await;
    assert_eq!(stranger.request("tools/call", retry.clone()).await.code(), INVALID_PARAMS);
    assert_eq!(server.ledger().total_runs() + modern.ledger().total_runs(), 1);
    assert!(server.ledger().answers().is_empty());

    assert_eq!(client.request("tools/call", retry).await.text(), "write");
}

#[tokio::test]
async fn a_state_works_once() {
    let server = Server::stdio(Script::legacy());
    let gateway = serve_one(&server, json!({})).await;
    let client = gateway.modern();
    let retry = pause(&client, asking("write")).await;
    let replies = join_all((0..8).map(|_| client.request("tools/call", retry.clone()))).await;
    assert_eq!(replies.iter().filter(|reply| reply.code() == INVALID_PARAMS).count(), 7);
    assert_eq!(client.request("tools/call", retry).await.code(), INVALID_PARAMS);
    assert_eq!((server.ledger().runs("write"), accepted_answers(&server)), (1, 1));
}

#[tokio::test]
async fn a_state_expires_and_frees_the_server() {
    let server = Server::stdio(Script::legacy());
    let settings =
        json!({"elicitation": {"timeout": 1}, "interactive": true, "queue_timeout": NEVER});
    let gateway = serve_one(&server, settings).await;
    let client = gateway.modern();
    let retry = pause(&client, asking("write")).await;
    client.echo("s__echo", "after the holder").await;
    // The state's time began a moment after its question's. A second question's time outlasts both.
    pause(&client, asking("second")).await;
    client.echo("s__echo", "after the second holder").await;
    assert_eq!(client.request("tools/call", retry).await.code(), INVALID_PARAMS);
    assert_eq!((server.ledger().runs("write"), accepted_answers(&server)), (1, 0));
}

#[tokio::test]
async fn a_state_of_an_earlier_run_is_refused() {
    let server = Server::stdio(Script::legacy());
    let home = home(with_server(&server, json!({})));
    let retry = pause(&home.serve().await.modern(), asking("write")).await;
    let gateway = home.serve().await;
    pause(&gateway.modern(), asking("write")).await;
    assert_eq!(gateway.modern().request("tools/call", retry).await.code(), INVALID_PARAMS);
    assert_eq!(accepted_answers(&server), 0);
}

#[tokio::test]
async fn a_retry_may_write_its_arguments_in_another_order() {
    let server = Server::stdio(Script::legacy());
    let gateway = serve_one(&server, json!({})).await;
    let client = gateway.modern();
    let retry =
        pause(&client, merged(asking("write"), json!({"arguments": {"a": 1, "b": 2}}))).await;
    let request = client.compose("tools/call", retry);
    let text = request.to_string().replace(r#""a":1,"b":2"#, r#""b": 2, "a": 1"#);
    assert_eq!(client.start_raw(request["id"].clone(), text).reply().await.text(), "write");
}

#[tokio::test]
async fn a_retry_without_the_answer_is_asked_again() {
    let server = Server::stdio(Script::legacy());
    let gateway = serve_one(&server, json!({})).await;
    let client = gateway.modern();
    let mut retry = pause(&client, asking("write")).await;
    retry["inputResponses"] = json!({});
    let retry = pause(&client, retry).await;
    assert_eq!(client.request("tools/call", retry).await.text(), "write");
    assert_eq!((server.ledger().runs("write"), accepted_answers(&server)), (1, 1));
}

#[tokio::test]
async fn a_paused_call_whose_server_dies_is_not_sent_again() {
    let server = Server::stdio(Script::legacy());
    let gateway = serve_one(&server, json!({})).await;
    let client = gateway.modern();
    let pid = client.echo("s__echo", "proof").await;
    let retry = pause(&client, asking("write")).await;
    process::signal(pid, Signal::KILL);
    gateway.wait_for_status("s", "restarts", 1).await;
    assert!(client.request("tools/call", retry).await.is_failure());
    assert_eq!(server.ledger().runs("write"), 1);
}

#[tokio::test]
async fn paused_calls_are_capped() {
    let server = Server::http(Script::legacy());
    let gateway =
        serve(merged(with_server(&server, json!({})), json!({"limits": {"parked_calls": 2}})))
            .await;
    let client = gateway.modern();
    let first = pause(&client, asking("first")).await;
    pause(&client, asking("second")).await;
    let reply = client.request("tools/call", asking("third")).await;
    assert_ne!(reply["result"]["resultType"], "input_required", "{reply:?}");

    client.request("tools/call", first).await.text();
    pause(&client, asking("fourth")).await;
}
