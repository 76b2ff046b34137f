//! Takes one request through policy: rules, rate limits, quotas, webhooks, approvals and the audit record.
//!
//! [`Evaluator`] is the way in, and [`call`] has the order of the steps.

mod approval;
mod call;
mod continuations;
mod external;
mod handover;
mod offload;
mod quotas;
mod rates;
mod redacting_caller;
mod reporter;
mod request;
mod workers;

use mcpool::Failure;
use mcpool::internal::build::thread_safe;
use mcpool::internal::calls::Reply;
use mcpool::internal::intercept::PolicyRequest;
use mcpool_store::Store;
use mcpool_wire::{Key, Kind};

pub(crate) use self::approval::TRUST_CHECK;
use self::call::CallEvaluation;
use self::continuations::Continuations;
pub(crate) use self::handover::Evaluated;
use self::handover::Handover;
use self::rates::RateLimiter;
use self::request::ParsedRequest;
use self::workers::Workers;
use crate::approvals::Approvals;
use crate::audit::Audit;
use crate::checks::NamedCheck;
use crate::rule_state::RuleStateCache;
use crate::settings::AgentSettings;

/// Evaluates the requests of all of a pool's agents. It holds the state that outlives a reload.
pub(crate) struct Evaluator {
    checks: Vec<NamedCheck>,
    rule_states: RuleStateCache,
    rate_limiter: RateLimiter,
    continuations: Continuations,
    workers: Workers,
    approvals: Approvals,
    audit: Audit,
}

thread_safe!(Evaluator: checks rule_states rate_limiter continuations workers approvals audit);

impl Evaluator {
    pub fn new(store: Store, checks: Vec<NamedCheck>) -> Self {
        let audit = Audit::new(store.clone());
        Self {
            checks,
            rate_limiter: RateLimiter::new(store.is_shared()),
            continuations: Continuations::default(),
            workers: Workers::default(),
            approvals: Approvals::with_audit(store.clone(), audit.clone()),
            audit,
            rule_states: RuleStateCache::new(store),
        }
    }

    pub fn approvals(&self) -> &Approvals {
        &self.approvals
    }

    pub fn audit(&self) -> &Audit {
        &self.audit
    }

    pub fn rule_states(&self) -> &RuleStateCache {
        &self.rule_states
    }

    /// Whether any rule is written in Rust.
    pub fn has_checks(&self) -> bool {
        !self.checks.is_empty()
    }

    /// Evaluates a request, sends it if it is allowed, and evaluates its result. `earlier` is from
    /// the request's evaluation under the config before.
    pub async fn intercept(
        &self,
        settings: &AgentSettings,
        request: PolicyRequest<'_>,
        earlier: Option<Handover>,
    ) -> Evaluated {
        let parsed = match ParsedRequest::new(&request) {
            Ok(parsed) => parsed,
            Err(failure) => return Evaluated::Ended(Err(failure)),
        };
        let mut evaluation = CallEvaluation::new(self, settings, request, &parsed);
        if let Some(earlier) = earlier {
            evaluation.take_over(earlier);
        }
        let outcome = match evaluation.run().await {
            Err(failure) if failure.is_outdated() => match evaluation.hand_over() {
                Ok(next) => return Evaluated::Outdated(Box::new(next)),
                Err(failure) => Err(failure),
            },
            outcome => outcome,
        };
        if let Err(failure) = &outcome {
            Box::pin(evaluation.refund_quotas(failure)).await;
        }
        evaluation.set_outcome(match &outcome {
            Ok(Reply { message, .. })
                if message.kind() == Kind::Error || message.get(Key::IsError) == Some(b"true") =>
            {
                "error"
            }
            Ok(Reply { message, .. }) if message.has_result_type("input_required") => {
                "input_required"
            }
            Ok(_) => "ok",
            Err(failure) => failure.kind().as_str(),
        });
        Evaluated::Ended(outcome)
    }

    /// Evaluates a request without sending it. It is for a subscription, which the pool then makes.
    pub async fn authorize(
        &self,
        settings: &AgentSettings,
        request: PolicyRequest<'_>,
    ) -> Result<(), Failure> {
        let parsed = ParsedRequest::new(&request)?;
        let mut evaluation = CallEvaluation::new(self, settings, request, &parsed);
        let outcome = evaluation.authorize().await;
        evaluation.set_outcome(outcome.as_ref().map_or_else(|it| it.kind().as_str(), |()| "ok"));
        outcome
    }
}
