//! Rate limits, by the generic cell rate algorithm, which keeps only one time for each bucket.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use dashmap::DashMap;
use tokio::time::Instant;

use super::reporter::append_sentence;
use crate::caller::principal_id;
use crate::input::RuleInput;
use crate::level::Level;
use crate::rule_state::StateOwner;
use crate::rules::{MatchedRule, Rate, RateScope, Rule, RuleId};

/// How many buckets are created between sweeps, which remove the buckets that are full again.
const SWEEP_EVERY: usize = 16_384;

/// Names the bucket that a call is charged to. It holds the rule's name, not the rule, so that a
/// reload does not refill the bucket.
#[derive(PartialEq, Eq, Hash)]
struct BucketKey {
    level: Level,
    rule: String,
    agent: Option<String>,
    owner: Option<StateOwner>,
    user: Option<String>,
}

impl BucketKey {
    fn new(matched: MatchedRule, scope: RateScope, input: &RuleInput) -> Self {
        let context = input.context;
        let scope = if matched.level == Level::Session { RateScope::Session } else { scope };
        let user = context.user.as_deref().filter(|_| scope == RateScope::User);
        let owner = match scope {
            RateScope::Session => Some(StateOwner::of(context)),
            RateScope::Principal | RateScope::User if user.is_none() => {
                Some(StateOwner::Principal(principal_id(context).to_owned()))
            }
            _ => None,
        };
        let is_per_agent = matched.level != Level::Gateway || scope == RateScope::Agent;
        Self {
            level: matched.level,
            rule: matched.rule.name.clone(),
            agent: is_per_agent.then(|| input.agent.to_owned()),
            owner,
            user: user.map(str::to_owned),
        }
    }
}

/// A rate limit's refusal of a call.
pub(super) struct RateExceeded<'r> {
    pub rule: &'r Rule,
    /// What the caller is told.
    pub message: String,
    pub retry_after: Duration,
}

/// The buckets of all rate limits in this process.
pub(super) struct RateLimiter {
    /// When each bucket will be full again.
    full_at: DashMap<BucketKey, Instant>,
    created: AtomicUsize,
    /// Whether this process is a node of a cluster, where each node has its own buckets.
    is_per_node: bool,
}

impl RateLimiter {
    pub fn new(is_per_node: bool) -> Self {
        Self { full_at: DashMap::new(), created: AtomicUsize::new(0), is_per_node }
    }

    /// Charges a call to the limit of each rule in `applied` that is not yet in `charged`, and adds
    /// the rule there. If one limit is exceeded, the others are refunded.
    pub fn charge<'r>(
        &self,
        applied: &[MatchedRule<'r>],
        input: &RuleInput,
        charged: &mut Vec<RuleId>,
    ) -> Result<(), RateExceeded<'r>> {
        let charged_before = charged.len();
        let limited = || applied.iter().filter_map(|it| Some((*it, it.rule.rate?)));
        for (matched, rate) in limited() {
            if charged.contains(&matched.id()) {
                continue;
            }
            let Err(retry_after) = self.acquire(BucketKey::new(matched, rate.by, input), rate)
            else {
                charged.push(matched.id());
                continue;
            };
            let just_charged = &charged[charged_before..];
            for (other, rate) in limited().filter(|(it, _)| just_charged.contains(&it.id())) {
                self.refund(&BucketKey::new(other, rate.by, input), rate);
            }
            let (rule, seconds) = (matched.rule, rate.per.as_secs_f64());
            let scope = if self.is_per_node { " on each node" } else { "" };
            let limit = format!(
                "The call did not run: the rule {:?} allows {} calls in {seconds} s{scope}.",
                rule.name, rate.calls
            );
            let message = append_sentence(limit, rule.reason.as_deref());
            return Err(RateExceeded { rule, message, retry_after });
        }
        Ok(())
    }

    /// Takes one call from a bucket, or returns how long until the bucket has one.
    fn acquire(&self, key: BucketKey, rate: Rate) -> Result<(), Duration> {
        let (now, mut must_sweep) = (Instant::now(), false);
        let mut full_at = self.full_at.entry(key).or_insert_with(|| {
            must_sweep =
                (self.created.fetch_add(1, Ordering::Relaxed) + 1).is_multiple_of(SWEEP_EVERY);
            now
        });
        let after = (*full_at).max(now) + rate.per / rate.calls;
        let wait = after.saturating_duration_since(now + rate.per);
        if !wait.is_zero() {
            return Err(wait);
        }
        *full_at = after;
        drop(full_at);
        if must_sweep {
            self.full_at.retain(|_, full_at| now < *full_at);
        }
        Ok(())
    }

    fn refund(&self, key: &BucketKey, rate: Rate) {
        self.full_at.alter(key, |_, full_at| full_at - rate.per / rate.calls);
    }
}
