//! The steps of one request: rewrite its arguments, evaluate it, send it, and evaluate its result.

use std::pin::pin;

use mcpool::internal::calls::{Caller, Reply, Route};
use mcpool::internal::intercept::PolicyRequest;
use mcpool::{Failure, FailureKind};
use mcpool_wire::{Key, Kind, Message};

use super::Evaluator;
use super::approval::{ApprovalReason, ApprovalWait};
use super::continuations::CallProgress;
use super::external;
use super::handover::{Handover, MAX_HANDOVERS};
use super::offload::{self, Offloaded};
use super::redacting_caller::{RedactingCaller, with_field};
use super::reporter::Reporter;
use super::request::{ParsedRequest, RequestKind};
use crate::audit::CallRecord;
use crate::budget;
use crate::input::arguments::check_unambiguous;
use crate::input::{CallResult, RuleInput};
use crate::rule_state::{CallerState, RuleState};
use crate::rules::{Action, Candidates, MatchedRule, MatchedRules, Phase, SessionPolicy};
use crate::settings::AgentSettings;

/// The evaluation of one request.
pub(super) struct CallEvaluation<'a> {
    evaluator: &'a Evaluator,
    settings: &'a AgentSettings,
    request: PolicyRequest<'a>,
    parsed: &'a ParsedRequest<'a>,
    reporter: Reporter<'a>,
    progress: CallProgress,
    /// The caller's labels and counters, if a rule or a check uses them.
    state: Option<CallerState>,
    /// The arguments that `progress` is about, if rules rewrote them.
    rewritten: Option<Vec<u8>>,
    /// The reply, if the call has run and its result has yet to pass.
    held_reply: Option<Reply>,
    /// How many configs have been replaced while the request waited.
    handovers: u32,
}

/// What a call must wait for before it may go on. No wait can happen under the state's lock.
#[derive(Default)]
struct Pending<'r> {
    webhooks: Vec<MatchedRule<'r>>,
    approvals: Vec<ApprovalReason>,
    /// Whether the rules that are written in Rust have yet to run.
    checks: bool,
}

/// The rules that apply and what the call must wait for, or `None` if the rules need a worker.
type Verdict<'r> = Option<(MatchedRules<'r>, Pending<'r>)>;

impl Pending<'_> {
    fn is_empty(&self) -> bool {
        !self.checks && self.webhooks.is_empty() && self.approvals.is_empty()
    }
}

impl<'a> CallEvaluation<'a> {
    pub fn new(
        evaluator: &'a Evaluator,
        settings: &'a AgentSettings,
        request: PolicyRequest<'a>,
        parsed: &'a ParsedRequest<'a>,
    ) -> Self {
        let record = CallRecord::begin(
            &evaluator.audit,
            &settings.gateway.audit,
            settings.levels(request.caller_context),
            &settings.agent,
            request,
            &parsed.subject,
            parsed.arguments,
        );
        let reporter = Reporter { record, phase: Phase::Call };
        let progress = CallProgress::default();
        Self {
            evaluator,
            settings,
            request,
            parsed,
            reporter,
            progress,
            state: None,
            rewritten: None,
            held_reply: None,
            handovers: 0,
        }
    }

    /// Goes on from the request's evaluation under the config before.
    pub fn take_over(&mut self, earlier: Handover) {
        let Handover { progress, rewritten, reply, record, count } = earlier;
        // A rule may have kept its name and changed its webhook.
        self.progress = CallProgress { consulted: Vec::new(), has_new_rules: true, ..progress };
        self.reporter.record.take_over(record);
        self.reporter.phase = if reply.is_some() { Phase::Result } else { Phase::Call };
        (self.rewritten, self.held_reply, self.handovers) = (rewritten, reply, count);
    }

    /// Ends the evaluation of an outdated request, and returns what its next evaluation needs.
    pub fn hand_over(&mut self) -> Result<(Route, Handover), Failure> {
        if self.handovers == MAX_HANDOVERS {
            let why = "the config kept changing while it waited";
            return Err(self.reporter.failure(FailureKind::Unavailable, why));
        }
        let route = self.request.route.renewed(self.request.request.method());
        let route =
            route.map_err(|why| self.reporter.failure(FailureKind::Denied, &why.to_string()))?;
        let handover = Handover {
            progress: std::mem::take(&mut self.progress),
            rewritten: self.rewritten.take(),
            reply: self.held_reply.take(),
            record: self.reporter.record.hand_over(),
            count: self.handovers + 1,
        };
        Ok((route, handover))
    }

    /// Sets the outcome in the call's audit record.
    pub fn set_outcome(&mut self, outcome: &'static str) {
        self.reporter.record.set_outcome(outcome);
    }

