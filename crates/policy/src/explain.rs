//! What the rules would make of a call, without making it.

#![allow(missing_docs, reason = "it serves `mcpool policy test` alone")]

use std::collections::BTreeMap;
use std::sync::Arc;

use mcpool::internal::{CallerContext, Identity};
use mcpool::{AgentSpec, Config, ConfigError};
use serde::Serialize;
use serde_json::value::RawValue;

use super::gate::{Top, own_rules};
use super::marks::Marks;
use super::rules::{
    Action, Approver, Candidates, Denial, Facts, Kind, Level, Levels, Phase, Returned, Rules,
    Subject, Variable, redact,
};
use super::waiting::Ask;

/// A call to explain. JSON is given as text.
#[derive(Default)]
pub struct Sample<'a> {
    /// `prompt`, `resource`, or else a tool.
    pub kind: &'a str,
    pub server: &'a str,
    pub is_trusted: bool,
    pub name: &'a str,
    /// What the server lists, where the rules or the trust gate need it.
    pub definition: Option<&'a [u8]>,
    pub arguments: &'a [u8],
    pub principal: Option<&'a str>,
    pub user: Option<&'a str>,
    pub claims: Option<&'a [u8]>,
    pub labels: &'a [String],
    pub counters: &'a [(String, i64)],
    pub result: Option<&'a [u8]>,
}

/// The decision, and each rule's part in it.
#[derive(Serialize)]
pub struct Explanation {
    pub decision: &'static str,
    pub rule: Option<String>,
    pub reason: Option<String>,
    /// `call` or `result`.
    pub phase: &'static str,
    pub approver: Option<&'static str>,
    pub listed: bool,
    /// As the server would get them.
    pub arguments: Option<Box<RawValue>>,
    /// As the caller would get it.
    pub result: Option<Box<RawValue>>,
    pub rules: Vec<Step>,
}

/// One rule.
#[derive(Serialize)]
pub struct Step {
    pub level: &'static str,
    pub name: String,
    /// Whether it is about the call and its condition holds.
    pub matched: bool,
    pub detail: String,
}

/// The rules over one agent of a config.
pub struct Explainer {
    agent: String,
    top: Top,
    own: Rules,
}

impl Explainer {
    pub fn new(config: &Config, agent: &str, spec: &AgentSpec) -> Result<Self, ConfigError> {
        Ok(Self { agent: agent.to_owned(), top: Top::read(config)?, own: own_rules(agent, spec)? })
    }

