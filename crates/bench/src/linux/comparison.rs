//! Compares two gateways under the same small calls, for the policy and tenants workloads.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tempfile::TempDir;
use tokio::task::JoinSet;

use super::Options;
use super::client::Client;
use super::echo::Tool;
use super::process::{PATIENCE, Service};
use super::proxy::ProxyKind;
use super::report::median;

const WARM_UP: Duration = Duration::from_millis(250);

/// A running gateway, and the clients that call it.
pub struct LoadedGateway {
    pub gateway: Service,
    pub home: TempDir,
    clients: Vec<Client>,
    /// How long the gateway's CPU time keeps being counted after a round's last reply.
    settle: Duration,
}

/// What one round of calls took.
pub struct Round {
    pub calls: f64,
    pub wall_time: Duration,
    pub cpu_time: Duration,
}

/// One figure of both gateways, as medians over the rounds.
pub struct Comparison {
    pub baseline: f64,
    pub subject: f64,
    /// The subject's figure divided by the baseline's.
    pub ratio: f64,
}

impl LoadedGateway {
    /// Takes over a gateway and its connected clients, and runs one round that is not measured.
    pub async fn warm_up(
        gateway: Service,
        home: TempDir,
        clients: Vec<Client>,
        settle: Duration,
    ) -> Result<Self> {
        let mut loaded = Self { gateway, home, clients, settle };
        loaded.run_round(WARM_UP).await?;
        Ok(loaded)
    }

    /// Has each client make one call after another for `duration`.
    async fn run_round(&mut self, duration: Duration) -> Result<Round> {
        let (start, cpu_before) = (Instant::now(), self.gateway.cpu_time()?);
        let mut tasks = JoinSet::new();
        for mut client in self.clients.drain(..) {
            tasks.spawn(async move {
                let (name, mut calls) = (ProxyKind::Mcpool.exposed_name(Tool::Echo), 0.0);
                while calls == 0.0 || start.elapsed() < duration {
                    client.call(&name, Tool::Echo).await?;
                    calls += 1.0;
                }
                anyhow::Ok((client, calls))
            });
        }
        let finished = tokio::time::timeout(duration + PATIENCE, tasks.join_all()).await;
        let (wall_time, mut calls) = (start.elapsed(), 0.0);
        for outcome in finished.context("a request was never answered")? {
            let (client, client_calls) = outcome.with_context(|| self.gateway.log())?;
            self.clients.push(client);
            calls += client_calls;
        }
        tokio::time::sleep(self.settle).await;
        Ok(Round { calls, wall_time, cpu_time: self.gateway.cpu_time()? - cpu_before })
    }
}

/// Runs the rounds, with the two gateways taking turns to go first. Each pair has the baseline's
/// round and then the subject's.
pub async fn run_rounds(
    baseline: &mut LoadedGateway,
    subject: &mut LoadedGateway,
    options: &Options,
) -> Result<Vec<[Round; 2]>> {
    let (mut pairs, duration) = (Vec::new(), options.duration);
    for round in 0..options.rounds {
        pairs.push(if round % 2 == 0 {
            [baseline.run_round(duration).await?, subject.run_round(duration).await?]
        } else {
            let first = subject.run_round(duration).await?;
            [baseline.run_round(duration).await?, first]
        });
    }
    Ok(pairs)
}

impl Comparison {
    pub fn of(pairs: &[[Round; 2]], figure: impl Fn(&Round) -> f64) -> Self {
        let over_rounds =
            |value: &dyn Fn(&[Round; 2]) -> f64| median(&Vec::from_iter(pairs.iter().map(value)));
        Self {
            baseline: over_rounds(&|[baseline, _]| figure(baseline)),
            subject: over_rounds(&|[_, subject]| figure(subject)),
            // The two rounds of a pair met the same noise, so the ratio is taken within each pair.
            ratio: over_rounds(&|[baseline, subject]| figure(subject) / figure(baseline)),
        }
    }
}
