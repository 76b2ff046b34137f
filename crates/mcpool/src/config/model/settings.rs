//! The settings that apply to a whole pool, and their defaults.

use std::time::Duration;

use super::osv::OsvSettings;

/// The top-level settings that belong to no agent.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PoolSettings {
    pub startup_wait: Duration,
    pub max_agents: usize,
    pub limits: Limits,
    pub osv: OsvSettings,
    pub daemon: DaemonSettings,
    pub registry_url: Option<String>,
}

/// The `daemon` map: when the daemon and its servers stop.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct DaemonSettings {
    /// How long the daemon outlives its last client.
    pub idle_exit: Duration,
    /// How long a server outlives its last client, which may only be restarting.
    pub linger: Duration,
    /// How long an editor's server may be idle before it is stopped. `None` is for ever.
    pub idle_sleep: Option<Duration>,
    /// How long an editor's handshake waits for servers that have never listed.
    pub handshake_wait: Duration,
}

/// The bounds on what clients and servers may ask of mcpool.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Limits {
    /// The largest message, in either direction.
    pub message_bytes: usize,
    /// The deepest nesting of a message.
    pub json_depth: usize,
    /// The most pages read of one list.
    pub list_pages: usize,
    /// The most entries read of one list, valid or not.
    pub list_items: usize,
    /// The longest exposed name.
    pub name_length: usize,
    /// The most client connections at once.
    pub connections: usize,
    /// How long a client may pause within a request, or not read.
    pub stall: Duration,
    /// The most legacy client sessions at once.
    pub client_sessions: usize,
    /// How long an unused client session lives.
    pub session_idle: Duration,
    /// The most calls that one principal has in flight.
    pub calls_in_flight: usize,
    /// The most calls that one principal has paused, waiting for answers to questions.
    pub parked_calls: usize,
    /// The most bytes of large messages held at each stage: requests, partly read replies, and
    /// replies that clients have yet to read.
    pub buffered_bytes: usize,
    /// How long shutdown waits for calls in flight.
    pub drain: Duration,
    /// How long a script may compute.
    pub code_compute: Duration,
    /// How long a script may take in all, with its calls and their approvals.
    pub code_timeout: Duration,
    /// The most memory of a script.
    pub code_memory_bytes: usize,
    /// The most that a script may print and return.
    pub code_output_bytes: usize,
    /// The most calls that a script may make.
    pub code_calls: usize,
    /// The most scripts that one user or principal runs at once. A pool runs four times as many.
    pub code_scripts: usize,
}

pub(crate) const DEFAULT_STARTUP_WAIT: Duration = Duration::from_secs(10);

impl Default for PoolSettings {
    fn default() -> PoolSettings {
        PoolSettings {
            startup_wait: DEFAULT_STARTUP_WAIT,
            max_agents: 32,
            daemon: DaemonSettings {
                idle_exit: Duration::from_secs(300),
                linger: Duration::from_secs(2),
                idle_sleep: Some(Duration::from_secs(1800)),
                handshake_wait: Duration::from_millis(500),
            },
            registry_url: None,
            limits: Limits::default(),
            osv: OsvSettings::default(),
        }
    }
}

impl Default for Limits {
    fn default() -> Limits {
        Limits {
            // A resource of 50 MiB fits, in base64.
            message_bytes: 80 << 20,
            json_depth: 128,
            list_pages: 50,
            // Some 30 MiB of bookkeeping, however small the entries are.
            list_items: 100_000,
            // The lowest limit among the model providers.
            name_length: 64,
            // Two for each session: a notification stream, and a connection for calls.
            connections: 40_000,
            stall: Duration::from_secs(30),
            client_sessions: 20_000,
            session_idle: Duration::from_secs(1800),
            calls_in_flight: 4096,
            parked_calls: 256,
            buffered_bytes: 1 << 30,
            drain: Duration::from_secs(10),
            code_compute: Duration::from_secs(5),
            // Three calls at the default `timeout`.
            code_timeout: Duration::from_secs(900),
            code_memory_bytes: 128 << 20,
            // Some 16,000 tokens.
            code_output_bytes: 64 << 10,
            code_calls: 200,
            code_scripts: 16,
        }
    }
}