    fn levels(&self) -> Levels<'_> {
        Levels([Some(&self.top.rules), Some(&self.own), None])
    }

    /// Whether a rule needs to know what the server lists.
    pub fn reads_annotations(&self) -> bool {
        self.levels().rules().any(|(_, rule)| rule.reads(Variable::Annotations))
    }

    /// Whether a rule reads or sets labels or counters.
    pub fn uses_marks(&self) -> bool {
        self.levels().rules().any(|(_, rule)| rule.uses_marks())
    }

    /// It asks no webhook, and takes no call from a rate.
    pub fn explain(&self, sample: &Sample) -> Explanation {
        let kind = [Kind::Prompt, Kind::Resource]
            .into_iter()
            .find(|it| it.name() == sample.kind)
            .unwrap_or(Kind::Tool);
        let definition = sample.definition.unwrap_or(b"{}");
        let subject =
            Subject::new(kind, sample.server, sample.is_trusted, sample.name, Some(definition));
        let principal = sample.principal.unwrap_or("local").to_owned();
        let identity = Identity {
            principal,
            claims: sample.claims.map(|it| it.to_vec().into()),
            stored_session: None,
        };
        let caller_context = CallerContext {
            identity: Some(Arc::new(identity)),
            user: sample.user.map(Into::into),
            session: None,
        };
        let mut marks = Marks::default();
        let counters: Vec<_> =
            sample.counters.iter().map(|(name, count)| (name.as_str(), *count)).collect();
        marks.change(Level::Gateway, sample.labels, &[], &counters);
        let facts = Facts {
            arguments: Some(sample.arguments),
            marks: Some(&marks),
            ..Facts::new(&subject, &self.agent, &caller_context)
        };

        let mut candidates = self.levels().about(&subject);
        let rewriting = candidates.rewrite(&facts);
        let rewritten = rewriting.as_ref().ok().cloned().flatten();
        let facts = Facts { arguments: rewritten.as_deref().or(facts.arguments), ..facts };
        let returned = sample.result.map(|result| Returned::new(result, false));
        let after = Facts { result: returned.as_ref(), ..facts };
        let mut explanation = Explanation {
            decision: "allow",
            rule: None,
            reason: None,
            phase: "call",
            approver: None,
            listed: !self.levels().hides(&facts, false),
            arguments: facts.arguments.and_then(|raw| serde_json::from_slice(raw).ok()),
            result: None,
            rules: self.steps(&candidates, &after),
        };
        let is_read_only = mcpool_wire::json::is_true(definition, &["annotations", "readOnlyHint"]);
        if kind == Kind::Tool && !sample.is_trusted && !is_read_only {
            explanation.ask(
                Ask::TRUST,
                Some(mcpool::internal::Proposal::UNTRUSTED),
                Approver::Caller,
                Phase::Call,
            );
        }
        if let Err(denial) = rewriting.and_then(|_| explanation.weigh(&candidates, &after)) {
            let rule = denial.by.rule;
            let fault = denial.fault.map(|fault| format!("It could not be evaluated: {fault}."));
            (explanation.decision, explanation.approver, explanation.result) = ("deny", None, None);
            (explanation.rule, explanation.reason) =
                (Some(rule.name.clone()), fault.or_else(|| rule.reason.clone()));
            explanation.phase = rule.phase.name();
        }
        explanation
    }

    fn steps(&self, candidates: &Candidates, facts: &Facts) -> Vec<Step> {
        let about: BTreeMap<_, _> =
            candidates.all().iter().map(|it| ((it.level, &it.rule.name), *it)).collect();
        let steps = self.levels().rules().map(|(level, rule)| {
            let (matched, detail) = match about.get(&(level, &rule.name)) {
                None => (false, format!("is not about this {}", facts.subject.kind.name())),
                Some(_) if rule.phase == Phase::Result && facts.result.is_none() => {
                    (false, "judges the result; give one with --result".to_owned())
                }
                Some(placed) => match placed.holds(facts) {
                    Ok(true) => (true, rule.summary()),
                    Ok(false) => (false, "its condition is false".to_owned()),
                    Err(denial) => {
                        (true, format!("fails, which denies: {}", denial.fault.unwrap_or_default()))
                    }
                },
            };
            Step { level: level.name(), name: rule.name.clone(), matched, detail }
        });
        steps.collect()
    }
}

impl Explanation {
    fn weigh<'r>(&mut self, candidates: &Candidates<'r>, facts: &Facts) -> Result<(), Denial<'r>> {
        for phase in [Phase::Call].into_iter().chain(facts.result.map(|_| Phase::Result)) {
            let holding = candidates.assess(phase, facts)?;
            for placed in &holding {
                let rule = placed.rule;
                placed.amounts(facts)?;
                match rule.action {
                    Some(Action::Ask) => {
                        self.ask(&rule.name, rule.reason.as_deref(), rule.approver, phase)
                    }
                    Some(Action::Allow) => drop(self.rule.get_or_insert_with(|| rule.name.clone())),
                    _ => {}
                }
            }
            if let Some(result) = facts.result.filter(|_| phase == Phase::Result) {
                let redactions: Vec<_> =
                    holding.iter().filter_map(|it| it.rule.redaction.as_ref()).collect();
                self.result = serde_json::from_slice(
                    redact(result.json, &redactions).as_deref().unwrap_or(result.json),
                )
                .ok();
            }
        }
        Ok(())
    }

    /// The first rule that needs an operator is shown, or else the first that needs the caller.
    fn ask(&mut self, rule: &str, reason: Option<&str>, approver: Approver, phase: Phase) {
        if self
            .approver
            .is_none_or(|known| known != approver.name() && approver == Approver::Operator)
        {
            (self.decision, self.approver, self.phase) =
                ("ask", Some(approver.name()), phase.name());
            (self.rule, self.reason) = (Some(rule.to_owned()), reason.map(str::to_owned));
        }
    }
}
