//! Tasks pass between a client and a server of the same era, and belong to whoever started them.

use crate::support::*;

const EXTENSION: &str = "io.modelcontextprotocol/tasks";

fn task_server(era: Era) -> Server {
    let capabilities = match era {
        Era::Legacy => {
            json!({"tasks": {"list": {}, "cancel": {}, "requests": {"tools": {"call": {}}}}})
        }
        Era::Modern => json!({"extensions": {EXTENSION: {}}}),
    };
    let job = merged(tool("job"), json!({"execution": {"taskSupport": "optional"}}));
    Server::stdio(Script { capabilities, ..Script::new(era).with_tool(job) })
}

#[tokio::test]
async fn legacy_tasks_of_two_servers_stay_apart_and_with_their_owner() {
    let (a, b) = (task_server(Era::Legacy), task_server(Era::Legacy));
    let gateway = serve_started(json!({"mcp_servers": {"a": a.entry(), "b": b.entry()}})).await;
    let (owner, stranger) = (gateway.legacy().await, gateway.legacy().await);
    assert!(
        owner.handshake_result().await["capabilities"]["tasks"]["requests"]["tools"]["call"]
            .is_object()
    );
    let mut ids = Vec::new();
    for name in ["a", "b"] {
        let params =
            json!({"name": format!("{name}__job"), "arguments": {"text": name}, "task": {}});
        ids.push(owner.request("tools/call", params).await.result()["task"]["taskId"].clone());
    }

    for (id, name) in ids.iter().zip(["a", "b"]) {
        let params = json!({"taskId": id});
        for method in ["tasks/get", "tasks/result", "tasks/cancel"] {
            assert_eq!(stranger.request(method, params.clone()).await.code(), INVALID_PARAMS);
        }
        assert_eq!(&owner.request("tasks/get", params.clone()).await.result()["taskId"], id);
        let result = owner.request("tasks/result", params).await;
        assert_eq!(result.text(), name);
        assert_eq!(&result.result()["_meta"]["io.modelcontextprotocol/related-task"]["taskId"], id);
    }
    assert_eq!(a.ledger().received("tasks/get").len(), 1);
    assert!(a.ledger().received("tasks/cancel").is_empty());
    let listed = stranger.request("tasks/list", json!({})).await;
    assert!(listed.is_failure() || listed.result()["tasks"] == json!([]), "{listed:?}");
    let cancelled = owner.request("tasks/cancel", json!({"taskId": ids[0]})).await;
    assert_eq!(cancelled.result()["status"], "cancelled");
}

#[tokio::test]
async fn a_modern_task_is_usable_only_by_its_owner() {
    let server = task_server(Era::Modern);
    let agents = json!({"agents": {"other": {"servers": ["s"]}}});
    let gateway =
        serve_started(merged(with_server(&server, json!({"share": "all"})), agents)).await;
    let options =
        ClientOptions::http(Era::Modern).declaring(json!({"extensions": {EXTENSION: {}}}));
    let owner = gateway.client(options.clone()).await;
    assert!(owner.handshake_result().await["capabilities"]["extensions"][EXTENSION].is_object());
    let created = owner.call("s__job", plan("done", [Step::Task])).await;
    assert_eq!(created.result()["resultType"], "task");
    let params = json!({"taskId": created.result()["taskId"]});

    let stranger = gateway.client(options.of_agent("other")).await;
    for method in ["tasks/get", "tasks/update", "tasks/cancel"] {
        assert_eq!(stranger.request(method, params.clone()).await.code(), INVALID_PARAMS);
        assert!(server.ledger().received(method).is_empty());
    }
    let task = owner.request("tasks/get", params.clone()).await;
    assert_eq!(task.result()["taskId"], params["taskId"]);
    assert_eq!(task.result()["result"]["content"][0]["text"], "done");
    owner.request("tasks/update", merged(params, json!({"inputResponses": {}}))).await.result();
}

#[tokio::test]
async fn a_legacy_client_does_not_invite_modern_tasks() {
    let server = task_server(Era::Modern);
    let gateway = serve_one(&server, json!({})).await;
    let declared = json!({"tasks": {"list": {}}, "extensions": {EXTENSION: {}}});
    gateway
        .client(ClientOptions::http(Era::Legacy).declaring(declared))
        .await
        .echo("s__job", "now")
        .await;
    assert!(!server.ledger().last("tools/call").raw.contains(EXTENSION));
}

/// Starts a task whose result is `text`, after `steps`. Returns the parameters that name it.
async fn start_task(client: &Client, text: &str, mut steps: Vec<Step>) -> Value {
    let mut params = json!({"name": "s__job"});
    match client.era() {
        Era::Legacy => params["task"] = json!({}),
        Era::Modern => steps.push(Step::Task),
    }
    params["arguments"] = plan(text, steps);
    let created = client.request("tools/call", params).await;
    json!({"taskId": created.result().get("task").unwrap_or(created.result())["taskId"]})
}

