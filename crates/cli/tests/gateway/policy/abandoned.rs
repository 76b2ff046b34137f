//! Approvals whose client or process has gone.

use super::*;

fn asking(server: &Server) -> Value {
    with_policies(server, json!([{"name": "careful", "tools": "s__echo", "action": "ask"}]))
}

/// Waits until the audit trail has this many `approval` records, and returns their outcomes.
async fn wait_for_outcomes(gateway: &Gateway, count: usize) -> Vec<Value> {
    let read = async || {
        let records = audit_records(gateway, "").await.into_iter();
        records.filter(|it| it["event"] == "approval").map(|it| it["outcome"].clone()).collect()
    };
    eventually("records of approvals", read, |all: &Vec<Value>| all.len() == count).await
}

#[tokio::test]
async fn a_killed_process_has_nothing_listed_and_nothing_to_approve() {
    let server = Server::stdio(Script::legacy());
    let home = home(asking(&server));
    let gateway = home.serve().await;
    let client = gateway.client(no_questions(Era::Modern)).await;
    let _calls =
        ["first", "second"].map(|text| client.start_call("s__echo", json!({"text": text})));
    let approval = wait_for_approvals(&gateway, 2).await.remove(0);
    gateway.signal(Signal::KILL);
    gateway.exit_code().await;

    let output = home.run(&["approvals", "approve", approval["id"].as_str().unwrap()]).await;
    assert_eq!(output.code, Some(1), "{output:?}");
    assert_mentions(&output.stderr, "has stopped");
    assert_eq!(home.run(&["approvals", "--json"]).await.json()["approvals"], json!([]));
    let record = home.run(&["audit", "--json"]).await.json()["records"][0].take();
    assert_eq!(
        [&record["outcome"], &record["tool"], &record["rule"], &record["approval"]],
        [&json!("abandoned"), &json!("s__echo"), &json!("careful"), &approval["id"]]
    );
}

#[tokio::test]
async fn a_frozen_process_does_not_run_what_the_operator_was_told_would_not_run() {
    let server = Server::stdio(Script::legacy());
    let gateway = serve(asking(&server)).await;
    let client = gateway.client(no_questions(Era::Modern)).await;
    let pending = client.start_call("s__echo", json!({}));
    let approval = wait_for_approvals(&gateway, 1).await.remove(0);
    let approve = ["approvals", "approve", approval["id"].as_str().unwrap()];
    // The command finds the store locked if the gateway froze in the middle of a write.
    retry("the command to find the process gone", async || {
        let _frozen = Frozen::new(gateway.pid());
        let output = gateway.home().run(&approve).await;
        if output.stderr.contains("does not respond") { Ok(()) } else { Err(output) }
    })
    .await;
    assert_denied(&pending.reply().await);
    assert_eq!(server.ledger().total_runs(), 0);
}

#[tokio::test]
async fn a_legacy_client_that_loses_its_connection_withdraws_its_approval() {
    let server = Server::stdio(Script::legacy());
    let gateway = serve(asking(&server)).await;
    let client = gateway.client(no_questions(Era::Legacy)).await;
    // Only the first has a progress token, and so a stream.
    let calls = [
        client.start_call("s__echo", json!({})),
        client.start("tools/call", json!({"name": "s__echo"})),
    ];
    let _stays = client.start_call("s__echo", json!({"text": "stays"}));
    let all = wait_for_approvals(&gateway, 3).await;
    calls.iter().for_each(Pending::hang_up);
    assert_eq!(wait_for_outcomes(&gateway, 2).await, ["abandoned", "abandoned"]);
    let left = wait_for_approvals(&gateway, 1).await.remove(0);
    assert_eq!(left["arguments"]["text"], "stays");
    for approval in all.iter().filter(|it| it["id"] != left["id"]) {
        assert_eq!(decide(&gateway, approval, "approve").await, 404);
    }
    assert_eq!(server.ledger().total_runs(), 0);
}

#[tokio::test]
async fn a_client_that_stops_waiting_for_a_tasks_result_withdraws_its_approval() {
    let capabilities = json!({"tasks": {"requests": {"tools": {"call": {}}}}});
    let job = merged(tool("job"), json!({"execution": {"taskSupport": "optional"}}));
    let server = Server::stdio(Script { capabilities, ..Script::legacy().with_tool(job) });
    let holding =
        json!([{"phase": "result", "when": "result.text.contains('held')", "action": "ask"}]);
    let gateway = serve_started(with_policies(&server, holding)).await;
    let client = gateway.client(no_questions(Era::Legacy)).await;
    let call = json!({"name": "s__job", "arguments": {"text": "held"}, "task": {}});
    let task = client.request("tools/call", call).await.result()["task"]["taskId"].clone();
    let waiting = client.start("tasks/result", json!({"taskId": task}));
    wait_for_approvals(&gateway, 1).await;
    waiting.hang_up();
    assert_eq!(wait_for_outcomes(&gateway, 1).await, ["abandoned"]);
}

#[tokio::test]
async fn a_stdio_client_that_closes_its_input_withdraws_its_approval() {
    let server = Server::stdio(Script::legacy());
    let home = home(merged(asking(&server), json!({"limits": {"drain": NEVER}})));
    for era in Era::ALL {
        let client = home.stdio(ClientOptions::new(era, Via::Stdio).silent()).await;
        let _pending = client.start_call("s__echo", json!({}));
        let list = async || home.run(&["approvals"]).await.stdout;
        eventually("an approval", list, |listed| !listed.is_empty()).await;
        client.close_input().await;
        eventually("no approval", list, String::is_empty).await;
    }
    assert_eq!(server.ledger().total_runs(), 0);
}

#[tokio::test]
async fn an_operator_is_told_that_a_modern_client_has_yet_to_come_back() {
    let server = Server::stdio(Script::legacy());
    let gateway = serve(asking(&server)).await;
    let client = gateway.modern();
    let call = json!({"name": "s__echo", "arguments": {"text": "later"}});
    let asked = client.request("tools/call", call.clone()).await;
    let approval = wait_for_approvals(&gateway, 1).await.remove(0);
    let path = format!("/v1/approvals/{}", approval["id"].as_str().unwrap());
    let (status, decided) = gateway.admin("POST", &path, json!({"decision": "approve"})).await;
    assert_eq!((status, &decided["waits_for_client"]), (200, &json!(true)));
    assert_eq!(wait_for_outcomes(&gateway, 1).await, ["approved"]);
    assert_eq!(server.ledger().total_runs(), 0);

    let retry = json!({
        "requestState": asked.result()["requestState"],
        "inputResponses": {"q1": {"action": "accept"}},
    });
    assert_eq!(client.request("tools/call", merged(call, retry)).await.text(), "later");
}
