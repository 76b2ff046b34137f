//! What rules do.

use super::*;

fn text(text: &str) -> Value {
    json!({"text": text})
}

#[tokio::test]
async fn what_can_never_be_called_is_not_listed() {
    let script = Script::modern().with_resource("test://open/a").with_resource("test://shut/b");
    let server = Server::stdio(script);
    let gateway = serve(with_policies(
        &server,
        json!([
            {"tools": "s__*", "when": "annotations.readOnlyHint", "action": "allow"},
            {"tools": "s__echo", "when": "args.text == 'fine'", "action": "allow"},
            {"resources": "test://open/*", "action": "allow"},
            {"default": "deny"},
        ]),
    ))
    .await;
    for client in [gateway.legacy().await, gateway.modern()] {
        assert_eq!(sorted(client.tools().await), ["s__echo", "s__peek"]);
        assert!(client.list("prompts/list", "prompts").await.is_empty());
        let resources = client.list("resources/list", "resources").await;
        assert_eq!(Vec::from_iter(resources.iter().map(|it| &it["uri"])), ["test://open/a"]);
        client.echo("s__echo", "fine").await;
        assert_denied(&client.call("s__echo", text("no")).await);
        assert_denied(&client.call("s__ask", text("no")).await);
        assert_denied(&client.request("prompts/get", json!({"name": "s__greet"})).await);
    }
    assert_eq!(server.ledger().total_runs(), 2);
}

#[tokio::test]
async fn a_reload_changes_the_rules_and_a_faulty_one_keeps_them() {
    let server = Server::stdio(Script::legacy());
    let gateway = serve_one(&server, json!({})).await;
    let client = gateway.legacy().await;
    client.listen(&[]).await;
    let pid = client.echo("s__echo", "before").await;

    gateway
        .home()
        .configure(config(with_policies(&server, json!([{"tools": "s__echo", "action": "deny"}]))));
    client.wait_for_messages(TOOLS_CHANGED, 1).await;
    assert_eq!(sorted(client.tools().await), ["s__ask", "s__peek"]);
    assert_eq!(client.echo("s__peek", "same process").await, pid);

    gateway
        .home()
        .configure(config(with_policies(&server, json!([{"when": "arg.x", "action": "allow"}]))));
    gateway.wait_for_log("no variable `arg`").await;
    assert_denied(&client.call("s__echo", text("after")).await);
    assert_eq!(gateway.home().run(&["config", "check"]).await.code, Some(2));
}

#[tokio::test]
async fn a_rule_that_matches_no_tool_earns_a_warning() {
    let server = Server::stdio(Script::legacy());
    let home = home(with_policies(
        &server,
        json!([
            {"name": "astray", "tools": "s_echo", "action": "deny"},
            {"name": "misspelt", "tools": "s__ehco", "action": "deny"},
            {"name": "sound", "tools": "*__echo", "action": "deny"},
        ]),
    ));
    assert_mentions(&home.run(&["config", "check"]).await.stderr, "`astray` matches no tool");
    let listed = home.run(&["tools"]).await;
    assert_mentions(&listed.stderr, "`misspelt` matches no tool");
    assert!(!listed.stderr.contains("sound") && !listed.stdout.contains("s__echo"), "{listed:?}");
}

#[tokio::test]
async fn each_misspelt_pattern_earns_a_warning_though_another_server_has_not_listed() {
    let server = Server::stdio(Script::legacy());
    let unlisted = json!({"personal": {"command": "not-installed", "share": "user"}});
    let policies = json!([
        {"name": "a", "servers": ["s", "ss"], "action": "ask"},
        {"name": "b", "tools": ["s__peek", "s__ehco", "personal__any"], "action": "deny"},
        {"name": "c", "prompts": ["s__greet", "s__gret"], "action": "deny"},
        {"name": "d", "resources": ["file:///*", "s__*", "ss__file:*"], "action": "deny"},
        {"name": "e", "servers": "personal", "tools": "s__echo", "action": "deny"},
    ]);
    let home = home(merged(with_policies(&server, policies), json!({"mcp_servers": unlisted})));
    let warned = home.run(&["tools"]).await.stderr;
    let expected = [
        "`ss` in the rule `a` matches no server",
        "`s__ehco` in the rule `b` matches no tool",
        "`s__gret` in the rule `c` matches no prompt",
        "`ss__file:*` in the rule `d` matches no resource",
        "`s__echo` in the rule `e` matches no tool",
    ];
    expected.iter().for_each(|warning| assert_mentions(&warned, warning));
    assert_eq!(warned.matches("matches no").count(), expected.len(), "{warned}");
}

