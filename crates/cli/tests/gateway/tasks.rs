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
