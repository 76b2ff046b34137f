//! A request that outlasts the rules under which its evaluation began.
//!
//! The new rules evaluate it from the start. What it has already been through is handed over, so that
//! it is not approved, counted or recorded twice.

use mcpool::Failure;
use mcpool::internal::calls::{Reply, Route};

use super::continuations::CallProgress;
use crate::audit::RecordSoFar;

/// How many times one request is handed over before it fails. Each time takes a new config during a
/// wait, so only a config that changes faster than a webhook answers gets this far.
pub(super) const MAX_HANDOVERS: u32 = 10;

/// How the evaluation of a request under one config ended.
pub(crate) enum Evaluated {
    Ended(Result<Reply, Failure>),
    /// The config was replaced during a wait. The request goes on along this route.
    Outdated(Box<(Route, Handover)>),
}

/// What one evaluation of a request leaves to the next.
pub(crate) struct Handover {
    pub(super) progress: CallProgress,
    /// The arguments that `progress` is about, if rules rewrote them.
    pub(super) rewritten: Option<Vec<u8>>,
    /// The reply, if the call has run and its result is held.
    pub(super) reply: Option<Reply>,
    pub(super) record: RecordSoFar,
    /// How many times the request has been handed over, this time included.
    pub(super) count: u32,
}
