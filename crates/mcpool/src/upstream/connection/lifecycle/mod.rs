//! Which connection is the current one, and the events that change that.
//!
//! This file has the events of connecting and disconnecting. `admission` hands the connection to
//! calls, `outcomes` takes their results, and `snapshot` spares both the lock while all is well.

mod admission;
mod outcomes;
mod snapshot;

use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Weak};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use mcpool_wire::Era;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::sync::futures::Notified;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use self::snapshot::StateGuard;
use super::{Connection, DetectedProtocol};
use crate::base::error::FailureKind;
use crate::credentials::LoginListener;
use crate::net::Cause;
use crate::upstream::listing::ListKind;
use crate::upstream::server_info::ServerInfo;
use crate::upstream::state::{Breaker, FailureClass, Phase, RefreshRate, Supervisor};
use crate::upstream::watchers::Watchers;

/// How long a client's list waits for a refresh that is under way.
const REFRESH_WAIT: Duration = Duration::from_secs(1);

/// Whether a client's list should wait for this server, and why.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PendingLists {
    None,
    /// The server is on its first attempt to connect, or its first with a new login.
    FirstAttempt {
        since: Instant,
    },
    /// A list is being fetched again.
    Refresh {
        until: Instant,
    },
}

/// What has happened since the current attempt to connect began.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum SinceAttempt {
    Nothing,
    /// An operator asked for a new connection. If the attempt fails, another follows at once.
    ReconnectRequested,
    /// The login changed, so the attempt is given up and another follows at once.
    LoginChanged,
}

/// The changing state of one instance. One lock covers it all, so that each event is atomic.
struct LifecycleState {
    supervisor: Supervisor,
    breaker: Breaker,
    /// The connection that new calls use.
    connection: Option<Arc<Connection>>,
    /// The earlier connections, on which calls may still be finishing.
    retired: Vec<Weak<Connection>>,
    since_attempt: SinceAttempt,
    protocol: Option<DetectedProtocol>,
    pending_lists: PendingLists,
    refresh_rate: RefreshRate,
    /// The latest failure, redacted, with the kind that a call would fail with.
    last_error: Option<(FailureKind, String)>,
    connects: u64,
    failed_attempts: u64,
    stray_lines: u64,
    last_used: Instant,
    /// Whether any call has ever asked for a connection.
    was_called: bool,
    last_strike: Option<Instant>,
    /// Whether a call timed out, which is a strike only if the health check fails too.
    timed_out: bool,
}

impl LifecycleState {
    fn is_current(&self, connection: &Connection) -> bool {
        self.connection.as_deref().is_some_and(|current| std::ptr::eq(current, connection))
    }
}

/// Supervises the connections of one instance. The driver and the calls report events here.
pub(crate) struct Lifecycle {
    server: Arc<ServerInfo>,
    watchers: Arc<Watchers>,
    /// Reached only through [`Self::lock`].
    state: Mutex<LifecycleState>,
    /// The current connection, while a call on it would change nothing in `state`.
    healthy: ArcSwapOption<Connection>,
    /// The calls that hold or await a permit.
    calls_in_flight: AtomicUsize,
    wake_driver: Notify,
    /// Wakes the callers that wait for the state to change.
    changed: Notify,
    stopped: CancellationToken,
}

impl Lifecycle {
    /// `protocol` is what the server is known to speak, if anything.
    pub fn new(
        server: Arc<ServerInfo>,
        watchers: Arc<Watchers>,
        protocol: Option<DetectedProtocol>,
    ) -> Self {
        let now = Instant::now();
        let state = LifecycleState {
            supervisor: Supervisor::new(server.config.retry.clone(), fastrand::Rng::new()),
            breaker: Breaker::new(server.config.breaker),
            connection: None,
            retired: Vec::new(),
            since_attempt: SinceAttempt::Nothing,
            protocol,
            pending_lists: PendingLists::FirstAttempt { since: now },
            refresh_rate: RefreshRate::new(now),
            last_error: None,
            connects: 0,
            failed_attempts: 0,
            stray_lines: 0,
            last_used: now,
            was_called: false,
            last_strike: None,
            timed_out: false,
        };
        Self {
            server,
            watchers,
            state: Mutex::new(state),
            healthy: ArcSwapOption::empty(),
            calls_in_flight: AtomicUsize::new(0),
            wake_driver: Notify::new(),
            changed: Notify::new(),
            stopped: CancellationToken::new(),
        }
    }

    /// The connection that new calls use.
    pub fn connection(&self) -> Option<Arc<Connection>> {
        self.lock().connection.clone()
    }

    /// The current connection, and the earlier ones that still have calls.
    pub fn open_connections(&self) -> Vec<Arc<Connection>> {
        let state = self.lock();
        state.retired.iter().filter_map(Weak::upgrade).chain(state.connection.clone()).collect()
    }

    /// The protocol of the last connection, unless the server seems to have changed it.
    pub fn protocol(&self) -> Option<DetectedProtocol> {
        self.lock().protocol
    }

