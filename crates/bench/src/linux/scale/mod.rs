//! Runs each job at its usual size and at ten times that, to check that its cost grows linearly.

mod jobs;
mod streams;

use std::fmt::Write;
use std::time::Instant;

use anyhow::{Context, Result};
use serde_json::Value;
use tempfile::TempDir;

use super::Options;
use super::client::Client;
use super::echo::{Era, Transport};
use super::process::{Cores, Service, until_ok};
use super::proxy::{self, ProxyKind};
use super::report::{median, yes_or_no};

const FACTOR: usize = 10;
/// The most that a cost may grow: `FACTOR`, plus room for noise and for cache misses.
const ALLOWED_GROWTH: f64 = 12.5;

/// Work whose size can be varied.
#[derive(Clone, Copy)]
pub enum Job {
    /// Start servers of 50 tools each, call each as soon as it can be called, and list them all.
    Servers(Transport),
    /// List one server's tools.
    List,
    /// Index one server's tools, and search them.
    Search,
    /// Open streams that each subscribe to a resource, notify them all of a change, and close them.
    Streams(Era),
    /// Relay one result of this many MiB.
    Result(Transport),
}

/// Each workload's name, its job, its usual size, and the unit of that size.
pub const WORKLOADS: [(&str, Job, usize, &str); 9] = [
    ("scale-servers-stdio", Job::Servers(Transport::Stdio), 100, "servers"),
    ("scale-servers-http", Job::Servers(Transport::Json), 100, "servers"),
    ("scale-tools-list", Job::List, 5000, "tools"),
    ("scale-tools-search", Job::Search, 5000, "tools"),
    ("scale-streams-legacy", Job::Streams(Era::Legacy), 1000, "streams"),
    ("scale-streams-modern", Job::Streams(Era::Modern), 1000, "streams"),
    ("scale-result-stdio", Job::Result(Transport::Stdio), 5, "MiB"),
    ("scale-result-http", Job::Result(Transport::Json), 5, "MiB"),
    ("scale-result-sse", Job::Result(Transport::Sse), 5, "MiB"),
];

/// The gateway's CPU time and the wall time in milliseconds, and its peak memory in MiB.
type Cost = [f64; 3];

fn subtract(total: Cost, part: Cost) -> Cost {
    std::array::from_fn(|at| total[at] - part[at])
}

fn medians(costs: &[Cost]) -> Cost {
    std::array::from_fn(|at| median(&Vec::from_iter(costs.iter().map(|cost| cost[at]))))
}

/// A new gateway, for one job.
struct Trial {
    gateway: Service,
    launched: Instant,
    home: TempDir,
}

impl Trial {
    async fn launch(mut config: Value, options: &Options, cores: Cores) -> Result<Self> {
        // However long the servers take, a call waits for its own.
        config["startup_wait"] = 600.into();
        let (home, launched) = (TempDir::new()?, Instant::now());
        let gateway = proxy::mcpool_with_config(&config, home.path(), options, cores).await?;
        Ok(Self { gateway, launched, home })
    }

    async fn client(&self, era: Era) -> Result<Client> {
        Client::connect(self.gateway.port, ProxyKind::Mcpool.path(), era, 0).await
    }

    /// What the gateway has cost since its launch.
    fn cost(&self) -> Result<Cost> {
        Ok([
            self.gateway.cpu_time()?.as_secs_f64() * 1e3,
            self.launched.elapsed().as_secs_f64() * 1e3,
            self.gateway.peak_mib()?,
        ])
    }

    /// Waits until the gateway lists this many tools, and gives its cost so far.
    async fn warm(&self, tools: usize) -> Result<Cost> {
        until_ok(async || self.client(Era::Modern).await?.list(tools).await).await?;
        self.cost()
    }
}

/// A Markdown table of the selected workloads.
pub async fn measure(options: &Options, cores: Cores) -> Result<String> {
    let mut rows = String::new();
    for (name, job, usual, unit) in
        WORKLOADS.into_iter().filter(|it| options.selects_explicitly(it.0))
    {
        let sizes = [usual, usual * FACTOR];
        let mut costs = [Vec::new(), Vec::new()];
        for _ in 0..options.rounds {
            for (size, costs) in sizes.iter().zip(&mut costs) {
                let cost = job.run(*size, options, cores).await;
                costs.push(cost.with_context(|| format!("{name} failed at {size} {unit}"))?);
            }
        }
        let [small, large] = costs.map(|costs| medians(&costs));
        write!(rows, "| {name} | {} → {} {unit} |", sizes[0], sizes[1])?;
        for ((small, large), unit) in small.iter().zip(large).zip(["ms", "ms", "MiB"]) {
            write!(rows, " {small:.1} → {large:.1} {unit} ({:.1} ×) |", large / small)?;
        }
        // Wall time includes the driver's and the servers' own work, so it has no target.
        let is_linear = [0, 2].iter().all(|at| large[*at] <= small[*at] * ALLOWED_GROWTH);
        writeln!(rows, " {} |", yes_or_no(is_linear))?;
    }
    let head = format!(
        "\n| Workload | Size | CPU | Wall time | Peak memory | CPU and memory within {ALLOWED_GROWTH} × |\n{}|\n",
        "|---".repeat(6)
    );
    Ok(if rows.is_empty() { rows } else { head + &rows })
}
