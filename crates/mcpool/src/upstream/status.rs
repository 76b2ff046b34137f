//! What an operator is told about a server.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::listing::ListKind;
use super::supervisor::Phase;
use super::{Core, ElicitationCounts, SamplingCounts};
use crate::base::error::FailureKind;
use crate::config::ServerConfig;
use crate::screening::Finding;

const SHOWN_WARNINGS: usize = 20;

/// What a server is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ServerState {
    /// Not running; a call starts it.
    Asleep,
    /// On its first attempt.
    Connecting,
    /// Serving.
    Connected,
    /// Connected, and being checked after a failure.
    Suspect,
    /// It failed, and is being tried again.
    Reconnecting,
    /// Retries were given up; it is probed now and then.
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

/// One server of one agent. It holds no secret.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ServerStatus {
    /// The agent.
    pub agent: String,
    /// The server.
    pub name: String,
    /// The user whose own copy of the server this is.
    pub user: Option<String>,
    /// What it is doing.
    pub state: ServerState,
    /// Why it is down.
    pub error: Option<String>,
    /// Its latest failure, even if it has recovered.
    pub last_error: Option<String>,
    /// Whether it is down for want of credentials.
    #[serde(default)]
    pub needs_login: bool,
    /// `stdio`, `http` or `sse`.
    pub transport: Option<String>,
    /// `legacy` or `modern`, once known.
    pub era: Option<String>,
    /// How many tools it exposes.
    pub tools: usize,
    /// Its process.
    pub pid: Option<u32>,
    /// Connections made after the first.
    pub restarts: u64,
    /// `closed`, `open` or `half_open`.
    pub breaker: String,
    /// The time until it is next tried, in milliseconds.
    pub next_retry_ms: Option<u64>,
    /// Calls that are running or waiting for their turn.
    pub calls_in_flight: usize,
    /// What was withheld from its lists, repaired or cut short.
    pub warnings: Vec<String>,
    /// How often it sent text that was no message, such as a banner on stdout.
    #[serde(default)]
    pub stray_lines: u64,
    /// The tools that `pin` withholds until a person accepts them.
    #[serde(default)]
    pub withheld: Vec<String>,
    /// Text of the server's that looks meant to steer the model.
    #[serde(default)]
    pub findings: Vec<Finding>,
    /// Its requests for a model.
    #[serde(default)]
    pub sampling: SamplingCounts,
    /// Its questions to the user.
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
            state,
            error: error.map(str::to_owned),
            last_error: error.map(str::to_owned),
            transport: transport.map(str::to_owned),
            needs_login: false,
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

impl Core {
    /// `config` is the server as this agent configured it.
    pub(crate) fn status(&self, agent: &str, config: &ServerConfig) -> ServerStatus {
        let idle = ServerStatus::idle(agent, &config.name, Some(config), None);
        let counts = *self.counts.lock();
        let doubts = self.screen.doubts.lock().clone();
        let (state, now) = (self.state.lock(), Instant::now());
        let last_error = state.last_error.as_ref().map(|(_, reason)| reason.clone());
        let shown = match state.supervisor.phase() {
            Phase::Asleep if state.listing.is_some() => ServerState::Asleep,
            Phase::Asleep => ServerState::Connecting,
            Phase::Connecting if last_error.is_none() => ServerState::Connecting,
            Phase::Connecting | Phase::Backoff { .. } => ServerState::Reconnecting,
            Phase::Connected { suspect: false, .. } => ServerState::Connected,
            Phase::Connected { .. } => ServerState::Suspect,
            Phase::Parked { .. } => ServerState::Parked,
            Phase::Stopped => ServerState::Stopped,
        };
        let link = state.connection.as_ref().map(|connection| &connection.link);
        let lists = state.listing.iter().flat_map(|listing| &listing.lists);
        let tools = state.listing.iter().flat_map(|listing| &listing.list(ListKind::Tools).items);
        let screened = || state.listing.iter().map(|listing| &listing.screened);
        let next_retry = state.supervisor.next_attempt().or(state.breaker.open_until(now));
        let is_down = matches!(shown, ServerState::Reconnecting | ServerState::Parked);
        ServerStatus {
            state: shown,
            error: last_error.clone().filter(|_| is_down),
            needs_login: is_down && matches!(state.last_error, Some((FailureKind::NeedsLogin, _))),
            stray_lines: counts.stray_lines,
            last_error,
            transport: link.map(|link| link.name().to_owned()).or(idle.transport),
            era: state.listing.as_ref().map(|listing| listing.era.name().to_owned()),
            tools: tools.filter(|tool| config.tools.admits(&tool.key)).count(),
            pid: link.and_then(|link| Some(link.pipe()?.pid())),
            restarts: state.connects.saturating_sub(1),
            breaker: state.breaker.name(now).to_owned(),
            next_retry_ms: next_retry.map(|at| millis(at.saturating_duration_since(now))),
            calls_in_flight: state.in_flight,
            sampling: counts.sampling,
            elicitation: counts.elicitation,
            withheld: screened().flat_map(|it| &it.withheld).map(|it| self.sanitize(it)).collect(),
            findings: screened().flat_map(|it| it.findings.clone()).collect(),
            warnings: (doubts.iter().chain(screened().flat_map(|it| &it.warning)))
                .chain(lists.flat_map(|list| &list.notes))
                .take(SHOWN_WARNINGS)
                .map(|note| self.sanitize(note))
                .collect(),
            ..idle
        }
    }
}

fn millis(duration: Duration) -> u64 {
    u64::try_from(duration.as_millis()).unwrap_or(u64::MAX)
}
