//! Explains what the rules would decide about a call, without making the call.

#![allow(missing_docs, reason = "it serves `mcpool policy test` and the admin API alone")]

use std::collections::BTreeMap;
use std::sync::Arc;

use mcpool::internal::intercept::{CallerContext, Identity};
use mcpool::{Agent, AgentSpec, Config, ConfigError};
use serde::Serialize;
use serde_json::value::RawValue;

use crate::budget;
use crate::evaluation::TRUST_CHECK;
use crate::expression::{Bindings, Variable};
use crate::input::{CallResult, RuleInput, Subject, SubjectKind};
use crate::level::Level;
use crate::redaction::redact;
use crate::rule_state::RuleState;
use crate::rules::{
    Action, Approver, Candidates, DEFAULT_AGENT, Denial, Phase, RuleLevels, unmatched_patterns,
};
use crate::settings::{AgentSettings, GatewaySettings};

/// A call to explain. JSON is given as text.
#[derive(Default)]
pub struct Sample<'a> {
    /// `prompt`, `resource`, or else a tool.
    pub kind: &'a str,
    pub server: &'a str,
    pub is_trusted: bool,
    pub name: &'a str,
    /// What the server lists, where the rules or the trust check need it.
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
    /// The arguments as the server would get them.
    pub arguments: Option<Box<RawValue>>,
    /// The result as the caller would get it.
    pub result: Option<Box<RawValue>>,
    pub rules: Vec<RuleExplanation>,
}

/// One rule's part in the decision.
#[derive(Serialize)]
pub struct RuleExplanation {
    pub level: &'static str,
    pub name: String,
    /// Whether the rule matches the call and its condition is true.
    pub matched: bool,
    pub detail: String,
}

/// A rule, as an operator is shown it.
#[derive(Serialize)]
pub struct RuleSummary {
    pub level: &'static str,
    pub name: String,
    pub phase: &'static str,
    pub action: Option<&'static str>,
    pub reason: Option<String>,
    /// What the rule does when it applies.
    pub effect: String,
}

/// Splits `<server>__<name>`, as rules spell it, into one of an agent's servers, whether that server
/// is trusted, and the rest. The server with the longest name wins.
pub fn split_rule_name<'a>(
    config: &'a Config,
    spec: &'a AgentSpec,
    whole: &'a str,
) -> Option<(&'a str, bool, &'a str)> {
    let specs = [Some(spec), config.agent(DEFAULT_AGENT)].into_iter().flatten();
    let named = specs.flat_map(AgentSpec::server_trust).filter_map(|(server, is_trusted)| {
        Some((server, is_trusted, whole.strip_prefix(server)?.strip_prefix("__")?))
    });
    named.min_by_key(|(.., name)| name.len())
}

/// Explains the rules that bind one agent of a config.
pub struct Explainer(AgentSettings);

impl Explainer {
    pub fn new(config: &Config, agent: &str, spec: &AgentSpec) -> Result<Self, ConfigError> {
        AgentSettings::read(Arc::new(GatewaySettings::read(config)?), agent, spec).map(Self)
    }

