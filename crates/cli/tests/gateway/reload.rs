//! A changed config touches only the servers that changed.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use rustix::fs::{Mode, OFlags};

use crate::support::*;

fn echo_server() -> Server {
    Server::stdio(Script::legacy().offering(["echo"]))
}

#[tokio::test]
async fn only_changed_servers_restart() {
    let (kept, changed, removed, added) =
        (echo_server(), echo_server(), echo_server(), echo_server());
    let before =
        json!({"kept": kept.entry(), "changed": changed.entry(), "removed": removed.entry()});
    let gateway = serve(json!({"mcp_servers": before})).await;
    let client = gateway.legacy().await;
    let kept_pid = client.echo("kept__echo", "hello").await;
    let old_pid = client.echo("changed__echo", "hello").await;
    client.echo("removed__echo", "hello").await;
    client.listen(&[]).await;

    gateway.home().configure(config(json!({"mcp_servers": {
        "added": added.entry(),
        "changed": changed.entry_with(json!({"args": ["--new"]})),
        "kept": kept.entry(),
    }})));
    client.wait_for_messages(TOOLS_CHANGED, 1).await;
    wait_for_tools(&client, &["added__echo", "changed__echo", "kept__echo"]).await;
    assert_eq!(client.echo("kept__echo", "hello").await, kept_pid);
    assert_ne!(client.echo("changed__echo", "hello").await, old_pid);
    assert_eq!(client.call("removed__echo", json!({})).await.code(), INVALID_PARAMS);
    removed.wait_for_exit().await;
    process::wait_for_exit(&[old_pid]).await;
}

#[tokio::test]
async fn a_new_filter_or_prefix_needs_no_restart() {
    let server = Server::stdio(Script::legacy());
    let gateway = serve_one(&server, json!({})).await;
    let client = gateway.modern();
    let pid = client.echo("s__echo", "hello").await;
    let settings = json!({"prefix": "p", "tools": {"include": ["echo"]}});
    gateway.home().configure(config(with_server(&server, settings)));
    wait_for_tools(&client, &["p__echo"]).await;
    assert_eq!(client.echo("p__echo", "hello").await, pid);
}

#[tokio::test]
async fn a_replaced_server_finishes_its_calls() {
    let server = echo_server();
    let gateway = serve_one(&server, json!({})).await;
    let client = gateway.modern();
    let old_pid = client.echo("s__echo", "hello").await;
    let call = client.start_call("s__echo", plan("long", [Step::gate("go")]));
    server.wait_for_run("long").await;

    gateway.home().configure(config(with_server(&server, json!({"args": ["--new"]}))));
    let serving_pid = async || client.echo("s__echo", "meanwhile").await;
    eventually("the new process", serving_pid, |&pid| pid != old_pid).await;
    server.open("go");
    assert_eq!(call.reply().await.pid(), old_pid);
    process::wait_for_exit(&[old_pid]).await;
}

#[tokio::test]
async fn a_start_that_is_superseded_is_shut_down() {
    let (slow, other) = (Server::stdio(Script::legacy().with(Quirk::SlowStart)), echo_server());
    let gateway = serve_one(&slow, json!({"connect_timeout": NEVER})).await;
    slow.wait_for("the start", |ledger| !ledger.launches().is_empty()).await;
    gateway.home().configure(config(with_server(&other, json!({}))));
    slow.wait_for_exit().await;
    wait_until_callable(&gateway.modern(), "s__echo").await;
    assert_eq!(other.ledger().launches().len(), 1);
}

#[tokio::test]
async fn a_broken_file_leaves_the_running_config_in_place() {
    let server = echo_server();
    let gateway = serve_one(&server, json!({})).await;
    let client = gateway.modern();
    let pid = client.echo("s__echo", "hello").await;

    gateway.home().configure("mcp_servers:\n  s: {command: [unclosed\n");
    gateway.wait_for_log("under-test.yaml:").await;
    assert_eq!(client.echo("s__echo", "hello").await, pid);
    assert_mentions(&gateway.home().run(&["status"]).await.stderr, "config file was refused");

    let refusals = |log: &String| log.matches("the running config stays").count();
    let earlier = refusals(&gateway.stderr());
    std::fs::remove_file(gateway.home().config_file()).unwrap();
    gateway.signal(Signal::HUP);
    until("a second refusal", || gateway.stderr(), |log| refusals(log) > earlier).await;
    assert_eq!(client.echo("s__echo", "hello").await, pid);

    gateway.home().configure(config(json!({"mcp_servers": {"t": server.entry()}})));
    wait_for_tools(&client, &["t__echo"]).await;
    let warnings = async || gateway.home().run(&["status"]).await.stderr;
    eventually("the warning to go", warnings, |it| !it.contains("refused")).await;
}

