//! Which rules apply to a call, and what they decide together.
//!
//! A rule *matches* a call if its selector does, and *applies* if its condition is true as well.
//! Each level decides for itself and the strictest wins, so a lower level can only tighten.

use std::borrow::Cow;
use std::sync::Arc;

use cel::Value;
use smallvec::SmallVec;

use super::rule::{Action, Phase, Rewrite, Rule};
use super::selector::SelectorMatch;
use crate::budget;
use crate::expression::{Bindings, to_json};
use crate::input::arguments::with_member;
use crate::input::{RuleInput, Subject, SubjectKind};
use crate::level::Level;
use crate::rule_state::RuleState;

/// Names a rule across reloads and across the requests of one call.
#[derive(PartialEq)]
pub(crate) struct RuleId {
    /// `None` for the trust check and for rules that are written in Rust.
    pub level: Option<Level>,
    pub name: String,
}

/// A rule whose selector matches a call's subject.
#[derive(Clone, Copy)]
pub(crate) struct MatchedRule<'r> {
    pub level: Level,
    pub rule: &'r Arc<Rule>,
    selector_match: SelectorMatch,
    /// The condition of a rule that rewrites. It is evaluated once, before the rule's own change.
    cached_condition: Option<bool>,
}

pub(crate) type MatchedRules<'r> = SmallVec<[MatchedRule<'r>; 8]>;

/// A rule's refusal of a call.
pub(crate) struct Denial<'r> {
    pub rule: &'r Arc<Rule>,
    /// Set if the rule denies because it could not be evaluated.
    pub error: Option<String>,
}

impl<'r> MatchedRule<'r> {
    pub fn id(self) -> RuleId {
        RuleId { level: Some(self.level), name: self.rule.name.clone() }
    }

    /// The denial for a rule that could not be evaluated.
    pub fn failed(self, error: impl Into<String>) -> Denial<'r> {
        Denial { rule: self.rule, error: Some(error.into()) }
    }

    /// Whether the rule's condition is true, or it has none.
    pub fn applies<'a>(self, bindings: &mut Bindings<'a>) -> Result<bool, Denial<'r>>
    where
        'r: 'a,
    {
        match (self.cached_condition, &self.rule.when) {
            (Some(is_true), _) => Ok(is_true),
            (None, Some(when)) => when.is_true(bindings, self.level).map_err(|it| self.failed(it)),
            (None, None) => Ok(true),
        }
    }

    /// Whether the rule, if it applies, takes the place of its level's default.
    pub(super) fn overrides_default(self) -> bool {
        !self.rule.is_default
            && self.rule.action.is_some()
            && self.selector_match == SelectorMatch::Full
    }

    /// What the rule adds to each of its counters. Only a constant may be negative, so that a
    /// caller cannot lower a counter.
    pub fn amounts(self, input: &RuleInput) -> Result<Vec<(&'r str, i64)>, Denial<'r>> {
        let mut bindings = Bindings::new(input);
        let mut amounts = Vec::new();
        for (name, amount) in &self.rule.counts {
            match amount.evaluate_scalar(&mut bindings, self.level).map_err(|it| self.failed(it))? {
                Value::Int(count) if count >= 0 || amount.variables().is_empty() => {
                    amounts.push((name.as_str(), count));
                }
                _ => {
                    let error = "an amount to count must be a whole number, not below 0";
                    return Err(self.failed(error));
                }
            }
        }
        Ok(amounts)
    }

    /// Sets the rule's labels and adds its `amounts`. Only a full match removes labels.
    pub fn update_state(self, state: &mut RuleState, amounts: &[(&str, i64)]) {
        let is_full = self.selector_match == SelectorMatch::Full;
        let unlabel = if is_full { &self.rule.unlabel[..] } else { &[] };
        state.update(self.level, &self.rule.label, unlabel, amounts);
    }

    /// The arguments with the rule's rewrites applied.
    fn rewritten_arguments<'a>(self, bindings: &mut Bindings<'a>) -> Result<Vec<u8>, String>
    where
        'r: 'a,
    {
        let mut arguments = Cow::Borrowed(bindings.input().require_arguments()?);
        for (name, rewrite) in &self.rule.rewrites {
            let value = match rewrite {
                Rewrite::Set(value) => Some(value.clone()),
                Rewrite::Compute(it) => {
                    Some(to_json(&it.evaluate(bindings, self.level)?)?.to_string().into_bytes())
                }
                Rewrite::Remove => None,
            };
            budget::spend(arguments.len())?;
            arguments = with_member(&arguments, name, value.as_deref()).into();
        }
        Ok(arguments.into_owned())
    }
}

