//! The audit trail.

use tokio::io::{AsyncBufReadExt, BufReader};

use super::*;

fn fields<'a>(records: &'a [Value], key: &str) -> Vec<&'a str> {
    records.iter().map(|record| record[key].as_str().unwrap_or("-")).collect()
}

#[tokio::test]
async fn every_outcome_is_recorded_and_can_be_filtered() {
    let server = Server::stdio(Script::modern());
    let gateway = serve(with_policies(
        &server,
        json!([{"name": "shut", "tools": "s__ask", "action": "deny"}]),
    ))
    .await;
    let client = gateway.client(no_questions(Era::Modern).of_agent("default")).await;
    client.echo("s__echo", "private").await;
    client.call("s__ask", json!({})).await;
    client.call("s__peek", plan("x", [Step::Error(-1)])).await;
    let pending = client.start_call("s__echo", plan("held", [Step::gate("never")]));
    server.wait_for_run("held").await;
    client.cancel(&pending).await;

    let all =
        eventually("four records", async || audit_records(&gateway, "").await, |it| it.len() == 4)
            .await;
    assert_eq!(fields(&all, "outcome"), ["ok", "denied", "error", "cancelled"]);
    assert_eq!(fields(&all, "decision"), ["allow", "deny", "allow", "allow"]);
    assert_eq!(fields(&all, "rule"), ["-", "shut", "-", "-"]);
    assert_eq!(
        [&all[0]["principal"], &all[0]["agent"], &all[0]["tool"]],
        ["admin", "default", "s__echo"]
    );
    assert!(
        all[3]["duration_ms"].as_f64() > Some(0.0) && !json!(all).to_string().contains("private")
    );

    assert_eq!(audit_records(&gateway, "tool=*echo&outcome=ok").await, all[..1]);
    assert_eq!(audit_records(&gateway, "limit=2").await, all[2..]);
    assert_eq!(
        audit_records(&gateway, &format!("limit=2&before={}", all[3]["id"])).await,
        all[1..3]
    );
    assert_eq!(
        audit_records(&gateway, &format!("limit=2&after={}", all[0]["id"])).await,
        all[1..3]
    );
    assert_eq!(admin(&gateway, "GET", "/v1/audit?tol=x", None).await.0, 400);
    let home = gateway.home().clone();
    client.echo("s__peek", "last").await;
    gateway.stop().await;
    assert_eq!(
        home.run(&["audit", "--json", "--decision", "deny"]).await.json()["records"],
        json!([all[1]])
    );
    assert_eq!(home.run(&["audit", "--since", "1h"]).await.stdout.lines().count(), 5);
}

#[tokio::test]
async fn arguments_are_recorded_without_secrets() {
    let server = Server::stdio(Script::legacy());
    let settings = with_server(&server, json!({"env": {"SERVER_TOKEN": "the-servers-own"}}));
    let gateway = serve(merged(
        settings,
        json!({"audit": {"arguments": true}, "policies": [{"redact": r"\d{9}"}]}),
    ))
    .await;
    let client = gateway.legacy().await;
    let arguments = json!({"text": "Bearer abc.def, the-servers-own, 123456789", "deep": [{"api_key": 5}], "max_tokens": 7});
    client.call("s__echo", arguments).await;
    let expected = json!({"text": "Bearer [REDACTED], [REDACTED], [REDACTED]", "deep": [{"api_key": "[REDACTED]"}], "max_tokens": 7});
    let record = audit_records(&gateway, "").await.remove(0);
    assert_eq!(record["arguments"], expected);
    assert_eq!(
        record["session"].as_str().map(str::len),
        Some(12),
        "a whole session id is a secret"
    );
}

#[tokio::test]
async fn by_default_only_governed_calls_are_recorded() {
    let server = Server::stdio(Script::modern());
    for (settings, principals) in [
        (json!({}), &["admin"][..]),
        (json!({"audit": true}), &["local", "admin"]),
        (json!({"audit": false}), &[]),
    ] {
        let gateway = serve(merged(with_server(&server, json!({})), settings)).await;
        gateway.modern().echo("s__echo", "open").await;
        gateway
            .client(no_questions(Era::Modern).of_agent("default"))
            .await
            .echo("s__echo", "known")
            .await;
        assert_eq!(fields(&audit_records(&gateway, "").await, "principal"), principals);
    }
}

