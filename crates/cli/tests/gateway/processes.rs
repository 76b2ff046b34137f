//! Starting children, and leaving none behind.

use crate::support::*;

/// A launcher whose real server ignores both the end of its input and `SIGTERM`.
fn hard_to_kill() -> Server {
    Server::stdio(Script::legacy().with(Quirk::Launcher).with(Quirk::Stubborn))
}

#[tokio::test]
async fn sigterm_escalates_until_a_stubborn_grandchild_ends() {
    let server = hard_to_kill();
    let gateway = serve_one(&server, json!({})).await;
    gateway.modern().echo("s__echo", "hello").await;
    assert_eq!(server.ledger().alive().len(), 2);
    gateway.stop().await;
    server.wait_for_exit().await;
    assert_eq!(server.ledger().count(&Event::InputClosed), 1);
    // Windows has no request to exit besides the end of input.
    assert_eq!(server.ledger().count(&Event::Terminated) >= 1, cfg!(unix));
}

#[tokio::test]
async fn sigkill_leaves_no_process_behind() {
    let (stubborn, frozen) = (hard_to_kill(), Server::stdio(Script::modern()));
    let gateway = serve(json!({"mcp_servers": {"a": stubborn.entry(), "b": frozen.entry()}})).await;
    gateway.modern().echo("a__echo", "hello").await;
    let _frozen = Frozen::new(gateway.modern().echo("b__echo", "hello").await);
    let children = process::children(gateway.pid());

    gateway.signal(Signal::KILL);
    stubborn.wait_for_exit().await;
    frozen.wait_for_exit().await;
    process::wait_for_exit(&children).await;
}

#[tokio::test]
async fn the_end_of_a_stdio_client_ends_its_servers() {
    let server = hard_to_kill();
    let home = home(with_server(&server, json!({})));
    let client = home.stdio(ClientOptions::new(Era::Legacy, Via::Stdio)).await;
    client.echo("s__echo", "hello").await;
    assert_eq!(client.close_input().await, Some(0));
    server.wait_for_exit().await;
}

#[tokio::test]
async fn a_dead_launcher_takes_its_server_along() {
    let server = hard_to_kill();
    let gateway = serve_one(&server, json!({})).await;
    let client = gateway.modern();
    let grandchild = client.echo("s__echo", "hello").await;
    let launcher = serde_json::from_value(gateway.server("s").await["pid"].clone()).unwrap();
    assert_ne!(launcher, grandchild);

    process::signal(launcher, Signal::KILL);
    process::wait_for_exit(&[grandchild]).await;
    wait_until_callable(&client, "s__echo").await;
}

#[tokio::test]
async fn a_well_behaved_child_is_stopped_without_a_signal() {
    // On a loaded machine a child may take longer than its half second to exit, so the test
    // retries.
    retry("a stop by closing the input alone", async || {
        let server = Server::stdio(Script::legacy());
        let gateway = serve_one(&server, json!({})).await;
        let pid = gateway.modern().echo("s__echo", "hello").await;
        gateway.signal(Signal::INT);
        assert_eq!(gateway.exit_code().await, Some(0));
        assert!(!process::exists(pid), "mcpool exited before it had reaped its child");
        let ledger = server.ledger();
        let ending = [Event::InputClosed, Event::Terminated].map(|event| ledger.count(&event));
        if ending == [1, 0] { Ok(()) } else { Err(ledger) }
    })
    .await;
}

#[tokio::test]
async fn sigterm_lets_calls_in_flight_finish() {
    let server = Server::stdio(Script::legacy());
    let gateway =
        serve(merged(with_server(&server, json!({})), json!({"limits": {"drain": NEVER}}))).await;
    let mut calls = Vec::new();
    for (era, via) in [(Era::Legacy, Via::Http), (Era::Legacy, Via::Sse), (Era::Modern, Via::Http)]
    {
        let client = gateway.client(ClientOptions::new(era, via)).await;
        // Streams that never end by themselves must not hold up the exit.
        let listen = client.listen(&[]).await;
        calls.push((
            client.start_call("s__echo", plan("slow", [Step::gate("go")])),
            client,
            listen,
        ));
    }
    server.wait_for("the calls to run", |ledger| ledger.runs("slow") == 3).await;

    gateway.signal(Signal::TERM);
    let readiness = async || gateway.http().request("GET", "/readyz").send().await.status;
    eventually("the gateway to say that it stops", readiness, |&status| status == 503).await;
    // A balancer that has not noticed yet still gets its answers.
    assert!(!gateway.modern().call("s__echo", json!({})).await.is_failure());
    server.open("go");
    let mut clients = Vec::new();
    for (call, client, listen) in calls {
        assert_eq!(call.reply().await.text(), "slow");
        clients.push((client, listen));
    }
    assert_eq!(gateway.exit_code().await, Some(0));
    server.wait_for_exit().await;
}

