//! What the caller and the audit trail are told of a call that policy stops.

use mcpool::{Failure, FailureKind};

use super::workers::Busy;
use crate::audit::CallRecord;
use crate::log_target;
use crate::rules::{Action, Denial, Phase};

/// Words the failures of one call, and notes its decisions in the call's audit record.
pub(super) struct Reporter<'a> {
    pub record: CallRecord<'a>,
    /// Whether the call or its result is being evaluated.
    pub phase: Phase,
}

impl Reporter<'_> {
    /// The failure for a rule of the config that denies, or that could not be evaluated.
    pub fn denial(&mut self, Denial { rule, error }: Denial) -> Failure {
        let name = &rule.name;
        match error {
            Some(error) => {
                let why =
                    format!("the rule {name:?} could not be evaluated ({error}), which denies it");
                self.deny_because(name, &why)
            }
            None => self.deny(name, rule.reason.as_deref()),
        }
    }

    /// Records that `rule` denies the call, and returns a failure that gives the rule's `reason`.
    pub fn deny(&mut self, rule: &str, reason: Option<&str>) -> Failure {
        let failure = self.deny_because(rule, &format!("the rule {rule:?} denies it"));
        Failure::new(FailureKind::Denied, append_sentence(failure.to_string(), reason))
    }

    /// Records that `rule` denies the call, and returns a failure that ends with the clause `why`.
    pub fn deny_because(&mut self, rule: &str, why: &str) -> Failure {
        self.record.set_decision(Action::Deny, rule);
        self.failure(FailureKind::Denied, why)
    }

    /// A failure that says whether the call ran, since a model must know if it had its effect.
    pub fn failure(&self, kind: FailureKind, why: &str) -> Failure {
        match self.phase {
            Phase::Call => Failure::new(kind, format!("The call did not run: {why}.")),
            Phase::Result => Failure::new(
                FailureKind::Denied,
                format!("The call ran, but its result is withheld: {why}."),
            ),
        }
    }

    /// Logs an error of the store, and returns a failure that does not quote it.
    pub fn store_failure(&self, error: &dyn std::fmt::Display) -> Failure {
        tracing::error!(
            target: log_target::REFUSALS,
            "a call is stopped, as the store failed: {error}"
        );
        self.failure(FailureKind::Unavailable, "the rules need the gateway's store, which failed")
    }

    /// The failure for a call whose rules got no turn on a worker.
    pub fn busy(&self) -> Failure {
        self.failure(FailureKind::Unavailable, Busy::WHY)
    }
}

pub(super) fn append_sentence(text: String, sentence: Option<&str>) -> String {
    match sentence {
        Some(sentence) => format!("{text} {sentence}"),
        None => text,
    }
}