    fn levels(&self) -> RuleLevels<'_> {
        self.0.levels_without_session()
    }

    /// The gateway's rules and then the agent's, each in the order written.
    pub fn rules(&self) -> Vec<RuleSummary> {
        let summaries = self.levels().rules().map(|(level, rule)| RuleSummary {
            level: level.name(),
            name: rule.name.clone(),
            phase: rule.phase.name(),
            action: rule.action.map(Action::name),
            reason: rule.reason.clone(),
            effect: rule.summary(),
        });
        summaries.collect()
    }

    /// Whether a rule needs to know what the server lists.
    pub fn reads_annotations(&self) -> bool {
        self.levels().rules().any(|(_, rule)| rule.reads(Variable::Annotations))
    }

    /// Whether a rule reads or sets labels or counters.
    pub fn uses_rule_state(&self) -> bool {
        self.levels().rules().any(|(_, rule)| rule.uses_state())
    }

    /// A sentence for each name in a rule that matches nothing, as far as the servers have listed.
    pub fn unmatched_patterns(&self, agent: &Agent) -> Result<Vec<String>, mcpool::Error> {
        Ok(unmatched_patterns(self.levels(), agent.name(), &*agent.unfiltered_catalog()?))
    }

    /// Explains one call. It asks no webhook, and charges no rate limit.
    pub fn explain(&self, sample: &Sample) -> Explanation {
        let kind = [SubjectKind::Prompt, SubjectKind::Resource]
            .into_iter()
            .find(|it| it.name() == sample.kind)
            .unwrap_or(SubjectKind::Tool);
        let definition = sample.definition.unwrap_or(b"{}");
        let subject =
            Subject::new(kind, sample.server, sample.is_trusted, sample.name, Some(definition));
        let principal = sample.principal.unwrap_or("local").to_owned();
        let identity = Identity {
            is_operator: false,
            principal,
            claims: sample.claims.map(|it| it.to_vec().into()),
            stored_session: None,
        };
        let context = CallerContext {
            identity: Some(Arc::new(identity)),
            user: sample.user.map(Into::into),
            session: None,
        };
        let mut state = RuleState::default();
        let counters: Vec<_> =
            sample.counters.iter().map(|(name, count)| (name.as_str(), *count)).collect();
        state.update(Level::Gateway, sample.labels, &[], &counters);
        let input = RuleInput {
            arguments: Some(sample.arguments),
            state: Some(&state),
            ..RuleInput::new(&subject, &self.0.agent, &context)
        };

        let mut candidates = self.levels().candidates(&subject);
        let rewriting = budget::in_full(|| candidates.rewrite(&input));
        let rewritten = rewriting.as_ref().ok().cloned().flatten();
        let input = RuleInput { arguments: rewritten.as_deref().or(input.arguments), ..input };
        let result = sample.result.map(CallResult::of_tool);
        let after = RuleInput { result: result.as_ref(), ..input };
        let mut explanation = Explanation {
            decision: "allow",
            rule: None,
            reason: None,
            phase: "call",
            approver: None,
            listed: !self.levels().hides(&input, false),
            arguments: input.arguments.and_then(|raw| serde_json::from_slice(raw).ok()),
            result: None,
            rules: self.explain_rules(&candidates, &after),
        };
        let is_read_only = mcpool_wire::json::is_true(definition, &["annotations", "readOnlyHint"]);
        if kind == SubjectKind::Tool && !sample.is_trusted && !is_read_only {
            explanation.ask(
                TRUST_CHECK,
                Some(mcpool::internal::intercept::ApprovalPrompt::UNTRUSTED),
                Approver::Caller,
                Phase::Call,
            );
        }
        if let Err(denial) =
            rewriting.and_then(|_| budget::in_full(|| explanation.evaluate(&candidates, &after)))
        {
            let rule = denial.rule;
            let error = denial.error.map(|error| format!("It could not be evaluated: {error}."));
            (explanation.decision, explanation.approver, explanation.result) = ("deny", None, None);
            (explanation.rule, explanation.reason) =
                (Some(rule.name.clone()), error.or_else(|| rule.reason.clone()));
            explanation.phase = rule.phase.name();
        }
        explanation
    }

    fn explain_rules(&self, candidates: &Candidates, input: &RuleInput) -> Vec<RuleExplanation> {
        let matching: BTreeMap<_, _> =
            candidates.all().iter().map(|it| ((it.level, &it.rule.name), *it)).collect();
        let explained = self.levels().rules().map(|(level, rule)| {
            let (applies, detail) = match matching.get(&(level, &rule.name)) {
                None => (false, format!("is not about this {}", input.subject.kind.name())),
                Some(_) if rule.phase == Phase::Result && input.result.is_none() => {
                    (false, "judges the result, and none was given".to_owned())
                }
                Some(matched) => match budget::in_full(|| {
                    matched.applies(&mut Bindings::new(input))
                }) {
                    Ok(true) => (true, rule.summary()),
                    Ok(false) => (false, "its condition is false".to_owned()),
                    Err(denial) => {
                        (true, format!("fails, which denies: {}", denial.error.unwrap_or_default()))
                    }
                },
            };
            RuleExplanation {
                level: level.name(),
                name: rule.name.clone(),
                matched: applies,
                detail,
            }
        });
        explained.collect()
    }
}

impl Explanation {
    /// Evaluates each phase that `input` has, and notes what the rules that apply come to.
    fn evaluate<'r>(
        &mut self,
        candidates: &Candidates<'r>,
        input: &RuleInput,
    ) -> Result<(), Denial<'r>> {
        for phase in [Phase::Call].into_iter().chain(input.result.map(|_| Phase::Result)) {
            let applied = candidates.evaluate(phase, input)?;
            for matched in &applied {
                let rule = matched.rule;
                matched.amounts(input)?;
                match rule.action {
                    Some(Action::Ask) => {
                        self.ask(&rule.name, rule.reason.as_deref(), rule.approver, phase)
                    }
                    Some(Action::Allow) => drop(self.rule.get_or_insert_with(|| rule.name.clone())),
                    _ => {}
                }
            }
            if let Some(result) = input.result.filter(|_| phase == Phase::Result) {
                let redactions: Vec<_> =
                    applied.iter().filter_map(|it| it.rule.redaction.as_ref()).collect();
                let first = applied.iter().find(|it| it.rule.redaction.is_some());
                let redacted = match (redact(result.json, &redactions, Some(input.subject)), first)
                {
                    (Err(error), Some(first)) => return Err(first.failed(error)),
                    (redacted, _) => redacted.ok().flatten(),
                };
                self.result =
                    serde_json::from_slice(redacted.as_deref().unwrap_or(result.json)).ok();
            }
        }
        Ok(())
    }

    /// Notes that a rule asks for approval. The explanation shows the first rule that asks an
    /// operator, or else the first that asks the caller.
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
