//! An upstream's changing state, and the events that change it.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use super::breaker::{Admission, Breaker};
use super::connection::Connection;
use super::handshake::Dialect;
use super::listing::Listing;
use super::supervisor::{Ending, Phase, Supervisor};
use super::{Core, PendingLists};
use crate::base::error::{Failure, FailureKind};
use crate::config::ServerConfig;
use crate::credentials::LoginListener;
use crate::net::{Cause, Fault};

/// A call waits for a retry that is this close, which covers the ladder's first step.
const RETRY_WAIT: Duration = Duration::from_millis(1250);
/// How long a call waits on an attempt at a server that has failed repeatedly.
const DOUBTFUL_WAIT: Duration = Duration::from_secs(5);

pub(super) struct State {
    pub supervisor: Supervisor,
    pub breaker: Breaker,
    pub connection: Option<Arc<Connection>>,
    pub dialect: Option<Dialect>,
    pub listing: Option<Arc<Listing>>,
    pub listed_at: Instant,
    /// Moves ahead of the clock with each fetch of a list.
    pub relist_debt: Instant,
    pub awaited: PendingLists,
    /// Redacted, with the kind that a call would fail with.
    pub last_error: Option<(FailureKind, String)>,
    pub connects: u64,
    pub failed_attempts: u64,
    /// Calls that hold or await a turn.
    pub in_flight: usize,
    pub last_used: Instant,
    last_strike: Option<Instant>,
    /// A call timed out, which is a strike only if the check fails too.
    timed_out: bool,
}

impl State {
    pub fn new(config: &ServerConfig, now: Instant) -> Self {
        Self {
            supervisor: Supervisor::new(config.retry.clone(), fastrand::Rng::new()),
            breaker: Breaker::new(config.breaker),
            connection: None,
            dialect: None,
            listing: None,
            listed_at: now,
            relist_debt: now,
            awaited: PendingLists::FirstAttempt { since: now },
            last_error: None,
            connects: 0,
            failed_attempts: 0,
            in_flight: 0,
            last_used: now,
            last_strike: None,
            timed_out: false,
        }
    }

    pub fn is_current(&self, connection: &Connection) -> bool {
        self.connection.as_deref().is_some_and(|current| std::ptr::eq(current, connection))
    }

    /// Calls that were in flight together and failed together are one strike.
    fn strike(&mut self, sent_at: Instant) {
        if self.last_strike.is_none_or(|last| last <= sent_at) {
            let now = Instant::now();
            self.last_strike = Some(now);
            self.breaker.strike(now);
        }
    }
}

/// A connection that a call may use.
pub(super) struct Admitted<'a> {
    pub connection: Arc<Connection>,
    /// Set if the call is the breaker's trial.
    trial: Option<&'a Core>,
}

impl Drop for Admitted<'_> {
    fn drop(&mut self) {
        if let Some(core) = self.trial {
            core.state.lock().breaker.trial_ended(Instant::now());
        }
    }
}

fn ending(cause: &Cause) -> Ending {
    match cause {
        Cause::Misconfigured(_) | Cause::NotMcp(_) => Ending::Permanent,
        Cause::Unauthorized(_) | Cause::NeedsLogin(_) => Ending::Unauthorized,
        Cause::SessionExpired | Cause::RevisionChanged => Ending::Expired,
        _ => Ending::Transient,
    }
}

