//! The daemon behind `mcpool stdio`, with real editors' processes and real servers.

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use futures_util::future::join_all;
use mcpool_testkit::process::{self, Signal};
use mcpool_testkit::*;
use serde_json::{Value, json};

fn config(servers: Value) -> Value {
    json!({"mcp_servers": servers, "startup_wait": 50, "daemon": {"linger": 0.1}})
}

fn home(servers: Value) -> Home {
    Home::new(env!("CARGO_BIN_EXE_mcpool"), config(servers))
}

fn options(era: Era) -> ClientOptions {
    ClientOptions::new(era, Via::Stdio)
}

/// Starts `mcpool stdio` as an editor would, in the home's folder `project`.
async fn editor(home: &Home, project: &str, env: &[(&str, &str)]) -> Client {
    let folder = home.path().join(project);
    fs::create_dir_all(&folder).unwrap();
    let mut command = home.command(&["stdio"]);
    command.current_dir(folder).envs(env.iter().copied());
    home.launch(command, options(Era::Legacy)).await
}

fn files(folder: &Path, kind: &str) -> Vec<PathBuf> {
    let all = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    all.filter(|path| path.extension().is_some_and(|it| it == kind)).collect()
}

/// The pids of the daemons that have started in this home, oldest first.
fn daemons(home: &Home) -> Vec<u32> {
    let log = fs::read_to_string(home.path().join("daemon.log")).unwrap_or_default();
    let starts = log.lines().filter_map(|line| line.split_once("has started pid="));
    starts.map(|(_, pid)| pid.parse().unwrap()).collect()
}

/// Waits for the daemon with this index to start, and returns its pid.
async fn daemon(home: &Home, number: usize) -> u32 {
    until("a daemon", || daemons(home), |pids| pids.len() > number).await[number]
}

async fn kill_daemon(home: &Home, number: usize) {
    let pid = daemon(home, number).await;
    process::signal(pid, Signal::KILL);
    process::wait_for_exit(&[pid]).await;
}

#[tokio::test]
async fn ten_editors_with_their_own_environments_share_one_daemon_and_one_copy() {
    let servers = [Script::legacy(), Script::modern(), Script::legacy()].map(Server::stdio);
    let mut entries = servers.each_ref().map(Server::entry);
    let program = PathBuf::from(entries[0]["command"].as_str().unwrap());
    entries[0]["command"] = json!(program.file_name().unwrap().to_str());
    let home = home(json!({"a": entries[0], "b": entries[1], "c": entries[2]}));
    let editors = join_all((0..10).map(async |number| {
        // Each editor finds the program by a different path.
        let link = home.path().join(format!("bin{number}"));
        #[cfg(unix)]
        std::os::unix::fs::symlink(program.parent().unwrap(), &link).unwrap();
        let folder = if cfg!(unix) { &link } else { program.parent().unwrap() };
        let path =
            std::env::join_paths([&home.path().join(format!("none{number}")), folder]).unwrap();
        let path = path.into_string().unwrap();
        editor(&home, "shop", &[("PATH", &path), ("TERM", &number.to_string())]).await
    }))
    .await;
    let mut pids = BTreeSet::new();
    for editor in &editors {
        for tool in ["a__echo", "b__echo", "c__echo"] {
            pids.insert(editor.echo(tool, "hello").await);
        }
    }
    assert_eq!(pids.len(), 3);
    assert!(servers.iter().all(|server| server.ledger().launches().len() == 1));
    daemon(&home, 0).await;
    assert_eq!(daemons(&home).len(), 1);
    let status = home.run(&["status", "--json"]).await.json();
    assert_eq!(status["servers"].as_array().unwrap().len(), 3, "{status}");
}

#[tokio::test]
async fn each_project_has_its_own_copy_unless_the_server_does_not_care_where_it_runs() {
    let [own, fixed, all] = [(); 3].map(|()| Server::stdio(Script::legacy()));
    let remote = Server::http(Script::legacy());
    let home = home(json!({
        "own": own.entry(),
        "fixed": fixed.entry_with(json!({"cwd": "/"})),
        "all": all.entry_with(json!({"share": "all"})),
        "far": remote.entry(),
    }));
    for editor in &[editor(&home, "shop", &[]).await, editor(&home, "blog", &[]).await] {
        for tool in ["own__echo", "fixed__echo", "all__echo", "far__echo"] {
            editor.echo(tool, "hello").await;
        }
    }
    let folders: BTreeSet<_> = own.ledger().launches().iter().map(|it| it.cwd.clone()).collect();
    assert_eq!(folders, ["shop", "blog"].map(|name| home.path().join(name)).into());
    assert_eq!([&fixed, &all].map(|server| server.ledger().launches().len()), [1, 1]);
    assert_eq!(remote.ledger().received("initialize").len(), 1);
}

