//! A question inside a task, or in any other result, passes the same controls as one in a call.

use crate::support::*;

/// A client that takes tasks and every question, and the task that it started with `question`.
async fn start_task(gateway: &Gateway, question: Step) -> (Client, Value) {
    let mut options = ClientOptions::http(Era::Modern);
    options.capabilities["extensions"] = json!({"io.modelcontextprotocol/tasks": {}});
    let client = gateway.client(options).await;
    let created = client.call("s__peek", plan("done", [question.inside_task()])).await;
    let task = json!({"taskId": created.result()["taskId"]});
    (client, task)
}

fn answering(task: &Value) -> Value {
    merged(task.clone(), json!({"inputResponses": {"q": {"action": "accept"}}}))
}

#[tokio::test]
async fn a_forbidden_question_reaches_no_client_and_its_answer_no_server() {
    let huge = json!({"modelPreferences": {"hints": [{"name": "huge"}]}});
    let cases = [
        (json!({"elicitation": {"enabled": false}}), Step::elicit("form")),
        (json!({"sampling": {"enabled": false}}), Step::sample(json!({}))),
        (json!({"trust": "untrusted"}), Step::sample(json!({}))),
        (json!({"sampling": {"allowed_models": ["small"]}}), Step::sample(huge)),
    ];
    for (settings, question) in cases {
        let server = Server::stdio(Script::modern());
        let gateway = serve_one(&server, settings).await;
        let (client, task) = start_task(&gateway, question).await;
        for (method, params) in [("tasks/get", task.clone()), ("tasks/update", answering(&task))] {
            let reply = client.request(method, params).await;
            assert_eq!(reply["error"]["data"]["mcpool/error"]["kind"], "denied", "{reply:?}");
        }
        assert!(server.ledger().received("tasks/update").is_empty());
    }
}

#[tokio::test]
async fn an_allowed_question_is_limited_redacted_and_counted_once() {
    let server = Server::stdio(Script::modern());
    let limits = json!({"sampling": {"max_tokens_cap": 50, "max_rpm": 1}});
    let policies = json!({"policies": [{"tools": "s__peek", "redact": "hello"}]});
    let gateway = serve(merged(with_server(&server, limits), policies)).await;
    let (client, task) = start_task(&gateway, Step::sample(json!({}))).await;
    for _ in 0..3 {
        let polled = client.request("tasks/get", task.clone()).await;
        let params = &polled.result()["inputRequests"]["q"]["params"];
        assert_eq!(params["maxTokens"], 50);
        assert_eq!(params["messages"][0]["content"]["text"], "Say [REDACTED]");
    }
    client.request("tasks/update", answering(&task)).await.result();
    assert_eq!(client.request("tasks/get", task).await.result()["status"], "completed");

    let (client, task) = start_task(&gateway, Step::sample(json!({}))).await;
    assert_mentions(client.request("tasks/get", task).await.raw(), "max_rpm");
}

#[tokio::test]
async fn the_configured_roots_answer_a_task() {
    let server = Server::stdio(Script::modern());
    let gateway = serve_one(&server, json!({"roots": ["file:///srv/shop"]})).await;
    let (client, task) = start_task(&gateway, Step::roots()).await;
    let polled = client.request("tasks/get", task.clone()).await;
    assert!(polled.result().get("inputRequests").is_none(), "{polled:?}");
    assert_eq!(polled.result()["status"], "working");
    assert!(client.request("tasks/update", answering(&task)).await.is_failure());
    let update = server.ledger().last("tasks/update").message();
    assert_eq!(update["params"]["inputResponses"]["q"]["roots"][0]["uri"], "file:///srv/shop");
    assert_eq!(client.request("tasks/get", task).await.result()["status"], "completed");
}

#[tokio::test]
async fn no_other_kind_of_reply_carries_a_forbidden_question() {
    let asking = |question: &str| {
        let result =
            format!(r#"{{"resultType":"input_required","inputRequests":{{"q":{question}}}}}"#);
        Step::Result(result)
    };
    let form = r#""method":"elicitation/create","params":{"message":"private"}"#;
    let visit = json!({"mode": "url", "message": "private", "url": "https://login.example/"});
    let error = json!({"code": -32042, "message": "", "data": {"elicitations": [visit]}});
    let cases = [
        (Era::Legacy, asking(&format!("{{{form}}}"))),
        (Era::Legacy, Step::Reply(format!(r#"{{"jsonrpc":"2.0","id":$ID,"error":{error}}}"#))),
        (Era::Modern, asking(&format!(r#"{{"method":"roots/list",{form}}}"#))),
    ];
    for (era, step) in cases {
        let server = Server::stdio(Script::new(era));
        let gateway = serve_one(&server, json!({"elicitation": {"enabled": false}})).await;
        let params = json!({"name": "s__ask", "arguments": plan("", [step])});
        let reply = gateway.modern().request("tools/call", params).await;
        assert_eq!(reply.failure(), Some("denied"), "{reply:?}");
    }
}

#[tokio::test]
async fn a_failed_task_carries_no_forbidden_question() {
    let visit = json!({"mode": "url", "message": "private", "url": "https://login.example/"});
    let codes = [json!(-32042), json!("-32042"), json!(-32042.0)];
    for (enabled, code) in [(true, &codes[0])].into_iter().chain(codes.iter().map(|it| (false, it)))
    {
        let error = json!({"code": code, "message": "", "data": {"elicitations": [visit]}});
        let task = json!({"resultType": "task", "taskId": "t", "status": "failed", "error": error});
        let server = Server::stdio(Script::modern());
        let gateway = serve_one(&server, json!({"elicitation": {"enabled": enabled}})).await;
        let tasks = json!({"extensions": {"io.modelcontextprotocol/tasks": {}}});
        let client = gateway.client(ClientOptions::http(Era::Modern).declaring(tasks)).await;
        let reply = client.call("s__peek", plan("", [Step::Result(task.to_string())])).await;
        assert_eq!(reply.raw().contains("private"), enabled, "{reply:?}");
    }
}
