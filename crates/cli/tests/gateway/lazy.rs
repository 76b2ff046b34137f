//! Servers that run only while they are needed.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::*;

fn lazy() -> Value {
    json!({"lazy": true})
}

/// Runs a gateway once, so that the home's cache holds the server's catalog.
async fn fill_cache(home: &Home, server: &Server) {
    let gateway = home.serve().await;
    assert!(!gateway.modern().tools().await.is_empty());
    gateway.stop().await;
    server.wait_for_exit().await;
}

fn databases(dir: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    let is_database =
        |path: &Path| fs::read(path).is_ok_and(|bytes| bytes.starts_with(b"SQLite format 3"));
    paths
        .flat_map(|path| match path.is_dir() {
            true => databases(&path),
            false => Vec::from_iter(is_database(&path).then_some(path)),
        })
        .collect()
}

#[tokio::test]
async fn a_lazy_server_lists_from_the_cache_and_starts_on_first_use() {
    for era in Era::ALL {
        let server = Server::stdio(Script::new(era).with_resource("test://doc"));
        let home = home(with_server(&server, lazy()));
        fill_cache(&home, &server).await;

        let gateway = home.serve().await;
        let client = gateway.legacy().await;
        assert_eq!(sorted(client.tools().await), ["s__ask", "s__echo", "s__peek"]);
        assert_eq!(client.list("prompts/list", "prompts").await.len(), 1);
        assert_eq!(client.list("resources/list", "resources").await.len(), 1);
        assert_eq!(gateway.server("s").await["state"], "asleep");
        assert_eq!(server.ledger().launches().len(), 1);

        join_all((0..8).map(|_| client.echo("s__echo", "wake up"))).await;
        assert_eq!(server.ledger().launches().len(), 2);
    }
}

#[tokio::test]
async fn a_stale_catalog_is_refreshed_on_first_use() {
    let server = Server::stdio(Script::modern().offering(["echo", "old"]));
    let home = home(with_server(&server, lazy()));
    fill_cache(&home, &server).await;
    server.rewrite(|script| *script = Script::modern().offering(["echo", "new"]));

    let gateway = home.serve().await;
    let client = gateway.modern();
    assert_eq!(sorted(client.tools().await), ["s__echo", "s__old"]);
    let _listen = client.listen(&[]).await;
    client.echo("s__echo", "wake up").await;
    client.wait_for_messages(TOOLS_CHANGED, 1).await;
    wait_for_tools(&client, &["s__echo", "s__new"]).await;
    gateway.stop().await;
    assert_eq!(sorted(home.serve().await.modern().tools().await), ["s__echo", "s__new"]);
}

#[tokio::test]
async fn the_cache_is_keyed_by_config_and_credential() {
    let script = Script { cache_scope: "private".into(), ..Script::modern() };
    let server = Server::stdio(script.offering(["first"]));
    let settings = json!({"lazy": true, "env": {"TOKEN": "${TOKEN}"}});
    let home = home(with_server(&server, settings.clone())).with_env("TOKEN", "token-of-alice");
    fill_cache(&home, &server).await;

    server.rewrite(|script| script.tools = vec![tool("second").to_string()]);
    let other = home.clone().with_env("TOKEN", "token-of-bob");
    assert_eq!(other.serve().await.modern().tools().await, ["s__second"]);

    home.configure(config(with_server(&server, merged(settings, json!({"args": ["--more"]})))));
    assert_eq!(home.serve().await.modern().tools().await, ["s__second"]);
}

#[tokio::test]
async fn a_damaged_cache_is_rebuilt() {
    let server = Server::stdio(Script::legacy());
    let home = home(with_server(&server, lazy()));
    fill_cache(&home, &server).await;
    let files = databases(home.path());
    assert!(!files.is_empty());
    for file in files {
        fs::write(&file, vec![0x5a; 8192]).unwrap();
        let _ = fs::remove_file(format!("{}-wal", file.display()));
    }

    fill_cache(&home, &server).await;
    assert_eq!(home.serve().await.modern().tools().await.len(), 3);
    assert_eq!(server.ledger().launches().len(), 2);
}

#[tokio::test]
async fn processes_that_share_a_cold_home_cause_no_stampede() {
    let server = Server::stdio(Script::legacy());
    let home = home(with_server(&server, lazy()));
    for output in join_all((0..6).map(|_| home.run(&["tools", "--json"]))).await {
        assert_eq!(output.json().as_array().unwrap().len(), 3);
    }
    assert_eq!(server.ledger().launches().len(), 1);
}

#[tokio::test]
async fn two_hundred_lazy_servers_list_without_a_connection() {
    let server = Server::http(Script::modern().offering((0..25).map(|n| format!("tool{n}"))));
    let entries = (0..200).map(|n| (format!("s{n}"), server.entry_with(lazy())));
    let home = home(json!({"mcp_servers": Value::from_iter(entries)}));
    // The first gateway keeps running, since a stop waits only a limited time for writes to the
    // cache.
    let first = home.serve().await;
    assert_eq!(first.modern().tools().await.len(), 5000);
    let lists = server.ledger().received("tools/list").len();

    let gateway = home.serve().await;
    assert_eq!(gateway.modern().tools().await.len(), 5000);
    let status = gateway.status().await;
    assert!(status["servers"].as_array().unwrap().iter().all(|row| row["state"] == "asleep"));
    assert_eq!(server.ledger().received("tools/list").len(), lists);
}

#[tokio::test]
async fn an_idle_child_is_stopped_and_its_tools_stay_listed() {
    let server = Server::stdio(Script::legacy());
    let gateway = serve_one(&server, json!({"idle_timeout_seconds": 0.2})).await;
    let client = gateway.modern();
    client.tools().await;
    let _listen = client.listen(&[]).await;
    for _ in 0..2 {
        client.echo("s__echo", "hello").await;
        server.wait_for_exit().await;
        gateway.wait_for_status("s", "state", "asleep").await;
        let launches = server.ledger().launches().len();
        assert_eq!(client.tools().await.len(), 3);
        assert_eq!(server.ledger().launches().len(), launches);
    }
    assert!(client.received(TOOLS_CHANGED).is_empty());
}

#[tokio::test]
async fn a_child_that_is_never_idle_is_still_recycled_and_no_call_is_lost() {
    let server = Server::stdio(Script::legacy());
    let gateway = serve_one(&server, json!({"max_lifetime_seconds": 0.15})).await;
    let callers = (0..4).map(async |caller| {
        let client = gateway.modern();
        let mut pids = std::collections::HashSet::new();
        for n in 0.. {
            let text = format!("{caller}/{n}");
            let reply = client.call("s__echo", plan(&text, [Step::Sleep(5 + caller)])).await;
            assert_eq!(reply.text(), text);
            if pids.insert(reply.pid()) && pids.len() == 4 {
                return;
            }
        }
    });
    within("three recyclings", join_all(callers)).await;
}

#[tokio::test]
async fn a_catalog_that_is_private_to_a_session_is_listed_anew_for_the_next() {
    let script = Script { cache_scope: "private".into(), ..Script::modern() };
    let server = Server::stdio(script.offering(["first"]));
    let settings = json!({"lazy": true, "share": "session", "connect_timeout": NEVER});
    let gateway = serve_one(&server, settings).await;
    assert_eq!(gateway.legacy().await.tools().await, ["s__first"]);
    server.rewrite(|script| script.tools = vec![tool("second").to_string()]);
    assert_eq!(gateway.legacy().await.tools().await, ["s__second"]);
}
