//! No form of a request evades a rule.

use super::*;

fn no_force() -> Value {
    json!([{"tools": "*__echo", "when": "has(args.force) && args.force", "action": "deny", "reason": "Too much."}])
}

#[tokio::test]
async fn no_era_transport_or_route_evades_a_rule() {
    let fleet = Fleet::new();
    let agents = json!({"other": {"servers": Vec::from_iter(fleet.iter().map(|it| it.0))}});
    let home =
        home(merged(fleet.config(json!({})), json!({"policies": no_force(), "agents": agents})));
    let kinds = Client::KINDS.map(|(era, via)| ClientOptions::new(era, via));
    for options in kinds.into_iter().chain(Era::ALL.map(|era| no_questions(era).of_agent("other")))
    {
        let (_gateway, client) = connect(&home, options).await;
        for (name, ..) in fleet.iter() {
            let reply = client
                .call(&format!("{name}__echo"), json!({"text": "forced", "force": true}))
                .await;
            assert_denied(&reply);
            assert_mentions(reply.raw(), "Too much.");
            client.echo(&format!("{name}__echo"), "gentle").await;
        }
    }
    let called = home.run(&["call", "legacystdio__echo", "text=forced", "force=true"]).await;
    assert_eq!(called.code, Some(1));
    assert_mentions(&(called.stdout + &called.stderr), "Too much.");
    assert!(fleet.iter().all(|(.., server)| server.ledger().runs("forced") == 0));
}