#[tokio::test]
async fn a_decision_is_on_disk_before_its_call_runs() {
    let server = Server::stdio(Script::legacy());
    let home =
        home(merged(with_policies(&server, json!([{"action": "ask"}])), json!({"audit": false})));
    let gateway = home.serve().await;
    let client = gateway.client(no_questions(Era::Legacy)).await;
    let _pending = client.start_call("s__echo", plan("held", [Step::gate("never")]));
    let approval = wait_for_approvals(&gateway, 1).await.remove(0);
    decide(&gateway, &approval, "approve").await;
    server.wait_for_run("held").await;
    drop(gateway);
    let record = &home.run(&["audit", "--json"]).await.json()["records"][0];
    assert_eq!(
        [&record["event"], &record["outcome"], &record["approver"]],
        ["approval", "approved", "operator"]
    );
    assert_eq!(record["approval"], approval["id"]);
}

#[tokio::test]
async fn overload_is_never_silent() {
    const CALLS: usize = 40;
    let server = Server::stdio(Script::modern());
    for on_overload in ["drop", "refuse"] {
        let audit = json!({"audit": {"buffer": 1, "on_overload": on_overload}});
        let gateway = serve(merged(with_server(&server, json!({})), audit)).await;
        let (client, mut made, mut refused) = (gateway.modern(), 0, 0);
        let (all, lost) = retry("the buffer to fill", async || {
            for _ in 0..CALLS {
                refused += usize::from(
                    client.call("s__echo", json!({"text": on_overload})).await.failure()
                        == Some("unavailable"),
                );
            }
            made += CALLS;
            let all = audit_records(&gateway, "limit=1000").await;
            let lost: u64 = all.iter().filter_map(|record| record["lost"].as_u64()).sum();
            if lost > 0 {
                Ok((all, lost as usize))
            } else {
                Err(format!("{made} calls, none lost"))
            }
        })
        .await;
        assert_eq!(fields(&all, "event").iter().filter(|it| **it == "call").count() + lost, made);
        gateway.wait_for_log("audit records are being lost").await;
        let recorded = fields(&all, "outcome").iter().filter(|it| **it == "ok").count();
        assert_eq!(
            (refused > 0, server.ledger().runs(on_overload) == recorded),
            (on_overload == "refuse", on_overload == "refuse")
        );
    }
}

#[tokio::test]
async fn old_records_go_by_age_and_by_size() {
    let server = Server::stdio(Script::modern());
    let gateway =
        serve(merged(with_server(&server, json!({})), json!({"audit": {"max_bytes": 1}}))).await;
    for tool in ["s__echo", "s__peek"] {
        gateway.modern().echo(tool, "x").await;
        assert_eq!(fields(&audit_records(&gateway, "").await, "tool"), [tool]);
    }
    let gateway =
        serve(merged(with_server(&server, json!({})), json!({"audit": {"retention": 0.2}}))).await;
    gateway.modern().echo("s__echo", "x").await;
    eventually("the record to expire", async || audit_records(&gateway, "").await, Vec::is_empty)
        .await;
}

#[tokio::test]
async fn the_command_follows_the_trail() {
    let server = Server::stdio(Script::modern());
    let gateway = serve(merged(with_server(&server, json!({})), json!({"audit": true}))).await;
    gateway.modern().echo("s__echo", "x").await;
    let mut command =
        tokio::process::Command::from(gateway.home().command(&["audit", "--follow", "--json"]));
    let mut child =
        command.stdout(std::process::Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    for tool in ["s__echo", "s__peek", "s__peek"] {
        let line = within("a record", lines.next_line()).await.unwrap().unwrap();
        assert_eq!(Message::new(line)["tool"], tool);
        gateway.modern().echo("s__peek", "x").await;
    }
}
