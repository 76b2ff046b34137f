//! A server's question reaches its own caller or nobody, across eras.

use crate::support::*;

const SAMPLE: &str = "sampling/createMessage";

fn answer(reply: &Message) -> &Value {
    &reply.report()["answers"][0]
}

/// Whether the server's only question was refused, in either era's form.
fn was_refused(reply: &Message) -> bool {
    reply.is_failure() || answer(reply).get("error").is_some()
}

fn url_question() -> Step {
    let params = json!({"mode": "url", "message": "Sign in", "url": "https://login.example/", "elicitationId": "e1"});
    Step::Ask(ELICIT.into(), params)
}

/// Runs `check` for both eras of client against both eras of server.
async fn each_era_pairing(settings: Value, check: impl AsyncFn(&Gateway, Era, &Server)) {
    for server_era in Era::ALL {
        for era in Era::ALL {
            eprintln!("{era:?} client, {server_era:?} server");
            let server = Server::stdio(Script::new(server_era));
            check(&serve_one(&server, settings.clone()).await, era, &server).await;
        }
    }
}

async fn fifty_mixed_clients(gateway: &Gateway) -> Vec<(String, Client)> {
    let kinds = [(Era::Legacy, Via::Http), (Era::Legacy, Via::Sse), (Era::Modern, Via::Http)];
    let clients = (0..50).map(async |n| {
        let (name, (era, via)) = (format!("client{n}"), kinds[n % 3]);
        let client = gateway.client(ClientOptions::new(era, via).named(&name)).await;
        (name, client)
    });
    join_all(clients).await
}

#[tokio::test]
async fn questions_work_in_every_pairing() {
    Fleet::each_pairing(json!({}), async |client, name, server, text| {
        let tools = json!({"tools": [tool("lookup")]});
        let steps = [Step::elicit("one"), Step::Progress, Step::sample(tools), url_question()];
        let reply = client.call(&format!("{name}__ask"), plan(text, steps)).await;
        let answers = &reply.report()["answers"];
        assert_eq!(answers[0]["content"]["answer"], "tester answers one", "{reply:?}");
        assert_eq!(answers[1]["content"]["text"], "tester says hello", "{reply:?}");
        assert_eq!(answers[2], json!({"action": "accept"}), "{reply:?}");
        assert_eq!(
            client.received(SAMPLE).pop().unwrap()["params"]["tools"],
            json!([tool("lookup")])
        );
        if name.starts_with("legacy") {
            assert_eq!(server.ledger().runs(text), 1, "a paused call was sent again");
        }

        let requests = [
            ("prompts/get", json!({"name": format!("{name}__greet")})),
            ("resources/read", json!({"uri": format!("test://{name}/doc")})),
        ];
        for (method, params) in requests {
            let reply =
                client.request_answering(method, with_steps(params, [Step::elicit(method)])).await;
            assert_eq!(answer(&reply)["content"]["answer"], format!("tester answers {method}"));
        }
    })
    .await;
}

#[tokio::test]
async fn a_legacy_client_gets_the_elicitation_id_that_its_revision_requires() {
    let server = Server::stdio(Script::modern());
    let gateway = serve_one(&server, json!({})).await;
    let client = gateway.legacy().await;
    let params = json!({"mode": "url", "message": "Sign in", "url": "https://login.example/"});
    client.call("s__ask", plan("", [Step::Ask(ELICIT.into(), params)])).await.text();
    assert!(client.received(ELICIT)[0]["params"]["elicitationId"].is_string());
}

#[tokio::test]
async fn a_question_on_the_listening_stream_reaches_the_only_caller() {
    let server = Server::http(Script::legacy().with(Quirk::AsksOnListeningStream));
    let gateway = serve_one(&server, json!({})).await;
    server.wait_for_event(Event::Listening).await;
    for era in Era::ALL {
        let client = gateway.client(ClientOptions::http(era)).await;
        let reply = client.call("s__ask", plan("", [Step::elicit("who?")])).await;
        assert_eq!(answer(&reply)["content"]["answer"], "tester answers who?");
    }
}

#[tokio::test]
async fn calls_whose_questions_have_their_own_streams_run_concurrently() {
    let server = Server::http(Script::legacy());
    let gateway = serve_one(&server, json!({})).await;
    let clients = fifty_mixed_clients(&gateway).await;
    let calls = clients.iter().map(async |(name, client)| {
        let reply = client.call("s__ask", plan(name, [Step::gate("go"), Step::elicit(name)])).await;
        assert_eq!(answer(&reply)["content"]["answer"], format!("{name} answers {name}"));
    });
    let release = async {
        server.wait_for("all calls to run", |ledger| ledger.total_runs() == 50).await;
        server.open("go");
    };
    tokio::join!(join_all(calls), release);
}