#[tokio::test]
async fn variables_come_from_each_editor_and_never_from_another() {
    let server = Server::stdio(Script::legacy());
    let home = home(json!({"s": server.entry_with(json!({"env": {"KEY": "${KEY}"}}))}));
    let one = editor(&home, "shop", &[("KEY", "first"), ("TERM", "one")]).await;
    let two = editor(&home, "shop", &[("KEY", "second")]).await;
    assert_ne!(one.echo("s__echo", "a").await, two.echo("s__echo", "b").await);
    let ledger = server.ledger();
    let seen =
        ledger.launches().into_iter().map(|it| (&*it.env["KEY"], it.env.contains_key("TERM")));
    assert_eq!(seen.collect::<BTreeSet<_>>(), [("first", true), ("second", false)].into());

    assert!(editor(&home, "shop", &[]).await.tools().await.is_empty());
    let stderr = fs::read_to_string(home.path().join("stderr-2")).unwrap();
    assert!(stderr.contains("KEY is not set"), "{stderr}");
}

#[tokio::test]
async fn servers_stop_after_their_last_client_and_restart_when_called() {
    let server = Server::stdio(Script::legacy());
    let home = home(json!({"s": server.entry()}));
    let (one, two) = (editor(&home, "shop", &[]).await, editor(&home, "shop", &[]).await);
    let pid = one.echo("s__echo", "a").await;
    assert_eq!(one.close_input().await, Some(0));
    // Another project's editor leaves later, so its server's exit shows that `linger` has passed.
    let control = editor(&home, "blog", &[]).await;
    let control_pid = control.echo("s__echo", "control").await;
    assert_eq!(control.close_input().await, Some(0));
    process::wait_for_exit(&[control_pid]).await;
    assert_eq!(two.echo("s__echo", "b").await, pid);
    assert_eq!(two.close_input().await, Some(0));
    server.wait_for_exit().await;

    let again = editor(&home, "shop", &[]).await;
    assert_eq!(again.tools().await.len(), 3);
    assert_eq!(server.ledger().launches().len(), 2);
    assert_ne!(again.echo("s__echo", "c").await, pid);
    assert_eq!(daemons(&home).len(), 1);
}

#[tokio::test]
async fn the_daemon_exits_when_idle_and_when_its_home_goes() {
    let idle = home(json!({}));
    idle.configure(json!({"daemon": {"idle_exit": 0.2}}));
    editor(&idle, "shop", &[]).await.close_input().await;
    let pid = daemon(&idle, 0).await;
    process::wait_for_exit(&[pid]).await;
    assert!(files(&idle.path().join("daemons"), "sock").is_empty());

    let deleted = home(json!({}));
    editor(&deleted, "shop", &[]).await.close_input().await;
    let pid = daemon(&deleted, 0).await;
    drop(deleted);
    process::wait_for_exit(&[pid]).await;
}

#[tokio::test]
async fn a_dead_daemon_comes_back_unnoticed_and_no_call_runs_twice() {
    for era in Era::ALL {
        let server = Server::stdio(Script::legacy().with_resource("test://doc"));
        let home = home(json!({"s": server.entry()}));
        let (busy, idle) = (home.stdio(options(era)).await, home.stdio(options(era)).await);
        let first = busy.echo("s__echo", "before").await;
        let call = busy.start_call("s__echo", plan("once", [Step::gate("never")]));
        let steps = json!({STEPS_KEY: [Step::gate("later")]});
        let read = busy.start("resources/read", json!({"uri": "test://doc", "_meta": steps}));
        server
            .wait_for("both to arrive", |ledger| {
                ledger.received("tools/call").len() == 2
                    && !ledger.received("resources/read").is_empty()
            })
            .await;
        kill_daemon(&home, 0).await;

        assert_eq!(call.reply().await.failure(), Some("outcome_unknown"), "{era:?}");
        process::wait_for_exit(&[first]).await;
        server.open("later");
        assert!(read.reply().await.result()["contents"].is_array());
        let second = idle.echo("s__echo", "after").await;
        assert_eq!(busy.echo("s__echo", "after too").await, second);
        assert_eq!(server.ledger().received("tools/call").len(), 4);
        daemon(&home, 1).await;
        assert_eq!(daemons(&home).len(), 2);
    }
}

#[tokio::test]
#[cfg_attr(windows, ignore = "nothing may leave a server's job")]
async fn the_daemon_outlives_a_gateway_whose_server_started_it() {
    let server = Server::stdio(Script::legacy());
    let inner = home(json!({"s": server.entry()}));
    let attach = json!({
        "command": env!("CARGO_BIN_EXE_mcpool"),
        "args": ["stdio", "--config", inner.config_file()],
        "env": {"MCPOOL_HOME": inner.path(), "OSV_ENDPOINT": "off"},
    });
    let outer = home(json!({"inner": attach})).serve().await;
    outer.modern().echo("inner__s__echo", "hello").await;
    let pid = daemon(&inner, 0).await;
    outer.stop().await;
    editor(&inner, "shop", &[]).await.echo("s__echo", "hello").await;
    assert_eq!(daemons(&inner), [pid]);
}

