//! Compiles a config's `policies`. Whatever is doubtful is an error, since a typo must not let a
//! call through.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use mcpool::internal::config::{ConfigNode, StrictMapReader};
use mcpool::internal::net::Webhook;
use mcpool::internal::text::printable;
use mcpool::{AgentSpec, ConfigError, Diagnostic};

use super::principal_condition::PrincipalCondition;
use super::quota::Quota;
use super::rule::{Action, Approver, Phase, Rate, RateScope, Rewrite, Rule, Rules};
use super::selector::Selector;
use crate::expression::{Expression, Variable, VariableSet};
use crate::pattern::RedactPattern;
use crate::redaction::Redaction;
use crate::rule_state::StateScope;

#[rustfmt::skip]
const KEYS: &[&str] = &[
    "name", "reason", "phase", "servers", "tools", "prompts", "resources", "when",
    "action", "default", "approver", "approval_timeout",
    "rewrite", "redact", "replacement", "label", "unlabel", "count", "scope", "rate", "webhook",
    "quota", "approvers", "self_approval",
];
/// The keys by which a rule does something besides its action.
const EFFECTS: &[&str] =
    &["rewrite", "redact", "label", "unlabel", "count", "rate", "quota", "webhook"];
const ACTIONS: &[(&str, Action)] =
    &[("allow", Action::Allow), ("ask", Action::Ask), ("deny", Action::Deny)];
const PHASES: &[(&str, Phase)] = &[("call", Phase::Call), ("result", Phase::Result)];
const APPROVERS: &[(&str, Approver)] =
    &[("operator", Approver::Operator), ("caller", Approver::Caller)];
const STATE_SCOPES: &[(&str, StateScope)] = &[
    ("session", StateScope::Session),
    ("principal", StateScope::Principal),
    ("user", StateScope::User),
    ("agent", StateScope::Agent),
];
pub(super) const RATE_SCOPES: &[(&str, RateScope)] = &[
    ("session", RateScope::Session),
    ("principal", RateScope::Principal),
    ("user", RateScope::User),
    ("agent", RateScope::Agent),
    ("all", RateScope::All),
];

/// The most rules of one level. Every call is compared with every rule.
const MAX_RULES: usize = 1000;
const MAX_NAME_BYTES: usize = 128;
const DEFAULT_WEBHOOK_TIMEOUT: Duration = Duration::from_secs(5);

impl Rules {
    /// Compiles an agent's own `policies`.
    pub fn of_agent(spec: &AgentSpec) -> Result<Self, ConfigError> {
        let Some(list) = spec.section("policies") else { return Ok(Self::default()) };
        let items = list.items().ok_or_else(|| {
            list.error("`policies` must be a list").help("start each rule with `- `")
        })?;
        if items.len() > MAX_RULES {
            let problem = list.error(format!("there are more than {MAX_RULES} rules"));
            return Err(problem.help("join rules that differ only in their `tools`").into());
        }
        let (mut rules, mut names) = (Vec::new(), HashSet::new());
        for (at, node) in items.iter().enumerate() {
            let rule = read_rule(node, at, spec.webhook(at))?;
            if !names.insert(rule.name.clone()) {
                return Err(node
                    .error(format!("two rules are named `{}`", rule.name))
                    .help("rename one")
                    .into());
            }
            rules.push(Arc::new(rule));
        }
        Ok(Self(rules))
    }
}

