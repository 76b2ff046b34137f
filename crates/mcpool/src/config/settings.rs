//! The settings of a whole pool.

use std::time::Duration;

use super::Diagnostic;
use super::entry::MAX_COUNT;
use super::guards::OsvSettings;
use super::table::Table;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PoolSettings {
    pub startup_wait: Duration,
    pub max_agents: usize,
    pub limits: Limits,
    pub osv: OsvSettings,
    pub daemon: DaemonSettings,
}

/// When the daemon lets go.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct DaemonSettings {
    /// How long the daemon outlives its last client.
    pub idle_exit: Duration,
    /// How long a server outlives its last client, which may only be restarting.
    pub linger: Duration,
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
    /// The most calls that one principal has waiting for answers.
    pub parked_calls: usize,
    /// The most bytes of large messages held at each stage: requests, partly read replies, and
    /// replies that clients have yet to read.
    pub buffered_bytes: usize,
    /// How long shutdown waits for calls in flight.
    pub drain: Duration,
}

impl Default for PoolSettings {
    fn default() -> PoolSettings {
        PoolSettings {
            startup_wait: Duration::from_secs(10),
            max_agents: 32,
            daemon: DaemonSettings {
                idle_exit: Duration::from_secs(300),
                linger: Duration::from_secs(2),
            },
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
            // The lowest limit among the model providers.
            name_length: 64,
            // A standing stream and a connection for calls, for each session.
            connections: 40_000,
            stall: Duration::from_secs(30),
            client_sessions: 20_000,
            session_idle: Duration::from_secs(1800),
            calls_in_flight: 4096,
            parked_calls: 256,
            buffered_bytes: 1 << 30,
            drain: Duration::from_secs(10),
        }
    }
}

impl PoolSettings {
    /// Takes the settings that the top level of a file sets, and keeps the others.
    pub(super) fn update(&mut self, root: Table<'_>) -> Result<(), Diagnostic> {
        let wait = root.pause("startup_wait")?.or(root.pause("mcp_discovery_timeout")?);
        set(&mut self.startup_wait, wait);
        let max_agents = root.table("pool")?.count("max_agents", 1..=MAX_COUNT)?;
        set(&mut self.max_agents, max_agents.map(|it| it as usize));

        self.osv.update(root)?;
        let daemon = root.table("daemon")?;
        set(&mut self.daemon.idle_exit, daemon.pause("idle_exit")?);
        set(&mut self.daemon.linger, daemon.pause("linger")?);

        let (table, limits) = (root.table("limits")?, &mut self.limits);
        let count =
            |key, range| Ok::<_, Diagnostic>(table.count(key, range)?.map(|it| it as usize));
        set(&mut limits.message_bytes, table.bytes("message_bytes")?);
        set(&mut limits.json_depth, count("json_depth", 8..=1024)?);
        set(&mut limits.list_pages, count("list_pages", 1..=MAX_COUNT)?);
        // A shortened name needs room for its hash suffix.
        set(&mut limits.name_length, count("name_length", 16..=1024)?);
        set(&mut limits.connections, count("connections", 1..=MAX_COUNT)?);
        set(&mut limits.stall, table.duration("stall")?);
        set(&mut limits.client_sessions, count("client_sessions", 1..=MAX_COUNT)?);
        set(&mut limits.session_idle, table.duration("session_idle")?);
        set(&mut limits.calls_in_flight, count("calls_in_flight", 1..=MAX_COUNT)?);
        set(&mut limits.parked_calls, count("parked_calls", 0..=MAX_COUNT)?);
        set(&mut limits.buffered_bytes, table.bytes("buffered_bytes")?);
        set(&mut limits.drain, table.pause("drain")?);
        Ok(())
    }
}

fn set<T>(setting: &mut T, value: Option<T>) {
    if let Some(value) = value {
        *setting = value;
    }
}