#[tokio::test]
async fn subscriptions_outlive_the_daemon() {
    for era in Era::ALL {
        let server = Server::stdio(Script::legacy().with_resource("test://doc"));
        let home = home(json!({"s": server.entry()}));
        let client = home.stdio(options(era)).await;
        let _stream = client.listen(&["test://doc"]).await;
        kill_daemon(&home, 0).await;
        let subscriptions = || server.ledger().received("resources/subscribe").len();
        until("a second subscription", subscriptions, |&count| count == 2).await;
        client.echo("s__echo", "after").await;
        let acknowledged = client.received("notifications/subscriptions/acknowledged").len();
        assert_eq!(acknowledged, usize::from(era == Era::Modern));
    }
}

#[tokio::test]
async fn an_answer_to_a_dead_daemons_question_answers_no_other() {
    let server = Server::stdio(Script::legacy());
    let home = home(json!({"s": server.entry()}));
    let client = home.stdio(options(Era::Legacy).silent()).await;
    let lost = client.start_call("s__ask", plan("lost", [Step::elicit("first?")]));
    client.wait_for_messages("elicitation/create", 1).await;
    kill_daemon(&home, 0).await;
    assert_eq!(lost.reply().await.failure(), Some("outcome_unknown"));

    let call = client.start_call("s__ask", plan("kept", [Step::elicit("second?")]));
    let questions = client.wait_for_messages("elicitation/create", 2).await;
    assert_eq!(
        client.received("notifications/cancelled")[0]["params"]["requestId"],
        questions[0]["id"]
    );
    for (question, action) in questions.iter().zip(["accept", "decline"]) {
        client
            .send(json!({"jsonrpc": "2.0", "id": question["id"], "result": {"action": action}}))
            .await;
    }
    call.reply().await;
    let answers = server.ledger().answers();
    assert_eq!(
        answers.iter().map(|it| it["result"]["action"].clone()).collect::<Vec<_>>(),
        ["decline"]
    );
}

