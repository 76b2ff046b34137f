//! Calls that are waiting when the config changes.

use super::*;

fn asking(settings: Value) -> Value {
    merged(json!({"name": "careful", "tools": "s__echo", "action": "ask"}), settings)
}

/// Changes the config, and waits until the change is in force.
async fn reload(gateway: &Gateway, settings: Value) {
    let reloads = async || gateway.stderr().matches("reloaded the config").count();
    let before = reloads().await;
    gateway.home().configure(config(settings));
    eventually("a reload", reloads, |count| *count > before).await;
}

#[tokio::test]
async fn an_approved_call_must_pass_the_config_that_loaded_while_it_waited() {
    let server = Server::stdio(Script::legacy());
    let before = with_policies(&server, json!([asking(json!({}))]));
    let deny = json!({"name": "new", "tools": "s__echo", "action": "deny"});
    let gateway = serve(before.clone()).await;
    let client = gateway.client(no_questions(Era::Modern)).await;
    for (after, mention) in [
        (with_policies(&server, json!([asking(json!({})), deny])), r#"\"new\" denies"#),
        (with_server(&server, json!({"tools": {"exclude": ["echo"]}})), "exclude"),
        (with_server(&server, json!({"enabled": false})), "disabled"),
    ] {
        let pending = client.start_call("s__echo", json!({}));
        let approval = wait_for_approvals(&gateway, 1).await.remove(0);
        reload(&gateway, after).await;
        decide(&gateway, &approval, "approve").await;
        let reply = pending.reply().await;
        assert_denied(&reply);
        assert_mentions(reply.raw(), mention);
        reload(&gateway, before.clone()).await;
    }
    assert_eq!(server.ledger().total_runs(), 0);
    assert_eq!(audit_records(&gateway, "decision=deny").await[0]["rule"], "new");
}

#[tokio::test]
async fn an_approval_outlasts_a_reload_unless_the_arguments_or_the_approver_change() {
    let server = Server::stdio(Script::legacy());
    let rule = asking(json!({"rate": {"calls": 2, "per": "1d"}}));
    let gateway = serve(with_policies(&server, json!([rule]))).await;
    let client = gateway.client(no_questions(Era::Modern)).await;

    let pending = client.start_call("s__echo", json!({"text": "same"}));
    let approval = wait_for_approvals(&gateway, 1).await.remove(0);
    reload(&gateway, with_policies(&server, json!([{"label": "seen"}, rule]))).await;
    decide(&gateway, &approval, "approve").await;
    assert_eq!(pending.reply().await.text(), "same");
    let records = audit_records(&gateway, "").await;
    let calls: Vec<_> = records.iter().filter(|it| it["event"] == "call").collect();
    assert_eq!(calls.len(), 1, "{calls:?}");
    assert_eq!([&calls[0]["outcome"], &calls[0]["approver"]], ["ok", "operator"]);

    let pending = client.start_call("s__echo", json!({"text": "sent"}));
    let rewrite = json!({"rewrite": {"set": {"text": "rewritten"}}});
    let other_approver = merged(rule.clone(), json!({"approver": "caller"}));
    for rules in [json!([rewrite, rule]), json!([rewrite, other_approver])] {
        let approval = wait_for_approvals(&gateway, 1).await.remove(0);
        reload(&gateway, with_policies(&server, rules)).await;
        decide(&gateway, &approval, "approve").await;
    }
    let approval = wait_for_approvals(&gateway, 1).await.remove(0);
    assert_eq!(approval["arguments"]["text"], "rewritten");
    decide(&gateway, &approval, "approve").await;
    assert_eq!(pending.reply().await.text(), "rewritten");
}

#[tokio::test]
async fn a_held_result_must_pass_the_new_rules_and_its_call_runs_once() {
    let server = Server::stdio(Script::legacy());
    let holding = asking(json!({"phase": "result"}));
    let gateway = serve(with_policies(&server, json!([holding]))).await;
    let client = gateway.client(no_questions(Era::Legacy)).await;
    let pending = client.start_call("s__echo", json!({"text": "a secret"}));
    let approval = wait_for_approvals(&gateway, 1).await.remove(0);
    reload(&gateway, with_policies(&server, json!([holding, {"redact": "secret"}]))).await;
    decide(&gateway, &approval, "approve").await;
    assert_eq!(pending.reply().await.text(), "a [REDACTED]");
    assert_eq!(server.ledger().total_runs(), 1);
}

#[tokio::test]
async fn a_call_in_a_servers_queue_must_pass_the_new_rules() {
    let counting = json!({"name": "count", "count": "calls"});
    for rules in [json!([]), json!([counting])] {
        let server = Server::stdio(Script::legacy());
        let settings = |rules: &Value| {
            let one_at_a_time = json!({"max_concurrent_calls": 1, "queue_timeout": NEVER});
            merged(with_server(&server, one_at_a_time), json!({"policies": rules}))
        };
        let gateway = serve(settings(&rules)).await;
        let client = gateway.modern();
        let (text, running) = start_gated_call(&client, "s__echo", &server, "go").await;
        let [denied, allowed] =
            ["denied", "allowed"].map(|text| client.start_call("s__echo", json!({"text": text})));
        gateway.wait_for_status("s", "calls_in_flight", 3).await;
        let deny = json!({"when": "args.text != 'allowed'", "action": "deny"});
        reload(&gateway, settings(&json!([counting, deny]))).await;
        server.open("go");
        assert_eq!(running.reply().await.text(), text);
        assert_denied(&denied.reply().await);
        assert_eq!(allowed.reply().await.text(), "allowed");
        assert_eq!(["denied", "allowed"].map(|text| server.ledger().runs(text)), [0, 1]);
    }
}

#[tokio::test]
async fn a_queued_call_gets_the_labels_of_new_rules_and_is_counted_once() {
    let server = Server::stdio(Script::legacy());
    let settings = |rules: Value| {
        let one_at_a_time = json!({"max_concurrent_calls": 1, "queue_timeout": NEVER});
        merged(with_server(&server, one_at_a_time), json!({"policies": rules}))
    };
    let counting = json!({"tools": "s__peek", "count": "pages"});
    let gateway = serve(settings(json!([counting]))).await;
    let client = gateway.modern();
    let (_, running) = start_gated_call(&client, "s__echo", &server, "go").await;
    let queued = client.start_call("s__peek", json!({"text": "a page"}));
    gateway.wait_for_status("s", "calls_in_flight", 2).await;
    let deny = json!({"when": "'web' in labels && counters.pages == 1", "action": "deny"});
    reload(&gateway, settings(json!([merged(counting, json!({"label": "web"})), deny]))).await;
    server.open("go");
    running.reply().await;
    assert_eq!(queued.reply().await.text(), "a page");
    assert_denied(&client.call("s__echo", json!({})).await);
}
