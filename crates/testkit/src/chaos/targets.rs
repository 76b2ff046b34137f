//! The servers of a chaos run, and the faults that are injected into them.

use std::cell::Cell;
use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::CallClock;
use crate::process::{self, Frozen, Signal};
use crate::{Era, Quirk, Script, Server, Transport};

/// How many calls, to all servers, pass between two faults of one server.
const CALLS_BETWEEN_FAULTS: std::ops::Range<usize> = 200..1400;

/// A call's timeout, in seconds. A long freeze outlasts both this timeout and the health check that
/// follows.
const TIMEOUT: f64 = 0.5;

/// One server of the run.
pub struct Target {
    pub name: &'static str,
    pub era: Era,
    pub server: Server,
    /// The process that served the latest call.
    pub pid: Cell<Option<u32>>,
    transport: Transport,
    processes: usize,
}

impl Target {
    pub fn all() -> Vec<Self> {
        let kinds = [
            ("launched", Era::Legacy, Transport::Stdio),
            ("child", Era::Modern, Transport::Stdio),
            ("json", Era::Legacy, Transport::Json),
            ("events", Era::Modern, Transport::Events),
            ("sse", Era::Legacy, Transport::Sse),
            ("tls", Era::Modern, Transport::Tls),
        ];
        let targets = kinds.map(|(name, era, transport)| {
            let launched = name == "launched";
            let instructions = Some(Self::instructions(name));
            let script = Script { instructions, ..Script::new(era).named(name) };
            let script = if launched { script.with(Quirk::Launcher) } else { script };
            // The launched server has a replica, and each of the two has a launcher.
            let processes = if launched { 4 } else { usize::from(transport == Transport::Stdio) };
            let server = Server::new(transport, script);
            Self { name, era, server, pid: Cell::new(None), transport, processes }
        });
        targets.into()
    }

    /// The instructions of the server with this name.
    pub fn instructions(name: &str) -> String {
        format!("How to use {name}.")
    }

    /// Whether the server also asks questions after its reply. It has one stream for all calls and
    /// no interactive tool, so all its questions must be refused.
    pub fn asks_late(&self) -> bool {
        self.transport == Transport::Sse
    }

    /// The server's config entry, with the retry delays scaled from seconds to tens of
    /// milliseconds.
    pub fn entry(&self) -> Value {
        let is_interactive = (self.era, self.transport) == (Era::Legacy, Transport::Stdio);
        self.server.entry_with(json!({
            "interactive": if is_interactive { json!(["ask"]) } else { json!([]) },
            "max_processes": if is_interactive { 2 } else { 1 },
            "elicitation": {"timeout": 2},
            "timeout": TIMEOUT,
            "breaker": {"open_for": 0.05},
            "retry": {
                "backoff_base_s": 0.01,
                "backoff_max_s": 0.1,
                "cooldown": 0.01,
                "cooldown_max": 0.1,
                "park_interval": 0.1,
                "park_interval_max": 0.2,
                "check_timeout": TIMEOUT,
            },
        }))
    }

    /// How many processes run beyond those that one healthy upstream needs.
    pub fn surplus_processes(&self) -> usize {
        self.server.ledger().alive().len().saturating_sub(self.processes)
    }

    /// Injects random faults until the calls end. Returns the name of each fault.
    pub async fn inject_faults(&self, mut rng: Rng, clock: &CallClock) -> Vec<&'static str> {
        let mut faults = Vec::new();
        loop {
            let due = clock.started.get() + rng.usize(CALLS_BETWEEN_FAULTS);
            if due >= clock.end {
                return faults;
            }
            while clock.started.get() < due {
                sleep(Duration::from_millis(5)).await;
            }
            let lasting = match rng.u8(..8) {
                0 => Duration::from_secs_f64(3.0 * TIMEOUT),
                _ => Duration::from_millis(rng.u64(5..100)),
            };
            faults.extend(match self.transport {
                Transport::Stdio => self.fault_child(rng.u8(..4), lasting).await,
                _ => Some(self.fault_remote(rng.u8(..4), lasting).await),
            });
        }
    }

    async fn fault_child(&self, choice: u8, lasting: Duration) -> Option<&'static str> {
        let pid = self.pid.take().filter(|&pid| self.server.owns(pid))?;
        if choice == 0 {
            let _frozen = Frozen::new(pid);
            sleep(lasting).await;
            return Some("frozen");
        }
        process::signal(pid, if choice == 1 { Signal::TERM } else { Signal::KILL });
        Some("killed")
    }

    async fn fault_remote(&self, choice: u8, lasting: Duration) -> &'static str {
        match choice {
            0 => {
                self.server.set_frozen(true);
                sleep(lasting).await;
                self.server.set_frozen(false);
                "frozen"
            }
            1 => {
                self.server.go_down().await;
                sleep(lasting.min(Duration::from_millis(100))).await;
                self.server.come_up();
                "killed"
            }
            2 if self.transport == Transport::Json => {
                self.server.forget_sessions();
                "made to forget its sessions"
            }
            _ => {
                self.server.drop_connections();
                "cut off"
            }
        }
    }
}
