use mcpool::{AgentSpec, Event, Events, Provider, ServerState, blocking};
use mcpool_testkit::{Quirk, Script, Server, Step, plan, within, within_observing};

use super::*;

async fn until(events: &mut Events, is_it: impl Fn(&Event) -> bool) {
    let skipped = std::cell::RefCell::new(Vec::new());
    let receive = async {
        loop {
            match events.recv().await.unwrap() {
                event if is_it(&event) => return,
                other => skipped.borrow_mut().push(other),
            }
        }
    };
    within_observing("an event", receive, || skipped.take()).await;
}

#[tokio::test]
async fn events_tell_of_states_restarts_and_tools() {
    let server = Server::stdio(Script::legacy().offering(["t"]));
    let pool = Pool::new(config(json!({})));
    let spec = AgentSpec::from_json(&json!({ "mcp_servers": { "s": server.entry() } })).unwrap();
    let agent = pool.put_agent("a", spec).unwrap();
    let [mut states, mut tools] = [agent.events(), agent.events()];
    let is_up = |restarts| move |event: &Event| matches!(event, Event::Server(it) if it.state == ServerState::Connected && it.restarts == restarts);
    assert!(server.ledger().launches().is_empty());

    agent.warm().unwrap();
    until(&mut states, is_up(0)).await;
    until(&mut tools, |event| matches!(event, Event::Tools { added, .. } if added == &["s__t"]))
        .await;
    let (_, ()) = tokio::join!(
        agent.call_tool("s", "t", plan("", [Step::Die])),
        until(&mut states, is_up(1))
    );

    agent.remove_server("s").unwrap();
    until(&mut states, |event| matches!(event, Event::ServerRemoved(name) if name == "s")).await;
    until(
        &mut tools,
        |event| matches!(event, Event::Tools { removed, .. } if removed == &["s__t"]),
    )
    .await;
    let (last, ()) = tokio::join!(within("the end", tools.recv()), pool.shutdown_agent("a"));
    assert!(last.is_none());
}

#[tokio::test]
async fn a_probe_reports_each_server_and_leaves_nothing() {
    let good = Server::stdio(Script::modern().offering(["t"]));
    let bad = Server::stdio(Script::legacy().with(Quirk::ExitsAtStart));
    let off = good.entry_with(json!({ "enabled": false }));
    let lazy = good.entry_with(json!({ "lazy": true }));
    let agent = agent(json!({ "bad": bad.entry(), "good": lazy, "off": off }));
    let probed = within("the probe", agent.probe()).await;
    let [(_, Err(error)), (_, Ok(tools))] = &probed[..] else { panic!("{probed:?}") };
    assert!(error.to_string().contains("the disk is on fire"), "{error}");
    assert_eq!(tools[0].name(), "t");
    assert!(good.ledger().alive().is_empty());
    assert!(agent.status().iter().all(|row| row.tools == 0 && row.pid.is_none()));

    let pool = Pool::new(config(json!({})));
    let stranger = mcpool::ServerConfig::from_json("new", &good.entry()).unwrap();
    assert_eq!(within("the probe", pool.probe(stranger)).await.unwrap()[0].server(), "new");
    assert!(pool.status().is_empty() && good.ledger().alive().is_empty());
}

fn use_blocking_pool() {
    let server = Server::stdio(Script::legacy());
    let pool =
        blocking::Pool::new(config(json!({ "mcp_servers": { "s": server.entry() } }))).unwrap();
    let agent = pool.agent("default").unwrap();
    assert_eq!(agent.call_tool("s", "echo", json!({ "text": "hi" })).unwrap().text(), "hi");
    let mut tools = agent.toolset(Provider::OpenAi).unwrap();
    drop((pool, agent));
    assert!(tools.refresh().unwrap().is_empty());
    let results = tools.run(&calling([("s__echo", json!({ "text": "again" }))]));
    assert!(results[0]["content"].as_str().unwrap().starts_with("again"));
    drop(tools);
    assert!(server.ledger().alive().is_empty());
}

#[test]
fn the_blocking_pool_needs_no_runtime() {
    use_blocking_pool();
}

#[tokio::test]
async fn the_blocking_pool_bears_being_used_inside_one() {
    use_blocking_pool();
}
