//! Asks the webhooks and the checks about a call, and acts on their decisions.

use mcpool::internal::text::printable;
use mcpool::{BoxError, Failure};

use mcpool_wire::json;

use super::approval::ApprovalReason;
use super::reporter::Reporter;
use crate::checks::{Decision, NamedCheck, ask_webhook};
use crate::input::RuleInput;
use crate::log_target;
use crate::rules::{Approver, MatchedRule};

/// The deepest nesting of a rewritten value, which is the default of `limits.json_depth`.
const MAX_DEPTH: usize = 128;

/// What the checks have rewritten in one phase of a call.
#[derive(Default)]
pub(super) struct CheckRewrites {
    /// Whether the call has anything to rewrite in this phase.
    pub is_possible: bool,
    /// The latest rewritten value.
    pub value: Option<Vec<u8>>,
    /// Whether the rules have yet to judge `value`.
    pub is_new: bool,
    /// The check that wrote `value`. It and those before it have had their turn to rewrite.
    author: Option<usize>,
}

impl CheckRewrites {
    pub fn new(is_possible: bool) -> Self {
        Self { is_possible, ..Self::default() }
    }
}

/// Asks the webhooks of these rules and then the checks, one at a time, until one denies or
/// rewrites. Returns the approvals that they ask for.
pub(super) async fn consult(
    webhooks: &[MatchedRule<'_>],
    checks: &[NamedCheck],
    input: &RuleInput<'_>,
    rewrites: &mut CheckRewrites,
    reporter: &mut Reporter<'_>,
) -> Result<Vec<ApprovalReason>, Failure> {
    let mut reasons = Vec::new();
    for &matched in webhooks {
        let (rule, Some((webhook, timeout))) = (matched.rule, &matched.rule.webhook) else {
            continue;
        };
        let decision = ask_webhook(webhook, *timeout, matched, input).await;
        let asked = apply_decision(decision, &rule.name, rule.reason.as_deref(), reporter)?;
        reasons.extend(asked.map(|(reason, _)| ApprovalReason::of_rule(matched, Some(reason))));
    }
    let author = rewrites.author;
    for (at, check) in checks.iter().enumerate().filter(|(at, _)| Some(*at) != author) {
        let decision = match check.run(input).await {
            Ok(Decision::Rewrite(value)) if !is_object(&value) => {
                Err("its rewritten value is not a JSON object".into())
            }
            Ok(Decision::Rewrite(value)) if rewrites.is_possible && Some(at) > author => {
                let value = Some(value.trim().into());
                *rewrites = CheckRewrites { value, is_new: true, author: Some(at), ..*rewrites };
                break;
            }
            decision => decision,
        };
        let asked = apply_decision(decision, &check.name, None, reporter)?;
        reasons.extend(asked.map(|(text, who)| ApprovalReason::of_check(&check.name, text, who)));
    }
    Ok(reasons)
}

fn is_object(text: &str) -> bool {
    let text = text.trim().as_bytes();
    json::is_object(text) && json::validate(text, MAX_DEPTH).is_ok()
}

/// Fails on a denial or an error, and returns the reason and the approver of a decision to ask.
fn apply_decision(
    decision: Result<Decision, BoxError>,
    rule: &str,
    default_reason: Option<&str>,
    reporter: &mut Reporter,
) -> Result<Option<(String, Approver)>, Failure> {
    match decision {
        Ok(Decision::Allow | Decision::Rewrite(_)) => Ok(None),
        Ok(Decision::Ask(reason)) => Ok(Some((reason, Approver::Operator))),
        Ok(Decision::AskCaller(reason)) => Ok(Some((reason, Approver::Caller))),
        Ok(Decision::Deny(reason)) => {
            Err(reporter.deny(rule, Some(&*reason).filter(|it| !it.is_empty()).or(default_reason)))
        }
        Err(error) => {
            tracing::warn!(
                target: log_target::CHECKS,
                "the rule `{rule}` failed, so a call is denied: {}",
                printable(&error.to_string())
            );
            let why = format!("the rule {rule:?} got no decision, which denies it");
            Err(reporter.deny_because(rule, &why))
        }
    }
}
