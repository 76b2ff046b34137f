//! The settings of one server.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::ConfigError;
use super::agent::read_server;
use super::credentials::Credentials;
use super::document::ConfigNode;
use super::foreign::Dialect;
use super::globs::{Globs, ToolFilter};
use super::guards::Sandbox;
use super::table::Warnings;
use super::variables::{Scope, Style};

/// One configured server. Its strings hold variables until it is resolved.
#[derive(Clone, PartialEq)]
pub struct ServerConfig {
    pub(crate) name: String,
    pub(crate) description: Option<String>,
    pub(crate) enabled: bool,
    pub(crate) endpoint: ServerEndpoint,
    pub(crate) protocol: Protocol,
    pub(crate) share: Share,
    pub(crate) trust: Trust,
    pub(crate) pin: bool,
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
    pub(crate) retry: RetrySettings,
    pub(crate) breaker: BreakerSettings,
    pub(crate) roots: Vec<Root>,
    pub(crate) sampling: SamplingSettings,
    pub(crate) elicitation: Elicitation,
    /// The client extensions declared to a legacy server, as a JSON object.
    pub(crate) extensions: serde_json::Map<String, serde_json::Value>,
    pub(crate) credentials: Arc<Credentials>,
    pub(super) env_file: Option<String>,
    pub(super) inherit_env_file: bool,
    /// How `command`, `args`, `cwd` and `url` spell variables. All else is in the standard style.
    pub(super) style: Style,
    pub(super) scope: Arc<Scope>,
    /// The values that resolving put in place of variables.
    pub(super) expanded_secrets: Vec<String>,
    /// The entry in mcpool's own keys.
    pub(super) written: ConfigNode,
}

impl ServerConfig {
    /// Reads one entry of `mcp_servers`.
    ///
    /// The entry may come from anyone, so it never expands this process's variables or files.
    pub fn from_json(name: &str, entry: &serde_json::Value) -> Result<ServerConfig, ConfigError> {
        let entry = ConfigNode::from_json(entry)?;
        let warnings = Warnings::default();
        let server = read_server(name, &entry, &Dialect::own(), &Arc::default(), &warnings)
            .map_err(|fault| fault.about("server", name))?;
        for warning in warnings.into_vec() {
            tracing::warn!("{}", warning.about("server", name).summary());
        }
        Ok(server)
    }

    /// The server's name, as written.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The value of a key as written, such as `oauth` or `sandbox`. Once the server is resolved,
    /// the keys that features read for themselves have their variables expanded.
    #[doc(hidden)]
    pub fn section(&self, key: &str) -> Option<&ConfigNode> {
        self.written.get(key)
    }
}

impl fmt::Debug for ServerConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServerConfig")
            .field("name", &self.name)
            .field("transport", &self.endpoint.transport_name())
            .field("enabled", &self.enabled)
            .finish_non_exhaustive()
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum ServerEndpoint {
    Stdio(CommandSpec),
    Remote(RemoteEndpoint),
}

impl ServerEndpoint {
    /// `stdio`, `http` or `sse`: the transport that is tried first.
    pub fn transport_name(&self) -> &'static str {
        match self {
            ServerEndpoint::Stdio(_) => "stdio",
            ServerEndpoint::Remote(RemoteEndpoint { transport: RemoteTransport::Sse, .. }) => "sse",
            ServerEndpoint::Remote(_) => "http",
        }
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct CommandSpec {
    pub command: String,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub cwd: Option<PathBuf>,
    pub sandbox: Option<Sandbox>,
    /// The environment of the client that the child is started for, in place of this process's.
    pub inherited: Option<Arc<BTreeMap<String, String>>>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct RemoteEndpoint {
    pub url: String,
    pub headers: BTreeMap<String, String>,
    pub transport: RemoteTransport,
    pub skip_preflight: bool,
    pub verify: TlsVerification,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum RemoteTransport {
    /// Streamable HTTP, then SSE.
    Auto,
    Http,
    Sse,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum TlsVerification {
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
pub(crate) struct RetrySettings {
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
pub(crate) struct SamplingSettings {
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