#[tokio::test]
async fn only_the_owner_with_the_token_can_attach() {
    let home = home(json!({}));
    let _editor = editor(&home, "shop", &[]).await;
    let socket = files(&home.path().join("daemons"), "sock").remove(0);
    #[cfg(unix)]
    let mut stranger = {
        use std::os::unix::fs::PermissionsExt;
        let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
        assert_eq!([mode(socket.parent().unwrap()), mode(&socket)], [0o700, 0o600]);
        std::os::unix::net::UnixStream::connect(socket).unwrap()
    };
    #[cfg(windows)]
    let mut stranger = fs::File::options()
        .read(true)
        .write(true)
        .open(fs::read_to_string(socket).unwrap())
        .unwrap();
    let hello = json!({"token": "", "agent": "default", "directory": "/", "variables": {}});
    writeln!(stranger, "{hello}").unwrap();
    let mut answer = String::new();
    std::io::BufRead::read_line(&mut std::io::BufReader::new(stranger), &mut answer).unwrap();
    assert!(answer.starts_with(r#"{"refused""#), "{answer}");

    let address_file = files(&home.path().join("gateways"), "address").remove(0);
    let port = http::Http::new(fs::read_to_string(address_file).unwrap().parse().unwrap());
    for (method, path) in [("POST", "/mcp"), ("GET", "/sse"), ("GET", "/v1/status")] {
        assert_eq!(port.request(method, path).send().await.status, 401, "{path}");
    }
}

#[tokio::test]
async fn a_new_editor_gets_the_config_that_was_just_saved() {
    let server = Server::stdio(Script::legacy());
    let home = home(json!({}));
    let _open = editor(&home, "shop", &[]).await;
    home.configure(config(json!({"s": server.entry()})));
    assert_eq!(editor(&home, "shop", &[]).await.tools().await.len(), 3);
}

#[tokio::test]
async fn a_wrong_config_or_agent_fails_the_command_itself() {
    let home = home(json!({}));
    let output = home.run(&["stdio", "--agent", "nobody"]).await;
    assert!(output.code == Some(2) && output.stderr.contains("nobody"), "{output:?}");
    home.configure("mcp_servers: [");
    let output = home.run(&["stdio"]).await;
    assert!(output.code == Some(2) && output.stderr.contains("invalid YAML"), "{output:?}");
}

#[tokio::test]
async fn a_home_too_deep_for_a_sockets_path_still_has_a_daemon() {
    let home = home(json!({}));
    let deep = home.path().join("deep".repeat(40));
    let _editor = editor(&home, "shop", &[("MCPOOL_HOME", deep.to_str().unwrap())]).await;
    assert_eq!(files(&deep.join("daemons"), "sock").len(), 1);
}

#[tokio::test]
async fn no_daemon_stays_in_process() {
    let server = Server::stdio(Script::legacy());
    let home = home(json!({"s": server.entry()}));
    let client = home.launch(home.command(&["stdio", "--no-daemon"]), options(Era::Modern)).await;
    let pid = client.echo("s__echo", "a").await;
    assert_eq!(client.close_input().await, Some(0));
    assert!(!process::is_alive(pid) && !home.path().join("daemons").exists());
}

#[tokio::test]
async fn tools_and_call_use_the_daemons_servers() {
    let server = Server::stdio(Script::legacy());
    let home = home(json!({"s": server.entry()}));
    let open = editor(&home, "shop", &[]).await;
    open.echo("s__echo", "a").await;
    let run = async |args: &[&str]| {
        let mut command = home.command(args);
        command.current_dir(home.path().join("shop"));
        Home::output(command).await.json()
    };
    assert_eq!(run(&["tools", "--json"]).await.as_array().unwrap().len(), 3);
    run(&["call", "s__echo", "text=b", "--json"]).await;
    assert_eq!((server.ledger().runs("b"), server.ledger().launches().len()), (1, 1));
}

#[tokio::test]
async fn each_editor_has_its_own_copy_of_a_session_server() {
    let server = Server::stdio(Script::legacy());
    let home = home(json!({"s": server.entry_with(json!({"share": "session", "lazy": false}))}));
    let (one, two) = (editor(&home, "shop", &[]).await, editor(&home, "shop", &[]).await);
    assert_ne!(one.echo("s__echo", "a").await, two.echo("s__echo", "b").await);
    assert_eq!(server.ledger().launches().len(), 2);
}

#[tokio::test]
async fn the_daemon_applies_the_rules() {
    let server = Server::stdio(Script::legacy());
    let home = home(json!({}));
    let rules = json!({"policies": [{"name": "no", "tools": ["s__echo"], "action": "deny"}]});
    home.configure(merged(config(json!({"s": server.entry()})), rules));
    let client = editor(&home, "shop", &[]).await;
    assert_eq!(client.call("s__echo", json!({"text": "a"})).await.failure(), Some("denied"));
    assert_eq!(server.ledger().total_runs(), 0);
}

#[tokio::test]
async fn the_log_takes_only_so_many_of_a_servers_lines_and_is_rotated_while_the_daemon_runs() {
    let [noisy, quiet] = [(); 2].map(|()| Server::stdio(Script::legacy()));
    let home = home(json!({"noisy": noisy.entry(), "quiet": quiet.entry()}));
    let (editor, path) = (editor(&home, "shop", &[]).await, home.path().join("daemon.log"));
    let print = async |tool, line: &str, times| {
        editor.call(tool, plan("print", vec![Step::Emit(line.to_owned()); times])).await;
    };
    let wait_for = async |line| {
        let read = || fs::read_to_string(&path).unwrap();
        until(line, || read().contains(line), |is_there| *is_there).await;
        read()
    };
    print("noisy__echo", "some junk", 500).await;
    print("quiet__echo", "a remark", 1).await;
    let log = wait_for("a remark").await;
    // The flood may span two of the limit's windows.
    assert!(log.matches("some junk").count() <= 200 && log.contains("left out"), "{log}");

    fs::OpenOptions::new()
        .append(true)
        .open(&path)
        .unwrap()
        .write_all(&vec![b'\n'; 4 << 20])
        .unwrap();
    print("quiet__echo", "the last word", 1).await;
    assert!(wait_for("the last word").await.len() < 10_000);
    assert!(fs::read_to_string(path.with_extension("log.1")).unwrap().contains("a remark"));
}

#[tokio::test]
async fn a_server_added_through_the_admin_api_reaches_an_attached_editor() {
    let (home, server) = (home(json!({})), Server::stdio(Script::legacy()));
    let client = editor(&home, "project", &[]).await;
    let link = home.run(&["dashboard", "--json"]).await.json();
    let address = link["url"].as_str().unwrap().split('/').nth(2).unwrap().parse().unwrap();
    let request = mcpool_testkit::http::Http::new(address)
        .request("PUT", "/v1/config/agents/default/mcp-servers/s");
    let request =
        request.bearer(mcpool_testkit::ADMIN_TOKEN).json(json!({"entry": server.entry()}));
    assert_eq!(request.send().await.status, 201);
    client.echo("s__echo", "new").await;
}
