//! Answering servers' questions in this process, and approving calls to untrusted servers.

mod traits;

use std::fmt;
use std::sync::Arc;

pub use self::traits::{Approver, CallContext, Elicitation, Elicited, Elicitor, Roots, Sampler};

/// The handlers that answer questions and approvals for an agent's calls; see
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
}

impl fmt::Debug for Handlers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handlers").finish_non_exhaustive()
    }
}
