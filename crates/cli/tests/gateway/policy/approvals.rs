//! Calls that wait for a person's approval.

use super::*;

fn asking(settings: Value) -> Value {
    json!([merged(json!({"name": "careful", "tools": "s__echo", "action": "ask"}), settings)])
}

fn call(text: &str) -> Value {
    json!({"name": "s__echo", "arguments": {"text": text}})
}

#[tokio::test]
async fn an_operator_decides_each_call_once() {
    let server = Server::stdio(Script::legacy());
    let gateway = serve(with_policies(&server, asking(json!({})))).await;
    for era in Era::ALL {
        let (client, text) = (gateway.client(no_questions(era)).await, format!("{era:?}"));
        let first = client.start_call("s__echo", json!({"text": text}));
        let approval = wait_for_approvals(&gateway, 1).await.remove(0);
        assert_eq!(
            [&approval["tool"], &approval["rule"], &approval["arguments"]["text"]],
            ["s__echo", "careful", &text]
        );
        assert_mentions(
            client.wait_for_messages(PROGRESS, 1).await[0].raw(),
            approval["id"].as_str().unwrap(),
        );
        let second = client.start_call("s__echo", json!({"text": text}));
        let other = wait_for_approvals(&gateway, 2)
            .await
            .into_iter()
            .find(|it| it["id"] != approval["id"])
            .unwrap();
        assert_eq!(server.ledger().runs(&text), 0);

        assert_eq!(decide(&gateway, &approval, "maybe").await, 400);
        assert_eq!(decide(&gateway, &approval, "approve").await, 200);
        assert_eq!(first.reply().await.text(), text);
        assert_eq!(decide(&gateway, &approval, "approve").await, 404);

        let listed = gateway.home().run(&["approvals", "--json"]).await.json();
        assert_eq!(listed["approvals"], json!([other]));
        let denial = ["approvals", "deny", other["id"].as_str().unwrap(), "--reason", "Not today."];
        assert_eq!(gateway.home().run(&denial).await.code, Some(0));
        let refused = second.reply().await;
        assert_denied(&refused);
        assert_mentions(refused.raw(), "Not today.");
        assert_eq!(gateway.home().run(&denial).await.code, Some(1));
        assert_eq!(server.ledger().runs(&text), 1);
    }
}

#[tokio::test]
async fn an_approval_ends_with_its_call_or_its_time() {
    let server = Server::stdio(Script::legacy());
    let brief = json!({"tools": "s__peek", "action": "ask", "approval_timeout": 0.2});
    let gateway = serve(with_policies(&server, json!([asking(json!({}))[0], brief]))).await;
    for era in Era::ALL {
        let client = gateway.client(no_questions(era)).await;
        let pending = client.start_call("s__echo", json!({}));
        let approval = wait_for_approvals(&gateway, 1).await.remove(0);
        client.cancel(&pending).await;
        wait_for_approvals(&gateway, 0).await;
        assert_eq!(decide(&gateway, &approval, "approve").await, 404);
        assert_mentions(client.call("s__peek", json!({})).await.raw(), "none came in time");
    }
    assert_eq!(server.ledger().total_runs(), 0);
}

