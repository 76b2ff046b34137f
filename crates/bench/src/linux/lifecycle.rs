//! How fast mcpool replaces a killed server, starts from its cache, and searches.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::Options;
use super::client::{Client, INITIALIZE};
use super::echo::{Era, Tool, Transport};
use super::process::{Cores, until_ok};
use super::proxy::{self, Kind, echo_args};
use super::report::{LifecycleRow, median};

const RESTART_ALLOWANCE_MS: f64 = 50.0;
const LAZY_TARGET_MS: f64 = 100.0;
const LAZY_SERVERS: usize = 200;
const TOOLS_PER_SERVER: usize = 25;
const SEARCH_TARGET_MS: f64 = 2.0;
const SEARCHED_TOOLS: usize = 10_000;
const SEARCHES_PER_ROUND: usize = 100;
/// The worst case: each of its words is in every tool.
pub const QUERY: &str = "return the given text with a realistic size limit";

/// From `SIGKILL` to the first call that is served, by a new gateway in each round.
pub async fn restart(options: &Options, cores: Cores) -> Result<LifecycleRow> {
    let name = Kind::Mcpool.exposed_name(Tool::Echo);
    let (mut start_ups, mut outages) = (Vec::new(), Vec::new());
    for _ in 0..options.rounds {
        start_ups.push(millis(start_up(cores)?));

        let home = TempDir::new()?;
        let ledger = home.path().join("ledger");
        let servers = json!({"bench": entry(Tool::ALL.len(), &ledger, cores)?});
        let gateway = proxy::mcpool(&servers, home.path(), options, cores).await?;
        let mut client = Client::connect(gateway.port, Kind::Mcpool.path(), Era::Modern, 0).await?;
        until_ok(async || client.call(&name, Tool::Echo).await).await?;

        let before = started(&ledger)?;
        let start = Instant::now();
        kill(*before.last().context("the server left no id")?, Signal::SIGKILL)?;
        until_ok(async || client.call(&name, Tool::Echo).await).await?;
        outages.push(millis(start.elapsed()));
        ensure!(started(&ledger)?.len() == before.len() + 1, "expected exactly one new server");
    }
    let (start_up, outage) = (median(&start_ups), median(&outages));
    Ok(LifecycleRow {
        name: "restart",
        figure: "A killed stdio server serves again",
        measured: format!("{outage:.1} ms"),
        target: format!("its start-up ({start_up:.1} ms) + {RESTART_ALLOWANCE_MS} ms"),
        met: outage <= start_up + RESTART_ALLOWANCE_MS,
    })
}

/// From launch to the whole list, over a cache that earlier runs filled.
pub async fn lazy(options: &Options, cores: Cores) -> Result<LifecycleRow> {
    let home = TempDir::new()?;
    let ledger = home.path().join("ledger");
    let mut entry = entry(TOOLS_PER_SERVER, &ledger, cores)?;
    entry["lazy"] = json!(true);
    let servers = Value::from_iter((0..LAZY_SERVERS).map(|number| {
        // No two are configured alike, so none can share a process or a cached catalog.
        entry["env"] = json!({"NUMBER": number.to_string()});
        (format!("server{number}"), entry.clone())
    }));
    let launch_and_list = async || {
        let start = Instant::now();
        let gateway = proxy::mcpool(&servers, home.path(), options, cores).await?;
        let mut client = Client::connect(gateway.port, Kind::Mcpool.path(), Era::Modern, 0).await?;
        let (asked, took) = until_ok(async || {
            Ok((start.elapsed(), client.list(LAZY_SERVERS * TOOLS_PER_SERVER).await?))
        })
        .await
        .with_context(|| gateway.log())?;
        // Time for a late child to show itself in the ledger.
        tokio::time::sleep(Duration::from_millis(300)).await;
        anyhow::Ok(millis(asked + took))
    };

    // On a busy machine the first run may stop before it has saved every list.
    launch_and_list().await?;
    launch_and_list().await?;
    let filled = started(&ledger)?.len();
    let mut times = Vec::new();
    for _ in 0..options.rounds {
        times.push(launch_and_list().await?);
    }
    let (time, children) = (median(&times), started(&ledger)?.len() - filled);
    Ok(LifecycleRow {
        name: "lazy",
        figure: "200 lazy servers list 5,000 tools, from launch",
        measured: format!("{time:.1} ms, {children} children"),
        target: format!("{LAZY_TARGET_MS} ms, 0 children"),
        met: time <= LAZY_TARGET_MS && children == 0,
    })
}

/// One `search_tools` call over HTTP, once the index is built.
pub async fn search(options: &Options, cores: Cores) -> Result<LifecycleRow> {
    let home = TempDir::new()?;
    let entry = entry(SEARCHED_TOOLS, &home.path().join("ledger"), cores)?;
    let config = json!({"expose": "search", "mcpServers": {"bench": entry}});
    let gateway = proxy::mcpool_with(&config, home.path(), options, cores).await?;
    let mut client = Client::connect(gateway.port, Kind::Mcpool.path(), Era::Modern, 0).await?;
    until_ok(async || client.search(QUERY).await).await.with_context(|| gateway.log())?;
    let mut times = Vec::new();
    for _ in 0..usize::from(options.rounds) * SEARCHES_PER_ROUND {
        times.push(millis(client.search(QUERY).await?));
    }
    let time = median(&times);
    Ok(LifecycleRow {
        name: "search",
        figure: "A search that matches all of 10,000 tools, over HTTP",
        measured: format!("{time:.2} ms"),
        target: format!("{SEARCH_TARGET_MS} ms"),
        met: time <= SEARCH_TARGET_MS,
    })
}

fn entry(tools: usize, ledger: &Path, cores: Cores) -> Result<Value> {
    let mut args = echo_args(Transport::Stdio, tools, cores);
    args.push(format!("--ledger={}", ledger.display()));
    Ok(json!({"command": std::env::current_exe()?, "args": args}))
}

/// The servers that have started so far.
fn started(ledger: &Path) -> Result<Vec<Pid>> {
    std::fs::read_to_string(ledger)?.lines().map(|id| Ok(Pid::from_raw(id.parse()?))).collect()
}

/// From launch to the server's first reply, with no proxy.
fn start_up(cores: Cores) -> Result<Duration> {
    let start = Instant::now();
    let mut child = Command::new(std::env::current_exe()?)
        .args(echo_args(Transport::Stdio, Tool::ALL.len(), cores))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    let (mut input, output) = child.stdin.take().zip(child.stdout.take()).context("no pipes")?;
    writeln!(
        input,
        r#"{{"jsonrpc":"2.0","id":1,"method":"initialize","params":{{{INITIALIZE}}}}}"#
    )?;
    let read = BufReader::new(output).read_line(&mut String::new())?;
    let took = start.elapsed();
    drop(input);
    ensure!(child.wait()?.success() && read > 0, "the echo server did not answer");
    Ok(took)
}

fn millis(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}
