//! Code mode.

use mcpool::{Config, Pool, Provider};
use mcpool_testkit::{Client, ClientOptions, Era, Event, Gateway, Message, Step, eventually, plan};

use super::*;

async fn serve(server: &Server, settings: Value) -> Gateway {
    home(server.entry(), merged(json!({"expose": "code"}), settings)).serve().await
}

async fn run(client: &Client, code: &str) -> Message {
    client.call("run_code", json!({"code": code})).await
}

fn said(reply: &Message) -> &str {
    reply.result()["content"][0]["text"].as_str().unwrap()
}

/// An expression that calls `s__echo` with these steps.
fn echo<const N: usize>(text: &str, steps: [Step; N]) -> String {
    format!("tools.s__echo({})", plan(text, steps))
}

fn text_result(text: &str) -> Step {
    Step::Result(json!({"content": [{"type": "text", "text": text}]}).to_string())
}

#[tokio::test]
async fn a_large_result_passes_between_tools_and_not_to_the_model() {
    let server = Server::stdio(Script::legacy());
    let gateway = serve(&server, json!({})).await;
    for era in Era::ALL {
        let client = gateway.client(ClientOptions::http(era)).await;
        assert_eq!(client.tools().await, ["search_tools", "run_code"]);
        let found = client.call("search_tools", json!({"query": "echo"})).await;
        assert!(found.text().contains("tools.s__echo(input: { "), "{found:?}");

        let code = format!(
            "const large = await {}, ids = await {};
             await tools.s__peek({{...ids, large}}); return large.length",
            echo("", [Step::Fill(50_000)]),
            echo("", [text_result(r#"{"id": 12345678901234567890}"#)]),
        );
        assert_eq!(run(&client, &code).await.text(), "50000");
        let sent = server.ledger().last("tools/call").raw.clone();
        assert!(sent.len() > 50_000 && sent.contains(r#"{"id":12345678901234567890,"large":"#));
    }
}

#[tokio::test]
async fn each_call_meets_the_callers_rules_and_is_audited() {
    let server = Server::stdio(Script::modern().with_tool(tool("hidden")).with_tool(tool("cut")));
    let policies = json!([
        {"tools": "s__hidden", "action": "deny"},
        {"tools": "s__peek", "action": "allow", "label": ["private"]},
        {"tools": "s__echo", "when": "'private' in labels", "action": "deny", "reason": "Not after a peek."},
    ]);
    let filter = json!({"s": {"tools": {"exclude": ["cut"]}}});
    let gateway = serve(&server, json!({"policies": policies, "mcp_servers": filter})).await;
    let client = gateway.client(ClientOptions::http(Era::Legacy).of_agent("default")).await;
    let code = "
        for (const name of ['s__hidden', 's__cut', 'run_code']) await tools[name]().catch(e => console.log(e.kind));
        await tools.s__echo({text: 'before'});
        await tools.s__peek({text: 'peek'});
        await tools.s__echo({text: 'after'});";
    let reply = run(&client, code).await;
    assert!(reply.is_failure());
    assert!(
        said(&reply)
            .starts_with("denied\nunknown_tool\nunknown_tool\nThe code failed: ToolError (denied")
    );
    for part in [
        "at line 5",
        "Not after a peek.",
        r#"4. s__echo({"text":"before"}): succeeded"#,
        r#"6. s__echo({"text":"after"}): failed (denied)"#,
    ] {
        assert!(said(&reply).contains(part), "{reply:?}");
    }
    assert_eq!(server.ledger().total_runs(), 2);
    assert_eq!(client.call("s__echo", json!({})).await.failure(), Some("denied"), "one session");

    let audit = async || gateway.admin("GET", "/v1/audit", Value::Null).await.1["records"].clone();
    let records = eventually("five records", audit, |all| all[4].is_object()).await;
    let brief = |it: &Value| {
        format!("{} {} {}", it["principal"], it["tool"], it["outcome"]).replace('"', "")
    };
    assert_eq!(
        Vec::from_iter(records.as_array().unwrap()[..4].iter().map(brief)),
        ["admin s__hidden denied", "admin s__echo ok", "admin s__peek ok", "admin s__echo denied"]
    );
}

#[tokio::test]
async fn a_quota_counts_each_call_of_a_script() {
    let server = Server::stdio(Script::modern());
    let rule = json!({"name": "few", "tools": "s__echo", "quota": {"limit": 2, "per": "1d"}});
    let gateway = serve(&server, json!({"policies": [rule]})).await;
    let code = "const all = await Promise.allSettled([1, 2, 3].map(() => tools.s__echo({})));
        return all.map(it => it.reason?.kind ?? 'ran').sort().join()";
    assert!(run(&gateway.modern(), code).await.text().starts_with("ran,ran,rate_limited\n"));
    assert_eq!(server.ledger().total_runs(), 2);
}

#[tokio::test]
async fn questions_and_approvals_reach_the_client_and_the_script_runs_once() {
    for kind in Era::ALL {
        let server = Server::stdio(Script::new(kind));
        let rule = json!({"tools": "s__peek", "action": "ask"});
        let gateway = serve(&server, json!({"policies": [rule]})).await;
        for era in Era::ALL {
            let (client, first) =
                (gateway.client(ClientOptions::http(era)).await, format!("{era:?}"));
            let ask = format!("tools.s__ask({})", plan("", [Step::elicit("Sure?")]));
            let code = format!(
                "await {}; await {ask}; return (await {ask}).answers[0].action",
                echo(&first, [])
            );
            assert_eq!(run(&client, &code).await.text(), "accept", "{kind:?}, {era:?}");
            assert_eq!(server.ledger().runs(&first), 1);

            let client = gateway.client(ClientOptions::http(era).declaring(json!({}))).await;
            let code = "return tools.s__peek({}).catch(e => e.kind)";
            let pending = client.start_call("run_code", json!({"code": code}));
            let list = async || {
                gateway.admin("GET", "/v1/approvals", Value::Null).await.1["approvals"][0].clone()
            };
            let approval = eventually("an approval", list, Value::is_object).await;
            let path = format!("/v1/approvals/{}", approval["id"].as_str().unwrap());
            gateway.admin("POST", &path, json!({"decision": "deny"})).await;
            assert!(pending.reply().await.text().starts_with("denied\n\n1 of its 1 calls failed"));
        }
    }
}

#[tokio::test]
async fn calls_run_together_report_progress_and_are_cancelled_with_the_script() {
    let server = Server::stdio(Script::legacy());
    let gateway = serve(&server, json!({})).await;
    for era in Era::ALL {
        let client = gateway.client(ClientOptions::http(era)).await;
        let texts = ["a", "b"].map(|name| format!("{name} {era:?}"));
        let calls = texts.each_ref().map(|text| echo(text, [Step::Progress, Step::gate("never")]));
        let code = format!(
            "await Promise.all([{}]).finally(() => {})",
            calls.join(","),
            echo("later", [])
        );
        let pending = client.start_call("run_code", json!({"code": code}));
        let reports = client.wait_for_messages("notifications/progress", 2).await;
        assert_eq!([0, 1].map(|at| reports[at]["params"]["progress"].as_u64()), [Some(1), Some(2)]);
        client.cancel(&pending).await;
        for text in texts {
            server.wait_for_event(Event::Cancelled(text)).await;
        }
    }
    assert_eq!(server.ledger().runs("later"), 0);
}

#[tokio::test]
async fn a_script_past_a_limit_is_stopped_and_others_go_on() {
    let server = Server::stdio(Script::legacy());
    let limits = json!({"code_compute": 1, "code_calls": 2, "code_memory_bytes": 8 << 20, "code_timeout": 3});
    let gateway = serve(&server, json!({"limits": limits})).await;
    let client = gateway.modern();
    client.tools().await;
    let hanging = format!("await {}", echo("held", [Step::gate("never")]));
    let cases = [
        ("for (;;);", "timeout", "limits.code_compute"),
        (
            "let text = 'x'; for (;;) text = [text, text].join()",
            "too_large",
            "limits.code_memory_bytes",
        ),
        ("return 'x'.repeat(1e5)", "too_large", "limits.code_output_bytes"),
        ("for (;;) await tools.s__echo({text: 'again'})", "too_large", "limits.code_calls"),
        (&hanging, "timeout", "cancelled, and may have taken effect"),
    ];
    let started = cases.map(|(code, ..)| client.start_call("run_code", json!({"code": code})));
    client.echo("s__echo", "meanwhile").await;
    for (pending, (_, kind, part)) in started.into_iter().zip(cases) {
        let reply = pending.reply().await;
        assert!(reply.failure() == Some(kind) && said(&reply).contains(part), "{reply:?}");
    }
    assert_eq!(server.ledger().runs("again"), 2);
}

#[tokio::test]
async fn one_caller_has_only_so_many_scripts() {
    let server = Server::stdio(Script::legacy());
    let gateway = serve(&server, json!({"limits": {"code_scripts": 1}})).await;
    let (client, code) = (gateway.modern(), format!("await {}", echo("held", [Step::gate("go")])));
    let pending = client.start_call("run_code", json!({"code": code}));
    server.wait_for_run("held").await;
    assert_eq!(run(&client, "return 1").await.failure(), Some("rate_limited"));
    server.open("go");
    pending.reply().await;
    assert_eq!(run(&client, "return 1").await.text(), "1");
}

#[tokio::test]
async fn a_toolset_and_the_command_run_code() {
    let server = Server::stdio(Script::legacy());
    let servers = json!({"s": server.entry(), "other": server.entry()});
    let config = json!({"expose": "code", "startup_wait": 60, "mcp_servers": servers});
    let pool = Pool::new(Config::parse(&config.to_string()).unwrap());
    let tools =
        pool.agent("default").unwrap().toolset(Provider::Anthropic).servers(["s"]).await.unwrap();
    assert_eq!(Vec::from_iter(tools.names()), ["search_tools", "run_code"]);
    let code = "const calls = [tools.s__echo({text: 4}), tools.other__echo({}), tools.s__echo({text: 'ok'})];
        return (await Promise.allSettled(calls)).map(it => it.reason?.kind ?? it.status).join()";
    let told = tools.call("run_code", &json!({"code": code}).to_string(), None).await;
    assert!(told.text().starts_with("invalid_request,unknown_tool,fulfilled\n"), "{}", told.text());

    let home = Home::new(env!("CARGO_BIN_EXE_mcpool"), config);
    let output =
        home.run(&["call", "run_code", "code=tools.s__echo({text: 'unawaited'}); return 2"]).await;
    assert_eq!((output.stdout.trim(), server.ledger().runs("unawaited")), ("2", 1));
}
