//! What the outcome of a request or a health check means for the breaker and the connection.

use std::sync::atomic::Ordering;

use tokio::time::Instant;

use super::{Lifecycle, LifecycleState};
use crate::net::{Cause, Fault};
use crate::upstream::connection::Connection;
use crate::upstream::state::Phase;

impl Lifecycle {
    /// Records that a call got a reply, be it a result or an error.
    pub fn call_succeeded(&self, connection: &Connection) {
        connection.has_received.store(true, Ordering::Relaxed);
        if self.healthy.load().as_deref().is_some_and(|it| std::ptr::eq(it, connection)) {
            return;
        }
        let mut state = self.lock();
        state.breaker.reset();
        if state.is_current(connection)
            && state.supervisor.phase() != (Phase::Connected { has_served: true, suspect: false })
        {
            drop(state);
            self.check_passed(connection);
        }
    }

    /// Records that a call got no reply, which may be a strike for the breaker.
    pub fn call_failed(&self, connection: &Connection, fault: &Fault, sent_at: Instant) {
        {
            let mut state = self.lock();
            match fault.cause {
                Cause::Exited(_)
                | Cause::Broken(_)
                | Cause::Unreachable(_)
                | Cause::NotMcp(_)
                | Cause::Status { status: 500.., .. } => {
                    strike(&mut state, sent_at);
                }
                Cause::Timeout(_) => state.timed_out = true,
                Cause::Malformed(_) | Cause::RateLimited(_) => state.breaker.reset(),
                _ => {}
            }
        }
        self.request_failed(connection, &fault.cause);
    }

    /// Applies any request's failure to its connection. Depending on the cause, the connection is
    /// lost, or suspect until a health check passes, or unaffected.
    pub fn request_failed(&self, connection: &Connection, cause: &Cause) {
        match cause {
            Cause::SessionExpired
            | Cause::RevisionChanged
            | Cause::Unauthorized(401)
            | Cause::Unreachable(_) => self.connection_lost(connection, cause),
            Cause::Broken(_)
            | Cause::Status { .. }
            | Cause::NotMcp(_)
            | Cause::Timeout(_)
            | Cause::NeedsLogin(_)
            | Cause::Backlog => {
                let mut state = self.lock();
                if state.is_current(connection)
                    && matches!(state.supervisor.phase(), Phase::Connected { suspect: false, .. })
                {
                    state.supervisor.mark_suspect();
                    connection.check_due.notify_one();
                    drop(state);
                    self.watchers.state_changed();
                }
            }
            _ => {}
        }
    }

    pub fn check_passed(&self, connection: &Connection) {
        let mut state = self.lock();
        if state.is_current(connection) {
            state.supervisor.mark_healthy();
            state.timed_out = false;
            drop(state);
            self.changed.notify_waiters();
            self.watchers.state_changed();
        }
    }

    pub fn check_failed(&self, connection: &Connection, cause: &Cause) {
        {
            let mut state = self.lock();
            if std::mem::take(&mut state.timed_out) {
                strike(&mut state, Instant::now());
            }
        }
        self.connection_lost(connection, cause);
        if let Cause::Timeout(_) = cause {
            connection.close(&Cause::Broken("the server stopped answering".to_owned()));
        }
    }
}

/// Counts a failed call. Calls that were in flight together and failed together count once.
fn strike(state: &mut LifecycleState, sent_at: Instant) {
    if state.last_strike.is_none_or(|last| last <= sent_at) {
        let now = Instant::now();
        state.last_strike = Some(now);
        state.breaker.strike(now);
    }
}
