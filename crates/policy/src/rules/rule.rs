//! A compiled rule.

use std::sync::Arc;
use std::time::Duration;

use mcpool::internal::net::Webhook;
use serde::Serialize;

use super::principal_condition::PrincipalCondition;
use super::quota::Quota;
use super::selector::Selector;
use crate::expression::{Expression, Variable, VariableSet};
use crate::redaction::Redaction;
use crate::rule_state::StateScope;

/// What a rule does with a call, in rising order of strictness.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Action {
    Allow,
    Ask,
    Deny,
}

/// When a rule is evaluated: before the call is sent, or on its result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    Call,
    Result,
}

/// Who is asked for an approval.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Approver {
    Operator,
    Caller,
}

impl Action {
    pub fn name(self) -> &'static str {
        ["allow", "ask", "deny"][self as usize]
    }
}

impl Phase {
    pub fn name(self) -> &'static str {
        ["call", "result"][self as usize]
    }
}

impl Approver {
    pub fn name(self) -> &'static str {
        ["operator", "caller"][self as usize]
    }
}

/// Whose calls are counted together by a rate limit or a quota.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RateScope {
    Session,
    Principal,
    User,
    Agent,
    All,
}

/// A rate limit.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Rate {
    pub calls: u32,
    pub per: Duration,
    pub by: RateScope,
}

/// A change to one argument.
pub(super) enum Rewrite {
    /// Sets the argument to this JSON.
    Set(Vec<u8>),
    Compute(Expression),
    Remove,
}

/// One entry of `policies`.
pub(crate) struct Rule {
    pub name: String,
    pub reason: Option<String>,
    pub phase: Phase,
    pub(super) selector: Selector,
    pub(super) when: Option<Expression>,
    pub action: Option<Action>,
    /// Whether the action applies only where no other rule of the same level allows or asks.
    pub(super) is_default: bool,
    pub approver: Approver,
    /// Which operators may approve. `None` is any.
    pub approvers: Option<PrincipalCondition>,
    /// Whether a person may approve their own call.
    pub allows_self_approval: bool,
    pub approval_timeout: Duration,
    pub(super) rewrites: Vec<(String, Rewrite)>,
    pub redaction: Option<Arc<Redaction>>,
    pub label: Vec<String>,
    pub unlabel: Vec<String>,
    /// The counters that the rule adds to, each with its amount.
    pub(super) counts: Vec<(String, Expression)>,
    /// Whose labels and counters the rule changes.
    pub scope: StateScope,
    pub rate: Option<Rate>,
    pub quota: Option<Quota>,
    /// The webhook to ask, and its timeout.
    pub webhook: Option<(Webhook, Duration)>,
    /// The variables that the rule's expressions read.
    pub(super) reads: VariableSet,
}

impl Rule {
    /// How long an approval is waited for by default: as long as a server's question stays open.
    pub const DEFAULT_APPROVAL_TIMEOUT: Duration = Duration::from_secs(300);

    pub fn reads(&self, variable: Variable) -> bool {
        self.reads.contains(variable)
    }

    pub fn rewrites(&self) -> bool {
        !self.rewrites.is_empty()
    }

    /// Whether the rule changes labels or counters.
    pub fn writes_state(&self) -> bool {
        !(self.label.is_empty() && self.unlabel.is_empty() && self.counts.is_empty())
    }

    /// Whether the rule keeps a label, a counter or a rate for each session.
    pub fn is_per_session(&self) -> bool {
        (self.writes_state() && self.scope == StateScope::Session)
            || self.rate.is_some_and(|rate| rate.by == RateScope::Session)
            || self.quota.as_ref().is_some_and(|quota| quota.by == RateScope::Session)
    }

    /// Whether the rule reads or changes labels or counters. A webhook is sent both.
    pub fn uses_state(&self) -> bool {
        self.writes_state()
            || self.webhook.is_some()
            || self.reads(Variable::Labels)
            || self.reads(Variable::Counters)
    }

    /// What the rule does when it applies, in words for `mcpool policy test`.
    pub fn summary(&self) -> String {
        let action = self.action.map(|action| {
            let verb = match action {
                Action::Allow => "allows".to_owned(),
                Action::Ask => format!("asks the {}", self.approver.name()),
                Action::Deny => "denies".to_owned(),
            };
            if self.is_default {
                format!("{verb}, unless another rule of its level decides")
            } else {
                verb
            }
        });
        let named = |verb: &str, names: Vec<&str>| {
            (!names.is_empty()).then(|| format!("{verb} {}", names.join(", ")))
        };
        let kept = |verb: &str, names: Vec<&str>| match self.scope {
            StateScope::Session => named(verb, names),
            scope => Some(format!("{} for the {}", named(verb, names)?, scope.name())),
        };
        let parts = [
            action,
            named("rewrites", self.rewrites.iter().map(|(name, _)| &**name).collect()),
            kept("labels", self.label.iter().map(|name| &**name).collect()),
            kept("unlabels", self.unlabel.iter().map(|name| &**name).collect()),
            kept("counts", self.counts.iter().map(|(name, _)| &**name).collect()),
            self.redaction.as_ref().map(|_| "redacts".to_owned()),
            self.rate
                .map(|rate| format!("allows {} calls in {} s", rate.calls, rate.per.as_secs_f64())),
            self.quota.as_ref().map(|quota| format!("has a quota of {}", quota.describe())),
            self.webhook.as_ref().map(|_| "would ask its webhook, which may deny".to_owned()),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join("; ")
    }
}

/// The rules of one level, in the order written.
#[derive(Default)]
pub struct Rules(pub(super) Vec<Arc<Rule>>);

impl Rules {
    pub(crate) fn all(&self) -> &[Arc<Rule>] {
        &self.0
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}
