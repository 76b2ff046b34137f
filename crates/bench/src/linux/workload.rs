//! The workloads that run through every proxy, each with its target.

use super::echo::{Era, Tool, Transport};
use super::front::FrontKind;

pub struct Workload {
    pub name: &'static str,
    pub load: Load,
    pub transport: Transport,
    pub client_era: Era,
    pub server_era: Era,
    pub front: FrontKind,
    /// Whether the proxy is kept to one core.
    pub is_pinned: bool,
    /// The most that mcpool may take, as a multiple of what nginx takes.
    pub target: Option<f64>,
}

/// The requests that the clients send, and the figure that is taken of them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Load {
    /// CPU per small call, from many clients.
    Calls,
    /// The median latency of one client's small calls.
    Latency,
    /// The 99th percentile of small calls' latency, at [`PACED_CALLS_PER_SECOND`].
    Paced,
    /// CPU per 1 MiB result.
    Large(Tool),
    /// The median latency of `tools/list`.
    List,
}

impl Load {
    pub fn clients(self) -> usize {
        match self {
            Self::Calls | Self::Paced => 32,
            Self::Large(_) => 4,
            Self::Latency | Self::List => 1,
        }
    }

    /// How many tools the server lists.
    pub fn tools(self) -> usize {
        if self == Self::List { 1000 } else { Tool::ALL.len() }
    }

    /// The figure's description in the report.
    pub fn figure(self) -> &'static str {
        match self {
            Self::Calls => "CPU per small call, 32 clients",
            Self::Latency => "Median latency, 1 client",
            Self::Paced => "99th percentile at 4,000 calls a second",
            Self::Large(Tool::Text) => "CPU per 1 MiB result with escapes",
            Self::Large(_) => "CPU per 1 MiB result",
            Self::List => "Median `tools/list` of 1,000 tools",
        }
    }
}

/// A workload over Streamable HTTP with JSON replies, with client and server in one era.
const fn plain(name: &'static str, load: Load, era: Era, target: f64) -> Workload {
    Workload {
        name,
        load,
        transport: Transport::Json,
        client_era: era,
        server_era: era,
        front: FrontKind::Plain,
        is_pinned: false,
        target: Some(target),
    }
}

/// A workload of small calls to a server on this transport.
const fn calls(name: &'static str, transport: Transport, era: Era, target: f64) -> Workload {
    Workload { transport, ..plain(name, Load::Calls, era, target) }
}

/// A workload of small calls through this front. It has no target.
const fn behind(name: &'static str, front: FrontKind) -> Workload {
    Workload { front, target: None, ..plain(name, Load::Calls, Era::Legacy, 0.0) }
}

pub const PACED_CALLS_PER_SECOND: u32 = 4000;

pub const WORKLOADS: &[Workload] = &[
    calls("http-legacy", Transport::Json, Era::Legacy, 1.3),
    calls("http-modern", Transport::Json, Era::Modern, 1.3),
    calls("sse-legacy", Transport::Sse, Era::Legacy, 1.3),
    calls("sse-modern", Transport::Sse, Era::Modern, 1.3),
    calls("stdio-legacy", Transport::Stdio, Era::Legacy, 0.8),
    calls("stdio-modern", Transport::Stdio, Era::Modern, 0.8),
    Workload {
        server_era: Era::Legacy,
        ..calls("stdio-bridged", Transport::Stdio, Era::Modern, 0.8)
    },
    Workload { is_pinned: true, ..calls("pinned-http", Transport::Json, Era::Legacy, 1.25) },
    Workload { is_pinned: true, ..calls("pinned-stdio", Transport::Stdio, Era::Legacy, 0.7) },
    behind("tls-http2", FrontKind::TlsHttp2),
    behind("jwt", FrontKind::Jwt),
    behind("postgres", FrontKind::Postgres),
    plain("latency-legacy", Load::Latency, Era::Legacy, 1.25),
    plain("latency-modern", Load::Latency, Era::Modern, 1.25),
    Workload { load: Load::Paced, ..behind("latency-p99", FrontKind::Plain) },
    plain("large-legacy", Load::Large(Tool::Blob), Era::Legacy, 1.2),
    plain("large-modern", Load::Large(Tool::Blob), Era::Modern, 1.2),
    plain("large-escaped", Load::Large(Tool::Text), Era::Legacy, 1.2),
    plain("list-legacy", Load::List, Era::Legacy, 1.0),
    plain("list-modern", Load::List, Era::Modern, 1.0),
];
