//! Reaches the decision of one phase of a request: its rules, webhooks, checks and approvals.

use mcpool::{Failure, FailureKind};

use super::{CallEvaluation, copy_of};
use crate::budget;
use crate::evaluation::approval::{ApprovalReason, ApprovalWait};
use crate::evaluation::external;
use crate::evaluation::offload::Offloaded;
use crate::evaluation::quotas::QuotaCheck;
use crate::evaluation::request::RequestKind;
use crate::input::RuleInput;
use crate::input::arguments::check_unambiguous;
use crate::rule_state::{CallerState, RuleState};
use crate::rules::{Action, Candidates, MatchedRule, MatchedRules, Phase};

/// What a call must wait for before it may go on. No wait can happen under the state's lock.
#[derive(Default)]
struct Pending<'r> {
    webhooks: Vec<MatchedRule<'r>>,
    approvals: Vec<ApprovalReason>,
    /// Whether the rules that are written in Rust have yet to run.
    checks: bool,
    /// The rules whose quotas have yet to be charged. That comes last.
    quotas: Vec<MatchedRule<'r>>,
}

/// The rules that apply and what the call must wait for, or `None` if the rules need a worker.
type Verdict<'r> = Option<(MatchedRules<'r>, Pending<'r>)>;

impl Pending<'_> {
    fn is_empty(&self) -> bool {
        !self.needs_answers() && self.quotas.is_empty()
    }

    /// Whether a webhook, a check or a person must be asked.
    fn needs_answers(&self) -> bool {
        self.checks || !self.webhooks.is_empty() || !self.approvals.is_empty()
    }
}

impl<'a> CallEvaluation<'a> {
    /// The value that a check has just written, for which the decision must be reached again.
    pub(super) fn take_check_rewrite(&mut self) -> Option<Vec<u8>> {
        std::mem::take(&mut self.check_rewrites.is_new)
            .then(|| self.check_rewrites.value.clone())?
    }