fn read_rule(node: &ConfigNode, at: usize, webhook: Option<Webhook>) -> Result<Rule, Diagnostic> {
    let fields = StrictMapReader::new(node, "a rule", KEYS)?;
    let name = fields.text("name")?.unwrap_or_else(|| format!("#{}", at + 1));
    if name.is_empty() || name.len() > MAX_NAME_BYTES || printable(&name) != name {
        return Err(node
            .error(format!("a rule's name must be 1 to {MAX_NAME_BYTES} printable bytes"))
            .help("rename it"));
    }
    let default = fields.choice("default", ACTIONS)?;
    let redaction = read_redaction(&fields, &name)?.map(Arc::new);
    let only_redacts = redaction.is_some() && fields.get("action").is_none();
    let mut rule = Rule {
        name,
        reason: fields.text("reason")?,
        phase: fields.choice("phase", PHASES)?.unwrap_or(if only_redacts {
            Phase::Result
        } else {
            Phase::Call
        }),
        selector: Selector::read(&fields)?,
        when: fields.get("when").map(|node| read_expression(node, "when")).transpose()?,
        action: fields.choice("action", ACTIONS)?.or(default),
        is_default: default.is_some(),
        approver: fields.choice("approver", APPROVERS)?.unwrap_or(Approver::Operator),
        approvers: fields
            .get("approvers")
            .map(|it| PrincipalCondition::read(it, "approvers"))
            .transpose()?,
        allows_self_approval: fields.flag("self_approval")?.unwrap_or(false),
        approval_timeout: fields
            .duration("approval_timeout")?
            .unwrap_or(Rule::DEFAULT_APPROVAL_TIMEOUT),
        rewrites: fields.get("rewrite").map(read_rewrites).transpose()?.unwrap_or_default(),
        redaction,
        label: fields.texts("label")?.unwrap_or_default(),
        unlabel: fields.texts("unlabel")?.unwrap_or_default(),
        counts: read_counts(&fields)?,
        scope: fields.choice("scope", STATE_SCOPES)?.unwrap_or(StateScope::Session),
        rate: fields.get("rate").map(read_rate).transpose()?,
        quota: fields.get("quota").map(Quota::read).transpose()?,
        webhook: webhook.zip(fields.get("webhook").map(read_webhook_timeout).transpose()?),
        reads: VariableSet::default(),
    };
    let computed = rule.rewrites.iter().filter_map(|(_, rewrite)| match rewrite {
        Rewrite::Compute(expression) => Some(expression),
        _ => None,
    });
    let expressions = rule.when.iter().chain(computed).chain(rule.counts.iter().map(|(_, it)| it));
    let expressions = expressions.chain(rule.quota.iter().flat_map(|quota| &quota.amount));
    rule.reads =
        expressions.map(Expression::variables).fold(VariableSet::default(), VariableSet::union);
    match find_conflict(&rule, &fields) {
        Some((problem, help)) => {
            Err(node.error(format!("the rule `{}` {problem}", rule.name)).help(help))
        }
        None => Ok(rule),
    }
}

/// Finds keys that make no sense together. Returns what is wrong, and how to fix it.
fn find_conflict(rule: &Rule, fields: &StrictMapReader) -> Option<(&'static str, &'static str)> {
    let has = |key: &str| fields.get(key).is_some();
    let has_effects = EFFECTS.iter().any(|key| has(key));
    let may_ask = rule.action == Some(Action::Ask) || has("webhook");
    let is_before = rule.phase == Phase::Call;
    let problems = [
        (
            rule.action.is_none() && !has_effects,
            "does nothing",
            "add `action: allow`, `deny` or `ask`",
        ),
        (
            rule.is_default && (has("action") || has_effects),
            "has `default` beside an action or an effect",
            "make two rules of it",
        ),
        (
            rule.action == Some(Action::Deny) && has_effects,
            "denies, so its other effects would never happen",
            "remove `action`, or make two rules of it",
        ),
        (
            !may_ask
                && ["approver", "approvers", "self_approval", "approval_timeout"]
                    .into_iter()
                    .any(has),
            "has settings for an approval, and asks for none",
            "write `action: ask`",
        ),
        (
            rule.approver == Approver::Caller && has("approvers"),
            "asks the caller, and names other approvers",
            "remove `approver` or `approvers`",
        ),
        (
            is_before && (has("redact") || rule.reads(Variable::Result)),
            "needs the result, and runs before the call",
            "add `phase: result`",
        ),
        (
            !is_before && (has("rewrite") || has("rate") || has("quota")),
            "has `rewrite`, `rate` or `quota`, and runs after the call",
            "make two rules of it",
        ),
        (
            has("scope") && !rule.uses_state(),
            "has `scope`, and uses no label or counter",
            "remove `scope`; a `rate` or a `quota` takes `by` instead",
        ),
        (
            has("replacement") && !has("redact"),
            "has `replacement` and no `redact`",
            "list the patterns under `redact`",
        ),
    ];
    problems
        .into_iter()
        .find(|(is_present, ..)| *is_present)
        .map(|(_, problem, help)| (problem, help))
}

