//! What one more editor costs, once the daemon is warm.

use std::io::{BufRead, BufReader, Lines, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::Options;
use super::client::INITIALIZE;
use super::echo::Transport;
use super::process::{Cores, Memory};
use super::proxy::echo_args;
use super::report::{GatewayRow, Target, median, median_memory};

const LIST_TARGET_MS: f64 = 20.0;
const SERVERS: usize = 3;
const TOOLS_PER_SERVER: usize = 25;

/// An `mcpool stdio` that is attached to the daemon. It ends on drop, and the daemon ends with its
/// last client.
struct Editor(Child, Lines<BufReader<ChildStdout>>);

impl Editor {
    /// Makes one call after another for `duration`.
    fn median_call_micros(&mut self, duration: Duration) -> Result<f64> {
        let (input, end, mut latencies) =
            (self.0.stdin.as_mut().context("no pipe")?, Instant::now() + duration, Vec::new());
        while latencies.is_empty() || Instant::now() < end {
            let (id, params) =
                (latencies.len() + 3, json!({"name": "s0__echo", "arguments": {"text": "hello"}}));
            let request =
                json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params})
                    .to_string()
                    + "\n";
            let start = Instant::now();
            input.write_all(request.as_bytes())?;
            let reply = self
                .1
                .find(|line| line.as_ref().is_ok_and(|line| !line.contains("\"method\"")))
                .context("no reply")??;
            latencies.push(start.elapsed().as_secs_f64() * 1e6);
            let reply: Value = serde_json::from_str(&reply)?;
            ensure!(
                reply["id"] == id && reply["result"]["content"][0]["text"] == "hello",
                "unexpected reply: {reply}"
            );
        }
        Ok(median(&latencies))
    }
}

impl Drop for Editor {
    fn drop(&mut self) {
        drop(self.0.stdin.take());
        let _ = self.0.wait();
    }
}

pub fn measure(options: &Options, cores: Cores) -> Result<[GatewayRow; 3]> {
    let home = TempDir::new()?;
    let args = echo_args(Transport::Stdio, TOOLS_PER_SERVER, cores);
    let entry = json!({"command": std::env::current_exe()?, "args": args});
    let servers =
        Value::from_iter((0..SERVERS).map(|number| (format!("s{number}"), entry.clone())));
    let config = json!({"mcp_servers": servers, "daemon": {"idle_exit": 0}});
    std::fs::write(home.path().join("config.yaml"), config.to_string())?;

    let (mut first, _) = launch_and_list(options, home.path())?;
    let latency = first.median_call_micros(options.duration * options.rounds.into())?;
    let (mut times, mut memory) = (Vec::new(), Vec::new());
    for _ in 0..options.rounds {
        let (editor, millis) = launch_and_list(options, home.path())?;
        times.push(millis);
        memory.push(Memory::of(editor.0.id())?);
    }
    let time = median(&times);
    Ok([
        GatewayRow {
            name: "attach",
            figure: "`mcpool stdio` lists 75 tools from a warm daemon, from launch",
            measured: format!("{time:.1} ms"),
            target: Some(Target::new(format!("{LIST_TARGET_MS} ms"), time <= LIST_TARGET_MS)),
        },
        GatewayRow {
            name: "attach",
            figure: "Its resident memory",
            measured: median_memory(&memory).to_string(),
            target: None,
        },
        GatewayRow {
            name: "attach",
            figure: "Median latency of a small call through it and the daemon",
            measured: format!("{latency:.0} µs"),
            target: None,
        },
    ])
}

/// Launches an editor, and gives the milliseconds until it has the whole tool list.
fn launch_and_list(options: &Options, home: &Path) -> Result<(Editor, f64)> {
    let start = Instant::now();
    let mut command = Command::new(&options.mcpool);
    command.arg("stdio").env("MCPOOL_HOME", home).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = command.spawn()?;
    let lines = BufReader::new(child.stdout.take().context("no pipe")?).lines();
    let mut editor = Editor(child, lines);
    let (input, lines) = (editor.0.stdin.as_mut().context("no pipe")?, &mut editor.1);
    let initialize =
        format!(r#"{{"jsonrpc":"2.0","id":1,"method":"initialize","params":{{{INITIALIZE}}}}}"#);
    input.write_all((initialize + "\n").as_bytes())?;
    lines.next().context("no reply to initialize")??;
    input.write_all(b"{\"jsonrpc\":\"2.0\",\"method\":\"notifications/initialized\"}\n")?;
    input.write_all(b"{\"jsonrpc\":\"2.0\",\"id\":2,\"method\":\"tools/list\"}\n")?;
    let reply = lines.find(|line| !line.as_ref().is_ok_and(|line| line.contains("\"method\"")));
    let took = start.elapsed();
    let reply: Value = serde_json::from_str(&reply.context("no list")??)?;
    let listed = reply["result"]["tools"].as_array().map_or(0, Vec::len);
    ensure!(listed == SERVERS * TOOLS_PER_SERVER, "{listed} tools were listed");
    Ok((editor, took.as_secs_f64() * 1e3))
}
