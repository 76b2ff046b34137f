//! Which rules apply to a call, and what they come to together.
//!
//! Each level decides for itself and the strictest wins, so a lower level can only tighten.

use cel::Value;
use smallvec::SmallVec;

use super::arguments::{to_json, with_member};
use super::subject::Fit;
use super::{Action, Facts, Kind, Level, Phase, Rewrite, Rule, Rules, Subject, Variable};
use crate::marks::Marks;

/// The rules over one caller, by level.
#[derive(Clone, Copy)]
pub(crate) struct Levels<'r>(pub [Option<&'r Rules>; 3]);

/// A rule that is about a call.
#[derive(Clone, Copy)]
pub(crate) struct Placed<'r> {
    pub level: Level,
    pub rule: &'r Rule,
    fit: Fit,
    /// Whether a rewriting rule held. It is judged once, before its own change.
    held: Option<bool>,
}

pub(crate) struct Denial<'r> {
    pub by: Placed<'r>,
    /// Set if the rule denies because it could not be evaluated.
    pub fault: Option<String>,
}

type List<'r> = SmallVec<[Placed<'r>; 8]>;

impl<'r> Placed<'r> {
    fn failed(self, fault: impl Into<String>) -> Denial<'r> {
        Denial { by: self, fault: Some(fault.into()) }
    }

    pub fn holds(self, facts: &Facts) -> Result<bool, Denial<'r>> {
        match (self.held, &self.rule.when) {
            (Some(held), _) => Ok(held),
            (None, Some(when)) => when.holds(facts, self.level).map_err(|fault| self.failed(fault)),
            (None, None) => Ok(true),
        }
    }

    /// Whether it takes the place of its level's default.
    fn decides(self) -> bool {
        !self.rule.is_default && self.rule.action.is_some() && self.fit == Fit::Fully
    }

    /// What it adds to each of its counters. An amount that a caller chose must not lower one.
    pub fn amounts(self, facts: &Facts) -> Result<Vec<(&'r str, i64)>, Denial<'r>> {
        let amounts = self.rule.counts.iter().map(|(name, amount)| {
            match amount.evaluate(facts, self.level) {
                Ok(Value::Int(count)) if count >= 0 || amount.variables() == 0 => {
                    Ok((name.as_str(), count))
                }
                Ok(_) => Err(self.failed("an amount to count must be a whole number, not below 0")),
                Err(fault) => Err(self.failed(fault)),
            }
        });
        amounts.collect()
    }

    pub fn mark(self, marks: &mut Marks, amounts: &[(&str, i64)]) {
        let unlabel = if self.fit == Fit::Fully { &self.rule.unlabel[..] } else { &[] };
        marks.change(self.level, &self.rule.label, unlabel, amounts);
    }
}

impl<'r> Levels<'r> {
    pub fn rules(self) -> impl Iterator<Item = (Level, &'r Rule)> {
        let levels =
            Level::ALL.into_iter().zip(self.0).filter_map(|(level, rules)| Some((level, rules?)));
        levels.flat_map(|(level, rules)| rules.all().iter().map(move |rule| (level, rule)))
    }

    pub fn about(self, subject: &Subject) -> Candidates<'r> {
        let placed = self.rules().map(|(level, rule)| Placed {
            level,
            rule,
            fit: rule.selector.fit(subject),
            held: None,
        });
        Candidates(placed.filter(|placed| placed.fit != Fit::No).collect())
    }

    /// Whether every call to the subject is denied, whatever its arguments and its time.
    /// A template stands for many URIs, of which a rule may allow a few.
    pub fn hides(self, facts: &Facts, is_template: bool) -> bool {
        // `None`: it depends on the call.
        let holds = |placed: Placed| match &placed.rule.when {
            Some(when) if when.variables() & !Variable::KNOWN_TO_LISTS != 0 => None,
            Some(when)
                if is_template
                    && when.variables() & (Variable::Name.bit() | Variable::Tool.bit()) != 0 =>
            {
                None
            }
            _ => Some(placed.holds(facts).map_err(drop)),
        };
        let mut before = self.about(facts.subject).0;
        before.retain(|placed| placed.rule.phase == Phase::Call);
        let may_be_decided = |level: Level| match is_template {
            true => self.rules().any(|(own, rule)| {
                let lets_through =
                    !rule.is_default && matches!(rule.action, Some(Action::Allow | Action::Ask));
                own == level
                    && lets_through
                    && rule.selector.reaches(Kind::Resource, facts.subject.server)
            }),
            false => before.iter().any(|it| {
                it.level == level
                    && it.decides()
                    && it.rule.action != Some(Action::Deny)
                    && holds(*it) != Some(Ok(false))
            }),
        };
        before.iter().any(|&placed| match holds(placed) {
            _ if placed.rule.is_default && may_be_decided(placed.level) => false,
            Some(Ok(true)) => placed.rule.action == Some(Action::Deny),
            Some(Err(())) => true,
            Some(Ok(false)) | None => false,
        })
    }
}

/// The rules that are about one subject, highest level first.
pub(crate) struct Candidates<'r>(List<'r>);

impl<'r> Candidates<'r> {
    pub fn all(&self) -> &[Placed<'r>] {
        &self.0
    }

    pub fn has(&self, phase: Phase) -> bool {
        self.0.iter().any(|placed| placed.rule.phase == phase)
    }

    /// The arguments as rules change them, if any does. The highest level has the last word.
    pub fn rewrite(&mut self, facts: &Facts) -> Result<Option<Vec<u8>>, Denial<'r>> {
        let mut rewritten: Option<Vec<u8>> = None;
        // Reading a resource takes no arguments.
        if facts.subject.kind == Kind::Resource || facts.arguments.is_none() {
            return Ok(None);
        }
        for level in Level::ALL.into_iter().rev() {
            for placed in
                self.0.iter_mut().filter(|it| it.level == level && !it.rule.rewrites.is_empty())
            {
                let facts = Facts { arguments: rewritten.as_deref().or(facts.arguments), ..*facts };
                placed.held = Some(placed.holds(&facts)?);
                if placed.held == Some(true) {
                    rewritten =
                        Some(changed(*placed, &facts).map_err(|fault| placed.failed(fault))?);
                }
            }
        }
        Ok(rewritten)
    }

    /// The rules of this phase that hold, unless one of them denies.
    pub fn assess(&self, phase: Phase, facts: &Facts) -> Result<List<'r>, Denial<'r>> {
        let mut holding = List::new();
        for is_default in [false, true] {
            for &placed in self
                .0
                .iter()
                .filter(|it| it.rule.phase == phase && it.rule.is_default == is_default)
            {
                let is_replaced =
                    is_default && holding.iter().any(|it| it.level == placed.level && it.decides());
                if is_replaced || !placed.holds(facts)? {
                    continue;
                }
                if placed.rule.action == Some(Action::Deny) {
                    return Err(Denial { by: placed, fault: None });
                }
                holding.push(placed);
            }
        }
        Ok(holding)
    }
}

fn changed(placed: Placed, facts: &Facts) -> Result<Vec<u8>, String> {
    let mut arguments = facts.known_arguments()?.to_vec();
    for (name, rewrite) in &placed.rule.rewrites {
        let value = match rewrite {
            Rewrite::Set(value) => Some(value.clone()),
            Rewrite::Compute(it) => {
                Some(to_json(&it.evaluate(facts, placed.level)?)?.to_string().into_bytes())
            }
            Rewrite::Remove => None,
        };
        arguments = with_member(&arguments, name, value.as_deref());
    }
    Ok(arguments)
}