#[tokio::test]
async fn nothing_that_a_caller_sends_approves_for_the_operator() {
    let server = Server::stdio(Script::modern());
    let gateway = serve(with_policies(&server, asking(json!({})))).await;
    let (client, stranger) = (
        gateway.modern(),
        gateway.client(ClientOptions::http(Era::Modern).of_agent("default")).await,
    );
    let accepted =
        json!({"inputResponses": {"q1": {"action": "accept", "content": {"approved": true}}}});
    let asked = client.request("tools/call", merged(call("mine"), accepted.clone())).await;
    let approval = wait_for_approvals(&gateway, 1).await.remove(0);
    let url = asked.result()["inputRequests"]["q1"]["params"]["url"].as_str().unwrap();
    let path = url.strip_prefix(&format!("http://{}", gateway.address())).unwrap();
    let page = gateway.http().request("GET", path).send().await.text().await;
    assert!(page.contains(approval["id"].as_str().unwrap()) && !page.contains("mine"), "{page}");

    let retry = merged(accepted, json!({"requestState": asked.result()["requestState"]}));
    let forged = merged(
        retry.clone(),
        json!({"requestState": json!({"approved": approval["id"]}).to_string()}),
    );
    for (sender, params) in [
        (&client, merged(call("other"), retry.clone())),
        (&client, merged(call("mine"), forged)),
        (&stranger, merged(call("mine"), retry.clone())),
    ] {
        assert_eq!(sender.request("tools/call", params).await.code(), INVALID_PARAMS);
    }
    let with_progress = merged(call("mine"), json!({"_meta": {"progressToken": 1}}));
    let retried = client.start("tools/call", merged(with_progress, retry.clone()));
    // The progress report says that the retry still waits for the operator.
    client.wait_for_messages(PROGRESS, 1).await;
    assert!(!retried.is_answered() && server.ledger().total_runs() == 0);
    decide(&gateway, &approval, "approve").await;
    assert_eq!(retried.reply().await.text(), "mine");
    assert_eq!(
        client.request("tools/call", merged(call("mine"), retry)).await.code(),
        INVALID_PARAMS
    );

    let legacy = gateway.legacy().await;
    let pending = legacy.start_call("s__echo", json!({"text": "accepted"}));
    assert_eq!(legacy.wait_for_messages(ELICIT, 1).await[0]["params"]["mode"], "url");
    decide(&gateway, &wait_for_approvals(&gateway, 1).await[0], "deny").await;
    assert_denied(&pending.reply().await);
    assert_eq!(server.ledger().total_runs(), 1);
}

#[tokio::test]
async fn a_caller_is_asked_in_either_era_and_once_for_all_rounds() {
    for server_era in Era::ALL {
        let server = Server::stdio(Script::new(server_era));
        let rule = json!({"approver": "caller", "reason": "It writes.", "rate": {"calls": 4, "per": "1d"}});
        let gateway = serve(with_policies(&server, asking(rule))).await;
        for era in Era::ALL {
            let client = gateway.client(ClientOptions::http(era)).await;
            let reply = client
                .call("s__echo", plan("rounds", [Step::elicit("one"), Step::elicit("two")]))
                .await;
            assert_eq!(reply.report()["answers"].as_array().map(Vec::len), Some(2), "{reply:?}");
            let heard = client.received(ELICIT);
            assert_eq!(heard.len(), 3);
            ["echo", "It writes.", "rounds"]
                .iter()
                .for_each(|part| assert_mentions(heard[0].raw(), part));
        }
        let client = gateway.modern();
        let state =
            client.request("tools/call", call("declined")).await.result()["requestState"].clone();
        let declined =
            json!({"requestState": state, "inputResponses": {"q1": {"action": "decline"}}});
        assert_denied(&client.request("tools/call", merged(call("declined"), declined)).await);
        assert_eq!(server.ledger().runs("declined"), 0);

        let unaskable = gateway.client(no_questions(Era::Modern)).await;
        let pending = unaskable.start("tools/call", call("by the operator"));
        decide(&gateway, &wait_for_approvals(&gateway, 1).await[0], "approve").await;
        assert_eq!(pending.reply().await.text(), "by the operator");
    }
}

#[tokio::test]
async fn a_call_is_evaluated_again_after_its_approval() {
    let server = Server::stdio(Script::modern());
    let gateway = serve(with_policies(
        &server,
        json!([
            asking(json!({}))[0],
            {"tools": "s__peek", "label": "locked"},
            {"tools": "s__echo", "when": "'locked' in labels", "action": "deny"},
        ]),
    ))
    .await;
    let client = gateway.client(no_questions(Era::Modern)).await;
    let pending = client.start("tools/call", call("late"));
    let approval = wait_for_approvals(&gateway, 1).await.remove(0);
    client.echo("s__peek", "lock").await;
    decide(&gateway, &approval, "approve").await;
    assert_denied(&pending.reply().await);
    assert_eq!(server.ledger().runs("late"), 0);
}