/// The text of a task's result, or the code of the error.
async fn result_of(client: &Client, task: &Value) -> Result<String, Option<i64>> {
    let method = if client.era() == Era::Legacy { "tasks/result" } else { "tasks/get" };
    let reply = client.request(method, task.clone()).await;
    let result = reply["result"].get("result").unwrap_or(&reply["result"]);
    result["content"][0]["text"].as_str().map(str::to_owned).ok_or(reply.code())
}

async fn two_clients(gateway: &Gateway, era: Era) -> (Client, Client) {
    let options = ClientOptions::http(era).declaring(json!({"extensions": {EXTENSION: {}}}));
    (gateway.client(options.clone()).await, gateway.client(options).await)
}

#[tokio::test]
async fn a_task_stays_with_the_replica_that_started_it() {
    for era in Era::ALL {
        let server = task_server(era);
        let settings = json!({"max_processes": 2, "max_concurrent_calls": 1});
        let gateway = serve_one(&server, settings).await;
        let (alice, bob) = two_clients(&gateway, era).await;
        let on_replica = async {
            server.wait_for_run("alice").await;
            let task = start_task(&bob, "bob", vec![]).await;
            server.open("go");
            task
        };
        let (alices, bobs) =
            tokio::join!(start_task(&alice, "alice", vec![Step::gate("go")]), on_replica);
        assert_eq!(server.ledger().launches().len(), 2);
        assert_eq!(result_of(&bob, &bobs).await.as_deref(), Ok("bob"));
        assert_eq!(result_of(&alice, &alices).await.as_deref(), Ok("alice"));
        if era == Era::Legacy {
            let listed = bob.request("tasks/list", json!({})).await;
            assert_eq!(listed.result()["tasks"].as_array().unwrap().len(), 1);
        }
    }
}

#[tokio::test]
async fn a_task_id_does_not_outlive_its_process() {
    for era in Era::ALL {
        let server = task_server(era);
        let gateway = serve_one(&server, fast_retries(json!({}))).await;
        let (alice, bob) = two_clients(&gateway, era).await;
        let alices = start_task(&alice, "alice", vec![]).await;
        alice.call("s__echo", plan("crash", [Step::Die])).await;
        wait_until_callable(&bob, "s__echo").await;

        // Bob's task gets the id that Alice's had, and mcpool never sees that.
        let steps = [Step::IgnoreCancel, Step::gate("go"), Step::Task];
        let unseen = bob.start_call("s__job", plan("bob", steps));
        server.wait_for_run("bob").await;
        bob.cancel(&unseen).await;
        server.wait_for_event(Event::Cancelled("bob".into())).await;
        server.open("go");
        server.wait_for_event(Event::Finished("bob".into())).await;

        assert_eq!(result_of(&alice, &alices).await, Err(INVALID_PARAMS));
        assert_eq!(alice.request("tasks/cancel", alices).await.code(), INVALID_PARAMS);
        assert!(server.ledger().received("tasks/cancel").is_empty());
    }
}

#[tokio::test]
async fn a_remote_task_outlives_its_connection_but_not_its_id() {
    for era in Era::ALL {
        let server = Server::http(Script::new(era).offering(["job"]));
        let gateway = serve_one(&server, json!({})).await;
        let (alice, bob) = two_clients(&gateway, era).await;
        let alices = start_task(&alice, "alice", vec![]).await;
        gateway.admin("POST", "/v1/agents/default/mcp-servers/s/reconnect", Value::Null).await;
        gateway.wait_for_status("s", "restarts", 1).await;
        assert_eq!(result_of(&alice, &alices).await.as_deref(), Ok("alice"));

        server.forget_tasks();
        let bobs = start_task(&bob, "bob", vec![]).await;
        assert_eq!(result_of(&alice, &alices).await, Err(INVALID_PARAMS));
        assert_eq!(result_of(&bob, &bobs).await.as_deref(), Ok("bob"));
    }
}

#[tokio::test]
async fn a_notification_about_a_task_reaches_no_other_call() {
    let server = Server::http(Script::legacy().offering(["job"]));
    let gateway = serve_one(&server, json!({})).await;
    let (alice, bob) = two_clients(&gateway, Era::Legacy).await;
    let task = start_task(&alice, "alice", vec![]).await;
    let status = "notifications/tasks/status";
    let params = merged(task, json!({"status": "working", "statusMessage": "private"}));
    let notification = json!({"jsonrpc": "2.0", "method": status, "params": params});
    bob.call("s__job", plan("bob", [Step::Emit(notification.to_string())])).await.text();
    assert!(bob.received(status).is_empty());
}
