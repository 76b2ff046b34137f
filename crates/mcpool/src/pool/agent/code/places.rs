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
pub(in crate::pool) struct ScriptPlaces(Arc<Mutex<Vec<UserKey>>>);

/// One script's place, which is free again when this is dropped.
pub(super) struct Place(ScriptPlaces, UserKey);

impl ScriptPlaces {
    /// A place for `caller`, who may have `most` of them.
    pub(super) fn take(&self, caller: UserKey, most: usize) -> Result<Place, Failure> {
        let mut callers = self.0.lock();
        let own = callers.iter().filter(|known| **known == caller).count();
        if own >= most || callers.len() >= most.saturating_mul(FULL_CALLERS) {
            let message =
                "The code did not run, as too many scripts are running (limits.code_scripts).";
            let failure = Failure::new(FailureKind::RateLimited, message);
            return Err(failure.with_retry_after(Duration::from_secs(1)));
        }
        callers.push(caller.clone());
        Ok(Place(self.clone(), caller))
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let mut callers = self.0.0.lock();
        if let Some(at) = callers.iter().position(|known| *known == self.1) {
            callers.swap_remove(at);
        }
    }
}