#[tokio::test]
async fn fifty_clients_on_one_legacy_process_never_see_each_others_questions() {
    for interactive in [false, true] {
        let server = Server::stdio(Script::legacy());
        let gateway =
            serve_one(&server, json!({"interactive": interactive, "queue_timeout": NEVER})).await;
        let clients = fifty_mixed_clients(&gateway).await;
        join_all(clients.iter().map(async |(name, client)| {
            let reply =
                client.call("s__ask", plan(name, [Step::Sleep(2), Step::elicit(name)])).await;
            if interactive || !was_refused(&reply) {
                assert_eq!(answer(&reply)["content"]["answer"], format!("{name} answers {name}"));
            }
        }))
        .await;
        for (name, client) in &clients {
            assert!(
                client.received(ELICIT).iter().all(|asked| asked["params"]["message"] == *name)
            );
            assert_eq!(server.ledger().runs(name), 1);
        }
        assert_eq!(server.ledger().launches().len(), 1);
    }
}

#[tokio::test]
async fn an_ambiguous_question_is_refused_and_makes_no_tool_exclusive() {
    let server = Server::stdio(Script::legacy());
    let gateway = serve_one(&server, json!({"queue_timeout": NEVER})).await;
    let (alice, bob) = (gateway.legacy().await, gateway.legacy().await);
    let held = bob.start_call("s__echo", plan("held", [Step::gate("go")]));
    server.wait_for_run("held").await;
    let reply = alice.call("s__ask", plan("first", [Step::elicit("whose?")])).await;
    assert_mentions(&answer(&reply)["error"].to_string(), "interactive");
    assert!(alice.received(ELICIT).is_empty() && bob.received(ELICIT).is_empty());
    assert_mentions(&gateway.server("s").await["warnings"].to_string(), "questions: ask, echo");

    for tool in ["s__ask", "s__echo"] {
        alice.echo(tool, "while the other call runs").await;
    }
    server.open("go");
    held.reply().await.text();
}

#[tokio::test]
async fn only_the_client_that_was_asked_can_answer() {
    let server = Server::stdio(Script::legacy());
    let gateway = serve_one(&server, json!({})).await;
    let alice = gateway.client(ClientOptions::http(Era::Legacy).silent()).await;
    let call = alice.start_call("s__ask", plan("", [Step::elicit("sure?")]));
    let id = &alice.wait_for_messages(ELICIT, 1).await[0]["id"];
    gateway.legacy().await.send(json!({"id": id, "result": {"action": "accept"}})).await;
    alice.send(json!({"id": id, "error": {"code": -1, "message": "no"}})).await;
    assert_eq!(answer(&call.reply().await)["error"], json!({"code": -1, "message": "no"}));
}

#[tokio::test]
async fn an_interactive_call_holds_its_process_and_others_overflow_to_a_replica() {
    for max_processes in [1, 2] {
        let server = Server::stdio(Script::legacy());
        let wait = if max_processes == 1 { 0.2 } else { NEVER as f64 };
        let settings =
            json!({"interactive": ["ask"], "max_processes": max_processes, "queue_timeout": wait});
        let gateway = serve_one(&server, settings).await;
        gateway.wait_for_status("s", "state", "connected").await;
        let alice = gateway.legacy().await;
        let held = alice.start_call("s__ask", plan("held", [Step::gate("go")]));
        server.wait_for_run("held").await;

        let other = gateway.modern().call("s__echo", json!({"text": "other"})).await;
        server.open("go");
        let holder = held.reply().await.pid();
        if max_processes == 1 {
            assert!(other.failure().is_some(), "{other:?}");
            assert_eq!(server.ledger().runs("other"), 0);
        } else {
            assert_ne!(other.pid(), holder);
        }
    }
}

#[tokio::test]
async fn a_client_is_never_asked_what_it_did_not_declare() {
    each_era_pairing(json!({}), async |gateway, era, _| {
        let cases = [
            (json!({}), Step::elicit("form")),
            (json!({"elicitation": {"url": {}}}), Step::elicit("form")),
            (json!({"elicitation": {}}), url_question()),
            (json!({"elicitation": {}}), Step::sample(json!({}))),
            (json!({"sampling": {}}), Step::sample(json!({"tools": [tool("lookup")]}))),
            (json!({"sampling": {}}), Step::roots()),
        ];
        for (capabilities, step) in cases {
            let client =
                gateway.client(ClientOptions::http(era).declaring(capabilities.clone())).await;
            let reply = client.call("s__ask", plan("", [step])).await;
            assert!(was_refused(&reply), "{capabilities}: {reply:?}");
            assert!(
                [ELICIT, SAMPLE, "roots/list"]
                    .iter()
                    .all(|method| client.received(method).is_empty())
            );
        }
    })
    .await;
}

