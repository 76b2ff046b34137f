use futures_util::future::join_all;
use mcpool::{AgentSpec, Error, FailureKind};
use mcpool_testkit::{Script, Server, Step, plan, process};

use super::*;

fn spec(servers: Value) -> AgentSpec {
    AgentSpec::from_json(&json!({ "mcp_servers": servers })).unwrap()
}

/// The process that serves `agent` as `server`.
async fn pid(agent: &Agent, server: &str) -> u32 {
    let result = agent.call_tool(server, "echo", json!({})).await.unwrap().to_value();
    serde_json::from_value(result["structuredContent"]["pid"].clone()).unwrap()
}

#[tokio::test]
async fn a_changed_spec_restarts_only_what_changed() {
    let (kept, changed) = (Server::stdio(Script::legacy()), Server::stdio(Script::modern()));
    let pool = Pool::new(config(json!({})));
    let put = |args: Value| {
        let changed = changed.entry_with(json!({ "args": args }));
        pool.put_agent("a", spec(json!({ "kept": kept.entry(), "changed": changed }))).unwrap()
    };
    let agent = put(json!([]));
    let before = [pid(&agent, "kept").await, pid(&agent, "changed").await];

    put(json!(["--new"]));
    assert_eq!(pid(&agent, "kept").await, before[0]);
    assert_ne!(pid(&agent, "changed").await, before[1]);
    process::wait_for_exit(&[before[1]]).await;
    pool.shutdown().await;
    assert!(kept.ledger().alive().is_empty() && changed.ledger().alive().is_empty());
}

#[tokio::test]
async fn a_call_by_server_and_bare_name_respects_the_filter_and_tells_failures_apart() {
    let server = Server::stdio(Script::legacy());
    let agent = agent(json!({
        "s": server.entry_with(json!({ "tools": { "exclude": ["ask"] } })),
        "gone": { "command": "no-such-command" },
    }));
    let listed = agent.list_tools().await;
    let listed: Vec<_> = listed.iter().map(|tool| (tool.server(), tool.name())).collect();
    assert_eq!(listed, [("s", "echo"), ("s", "peek")]);

    let failure = async |server, tool, steps: Vec<Step>| {
        agent.call_tool(server, tool, plan(tool, steps)).await.unwrap_err()
    };
    let kind = |error| match error {
        Error::Failed(failure) => failure.kind(),
        other => panic!("{other:?}"),
    };
    assert!(matches!(failure("s", "ask", vec![]).await, Error::UnknownTool(_)));
    assert!(matches!(failure("t", "echo", vec![]).await, Error::UnknownServer(_)));
    assert!(matches!(
        failure("s", "peek", vec![Step::Error(7)]).await,
        Error::Server { code: 7, .. }
    ));
    assert_eq!(kind(failure("gone", "echo", vec![]).await), FailureKind::Unavailable);
    assert_eq!(kind(failure("s", "echo", vec![Step::Die]).await), FailureKind::OutcomeUnknown);
    assert_eq!((server.ledger().runs("ask"), server.ledger().runs("echo")), (0, 1));
}

#[tokio::test]
async fn each_user_and_each_session_gets_its_own_process_where_the_scope_says_so() {
    let server = Server::stdio(Script::legacy());
    let scopes = ["agent", "user", "session"];
    let agent = agent(
        scopes.map(|it| (it, server.entry_with(json!({ "share": it })))).into_iter().collect(),
    );
    let callers = [("ann", "1"), ("ann", "2"), ("bob", "3")]
        .map(|(user, session)| agent.for_user(user).for_session(session));
    let pids = async |scope| join_all(callers.iter().map(|caller| pid(caller, scope))).await;
    let [of_agent, of_user, of_session] =
        [pids("agent").await, pids("user").await, pids("session").await];
    assert!(of_agent[0] == of_agent[1] && of_agent[1] == of_agent[2]);
    assert!(of_user[0] == of_user[1] && of_user[1] != of_user[2]);
    assert!(of_session[0] != of_session[1] && of_session[1] != of_session[2]);

    callers[0].end_session();
    process::wait_for_exit(&[of_session[0]]).await;
    assert_eq!(pid(&callers[1], "user").await, of_user[0]);
}

#[tokio::test]
async fn shutting_an_agent_down_lets_its_calls_finish_and_spares_what_others_share() {
    let (own, shared) = (Server::stdio(Script::legacy()), Server::stdio(Script::legacy()));
    let pool = Pool::new(config(json!({ "limits": { "drain": 3600 } })));
    let common = shared.entry_with(json!({ "share": "all" }));
    let a = pool.put_agent("a", spec(json!({ "own": own.entry(), "shared": common }))).unwrap();
    let b = pool.put_agent("b", spec(json!({ "shared": common }))).unwrap();
    let shared_pid = pid(&a, "shared").await;
    assert_eq!(pid(&b, "shared").await, shared_pid);

    let shutdown = async {
        own.wait_for_run("slow").await;
        tokio::join!(pool.shutdown_agent("a"), async { own.open("go") });
    };
    let (result, ()) =
        tokio::join!(a.call_tool("own", "echo", plan("slow", [Step::gate("go")])), shutdown);
    assert_eq!(result.unwrap().text(), "slow");
    assert!(own.ledger().alive().is_empty());
    assert!(matches!(a.call_tool("own", "echo", json!({})).await, Err(Error::UnknownAgent(_))));
    assert_eq!(pid(&b, "shared").await, shared_pid);
}

#[tokio::test]
async fn two_pools_share_nothing_and_a_dropped_one_stops_its_servers() {
    let server = Server::stdio(Script::legacy());
    let open = || agent(json!({ "s": server.entry_with(json!({ "share": "all" })) }));
    let (first, second) = (open(), open());
    let pids = [pid(&first, "s").await, pid(&second, "s").await];
    assert_ne!(pids[0], pids[1]);
    drop(first);
    process::wait_for_exit(&[pids[0]]).await;
    assert_eq!(pid(&second, "s").await, pids[1]);
}