#[tokio::test]
async fn sighup_reads_variables_again() {
    let server = echo_server();
    let home = home(json!({}));
    let secrets = home.path().join("secrets.env");
    std::fs::write(&secrets, "TOKEN=first-token\n").unwrap();
    home.configure(config(with_server(
        &server,
        json!({"env_file": secrets, "env": {"KEY": "${TOKEN}"}}),
    )));
    let gateway = home.serve().await;
    gateway.modern().echo("s__echo", "hello").await;

    std::fs::write(&secrets, "TOKEN=second-token\n").unwrap();
    gateway.signal(Signal::HUP);
    let token = async || {
        gateway.modern().echo("s__echo", "hello").await;
        server.ledger().launches().pop().unwrap().env["KEY"].clone()
    };
    eventually("the new token", token, |token| token == "second-token").await;
}

/// Replaces a file with a named pipe, runs `cause`, and waits until the gateway is reading the pipe.
/// That read lasts until the returned end is closed, while later reads find the file again.
async fn hold_next_read(path: &Path, cause: impl FnOnce()) -> File {
    let aside = path.with_extension("aside");
    std::fs::rename(path, &aside).unwrap();
    assert!(std::process::Command::new("mkfifo").arg(path).status().unwrap().success());
    cause();
    let flags = OFlags::WRONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let pipe = retry("a reader", async || rustix::fs::open(path, flags, Mode::empty())).await;
    std::fs::rename(&aside, path).unwrap();
    pipe.into()
}

/// Server settings with a variable that is read from `secret`.
fn reading(secret: &Path, prefix: &str) -> Value {
    json!({"prefix": prefix, "env": {"KEY": format!("${{file:{}}}", secret.display())}})
}

#[tokio::test]
async fn calls_go_on_while_a_reload_reads_a_file() {
    let (server, home) = (echo_server(), home(json!({})));
    let secret = home.path().join("secret");
    std::fs::write(&secret, "first-token").unwrap();
    home.configure(config(with_server(&server, reading(&secret, "s"))));
    let gateway = home.serve().await;
    let client = gateway.modern();
    let pid = client.echo("s__echo", "before").await;

    let mut pipe = hold_next_read(&secret, || gateway.signal(Signal::HUP)).await;
    assert_eq!(client.echo("s__echo", "meanwhile").await, pid);
    pipe.write_all(b"second-token").unwrap();
    drop(pipe);
    process::wait_for_exit(&[pid]).await;
    client.echo("s__echo", "after").await;
    assert_eq!(server.ledger().launches().pop().unwrap().env["KEY"], "second-token");
}

#[tokio::test]
async fn a_reconnect_does_not_undo_a_reload_that_overtakes_it() {
    let (server, home) = (echo_server(), home(json!({})));
    let secret = home.path().join("secret");
    std::fs::write(&secret, "first-token").unwrap();
    home.configure(config(with_server(&server, reading(&secret, "old"))));
    let gateway = home.serve().await;
    let client = gateway.modern();
    client.echo("old__echo", "before").await;

    let reloading = async {
        let mut pipe = hold_next_read(&secret, || ()).await;
        gateway.home().configure(config(with_server(&server, reading(&secret, "new"))));
        wait_for_tools(&client, &["new__echo"]).await;
        pipe.write_all(b"first-token").unwrap();
    };
    let reconnecting = async { gateway.home().run(&["reconnect", "s"]).await };
    let ((), reconnected) = tokio::join!(biased; reloading, reconnecting);
    assert_eq!(reconnected.code, Some(0), "{reconnected:?}");
    assert_eq!(client.tools().await, ["new__echo"]);
}

#[tokio::test]
async fn a_stdio_gateway_reloads_too() {
    let server = echo_server();
    let home = home(json!({"mcp_servers": {}}));
    let client = home.stdio(ClientOptions::new(Era::Legacy, Via::Stdio)).await;
    assert!(client.tools().await.is_empty());
    home.configure(config(with_server(&server, json!({}))));
    client.wait_for_messages(TOOLS_CHANGED, 1).await;
    wait_for_tools(&client, &["s__echo"]).await;
}