#[tokio::test]
async fn a_policy_test_knows_the_names_and_the_schemas_that_servers_list() {
    let server = Server::stdio(Script::legacy());
    let home = home(with_policies(
        &server,
        json!([{"when": "args.?text.orValue('') == '1'", "action": "deny"}]),
    ));
    for (words, code, said) in [
        (&["s__echo"][..], 0, "allow"),
        (&["s__ecoh"], 2, "did you mean s__echo?"),
        (&["s__ecoh", "--annotations", "{}"], 2, "there is no tool"),
        (&["s__gret", "--kind", "prompt"], 2, "there is no prompt"),
        (&["s__echo", r#"{"text":1}"#], 1, "is an integer"),
    ] {
        let output = home.run(&[&["policy", "test", "--expect", "allow"], words].concat()).await;
        assert_eq!(output.code, Some(code), "{output:?}");
        assert_mentions(&(output.stdout + &output.stderr), said);
    }
}

#[tokio::test]
async fn a_rewrite_leaves_the_rest_as_written_and_rebuilds_headers() {
    let region = json!({"type": "string", "x-mcp-header": "Region"});
    let tool =
        json!({"name": "run", "inputSchema": {"type": "object", "properties": {"region": region}}});
    let server = Server::http(Script::modern().with_tool(tool));
    let rewrite =
        json!({"set": {"region": "eu"}, "compute": {"by": "principal.id"}, "remove": "force"});
    let gateway =
        serve(with_policies(&server, json!([{"tools": "s__run", "rewrite": rewrite}]))).await;
    let client = gateway.legacy().await;
    let sent = r#"{"z":123456789012345678901234567890,"region":"us","REGION":"us","force":1,"Force":1,"a":1.10}"#;
    let reply = client.start_raw(json!(70), raw_call(&client, "70", "s__run", sent)).reply().await;
    assert!(!reply.is_failure(), "{reply:?}");
    let ledger = server.ledger();
    let got = ledger.last("tools/call");
    assert_mentions(
        &got.raw,
        r#"{"z":123456789012345678901234567890,"region":"eu","a":1.10,"by":"local"}"#,
    );
    assert_eq!(got.header("mcp-param-region"), Some("eu"));
}

#[tokio::test]
async fn redaction_covers_all_that_a_call_says() {
    let server = Server::stdio(Script::legacy());
    let gateway = serve(with_policies(&server, json!([{"redact": r"\d{9}"}]))).await;
    for client in [gateway.legacy().await, gateway.modern()] {
        let result = r#"{"content":[{"type":"text","text":"a 12345\u00367890"}],"structuredContent":{"type":"123456789","123456789":[123456789,1.10]}}"#;
        let steps = [Step::Progress, Step::Result(result.to_owned())];
        let reply = client.start_call("s__echo", plan("at 123456789", steps)).reply().await;
        assert_eq!(reply.text(), "a [REDACTED]0");
        assert_mentions(reply.raw(), r#"{"type":"[REDACTED]","[REDACTED]":["[REDACTED]",1.10]}"#);
        assert_eq!(
            client.wait_for_messages(PROGRESS, 1).await[0]["params"]["message"],
            "at [REDACTED]"
        );

        if client.era() == Era::Legacy {
            client.listen(&[]).await;
            client.request("logging/setLevel", json!({"level": "info"})).await;
            client.call("s__echo", plan("log 123456789", [Step::Log("error".to_owned())])).await;
            let logged = client.wait_for_messages("notifications/message", 1).await;
            assert_eq!(logged[0]["params"]["data"], "log [REDACTED]");
        }
        let failed = client.call("s__echo", plan("no 123456789", [Step::Error(-32000)])).await;
        assert_eq!(failed["error"]["message"], "no [REDACTED]");
        client.call("s__ask", plan("asks", [Step::elicit("is it 123456789")])).await;
        assert_eq!(client.received(ELICIT)[0]["params"]["message"], "is it [REDACTED]");
    }
}

#[tokio::test]
async fn a_label_survives_a_kill_right_after_the_result_that_set_it() {
    let server = Server::stdio(Script::modern());
    let home = home(with_policies(
        &server,
        json!([
            {"tools": "s__peek", "phase": "result", "when": "result.text.contains('web')", "label": "web"},
            {"tools": "s__echo", "when": "'web' in labels", "action": "deny"},
        ]),
    ));
    let gateway = home.serve().await;
    let (client, other) = (gateway.modern(), gateway.legacy().await);
    client.echo("s__peek", "local").await;
    client.echo("s__echo", "clean").await;
    other.echo("s__peek", "web").await;
    assert_denied(&other.call("s__echo", text("tainted")).await);
    client.echo("s__echo", "another's label").await;
    client.echo("s__peek", "web").await;
    drop(gateway);

    let gateway = home.serve().await;
    assert_denied(&gateway.modern().call("s__echo", text("tainted")).await);
    assert_eq!(home.run(&["call", "s__echo", "text=tainted"]).await.code, Some(1));
    assert_eq!(home.run(&["policy", "reset"]).await.code, Some(0));
    gateway.modern().echo("s__echo", "clean again").await;
    assert_eq!(server.ledger().runs("tainted"), 0);
}

#[tokio::test]
async fn concurrent_calls_cannot_exceed_a_counter_or_a_rate() {
    let server = Server::stdio(Script::modern());
    let gateway = serve(with_policies(
        &server,
        json!([
            {"tools": "s__echo", "count": "sent"},
            {"tools": "s__echo", "when": "counters.sent >= 3", "action": "deny"},
            {"tools": "s__peek", "rate": {"calls": 4, "per": "1d"}},
        ]),
    ))
    .await;
    let client = gateway.modern();
    for (tool, allowed, kind) in [("s__echo", 3, "denied"), ("s__peek", 4, "rate_limited")] {
        let replies = join_all((0..24).map(|_| client.call(tool, text(tool)))).await;
        assert_eq!(replies.iter().filter(|it| it.failure() == Some(kind)).count(), 24 - allowed);
        assert_eq!(server.ledger().runs(tool), allowed);
    }
    let limited = client.call("s__peek", text("later")).await;
    assert!(
        limited.result()["_meta"]["mcpool/error"]["retry_after_ms"].as_u64() > Some(20_000_000)
    );
    gateway
        .client(no_questions(Era::Modern).of_agent("default"))
        .await
        .echo("s__peek", "another principal")
        .await;
}

#[tokio::test]
async fn a_call_of_several_rounds_is_counted_once_and_not_against_itself() {
    let server = Server::stdio(Script::modern());
    let policies = json!([{"count": "made"}, {"when": "counters.made >= 2", "action": "deny"}]);
    let gateway = serve(with_policies(&server, policies)).await;
    let client = gateway.modern();
    let call = || client.call("s__ask", plan("rounds", [Step::elicit("one"), Step::elicit("two")]));
    assert_eq!([call().await.text(), call().await.text()], ["rounds"; 2]);
    assert_denied(&call().await);
}

#[tokio::test]
async fn a_command_sees_the_previous_commands_labels_while_a_daemon_runs() {
    let server = Server::stdio(Script::modern());
    let policies = json!([
        {"tools": "*__p[e]ek", "label": "web"},
        {"tools": "s__e?ho", "when": "'web' in labels", "action": "deny"},
    ]);
    let home = home(with_policies(&server, policies));
    let _editor = home.stdio(ClientOptions::new(Era::Legacy, Via::Stdio)).await;
    for (tool, code) in [("s__echo", 0), ("s__peek", 0), ("s__echo", 1)] {
        assert_eq!(home.run(&["call", tool]).await.code, Some(code), "{tool}");
    }
}
