//! The callers' side of the lifecycle: getting a connection, counting calls, and reading status.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use tokio::time::Instant;

use super::{Lifecycle, LifecycleState};
use crate::base::deadline::timeout_at;
use crate::base::error::{Failure, FailureKind};
use crate::upstream::connection::Connection;
use crate::upstream::state::{Admission, Phase};
use crate::upstream::status::{ServerState, ServerStatus};

/// A call waits for a retry that is at most this far off, which covers the first backoff.
const RETRY_WAIT: Duration = Duration::from_millis(1250);
/// How long a call waits for an attempt to connect to a server that has failed repeatedly.
const FAILING_SERVER_WAIT: Duration = Duration::from_secs(5);

/// A connection that a call may use.
pub(crate) struct Admitted<'a> {
    pub connection: Arc<Connection>,
    /// Set if the call is the breaker's trial, whose end must be reported.
    trial: Option<&'a Lifecycle>,
}

impl Drop for Admitted<'_> {
    fn drop(&mut self) {
        if let Some(lifecycle) = self.trial {
            lifecycle.lock().breaker.trial_ended(Instant::now());
        }
    }
}

impl Lifecycle {
    /// Returns the current connection, if the breaker lets the call through. Starts a sleeping
    /// server, and waits for at most one attempt to connect. `server` is the name for messages.
    pub async fn admit(&self, server: &str) -> Result<Admitted<'_>, Failure> {
        match self.healthy.load_full() {
            Some(connection) => Ok(Admitted { connection, trial: None }),
            None => Box::pin(self.admit_under_lock(server)).await,
        }
    }

    async fn admit_under_lock(&self, server: &str) -> Result<Admitted<'_>, Failure> {
        let mut waiting_since = None;
        loop {
            // Made before the state is read, so that no change is missed.
            let changed = self.changed.notified();
            let deadline = {
                let (mut state, now) = (self.lock(), Instant::now());
                state.was_called = true;
                let (since, failed_attempts) =
                    *waiting_since.get_or_insert((now, state.failed_attempts));
                if let (Phase::Connected { suspect: false, .. }, Some(connection)) =
                    (state.supervisor.phase(), state.connection.clone())
                {
                    return match state.breaker.admit(now) {
                        Admission::Refused(until) => {
                            Err(breaker_open(server, until.map(|until| until - now)))
                        }
                        admission => Ok(Admitted {
                            connection,
                            trial: (admission == Admission::Trial).then_some(self),
                        }),
                    };
                }
                if state.failed_attempts != failed_attempts {
                    return Err(unavailable(&state, server, now));
                }
                state.supervisor.wake(now);
                let keeps_failing = state.supervisor.failures() > 1;
                let max_wait = match state.supervisor.phase() {
                    Phase::Backoff { until } if until > now + RETRY_WAIT => Duration::ZERO,
                    Phase::Parked { .. } | Phase::Stopped => Duration::ZERO,
                    _ if keeps_failing => FAILING_SERVER_WAIT,
                    _ => self.server.config.connect_timeout + FAILING_SERVER_WAIT,
                };
                if since + max_wait <= now {
                    return Err(unavailable(&state, server, now));
                }
                since + max_wait
            };
            self.wake_driver.notify_one();
            let _ = timeout_at(deadline, changed).await;
        }
    }

    /// The failure that tells a caller why the server has no connection.
    pub fn unavailable(&self, server: &str) -> Failure {
        unavailable(&self.lock(), server, Instant::now())
    }

    /// Counts a call that holds or awaits a permit.
    pub fn call_started(&self) {
        self.calls_in_flight.fetch_add(1, SeqCst);
    }

    /// Undoes [`Self::call_started`].
    pub fn call_ended(&self) {
        let unless_last = |calls: usize| (calls > 1).then(|| calls - 1);
        if self.calls_in_flight.fetch_update(SeqCst, SeqCst, unless_last).is_err() {
            // The time comes first, or the server could seem to have been idle all through the call.
            self.lock().last_used = Instant::now();
            self.calls_in_flight.fetch_sub(1, SeqCst);
            self.changed.notify_waiters();
        }
    }

    pub fn calls_in_flight(&self) -> usize {
        self.calls_in_flight.load(SeqCst)
    }

    /// When the instance last connected or became idle.
    pub fn last_used(&self) -> Instant {
        self.lock().last_used
    }

    /// Resolves once no call is in flight.
    pub async fn idle(&self) {
        loop {
            let changed = self.changed.notified();
            if self.calls_in_flight() == 0 {
                return;
            }
            changed.await;
        }
    }

    /// Fills in the part of a status that is about the connection.
    pub fn status(&self, base: ServerStatus) -> ServerStatus {
        let (state, now) = (self.lock(), Instant::now());
        let last_error = state.last_error.as_ref().map(|(_, reason)| reason.clone());
        let shown = match state.supervisor.phase() {
            Phase::Asleep => ServerState::Asleep,
            Phase::Connecting if last_error.is_none() => ServerState::Connecting,
            Phase::Connecting | Phase::Backoff { .. } => ServerState::Reconnecting,
            Phase::Connected { suspect: false, .. } => ServerState::Connected,
            Phase::Connected { .. } => ServerState::Suspect,
            Phase::Parked { .. } => ServerState::Parked,
            Phase::Stopped => ServerState::Stopped,
        };
        let transport = state.connection.as_ref().map(|connection| &connection.transport);
        let next_retry = state.supervisor.next_attempt().or(state.breaker.open_until(now));
        let is_down = matches!(shown, ServerState::Reconnecting | ServerState::Parked);
        ServerStatus {
            state: shown,
            error: last_error.clone().filter(|_| is_down),
            needs_login: is_down && matches!(state.last_error, Some((FailureKind::NeedsLogin, _))),
            stray_lines: state.stray_lines,
            last_error,
            transport: transport.map(|it| it.name().to_owned()).or(base.transport),
            pid: transport.and_then(|it| Some(it.stdio()?.pid())),
            restarts: state.connects.saturating_sub(1),
            breaker: state.breaker.name(now).to_owned(),
            next_retry_ms: next_retry.map(|at| millis(at.saturating_duration_since(now))),
            calls_in_flight: self.calls_in_flight(),
            ..base
        }
    }
}

fn unavailable(state: &LifecycleState, server: &str, now: Instant) -> Failure {
    let (kind, reason) = match (state.supervisor.phase(), &state.last_error) {
        (Phase::Stopped, _) => {
            return Failure::new(
                FailureKind::Unavailable,
                format!("The server {server:?} was shut down. The call was not sent."),
            );
        }
        (_, Some((kind, reason))) => (*kind, reason.as_str()),
        (_, None) => (FailureKind::Unavailable, "it is still starting"),
    };
    let retry_at = match state.supervisor.phase() {
        Phase::Parked { probe_at, cooldown } => probe_at.min(cooldown),
        Phase::Backoff { until } => until,
        _ => now + RETRY_WAIT,
    };
    Failure::new(
        kind,
        format!("The server {server:?} is unavailable: {reason}. The call was not sent."),
    )
    .about(server)
    .with_retry_after(retry_at.saturating_duration_since(now).max(Duration::from_millis(1)))
}

fn breaker_open(server: &str, left: Option<Duration>) -> Failure {
    let message = format!(
        "The server {server:?} keeps failing, so its circuit breaker is open. The call was not sent."
    );
    Failure::new(FailureKind::Unavailable, message).with_retry_after(left.unwrap_or(RETRY_WAIT))
}

fn millis(duration: Duration) -> u64 {
    u64::try_from(duration.as_millis()).unwrap_or(u64::MAX)
}
