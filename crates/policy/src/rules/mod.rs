//! Rules, compiled, and what they say of a call. Nothing here waits or does I/O.

mod arguments;
mod expression;
mod facts;
mod judge;
mod read;
mod results;
mod shortcut;
mod subject;

use std::time::Duration;

use mcpool::internal::Webhook;
use regex::Regex;
use serde::Serialize;

pub(super) use self::arguments::check_unambiguous;
use self::expression::Expression;
pub(super) use self::facts::{Facts, Variable, principal_of};
pub(super) use self::judge::{Candidates, Denial, Levels, Placed};
pub(super) use self::results::{Returned, redact};
use self::subject::Selector;
pub(super) use self::subject::{Kind, Subject};

/// Who wrote a rule, the highest authority first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Level {
    Gateway,
    Agent,
    Session,
}

impl Level {
    pub const ALL: [Self; 3] = [Self::Gateway, Self::Agent, Self::Session];

    pub fn name(self) -> &'static str {
        ["gateway", "agent", "session"][self as usize]
    }
}

/// In rising order of strictness.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Action {
    Allow,
    Ask,
    Deny,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    Call,
    Result,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Approver {
    Operator,
    Caller,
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

/// Whose calls one allowance covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum RatedBy {
    Session,
    Principal,
    User,
    Agent,
    All,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Rate {
    pub calls: u32,
    pub per: Duration,
    pub by: RatedBy,
}

/// A change to one argument.
enum Rewrite {
    /// To this JSON.
    Set(Vec<u8>),
    Compute(Expression),
    Remove,
}

pub(super) struct Redaction {
    patterns: Vec<Regex>,
    replacement: String,
}

pub(super) struct Rule {
    pub name: String,
    pub reason: Option<String>,
    pub phase: Phase,
    selector: Selector,
    when: Option<Expression>,
    pub action: Option<Action>,
    /// Its action holds only where no other rule of its level allows or asks.
    is_default: bool,
    pub approver: Approver,
    pub approval_timeout: Duration,
    rewrites: Vec<(String, Rewrite)>,
    pub redaction: Option<Redaction>,
    pub label: Vec<String>,
    pub unlabel: Vec<String>,
    counts: Vec<(String, Expression)>,
    pub rate: Option<Rate>,
    /// With its timeout.
    pub webhook: Option<(Webhook, Duration)>,
    /// The variables that its expressions read, one bit each.
    reads: u16,
}

impl Rule {
    pub fn reads(&self, variable: Variable) -> bool {
        self.reads & variable.bit() != 0
    }

    pub fn rewrites(&self) -> bool {
        !self.rewrites.is_empty()
    }

    pub fn writes_marks(&self) -> bool {
        !(self.label.is_empty() && self.unlabel.is_empty() && self.counts.is_empty())
    }

    /// A webhook is told the marks.
    pub fn uses_marks(&self) -> bool {
        self.writes_marks()
            || self.webhook.is_some()
            || self.reads(Variable::Labels)
            || self.reads(Variable::Counters)
    }

    /// What it does when it holds.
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
        let parts = [
            action,
            named("rewrites", self.rewrites.iter().map(|(name, _)| &**name).collect()),
            named("labels", self.label.iter().map(|name| &**name).collect()),
            named("unlabels", self.unlabel.iter().map(|name| &**name).collect()),
            named("counts", self.counts.iter().map(|(name, _)| &**name).collect()),
            self.redaction.as_ref().map(|_| "redacts".to_owned()),
            self.rate
                .map(|rate| format!("allows {} calls in {} s", rate.calls, rate.per.as_secs_f64())),
            self.webhook.as_ref().map(|_| "would ask its webhook, which may deny".to_owned()),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join("; ")
    }

    pub fn tool_patterns(&self) -> &[String] {
        self.selector.tool_patterns()
    }
}

/// The rules of one level, in the order written.
#[derive(Default)]
pub struct Rules(Vec<Rule>);

impl Rules {
    pub(super) fn all(&self) -> &[Rule] {
        &self.0
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}