#[tokio::test]
async fn a_later_sigterm_cuts_the_drain_short() {
    let server = Server::stdio(Script::legacy());
    let gateway =
        serve(merged(with_server(&server, json!({})), json!({"limits": {"drain": NEVER}}))).await;
    let client = gateway.modern();
    let _stuck = client.start_call("s__echo", plan("stuck", [Step::gate("never")]));
    server.wait_for_run("stuck").await;
    let is_alive_after_signal = || {
        // On Windows, `TERM` would kill a gateway that is already exiting.
        process::signal(gateway.pid(), if cfg!(windows) { Signal::INT } else { Signal::TERM });
        process::is_alive(gateway.pid())
    };
    until("the gateway to exit", is_alive_after_signal, |is_alive| !is_alive).await;
    gateway.wait_for_log("without waiting for the calls in flight").await;
    server.wait_for_exit().await;
}

#[tokio::test]
async fn the_drain_is_bounded() {
    let server = Server::stdio(Script::legacy());
    let gateway =
        serve(merged(with_server(&server, json!({})), json!({"limits": {"drain": 0.2}}))).await;
    let client = gateway.modern();
    let stuck = client.start_call("s__echo", plan("stuck", [Step::gate("never")]));
    server.wait_for_run("stuck").await;
    gateway.stop().await;
    assert!(stuck.reply().await.is_failure());
    server.wait_for_exit().await;
}

#[tokio::test]
async fn a_server_that_never_answers_leaks_nothing() {
    let server = Server::stdio(Script::legacy().with(Quirk::SlowStart));
    let settings = merged(
        stay_parked(),
        json!({"connect_timeout": 0.1, "retry": {"first_connect_retries": 1}}),
    );
    let gateway = serve_one(&server, settings).await;
    let mut counts = Vec::new();
    for _ in 0..2 {
        let row = gateway.wait_for_status("s", "state", "parked").await;
        assert_mentions(&row["error"].to_string(), "connect_timeout");
        server.wait_for_exit().await;
        let pid = gateway.pid();
        if let Some(&(descriptors, children)) = counts.first() {
            let count = || (process::descriptors(pid), process::children(pid).len());
            until("the counts to be flat", count, |now| now.0 <= descriptors && now.1 <= children)
                .await;
        } else {
            counts.push((process::descriptors(pid), process::children(pid).len()));
            let launches = server.ledger().launches().len();
            gateway.home().run(&["reconnect", "s"]).await;
            server.wait_for("another attempt", |ledger| ledger.launches().len() > launches).await;
        }
    }
}

#[tokio::test]
async fn many_crashes_leave_no_zombie_and_no_descriptor() {
    let server = Server::stdio(Script::modern());
    let gateway = serve_one(&server, fast_retries(json!({}))).await;
    let client = gateway.modern();
    let mut pid = wait_until_callable(&client, "s__echo").await;
    let descriptors = process::descriptors(gateway.pid());
    let children = process::children(gateway.pid()).len();
    for _ in 0..20 {
        process::signal(pid, Signal::KILL);
        until("the child to be reaped", || process::exists(pid), |exists| !exists).await;
        pid = wait_until_callable(&client, "s__echo").await;
    }
    // The client may have opened a second connection.
    until(
        "descriptors to be closed",
        || process::descriptors(gateway.pid()),
        |&open| open <= descriptors + 2,
    )
    .await;
    assert_eq!(process::children(gateway.pid()).len(), children);
}

#[tokio::test]
async fn a_crash_at_start_shows_its_exit_status_and_stderr() {
    let server = Server::stdio(Script::legacy().with(Quirk::ExitsAtStart));
    let gateway =
        serve_one(&server, merged(stay_parked(), json!({"connect_timeout": NEVER}))).await;
    assert!(gateway.modern().tools().await.is_empty());
    let error = gateway.wait_for_status("s", "state", "parked").await["error"].to_string();
    assert_mentions(&error, "the disk is on fire");
    assert_mentions(&error, "3");
}

