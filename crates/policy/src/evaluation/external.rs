//! Asks the webhooks and the checks about a call, and acts on their decisions.

use mcpool::internal::text::printable;
use mcpool::{BoxError, Failure};

use super::approval::ApprovalReason;
use super::reporter::Reporter;
use crate::checks::{Decision, NamedCheck, ask_webhook};
use crate::input::RuleInput;
use crate::log_target;
use crate::rules::MatchedRule;

/// Asks the webhooks of these rules and then the checks, one at a time, until one denies. Returns
/// the approvals that they ask for.
pub(super) async fn consult(
    webhooks: &[MatchedRule<'_>],
    checks: &[NamedCheck],
    input: &RuleInput<'_>,
    reporter: &mut Reporter<'_>,
) -> Result<Vec<ApprovalReason>, Failure> {
    let mut reasons = Vec::new();
    for &matched in webhooks {
        let (rule, Some((webhook, timeout))) = (matched.rule, &matched.rule.webhook) else {
            continue;
        };
        let decision = ask_webhook(webhook, *timeout, matched, input).await;
        let reason = apply_decision(decision, &rule.name, rule.reason.as_deref(), reporter)?;
        reasons.extend(reason.map(|reason| ApprovalReason::of_rule(matched, Some(reason))));
    }
    for check in checks {
        let reason = apply_decision(check.run(input).await, &check.name, None, reporter)?;
        reasons.extend(reason.map(|reason| ApprovalReason::of_check(&check.name, reason)));
    }
    Ok(reasons)
}

/// Fails on a denial or an error, and returns the reason of a decision to ask.
fn apply_decision(
    decision: Result<Decision, BoxError>,
    rule: &str,
    default_reason: Option<&str>,
    reporter: &mut Reporter,
) -> Result<Option<String>, Failure> {
    match decision {
        Ok(Decision::Allow) => Ok(None),
        Ok(Decision::Ask(reason)) => Ok(Some(reason)),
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
