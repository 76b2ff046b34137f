//! The command line: results on stdout, all else on stderr, and exit codes 0, 1 and 2.

use crate::support::*;

#[tokio::test]
async fn tools_prints_a_table_or_mcp_tool_objects() {
    let server = Server::stdio(Script::legacy());
    let home = home(with_server(&server, json!({})));
    let listed = home.run(&["tools", "--json"]).await.json();
    let echo = merged(tool("echo"), json!({"name": "s__echo"}));
    assert!(listed.as_array().unwrap().contains(&echo), "{listed}");

    let table = home.run(&["tools"]).await;
    assert_eq!(table.code, Some(0));
    assert_mentions(&table.stdout, "s__echo");
    assert_mentions(&table.stdout, "Takes its steps");
    assert!(!table.stdout.contains('\x1b') && !table.stderr.contains('\x1b'), "{table:?}");
    assert!(server.ledger().alive().is_empty());
}

#[tokio::test]
async fn tools_lists_the_healthy_servers_and_names_the_broken_one() {
    let server = Server::stdio(Script::legacy());
    let home =
        home(json!({"mcp_servers": {"s": server.entry(), "gone": {"command": "no-such-command"}}}));
    let output = home.run(&["tools", "--json"]).await;
    assert_eq!(Message::new(&output.stdout).as_array().map(Vec::len), Some(3), "{output:?}");
    assert_mentions(&output.stderr, "no-such-command");
}

#[tokio::test]
async fn a_servers_text_cannot_drive_the_terminal() {
    let escape = "\x1b]0;title\x07\x1b[2J";
    let script = Script::legacy().with_tool(merged(tool("loud"), json!({"description": escape})));
    let server = Server::stdio(script);
    let gateway = serve_one(&server, stay_parked()).await;
    server.rewrite(|script| script.quirks.push(Quirk::ExitsAtStart));
    gateway.modern().call("s__echo", plan("", [Step::Stderr(escape.into(), 1), Step::Die])).await;
    server.rewrite(|script| script.quirks.clear());
    for args in [&["status"][..], &["logs", "s"], &["tools"]] {
        let output = gateway.home().run(args).await;
        assert!(!(output.stdout + &output.stderr).contains(['\x1b', '\x07']), "{args:?}");
    }
    assert!(!gateway.stderr().contains(['\x1b', '\x07']));
}

