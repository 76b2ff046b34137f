//! mcpool as process 1 of a container.

#![cfg(target_os = "linux")]

use std::process::Command;

use mcpool_testkit::Home;
use serde_json::json;

const AS_PROCESS_1: [&str; 4] = ["--map-root-user", "--pid", "--kill-child", "--mount-proc"];

#[tokio::test]
async fn process_1_reaps_orphans_and_passes_on_signals_and_the_exit_code() {
    let allowed = Command::new("unshare").args(AS_PROCESS_1).arg("true").output();
    if !allowed.is_ok_and(|output| output.status.success()) {
        return eprintln!("skipped: this machine allows no process namespace");
    }
    // A zombie keeps its entry in /proc, so the signal is sent only once the orphan is reaped.
    let script =
        "read p < orphan; while [ -e /proc/$p ]; do sleep 0.05; done; kill -TERM 1; exec cat";
    let script = format!("cd; sh -c 'sleep 0.1 & echo $! > orphan'; {script} > /dev/null");
    let server = json!({"command": "sh", "args": ["-c", script], "protocol": "legacy"});
    let home = Home::new("unshare", json!({"mcp_servers": {"s": server}}));
    let arguments = [&AS_PROCESS_1[..], &[env!("CARGO_BIN_EXE_mcpool"), "tools"]].concat();
    let output = home.run(&arguments).await;
    assert!(output.code == Some(1) && output.stderr.contains("interrupted"), "{output:?}");
}
