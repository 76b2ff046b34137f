//! The library's own speed and memory, beside rmcp's client. Each runs in a process of its own, on
//! one core, and calls an echo server on the other.

use std::fmt::Write as _;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::Options;
use super::echo::{Tool, Transport};
use super::process::{Cores, Memory, cpu_time};
use super::proxy::{EchoServer, pinned};
use super::report::median;
use super::workload::Load;

/// Each workload's name, and its server's transport and era.
pub const WORKLOADS: [(&str, Transport, &str); 4] = [
    ("library-stdio-legacy", Transport::Stdio, "legacy"),
    ("library-stdio-modern", Transport::Stdio, "modern"),
    ("library-http-legacy", Transport::Json, "legacy"),
    ("library-http-modern", Transport::Json, "modern"),
];
const LIBRARIES: [&str; 2] = ["mcpool", "rmcp"];
const WARM_UP: Duration = Duration::from_millis(250);

/// A Markdown table of the selected workloads.
pub async fn measure(options: &Options, cores: Cores) -> Result<String> {
    let mut rows = String::new();
    for (name, transport, era) in
        WORKLOADS.into_iter().filter(|it| options.selects_explicitly(it.0))
    {
        let mut echo = EchoServer::start(transport, Tool::ALL.len(), cores).await?;
        echo.entry["protocol"] = json!(era);
        let plan = json!({"server": echo.entry, "callers": Load::Calls.clients()});
        let callers = LIBRARIES.iter().map(|library| Caller::start(library, &plan, cores));
        let mut callers = callers.collect::<Result<Vec<_>>>()?;
        for round in 0..usize::from(options.rounds) {
            for turn in [round % 2, 1 - round % 2] {
                callers[turn].round(options.duration)?;
            }
        }
        for (library, caller) in LIBRARIES.iter().zip(&callers) {
            let (rate, cost) = (median(&caller.rates), median(&caller.costs));
            let memory = Memory::of(caller.child.id())?;
            writeln!(rows, "| {name} | {library} | {rate:.0} | {cost:.1} µs | {memory} |")?;
        }
    }
    let head = "\n| Workload | Client | Calls a second | CPU per call | Resident memory |\n\
                |---|---|--:|--:|--:|\n";
    Ok(if rows.is_empty() { rows } else { format!("{head}{rows}") })
}

/// A running `call-with-mcpool` or `call-with-rmcp`, and its samples so far.
struct Caller {
    child: Child,
    output: BufReader<ChildStdout>,
    /// Calls a second, in each round.
    rates: Vec<f64>,
    /// Microseconds of CPU per call, in each round.
    costs: Vec<f64>,
}

impl Caller {
    fn start(library: &str, plan: &Value, cores: Cores) -> Result<Self> {
        let program = std::env::current_exe()?.with_file_name(format!("call-with-{library}"));
        let mut command = pinned(&program, cores);
        command.arg(plan.to_string()).env("NO_PROXY", "127.0.0.1");
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let output = BufReader::new(child.stdout.take().context("no pipe")?);
        let mut caller = Self { child, output, rates: Vec::new(), costs: Vec::new() };
        caller.call_for(WARM_UP).with_context(|| {
            format!("{} made no calls; it is built with the feature `library`", program.display())
        })?;
        Ok(caller)
    }

    fn round(&mut self, duration: Duration) -> Result<()> {
        let (start, before) = (Instant::now(), cpu_time(self.child.id())?);
        let calls = self.call_for(duration)?;
        self.rates.push(calls / start.elapsed().as_secs_f64());
        self.costs.push((cpu_time(self.child.id())? - before).as_secs_f64() * 1e6 / calls);
        Ok(())
    }

    /// Has the program make calls for `duration`, and gives their number.
    fn call_for(&mut self, duration: Duration) -> Result<f64> {
        writeln!(self.child.stdin.as_ref().context("no pipe")?, "{}", duration.as_secs_f64())?;
        let mut count = String::new();
        self.output.read_line(&mut count)?;
        count.trim().parse().context("a caller failed")
    }
}

/// `wait` closes the program's input, which makes the program stop its server and exit.
impl Drop for Caller {
    fn drop(&mut self) {
        let _ = self.child.wait();
    }
}