/// The rules that match one subject, the highest level first.
#[derive(Default)]
pub(crate) struct Candidates<'r>(MatchedRules<'r>);

impl<'r> Candidates<'r> {
    pub(super) fn add_if_matching(&mut self, level: Level, rule: &'r Arc<Rule>, subject: &Subject) {
        if let Some(selector_match) = rule.selector.matches(subject) {
            self.0.push(MatchedRule { level, rule, selector_match, cached_condition: None });
        }
    }

    pub fn all(&self) -> &[MatchedRule<'r>] {
        &self.0
    }

    /// A copy that can go to another thread.
    pub fn detach(&self) -> OwnedCandidates {
        let detach = |it: &MatchedRule| {
            (it.level, Arc::clone(it.rule), it.selector_match, it.cached_condition)
        };
        OwnedCandidates(self.0.iter().map(detach).collect())
    }

    /// Takes the conditions that [`rewrite`](Self::rewrite) has evaluated in a copy.
    pub fn adopt_conditions(&mut self, copy: &OwnedCandidates) {
        for (own, (.., condition)) in self.0.iter_mut().zip(&copy.0) {
            own.cached_condition = *condition;
        }
    }

    pub fn has_phase(&self, phase: Phase) -> bool {
        self.0.iter().any(|matched| matched.rule.phase == phase)
    }

    /// The arguments as the rules rewrite them, or `None` if no rule does. The highest level
    /// rewrites last, and so wins.
    pub fn rewrite(&mut self, input: &RuleInput) -> Result<Option<Vec<u8>>, Denial<'r>> {
        let mut rewritten: Option<Vec<u8>> = None;
        // Reading a resource takes no arguments.
        if input.subject.kind == SubjectKind::Resource || input.arguments.is_none() {
            return Ok(None);
        }
        for level in Level::ALL.into_iter().rev() {
            for matched in self.0.iter_mut().filter(|it| it.level == level && it.rule.rewrites()) {
                let input =
                    RuleInput { arguments: rewritten.as_deref().or(input.arguments), ..*input };
                let mut bindings = Bindings::new(&input);
                let applies = matched.applies(&mut bindings)?;
                matched.cached_condition = Some(applies);
                if applies {
                    let arguments = matched.rewritten_arguments(&mut bindings);
                    drop(bindings);
                    rewritten = Some(arguments.map_err(|error| matched.failed(error))?);
                }
            }
        }
        Ok(rewritten)
    }

    /// The rules of this phase that apply, or the first that denies.
    pub fn evaluate(
        &self,
        phase: Phase,
        input: &RuleInput,
    ) -> Result<MatchedRules<'r>, Denial<'r>> {
        let (mut applied, mut bindings) = (MatchedRules::new(), Bindings::new(input));
        for is_default in [false, true] {
            let is_due =
                |it: &&MatchedRule| it.rule.phase == phase && it.rule.is_default == is_default;
            for &matched in self.0.iter().filter(is_due) {
                let is_overridden = is_default
                    && applied.iter().any(|it| it.level == matched.level && it.overrides_default());
                if is_overridden || !matched.applies(&mut bindings)? {
                    continue;
                }
                if matched.rule.action == Some(Action::Deny) {
                    return Err(Denial { rule: matched.rule, error: None });
                }
                applied.push(matched);
            }
        }
        Ok(applied)
    }
}

/// [`Candidates`] that own their rules.
#[derive(Clone)]
pub(crate) struct OwnedCandidates(Vec<(Level, Arc<Rule>, SelectorMatch, Option<bool>)>);

impl OwnedCandidates {
    pub fn candidates(&self) -> Candidates<'_> {
        let all = self.0.iter().map(|&(level, ref rule, selector_match, cached_condition)| {
            MatchedRule { level, rule, selector_match, cached_condition }
        });
        Candidates(all.collect())
    }
}
