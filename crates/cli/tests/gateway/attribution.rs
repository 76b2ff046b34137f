//! On a legacy process that several clients share, what a call causes late reaches no other client,
//! and a client that leaves does not hold the process.

use crate::support::*;

const LOGGED: &str = "notifications/message";

/// A legacy client with an API key that has no user.
async fn client_with_key(gateway: &Gateway) -> Client {
    let (_, key) = gateway.admin("POST", "/v1/keys", json!({"agent": "default"})).await;
    let token = key["token"].as_str().unwrap();
    gateway.client(ClientOptions::http(Era::Legacy).at("/mcp", token)).await
}

#[tokio::test]
async fn what_one_keys_call_sends_after_its_reply_reaches_no_other_key() {
    let server = Server::stdio(Script::legacy());
    let gateway = serve_one(&server, json!({})).await;
    let (alice, bob) = (client_with_key(&gateway).await, client_with_key(&gateway).await);
    bob.listen(&[]).await;
    bob.request("logging/setLevel", json!({"level": "debug"})).await.result();
    let log = Step::Log("error".into());
    let late = [Step::gate("late"), log.clone(), Step::Progress, Step::elicit("private")];
    let steps = [Step::ReplyEarly, log].into_iter().chain(late);
    alice.start_call("s__ask", plan("alice", steps)).reply().await.text();

    let bobs = bob.start_call("s__echo", plan("bob", [Step::gate("go")]));
    server.wait_for_run("bob").await;
    server.open("late");
    server.wait_for_event(Event::Finished("alice".into())).await;
    server.open("go");
    bobs.reply().await.text();
    assert!(server.ledger().answers()[0].code().is_some());
    for method in [ELICIT, LOGGED, PROGRESS] {
        assert!(bob.received(method).is_empty(), "{method}");
    }
}

#[tokio::test]
async fn the_admin_and_a_local_caller_are_one_user() {
    let server = Server::stdio(Script::legacy());
    let gateway = serve_one(&server, json!({})).await;
    let admin = gateway.client(ClientOptions::http(Era::Modern).of_agent("default")).await;
    admin.echo("s__echo", "from the dashboard").await;
    let reply = gateway.modern().call("s__ask", plan("", [Step::elicit("mine")])).await;
    assert_eq!(reply.report()["answers"][0]["content"]["answer"], "tester answers mine");
}

#[tokio::test]
async fn a_cancelled_call_that_goes_on_is_stopped_before_another_keys_interactive_call() {
    let server = Server::stdio(Script::legacy());
    let gateway = serve_one(&server, json!({"interactive": true})).await;
    let (alice, bob) = (client_with_key(&gateway).await, client_with_key(&gateway).await);
    let first = alice.call("s__echo", plan("", [])).await.pid();
    let steps = [Step::IgnoreCancel, Step::gate("never"), Step::elicit("private")];
    let cancelled = alice.start_call("s__ask", plan("cancelled", steps));
    server.wait_for_run("cancelled").await;
    alice.cancel(&cancelled).await;
    server.wait_for_event(Event::Cancelled("cancelled".into())).await;

    let reply = bob.call("s__ask", plan("", [Step::elicit("mine")])).await;
    assert_eq!(reply.report()["answers"][0]["content"]["answer"], "tester answers mine");
    assert_ne!(reply.pid(), first);
    server.wait_for("the first process to end", |ledger| ledger.alive().len() == 1).await;
}

#[tokio::test]
async fn a_client_that_leaves_during_a_question_frees_an_interactive_server() {
    for via in [Via::Http, Via::Sse] {
        let server = Server::stdio(Script::legacy());
        let settings = json!({"interactive": true, "queue_timeout": NEVER});
        let gateway = serve_one(&server, settings).await;
        let alice = gateway.client(ClientOptions::new(Era::Legacy, via).silent()).await;
        let _call = alice.start_call("s__ask", plan("", [Step::elicit("still there?")]));
        alice.wait_for_messages(ELICIT, 1).await;
        drop(alice);

        let bob = gateway.legacy().await;
        let reply = bob.call("s__ask", plan("", [Step::elicit("mine")])).await;
        assert_eq!(reply.report()["answers"][0]["content"]["answer"], "tester answers mine");
        assert_eq!(bob.received(ELICIT).len(), 1);
    }
}
