//! What a caller is told of a call that the gate stops.

use mcpool::{Failure, FailureKind};

use super::flow::Flow;
use super::rules::{Action, Denial, Phase, Placed};

impl Flow<'_> {
    pub fn denied(&mut self, Denial { by: Placed { rule, .. }, fault }: Denial) -> Failure {
        match fault {
            Some(fault) => self.refuse(
                &rule.name,
                &format!(
                    "the rule {:?} could not be evaluated ({fault}), which denies it",
                    rule.name
                ),
            ),
            None => self.deny(&rule.name, rule.reason.as_deref()),
        }
    }

    pub fn deny(&mut self, rule: &str, reason: Option<&str>) -> Failure {
        let refusal = self.refuse(rule, &format!("the rule {rule:?} denies it"));
        Failure::new(FailureKind::Denied, sentences(refusal.to_string(), reason))
    }

    pub fn refuse(&mut self, rule: &str, why: &str) -> Failure {
        self.entry.decide(Action::Deny, rule);
        self.stopped(FailureKind::Denied, why)
    }

    /// A model must know whether the call has had its effect.
    pub fn stopped(&self, kind: FailureKind, why: &str) -> Failure {
        match self.phase {
            Phase::Call => Failure::new(kind, format!("The call did not run: {why}.")),
            Phase::Result => Failure::new(
                FailureKind::Denied,
                format!("The call ran, but its result is withheld: {why}."),
            ),
        }
    }

    pub fn store_failed(&self, error: &dyn std::fmt::Display) -> Failure {
        tracing::error!(target: crate::log_target::REFUSALS, "a call is stopped, as the store failed: {error}");
        self.stopped(FailureKind::Unavailable, "the rules need the gateway's store, which failed")
    }
}

pub(super) fn sentences(first: String, more: Option<&str>) -> String {
    more.map_or_else(|| first.clone(), |more| format!("{first} {more}"))
}
