//! The workloads that run through every proxy, each with its target.

use super::echo::{Era, Tool, Transport};

pub struct Workload {
    pub name: &'static str,
    pub load: Load,
    pub transport: Transport,
    pub client_era: Era,
    pub server_era: Era,
    /// The most that mcpool may take, as a multiple of what nginx takes.
    pub target: f64,
}

/// The requests that the clients send, and the figure that is taken of them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Load {
    /// CPU per small call, from many clients.
    Calls,
    /// The median latency of one client's small calls.
    Latency,
    /// CPU per 1 MiB result.
    Large(Tool),
    /// The median latency of `tools/list`.
    List,
}

impl Load {
    pub fn clients(self) -> usize {
        match self {
            Self::Calls => 32,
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
            Self::Large(Tool::Text) => "CPU per 1 MiB result with escapes",
            Self::Large(_) => "CPU per 1 MiB result",
            Self::List => "Median `tools/list` of 1,000 tools",
        }
    }
}

/// A workload over Streamable HTTP with JSON replies, with client and server in one era.
const fn plain(name: &'static str, load: Load, era: Era, target: f64) -> Workload {
    Workload { name, load, transport: Transport::Json, client_era: era, server_era: era, target }
}

/// A workload of small calls to a server on this transport.
const fn calls(name: &'static str, transport: Transport, era: Era, target: f64) -> Workload {
    Workload { transport, ..plain(name, Load::Calls, era, target) }
}

pub const WORKLOADS: &[Workload] = &[
    calls("http-legacy", Transport::Json, Era::Legacy, 1.5),
    calls("http-modern", Transport::Json, Era::Modern, 1.5),
    calls("sse-legacy", Transport::Sse, Era::Legacy, 1.5),
    calls("sse-modern", Transport::Sse, Era::Modern, 1.5),
    calls("stdio-legacy", Transport::Stdio, Era::Legacy, 1.0),
    calls("stdio-modern", Transport::Stdio, Era::Modern, 1.0),
    Workload {
        server_era: Era::Legacy,
        ..calls("stdio-bridged", Transport::Stdio, Era::Modern, 1.0)
    },
    plain("latency-legacy", Load::Latency, Era::Legacy, 1.5),
    plain("latency-modern", Load::Latency, Era::Modern, 1.5),
    plain("large-legacy", Load::Large(Tool::Blob), Era::Legacy, 1.5),
    plain("large-modern", Load::Large(Tool::Blob), Era::Modern, 1.5),
    plain("large-escaped", Load::Large(Tool::Text), Era::Legacy, 1.5),
    plain("list-legacy", Load::List, Era::Legacy, 1.0),
    plain("list-modern", Load::List, Era::Modern, 1.0),
];
