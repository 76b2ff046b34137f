//! All the rules that bind one caller, and what they hide from its lists.

use std::sync::Arc;

use super::matching::{Candidates, MatchedRule};
use super::rule::{Action, Phase, Rule, Rules};
use crate::budget;
use crate::expression::{Bindings, Variable};
use crate::input::{RuleInput, Subject, SubjectKind};
use crate::level::Level;

/// The rules that bind one caller, by level.
#[derive(Clone, Copy)]
pub(crate) struct RuleLevels<'r>([Option<&'r Rules>; 3]);

impl<'r> RuleLevels<'r> {
    pub fn new(gateway: &'r Rules, agent: &'r Rules, session: Option<&'r Rules>) -> Self {
        Self([Some(gateway), Some(agent), session])
    }

    /// Every rule with its level, the highest level first.
    pub fn rules(self) -> impl Iterator<Item = (Level, &'r Arc<Rule>)> {
        let levels =
            Level::ALL.into_iter().zip(self.0).filter_map(|(level, rules)| Some((level, rules?)));
        levels.flat_map(|(level, rules)| rules.all().iter().map(move |rule| (level, rule)))
    }

    /// The rules whose selectors match `subject`.
    pub fn candidates(self, subject: &Subject) -> Candidates<'r> {
        let mut candidates = Candidates::default();
        self.rules().for_each(|(level, rule)| candidates.add_if_matching(level, rule, subject));
        candidates
    }

    /// Whether every call to the subject is denied, whatever its arguments and its time, so that
    /// lists leave the subject out.
    ///
    /// A resource template stands for many URIs, of which a rule may allow a few.
    pub fn hides(self, input: &RuleInput, is_template: bool) -> bool {
        // A rule's condition, or `None` if it depends on the call.
        let condition = |matched: MatchedRule| {
            let reads = matched.rule.when.as_ref().map(|it| it.variables()).unwrap_or_default();
            let reads_uri = reads.contains(Variable::Name) || reads.contains(Variable::Tool);
            let is_known =
                reads.is_subset(Variable::KNOWN_WHEN_LISTING) && !(is_template && reads_uri);
            let evaluate = || matched.applies(&mut Bindings::new(input)).map_err(drop);
            is_known.then(|| budget::in_full(evaluate))
        };
        let candidates = self.candidates(input.subject);
        let before_call = || candidates.all().iter().filter(|it| it.rule.phase == Phase::Call);
        let may_override_default = |level: Level| match is_template {
            true => self.rules().any(|(own, rule)| {
                let lets_through =
                    !rule.is_default && matches!(rule.action, Some(Action::Allow | Action::Ask));
                own == level
                    && lets_through
                    && rule.selector.covers(SubjectKind::Resource, input.subject.server)
            }),
            false => before_call().any(|it| {
                it.level == level
                    && it.overrides_default()
                    && it.rule.action != Some(Action::Deny)
                    && condition(*it) != Some(Ok(false))
            }),
        };
        before_call().any(|&matched| match condition(matched) {
            _ if matched.rule.is_default && may_override_default(matched.level) => false,
            Some(Ok(true)) => matched.rule.action == Some(Action::Deny),
            Some(Err(())) => true,
            Some(Ok(false)) | None => false,
        })
    }
}
