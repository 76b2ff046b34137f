//! The settings of one server. `keys.rs` says what each key means.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::credentials::{CredentialSettings, IdentitySource};
use super::endpoint::ServerEndpoint;
use super::scope::{VariableScope, expand_home};
use super::secrets;
use super::tool_filter::ToolFilter;
use crate::config::syntax::document::ConfigNode;
use crate::config::syntax::globs::Globs;
use crate::config::syntax::map_reader::duration;
use crate::config::syntax::variables::VariableStyle;

pub(crate) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);

/// The timeout that stands for hermes's zero and negative ones, which mean no limit.
pub(crate) const NO_TIMEOUT: Duration = Duration::from_secs(365 * 86_400);

pub(crate) const DEFAULT_MAX_TIMEOUT: Duration = Duration::from_secs(3600);

/// The characters that are percent-encoded in an identity header, besides all that are not ASCII.
/// `%` is among them, so that no two names give the same header.
const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'%');

/// One configured server. Its strings may hold unexpanded variables until the server starts.
#[derive(Clone, PartialEq)]
pub struct ServerConfig {
    pub(crate) name: String,
    pub(crate) description: Option<String>,
    pub(crate) enabled: bool,
    /// The folder outside which no client gets the server.
    pub(crate) project: Option<String>,
    pub(crate) endpoint: ServerEndpoint,
    pub(crate) protocol: Protocol,
    pub(crate) share: Share,
    pub(crate) trust: Trust,
    pub(crate) pin: bool,
    pub(crate) lazy: bool,
    /// The text put before tool names. `None` uses the server's name; an empty string adds nothing.
    pub(crate) prefix: Option<String>,
    pub(crate) forward_unlisted: bool,
    pub(crate) tools: ToolFilter,
    pub(crate) interactive: Globs,
    pub(crate) idempotent: Globs,
    pub(crate) supports_parallel_tool_calls: bool,
    /// Whether a call gets a progress token even if its client sent none.
    pub(crate) requests_progress: bool,
    /// How long a call may be silent. Progress renews it.
    pub(crate) timeout: Duration,
    /// How long a call may take in all.
    pub(crate) max_timeout: Duration,
    pub(crate) connect_timeout: Duration,
    /// How long a call waits for a free slot under `max_concurrent_calls`.
    pub(crate) queue_timeout: Duration,
    pub(crate) keepalive_interval: Option<Duration>,
    pub(crate) idle_timeout: Option<Duration>,
    /// The idle timeout of a process that has had no call yet.
    pub(crate) unused_timeout: Option<Duration>,
    pub(crate) max_lifetime: Option<Duration>,
    pub(crate) max_concurrent_calls: u32,
    pub(crate) max_processes: u32,
    pub(crate) retry: RetrySettings,
    pub(crate) breaker: BreakerSettings,
    pub(crate) roots: Vec<Root>,
    pub(crate) sampling: SamplingSettings,
    pub(crate) elicitation: ElicitationSettings,
    /// The client extensions declared to a legacy server, as a JSON object.
    pub(crate) extensions: Arc<serde_json::Map<String, serde_json::Value>>,
    pub(crate) credentials: Arc<CredentialSettings>,
    pub(in crate::config) env_file: Option<String>,
    pub(in crate::config) inherit_env_file: bool,
    /// The variable syntax of `command`, `args`, `cwd` and `url`. All other keys use the standard
    /// syntax.
    pub(in crate::config) style: VariableStyle,
    /// The sources that variables are read from.
    pub(in crate::config) scope: Arc<VariableScope>,
    /// The possibly secret values that were substituted for variables.
    pub(in crate::config) expanded_secrets: Vec<String>,
    /// The folder that was substituted for `${workspaceFolder}` or the like, if any was.
    pub(in crate::config) expanded_workspace: Option<String>,
    /// The entry as written, after translation to mcpool's own keys.
    pub(in crate::config) written: ConfigNode,
}

impl ServerConfig {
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

    /// Whether the entry says when the server is stopped for being idle, if only that it never is.
    pub(crate) fn sets_idle_timeout(&self) -> bool {
        let key = "idle_timeout_seconds";
        self.written.get(key).or(self.written.find(&["lifecycle", key])).is_some()
    }

    /// The text of `enabled`, if it has variables. It is decided when the server is resolved.
    pub(in crate::config) fn enabled_variable(&self) -> Option<&str> {
        self.written.get("enabled")?.text().filter(|it| VariableStyle::Standard.has_references(it))
    }