#[tokio::test]
async fn a_flood_on_stderr_blocks_nothing() {
    let server = Server::stdio(Script::legacy().with(Quirk::FloodsStderr));
    let gateway = serve_one(&server, json!({})).await;
    let steps = [Step::Stderr("x".repeat(300_000), 2)];
    assert_eq!(gateway.modern().call("s__echo", plan("loud", steps)).await.text(), "loud");
}

#[tokio::test]
async fn a_cold_server_is_started_once_for_all_who_wait() {
    let server = Server::stdio(Script::legacy().with(Quirk::SlowStart));
    let gateway = serve(json!({"agents": {"cold": with_server(&server, json!({}))}, "limits": {"calls_in_flight": 16}})).await;
    let client = gateway.client(ClientOptions::http(Era::Modern).of_agent("cold")).await;
    let mut calls: Vec<_> =
        (0..17).map(|_| client.start_call("s__echo", json!({"text": "first"}))).collect();
    server.wait_for("the server to start", |ledger| !ledger.launches().is_empty()).await;
    // One call is over the limit, and its refusal shows that the other sixteen are waiting.
    let refused =
        until("a refusal", || calls.iter().position(Pending::is_answered), Option::is_some).await;
    assert_eq!(calls.remove(refused.unwrap()).reply().await.failure(), Some("rate_limited"));
    server.open("start");
    for call in calls {
        assert_eq!(call.reply().await.text(), "first");
    }
    assert_eq!(server.ledger().launches().len(), 1);
}

#[tokio::test]
async fn a_missing_command_harms_only_its_own_server() {
    let fine = Server::stdio(Script::legacy());
    let gateway = serve(json!({"mcp_servers": {
        "absent": {"command": "no-such-command-anywhere"},
        "fine": fine.entry(),
        "muddled": {"args": ["no command at all"]},
        "off": fine.entry_with(json!({"enabled": false, "args": ["off"]})),
    }}))
    .await;
    gateway.modern().echo("fine__echo", "hello").await;
    let row = gateway.wait_for_status("absent", "state", "parked").await;
    assert_mentions(&row["error"].to_string(), "no-such-command-anywhere");
    assert_mentions(
        &gateway.wait_for_status("muddled", "state", "invalid").await["error"].to_string(),
        "command",
    );
    gateway.wait_for_status("off", "state", "disabled").await;
    assert_eq!(fine.ledger().launches().len(), 1);
}

#[tokio::test]
async fn a_command_is_found_on_the_childs_path_and_gets_its_arguments_as_they_are() {
    let server = Server::stdio(Script::legacy());
    let home = home(json!({}));
    let tools = home.path().join("tools");
    std::fs::create_dir(&tools).unwrap();
    let program = tools.join("scripted").with_extension(std::env::consts::EXE_EXTENSION);
    #[cfg(unix)]
    std::os::unix::fs::symlink(std::env::current_exe().unwrap(), program).unwrap();
    #[cfg(windows)]
    std::fs::copy(std::env::current_exe().unwrap(), program).unwrap();
    let args = ["two words", "; echo *", "", "'\""];
    let entries = [
        json!({"command": "scripted", "env": {"PATH": tools}, "args": args, "cwd": tools}),
        json!({"command": "~/tools/scripted", "args": args, "cwd": tools}),
    ];
    for entry in entries {
        home.configure(config(with_server(&server, entry)));
        home.serve().await.modern().echo("s__echo", "hello").await;
        let ledger = server.ledger();
        let launch = ledger.launches().pop().unwrap();
        assert_eq!(launch.args, args);
        assert_eq!(launch.cwd.canonicalize().unwrap(), tools.canonicalize().unwrap());
        assert!(launch.env["PATH"].starts_with(tools.to_str().unwrap()), "{:?}", launch.env);
    }
}

#[tokio::test]
async fn sigterm_ends_a_stdio_gateway_whose_input_is_still_open() {
    let server = Server::stdio(Script::legacy());
    let home = home(with_server(&server, json!({})));
    let client = home.stdio(ClientOptions::new(Era::Legacy, Via::Stdio)).await;
    client.echo("s__echo", "hello").await;
    assert_eq!(client.terminate().await, Some(0));
    server.wait_for_exit().await;
}