#[tokio::test]
async fn the_operator_can_turn_questions_off() {
    let cases = [
        (json!({"elicitation": {"enabled": false}}), Step::elicit("form")),
        (json!({"sampling": {"enabled": false}}), Step::sample(json!({}))),
        (json!({"trust": "untrusted"}), Step::sample(json!({}))),
        (
            json!({"sampling": {"allowed_models": ["small"]}}),
            Step::sample(json!({"modelPreferences": {"hints": [{"name": "huge"}]}})),
        ),
    ];
    for (settings, step) in cases {
        each_era_pairing(settings, async |gateway, era, _| {
            let client = gateway.client(ClientOptions::http(era)).await;
            assert!(was_refused(&client.call("s__peek", plan("", [step.clone()])).await));
            assert!(client.received(ELICIT).is_empty() && client.received(SAMPLE).is_empty());
        })
        .await;
    }
}

#[tokio::test]
async fn sampling_limits_apply_only_where_the_operator_sets_them() {
    let greedy = || plan("", [Step::sample(json!({"maxTokens": 100_000}))]);
    each_era_pairing(json!({}), async |gateway, era, _| {
        let client = gateway.client(ClientOptions::http(era)).await;
        for _ in 0..12 {
            assert!(!was_refused(&client.call("s__ask", greedy()).await));
        }
        assert_eq!(client.received(SAMPLE)[0]["params"]["maxTokens"], 100_000);
    })
    .await;
    let limits = json!({"sampling": {"max_tokens_cap": 50, "max_rpm": 2}});
    each_era_pairing(limits, async |gateway, era, _| {
        let client = gateway.client(ClientOptions::http(era)).await;
        for refused in [false, false, true] {
            assert_eq!(was_refused(&client.call("s__ask", greedy()).await), refused);
        }
        assert_eq!(client.received(SAMPLE)[0]["params"]["maxTokens"], 50);
    })
    .await;
}

#[tokio::test]
async fn a_question_that_nobody_answers_times_out() {
    for era in Era::ALL {
        let server = Server::stdio(Script::new(era));
        let gateway = serve_one(&server, json!({"elicitation": {"timeout": 1}})).await;
        let client = gateway.client(ClientOptions::http(Era::Legacy).silent()).await;
        let reply = client.call("s__ask", plan("", [Step::elicit("anyone?")])).await;
        assert!(was_refused(&reply) || answer(&reply)["action"] == "cancel", "{reply:?}");
    }
}

#[tokio::test]
async fn a_modern_server_gets_ten_rounds_with_a_legacy_client() {
    let server = Server::stdio(Script::modern());
    let gateway = serve_one(&server, json!({})).await;
    for (rounds, works) in [(10, true), (11, false)] {
        let client = gateway.legacy().await;
        let reply = client.call("s__ask", plan("", vec![Step::elicit("more?"); rounds])).await;
        assert_eq!(!reply.is_failure(), works, "{reply:?}");
        assert_eq!(client.received(ELICIT).len(), 10);
    }
}

#[tokio::test]
async fn a_legacy_process_gets_roots_from_the_config_or_its_one_client() {
    let cases = [
        (json!({}), None),
        (json!({"roots": ["file:///srv/shop"]}), Some("file:///srv/shop")),
        (json!({"share": "session"}), Some("file:///home/alice")),
    ];
    for (settings, expected) in cases {
        let server = Server::stdio(Script::legacy());
        let gateway = serve_one(&server, settings).await;
        let client = gateway.client(ClientOptions::http(Era::Legacy).named("alice")).await;
        let reply = client.call("s__ask", plan("", [Step::roots()])).await;
        assert_eq!(answer(&reply)["roots"][0]["uri"].as_str(), expected, "{reply:?}");
        let declared = server.ledger().last("initialize").message();
        assert_eq!(declared["params"]["capabilities"].get("roots").is_some(), expected.is_some());
    }
}

#[tokio::test]
async fn a_modern_server_gets_the_roots_of_each_caller() {
    let server = Server::stdio(Script::modern());
    let gateway = serve_one(&server, json!({})).await;
    for (era, name) in [(Era::Legacy, "alice"), (Era::Modern, "bob")] {
        let client = gateway.client(ClientOptions::http(era).named(name)).await;
        let reply = client.call("s__ask", plan("", [Step::roots()])).await;
        assert_eq!(answer(&reply)["roots"][0]["uri"], format!("file:///home/{name}"));
    }
}

#[tokio::test]
async fn a_servers_ping_is_answered_by_mcpool() {
    let server = Server::stdio(Script::legacy());
    let gateway = serve_one(&server, json!({})).await;
    let steps =
        [Step::Ask("ping".into(), json!({})), Step::Ask("no/such/method".into(), json!({}))];
    let reply = gateway
        .modern()
        .request("tools/call", json!({"name": "s__ask", "arguments": plan("", steps)}))
        .await;
    assert_eq!(answer(&reply), &json!({}));
    assert_eq!(reply.report()["answers"][1]["error"]["code"], -32601);
}
