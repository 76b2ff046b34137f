//! Caps on how many calls or sessions exist at once.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

/// Counts the permits in use. Unlike a semaphore, it never waits and takes its limit on each call.
#[derive(Default)]
pub(crate) struct PermitCounter(AtomicUsize);

/// One unit of a [`PermitCounter`], released on drop.
pub(crate) struct Permit(Arc<PermitCounter>);

impl PermitCounter {
    /// Returns `None` if `limit` permits are already in use.
    pub fn try_acquire(self: &Arc<Self>, limit: usize) -> Option<Permit> {
        let (before, permit) = (self.0.fetch_add(1, Ordering::Relaxed), Permit(self.clone()));
        (before < limit).then_some(permit)
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.0.0.fetch_sub(1, Ordering::Relaxed);
    }
}
