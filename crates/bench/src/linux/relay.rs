//! Runs one workload through each proxy, in interleaved rounds, so that noise falls on all alike.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tokio::task::JoinSet;
use tokio::time::interval_at;

use super::Options;
use super::client::Client;
use super::echo::Tool;
use super::process::{Cores, PATIENCE, until_ok};
use super::proxy::{Proxy, ProxyKind};
use super::report::{ProxySamples, RelayResult, median, percentile_99};
use super::workload::{Load, PACED_CALLS_PER_SECOND, Workload};

const WARM_UP: Duration = Duration::from_millis(250);

/// A running proxy, its clients, and its samples so far.
struct LoadedProxy {
    proxy: Proxy,
    clients: Vec<Client>,
    samples: ProxySamples,
}

pub async fn measure(
    workload: &'static Workload,
    options: &Options,
    cores: Cores,
) -> Result<RelayResult> {
    let mut proxies = Vec::new();
    for &kind in &options.proxies {
        let what = || format!("{}: {} did not start", workload.name, kind.name());
        let loaded = LoadedProxy::start(kind, workload, options, cores).await.with_context(what)?;
        eprintln!("{}: {} is process {}", workload.name, kind.name(), loaded.proxy.service.pid());
        proxies.push(loaded);
    }
    for round in 0..usize::from(options.rounds) {
        for turn in 0..proxies.len() {
            let index = (round + turn) % proxies.len();
            let loaded = &mut proxies[index];
            loaded.round(workload.load, options.duration).await.with_context(|| {
                let log = loaded.proxy.service.log();
                format!(
                    "{}: {} failed. It printed:\n{log}",
                    workload.name,
                    loaded.samples.kind.name()
                )
            })?;
        }
    }
    Ok(RelayResult { workload, proxies: proxies.into_iter().map(|it| it.samples).collect() })
}

impl LoadedProxy {
    async fn start(
        kind: ProxyKind,
        workload: &Workload,
        options: &Options,
        cores: Cores,
    ) -> Result<Self> {
        let proxy = Proxy::start(kind, workload, options, cores).await?;
        let (port, era, load) = (proxy.service.port, workload.client_era, workload.load);
        let connect = async |number| {
            Client::connect_through(&proxy.front, port, kind.path(), era, number).await
        };
        until_ok(async || connect(0).await?.list(load.tools()).await)
            .await
            .with_context(|| proxy.service.log())?;
        let mut clients = Vec::new();
        for number in 0..load.clients() {
            clients.push(connect(number).await?);
        }
        let samples = ProxySamples {
            kind,
            micros: Vec::new(),
            calls_per_second: Vec::new(),
            memory: Vec::new(),
        };
        let mut loaded = Self { proxy, clients, samples };
        loaded.drive(load, WARM_UP).await?;
        Ok(loaded)
    }

    async fn round(&mut self, load: Load, duration: Duration) -> Result<()> {
        let before = self.proxy.service.cpu_time()?;
        let latencies = self.drive(load, duration).await?;
        let cpu = self.proxy.service.cpu_time()? - before;
        self.samples.micros.push(match load {
            Load::Calls | Load::Large(_) => micros(cpu) / latencies.len() as f64,
            Load::Latency | Load::List => median(&latencies),
            Load::Paced => percentile_99(&latencies),
        });
        self.samples.calls_per_second.push(latencies.len() as f64 / duration.as_secs_f64());
        self.samples.memory.push(self.proxy.service.memory()?);
        Ok(())
    }

    /// Has each client send one request after another, and gives every latency in microseconds.
    async fn drive(&mut self, load: Load, duration: Duration) -> Result<Vec<f64>> {
        let tool = if let Load::Large(tool) = load { tool } else { Tool::Echo };
        let end = Instant::now() + duration;
        let mut tasks = JoinSet::new();
        let gap = Duration::from_secs(1) / PACED_CALLS_PER_SECOND;
        for (mut client, number) in self.clients.drain(..).zip(0..) {
            let name = self.samples.kind.exposed_name(tool);
            tasks.spawn(async move {
                let mut latencies = Vec::new();
                let mut turns = interval_at(
                    (Instant::now() + gap * number).into(),
                    gap * load.clients() as u32,
                );
                while latencies.is_empty() || Instant::now() < end {
                    latencies.push(micros(match load {
                        Load::List => client.list(load.tools()).await?,
                        Load::Paced => {
                            // A call that could not be sent in its turn has waited too.
                            let ready = Instant::now();
                            let late =
                                ready.saturating_duration_since(turns.tick().await.into_std());
                            late + client.call(&name, tool).await?
                        }
                        _ => client.call(&name, tool).await?,
                    }));
                }
                anyhow::Ok((client, latencies))
            });
        }
        let finished = tokio::time::timeout(duration + PATIENCE, tasks.join_all());
        let mut all = Vec::new();
        for outcome in finished.await.context("a request was never answered")? {
            let (client, latencies) = outcome?;
            self.clients.push(client);
            all.extend(latencies);
        }
        Ok(all)
    }
}

fn micros(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e6
}
