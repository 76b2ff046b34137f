//! A call on its way into the list of the latest calls.

use std::time::Duration;

use mcpool_policy::Audit;
use mcpool_policy::internal::LiveCall;

use super::CallOutcome;

/// A call that someone watches and that policy does not see. Policy reports the calls that it sees
/// itself, since it knows their decisions.
pub(crate) struct WatchedCall {
    pub audit: Audit,
    pub call: LiveCall,
}

impl WatchedCall {
    pub(super) fn end(self, outcome: CallOutcome, duration: Duration) {
        let outcome = match outcome {
            // The audit trail has one word for both.
            CallOutcome::ToolError | CallOutcome::ProtocolError => "error",
            other => CallOutcome::NAMES[other as usize],
        };
        self.audit.live().add(self.call, outcome, duration);
    }
}