    /// Reaches the decision of the current phase, and returns the rules that apply. It ends early
    /// if a check rewrites.
    ///
    /// Labels and counters may change while a webhook or a person is asked, so the rules are
    /// evaluated again after each wait. If the rules themselves have changed, it fails as outdated.
    pub(super) async fn decide(
        &mut self,
        candidates: &Candidates<'a>,
        input: &RuleInput<'_>,
    ) -> Result<MatchedRules<'a>, Failure> {
        let mut checks_pending = self.evaluator.has_checks();
        let mut offloaded = Offloaded::default();
        loop {
            let attempt = RuleInput { known: offloaded.known(), ..*input };
            let evaluated = match self.state.as_ref().filter(|cell| cell.is_copy()) {
                Some(cell) => {
                    let cell = cell.clone();
                    Box::pin(self.evaluate_in_store(cell, candidates, &attempt, checks_pending))
                        .await?
                }
                None => self.evaluate(candidates, &attempt, checks_pending)?,
            };
            let Some((applied, pending)) = evaluated else {
                let before = self.progress.state_before.as_deref();
                let state = || before.cloned().or_else(|| copy_of(&self.state));
                let (workers, reporter) = (&self.evaluator.workers, &self.reporter);
                Box::pin(offloaded.evaluate(workers, candidates, input, state, reporter)).await?;
                if self.reporter.phase == Phase::Call {
                    self.request.route.require_current()?;
                }
                continue;
            };
            if pending.is_empty() {
                if let Some(cell) = &self.state
                    && applied.iter().any(|it| it.rule.writes_state())
                {
                    let saved = Box::pin(cell.save(self.evaluator.rule_states.store())).await;
                    saved.map_err(|error| self.reporter.store_failure(&error))?;
                }
                if let Some(matched) = applied.iter().find(|it| it.rule.is_per_session()) {
                    let context = self.request.caller_context;
                    self.settings.short_sessions.note_write(context, &matched.rule.name);
                }
                return Ok(applied);
            }
            match pending.needs_answers() {
                true => Box::pin(self.wait_for(pending, input)).await?,
                false => Box::pin(self.charge_quotas(&pending.quotas, input)).await?,
            }
            if self.check_rewrites.is_new {
                return Ok(MatchedRules::default());
            }
            self.request.route.require_current()?;
            (checks_pending, offloaded) = (false, Offloaded::default());
        }
    }

    fn quota_check<'w>(
        &'w mut self,
        rules: &'w [MatchedRule<'a>],
        input: &'w RuleInput<'w>,
    ) -> QuotaCheck<'w, 'a> {
        let (store, workers) = (self.evaluator.rule_states.store(), &self.evaluator.workers);
        QuotaCheck { store, workers, rules, input, reporter: &mut self.reporter }
    }

    async fn charge_quotas(
        &mut self,
        rules: &[MatchedRule<'a>],
        input: &RuleInput<'_>,
    ) -> Result<(), Failure> {
        let charges = self.quota_check(rules, input).charge().await?;
        self.progress.quota_charges.extend(charges);
        self.progress.quota_rules.extend(rules.iter().map(|it| it.id()));
        Ok(())
    }

    /// Gives back what the call was charged, if `failure` says that its server could not take it.
    pub async fn refund_quotas(&mut self, failure: &Failure) {
        let charges = &self.progress.quota_charges;
        if !charges.is_empty()
            && matches!(failure.kind(), FailureKind::Unavailable | FailureKind::NeedsLogin)
        {
            // A refund that fails errs on the side of the limit.
            let _ = self.evaluator.rule_states.store().quotas().refund(charges).await;
        }
    }

    /// Asks the pending webhooks and checks, and then waits for the approvals that are needed.
    async fn wait_for(
        &mut self,
        pending: Pending<'a>,
        input: &RuleInput<'_>,
    ) -> Result<(), Failure> {
        self.require_unambiguous_arguments(&pending, input).await?;
        let state = copy_of(&self.state);
        let input = RuleInput { state: state.as_ref(), ..*input };
        let checks = if pending.checks { &self.evaluator.checks[..] } else { &[] };
        let more = external::consult(
            &pending.webhooks,
            checks,
            &input,
            &mut self.check_rewrites,
            &mut self.reporter,
        )
        .await?;
        if self.check_rewrites.is_new {
            self.progress.consulted.clear();
            return Ok(());
        }
        if self.reporter.phase == Phase::Call
            && self.progress.approved_arguments != self.check_rewrites.value
        {
            self.progress.approved.clear();
            self.progress.approved_arguments = self.check_rewrites.value.clone();
        }
        self.progress.consulted.extend(pending.webhooks.iter().map(|it| it.id()));

        let mut reasons = pending.approvals;
        reasons.extend(more.into_iter().filter(|it| !it.is_among(&self.progress.approved)));
        let Some(first) = reasons.first() else { return Ok(()) };
        if self.parsed.kind == RequestKind::Auxiliary {
            let why = "it needs an approval, which only a call can ask for";
            return Err(self.reporter.deny_because(&first.rule.name, why));
        }
        self.quota_check(&pending.quotas, &input).require_room().await?;
        let wait = ApprovalWait {
            approvals: &self.evaluator.approvals,
            workers: &self.evaluator.workers,
            max_pending: self.settings.gateway.max_pending_approvals,
            webhook: self.settings.gateway.approval_webhook.as_ref(),
            request: self.request,
            input: &input,
            reporter: &mut self.reporter,
        };
        wait.run(&reasons).await?;
        self.progress.approved.extend(reasons);
        Ok(())
    }

    /// Denies the call if its arguments have duplicate keys. A webhook, a check or a person reads
    /// the arguments whole, and must read them as the server will.
    async fn require_unambiguous_arguments(
        &mut self,
        pending: &Pending<'_>,
        input: &RuleInput<'_>,
    ) -> Result<(), Failure> {
        let evaluator = self.evaluator;
        let check = |input: RuleInput| check_unambiguous(input.require_arguments()?);
        evaluator.workers.read(input, check).await.map_err(|error| {
            let webhook = pending.webhooks.first().map(|it| &it.rule.name);
            let check = evaluator.checks.first().filter(|_| pending.checks).map(|it| &it.name);
            let rule = webhook.or(check).or(pending.approvals.first().map(|it| &it.rule.name));
            let rule = rule.map_or("", String::as_str);
            let why = format!("the rule {rule:?} cannot read its arguments ({error})");
            self.reporter.deny_because(rule, &why)
        })
    }

    /// [`evaluate`](Self::evaluate), with the state as a shared store has it now. If a rule may
    /// change the state, the store's lock keeps other nodes out meanwhile.
    async fn evaluate_in_store(
        &mut self,
        cell: CallerState,
        candidates: &Candidates<'a>,
        input: &RuleInput<'_>,
        checks_pending: bool,
    ) -> Result<Verdict<'a>, Failure> {
        let (evaluator, phase) = (self.evaluator, self.reporter.phase);
        let rules = || candidates.all().iter().map(|it| it.rule).filter(|it| it.phase == phase);
        if !evaluator.has_checks() && !rules().any(|rule| rule.uses_state()) {
            return self.evaluate(candidates, input, checks_pending);
        }
        let for_update =
            self.parsed.kind != RequestKind::Auxiliary && rules().any(|rule| rule.writes_state());
        let store_lock = cell.refresh(evaluator.rule_states.store(), for_update).await;
        let store_lock = store_lock.map_err(|error| self.reporter.store_failure(&error))?;
        let evaluated = self.evaluate(candidates, input, checks_pending);
        if let Some(store_lock) = store_lock {
            let written = cell.write_back(store_lock).await;
            written.map_err(|error| self.reporter.store_failure(&error))?;
        }
        evaluated
    }

    /// Evaluates the rules once and, if nothing is pending, applies their labels and counters, all
    /// under the state's lock.
    fn evaluate(
        &mut self,
        candidates: &Candidates<'a>,
        input: &RuleInput<'_>,
        checks_pending: bool,
    ) -> Result<Verdict<'a>, Failure> {
        let Self { reporter, progress, request, .. } = self;
        let (kind, phase) = (self.parsed.kind, reporter.phase);
        let mut state = self.state.as_ref().map(|cell| cell.lock());
        let state_before = progress.state_before.as_deref();
        let input = RuleInput { state: state_before.or(state.as_deref()), ..*input };
        let may_update =
            kind != RequestKind::Auxiliary && (state_before.is_none() || progress.has_new_rules);
        let evaluated = budget::inline(|| {
            let applied = candidates.evaluate(phase, &input)?;
            let writers = applied.iter().filter(|it| may_update && it.rule.writes_state());
            let updates = writers.map(|it| Ok((*it, it.amounts(&input)?)));
            updates.collect::<Result<Vec<_>, _>>().map(|updates| (applied, updates))
        });
        let Some(evaluated) = evaluated else { return Ok(None) };
        let (applied, updates) = evaluated.map_err(|denial| reporter.denial(denial))?;
        if kind == RequestKind::Call {
            let charged =
                self.evaluator.rate_limiter.charge(&applied, &input, &mut progress.charged);
            if let Err(exceeded) = charged {
                reporter.record.set_decision(Action::Deny, &exceeded.rule.name);
                let failure = Failure::new(FailureKind::RateLimited, exceeded.message);
                return Err(failure.with_retry_after(exceeded.retry_after));
            }
        }

        let mut pending = Pending { checks: checks_pending, ..Pending::default() };
        for &matched in &applied {
            if matched.rule.webhook.is_some() && !progress.consulted.contains(&matched.id()) {
                pending.webhooks.push(matched);
            }
            if kind == RequestKind::Call
                && matched.rule.quota.is_some()
                && !progress.quota_rules.contains(&matched.id())
            {
                pending.quotas.push(matched);
            }
            match matched.rule.action {
                Some(Action::Ask) => pending.approvals.push(ApprovalReason::of_rule(matched, None)),
                Some(Action::Allow) => reporter.record.allowed_by(&matched.rule.name),
                _ => {}
            }
        }
        if phase == Phase::Call && request.route.needs_approval(request.request.method()) {
            pending.approvals.push(ApprovalReason::of_trust_check());
        }
        pending.approvals.retain(|reason| !reason.is_among(&progress.approved));
        if let Some(state) = state.as_mut().filter(|_| pending.is_empty()) {
            if !updates.is_empty() {
                progress.state_before.get_or_insert_with(|| Box::new(RuleState::clone(state)));
            }
            let counted_before = progress.counted.len();
            for (matched, mut amounts) in updates {
                let (level, counted) = (matched.level, &progress.counted[..counted_before]);
                amounts
                    .retain(|(name, _)| !counted.iter().any(|it| it.0 == level && it.1 == *name));
                matched.update_state(state.of_scope(matched.rule.scope), &amounts);
                progress
                    .counted
                    .extend(amounts.iter().map(|(name, _)| (level, (*name).to_owned())));
            }
            progress.has_new_rules = false;
        }
        Ok(Some((applied, pending)))
    }
}
