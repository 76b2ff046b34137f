//! Who shares an upstream, and when agents are evicted.

use crate::support::*;

async fn client_of(gateway: &Gateway, agent: &str) -> Client {
    gateway.client(ClientOptions::http(Era::Legacy).of_agent(agent)).await
}

/// The pids that serve two sessions of the agent `a` and one of `b`, when both agents use one
/// server with this `share`.
async fn pids_under(share: &str) -> [u32; 3] {
    let server = Server::stdio(Script::legacy());
    let agents = json!({"agents": {"a": {"servers": ["s"]}, "b": {"servers": ["s"]}}});
    let gateway = serve(merged(with_server(&server, json!({"share": share})), agents)).await;
    let mut pids = Vec::new();
    let mut clients = Vec::new();
    for agent in ["a", "a", "b"] {
        let client = client_of(&gateway, agent).await;
        pids.push(client.echo("s__echo", "first").await);
        assert_eq!(pids.last(), Some(&client.echo("s__echo", "second").await));
        clients.push(client);
    }
    pids.try_into().unwrap()
}

#[tokio::test]
async fn the_share_scope_decides_who_gets_the_same_process() {
    let [a1, a2, b] = pids_under("all").await;
    assert!(a1 == a2 && a2 == b);
    let [a1, a2, b] = pids_under("agent").await;
    assert!(a1 == a2 && a2 != b);
    let [a1, a2, _] = pids_under("user").await;
    assert_eq!(a1, a2);
    let [a1, a2, b] = pids_under("session").await;
    assert!(a1 != a2 && a2 != b && a1 != b);
}

#[tokio::test]
async fn modern_requests_of_one_principal_stand_in_for_a_session() {
    let server = Server::stdio(Script::modern());
    let gateway = serve_one(&server, json!({"share": "session"})).await;
    let pid = gateway.modern().echo("s__echo", "first").await;
    assert_eq!(gateway.modern().echo("s__echo", "second").await, pid);
}

#[tokio::test]
async fn a_different_credential_is_a_different_upstream_even_when_shared_by_all() {
    let server = Server::http(Script::legacy());
    let agent =
        |token: &str| with_server(&server, json!({"share": "all", "headers": {"X-Key": token}}));
    let gateway = serve(json!({"agents": {"a": agent("of-a"), "b": agent("of-b")}})).await;
    for name in ["a", "b", "a"] {
        client_of(&gateway, name).await.echo("s__echo", name).await;
        let ledger = server.ledger();
        assert_eq!(ledger.last("tools/call").header("x-key"), Some(format!("of-{name}").as_str()));
    }
}

#[tokio::test]
async fn servers_of_the_same_name_share_no_catalog_and_no_breaker() {
    let ours = Server::http(Script::modern().offering(["ours"]));
    let theirs = Server::http(Script::modern().offering(["theirs"]));
    let fragile = json!({"breaker": {"strikes": 1, "open_for": NEVER}});
    let agents =
        json!({"a": with_server(&ours, fragile.clone()), "b": with_server(&theirs, fragile)});
    let gateway = serve(json!({"agents": agents})).await;
    let (a, b) = (client_of(&gateway, "a").await, client_of(&gateway, "b").await);
    assert_eq!(a.tools().await, ["s__ours"]);
    assert_eq!(b.tools().await, ["s__theirs"]);
    assert!(gateway.modern().tools().await.is_empty());
    assert_eq!(a.call("s__theirs", json!({})).await.code(), INVALID_PARAMS);

    a.call("s__ours", plan("cut", [Step::Die])).await;
    assert_eq!(a.call("s__ours", json!({})).await.failure(), Some("unavailable"));
    b.echo("s__theirs", "unharmed").await;
}

#[tokio::test]
async fn an_agent_starts_on_demand_and_the_status_starts_nothing() {
    let server = Server::stdio(Script::legacy());
    let control = Server::stdio(Script::legacy());
    let agents =
        json!({"a": with_server(&server, json!({})), "b": {"mcp_servers": {"t": control.entry()}}});
    let gateway = serve(json!({"agents": agents})).await;
    gateway.status().await;
    assert_eq!(gateway.home().run(&["status"]).await.code, Some(0));
    // A start that the status had caused would be ahead of this one.
    client_of(&gateway, "b").await.echo("t__echo", "control").await;
    assert!(server.ledger().launches().is_empty());

    client_of(&gateway, "a").await.echo("s__echo", "hello").await;
    assert_eq!(gateway.server("s").await["agent"], "a");
}

#[tokio::test]
async fn the_least_recently_used_idle_agent_is_evicted() {
    let servers = [(); 4].map(|()| Server::stdio(Script::legacy()));
    let agents =
        servers.iter().enumerate().map(|(n, s)| (format!("a{n}"), with_server(s, json!({}))));
    let gateway =
        serve(json!({"agents": Value::from_iter(agents), "pool": {"max_agents": 3}})).await;
    let mut clients = Vec::new();
    for n in 0..4 {
        clients.push(
            gateway.client(ClientOptions::http(Era::Modern).of_agent(&format!("a{n}"))).await,
        );
    }
    let busy = clients[0].start_call("s__echo", plan("busy", [Step::gate("go")]));
    servers[0].wait_for_run("busy").await;
    for client in &clients[1..] {
        client.echo("s__echo", "hello").await;
    }

    servers[1].wait_for_exit().await;
    assert_eq!(servers[3].ledger().alive().len(), 1);
    servers[0].open("go");
    assert_eq!(busy.reply().await.text(), "busy");
    clients[1].echo("s__echo", "warm again").await;
}

#[tokio::test]
async fn a_session_outlives_the_eviction_of_its_agent() {
    let servers = [(); 2].map(|()| Server::stdio(Script::legacy()));
    let agents =
        json!({"a": with_server(&servers[0], json!({})), "b": with_server(&servers[1], json!({}))});
    let gateway = serve(json!({"agents": agents, "pool": {"max_agents": 1}})).await;
    let (a, b) = (client_of(&gateway, "a").await, client_of(&gateway, "b").await);
    for _ in 0..2 {
        a.echo("s__echo", "hello").await;
        b.echo("s__echo", "hello").await;
        servers[0].wait_for_exit().await;
    }
}
