//! Answering servers' questions in this process, and approving calls to untrusted servers.

mod reports;
mod traits;

use std::fmt;
use std::sync::Arc;

pub use self::reports::{LogLevel, LogMessage, Progress};
pub use self::traits::{Approver, CallContext, Elicitation, Elicited, Elicitor, Roots, Sampler};

type Receiver<T> = Arc<dyn Fn(&CallContext, T) + Send + Sync>;

/// The handlers that answer questions and approvals, and receive progress and logs, for an agent's calls; see
/// [`Agent::with_handlers`](crate::Agent::with_handlers).
///
/// A question without a handler is refused, and so is a call that needs an approver.
#[derive(Clone, Default)]
#[must_use]
pub struct Handlers {
    pub(crate) sampler: Option<Arc<dyn Sampler>>,
    pub(crate) elicitor: Option<Arc<dyn Elicitor>>,
    pub(crate) roots: Option<Arc<dyn Roots>>,
    pub(crate) approver: Option<Arc<dyn Approver>>,
    pub(crate) progress: Option<Receiver<Progress>>,
    pub(crate) logs: Option<(LogLevel, Receiver<LogMessage>)>,
}

impl Handlers {
    /// No handlers.
    pub fn new() -> Self {
        Self::default()
    }

    /// Runs a model for servers, in place of the config's `sampler`.
    pub fn sampler(self, sampler: impl Sampler) -> Self {
        Self { sampler: Some(Arc::new(sampler)), ..self }
    }

    /// Puts servers' questions to the user.
    pub fn elicitor(self, elicitor: impl Elicitor) -> Self {
        Self { elicitor: Some(Arc::new(elicitor)), ..self }
    }

    /// Names the folders that servers should work in.
    pub fn roots(self, roots: impl Roots) -> Self {
        Self { roots: Some(Arc::new(roots)), ..self }
    }

    /// Decides on calls to untrusted servers, other than to their read-only tools.
    pub fn approver(self, approver: impl Approver) -> Self {
        Self { approver: Some(Arc::new(approver)), ..self }
    }

    /// Receives each call's progress. The handler must not block.
    pub fn on_progress(
        self,
        handler: impl Fn(&CallContext, Progress) + Send + Sync + 'static,
    ) -> Self {
        Self { progress: Some(Arc::new(handler)), ..self }
    }

    /// Asks servers for log messages of this level and above, and receives those that belong to a
    /// call. The handler must not block.
    pub fn on_log(
        self,
        level: LogLevel,
        handler: impl Fn(&CallContext, LogMessage) + Send + Sync + 'static,
    ) -> Self {
        Self { logs: Some((level, Arc::new(handler))), ..self }
    }
}

impl fmt::Debug for Handlers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handlers").finish_non_exhaustive()
    }
}