impl Core {
    /// The live connection. Starts a sleeping server, and waits for at most one attempt.
    pub(super) async fn admit(&self, server: &str) -> Result<Admitted<'_>, Failure> {
        let mut waiting_since = None;
        loop {
            // Made before the state is read, so that no change is missed.
            let changed = self.changed.notified();
            let deadline = {
                let (mut state, now) = (self.state.lock(), Instant::now());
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
                    return Err(down(&state, server, now));
                }
                state.supervisor.wake(now);
                let is_doubtful = state.supervisor.failures() > 1;
                let patience = match state.supervisor.phase() {
                    Phase::Backoff { until } if until > now + RETRY_WAIT => Duration::ZERO,
                    Phase::Parked { .. } | Phase::Stopped => Duration::ZERO,
                    _ if is_doubtful => DOUBTFUL_WAIT,
                    _ => self.config.connect_timeout + DOUBTFUL_WAIT,
                };
                if since + patience <= now {
                    return Err(down(&state, server, now));
                }
                since + patience
            };
            self.kick.notify_one();
            let _ = timeout_at(deadline, changed).await;
        }
    }

    /// Why calls cannot be served, for a server that has no connection.
    pub(crate) fn unavailable(&self, server: &str) -> Failure {
        down(&self.state.lock(), server, Instant::now())
    }

    pub(crate) fn wake(&self) {
        self.state.lock().supervisor.wake(Instant::now());
        self.kick.notify_one();
    }

    pub(super) async fn go_live(
        self: &Arc<Self>,
        connection: &Arc<Connection>,
        listing: Listing,
    ) -> Result<(), Cause> {
        let tools = listing.list(super::ListKind::Tools).items.len();
        self.publish(&mut *self.screen.turn.lock().await, listing).await;
        {
            let (mut state, now) = (self.state.lock(), Instant::now());
            if state.supervisor.phase() != Phase::Connecting {
                return Err(Cause::Closed);
            }
            state.supervisor.connected();
            state.breaker.reconnected(now);
            state.connection = Some(connection.clone());
            state.dialect = Some(Dialect::of(connection));
            state.connects += 1;
            state.last_used = now;
        }
        tracing::info!(server = self.label, era = connection.era().name(), tools, "connected");
        self.stop_awaiting();
        // It may have closed just now, while it was not yet the current one.
        let closed = connection.table.lock().closed().cloned();
        closed.inspect(|cause| self.lose(connection, cause));
        Ok(())
    }

    pub(super) async fn attempt_failed(&self, cause: &Cause) {
        {
            let mut state = self.state.lock();
            state.failed_attempts += 1;
            // A silent server may be one that has changed its era; an outage says nothing.
            if matches!(cause, Cause::Protocol(_) | Cause::Exited(_))
                && state.supervisor.failures() > 0
            {
                state.dialect = None;
            }
            self.record_failure(&mut state, cause);
        }
        self.stop_awaiting();
        self.release_claim().await;
    }

    /// New calls go elsewhere from now on. Those in flight are left to their own fate.
    pub(super) fn lose(&self, connection: &Connection, cause: &Cause) {
        let mut state = self.state.lock();
        if state.is_current(connection) {
            if matches!(cause, Cause::RevisionChanged) {
                state.dialect = None;
            }
            self.record_failure(&mut state, cause);
            self.retire(state);
        }
    }

    fn record_failure(&self, state: &mut State, cause: &Cause) {
        let reason = self.sanitize(cause);
        state.supervisor.failed(ending(cause), Instant::now());
        match (cause, state.supervisor.phase()) {
            (_, Phase::Stopped) => {}
            (Cause::SessionExpired, _) => {
                tracing::info!(server = self.label, "renewing the session")
            }
            (_, Phase::Parked { .. }) => tracing::warn!(server = self.label, "parked: {reason}"),
            _ => tracing::warn!(server = self.label, "reconnecting: {reason}"),
        }
        let kind = if matches!(cause, Cause::Unauthorized(_) | Cause::NeedsLogin(_)) {
            FailureKind::NeedsLogin
        } else {
            FailureKind::Unavailable
        };
        state.last_error = Some((kind, reason));
    }

    /// Lets go of the current connection, outside the lock, and tells those who wait.
    pub(super) fn retire(
        &self,
        mut state: parking_lot::MutexGuard<'_, State>,
    ) -> Option<Arc<Connection>> {
        let connection = state.connection.take();
        drop(state);
        connection.as_ref().inspect(|connection| connection.retired.cancel());
        self.kick.notify_one();
        self.changed.notify_waiters();
        connection
    }

    pub(super) fn recycle(
        &self,
        connection: &Connection,
        is_due: impl FnOnce(&State) -> bool,
    ) -> bool {
        let mut state = self.state.lock();
        let is_due = state.is_current(connection) && is_due(&state);
        if is_due {
            state.supervisor.recycled();
            self.retire(state);
            tracing::info!(server = self.label, "stopped until the next call");
        }
        is_due
    }

    pub(super) fn served(&self, connection: &Connection) {
        connection.heard.store(true, std::sync::atomic::Ordering::Relaxed);
        let mut state = self.state.lock();
        state.breaker.replied();
        if state.is_current(connection)
            && state.supervisor.phase() != (Phase::Connected { proven: true, suspect: false })
        {
            drop(state);
            self.check_passed(connection);
        }
    }

    pub(super) fn call_failed(&self, connection: &Connection, fault: &Fault, sent_at: Instant) {
        {
            let mut state = self.state.lock();
            match fault.cause {
                Cause::Exited(_)
                | Cause::Broken(_)
                | Cause::Unreachable(_)
                | Cause::NotMcp(_)
                | Cause::Status { status: 500.., .. } => {
                    state.strike(sent_at);
                }
                Cause::Timeout(_) => state.timed_out = true,
                Cause::Malformed(_) | Cause::RateLimited(_) => state.breaker.replied(),
                _ => {}
            }
        }
        self.disturbed(connection, &fault.cause);
    }

    /// Draws from one failed request what follows for its connection.
    pub(super) fn disturbed(&self, connection: &Connection, cause: &Cause) {
        match cause {
            Cause::SessionExpired
            | Cause::RevisionChanged
            | Cause::Unauthorized(401)
            | Cause::Unreachable(_) => self.lose(connection, cause),
            Cause::Broken(_)
            | Cause::Status { .. }
            | Cause::NotMcp(_)
            | Cause::Timeout(_)
            | Cause::NeedsLogin(_)
            | Cause::Backlog => {
                let mut state = self.state.lock();
                if state.is_current(connection)
                    && matches!(state.supervisor.phase(), Phase::Connected { suspect: false, .. })
                {
                    state.supervisor.suspected();
                    connection.check_due.notify_one();
                    drop(state);
                    self.state_changed();
                }
            }
            _ => {}
        }
    }

    pub(super) fn check_passed(&self, connection: &Connection) {
        let mut state = self.state.lock();
        if state.is_current(connection) {
            state.supervisor.proved();
            state.timed_out = false;
            drop(state);
            self.changed.notify_waiters();
            self.state_changed();
        }
    }

    pub(super) fn check_failed(&self, connection: &Connection, cause: &Cause) {
        {
            let mut state = self.state.lock();
            if std::mem::take(&mut state.timed_out) {
                state.strike(Instant::now());
            }
        }
        self.lose(connection, cause);
        if let Cause::Timeout(_) = cause {
            connection.close(&Cause::Broken("the server stopped answering".to_owned()));
        }
    }
}

impl LoginListener for Core {
    /// Calls in flight finish on the old connection.
    fn login_changed(&self) {
        let mut state = self.state.lock();
        match state.supervisor.phase() {
            Phase::Asleep | Phase::Connecting | Phase::Stopped => return,
            _ => state.awaited = PendingLists::FirstAttempt { since: Instant::now() },
        }
        state.supervisor.reconnect();
        state.breaker.replied();
        self.retire(state);
        self.listing_changed();
    }
}

fn down(state: &State, server: &str, now: Instant) -> Failure {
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
