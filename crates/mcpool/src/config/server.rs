//! The settings of one server.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use super::globs::{Globs, ToolFilter};

/// One configured server. Its strings hold variables until it is resolved.
#[derive(Clone, PartialEq)]
pub struct ServerConfig {
    pub(crate) name: String,
    pub(crate) description: Option<String>,
    pub(crate) enabled: bool,
    pub(crate) endpoint: Endpoint,
    pub(crate) protocol: Protocol,
    pub(crate) share: Share,
    pub(crate) trust: Trust,
    pub(crate) lazy: bool,
    /// `None` uses the server's name; an empty string leaves names bare.
    pub(crate) prefix: Option<String>,
    pub(crate) forward_unlisted: bool,
    pub(crate) tools: ToolFilter,
    pub(crate) interactive: Globs,
    pub(crate) idempotent: Globs,
    pub(crate) supports_parallel_tool_calls: bool,
    /// How long a call may be silent. Progress renews it.
    pub(crate) timeout: Duration,
    /// How long a call may take in all.
    pub(crate) max_timeout: Duration,
    pub(crate) connect_timeout: Duration,
    /// How long a call waits for its turn.
    pub(crate) queue_timeout: Duration,
    pub(crate) keepalive_interval: Option<Duration>,
    pub(crate) idle_timeout: Option<Duration>,
    pub(crate) max_lifetime: Option<Duration>,
    pub(crate) max_concurrent_calls: u32,
    pub(crate) max_processes: u32,
    pub(crate) retry: Retry,
    pub(crate) breaker: BreakerSettings,
    pub(crate) roots: Vec<Root>,
    pub(crate) sampling: Sampling,
    pub(crate) elicitation: Elicitation,
    /// The client extensions declared to a legacy server, as a JSON object.
    pub(crate) extensions: serde_json::Map<String, serde_json::Value>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Endpoint {
    Stdio(Launch),
    Remote(Remote),
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Launch {
    pub command: String,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub cwd: Option<PathBuf>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Remote {
    pub url: String,
    pub headers: BTreeMap<String, String>,
    pub transport: RemoteTransport,
    pub skip_preflight: bool,
    pub verify: Verify,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum RemoteTransport {
    /// Streamable HTTP, then SSE.
    Auto,
    Http,
    Sse,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Verify {
    Platform,
    Bundle(PathBuf),
    Off,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Protocol {
    Auto,
    Modern,
    Legacy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Share {
    All,
    Agent,
    User,
    Session,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Trust {
    Full,
    Untrusted,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Retry {
    pub first_connect_retries: u32,
    pub max_retries: u32,
    pub backoff_base: Duration,
    pub backoff_max: Duration,
    pub jitter: bool,
    pub park_interval: Duration,
    pub park_interval_max: Duration,
    pub cooldown: Duration,
    pub cooldown_max: Duration,
    /// How long the era probe may be silent before `initialize` is tried as well.
    pub probe_silence: Duration,
    pub keepalive_timeout: Duration,
    /// The limit on checking a suspect connection.
    pub check_timeout: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct BreakerSettings {
    pub strikes: u32,
    pub open_for: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Root {
    pub uri: String,
    pub name: Option<String>,
}

/// `None` is a limit that the operator did not set.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Sampling {
    pub enabled: bool,
    pub model: Option<String>,
    pub allowed_models: Vec<String>,
    pub max_rpm: Option<u32>,
    pub timeout: Option<Duration>,
    pub max_tokens_cap: Option<u64>,
    pub max_tool_rounds: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Elicitation {
    pub enabled: bool,
    pub timeout: Option<Duration>,
}
