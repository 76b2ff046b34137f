//! What rules are evaluated on: a call's subject, caller, arguments, rule state and result.

pub(crate) mod arguments;
pub(crate) mod escapes;
mod known;
mod owned;
mod result;
pub(crate) mod schema;
mod subject;
pub(crate) mod texts;

use bytes::Bytes;
use mcpool::internal::intercept::CallerContext;

pub(crate) use self::known::KnownValues;
pub(crate) use self::owned::{OwnedInput, share};
pub(crate) use self::result::CallResult;
pub(crate) use self::subject::{Subject, SubjectKind};
use crate::level::Level;
use crate::rule_state::RuleState;

/// Everything that is known of one call so far.
#[derive(Clone, Copy)]
pub(crate) struct RuleInput<'a> {
    pub subject: &'a Subject<'a>,
    pub agent: &'a str,
    pub context: &'a CallerContext,
    /// The arguments, as JSON. `None` for a task whose call's arguments were too large to keep.
    pub arguments: Option<&'a [u8]>,
    /// The message that holds the arguments, so that a worker needs no copy of them.
    pub message: Option<&'a Bytes>,
    /// The labels that the session was made with.
    pub session_labels: &'a [String],
    /// `None` if no rule uses labels or counters.
    pub state: Option<&'a RuleState>,
    /// `None` until the server has replied.
    pub result: Option<&'a CallResult<'a>>,
    /// The values of expressions that a worker thread has evaluated. `None` if no worker has run.
    pub known: Option<&'a KnownValues>,
}

impl<'a> RuleInput<'a> {
    /// The input that is known before any call, as when a list is filtered.
    pub fn new(subject: &'a Subject<'a>, agent: &'a str, context: &'a CallerContext) -> Self {
        Self {
            subject,
            agent,
            context,
            arguments: None,
            message: None,
            session_labels: &[],
            state: None,
            result: None,
            known: None,
        }
    }

    /// The arguments, or the error for a rule that needs them when they were not kept.
    pub fn require_arguments(&self) -> Result<&'a [u8], String> {
        self.arguments.ok_or_else(|| {
            "the arguments of the call that made this task were too large to keep".to_owned()
        })
    }

    /// The labels that a rule of this level sees, sorted.
    pub fn labels(&self, level: Level) -> Vec<&'a str> {
        let set = self.state.into_iter().flat_map(|state| state.labels(level));
        let mut labels: Vec<_> =
            self.session_labels.iter().map(String::as_str).chain(set).collect();
        labels.sort_unstable();
        labels.dedup();
        labels
    }
}
