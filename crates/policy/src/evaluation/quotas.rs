//! Charges a call to the quotas of the rules that apply to it.

use std::sync::Arc;
use std::time::Duration;

use mcpool::{Failure, FailureKind};
use mcpool_store::Store;
use mcpool_store::internal::{QuotaCharge, QuotaKey, now_ms};

use super::reporter::{Reporter, append_sentence};
use super::workers::Workers;
use crate::caller::{displayed_session_id, principal_id};
use crate::input::RuleInput;
use crate::level::Level;
use crate::rules::{Action, MatchedRule, RateScope};

/// One call's dealings with its quotas.
pub(super) struct QuotaCheck<'w, 'a> {
    pub store: &'w Store,
    pub workers: &'w Workers,
    /// The rules that have a quota.
    pub rules: &'w [MatchedRule<'a>],
    pub input: &'w RuleInput<'w>,
    pub reporter: &'w mut Reporter<'a>,
}

impl QuotaCheck<'_, '_> {
    /// Charges every quota, or else none and fails.
    pub async fn charge(mut self) -> Result<Vec<QuotaCharge>, Failure> {
        let charges = self.charges().await?;
        let mut made = charges.clone();
        let was_charged = self.store.quotas().charge(&mut made).await;
        if was_charged.map_err(|error| self.reporter.store_failure(&error))? {
            return Ok(made);
        }
        self.refuse_if_exceeded(&charges).await?;
        // The quota has been reset or refunded since.
        let failure = self.reporter.failure(FailureKind::RateLimited, "a quota was used up");
        Err(failure.with_retry_after(Duration::from_secs(1)))
    }

    /// Fails if a charge would fail now, so that nobody is asked to approve such a call.
    pub async fn require_room(mut self) -> Result<(), Failure> {
        let charges = self.charges().await?;
        self.refuse_if_exceeded(&charges).await
    }

    /// One charge for each rule, in their order.
    async fn charges(&mut self) -> Result<Vec<QuotaCharge>, Failure> {
        let mut charges = Vec::new();
        for &matched in self.rules {
            let Some(quota) = &matched.rule.quota else { continue };
            let (rule, level) = (Arc::clone(matched.rule), matched.level);
            let read = move |input: RuleInput| {
                rule.quota.as_ref().map_or(Ok(0), |it| it.amount(&input, level))
            };
            let amount = self.workers.read(self.input, read).await;
            let amount = amount.map_err(|error| self.reporter.denial(matched.failed(error)))?;
            let key = key(matched, quota.by, self.input);
            charges.push(QuotaCharge {
                key,
                amount,
                limit: quota.limit,
                per: quota.per,
                period: 0,
            });
        }
        Ok(charges)
    }

    async fn refuse_if_exceeded(&mut self, charges: &[QuotaCharge]) -> Result<(), Failure> {
        for (QuotaCharge { key, amount, limit, .. }, matched) in charges.iter().zip(self.rules) {
            let usage = self.store.quotas().get(key).await;
            let usage = usage.map_err(|error| self.reporter.store_failure(&error))?;
            let left = (limit - usage.as_ref().map_or(0, |usage| usage.used)).max(0);
            let (rule, Some(quota)) = (matched.rule, &matched.rule.quota) else { continue };
            if *amount <= left {
                continue;
            }
            self.reporter.record.set_decision(Action::Deny, &rule.name);
            let message = format!(
                "The call did not run: it needs {amount}, and {left} is left of the quota of {} that the rule {:?} sets.",
                quota.describe(),
                rule.name
            );
            let failure = Failure::new(
                FailureKind::RateLimited,
                append_sentence(message, rule.reason.as_deref()),
            );
            let resets_at = usage.and_then(|usage| usage.resets_at).filter(|_| amount <= limit);
            return Err(match resets_at.map(|time| u64::try_from(time - now_ms()).unwrap_or(0)) {
                Some(wait) => failure.with_retry_after(Duration::from_millis(wait)),
                None => failure,
            });
        }
        Ok(())
    }
}

/// The total that a call counts towards. The principal stands in for a missing user or session.
fn key(matched: MatchedRule, by: RateScope, input: &RuleInput) -> QuotaKey {
    let context = input.context;
    let by = if matched.level == Level::Session { RateScope::Session } else { by };
    let owner = match (by, context.user.as_deref(), displayed_session_id(context)) {
        (RateScope::Agent | RateScope::All, ..) => String::new(),
        (RateScope::User, Some(user), _) => format!("user/{user}"),
        (RateScope::Session, _, Some(session)) => format!("session/{session}"),
        _ => format!("principal/{}", principal_id(context)),
    };
    let is_per_agent = matched.level != Level::Gateway || by == RateScope::Agent;
    QuotaKey {
        level: matched.level.name().to_owned(),
        rule: matched.rule.name.clone(),
        agent: if is_per_agent { input.agent.to_owned() } else { String::new() },
        owner,
    }
}
