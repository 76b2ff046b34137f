//! Decides when to connect, when to retry and when to give up.

use std::time::Duration;

use tokio::time::Instant;

use crate::config::RetrySettings;

/// The share by which a delay varies, to spread the retries of servers that failed together.
const JITTER: f64 = 0.2;

/// Where a server is in its cycle of connecting and failing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    /// Not started, or recycled. A call → `Connecting`.
    Asleep,
    /// Success → `Connected`. Failure → `Backoff` or `Parked`.
    Connecting,
    /// Serving. `has_served`: a call or a health check has succeeded on this connection. `suspect`:
    /// a request failed, and a health check is due. A loss → `Connecting` at once if `has_served`,
    /// otherwise as a failed attempt.
    Connected { has_served: bool, suspect: bool },
    /// Waiting to retry. At `until` → `Connecting`.
    Backoff { until: Instant },
    /// Retries are given up. At `probe_at`, or for a call after `cooldown` → `Connecting`, for one
    /// attempt.
    Parked { probe_at: Instant, cooldown: Instant },
    /// Final.
    Stopped,
}

/// The kind of failure that ended a connection, or an attempt to connect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FailureClass {
    Transient,
    Permanent,
    /// The credentials were refused.
    Unauthorized,
    /// The server is up and wants a new handshake.
    Expired,
}

/// The state machine behind reconnection: exponential backoff, then parking.
pub(crate) struct Supervisor {
    retry: RetrySettings,
    rng: fastrand::Rng,
    phase: Phase,
    /// Failures since a connection last served a request.
    failures: u32,
    /// Times parked since a connection last served a request.
    parks: u32,
    ever_connected: bool,
}

impl Supervisor {
    pub fn new(retry: RetrySettings, rng: fastrand::Rng) -> Self {
        Self { retry, rng, phase: Phase::Asleep, failures: 0, parks: 0, ever_connected: false }
    }

    pub fn phase(&self) -> Phase {
        self.phase
    }

    pub fn failures(&self) -> u32 {
        self.failures
    }

    /// When the next attempt starts by itself.
    pub fn next_attempt(&self) -> Option<Instant> {
        match self.phase {
            Phase::Backoff { until: at } | Phase::Parked { probe_at: at, .. } => Some(at),
            _ => None,
        }
    }

    /// Starts the next attempt if it is due.
    pub fn tick(&mut self, now: Instant) {
        if self.next_attempt().is_some_and(|at| at <= now) {
            self.phase = Phase::Connecting;
        }
    }

    /// A caller wants the server: starts an attempt, unless a backoff or a cooldown forbids it.
    pub fn wake(&mut self, now: Instant) {
        match self.phase {
            Phase::Asleep => self.phase = Phase::Connecting,
            Phase::Parked { cooldown, .. } if cooldown <= now => self.phase = Phase::Connecting,
            _ => self.tick(now),
        }
    }

    /// An operator wants a new connection, which costs no retry and resets the backoff.
    pub fn reconnect(&mut self) {
        if self.phase != Phase::Stopped {
            (self.phase, self.failures, self.parks) = (Phase::Connecting, 0, 0);
        }
    }

    pub fn connected(&mut self) {
        if self.phase == Phase::Connecting {
            self.phase = Phase::Connected { has_served: false, suspect: false };
            self.ever_connected = true;
        }
    }

    /// The connection served a call or a health check.
    pub fn mark_healthy(&mut self) {
        if let Phase::Connected { .. } = self.phase {
            (self.phase, self.failures, self.parks) =
                (Phase::Connected { has_served: true, suspect: false }, 0, 0);
        }
    }

    pub fn mark_suspect(&mut self) {
        if let Phase::Connected { suspect, .. } = &mut self.phase {
            *suspect = true;
        }
    }

    /// The connection was closed to save resources.
    pub fn recycled(&mut self) {
        if let Phase::Connected { .. } = self.phase {
            self.phase = Phase::Asleep;
        }
    }

    pub fn stop(&mut self) {
        self.phase = Phase::Stopped;
    }

    /// The connection was lost, or the attempt to connect failed.
    pub fn failed(&mut self, class: FailureClass, now: Instant) {
        let (was_live, has_served) = match self.phase {
            Phase::Connected { has_served, .. } => (true, has_served),
            Phase::Connecting => (false, false),
            _ => return,
        };
        // If this connection served a request, reconnect at once without counting a failure. An
        // expired token thus gets one retry before the server is parked.
        if has_served && class != FailureClass::Permanent {
            self.phase = Phase::Connecting;
            return;
        }
        self.failures = self.failures.saturating_add(1);
        let retries = if self.ever_connected {
            self.retry.max_retries
        } else {
            self.retry.first_connect_retries
        };
        self.phase = match class {
            FailureClass::Permanent | FailureClass::Unauthorized => self.park(now),
            _ if self.failures > retries || self.parks > 0 => self.park(now),
            FailureClass::Expired if was_live => Phase::Connecting,
            _ => {
                let delay =
                    doubled(self.retry.backoff_base, self.failures - 1, self.retry.backoff_max);
                Phase::Backoff { until: now + self.jittered(delay) }
            }
        };
    }

    fn park(&mut self, now: Instant) -> Phase {
        let interval = doubled(self.retry.park_interval, self.parks, self.retry.park_interval_max);
        let cooldown = doubled(self.retry.cooldown, self.parks, self.retry.cooldown_max);
        self.parks = self.parks.saturating_add(1);
        Phase::Parked { probe_at: now + self.jittered(interval), cooldown: now + cooldown }
    }

    fn jittered(&mut self, delay: Duration) -> Duration {
        if self.retry.jitter {
            delay.mul_f64(1.0 - JITTER + 2.0 * JITTER * self.rng.f64())
        } else {
            delay
        }
    }
}

fn doubled(base: Duration, times: u32, cap: Duration) -> Duration {
    base.saturating_mul(1 << times.min(31)).min(cap)
}
