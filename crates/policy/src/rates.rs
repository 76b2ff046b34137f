//! Rate limits, by the generic cell rate algorithm: one time for each allowance.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use dashmap::DashMap;
use tokio::time::Instant;

use super::marks::Holder;
use super::rules::{Facts, Level, Placed, Rate, RatedBy, principal_of};

/// How many new allowances are made between sweeps for those that are full again.
const SWEEP_EVERY: usize = 16_384;

/// It names the rule rather than holding it, so that a reload does not refill the allowance.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Allowance {
    level: Level,
    rule: String,
    agent: Option<String>,
    holder: Option<Holder>,
    user: Option<String>,
}

impl Allowance {
    pub fn of(placed: Placed, by: RatedBy, facts: &Facts) -> Self {
        let caller_context = facts.caller_context;
        let by = if placed.level == Level::Session { RatedBy::Session } else { by };
        let user = caller_context.user.as_deref().filter(|_| by == RatedBy::User);
        let holder = match by {
            RatedBy::Session => Some(Holder::of(caller_context)),
            RatedBy::Principal | RatedBy::User if user.is_none() => {
                Some(Holder::Principal(principal_of(caller_context).to_owned()))
            }
            _ => None,
        };
        let is_per_agent = placed.level != Level::Gateway || by == RatedBy::Agent;
        let agent = is_per_agent.then(|| facts.agent.to_owned());
        Self {
            level: placed.level,
            rule: placed.rule.name.clone(),
            agent,
            holder,
            user: user.map(str::to_owned),
        }
    }
}

#[derive(Default)]
pub(super) struct Rates {
    /// When each allowance will be full again.
    full_at: DashMap<Allowance, Instant>,
    made: AtomicUsize,
}

impl Rates {
    /// Takes one call from an allowance, or says how long until there is one.
    pub fn take(&self, allowance: Allowance, rate: Rate) -> Result<(), Duration> {
        let (now, mut must_sweep) = (Instant::now(), false);
        let mut full_at = self.full_at.entry(allowance).or_insert_with(|| {
            must_sweep =
                (self.made.fetch_add(1, Ordering::Relaxed) + 1).is_multiple_of(SWEEP_EVERY);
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

    /// Gives back a call that another limit refused.
    pub fn give_back(&self, allowance: &Allowance, rate: Rate) {
        self.full_at.alter(allowance, |_, full_at| full_at - rate.per / rate.calls);
    }
}