    fn input(&self) -> RuleInput<'a> {
        let context = self.request.caller_context;
        let session = SessionPolicy::of(context.identity.as_deref());
        RuleInput {
            arguments: self.parsed.arguments,
            message: Some(self.request.request.bytes()),
            session_labels: session.map_or(&[], |session| &session.labels),
            ..RuleInput::new(&self.parsed.subject, &self.settings.agent, context)
        }
    }

    fn candidates(&self) -> Candidates<'a> {
        self.settings.levels(self.request.caller_context).candidates(&self.parsed.subject)
    }

    /// Evaluates the request, and does not send it.
    pub async fn authorize(&mut self) -> Result<(), Failure> {
        let (input, candidates) = (self.input(), self.candidates());
        self.prepare(&candidates).await?;
        self.decide(&candidates, &input).await.map(drop)
    }

    /// Evaluates the request, sends it, and evaluates its result.
    pub async fn run(&mut self) -> Result<Reply, Failure> {
        let (request, evaluator) = (self.request, self.evaluator);
        let (input, mut candidates) = (self.input(), self.candidates());
        self.prepare(&candidates).await?;
        if let Some(reply) = self.held_reply.take() {
            let sent = self.rewritten.clone();
            sent.iter().for_each(|arguments| self.reporter.record.set_arguments(arguments));
            let input = RuleInput { arguments: sent.as_deref().or(input.arguments), ..input };
            let caller =
                RedactingCaller::new(request.caller, &evaluator.workers, &candidates, &input);
            return Box::pin(self.release_reply(reply, &candidates, &input, &caller)).await;
        }
        if let Some(cell) = self.state.as_ref().filter(|cell| cell.is_copy())
            && candidates.all().iter().any(|it| it.rule.rewrites() && it.rule.uses_state())
        {
            let refreshed = Box::pin(cell.refresh(evaluator.rule_states.store(), false)).await;
            refreshed.map_err(|error| self.reporter.store_failure(&error))?;
        }
        let rewriting = {
            let state = self.state.as_ref().map(|cell| cell.lock());
            budget::inline(|| candidates.rewrite(&RuleInput { state: state.as_deref(), ..input }))
        };
        let workers = &evaluator.workers;
        let rewritten = match rewriting {
            Some(rewriting) => rewriting.map_err(|denial| self.reporter.denial(denial))?,
            None => {
                let (state, reporter) = (|| copy_of(&self.state), &mut self.reporter);
                Box::pin(offload::rewrite(workers, &mut candidates, &input, state, reporter))
                    .await?
            }
        };
        let message = match rewritten.as_ref().filter(|_| self.parsed.kind == RequestKind::Call) {
            Some(arguments) => {
                self.reporter.record.set_arguments(arguments);
                Some(Box::new(with_field(request.request, Key::Arguments, arguments)?))
            }
            None => None,
        };
        let input = match &message {
            Some(it) => {
                RuleInput { arguments: it.get(Key::Arguments), message: Some(it.bytes()), ..input }
            }
            None => RuleInput { arguments: rewritten.as_deref().or(input.arguments), ..input },
        };
        let message = message.as_deref().unwrap_or(request.request);
        if self.handovers == 0 && self.parsed.kind != RequestKind::Task {
            self.progress = evaluator.continuations.take(workers, &input, message).await;
        } else if rewritten != self.rewritten {
            self.progress.approved.clear();
        }
        let outcome = self.decide_and_send(&candidates, &input, message).await;
        self.rewritten = rewritten;
        outcome
    }

    /// Evaluates `message`, which has the final arguments, sends it, and evaluates its result.
    async fn decide_and_send(
        &mut self,
        candidates: &Candidates<'a>,
        input: &RuleInput<'_>,
        message: &Message,
    ) -> Result<Reply, Failure> {
        let (request, evaluator) = (self.request, self.evaluator);
        if self.parsed.kind != RequestKind::Task {
            self.decide(candidates, input).await?;
        }
        let evaluates_result = candidates.has_phase(Phase::Result) || evaluator.has_checks();
        let workers = &evaluator.workers;
        let redacting = evaluates_result
            .then(|| RedactingCaller::new(request.caller, workers, candidates, input));
        let caller = redacting.as_ref().map_or(request.caller, |it| it as &dyn Caller);
        let reply = {
            let sending = pin!(request.forward(message, caller));
            match &redacting {
                Some(caller) => caller.wait_for(sending).await?,
                None => sending.await?,
            }
        };
        let (progress, lifetime) =
            (std::mem::take(&mut self.progress), request.route.question_timeout());
        evaluator.continuations.remember(workers, input, &reply.message, progress, lifetime).await;
        match &redacting {
            Some(caller) => Box::pin(self.release_reply(reply, candidates, input, caller)).await,
            None => Ok(reply),
        }
    }

    /// Fails if policy cannot be applied at all, and loads the rule state if the call needs it.
    async fn prepare(&mut self, candidates: &Candidates<'_>) -> Result<(), Failure> {
        if self.settings.is_broken {
            let why = "the rules are at fault, as the gateway's log says";
            return Err(self.reporter.deny_because("policies", why));
        }
        self.reporter.record.reserve_room()?;
        let context = self.request.caller_context;
        if self.evaluator.has_checks() || candidates.all().iter().any(|it| it.rule.uses_state()) {
            let scopes =
                self.settings.levels(context).rules().map(|(_, rule)| rule.scope).collect();
            let cache = &self.evaluator.rule_states;
            let state = Box::pin(CallerState::load(cache, &self.settings.agent, context, scopes));
            self.state = Some(state.await.map_err(|error| self.reporter.store_failure(&error))?);
        }
        if self.state.is_some() || candidates.all().iter().any(|it| it.rule.is_per_session()) {
            self.settings.short_sessions.note_call(&self.settings.agent, context);
        }
        Ok(())
    }

    /// Returns the reply as the caller gets it, or else keeps it for a handover.
    async fn release_reply(
        &mut self,
        mut reply: Reply,
        candidates: &Candidates<'a>,
        input: &RuleInput<'_>,
        caller: &RedactingCaller<'_>,
    ) -> Result<Reply, Failure> {
        match self.evaluate_reply(&mut reply, candidates, input, caller).await {
            Ok(()) => Ok(reply),
            Err(failure) => {
                self.held_reply = Some(reply);
                Err(failure)
            }
        }
    }

    /// Evaluates the rules on the result, and redacts the reply.
    async fn evaluate_reply(
        &mut self,
        reply: &mut Reply,
        candidates: &Candidates<'a>,
        input: &RuleInput<'_>,
        caller: &RedactingCaller<'_>,
    ) -> Result<(), Failure> {
        self.reporter.phase = Phase::Result;
        let method = self.request.request.method();
        let redactions: Vec<_> = match CallResult::in_reply(method, &reply.message) {
            Some(result) => {
                let input = RuleInput { result: Some(&result), ..*input };
                let applied = self.decide(candidates, &input).await?;
                applied.iter().filter_map(|it| it.rule.redaction.as_ref()).collect()
            }
            None => caller.redactions().to_vec(),
        };
        let key = if reply.message.kind() == Kind::Error { Key::Error } else { Key::Result };
        let (Some(body), Some(first)) = (reply.message.get(key), redactions.first()) else {
            return Ok(());
        };
        let redacted = caller.redact(body, reply.message.bytes(), &redactions).await;
        let redacted = redacted.map_err(|error| {
            self.reporter.deny_because(&first.rule, &format!("it cannot be redacted ({error})"))
        })?;
        if let Some(redacted) = redacted {
            reply.message = with_field(&reply.message, key, &redacted)?;
        }
        Ok(())
    }

    /// Reaches the decision of the current phase, and returns the rules that apply.
    ///
    /// Labels and counters may change while a webhook or a person is asked, so the rules are
    /// evaluated again after each wait. If the rules themselves have changed, it fails as outdated.
    async fn decide(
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
            Box::pin(self.wait_for(pending, input)).await?;
            self.request.route.require_current()?;
            (checks_pending, offloaded) = (false, Offloaded::default());
        }
    }

    /// Asks the pending webhooks and checks, and then waits for the approvals that are needed.
    async fn wait_for(
        &mut self,
        pending: Pending<'_>,
        input: &RuleInput<'_>,
    ) -> Result<(), Failure> {
        self.require_unambiguous_arguments(&pending, input).await?;
        let state = copy_of(&self.state);
        let input = RuleInput { state: state.as_ref(), ..*input };
        let checks = if pending.checks { &self.evaluator.checks[..] } else { &[] };
        let more = external::consult(&pending.webhooks, checks, &input, &mut self.reporter).await?;
        self.progress.consulted.extend(pending.webhooks.iter().map(|it| it.id()));

        let mut reasons = pending.approvals;
        reasons.extend(more.into_iter().filter(|it| !it.is_among(&self.progress.approved)));
        let Some(first) = reasons.first() else { return Ok(()) };
        if self.parsed.kind == RequestKind::Auxiliary {
            let why = "it needs an approval, which only a call can ask for";
            return Err(self.reporter.deny_because(&first.rule.name, why));
        }
        let wait = ApprovalWait {
            approvals: &self.evaluator.approvals,
            workers: &self.evaluator.workers,
            max_pending: self.settings.gateway.max_pending_approvals,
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

/// The rule state as it is now, for work that cannot hold its lock.
fn copy_of(state: &Option<CallerState>) -> Option<RuleState> {
    state.as_ref().map(|state| RuleState::clone(&state.lock()))
}
