//! What 10,000 stored agents and as many open sessions cost.

use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::task::JoinSet;

use super::Options;
use super::client::Client;
use super::comparison::{Comparison, LoadedGateway, run_rounds};
use super::echo::{Era, Tool, Transport};
use super::process::Cores;
use super::proxy::{self, ProxyKind};
use super::report::{GatewayRow, Target};
use super::workload::Load;

const TENANTS: usize = 10_000;
/// How many clients create agents at once.
const ADMIN_CLIENTS: usize = 16;
const RESIDENT_TARGET_MIB: f64 = 150.0;
/// The cost of a call should not grow. The tenth is room for the noise between rounds.
const COST_TARGET: f64 = 1.1;

/// Compares a gateway that has 10,000 agents with a gateway that has one.
///
/// Each agent has an HTTP server with a secret of its own, and one session. The session's client is
/// legacy, since a legacy client costs more memory than a modern client, and has made one call.
pub async fn measure(options: &Options, cores: Cores) -> Result<[GatewayRow; 2]> {
    let folder = TempDir::new()?;
    let server = proxy::echo_server(Transport::Json, Tool::ALL.len(), folder.path(), cores).await?;
    let mut few = start(1, server.port, options, cores).await?;
    let mut many = start(TENANTS, server.port, options, cores).await?;
    eprintln!("tenants: mcpool with {TENANTS} agents is process {}", many.gateway.pid());
    let rounds = run_rounds(&mut few, &mut many, options).await?;
    let Comparison { baseline, subject, ratio } =
        Comparison::of(&rounds, |round| round.cpu_time.as_secs_f64() * 1e6 / round.calls);
    let memory = many.gateway.memory()?;
    Ok([
        GatewayRow {
            name: "tenants",
            figure: "Resident memory with 10,000 stored agents and 10,000 open sessions",
            measured: memory.to_string(),
            target: Some(Target::new(
                format!("under {RESIDENT_TARGET_MIB} MiB"),
                memory.resident_mib < RESIDENT_TARGET_MIB,
            )),
        },
        GatewayRow {
            name: "tenants",
            figure: "CPU per small call then, beside a gateway with one agent",
            measured: format!("{subject:.1} µs beside {baseline:.1} µs: {ratio:.2} ×"),
            target: Some(Target::new(format!("at most {COST_TARGET} ×"), ratio <= COST_TARGET)),
        },
    ])
}

async fn start(
    agents: usize,
    server: u16,
    options: &Options,
    cores: Cores,
) -> Result<LoadedGateway> {
    let home = TempDir::new()?;
    let gateway = proxy::mcpool_with_config(&json!({}), home.path(), options, cores).await?;
    let token = std::fs::read_to_string(home.path().join("admin-token"))?;
    let clients = populate(gateway.port, token.trim(), agents, server)
        .await
        .with_context(|| gateway.log())?;
    LoadedGateway::warm_up(gateway, home, clients, Duration::ZERO).await
}

/// Creates the agents and their sessions. Gives the clients that will carry the load, each in a
/// session of its own with the first agent.
async fn populate(port: u16, token: &str, agents: usize, server: u16) -> Result<Vec<Client>> {
    let mut tasks = JoinSet::new();
    for first in 0..ADMIN_CLIENTS {
        let mut admin = Client::connect_with(port, "/", Era::Modern, 0, Some(token)).await?;
        tasks.spawn(async move {
            for agent in (first..agents).step_by(ADMIN_CLIENTS) {
                let spec = json!({"mcp_servers": {"bench": {
                    "url": format!("http://127.0.0.1:{server}/mcp"),
                    "headers": {"Authorization": format!("Bearer the-secret-of-agent-{agent}")},
                    "protocol": "modern",
                }}});
                admin.admin_request("PUT", &format!("/v1/agents/agent{agent}"), &spec).await?;
                open_session(&mut admin, port, agent, agent).await?;
            }
            anyhow::Ok(())
        });
    }
    tasks.join_all().await.into_iter().collect::<Result<()>>()?;
    let mut admin = Client::connect_with(port, "/", Era::Modern, 0, Some(token)).await?;
    let mut clients = Vec::new();
    for number in 0..Load::Calls.clients() {
        clients.push(open_session(&mut admin, port, 0, number).await?);
    }
    Ok(clients)
}

/// Opens a session, and makes a call in it.
async fn open_session(
    admin: &mut Client,
    port: u16,
    agent: usize,
    number: usize,
) -> Result<Client> {
    let request = json!({"agent": format!("agent{agent}"), "user": format!("user{number}")});
    let session: Value = admin.admin_request("POST", "/v1/sessions", &request).await?;
    let path = format!("/v1/sessions/{}/mcp", session["id"].as_str().context("no id")?);
    let token = session["token"].as_str();
    let mut client = Client::connect_with(port, &path, Era::Legacy, number, token).await?;
    client.call(&ProxyKind::Mcpool.exposed_name(Tool::Echo), Tool::Echo).await?;
    Ok(client)
}
