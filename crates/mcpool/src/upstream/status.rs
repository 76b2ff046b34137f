//! What an operator is told about a server.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::questions::{ElicitationCounts, SamplingCounts};
use crate::config::ServerConfig;
use crate::screening::Finding;

/// What a server is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ServerState {
    /// Not running; a call starts it.
    Asleep,
    /// On its first attempt to connect.
    Connecting,
    /// Serving.
    Connected,
    /// Connected, and being checked after a failure.
    Suspect,
    /// It failed, and is being tried again.
    Reconnecting,
    /// It has failed for good: retries were given up, and it is probed now and then.
    Parked,
    /// Shut down.
    Stopped,
    /// Switched off in the config.
    Disabled,
    /// Its config has an error.
    Invalid,
}

impl fmt::Display for ServerState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// The status of one server of one agent. It holds no secret.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ServerStatus {
    /// The agent.
    pub agent: String,
    /// The server.
    pub name: String,
    /// The user whose own copy of the server this is.
    pub user: Option<String>,
    /// The directory in which this copy of a local server runs, if that is not mcpool's own.
    #[serde(default)]
    pub project: Option<String>,
    /// The names of the editors that are attached to this copy.
    #[serde(default)]
    pub clients: Vec<String>,
    /// What the server is doing.
    pub state: ServerState,
    /// Why the server is down.
    pub error: Option<String>,
    /// The latest failure, even if the server has recovered.
    pub last_error: Option<String>,
    /// Whether the server is down for want of credentials.
    #[serde(default)]
    pub needs_login: bool,
    /// Whether all that it needs is for a person to connect their own account. That is no fault of
    /// the server.
    #[serde(default)]
    pub awaits_user: bool,
    /// `stdio`, `http` or `sse`.
    pub transport: Option<String>,
    /// `legacy` or `modern`, once known.
    pub era: Option<String>,
    /// How many tools the server exposes.
    pub tools: usize,
    /// The id of the server's process.
    pub pid: Option<u32>,
    /// Connections made after the first.
    pub restarts: u64,
    /// The state of the circuit breaker: `closed`, `open` or `half_open`.
    pub breaker: String,
    /// The time until the server is next tried, in milliseconds.
    pub next_retry_ms: Option<u64>,
    /// The calls that are running or queued.
    pub calls_in_flight: usize,
    /// What was withheld from the server's lists, repaired or cut short.
    pub warnings: Vec<String>,
    /// How often the server sent text that was no message, such as a banner on stdout.
    #[serde(default)]
    pub stray_lines: u64,
    /// The tools that `pin` withholds until a person accepts them.
    #[serde(default)]
    pub withheld: Vec<String>,
    /// Text of the server's that looks meant to steer the model.
    #[serde(default)]
    pub findings: Vec<Finding>,
    /// The server's requests for a model.
    #[serde(default)]
    pub sampling: SamplingCounts,
    /// The server's questions to the user.
    #[serde(default)]
    pub elicitation: ElicitationCounts,
}

impl ServerStatus {
    /// The status of a server that has no upstream.
    pub(crate) fn idle(
        agent: &str,
        name: &str,
        config: Option<&ServerConfig>,
        error: Option<&str>,
    ) -> Self {
        let transport = config.map(|config| config.endpoint.transport_name());
        let state = match (config, error) {
            (Some(config), None) if config.enabled => ServerState::Asleep,
            (Some(_), None) => ServerState::Disabled,
            _ => ServerState::Invalid,
        };
        Self {
            agent: agent.to_owned(),
            name: name.to_owned(),
            user: None,
            project: None,
            clients: Vec::new(),
            state,
            error: error.map(str::to_owned),
            last_error: error.map(str::to_owned),
            transport: transport.map(str::to_owned),
            needs_login: false,
            awaits_user: false,
            stray_lines: 0,
            era: None,
            tools: 0,
            pid: None,
            restarts: 0,
            breaker: "closed".to_owned(),
            next_retry_ms: None,
            calls_in_flight: 0,
            warnings: Vec::new(),
            withheld: Vec::new(),
            findings: Vec::new(),
            sampling: SamplingCounts::default(),
            elicitation: ElicitationCounts::default(),
        }
    }
}
