//! The steps of one request: rewrite its arguments, evaluate it, send it, and evaluate its result.

mod decision;

use std::pin::pin;

use mcpool::internal::calls::{Caller, Reply, Route};
use mcpool::internal::intercept::PolicyRequest;
use mcpool::{Failure, FailureKind};
use mcpool_wire::{Key, Kind, Message};

use super::Evaluator;
use super::continuations::CallProgress;
use super::external::CheckRewrites;
use super::handover::{Handover, MAX_HANDOVERS};
use super::offload;
use super::redacting_caller::{RedactingCaller, with_field};
use super::reporter::Reporter;
use super::request::{ParsedRequest, RequestKind};
use crate::audit::CallRecord;
use crate::budget;
use crate::input::{CallResult, RuleInput, SubjectKind};
use crate::rule_state::{CallerState, RuleState};
use crate::rules::{Candidates, Phase, SessionPolicy};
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
    check_rewrites: CheckRewrites,
    /// The reply, if the call has run and its result has yet to pass.
    held_reply: Option<Reply>,
    /// How many configs have been replaced while the request waited.
    handovers: u32,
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
            check_rewrites: CheckRewrites::default(),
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
            Some(message) => with_arguments_of(message, &input),
            None => RuleInput { arguments: rewritten.as_deref().or(input.arguments), ..input },
        };
        let message = message.as_deref().unwrap_or(request.request);
        if self.handovers == 0 && self.parsed.kind != RequestKind::Task {
            self.progress = evaluator.continuations.take(workers, &input, message).await;
        } else if rewritten != self.rewritten {
            self.progress.approved.clear();
            self.progress.quota_rules.clear();
        }
        self.rewritten = None;
        let outcome = self.decide_and_send(&candidates, &input, message).await;
        self.rewritten = self.rewritten.take().or(rewritten);
        outcome
    }

    /// Evaluates `message`, whose arguments the rules have rewritten, sends it, and evaluates its
    /// result.
    async fn decide_and_send(
        &mut self,
        candidates: &Candidates<'a>,
        input: &RuleInput<'_>,
        message: &Message,
    ) -> Result<Reply, Failure> {
        let (request, evaluator) = (self.request, self.evaluator);
        let (continued, mut rewritten) = (input, None::<Box<Message>>);
        let has_arguments = input.subject.kind != SubjectKind::Resource;
        self.check_rewrites =
            CheckRewrites::new(self.parsed.kind == RequestKind::Call && has_arguments);
        if self.parsed.kind != RequestKind::Task {
            self.decide(candidates, input).await?;
        }
        while let Some(arguments) = self.take_check_rewrite() {
            self.reporter.record.set_arguments(&arguments);
            let message = rewritten.insert(with_field(message, Key::Arguments, &arguments)?.into());
            self.rewritten = Some(arguments);
            Box::pin(self.decide(candidates, &with_arguments_of(message, input))).await?;
        }
        let input = &rewritten.as_ref().map_or(*input, |it| with_arguments_of(it, input));
        let message = rewritten.as_deref().unwrap_or(message);
        if self.settings.gateway.audit.writes_ahead
            && self.parsed.kind == RequestKind::Call
            && input.subject.may_write()
        {
            let recorded = Box::pin(self.reporter.record.record_intent()).await;
            recorded.map_err(|error| self.reporter.store_failure(&error))?;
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
        evaluator
            .continuations
            .remember(workers, continued, &reply.message, progress, lifetime)
            .await;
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
        let key = if reply.message.kind() == Kind::Error { Key::Error } else { Key::Result };
        self.check_rewrites = CheckRewrites::new(true);
        let redactions: Vec<_> = loop {
            let Some(result) = CallResult::in_reply(method, &reply.message) else {
                break caller.redactions().to_vec();
            };
            let applied =
                self.decide(candidates, &RuleInput { result: Some(&result), ..*input }).await?;
            let Some(rewritten) = self.take_check_rewrite() else {
                break applied.iter().filter_map(|it| it.rule.redaction.as_ref()).collect();
            };
            // A task's result is a member of the reply's.
            let body = reply.message.get(key).unwrap_or_default();
            let body = replace_part(body, result.json, &rewritten);
            reply.message = with_field(&reply.message, key, &body)?;
        };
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
}

/// The rule state as it is now, for work that cannot hold its lock.
fn copy_of(state: &Option<CallerState>) -> Option<RuleState> {
    state.as_ref().map(|state| RuleState::clone(&state.lock()))
}

/// `input` with the arguments of `message`.
fn with_arguments_of<'i>(message: &'i Message, input: &RuleInput<'i>) -> RuleInput<'i> {
    RuleInput { arguments: message.get(Key::Arguments), message: Some(message.bytes()), ..*input }
}

/// `whole` with `new` in the place of `part`, which is a slice of it.
fn replace_part(whole: &[u8], part: &[u8], new: &[u8]) -> Vec<u8> {
    let start = part.as_ptr().addr().wrapping_sub(whole.as_ptr().addr());
    match whole.get(..start).zip(whole.get(start.saturating_add(part.len())..)) {
        Some((before, after)) => [before, new, after].concat(),
        None => new.to_vec(),
    }
}