#[tokio::test]
async fn no_spelling_of_the_arguments_evades_a_rule() {
    let server = Server::stdio(Script::legacy());
    let gateway = serve(with_policies(&server, no_force())).await;
    let spellings = [
        r#"{"force":false,"force":true}"#,
        r#"{"force":true,"force":false}"#,
        r#"{"\u0066orce":true}"#,
        r#"{"force":false,"\u0066orce":true}"#,
        r#"{"Force":true}"#,
        r#"{"force":false,"FORCE":true}"#,
        r#"{"force":"true"}"#,
        r#"{"force":1}"#,
        r#"{},"arguments":{"force":true}"#,
        r#"{},"Arguments":{"force":true}"#,
        r#"{},"\u0061rguments":{"force":true}"#,
        r#"{"force":true},"name":"s__peek""#,
        r#"[{"force":true}]"#,
        r#""{\"force\":true}""#,
    ];
    for client in [gateway.legacy().await, gateway.modern()] {
        for arguments in spellings {
            let reply = client
                .post(raw_call(&client, "7", "s__echo", arguments))
                .send()
                .await
                .reply()
                .await;
            assert!(reply.is_failure(), "{arguments}: {reply:?}");
        }
        let unanswered =
            raw_call(&client, "7", "s__echo", r#"{"force":true}"#).replace(r#""id":7,"#, "");
        client.post(unanswered).send().await;
        client.echo("s__echo", "last").await;
    }
    assert_eq!(server.ledger().received("tools/call").len(), 2);
}

#[tokio::test]
async fn no_batch_or_header_evades_a_rule() {
    let server = Server::stdio(Script::legacy());
    let gateway = serve(with_policies(&server, no_force())).await;
    let forced = r#"{"text":"forced","force":true}"#;
    let old = gateway.client(no_questions(Era::Legacy).speaking("2025-03-26")).await;
    let batch = [
        raw_call(&old, "8", "s__echo", r#"{"text":"gentle"}"#),
        raw_call(&old, "9", "s__echo", forced),
    ];
    assert_mentions(
        &old.post(format!("[{}]", batch.join(","))).send().await.text().await,
        "Too much.",
    );

    let modern = gateway.modern();
    for (header, value) in [("mcp-name", "s__peek"), ("mcp-method", "tools/list")] {
        let request = modern.post(raw_call(&modern, "1", "s__echo", forced)).header(header, value);
        assert_eq!(request.send().await.reply().await.code(), Some(-32020));
        let request = old.post(raw_call(&old, "1", "s__echo", forced)).header(header, value);
        assert!(request.send().await.reply().await.is_failure());
    }
    assert_eq!((server.ledger().runs("gentle"), server.ledger().runs("forced")), (1, 0));
}

#[tokio::test]
async fn no_other_tool_name_evades_a_rule() {
    let long = "x".repeat(80);
    let (restricted, other) = (
        Server::stdio(Script::legacy().offering(["drop", &long])),
        Server::stdio(Script::legacy().offering(["drop"])),
    );
    let servers = json!({"mcp_servers": {
        "a": restricted.entry_with(json!({"prefix": "", "forward_unlisted": true})),
        "b": other.entry_with(json!({"prefix": ""})),
    }});
    let all = serve(servers.clone()).await.modern().tools().await;
    let policies =
        json!([{"tools": ["a__drop", format!("a__{long}"), "a__secret"], "action": "deny"}]);
    let gateway = serve(merged(servers, json!({"policies": policies}))).await;
    let client = gateway.modern();
    let listed = client.tools().await;
    assert!(all.len() == 3 && listed.len() == 1 && all.contains(&listed[0]), "{all:?} {listed:?}");

    let hidden = all.iter().filter(|name| **name != listed[0]).map(String::as_str);
    for name in hidden.chain(["drop", "DROP", "drop ", &long, "secret", "Secret"]) {
        let reply = gateway.legacy().await.call(name, json!({"text": "sneaked"})).await;
        assert!(
            reply.is_failure()
                || reply.report()["pid"] == other.ledger().launches().last().unwrap().pid,
            "{name}: {reply:?}"
        );
    }
    assert_eq!(restricted.ledger().total_runs(), 0);
    client.echo("unlisted", "forwarded").await;
}

#[tokio::test]
async fn search_mode_evades_no_rule() {
    let server = Server::stdio(Script::modern());
    let policies = json!([no_force()[0], {"tools": "s__peek", "action": "deny"}]);
    let gateway =
        serve(merged(with_policies(&server, policies), json!({"expose": "search"}))).await;
    let client = gateway.modern();
    let found = client.call("search_tools", json!({"query": "peek echo"})).await;
    assert!(found.text().contains("s__echo") && !found.text().contains("s__peek"), "{found:?}");
    for (name, arguments) in [("s__peek", json!({})), ("s__echo", json!({"force": true}))] {
        assert_denied(
            &client.call("call_tool", json!({"name": name, "arguments": arguments})).await,
        );
    }
    assert_eq!(server.ledger().total_runs(), 0);
}

#[tokio::test]
async fn no_uri_spelling_subscription_or_completion_evades_a_rule() {
    let script = Script {
        templates: vec!["file:///{path}".to_owned()],
        ..Script::legacy().with_resource("file:///etc/key")
    };
    let server = Server::stdio(script);
    let policies = json!([{"resources": "file:///etc/*", "prompts": "s__greet", "action": "deny"}]);
    let gateway = serve(with_policies(&server, policies)).await;
    let client = gateway.legacy().await;
    let uris = [
        "file:///etc/key",
        "file:///tmp/../etc/key",
        "file:///%65tc/key",
        "file:///tmp/%2e%2e%2fetc/key",
        "FILE:///ETC/key",
        "file:////etc/./key",
        "file://localhost/etc/key",
        "file:/etc/key",
        "file:///tmp\\..\\etc\\key",
        " file:///e\ttc/key",
    ];
    for uri in uris {
        for method in ["resources/read", "resources/subscribe"] {
            assert_denied(&client.request(method, json!({"uri": uri})).await);
        }
    }
    let reference = json!({"type": "ref/prompt", "name": "s__greet"});
    assert_denied(
        &client
            .request(
                "completion/complete",
                json!({"ref": reference, "argument": {"name": "a", "value": ""}}),
            )
            .await,
    );
    let modern = gateway.modern();
    modern.listen(&["file:///etc/key"]).await;

    client.request("resources/read", json!({"uri": "file:///tmp/open"})).await.result();
    let ledger = server.ledger();
    assert_eq!(ledger.total_runs(), 1);
    assert!(
        ledger.received("resources/subscribe").is_empty()
            && ledger.received("completion/complete").is_empty()
    );
}

#[tokio::test]
async fn no_task_evades_a_rule() {
    const EXTENSION: &str = "io.modelcontextprotocol/tasks";
    let policies = json!([
        no_force()[0],
        {"tools": "s__echo", "redact": "hunter2"},
        {"tools": "s__echo", "phase": "result", "when": "result.text.contains('plans') && args.text != ''", "action": "deny"},
    ]);
    for (era, capabilities, fetch) in [
        (Era::Legacy, json!({"tasks": {"requests": {"tools": {"call": {}}}}}), "tasks/result"),
        (Era::Modern, json!({"extensions": {EXTENSION: {}}}), "tasks/get"),
    ] {
        let server =
            Server::stdio(Script { capabilities: capabilities.clone(), ..Script::new(era) });
        let gateway = serve(with_policies(&server, policies.clone())).await;
        let client = gateway.client(ClientOptions::http(era).declaring(capabilities)).await;
        let start = async |arguments: Value| {
            let task = if era == Era::Legacy {
                json!({"task": {}})
            } else {
                json!({"arguments": {"steps": [Step::Task]}})
            };
            client
                .request(
                    "tools/call",
                    merged(json!({"name": "s__echo", "arguments": arguments}), task),
                )
                .await
        };
        let result_of = async |text: &str| {
            let created = start(json!({"text": text})).await;
            let task = created.result().get("task").unwrap_or(created.result());
            client.request(fetch, json!({"taskId": task["taskId"]})).await
        };
        assert_denied(&start(json!({"force": true})).await);
        assert_mentions(result_of("it is hunter2").await.raw(), "it is [REDACTED]");
        assert_denied(&result_of("the plans").await);
    }
}
