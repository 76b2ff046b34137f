//! Secrets stay put.

use std::fs;
use std::path::Path;

use crate::support::*;

const SECRET: &str = "correct-horse-battery-staple";

fn files_with_secret(dir: &Path) -> Vec<String> {
    let paths = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    let leaks = |path: &Path| {
        fs::read(path).is_ok_and(|bytes| String::from_utf8_lossy(&bytes).contains(SECRET))
    };
    paths
        .flat_map(|path| match path.is_dir() {
            true => files_with_secret(&path),
            false => Vec::from_iter(leaks(&path).then(|| path.display().to_string())),
        })
        .collect()
}

#[tokio::test]
async fn a_child_gets_only_the_safe_variables_and_its_own() {
    let (named, other) = (Server::stdio(Script::legacy()), Server::stdio(Script::legacy()));
    let servers = json!({"named": named.entry_with(json!({"env": {"KEY": "${TOKEN}"}})), "other": other.entry()});
    let home = home(json!({"mcp_servers": servers}))
        .with_env("TOKEN", SECRET)
        .with_env("AWS_SECRET_ACCESS_KEY", "unrelated")
        .with_env("LANG", "C.UTF-8")
        .with_env("XDG_CACHE_HOME", "/nowhere");
    let gateway = home.serve().await;
    gateway.modern().tools().await;

    let variables = |server: &Server| {
        let mut env = server.ledger().launches()[0].env.clone();
        env.retain(|name, _| !name.starts_with("SCRIPTED_SERVER"));
        // Windows programs need some more, and Wine adds its own.
        let is_of_windows = |name: &str| {
            ["COMSPEC", "SystemDrive", "SystemRoot", "TEMP"].contains(&name)
                || name.starts_with("WINE")
        };
        env.retain(|name, _| !(cfg!(windows) && is_of_windows(name)));
        env
    };
    assert_eq!(
        Vec::from_iter(variables(&other).keys()),
        ["HOME", "LANG", "PATH", "USERPROFILE", "XDG_CACHE_HOME"]
    );
    assert_eq!(variables(&named).len(), 6);
    assert_eq!(variables(&named)["KEY"], SECRET);
}

#[tokio::test]
async fn an_unset_variable_fails_its_server_by_name() {
    let (needy, fine) = (Server::stdio(Script::legacy()), Server::stdio(Script::legacy()));
    let servers =
        json!({"needy": needy.entry_with(json!({"args": ["${NOT_SET}"]})), "fine": fine.entry()});
    let gateway = serve(json!({"mcp_servers": servers})).await;
    gateway.modern().echo("fine__echo", "hello").await;
    assert_mentions(
        &gateway.wait_for_status("needy", "state", "invalid").await["error"].to_string(),
        "NOT_SET",
    );
    assert!(needy.ledger().launches().is_empty());
}

#[tokio::test]
async fn a_secret_shows_in_no_error_status_log_or_file() {
    let child = Server::stdio(Script::legacy());
    let remote = Server::http(Script::legacy().with(Quirk::Refuses(401)));
    let down = Server::http(Script::legacy());
    down.go_down().await;
    let home = home(json!({"mcp_servers": {
        "child": child.entry_with(merged(stay_parked(), json!({"lazy": true, "env": {"KEY": "${TOKEN}"}}))),
        "remote": remote.entry_with(json!({"headers": {"Authorization": "Bearer ${TOKEN}"}})),
        "down": merged(stay_parked(), json!({"url": format!("{}/${{TOKEN}}?k=${{TOKEN}}", down.url())})),
        "absent": {"command": "no-such-command", "args": ["${TOKEN}"]},
    }}))
    .with_env("TOKEN", SECRET)
    .with_env("RUST_LOG", "debug");
    let gateway = home.serve().await;
    let steps = [Step::Stderr(format!("my key is {SECRET}, goodbye"), 1), Step::Die];
    let reply = gateway.modern().call("child__echo", plan("", steps)).await;
    assert!(reply.failure().is_some() && !reply.raw().contains(SECRET), "{reply:?}");
    for name in ["remote", "down", "absent"] {
        gateway.wait_for_status(name, "state", "parked").await;
    }
    assert_eq!(
        remote.ledger().arrivals().next().unwrap().header("authorization"),
        Some(&*format!("Bearer {SECRET}"))
    );

    assert!(!gateway.status().await.raw().contains(SECRET));
    for args in [&["status"][..], &["logs", "child"], &["config", "show"], &["tools"]] {
        let output = home.run(args).await;
        assert!(!format!("{output:?}").contains(SECRET), "{output:?}");
    }
    gateway.stop().await;
    assert_eq!(files_with_secret(home.path()), Vec::<String>::new());
}

#[tokio::test]
async fn a_clients_credential_and_session_do_not_reach_the_server() {
    let server = Server::http(Script::legacy());
    let gateway = serve(json!({"agents": {"a": with_server(&server, json!({}))}})).await;
    let client = gateway.client(ClientOptions::http(Era::Legacy).of_agent("a")).await;
    let call = client.compose("tools/call", json!({"name": "s__echo"})).to_string();
    client.post(call).header("cookie", "id=1").send().await.reply().await.text();
    let ledger = server.ledger();
    let arrived = ledger.last("tools/call");
    assert_eq!((arrived.header("authorization"), arrived.header("cookie")), (None, None));
    assert!(arrived.header("mcp-session-id").unwrap().starts_with("session-"));
}

#[tokio::test]
async fn a_redirect_takes_no_credential_to_another_origin() {
    let target = Server::http(Script::modern());
    let moved = Server::http(Script { redirect: Some(target.url()), ..Script::modern() });
    let gateway =
        serve_one(&moved, json!({"headers": {"Authorization": "Bearer of-the-first"}})).await;
    let reply = gateway.modern().call("s__echo", json!({})).await;
    assert!(!reply.is_failure() || reply.raw().contains("another origin"), "{reply:?}");
    assert!(moved.ledger().arrivals().any(|arrived| arrived.header("authorization").is_some()));
    assert!(target.ledger().arrivals().all(|arrived| arrived.header("authorization").is_none()));
}