    /// Whether `enabled` or the tool filter has variables, so that only the resolved server tells.
    pub(crate) fn has_variable_switches(&self) -> bool {
        let globs = self.tools.include.iter().chain([&self.tools.exclude]);
        let mut patterns = globs.flat_map(Globs::patterns);
        self.enabled_variable().is_some()
            || patterns.any(|it| VariableStyle::Standard.has_references(it))
    }

    /// Whether two servers were written alike.
    pub(crate) fn is_written_as(&self, other: &Self) -> bool {
        self.written == other.written
    }

    /// Sets `timeout` to the agent's, unless the entry has a `timeout` of its own.
    pub(crate) fn inherit_timeout(&mut self, timeout: Duration) {
        if self.written.get("timeout").is_none() {
            let cap = self.written.get("max_timeout").and_then(duration);
            self.timeout = timeout.min(cap.unwrap_or(timeout));
            self.max_timeout = cap.unwrap_or(DEFAULT_MAX_TIMEOUT).max(self.timeout);
        }
    }

    /// Adds the identity header to a resolved server, unless `headers` has a header of that name.
    pub(crate) fn identifying(mut self, agent: &str, user: Option<&str>) -> Self {
        if let (Some((name, identity)), ServerEndpoint::Remote(remote)) =
            (&self.credentials.identity, &mut self.endpoint)
            && !remote.headers.keys().any(|known| known.eq_ignore_ascii_case(name))
        {
            let encode = |text| utf8_percent_encode(text, ESCAPED).to_string();
            let value = match identity {
                IdentitySource::Fixed(value) => Some(value.clone()),
                IdentitySource::Agent => Some(encode(agent)),
                IdentitySource::User => user.map(encode),
            };
            remote.headers.extend(value.map(|value| (name.clone(), value)));
        }
        self
    }

    /// Resolves a path in one of this server's sections: `~` is the user's home folder, and a
    /// relative path starts at the config file's folder.
    pub(crate) fn locate(&self, path: &str) -> PathBuf {
        let home = std::env::home_dir().unwrap_or("~".into());
        self.scope.base.clone().unwrap_or_default().join(expand_home(path.to_owned(), &home))
    }

    /// The values to redact from every message about this resolved server, longest first.
    pub(crate) fn secrets(&self) -> Vec<String> {
        secrets::of_server(self)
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

/// The value of `protocol`: the era to speak, or `Auto` to probe for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Protocol {
    Auto,
    Modern,
    Legacy,
}

pub(crate) const PROTOCOLS: &[(&str, Protocol)] = &[
    ("auto", Protocol::Auto),
    ("modern", Protocol::Modern),
    ("legacy", Protocol::Legacy),
    ("stateless", Protocol::Modern),
    ("2026-07-28", Protocol::Modern),
    ("handshake", Protocol::Legacy),
];

/// The value of `share`: which callers use the same upstream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Share {
    All,
    Agent,
    User,
    Session,
}

pub(crate) const SHARES: &[(&str, Share)] = &[
    ("all", Share::All),
    ("agent", Share::Agent),
    ("user", Share::User),
    ("session", Share::Session),
];

/// The value of `trust`: whether the server's claims about its own tools are believed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Trust {
    Full,
    Untrusted,
}

pub(crate) const TRUSTS: &[(&str, Trust)] =
    &[("full", Trust::Full), ("untrusted", Trust::Untrusted)];

/// The `retry` map: when a failed server is tried again.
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
    /// The time limit on a periodic liveness check.
    pub keepalive_timeout: Duration,
    /// The time limit on checking a connection that may be dead.
    pub check_timeout: Duration,
}

/// The `breaker` map: how many failures in a row open the circuit breaker, and for how long.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct BreakerSettings {
    pub strikes: u32,
    pub open_for: Duration,
}

/// A folder that is offered to the server in answer to `roots/list`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Root {
    pub uri: String,
    pub name: Option<String>,
}

/// The `sampling` map: limits on the server's requests for a model. A limit is `None` if the
/// operator did not set it.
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

/// The `elicitation` map: whether the server may ask the user, and how long an answer may take.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ElicitationSettings {
    pub enabled: bool,
    pub timeout: Option<Duration>,
}

impl ServerConfig {
    /// Whether it is up to a user to give this server a login, in a copy with or without a user.
    pub(crate) fn logs_in_each_user(&self, has_user: bool) -> bool {
        let is_personal = self.share == Share::User || (self.share == Share::Session && has_user);
        match &self.credentials.auth {
            super::credentials::Auth::Exchange(_) => !has_user,
            auth => is_personal && auth.is_interactive(),
        }
    }
}
