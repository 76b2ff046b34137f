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
use super::proxy::{self, ProxyKind, echo_args};
use super::report::{GatewayRow, Target, median};

const RESTART_ALLOWANCE_MS: f64 = 50.0;
const LAZY_TARGET_MS: f64 = 100.0;
const LAZY_SERVERS: usize = 200;
const TOOLS_PER_SERVER: usize = 25;
const SEARCH_TARGET_MS: f64 = 2.0;
const SEARCHED_TOOLS: usize = 10_000;
const SEARCHES_PER_ROUND: usize = 100;
/// The slowest kind of search: each word of this query is in every tool.
pub const QUERY: &str = "return the given text with a realistic size limit";

/// Measures the time from a server's `SIGKILL` to the next call that succeeds. Each round has a new
/// gateway.
pub async fn restart(options: &Options, cores: Cores) -> Result<GatewayRow> {
    let name = ProxyKind::Mcpool.exposed_name(Tool::Echo);
    let (mut start_ups, mut outages) = (Vec::new(), Vec::new());
    for _ in 0..options.rounds {
        start_ups.push(millis(start_up(cores)?));

        let home = TempDir::new()?;
        let pid_file = home.path().join("pids");
        let servers = json!({"bench": entry(Tool::ALL.len(), &pid_file, cores)?});
        let gateway = proxy::mcpool(&servers, home.path(), options, cores).await?;
        let mut client =
            Client::connect(gateway.port, ProxyKind::Mcpool.path(), Era::Modern, 0).await?;
        until_ok(async || client.call(&name, Tool::Echo).await).await?;

        let before = started_pids(&pid_file)?;
        let start = Instant::now();
        kill(*before.last().context("the server left no id")?, Signal::SIGKILL)?;
        until_ok(async || client.call(&name, Tool::Echo).await).await?;
        outages.push(millis(start.elapsed()));
        ensure!(
            started_pids(&pid_file)?.len() == before.len() + 1,
            "expected exactly one new server"
        );
    }
    let (start_up, outage) = (median(&start_ups), median(&outages));
    Ok(GatewayRow {
        name: "restart",
        figure: "A killed stdio server serves again",
        measured: format!("{outage:.1} ms"),
        target: Some(Target::new(
            format!("its start-up ({start_up:.1} ms) + {RESTART_ALLOWANCE_MS} ms"),
            outage <= start_up + RESTART_ALLOWANCE_MS,
        )),
    })
}

/// Measures the time from the gateway's launch to the whole tool list, with a warm catalog cache.
pub async fn lazy(options: &Options, cores: Cores) -> Result<GatewayRow> {
    let home = TempDir::new()?;
    let pid_file = home.path().join("pids");
    let mut entry = entry(TOOLS_PER_SERVER, &pid_file, cores)?;
    entry["lazy"] = json!(true);
    let servers = Value::from_iter((0..LAZY_SERVERS).map(|number| {
        // No two servers are configured alike, so none can share a process or a cached catalog.
        entry["env"] = json!({"NUMBER": number.to_string()});
        (format!("server{number}"), entry.clone())
    }));
    let launch_and_list = async || {
        let start = Instant::now();
        let gateway = proxy::mcpool(&servers, home.path(), options, cores).await?;
        let mut client =
            Client::connect(gateway.port, ProxyKind::Mcpool.path(), Era::Modern, 0).await?;
        let (asked, took) = until_ok(async || {
            Ok((start.elapsed(), client.list(LAZY_SERVERS * TOOLS_PER_SERVER).await?))
        })
        .await
        .with_context(|| gateway.log())?;
        // A child that starts late gets time to write its process id.
        tokio::time::sleep(Duration::from_millis(300)).await;
        anyhow::Ok(millis(asked + took))
    };

    // On a busy machine the first run may stop before it has saved every list.
    launch_and_list().await?;
    launch_and_list().await?;
    let filled = started_pids(&pid_file)?.len();
    let mut times = Vec::new();
    for _ in 0..options.rounds {
        times.push(launch_and_list().await?);
    }
    let (time, children) = (median(&times), started_pids(&pid_file)?.len() - filled);
    Ok(GatewayRow {
        name: "lazy",
        figure: "200 lazy servers list 5,000 tools, from launch",
        measured: format!("{time:.1} ms, {children} children"),
        target: Some(Target::new(
            format!("{LAZY_TARGET_MS} ms, 0 children"),
            time <= LAZY_TARGET_MS && children == 0,
        )),
    })
}

/// Measures one `search_tools` call over HTTP, once the index is built.
pub async fn search(options: &Options, cores: Cores) -> Result<GatewayRow> {
    let home = TempDir::new()?;
    let entry = entry(SEARCHED_TOOLS, &home.path().join("pids"), cores)?;
    let config = json!({"expose": "search", "mcpServers": {"bench": entry}});
    let gateway = proxy::mcpool_with_config(&config, home.path(), options, cores).await?;
    let mut client =
        Client::connect(gateway.port, ProxyKind::Mcpool.path(), Era::Modern, 0).await?;
    until_ok(async || client.search(QUERY).await).await.with_context(|| gateway.log())?;
    let mut times = Vec::new();
    for _ in 0..usize::from(options.rounds) * SEARCHES_PER_ROUND {
        times.push(millis(client.search(QUERY).await?));
    }
    let time = median(&times);
    Ok(GatewayRow {
        name: "search",
        figure: "A search that matches all of 10,000 tools, over HTTP",
        measured: format!("{time:.2} ms"),
        target: Some(Target::new(format!("{SEARCH_TARGET_MS} ms"), time <= SEARCH_TARGET_MS)),
    })
}

/// The config entry of an echo server that adds its process id to `pid_file` when it starts.
fn entry(tools: usize, pid_file: &Path, cores: Cores) -> Result<Value> {
    let mut args = echo_args(Transport::Stdio, tools, cores);
    args.push(format!("--pid-file={}", pid_file.display()));
    Ok(json!({"command": std::env::current_exe()?, "args": args}))
}

/// The process ids of the servers that have started so far.
fn started_pids(pid_file: &Path) -> Result<Vec<Pid>> {
    std::fs::read_to_string(pid_file)?.lines().map(|id| Ok(Pid::from_raw(id.parse()?))).collect()
}

/// Measures the time from the echo server's launch to its first reply, with no proxy.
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
