//! What a key, 20 rules and the audit trail cost, beside the bare relay.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::Options;
use super::client::Client;
use super::comparison::{Comparison, LoadedGateway, Round, run_rounds};
use super::echo::{Era, Transport};
use super::process::{Cores, until_ok};
use super::proxy::{self, ProxyKind};
use super::report::{GatewayRow, Target};
use super::workload::Load;

pub const WORKLOADS: [(&str, Era); 2] =
    [("policy-legacy", Era::Legacy), ("policy-modern", Era::Modern)];
/// The least throughput with rules, as a share of the throughput without.
const TARGET: f64 = 0.75;
/// Longer than audit records wait for their batch, so that a round pays for writing its own.
const SETTLE: Duration = Duration::from_millis(300);

/// The 20 rules. The five that read arguments apply to the called tool, and none of their
/// conditions holds. They use a macro, a regular expression and the caller.
fn rules() -> Vec<Value> {
    let conditions = [
        "has(args.force) && args.force",
        "size(args.text) > 4096 || size(args) > 16",
        "['DROP TABLE', 'TRUNCATE'].exists(word, args.text.contains(word))",
        r"args.text.matches(r'\bsk-[A-Za-z0-9]{20,}')",
        "args.text.startsWith('/etc/') && principal.user != 'root'",
    ];
    let reading =
        conditions.map(|when| json!({"tools": "bench__*", "when": when, "action": "deny"}));
    let others = (0..13).map(|number| {
        let tools = [format!("bench__admin{number}_*"), format!("*__delete_{number}")];
        json!({"tools": tools, "action": if number % 2 == 0 { "deny" } else { "ask" }})
    });
    let list = [json!({"tools": "bench__*", "action": "allow"}), json!({"default": "deny"})];
    reading.into_iter().chain(others).chain(list).collect()
}

/// Compares a gateway that has a key, rules and audit with a bare gateway. The server uses stdio,
/// which is the cheapest to relay to, so the rules weigh most.
pub async fn measure(
    name: &'static str,
    era: Era,
    options: &Options,
    cores: Cores,
) -> Result<[GatewayRow; 2]> {
    let mut bare = start(false, era, options, cores).await?;
    let mut with_rules = start(true, era, options, cores).await?;
    eprintln!("{name}: mcpool with rules is process {}", with_rules.gateway.pid());
    let rounds = run_rounds(&mut bare, &mut with_rules, options).await?;
    let trail =
        |event| run(options, with_rules.home.path(), &["audit", "--limit", "1", "--event", event]);
    ensure!(trail("call")?["records"][0]["rule"] == "#19", "the rules were not applied");
    ensure!(trail("gap")?["records"] == json!([]), "audit records were lost");

    let row = |figure, time: fn(&Round) -> Duration| {
        let Comparison { baseline, subject, ratio } =
            Comparison::of(&rounds, |round| round.calls / time(round).as_secs_f64());
        GatewayRow {
            name,
            figure,
            measured: format!("{subject:.0} beside {baseline:.0} bare: {:.0}%", ratio * 100.0),
            target: Some(Target::new(format!("at least {:.0}%", TARGET * 100.0), ratio >= TARGET)),
        }
    };
    Ok([
        row("Calls per second with a key, 20 rules and audit", |round| round.wall_time),
        row("The same, per second of the gateway's CPU", |round| round.cpu_time),
    ])
}

/// Runs an mcpool command with `--json`, and gives its output.
fn run(options: &Options, home: &Path, args: &[&str]) -> Result<Value> {
    let mut command = Command::new(&options.mcpool);
    let output = command
        .args(args)
        .arg("--json")
        .env("MCPOOL_HOME", home)
        .env_remove("MCPOOL_STORE")
        .output()?;
    ensure!(
        output.status.success(),
        "mcpool {args:?}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(serde_json::from_slice(&output.stdout)?)
}

async fn start(
    has_rules: bool,
    era: Era,
    options: &Options,
    cores: Cores,
) -> Result<LoadedGateway> {
    let (home, load) = (TempDir::new()?, Load::Calls);
    let mut config = json!({"mcpServers": {"bench": {
        "command": std::env::current_exe()?,
        "args": proxy::echo_args(Transport::Stdio, load.tools(), cores),
        "protocol": if era == Era::Legacy { "legacy" } else { "modern" },
    }}});
    let mut key = Value::Null;
    if has_rules {
        (config["policies"], config["audit"]) = (rules().into(), true.into());
        key = run(options, home.path(), &["keys", "create", "--user", "bench"])?["token"].take();
    }
    let gateway = proxy::mcpool_with_config(&config, home.path(), options, cores).await?;
    let connect = async |number| {
        Client::connect_with(gateway.port, ProxyKind::Mcpool.path(), era, number, key.as_str())
            .await
    };
    until_ok(async || connect(0).await?.list(load.tools()).await)
        .await
        .with_context(|| gateway.log())?;
    let mut clients = Vec::new();
    for number in 0..load.clients() {
        clients.push(connect(number).await?);
    }
    LoadedGateway::warm_up(gateway, home, clients, SETTLE).await
}
