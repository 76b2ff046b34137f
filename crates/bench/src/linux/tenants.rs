//! What 10,000 stored agents and as many open sessions cost.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::task::JoinSet;

use super::Options;
use super::client::Client;
use super::echo::{Era, Tool, Transport};
use super::process::{Cores, PATIENCE, Service};
use super::proxy::{self, Kind};
use super::report::{LifecycleRow, median};
use super::workload::Load;

const TENANTS: usize = 10_000;
/// How many are made at once.
const MAKERS: usize = 16;
const MEMORY_TARGET: f64 = 150.0;
/// "Unchanged", with room for the noise between rounds.
const COST_TARGET: f64 = 1.1;
const WARM_UP: Duration = Duration::from_millis(250);

struct Side {
    gateway: Service,
    /// Each in a session of its own, of one agent.
    clients: Vec<Client>,
    _home: TempDir,
}

/// Each agent has an HTTP server with a secret of its own. Its session has a legacy client that has
/// made a call and stays, since such a client costs more memory than a modern one.
pub async fn measure(options: &Options, cores: Cores) -> Result<[LifecycleRow; 2]> {
    let folder = TempDir::new()?;
    let server = proxy::echo_server(Transport::Json, Tool::ALL.len(), folder.path(), cores).await?;
    let mut sides = [
        Side::start(1, server.port, options, cores).await?,
        Side::start(TENANTS, server.port, options, cores).await?,
    ];
    eprintln!("tenants: mcpool with {TENANTS} agents is process {}", sides[1].gateway.pid());
    let mut costs = [Vec::new(), Vec::new()];
    for round in 0..usize::from(options.rounds) {
        for side in [round % 2, 1 - round % 2] {
            costs[side].push(sides[side].drive(options.duration).await?);
        }
    }
    let [few, many] = costs;
    // Within a round both met the same noise, so the ratio is taken there.
    let ratio = median(&Vec::from_iter(many.iter().zip(&few).map(|(many, few)| many / few)));
    let memory = sides[1].gateway.resident_mib()?;
    Ok([
        LifecycleRow {
            name: "tenants",
            figure: "Resident memory with 10,000 stored agents and 10,000 open sessions",
            measured: format!("{memory:.1} MiB"),
            target: format!("under {MEMORY_TARGET} MiB"),
            met: memory < MEMORY_TARGET,
        },
        LifecycleRow {
            name: "tenants",
            figure: "CPU per small call then, beside a gateway with one agent",
            measured: format!(
                "{:.1} µs beside {:.1} µs: {ratio:.2} ×",
                median(&many),
                median(&few)
            ),
            target: format!("at most {COST_TARGET} ×"),
            met: ratio <= COST_TARGET,
        },
    ])
}

impl Side {
    async fn start(agents: usize, server: u16, options: &Options, cores: Cores) -> Result<Self> {
        let home = TempDir::new()?;
        let gateway = proxy::mcpool_with(&json!({}), home.path(), options, cores).await?;
        let token = std::fs::read_to_string(home.path().join("admin-token"))?;
        let clients = populate(gateway.port, token.trim(), agents, server)
            .await
            .with_context(|| gateway.log())?;
        let mut side = Self { gateway, clients, _home: home };
        side.drive(WARM_UP).await?;
        Ok(side)
    }

    /// The gateway's CPU per call, in microseconds.
    async fn drive(&mut self, duration: Duration) -> Result<f64> {
        let (start, before, mut tasks) = (Instant::now(), self.gateway.cpu_time()?, JoinSet::new());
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
        let mut calls = 0.0;
        for outcome in finished.context("a request was never answered")? {
            let (client, own) = outcome.with_context(|| self.gateway.log())?;
            self.clients.push(client);
            calls += own;
        }
        Ok((self.gateway.cpu_time()? - before).as_secs_f64() * 1e6 / calls)
    }
}

/// Makes the agents and their sessions, and gives the clients that will carry the load.
async fn populate(port: u16, token: &str, agents: usize, server: u16) -> Result<Vec<Client>> {
    let mut makers = JoinSet::new();
    for first in 0..MAKERS {
        let mut admin = Client::connect_with(port, "/", Era::Modern, 0, Some(token)).await?;
        makers.spawn(async move {
            for agent in (first..agents).step_by(MAKERS) {
                let spec = json!({"mcp_servers": {"bench": {
                    "url": format!("http://127.0.0.1:{server}/mcp"),
                    "headers": {"Authorization": format!("Bearer the-secret-of-agent-{agent}")},
                    "protocol": "modern",
                }}});
                admin.manage("PUT", &format!("/v1/agents/agent{agent}"), &spec).await?;
                join(&mut admin, port, agent, agent).await?;
            }
            anyhow::Ok(())
        });
    }
    makers.join_all().await.into_iter().collect::<Result<()>>()?;
    let mut admin = Client::connect_with(port, "/", Era::Modern, 0, Some(token)).await?;
    let mut clients = Vec::new();
    for number in 0..Load::Calls.clients() {
        clients.push(join(&mut admin, port, 0, number).await?);
    }
    Ok(clients)
}

/// Opens a session, and makes a call in it.
async fn join(admin: &mut Client, port: u16, agent: usize, number: usize) -> Result<Client> {
    let request = json!({"agent": format!("agent{agent}"), "user": format!("user{number}")});
    let session: Value = admin.manage("POST", "/v1/sessions", &request).await?;
    let path = format!("/v1/sessions/{}/mcp", session["id"].as_str().context("no id")?);
    let token = session["token"].as_str();
    let mut client = Client::connect_with(port, &path, Era::Legacy, number, token).await?;
    client.call(&Kind::Mcpool.exposed_name(Tool::Echo), Tool::Echo).await?;
    Ok(client)
}