    pub fn era(&self) -> Option<Era> {
        self.protocol().map(|protocol| protocol.era)
    }

    /// Whether an attempt has failed since a connection last served a request.
    pub fn is_retrying(&self) -> bool {
        self.lock().supervisor.failures() > 0
    }

    pub fn was_called(&self) -> bool {
        self.lock().was_called
    }

    pub fn is_parked(&self) -> bool {
        matches!(self.lock().supervisor.phase(), Phase::Parked { .. })
    }

    pub fn is_stopped(&self) -> bool {
        self.stopped.is_cancelled()
    }

    /// Runs `work` until it ends or the instance is stopped.
    pub fn until_stopped<F: Future>(&self, work: F) -> impl Future<Output = Option<F::Output>> {
        self.stopped.run_until_cancelled(work)
    }

    /// Resolves at the next change. Call this before reading the state, so as to miss no change.
    pub fn changed(&self) -> Notified<'_> {
        self.changed.notified()
    }

    /// Resolves when the driver should look at the state again.
    pub fn driver_woken(&self) -> Notified<'_> {
        self.wake_driver.notified()
    }

    /// Starts the next attempt if it is due. Returns the phase and the time of the next attempt.
    pub fn tick(&self) -> (Phase, Option<Instant>) {
        let mut state = self.lock();
        state.since_attempt = SinceAttempt::Nothing;
        state.supervisor.tick(Instant::now());
        (state.supervisor.phase(), state.supervisor.next_attempt())
    }

    /// Resolves once the login that the current attempt began with has been replaced.
    pub async fn attempt_outdated(&self) {
        loop {
            let changed = self.changed.notified();
            if self.lock().since_attempt == SinceAttempt::LoginChanged {
                return;
            }
            changed.await;
        }
    }

    /// Asks the supervisor for an attempt. Any task but the driver needs [`Self::wake`].
    pub fn request_attempt(&self) {
        self.lock().supervisor.wake(Instant::now());
    }

    /// Starts a server that is asleep, or that is parked and has cooled down.
    pub fn wake(&self) {
        self.request_attempt();
        self.wake_driver.notify_one();
    }

    /// Makes a new connection the current one. Fails if the attempt was called off meanwhile.
    pub fn connected(&self, connection: &Arc<Connection>, tools: usize) -> Result<(), Cause> {
        {
            let (mut state, now) = (self.lock(), Instant::now());
            if state.supervisor.phase() != Phase::Connecting
                || state.since_attempt == SinceAttempt::LoginChanged
            {
                return Err(Cause::Closed);
            }
            state.supervisor.connected();
            state.breaker.reconnected(now);
            state.connection = Some(connection.clone());
            state.protocol = Some(connection.protocol());
            state.connects += 1;
            state.last_used = now;
        }
        tracing::info!(
            server = self.server.label,
            era = connection.era().name(),
            tools,
            "connected"
        );
        self.clear_pending_lists();
        // The connection may have closed just before it became current, which went unrecorded.
        let closed = connection.in_flight.lock().closed().cloned();
        closed.inspect(|cause| self.connection_lost(connection, cause));
        Ok(())
    }

    /// Records that an attempt to connect failed, unless the cause may have been mended meanwhile.
    pub fn attempt_failed(&self, cause: &Cause) {
        {
            let mut state = self.lock();
            if state.since_attempt != SinceAttempt::Nothing {
                return;
            }
            state.failed_attempts += 1;
            // A server that stays silent or exits again may have changed its era, so probe anew. An
            // outage says nothing of the era.
            if matches!(cause, Cause::Protocol(_) | Cause::Exited(_))
                && state.supervisor.failures() > 0
            {
                state.protocol = None;
            }
            self.record_failure(&mut state, cause);
        }
        self.clear_pending_lists();
    }

    /// Records that a connection failed, and retires it. Its calls in flight may still finish.
    pub(super) fn connection_lost(&self, connection: &Connection, cause: &Cause) {
        let mut state = self.lock();
        if state.is_current(connection) {
            if matches!(cause, Cause::RevisionChanged) {
                state.protocol = None;
            }
            self.record_failure(&mut state, cause);
            self.retire(state);
        }
    }

    /// Reports a failure to the supervisor, logs it and keeps it for the status.
    fn record_failure(&self, state: &mut LifecycleState, cause: &Cause) {
        let reason = self.server.sanitize(cause);
        state.supervisor.failed(classify(cause), Instant::now());
        match (cause, state.supervisor.phase()) {
            (_, Phase::Stopped) => {}
            (Cause::SessionExpired, _) => {
                tracing::info!(server = self.server.label, "renewing the session")
            }
            (_, Phase::Parked { .. }) => {
                tracing::warn!(server = self.server.label, "parked: {reason}")
            }
            _ => tracing::warn!(server = self.server.label, "reconnecting: {reason}"),
        }
        let kind = if matches!(cause, Cause::Unauthorized(_) | Cause::NeedsLogin(_)) {
            FailureKind::NeedsLogin
        } else {
            FailureKind::Unavailable
        };
        state.last_error = Some((kind, reason));
    }

    /// Takes the current connection out of use and wakes all who wait. The connection is returned,
    /// so that it is never dropped under the lock.
    fn retire(&self, mut state: StateGuard<'_>) -> Option<Arc<Connection>> {
        let connection = state.connection.take();
        state.retired.retain(|earlier| earlier.strong_count() > 0);
        state.retired.extend(connection.as_ref().map(Arc::downgrade));
        drop(state);
        connection.as_ref().inspect(|connection| connection.retired.cancel());
        self.wake_driver.notify_one();
        self.changed.notify_waiters();
        connection
    }

    /// Retires a connection to save resources, and puts the server to sleep. With `only_if_idle`,
    /// a call in flight prevents that. Returns whether the connection was retired.
    pub fn recycle(&self, connection: &Connection, only_if_idle: bool) -> bool {
        let mut state = self.lock();
        let is_due = state.is_current(connection) && (!only_if_idle || self.calls_in_flight() == 0);
        if is_due {
            state.supervisor.recycled();
            self.retire(state);
            tracing::info!(server = self.server.label, "stopped until the next call");
        }
        is_due
    }

    /// Starts a new attempt, with the backoff and the breaker reset. Calls in flight finish on the
    /// old connection.
    pub fn reconnect(&self) {
        let mut state = self.lock();
        state.since_attempt = state.since_attempt.max(SinceAttempt::ReconnectRequested);
        state.supervisor.reconnect();
        state.breaker.reset();
        self.retire(state);
    }

    /// Like [`Self::reconnect`], but the next connection is made only when a call needs it.
    pub fn reconnect_when_needed(&self) {
        match self.connection() {
            Some(connection) => _ = self.recycle(&connection, false),
            None if self.is_retrying() => self.reconnect(),
            None => {}
        }
    }

    /// Closes every connection and ends the driver, for good.
    pub fn stop(&self) {
        let mut state = self.lock();
        state.supervisor.stop();
        self.stopped.cancel();
        let _current = self.retire(state);
        self.open_connections().iter().for_each(|connection| connection.close(&Cause::Closed));
        self.clear_pending_lists();
    }

    pub fn pending_lists(&self) -> PendingLists {
        self.lock().pending_lists
    }

    /// Makes the wait of lists for the first attempt count from now.
    pub fn begin_first_attempt(&self) {
        if let PendingLists::FirstAttempt { since } = &mut self.lock().pending_lists {
            *since = Instant::now();
        }
    }

    /// Releases the clients whose lists wait for this server.
    pub fn clear_pending_lists(&self) {
        let before = std::mem::replace(&mut self.lock().pending_lists, PendingLists::None);
        if before != PendingLists::None {
            self.watchers.listing_changed();
        }
        self.changed.notify_waiters();
        self.watchers.state_changed();
    }

    /// Schedules a list to be fetched again, and lets clients' lists wait briefly for that.
    pub fn mark_stale(&self, connection: &Connection, kind: ListKind) {
        if !connection.stale_lists.insert(kind.bit()) {
            return;
        }
        let (mut state, now) = (self.lock(), Instant::now());
        // A server that never stops changing must not slow every client's list.
        if state.refresh_rate.has_headroom(now)
            && state.is_current(connection)
            && state.pending_lists == PendingLists::None
        {
            state.pending_lists = PendingLists::Refresh { until: now + REFRESH_WAIT };
            drop(state);
            self.watchers.listing_changed();
        }
    }

    /// Counts a refresh against the server's rate, and returns how long it must be delayed.
    pub fn reserve_refresh(&self) -> Duration {
        self.lock().refresh_rate.reserve(Instant::now())
    }

    /// Counts text from the server that was no message.
    pub(super) fn count_stray_line(&self) {
        self.lock().stray_lines += 1;
    }
}

impl LoginListener for Lifecycle {
    /// Reconnects with the new login. Calls in flight finish on the old connection.
    fn login_changed(&self) {
        let mut state = self.lock();
        match state.supervisor.phase() {
            Phase::Asleep | Phase::Stopped => return,
            _ => state.pending_lists = PendingLists::FirstAttempt { since: Instant::now() },
        }
        state.since_attempt = SinceAttempt::LoginChanged;
        state.supervisor.reconnect();
        state.breaker.reset();
        self.retire(state);
        self.watchers.listing_changed();
    }
}

fn classify(cause: &Cause) -> FailureClass {
    match cause {
        Cause::Misconfigured(_) | Cause::NotMcp(_) => FailureClass::Permanent,
        Cause::Unauthorized(_) | Cause::NeedsLogin(_) => FailureClass::Unauthorized,
        Cause::SessionExpired | Cause::RevisionChanged => FailureClass::Expired,
        _ => FailureClass::Transient,
    }
}
