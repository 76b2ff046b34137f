//! Stalls and floods, far past the limits, at a gateway whose memory is capped. One client goes on
//! making ordinary calls.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::net::Ipv4Addr;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use serde_json::json;
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpSocket;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::Options;
use super::client::{Client, MODERN_META};
use super::echo::{Era, Tool, Transport};
use super::process::{Cores, PATIENCE, until_ok};
use super::proxy::{self, EchoServer, ProxyKind};
use super::report::median;

const MEMORY_CAP_MIB: usize = 512;
const LARGE_MIB: usize = 8;
const STALL: Duration = Duration::from_secs(2);
const CONNECTIONS: usize = 1000;

/// Many clients that misbehave in the same way.
struct Flood {
    name: &'static str,
    clients: usize,
    /// What each client sends before it goes silent.
    text: Bytes,
    /// Whether a client reads nothing until the gateway has closed its connection.
    never_reads: bool,
}

/// The request line and headers of a modern `tools/call`.
fn head(tool: &str, length: usize) -> String {
    format!(
        "POST /mcp HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\n\
         mcp-protocol-version: 2026-07-28\r\nmcp-method: tools/call\r\nmcp-name: {tool}\r\n\
         connection: close\r\ncontent-length: {length}\r\n\r\n"
    )
}

fn floods() -> [Flood; 4] {
    let flood = |name, clients, text: String| Flood {
        name,
        clients,
        text: text.into(),
        never_reads: false,
    };
    let long_head = format!("POST /mcp HTTP/1.1\r\nx-long: {}", "x".repeat(30_000));
    let upload = head("big__echo", (LARGE_MIB << 20) + 1) + &" ".repeat(LARGE_MIB << 20);
    let params =
        format!(r#""name":"big__blob","arguments":{{"repeat":{LARGE_MIB}}},{MODERN_META}"#);
    let call = format!(r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{{{params}}}}}"#);
    let fetch = head("big__blob", call.len()) + &call;
    [
        flood("Stall after 30 kB of headers", 5 * CONNECTIONS, long_head),
        flood("Stall in a small body", 5 * CONNECTIONS, head("big__echo", 100)),
        flood("Stall after 8 MiB of body", 200, upload),
        Flood { never_reads: true, ..flood("Ask for 8 MiB and never read", 200, fetch) },
    ]
}

/// A Markdown table, with a row for each flood.
pub async fn measure(options: &Options, cores: Cores) -> Result<String> {
    let home = TempDir::new()?;
    let echo = EchoServer::start(Transport::Stdio, Tool::ALL.len(), cores).await?;
    let config = json!({
        "mcpServers": {"bench": echo.entry, "big": echo.entry},
        "limits": {"buffered_bytes": "64MiB", "connections": CONNECTIONS, "stall": STALL.as_secs()},
    });
    let mut capped = Command::new("prlimit");
    capped.arg(format!("--data={}", MEMORY_CAP_MIB << 20));
    let pinned = proxy::pinned(&options.mcpool, cores);
    capped.arg(pinned.get_program()).args(pinned.get_args());
    let gateway = proxy::mcpool_from_command(capped, &config, home.path()).await?;
    let connect =
        async || Client::connect(gateway.port, ProxyKind::Mcpool.path(), Era::Modern, 0).await;
    until_ok(async || connect().await?.list(2 * Tool::ALL.len()).await).await?;

    let mut table = format!(
        "\n| Flood | Clients | How they ended | Ordinary calls served | Median | Slowest | \
         Peak memory so far, of {MEMORY_CAP_MIB} MiB |\n{}|\n",
        "|---".repeat(7)
    );
    for flood in floods() {
        let (mut times, mut failed) = (Vec::new(), 0);
        // Each call opens a new connection, so it competes with the flood for a connection permit.
        let ordinary_client = async {
            loop {
                let start = Instant::now();
                let call = async { connect().await?.call("bench__echo", Tool::Echo).await };
                match timeout(PATIENCE, call).await {
                    Ok(Ok(_)) => times.push(start.elapsed().as_secs_f64() * 1e3),
                    _ => failed += 1,
                }
                sleep(Duration::from_millis(10)).await;
            }
        };
        let endings = tokio::select! {
            endings = flood.run(gateway.port) => endings.with_context(|| gateway.log())?,
            () = ordinary_client => unreachable!("it never ends"),
        };
        ensure!(!times.is_empty(), "no call was served:\n{}", gateway.log());
        let peak = gateway.peak_mib();
        let endings: Vec<_> = endings.iter().map(|(how, count)| format!("{count} {how}")).collect();
        writeln!(
            table,
            "| {} | {} | {} | {} of {} | {:.1} ms | {:.0} ms | {:.0} MiB |",
            flood.name,
            flood.clients,
            endings.join(", "),
            times.len(),
            times.len() + failed,
            median(&times),
            times.iter().copied().fold(0.0, f64::max),
            peak.with_context(|| gateway.log())?,
        )?;
    }
    // A large result passes only if the floods have released all of the memory budget.
    connect().await?.fetch("big__blob", LARGE_MIB).await?;
    Ok(table)
}

impl Flood {
    /// Runs the clients, and counts them by how their connections ended.
    async fn run(&self, port: u16) -> Result<BTreeMap<String, usize>> {
        let mut clients = JoinSet::new();
        for number in 0..self.clients {
            clients
                .spawn(timeout(PATIENCE, flood_client(port, self.text.clone(), self.never_reads)));
            if number % 20 == 0 {
                sleep(Duration::from_millis(1)).await;
            }
        }
        let never = || format!("{}: a client was never dropped", self.name);
        let mut endings = BTreeMap::new();
        for ending in clients.join_all().await {
            *endings.entry(ending.with_context(never)??).or_default() += 1;
        }
        Ok(endings)
    }
}

/// Runs one client of a flood, and describes how its connection ended.
async fn flood_client(port: u16, text: Bytes, never_reads: bool) -> Result<String> {
    let socket = TcpSocket::new_v4()?;
    socket.set_recv_buffer_size(16 << 10)?;
    let mut stream = socket.connect((Ipv4Addr::LOCALHOST, port).into()).await?;
    let _ = stream.write_all(&text).await;
    // A write fails once the gateway has closed its end, which shows that without reading.
    while never_reads && stream.write_all(b"\n").await.is_ok() {
        sleep(STALL / 4).await;
    }
    let mut first = [0; 1024];
    let count = stream.read(&mut first).await.unwrap_or_default();
    let first = String::from_utf8_lossy(&first[..count]);
    let kind = first.split_once(r#""kind":""#).and_then(|(_, rest)| rest.split('"').next());
    Ok(match (kind, first.split(' ').nth(1)) {
        (Some(kind), _) => format!("told `{kind}`"),
        (None, None | Some("200")) => "dropped".into(),
        (None, Some(status)) => format!("told {status}"),
    })
}