pub(super) fn read_expression(node: &ConfigNode, key: &str) -> Result<Expression, Diagnostic> {
    let source = node.text().ok_or_else(|| {
        node.error(format!("`{key}` must be a CEL expression")).help("put it in quotes")
    })?;
    Expression::compile(source)
        .map_err(|error| node.error(format!("in `{key}`: {}", error.message)).help(error.help))
}

fn entries<'a>(
    fields: &StrictMapReader<'a>,
    key: &str,
) -> Result<Vec<(String, &'a ConfigNode)>, Diagnostic> {
    match fields.get(key) {
        Some(node) if !node.is_map() => Err(node
            .error(format!("`{key}` must be a map"))
            .help(format!("write `{key}: {{name: value}}`"))),
        node => Ok(node
            .iter()
            .flat_map(|node| node.entries())
            .map(|(name, _, value)| (name.to_owned(), value))
            .collect()),
    }
}

fn read_rewrites(node: &ConfigNode) -> Result<Vec<(String, Rewrite)>, Diagnostic> {
    let fields = StrictMapReader::new(node, "`rewrite`", &["set", "compute", "remove"])?;
    let removed = fields.texts("remove")?.unwrap_or_default();
    let mut rewrites: Vec<_> = removed.into_iter().map(|name| (name, Rewrite::Remove)).collect();
    for (name, value) in entries(&fields, "set")? {
        rewrites.push((name, Rewrite::Set(value.to_json().to_string().into_bytes())));
    }
    for (name, source) in entries(&fields, "compute")? {
        rewrites.push((name, Rewrite::Compute(read_expression(source, "compute")?)));
    }
    Ok(rewrites)
}

/// Reads `count`: either names of counters, which each get 1, or a map from names to amounts.
fn read_counts(fields: &StrictMapReader) -> Result<Vec<(String, Expression)>, Diagnostic> {
    let Some(node) = fields.get("count") else { return Ok(Vec::new()) };
    if node.is_map() {
        let amounts = entries(fields, "count")?.into_iter();
        return amounts
            .map(|(name, amount)| Ok((name, read_expression(amount, "count")?)))
            .collect();
    }
    let one = ConfigNode::from_json(&1.into())?;
    let names = fields.texts("count")?.unwrap_or_default().into_iter();
    names.map(|name| Ok((name, read_expression(&one, "count")?))).collect()
}

fn read_redaction(fields: &StrictMapReader, rule: &str) -> Result<Option<Redaction>, Diagnostic> {
    let (Some(node), Some(patterns)) = (fields.get("redact"), fields.texts("redact")?) else {
        return Ok(None);
    };
    let compile = |pattern: &String| {
        match RedactPattern::new(pattern) {
        Ok(pattern) if !pattern.matches_empty_text() => Ok(pattern),
        Ok(_) => Err(node
            .error("a pattern in `redact` matches the empty text")
            .help("write `+` in place of `*`")),
        Err(error) => Err(node
            .error(format!("in `redact`: {error}"))
            .help(r"write it in single quotes, without look-around, and with `[a-zA-Z0-9_]` for a `\w` that repeats often")),
    }
    };
    Ok(Some(Redaction {
        rule: rule.to_owned(),
        patterns: patterns.iter().map(compile).collect::<Result<_, _>>()?,
        replacement: fields.text("replacement")?.unwrap_or_else(|| "[REDACTED]".to_owned()),
    }))
}

fn read_rate(node: &ConfigNode) -> Result<Rate, Diagnostic> {
    let fields = StrictMapReader::new(node, "`rate`", &["calls", "per", "by"])?;
    let (Some(calls), Some(per)) = (fields.count("calls", 1..=u32::MAX)?, fields.duration("per")?)
    else {
        return Err(node
            .error("`rate` needs `calls` and `per`")
            .help("write `rate: {calls: 10, per: 1m}`"));
    };
    Ok(Rate { calls, per, by: fields.choice("by", RATE_SCOPES)?.unwrap_or(RateScope::Principal) })
}

fn read_webhook_timeout(node: &ConfigNode) -> Result<Duration, Diagnostic> {
    let fields =
        StrictMapReader::new(node, "`webhook`", &["url", "headers", "ssl_verify", "timeout"])?;
    Ok(fields.duration("timeout")?.unwrap_or(DEFAULT_WEBHOOK_TIMEOUT))
}