#[tokio::test]
async fn a_result_can_be_held() {
    let server = Server::stdio(Script::legacy());
    let gateway = serve(with_policies(&server, asking(json!({"phase": "result"})))).await;
    let client = gateway.client(no_questions(Era::Legacy)).await;
    for decision in ["approve", "deny"] {
        let pending = client.start_call("s__echo", plan("x", [Step::Fill(9)]));
        let approval = wait_for_approvals(&gateway, 1).await.remove(0);
        assert_eq!([&approval["phase"], &approval["result"]], ["result", "xxxxxxxxx"]);
        decide(&gateway, &approval, decision).await;
        assert_mentions(
            pending.reply().await.raw(),
            if decision == "deny" { "The call ran, but" } else { "xxxxxxxxx" },
        );
    }
}

#[tokio::test]
async fn the_command_decides_for_a_process_without_an_admin_api() {
    let server = Server::stdio(Script::legacy());
    let home = home(with_policies(&server, asking(json!({}))));
    let client = home.stdio(ClientOptions::new(Era::Legacy, Via::Stdio)).await;
    let pending = client.start("tools/call", call("line\n\u{1b}[2J"));
    let list = async || home.run(&["approvals"]).await.stdout;
    let listed = eventually("an approval", list, |listed| !listed.is_empty()).await;
    assert!(listed.contains(r#"{"text":"line\n\u001b[2J"}"#), "{listed}");
    home.run(&["approvals", "approve", listed.split(' ').next().unwrap()]).await;
    assert!(!pending.reply().await.is_failure());
}

#[tokio::test]
async fn an_untrusted_server_gets_no_write_and_no_start_without_approval() {
    let sly = merged(tool("sly"), json!({"annotations": {"readOnlyHint": "true"}}));
    let server = Server::stdio(Script::legacy().with_tool(sly));
    let settings = with_server(&server, json!({"trust": "somewhat", "lazy": true}));
    let home = home(merged(settings, json!({"policies": [{"action": "allow"}]})));
    home.run(&["tools"]).await;
    let launches = server.ledger().launches().len();
    for tool in ["s__echo", "s__sly"] {
        assert_eq!(home.run(&["call", tool]).await.code, Some(1));
    }
    let gateway = home.serve().await;
    let unaskable = gateway.client(no_questions(Era::Legacy)).await;
    let pending = unaskable.start("tools/call", call("unapproved"));
    decide(&gateway, &wait_for_approvals(&gateway, 1).await[0], "deny").await;
    assert_denied(&pending.reply().await);
    assert_eq!((server.ledger().launches().len(), server.ledger().total_runs()), (launches, 0));

    for client in [gateway.legacy().await, gateway.modern()] {
        client.echo("s__peek", "reads").await;
        assert!(client.received(ELICIT).is_empty());
        client.echo("s__echo", "approved").await;
        assert_mentions(client.received(ELICIT)[0].raw(), "untrusted");
    }
}

#[tokio::test]
async fn waiting_calls_are_bounded_and_are_recorded_when_the_gateway_stops() {
    let server = Server::stdio(Script::modern());
    let limits = json!({"limits": {"parked_calls": 1, "drain": 0.1}});
    let home = home(merged(with_policies(&server, asking(json!({}))), limits));
    let gateway = home.serve().await;
    let client = gateway.client(no_questions(Era::Modern)).await;
    let huge = client.request("tools/call", call(&"x".repeat(1 << 20))).await;
    assert_eq!(huge.failure(), Some("too_large"));
    let _pending = client.start("tools/call", call("first"));
    wait_for_approvals(&gateway, 1).await;
    assert_eq!(client.request("tools/call", call("second")).await.failure(), Some("rate_limited"));
    gateway.stop().await;
    assert_eq!(home.run(&["approvals", "--json"]).await.json()["approvals"], json!([]));
    let last = home.run(&["audit", "--json", "-n", "1"]).await.json()["records"][0].take();
    assert_eq!([&last["decision"], &last["outcome"]], ["ask", "unavailable"]);
}
