//! What a key, 20 rules and the audit trail cost, beside the bare relay.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::task::JoinSet;

use super::Options;
use super::client::Client;
use super::echo::{Era, Tool, Transport};
use super::process::{Cores, PATIENCE, Service, until_ok};
use super::proxy::{self, Kind};
use super::report::{LifecycleRow, median};
use super::workload::Load;

pub const WORKLOADS: [(&str, Era); 2] =
    [("policy-legacy", Era::Legacy), ("policy-modern", Era::Modern)];
const TARGET: f64 = 0.75;
const WARM_UP: Duration = Duration::from_millis(250);
/// Longer than records wait for their batch, so that a round pays for all of its own.
const SETTLE: Duration = Duration::from_millis(300);

/// The five that read arguments are all about the tool that is called, and none of them holds.
fn rules() -> Vec<Value> {
    let conditions = [
        "has(args.force) && args.force",
        "size(args.text) > 4096",
        "args.text.contains('DROP TABLE')",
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

struct Side {
    gateway: Service,
    clients: Vec<Client>,
    home: TempDir,
}

/// Calls in a second of the clock, and in a second of the gateway's CPU.
struct Rates([f64; 2]);

/// A stdio server is the cheapest to relay to, so the rules weigh most there.
pub async fn measure(
    name: &'static str,
    era: Era,
    options: &Options,
    cores: Cores,
) -> Result<Vec<LifecycleRow>> {
    let mut sides = [
        Side::start(false, era, options, cores).await?,
        Side::start(true, era, options, cores).await?,
    ];
    eprintln!("{name}: mcpool with rules is process {}", sides[1].gateway.pid());
    let mut rounds = [Vec::new(), Vec::new()];
    for round in 0..usize::from(options.rounds) {
        for side in [round % 2, 1 - round % 2] {
            rounds[side].push(sides[side].drive(options.duration).await?);
        }
    }
    let trail =
        |event| run(options, sides[1].home.path(), &["audit", "--limit", "1", "--event", event]);
    ensure!(trail("call")?["records"][0]["rule"] == "#19", "the rules were not applied");
    ensure!(trail("gap")?["records"] == json!([]), "audit records were lost");

    let figures = [
        "Calls per second with a key, 20 rules and audit",
        "The same, per second of the gateway's CPU",
    ];
    let rows = figures.into_iter().enumerate().map(|(at, figure)| {
        let [bare, gated] = rounds
            .each_ref()
            .map(|rounds| Vec::from_iter(rounds.iter().map(|it: &Rates| it.0[at])));
        // Within a round both met the same noise, so the ratio is taken there.
        let share =
            median(&Vec::from_iter(gated.iter().zip(&bare).map(|(gated, bare)| gated / bare)));
        LifecycleRow {
            name,
            figure,
            measured: format!(
                "{:.0} beside {:.0} bare: {:.0}%",
                median(&gated),
                median(&bare),
                share * 100.0
            ),
            target: format!("at least {:.0}%", TARGET * 100.0),
            met: share >= TARGET,
        }
    });
    Ok(rows.collect())
}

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

impl Side {
    async fn start(is_gated: bool, era: Era, options: &Options, cores: Cores) -> Result<Self> {
        let (home, load) = (TempDir::new()?, Load::Calls);
        let mut config = json!({"mcpServers": {"bench": {
            "command": std::env::current_exe()?,
            "args": proxy::echo_args(Transport::Stdio, load.tools(), cores),
            "protocol": if era == Era::Legacy { "legacy" } else { "modern" },
        }}});
        let mut key = Value::Null;
        if is_gated {
            (config["policies"], config["audit"]) = (rules().into(), true.into());
            key =
                run(options, home.path(), &["keys", "create", "--user", "bench"])?["token"].take();
        }
        let gateway = proxy::mcpool_with(&config, home.path(), options, cores).await?;
        let connect = async |number| {
            Client::connect_with(gateway.port, Kind::Mcpool.path(), era, number, key.as_str()).await
        };
        until_ok(async || connect(0).await?.list(load.tools()).await)
            .await
            .with_context(|| gateway.log())?;
        let mut clients = Vec::new();
        for number in 0..load.clients() {
            clients.push(connect(number).await?);
        }
        let mut side = Self { gateway, clients, home };
        side.drive(WARM_UP).await?;
        Ok(side)
    }

    async fn drive(&mut self, duration: Duration) -> Result<Rates> {
        let (start, cpu_before, mut tasks) =
            (Instant::now(), self.gateway.cpu_time()?, JoinSet::new());
        for mut client in self.clients.drain(..) {
            tasks.spawn(async move {
                let (name, mut calls) = (Kind::Mcpool.exposed_name(Tool::Echo), 0.0);
                while calls == 0.0 || start.elapsed() < duration {
                    client.call(&name, Tool::Echo).await?;
                    calls += 1.0;
                }
                anyhow::Ok((client, calls))
            });
        }
        let finished = tokio::time::timeout(duration + PATIENCE, tasks.join_all()).await;
        let (took, mut calls) = (start.elapsed(), 0.0);
        for outcome in finished.context("a request was never answered")? {
            let (client, own) = outcome.with_context(|| self.gateway.log())?;
            self.clients.push(client);
            calls += own;
        }
        tokio::time::sleep(SETTLE).await;
        Ok(Rates(
            [took, self.gateway.cpu_time()? - cpu_before].map(|time| calls / time.as_secs_f64()),
        ))
    }
}
