//! The command line, and the order in which the workloads run.

mod attach;
mod client;
mod comparison;
mod echo;
mod flood;
mod front;
mod library;
mod lifecycle;
mod policy;
mod process;
mod proxy;
mod relay;
mod report;
mod scale;
mod tenants;
mod workload;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};
use clap::{Args, Parser, Subcommand};

use self::front::FrontKind;
use self::process::Cores;
use self::proxy::ProxyKind;
use self::report::Report;
use self::workload::WORKLOADS;

#[derive(Parser)]
#[command(about, args_conflicts_with_subcommands = true)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    options: Options,
}

#[derive(Subcommand)]
enum Command {
    /// Run the echo server alone
    Echo(echo::Options),
}

#[derive(Args)]
struct Options {
    /// Run the workloads whose names start with one of these [default: all but `library`, `scale` and `flood`]
    #[arg(short, long, value_delimiter = ',')]
    workloads: Vec<String>,
    /// The proxies to measure
    #[arg(short, long, value_delimiter = ',', default_value = "nginx,mcp-proxy,mcpool")]
    proxies: Vec<ProxyKind>,
    /// Seconds of load in one round, for each proxy
    #[arg(short, long, default_value = "0.7", value_parser = seconds)]
    duration: Duration,
    /// Rounds of each workload; the median is reported
    #[arg(short, long, default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// The mcpool binary
    #[arg(long, env = "MCPOOL_BIN", default_value = "mcpool")]
    mcpool: PathBuf,
    /// The URL of an empty Postgres database, without which the `postgres` workload is left out
    #[arg(long, value_name = "URL")]
    postgres: Option<String>,
    /// The nginx binary
    #[arg(long, env = "NGINX_BIN", default_value = "nginx")]
    nginx: PathBuf,
    /// The mcp-proxy binary
    #[arg(long, env = "MCP_PROXY_BIN", default_value = "mcp-proxy")]
    mcp_proxy: PathBuf,
}

fn seconds(text: &str) -> Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?)
}

impl Options {
    /// Whether a workload that runs by default is to run.
    fn selects(&self, name: &str) -> bool {
        self.workloads.is_empty() || self.selects_explicitly(name)
    }

    /// Whether `--workloads` names this workload. The slow workloads run only then.
    fn selects_explicitly(&self, name: &str) -> bool {
        self.workloads.iter().any(|start| name.starts_with(start))
    }
}

pub fn main() -> Result<()> {
    let cli = Cli::parse();
    match cli.command {
        Some(Command::Echo(options)) => echo::serve(&options),
        None => runtime()?.block_on(measure(&cli.options)),
    }
}

fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}

async fn measure(options: &Options) -> Result<()> {
    let names: Vec<_> = WORKLOADS
        .iter()
        .map(|workload| workload.name)
        .chain(policy::WORKLOADS.map(|(name, _)| name))
        .chain(["restart", "lazy", "search", "attach", "tenants", "flood"])
        .chain(library::WORKLOADS.map(|(name, ..)| name))
        .chain(scale::WORKLOADS.map(|(name, ..)| name))
        .collect();
    for start in &options.workloads {
        if !names.iter().any(|name| name.starts_with(start)) {
            bail!("no workload starts with {start:?}; choose from {}", names.join(", "));
        }
    }
    let cores = Cores::pick()?;
    process::pin(cores.load)?;
    process::raise_descriptor_limit()?;

    let mut report = Report::new(&options.proxies);
    for workload in WORKLOADS.iter().filter(|workload| options.selects(workload.name)) {
        if workload.front == FrontKind::Postgres && options.postgres.is_none() {
            eprintln!("{}: left out, since --postgres is not given", workload.name);
            continue;
        }
        let cores = Cores { is_shared: !workload.is_pinned, ..cores };
        report.relay.push(relay::measure(workload, options, cores).await?);
    }
    if options.proxies.contains(&ProxyKind::Mcpool) {
        if options.selects("restart") {
            report.gateway.push(lifecycle::restart(options, cores).await?);
        }
        if options.selects("lazy") {
            report.gateway.push(lifecycle::lazy(options, cores).await?);
        }
        if options.selects("search") {
            report.gateway.push(lifecycle::search(options, cores).await?);
        }
        if options.selects("attach") {
            report.gateway.extend(attach::measure(options, cores)?);
        }
        for (name, era) in policy::WORKLOADS.into_iter().filter(|(name, _)| options.selects(name)) {
            report.gateway.extend(
                policy::measure(name, era, options, Cores { is_shared: true, ..cores }).await?,
            );
        }
        if options.selects("tenants") {
            report.gateway.extend(tenants::measure(options, cores).await?);
        }
    }
    print!("{report}");
    print!("{}", library::measure(options, cores).await?);
    print!("{}", scale::measure(options, cores).await?);
    if options.selects_explicitly("flood") {
        print!("{}", flood::measure(options, cores).await?);
    }
    Ok(())
}
