//! Publishes the connection while it is healthy, so that a call on it takes no lock.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use arc_swap::ArcSwapOption;
use parking_lot::MutexGuard;

use super::{Lifecycle, LifecycleState};
use crate::upstream::connection::Connection;
use crate::upstream::state::Phase;

/// The locked state. Unlocking renews the snapshot, so that no change can forget to.
pub(super) struct StateGuard<'a> {
    state: MutexGuard<'a, LifecycleState>,
    healthy: &'a ArcSwapOption<Connection>,
}

impl Lifecycle {
    pub(super) fn lock(&self) -> StateGuard<'_> {
        StateGuard { state: self.state.lock(), healthy: &self.healthy }
    }
}

impl Drop for StateGuard<'_> {
    fn drop(&mut self) {
        let state = &*self.state;
        let is_healthy = state.was_called
            && state.breaker.has_no_strikes()
            && state.supervisor.phase() == Phase::Connected { has_served: true, suspect: false };
        let healthy = state.connection.as_ref().filter(|_| is_healthy);
        if self.healthy.load().as_ref().map(Arc::as_ptr) != healthy.map(Arc::as_ptr) {
            self.healthy.store(healthy.cloned());
        }
    }
}

impl Deref for StateGuard<'_> {
    type Target = LifecycleState;

    fn deref(&self) -> &LifecycleState {
        &self.state
    }
}

impl DerefMut for StateGuard<'_> {
    fn deref_mut(&mut self) -> &mut LifecycleState {
        &mut self.state
    }
}
