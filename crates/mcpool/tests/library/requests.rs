//! Requests with options of their own, resources and prompts.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use mcpool::{
    Approver, BoxError, CallContext, Canceller, Error, FailureKind, Handlers, LogLevel, ServerState,
};
use mcpool_testkit::{Era, Script, Server, Step, plan};

use super::*;

#[tokio::test]
async fn progress_and_logs_reach_the_requests_handlers() {
    for era in [Era::Legacy, Era::Modern] {
        let server = Server::stdio(Script::new(era));
        let seen = Arc::new(Mutex::new(Vec::new()));
        let (progress, logs) = (seen.clone(), seen.clone());
        let agent = agent(json!({ "s": server.entry() }));
        let request = agent
            .call("s__echo", plan("hello", [Step::Progress, Step::Log("info".into())]))
            .on_progress(move |call, _| progress.lock().unwrap().push(call.tool.clone()))
            .on_log(LogLevel::Debug, move |_, it| logs.lock().unwrap().push(it.data.to_string()));
        assert!(!request.await.unwrap().is_error());
        assert_eq!(*seen.lock().unwrap(), ["echo", "\"hello\""], "{era:?}");
    }
}

#[tokio::test]
async fn a_timeout_and_a_canceller_each_end_a_request() {
    let server = Server::stdio(Script::legacy());
    let agent = agent(json!({ "s": server.entry() }));
    let stuck = || agent.call("s__echo", plan("", [Step::Progress, Step::gate("never")]));
    let late = stuck().timeout(Duration::from_millis(50)).await.unwrap_err();
    assert!(matches!(late, Error::Failed(it) if it.kind() == FailureKind::Timeout));

    let canceller = Canceller::new();
    let request = stuck().cancel_with(&canceller).on_progress(move |_, _| canceller.cancel());
    assert_eq!(request.await.unwrap_err(), Error::Cancelled);
}

#[tokio::test]
async fn a_timeout_says_whether_the_call_may_have_run() {
    struct Absent;

    #[mcpool::async_trait]
    impl Approver for Absent {
        async fn approve(&self, _: &CallContext) -> Result<bool, BoxError> {
            std::future::pending().await
        }
    }

    let server = Server::stdio(Script::legacy());
    let untrusted = server.entry_with(json!({"trust": "untrusted"}));
    let agent = agent(json!({ "s": server.entry(), "u": untrusted }))
        .with_handlers(Handlers::new().approver(Absent));
    agent.list_tools().await;
    for (tool, effect) in [("s__echo", " may "), ("u__echo", "It did not run")] {
        let stuck = agent.call(tool, plan("", [Step::gate("never")]));
        let late = stuck.timeout(Duration::from_millis(50)).await.unwrap_err().to_string();
        assert!(late.contains(effect), "{late}");
    }
}

#[tokio::test]
async fn meta_cannot_claim_another_era() {
    let server = Server::stdio(Script::legacy());
    let agent = agent(json!({ "s": server.entry() }));
    let claim = json!({"io.modelcontextprotocol/protocolVersion": "2026-07-28"});
    let refused = agent.call("s__echo", plan("", [])).meta(claim).await;
    assert!(matches!(refused, Err(Error::InvalidRequest(_))));
    assert!(agent.call("s__echo", plan("", [])).meta(json!({"trace": 1})).await.is_ok());
}

#[tokio::test]
async fn a_first_call_starts_only_its_own_server() {
    let (one, other) = (Server::stdio(Script::legacy()), Server::stdio(Script::legacy()));
    let agent = agent(json!({ "a": one.entry(), "b": other.entry() }));
    agent.call_tool("a", "echo", plan("", [])).await.unwrap();
    let states = || Vec::from_iter(agent.status().iter().map(|it| it.state));
    assert_eq!(states(), [ServerState::Connected, ServerState::Asleep]);
    assert!(agent.list_tools().await.iter().any(|tool| tool.server() == "b"));
    assert!(matches!(agent.get_prompt("b__none", ()).await, Err(Error::UnknownPrompt(_))));
}
