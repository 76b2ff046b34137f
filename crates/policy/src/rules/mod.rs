//! Compiled rules, and what they decide about a call. Nothing here waits or does I/O.

mod levels;
mod lint;
mod matching;
mod principal_condition;
mod quota;
mod read;
mod rule;
mod selector;
mod session;

pub(crate) use self::levels::RuleLevels;
pub(crate) use self::lint::{
    unknown_server_warnings, unmatched_patterns, warn_of_unmatched_patterns,
};
pub(crate) use self::matching::{Candidates, Denial, MatchedRule, MatchedRules, RuleId};
pub use self::principal_condition::PrincipalCondition;
pub use self::rule::Rules;
pub(crate) use self::rule::{Action, Approver, Phase, Rate, RateScope, Rule};
pub use self::session::SessionPolicy;

/// The agent that the top level of a config defines. Its rules are the gateway's.
pub(crate) const DEFAULT_AGENT: &str = "default";
