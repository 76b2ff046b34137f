//! Asks a rule's webhook for its decision.

use std::time::Duration;

use mcpool::BoxError;
use mcpool::internal::net::Webhook;
use mcpool::internal::text::printable;
use mcpool::internal::time::timeout;
use mcpool_wire::json;

use super::check::{Decision, describe_call};
use crate::input::RuleInput;
use crate::rules::MatchedRule;

/// The longest reason that is passed on from a webhook.
const MAX_REASON_BYTES: usize = 1024;

/// Posts a description of the call to the webhook of the rule `matched`, and parses the answer.
pub(crate) async fn ask_webhook(
    webhook: &Webhook,
    limit: Duration,
    matched: MatchedRule<'_>,
    input: &RuleInput<'_>,
) -> Result<Decision, BoxError> {
    let counters = input.state.map(|state| state.counters(matched.level)).unwrap_or_default();
    let claims = input.context.identity.as_ref().and_then(|it| it.claims.as_deref());
    let body = describe_call(input)
        .raw("claims", claims.unwrap_or(b"{}"))
        .text("rule", &matched.rule.name)
        .raw("labels", json::array(input.labels(matched.level).into_iter().map(json::quote)))
        .raw("counters", serde_json::to_vec(&counters)?)
        .maybe("result", input.result.map(|result| result.json));
    let posted = timeout(limit, webhook.post(body.finish())).await;
    let answer = posted
        .map_err(|_| format!("its webhook did not answer in {} s", limit.as_secs_f64()))??;
    let answer: serde_json::Value =
        serde_json::from_slice(&answer).map_err(|_| "its webhook's answer is not JSON")?;
    let reason = answer["reason"].as_str().unwrap_or_default();
    let reason = printable(&reason[..reason.floor_char_boundary(MAX_REASON_BYTES)]).into_owned();
    match answer["action"].as_str() {
        Some("allow") => Ok(Decision::Allow),
        Some("ask") => Ok(Decision::Ask(reason)),
        Some("deny") => Ok(Decision::Deny(reason)),
        _ => Err("its webhook's answer has no `action` of allow, ask or deny".into()),
    }
}