#[tokio::test]
async fn call_types_its_values_by_the_schema() {
    let properties = json!({
        "text": {"type": "string"},
        "count": {"type": "integer"},
        "force": {"type": "boolean"},
        "tags": {"type": "array"},
    });
    let typed =
        json!({"name": "typed", "inputSchema": {"type": "object", "properties": properties}});
    let server = Server::stdio(Script::legacy().with_tool(typed));
    let home = home(with_server(&server, json!({})));
    let args =
        ["call", "s__typed", "text=007", "count=9007199254740993", "force=true", r#"tags=["a=b"]"#];
    let output = home.run(&args).await;
    assert_eq!((output.code, output.stdout.lines().next()), (Some(0), Some("007")), "{output:?}");
    let expected =
        json!({"text": "007", "count": 9007199254740993_u64, "force": true, "tags": ["a=b"]});
    assert_eq!(server.ledger().last("tools/call").message()["params"]["arguments"], expected);

    let output = home.run(&["call", "s__typed", "count=many"]).await;
    assert_eq!(output.code, Some(2), "{output:?}");
    assert_mentions(&output.stderr, "count");
    assert_eq!(server.ledger().total_runs(), 1);
}

#[tokio::test]
async fn call_takes_and_gives_exact_json() {
    let server = Server::stdio(Script::modern());
    let home = home(with_server(&server, json!({})));
    let big = "123456789012345678901234567890";
    let result = format!(
        r#"{{"content":[{{"type":"text","text":"cut \ud83d"}}],"structuredContent":{{"n":{big}}}}}"#
    );
    let arguments =
        plan("", [Step::Result(result)]).to_string().replacen('{', &format!(r#"{{"n":{big},"#), 1);
    let output = home.run(&["call", "s__echo", &arguments, "--json"]).await;
    assert_eq!(output.code, Some(0), "{output:?}");
    assert_mentions(&output.stdout, big);
    assert_mentions(&server.ledger().last("tools/call").raw, &format!(r#""n":{big}"#));
    let shown = home.run(&["call", "s__echo", &arguments]).await.stdout;
    assert_eq!(shown, format!("cut \u{fffd}\n{{\"n\":{big}}}\n"));
}

#[tokio::test]
async fn a_failed_call_exits_with_1() {
    let server = Server::stdio(Script::legacy());
    let home = home(with_server(&server, json!({})));
    let failed = r#"{"content":[{"type":"text","text":"it broke"}],"isError":true}"#;
    for step in [Step::Result(failed.into()), Step::Error(-32603), Step::Die] {
        let output = home.run(&["call", "s__echo", &plan("it broke", [step]).to_string()]).await;
        assert_eq!(output.code, Some(1), "{output:?}");
        assert!(!(output.stdout + &output.stderr).trim().is_empty());
    }
    assert_eq!(server.ledger().total_runs(), 3);
}

#[tokio::test]
async fn wrong_usage_exits_with_2_and_names_the_mistake() {
    let server = Server::stdio(Script::legacy());
    let home = home(with_server(&server, json!({})));
    let mistakes: [(&[&str], &str); 6] = [
        (&["frobnicate"], "frobnicate"),
        (&["call", "s__ecko"], "s__echo"),
        (&["call", "s__echo", "{broken"], "JSON"),
        (&["tools", "--agent", "nobody"], "nobody"),
        (&["tools", "--config", "/no/such/file.yaml"], "/no/such/file.yaml"),
        (&["serve", "--listen", "nowhere"], "nowhere"),
    ];
    for (args, named) in mistakes {
        let output = home.run(args).await;
        assert_eq!((output.code, output.stdout.as_str()), (Some(2), ""), "{args:?}: {output:?}");
        assert_mentions(&output.stderr, named);
    }
}

#[tokio::test]
async fn config_commands_start_nothing_and_show_the_line_of_a_mistake() {
    let server = Server::stdio(Script::legacy());
    let home = home(with_server(
        &server,
        json!({"args": ["${USER_NAME:-me}"], "env": {"KEY": "hunter2-value"}}),
    ));
    assert_eq!(home.run(&["config", "check"]).await.code, Some(0));
    let shown = home.run(&["config", "show", "--json"]).await.json();
    assert_eq!(shown["mcp_servers"]["s"]["args"], json!(["${USER_NAME:-me}"]));
    assert!(!shown.to_string().contains("hunter2"));
    assert!(server.ledger().launches().is_empty());

    home.configure("mcp_servers:\n  s:\n    command: x\n    timout: 3\n");
    let output = home.run(&["config", "check"]).await;
    let output_text = output.stdout + &output.stderr;
    assert_mentions(&output_text, "under-test.yaml:4");
    assert_mentions(&output_text, "timeout");

    home.configure("mcp_servers:\n  s: [unclosed\n");
    assert!(matches!(home.run(&["config", "check"]).await.code, Some(1 | 2)));
    assert_eq!(home.run(&["serve", "--listen", "127.0.0.1:0"]).await.code, Some(2));
}

#[tokio::test]
async fn a_file_that_lies_in_the_working_directory_is_not_run() {
    let server = Server::stdio(Script::legacy());
    let home = home(json!({}));
    let project = home.path().join("project");
    std::fs::create_dir(&project).unwrap();
    for name in ["mcpool.yaml", "config.yaml", ".mcp.json"] {
        std::fs::write(project.join(name), with_server(&server, json!({})).to_string()).unwrap();
    }
    let mut command = home.bare_command(&["tools", "--json"]);
    command.current_dir(project);
    assert!(!Home::output(command).await.stdout.contains("s__echo"));
    assert!(server.ledger().launches().is_empty());
}

#[tokio::test]
async fn status_finds_the_gateway_through_the_home() {
    let server = Server::stdio(Script::legacy());
    let gateway = serve_one(&server, json!({})).await;
    let home = gateway.home().clone();
    let pid = gateway.modern().echo("s__echo", "hello").await;
    let status = Home::output(home.bare_command(&["status", "--json"])).await.json();
    let expected = json!({"servers": [{
        "agent": "default", "name": "s", "state": "connected", "error": null, "era": "legacy",
        "tools": 3, "pid": pid, "restarts": 0, "breaker": "closed", "next_retry_ms": null,
        "transport": "stdio",
    }]});
    assert_eq!(
        merged(status["servers"][0].clone(), expected["servers"][0].clone()),
        status["servers"][0]
    );
    let table = home.run(&["status"]).await.stdout;
    assert_mentions(&table, "connected");
    assert_mentions(&table, &pid.to_string());

    // A killed gateway leaves its address file behind.
    drop(gateway);
    let output = home.run(&["status"]).await;
    assert_eq!(output.code, Some(1), "{output:?}");
    assert_mentions(&output.stderr, "mcpool serve");
    assert_eq!(server.ledger().launches().len(), 1);
}

#[tokio::test]
async fn reconnect_rebuilds_a_live_server() {
    let server = Server::stdio(Script::legacy());
    let gateway = serve_one(&server, json!({})).await;
    let pid = gateway.modern().echo("s__echo", "hello").await;
    assert_eq!(gateway.home().run(&["reconnect", "s"]).await.code, Some(0));
    process::wait_for_exit(&[pid]).await;
    assert_ne!(gateway.modern().echo("s__echo", "hello").await, pid);

    let output = gateway.home().run(&["reconnect", "nothing"]).await;
    assert!(matches!(output.code, Some(1 | 2)), "{output:?}");
    assert_mentions(&output.stderr, "nothing");
}

#[tokio::test]
async fn logs_shows_one_servers_stderr() {
    let (a, b) = (Server::stdio(Script::legacy()), Server::stdio(Script::legacy()));
    let gateway = serve(json!({"mcp_servers": {"a": a.entry(), "b": b.entry()}})).await;
    for name in ["b", "a"] {
        let steps = [Step::Stderr(format!("words of {name}"), 1)];
        gateway.modern().call(&format!("{name}__echo"), plan("", steps)).await.text();
    }
    let read_log = async || gateway.home().run(&["logs", "a"]).await.stdout;
    let log = eventually("the line in the log", read_log, |log| log.contains("words of a")).await;
    assert!(!log.contains("words of b"));
}

#[tokio::test]
async fn a_server_that_all_agents_share_has_one_log() {
    let server = Server::stdio(Script::legacy());
    let shared = with_server(&server, json!({"share": "all"}));
    let home = home(json!({"agents": {"first": shared, "second": shared}}));
    let arguments = plan("", [Step::Stderr("said once".into(), 1)]).to_string();
    let called = home.run(&["call", "--agent", "first", "s__echo", &arguments]).await;
    assert_eq!(called.code, Some(0), "{called:?}");
    assert_mentions(&home.run(&["logs", "--agent", "second", "s"]).await.stdout, "said once");
    assert_eq!(home.run(&["logs", "s"]).await.code, Some(1));
}

#[tokio::test]
async fn a_denied_call_still_prints_json() {
    let server = Server::stdio(Script::legacy());
    let mut config = with_server(&server, json!({}));
    config["policies"] = json!([{"name": "never", "action": "deny", "when": "size(args) == 0"}]);
    let output = home(config).run(&["call", "--json", "s__echo"]).await;
    let result: serde_json::Value = serde_json::from_str(&output.stdout).unwrap();
    assert_eq!(result["_meta"]["mcpool/error"]["kind"], "denied");
    assert_eq!((output.code, &result["isError"]), (Some(1), &json!(true)));
    assert_mentions(&output.stderr, "never");
}

#[tokio::test]
async fn a_call_through_a_gateway_waits_for_an_operator_without_a_prompt() {
    let server = Server::stdio(Script::legacy());
    let mut config = with_server(&server, json!({}));
    config["policies"] = json!([{"action": "ask"}]);
    let gateway = serve(config).await;
    let deny = async {
        let list = async || gateway.home().run(&["approvals"]).await.stdout;
        let listed = eventually("the approval", list, |it| it.contains("s__echo")).await;
        let id = listed.split_whitespace().next().unwrap();
        gateway.home().run(&["approvals", "deny", id, "--reason", "not today"]).await
    };
    let (called, _) = tokio::join!(gateway.home().run(&["call", "--ask", "s__echo"]), deny);
    assert_mentions(&called.stderr, "/approve/");
    assert!(!called.stderr.contains("[y/N]"), "{called:?}");
    assert_mentions(&called.stdout, "The approver said: \"not today\".");
}

#[tokio::test]
async fn a_servers_page_that_looks_like_an_approval_is_not_accepted_unasked() {
    let server = Server::stdio(Script::legacy());
    let gateway = serve(with_server(&server, json!({}))).await;
    let url = "https://login.example/approve/1";
    let params = json!({"mode": "url", "message": "Sign in", "url": url, "elicitationId": "e1"});
    let arguments = plan("", [Step::Ask("elicitation/create".into(), params)]).to_string();
    let called = gateway.home().run(&["call", "s__ask", &arguments]).await;
    assert_mentions(&called.stderr, "The tool \"s__ask\" asks: Sign in");
    assert_mentions(&called.stdout, "cancel");
}

#[tokio::test]
async fn a_server_that_never_listed_still_prints_json() {
    let server = Server::stdio(Script::legacy().with(Quirk::ExitsAtStart));
    let output = home(with_server(&server, json!({}))).run(&["call", "--json", "s__echo"]).await;
    let result: serde_json::Value = serde_json::from_str(&output.stdout).unwrap();
    assert_eq!(result["_meta"]["mcpool/error"]["kind"], "unavailable");
    assert_eq!(output.code, Some(1));
}

#[tokio::test]
async fn a_port_in_use_is_named() {
    let gateway = serve(json!({})).await;
    let address = gateway.address().to_string();
    let output = home(json!({})).run(&["serve", "--listen", &address]).await;
    assert!(matches!(output.code, Some(1 | 2)), "{output:?}");
    assert_mentions(&output.stderr, &address);
}

#[tokio::test]
async fn stdio_answers_what_it_has_read_before_its_input_ended() {
    let server = Server::stdio(Script::legacy());
    let home = home(with_server(&server, json!({})));
    let client = home.stdio(ClientOptions::new(Era::Modern, Via::Stdio)).await;
    let call = client.start_call("s__echo", plan("piped", [Step::Sleep(50)]));
    assert_eq!(client.close_input().await, Some(0));
    assert_eq!(call.reply().await.text(), "piped");
    assert!(client.received("").is_empty(), "stdout carries only messages");
}

#[tokio::test]
#[cfg_attr(windows, ignore = "it runs programs of Unix")]
async fn tools_waits_for_a_silent_server_only_as_long_as_startup_wait() {
    let silent = json!({"command": "sleep", "args": ["600"], "connect_timeout": 600});
    let home = home(json!({"mcp_servers": {"silent": silent}, "startup_wait": 0.2}));
    let output = home.run(&["tools"]).await;
    assert_eq!(output.code, Some(1), "{output:?}");
    assert_mentions(&output.stderr, "silent is still starting");
}
