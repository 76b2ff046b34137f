//! `mcpool doctor`.

use mcpool_testkit::{Quirk, Script, Server, Transport};
use serde_json::{Value, json};

use crate::home;

fn named<'a>(report: &'a Value, name: &str) -> &'a Value {
    report["servers"].as_array().unwrap().iter().find(|server| server["name"] == name).unwrap()
}

fn kinds(findings: &Value) -> Vec<&str> {
    findings.as_array().unwrap().iter().map(|finding| finding["kind"].as_str().unwrap()).collect()
}

#[tokio::test]
async fn each_fault_is_named_with_its_fix() {
    let fine = Server::stdio(Script::modern());
    let noisy = Server::stdio(Script::legacy().with(Quirk::Banner));
    let crashing = Server::stdio(Script::legacy().with(Quirk::ExitsAtStart));
    let locked = Server::http(Script::legacy().with(Quirk::Refuses(401)));
    let page = Server::http(Script::legacy().with(Quirk::WebPage));
    let old = Server::new(Transport::Sse, Script::legacy());
    let circular = json!({"name": "loop", "inputSchema": {"type": "object", "$ref": "#"}});
    let unfit = Server::stdio(Script::legacy().with_tool(circular));
    let home = home(json!({"mcp_servers": {
        "fine": fine.entry(),
        "off": fine.entry_with(json!({"enabled": false})),
        "missing": {"command": "no-such-program-anywhere"},
        "unset": fine.entry_with(json!({"env": {"KEY": "${NEVER_SET_ANYWHERE}"}})),
        "noisy": noisy.entry(),
        "crashing": crashing.entry(),
        "locked": locked.entry(),
        "page": page.entry(),
        "old": {"url": old.url(), "transport": "http"},
        "unfit": unfit.entry(),
    }}));

    let output = home.run(&["doctor", "--json", "--slow", "3600"]).await;
    assert_eq!(output.code, Some(1), "{output:?}");
    let report: Value = serde_json::from_str(&output.stdout).unwrap();
    for (name, kind, words) in [
        ("missing", "process", "install it"),
        ("unset", "config", "NEVER_SET_ANYWHERE"),
        ("noisy", "junk_on_stdout", "stderr"),
        ("crashing", "process", "mcpool logs crashing"),
        ("locked", "login", "mcpool login locked"),
        ("page", "unreachable", "not an MCP endpoint"),
        ("old", "transport", "Remove `transport`"),
        ("unfit", "schema", "unfit__loop"),
    ] {
        let findings = &named(&report, name)["findings"];
        assert_eq!(kinds(findings), [kind], "{name}: {findings}");
        assert!(findings.to_string().contains(words), "{name}: {findings}");
    }
    assert_eq!(named(&report, "fine")["findings"], json!([]));
    assert_eq!(named(&report, "off")["findings"], json!([]));
    assert!(named(&report, "fine")["estimated_tokens"].as_u64().unwrap() > 20);
}

#[tokio::test]
async fn a_lazy_server_is_tried_even_when_its_tools_are_cached() {
    let server = Server::stdio(Script::legacy());
    let home = home(json!({"mcp_servers": {"s": server.entry_with(json!({"lazy": true}))}}));
    assert_eq!(home.run(&["doctor"]).await.code, Some(0));
    server.rewrite(|script| script.quirks.push(Quirk::ExitsAtStart));
    let output = home.run(&["doctor"]).await;
    assert_eq!(output.code, Some(1), "{output:?}");
    assert!(output.stdout.starts_with("FAIL  s"), "{output:?}");
}

#[tokio::test]
async fn a_slow_start_and_too_many_tools_only_warn() {
    let server = Server::stdio(Script::modern().offering((0..130).map(|n| format!("tool{n}"))));
    let home = home(json!({"mcp_servers": {"s": server.entry()}}));
    let report = home.run(&["doctor", "--json", "--slow", "0"]).await.json();
    assert_eq!(kinds(&named(&report, "s")["findings"]), ["slow_start"]);
    assert!(kinds(&report["findings"]).contains(&"too_many_tools"), "{report}");
}

#[tokio::test]
async fn a_url_without_its_path_is_told_the_path() {
    let remote = home(json!({})).serve().await;
    let home = home(json!({"mcp_servers": {"s": {"url": format!("http://{}", remote.address())}}}));
    let output = home.run(&["doctor", "--json"]).await;
    assert_eq!(output.code, Some(1), "{output:?}");
    let report: Value = serde_json::from_str(&output.stdout).unwrap();
    let findings = &named(&report, "s")["findings"];
    assert_eq!(kinds(findings), ["url"]);
    assert!(findings[0]["mend"].as_str().unwrap().contains("ends in /mcp"), "{findings}");
}

#[tokio::test]
async fn a_store_that_would_stop_a_gateway_is_an_error() {
    let home = home(json!({}));
    std::fs::write(home.path().join("store.db"), "junk ".repeat(1000)).unwrap();
    let output = home.run(&["doctor", "--json"]).await;
    let report: Value = serde_json::from_str(&output.stdout).unwrap();
    assert_eq!((output.code, kinds(&report["findings"])), (Some(1), vec!["store"]));
}

#[tokio::test]
async fn a_misspelt_tool_in_a_rule_is_a_warning_and_a_hidden_one_is_none() {
    let server = Server::stdio(Script::legacy());
    let rule = json!({"name": "never", "tools": ["s__echo", "s__ecko"], "action": "deny"});
    let home = home(json!({"mcp_servers": {"s": server.entry()}, "policies": [rule]}));
    let report = home.run(&["doctor", "--json"]).await.json();
    assert_eq!(kinds(&report["findings"]), ["rule"]);
    let expected = "`s__ecko` in the rule `never` matches no tool";
    assert!(report["findings"][0]["problem"].as_str().unwrap().starts_with(expected), "{report}");
    let tested = home.run(&["policy", "test", "s__echo"]).await;
    assert!(tested.stderr.contains(expected), "{tested:?}");
}

#[tokio::test]
async fn a_missing_config_is_a_warning() {
    let home = home(json!({}));
    let report = async |command: &[&str]| -> Value {
        let output = tokio::process::Command::from(home.bare_command(command)).output().await;
        serde_json::from_slice(&output.unwrap().stdout).unwrap()
    };
    assert_eq!(kinds(&report(&["doctor", "--json"]).await["findings"]), ["no_config"]);
    let checked = report(&["config", "check", "--json"]).await;
    assert!(checked["warnings"][0].as_str().unwrap().starts_with("There is no config at"));
}

#[cfg(unix)]
#[tokio::test]
async fn a_config_from_a_pipe_is_read_once() {
    use std::io::Write;

    let server = Server::stdio(Script::legacy());
    let rule = json!({"tools": ["s__ecko"], "action": "deny"});
    let config = json!({"mcp_servers": {"s": server.entry()}, "policies": [rule]});
    let home = home(json!({}));
    let run = async |args: &[&str]| -> Value {
        let (reader, mut writer) = std::io::pipe().unwrap();
        writer.write_all(config.to_string().as_bytes()).unwrap();
        drop(writer);
        let mut command = tokio::process::Command::from(home.bare_command(args));
        let output = command.args(["--json", "--config", "/dev/stdin"]).stdin(reader).output();
        serde_json::from_slice(&output.await.unwrap().stdout).unwrap()
    };
    assert_eq!(kinds(&run(&["doctor"]).await["findings"]), ["rule"]);
    let result = run(&["call", "--no-daemon", "s__echo", "text=hello"]).await;
    assert_eq!(result["content"][0]["text"], "hello");
}
