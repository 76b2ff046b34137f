//! Bounds how many scripts run at once, since each has a thread and a heap of its own.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use crate::base::error::{Failure, FailureKind};
use crate::base::user_key::UserKey;

/// How many callers can run their most scripts at once.
const FULL_CALLERS: usize = 4;

/// The caller of each script that runs in a pool.
#[derive(Clone, Default)]
pub(in crate::pool) struct ScriptPermits(Arc<Mutex<Vec<UserKey>>>);

/// One script's permit, which is free again when this is dropped.
pub(super) struct ScriptPermit(ScriptPermits, UserKey);

impl ScriptPermits {
    /// A permit for `caller`, who may have `most` of them.
    pub(super) fn take(&self, caller: UserKey, most: usize) -> Result<ScriptPermit, Failure> {
        let mut callers = self.0.lock();
        let own = callers.iter().filter(|known| **known == caller).count();
        if own >= most || callers.len() >= most.saturating_mul(FULL_CALLERS) {
            let message =
                "The code did not run, as too many scripts are running (limits.code_scripts).";
            let failure = Failure::new(FailureKind::RateLimited, message);
            return Err(failure.with_retry_after(Duration::from_secs(1)));
        }
        callers.push(caller.clone());
        Ok(ScriptPermit(self.clone(), caller))
    }
}

impl Drop for ScriptPermit {
    fn drop(&mut self) {
        let mut callers = self.0.0.lock();
        if let Some(at) = callers.iter().position(|known| *known == self.1) {
            callers.swap_remove(at);
        }
    }
}
