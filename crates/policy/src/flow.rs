//! One request through the gate: judged, sent, and judged again on its result.

use std::sync::Arc;

use mcpool::internal::{Caller, PolicyRequest, Proposal, Reply};
use mcpool::{Failure, FailureKind};
use mcpool_wire::{Key, Kind as MessageKind, Method, json};
use smallvec::SmallVec;

use super::audit::Entry;
use super::gate::{AgentGate, session_of};
use super::marks::{Holder, Sheet};
use super::rates::Allowance;
use super::refusals::sentences;
use super::rounds::{Progress, RuleId};
use super::rules::{
    Action, Approver, Candidates, Facts, Kind, Phase, Placed, Returned, Subject, redact,
};
use super::screen::{Screen, with};
use super::waiting::Ask;

/// What a request does with its subject.
#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Call,
    /// A completion or a subscription. It is for those who could make the call unasked, and sets
    /// no label or counter.
    Peek,
    /// A request about a task, whose call has been judged already. Its result has not.
    Task,
}

pub(super) struct Flow<'a> {
    pub gate: &'a AgentGate,
    pub passage: PolicyRequest<'a>,
    pub entry: Entry<'a>,
    pub progress: Progress,
    /// Whether what is being judged is the result.
    pub phase: Phase,
    mode: Mode,
    sheet: Option<Arc<Sheet>>,
}

/// What must happen before a call may go on, and cannot under a lock.
#[derive(Default)]
struct Outstanding<'r> {
    webhooks: Vec<Placed<'r>>,
    asks: Vec<Ask>,
}

/// The rules that hold, and what they still wait for.
type Assessment<'r> = (SmallVec<[Placed<'r>; 8]>, Outstanding<'r>);

fn subject_of<'a>(passage: &PolicyRequest<'a>) -> Option<(Mode, Subject<'a>, Option<&'a [u8]>)> {
    let (route, request) = (passage.route, passage.request);
    let kind_of = |method| match method {
        Method::CallTool => Some(Kind::Tool),
        Method::GetPrompt => Some(Kind::Prompt),
        Method::ReadResource => Some(Kind::Resource),
        _ => None,
    };
    let (mut name, mut item) = (route.name(), route.item());
    let (mode, kind, arguments) = match (request.method(), route.origin()) {
        (_, Some(origin)) => {
            (name, item) = (&origin.name, origin.item.as_ref());
            (Mode::Task, kind_of(origin.method)?, origin.arguments.as_deref())
        }
        (Method::Subscribe, _) => (Mode::Peek, Kind::Resource, Some(&b"{}"[..])),
        (Method::Complete, _) => {
            let is_prompt = json::get_text(request.get(Key::Ref)?, "type")? == "ref/prompt";
            let known = json::path(request.body(), &["context", "arguments"])
                .filter(|it| json::is_object(it));
            (
                Mode::Peek,
                if is_prompt { Kind::Prompt } else { Kind::Resource },
                known.or(Some(b"{}")),
            )
        }
        (method, _) => (Mode::Call, kind_of(method)?, request.get(Key::Arguments).or(Some(b"{}"))),
    };
    // A server ignores the arguments of a read, so they must not sway a rule.
    let arguments =
        if kind == Kind::Resource && mode != Mode::Peek { Some(&b"{}"[..]) } else { arguments };
    let definition = item.map(|item| &item.raw()[..]);
    Some((
        mode,
        Subject::new(kind, route.server(), route.is_trusted(), name, definition),
        arguments,
    ))
}

fn unjudgeable() -> Failure {
    Failure::new(
        FailureKind::Denied,
        "The request was not sent, since the rules cannot tell what it is about.",
    )
}

pub(super) async fn pass(gate: &AgentGate, passage: PolicyRequest<'_>) -> Result<Reply, Failure> {
    let (mode, subject, arguments) = subject_of(&passage).ok_or_else(unjudgeable)?;
    let mut flow = Flow::new(gate, passage, mode, &subject, arguments);
    let outcome = flow.run(&subject, arguments).await;
    flow.entry.end(match &outcome {
        Ok(Reply { message, .. })
            if message.kind() == MessageKind::Error
                || message.get(Key::IsError) == Some(b"true") =>
        {
            "error"
        }
        Ok(Reply { message, .. }) if message.has_result_type("input_required") => "input_required",
        Ok(_) => "ok",
        Err(failure) => failure.kind().as_str(),
    });
    outcome
}

pub(super) async fn admit(gate: &AgentGate, passage: PolicyRequest<'_>) -> Result<(), Failure> {
    let (mode, subject, arguments) = subject_of(&passage).ok_or_else(unjudgeable)?;
    let mut flow = Flow::new(gate, passage, mode, &subject, arguments);
    let (facts, candidates) =
        (flow.facts(&subject, arguments), gate.levels(passage.caller_context).about(&subject));
    let judging = async {
        flow.prepare(&candidates).await?;
        flow.settle(&candidates, &facts).await.map(drop)
    };
    let outcome = judging.await;
    flow.entry.end(outcome.as_ref().map_or_else(|failure| failure.kind().as_str(), |()| "ok"));
    outcome
}

impl<'a> Flow<'a> {
    fn new(
        gate: &'a AgentGate,
        passage: PolicyRequest<'a>,
        mode: Mode,
        subject: &'a Subject<'a>,
        arguments: Option<&'a [u8]>,
    ) -> Self {
        let entry = Entry::begin(gate, passage, subject, arguments);
        Self {
            gate,
            passage,
            entry,
            progress: Progress::default(),
            phase: Phase::Call,
            mode,
            sheet: None,
        }
    }

    fn facts(&self, subject: &'a Subject<'a>, arguments: Option<&'a [u8]>) -> Facts<'a> {
        let caller_context = self.passage.caller_context;
        let given_labels =
            session_of(caller_context.identity.as_deref()).map_or(&[][..], |it| &it.labels);
        Facts { arguments, given_labels, ..Facts::new(subject, &self.gate.agent, caller_context) }
    }

    async fn run(
        &mut self,
        subject: &'a Subject<'a>,
        arguments: Option<&'a [u8]>,
    ) -> Result<Reply, Failure> {
        let (passage, core) = (self.passage, &*self.gate.core);
        let (facts, mut candidates) = (
            self.facts(subject, arguments),
            self.gate.levels(passage.caller_context).about(subject),
        );
        self.prepare(&candidates).await?;
        if let Some(sheet) = self.sheet.as_ref().filter(|sheet| sheet.is_copy())
            && candidates.all().iter().any(|it| it.rule.rewrites() && it.rule.uses_marks())
        {
            let refreshed = Box::pin(sheet.refresh(&core.store, false)).await;
            refreshed.map_err(|error| self.store_failed(&error))?;
        }
        let rewriting = {
            let marks = self.sheet.as_ref().map(|sheet| sheet.marks.lock());
            candidates.rewrite(&Facts { marks: marks.as_deref(), ..facts })
        };
        let rewritten = rewriting.map_err(|denial| self.denied(denial))?;
        let facts = Facts { arguments: rewritten.as_deref().or(arguments), ..facts };
        let request = match rewritten.as_ref().filter(|_| self.mode == Mode::Call) {
            Some(arguments) => {
                self.entry.rewrite(arguments);
                Some(Box::new(with(passage.request, Key::Arguments, arguments)?))
            }
            None => None,
        };
        let request = request.as_deref().unwrap_or(passage.request);
        if self.mode != Mode::Task {
            self.progress = core.rounds.resume(&facts, request);
            self.settle(&candidates, &facts).await?;
        }

        let judges_result = candidates.has(Phase::Result) || !core.checks.is_empty();
        let screen = judges_result.then(|| Screen::new(passage.caller, &candidates));
        let caller = screen.as_ref().map_or(passage.caller, |screen| screen as &dyn Caller);
        let reply = passage.forward(request, caller).await?;
        core.rounds.suspend(
            &facts,
            &reply.message,
            std::mem::take(&mut self.progress),
            passage.route.question_life(),
        );
        match &screen {
            Some(screen) => Box::pin(self.judge_reply(reply, &candidates, &facts, screen)).await,
            None => Ok(reply),
        }
    }

    async fn prepare(&mut self, candidates: &Candidates<'_>) -> Result<(), Failure> {
        let core = &self.gate.core;
        if self.gate.is_broken {
            return Err(
                self.refuse("policies", "the rules are at fault, as the gateway's log says")
            );
        }
        self.entry.check_room()?;
        if !core.checks.is_empty() || candidates.all().iter().any(|it| it.rule.uses_marks()) {
            let opened = Box::pin(core.sheets.open(
                &core.store,
                &self.gate.agent,
                Holder::of(self.passage.caller_context),
            ))
            .await;
            self.sheet = Some(opened.map_err(|error| self.store_failed(&error))?);
        }
        Ok(())
    }

    async fn judge_reply(
        &mut self,
        mut reply: Reply,
        candidates: &Candidates<'a>,
        facts: &Facts<'_>,
        screen: &Screen<'_>,
    ) -> Result<Reply, Failure> {
        self.phase = Phase::Result;
        let redactions: Vec<_> = match Returned::of(self.passage.request.method(), &reply.message) {
            Some(returned) => {
                let holding =
                    self.settle(candidates, &Facts { result: Some(&returned), ..*facts }).await?;
                holding.iter().filter_map(|it| it.rule.redaction.as_ref()).collect()
            }
            None => screen.redactions.clone(),
        };
        let key = if reply.message.kind() == MessageKind::Error { Key::Error } else { Key::Result };
        if let Some(redacted) = reply
            .message
            .get(key)
            .filter(|_| !redactions.is_empty())
            .and_then(|it| redact(it, &redactions))
        {
            reply.message = with(&reply.message, key, &redacted)?;
        }
        Ok(reply)
    }

    /// Judges one phase to its end, and gives the rules that hold. Labels and counters may change
    /// while a webhook or a person is asked, so the rules are evaluated again after each wait.
    async fn settle(
        &mut self,
        candidates: &Candidates<'a>,
        facts: &Facts<'_>,
    ) -> Result<SmallVec<[Placed<'a>; 8]>, Failure> {
        let mut has_checked = self.gate.core.checks.is_empty();
        loop {
            let (holding, mut outstanding) = match self.sheet.as_ref().filter(|it| it.is_copy()) {
                Some(sheet) => {
                    Box::pin(self.assess_in_store(sheet.clone(), candidates, facts, has_checked))
                        .await?
                }
                None => self.assess(candidates, facts, has_checked)?,
            };
            if has_checked && outstanding.webhooks.is_empty() && outstanding.asks.is_empty() {
                if let Some(sheet) =
                    self.sheet.clone().filter(|_| holding.iter().any(|it| it.rule.writes_marks()))
                {
                    Box::pin(sheet.commit(&self.gate.core.store))
                        .await
                        .map_err(|error| self.store_failed(&error))?;
                }
                return Ok(holding);
            }
            let waiting = async {
                let marks = self.sheet.as_ref().map(|sheet| sheet.marks.lock().clone());
                let facts = Facts { marks: marks.as_ref(), ..*facts };
                let checks = !std::mem::replace(&mut has_checked, true);
                outstanding.asks.extend(self.consult(&outstanding.webhooks, checks, &facts).await?);
                match outstanding.asks.first() {
                    None => Ok(()),
                    Some(ask) if self.mode == Mode::Peek => Err(self
                        .refuse(&ask.id.1, "it needs an approval, which only a call can ask for")),
                    Some(_) => self.seek_approval(outstanding.asks, &facts).await,
                }
            };
            Box::pin(waiting).await?;
        }
    }

    /// Assesses with the marks as the store has them now, under a lock that binds every node.
    async fn assess_in_store(
        &mut self,
        sheet: Arc<Sheet>,
        candidates: &Candidates<'a>,
        facts: &Facts<'_>,
        has_checked: bool,
    ) -> Result<Assessment<'a>, Failure> {
        let (core, phase) = (&*self.gate.core, self.phase);
        let rules = || candidates.all().iter().map(|it| it.rule).filter(|it| it.phase == phase);
        if core.checks.is_empty() && !rules().any(|rule| rule.uses_marks()) {
            return self.assess(candidates, facts, has_checked);
        }
        let to_change = self.mode != Mode::Peek && rules().any(|rule| rule.writes_marks());
        let held = sheet.refresh(&core.store, to_change).await;
        let held = held.map_err(|error| self.store_failed(&error))?;
        let assessment = self.assess(candidates, facts, has_checked);
        if let Some(held) = held {
            sheet.put_back(held).await.map_err(|error| self.store_failed(&error))?;
        }
        assessment
    }

    /// Evaluates the rules and, if nothing is outstanding, applies their labels and counters, all
    /// under one lock.
    fn assess(
        &mut self,
        candidates: &Candidates<'a>,
        facts: &Facts<'_>,
        has_checked: bool,
    ) -> Result<Assessment<'a>, Failure> {
        let sheet = self.sheet.clone();
        let mut marks = sheet.as_ref().map(|sheet| sheet.marks.lock());
        let unmarked = self.progress.unmarked.clone();
        let facts = Facts { marks: unmarked.as_deref().or(marks.as_deref()), ..*facts };
        let holding =
            candidates.assess(self.phase, &facts).map_err(|denial| self.denied(denial))?;
        let is_first_round = self.mode != Mode::Peek && unmarked.is_none();
        let marking = holding.iter().filter(|it| is_first_round && it.rule.writes_marks());
        let changes: Result<Vec<_>, _> = marking.map(|it| Ok((*it, it.amounts(&facts)?))).collect();
        let changes = changes.map_err(|denial| self.denied(denial))?;
        self.take_rates(&holding, &facts)?;

        let mut outstanding = Outstanding::default();
        for &placed in &holding {
            if placed.rule.webhook.is_some() && !self.progress.consulted.contains(&id_of(placed)) {
                outstanding.webhooks.push(placed);
            }
            match placed.rule.action {
                Some(Action::Ask) => outstanding.asks.push(Ask::of(placed, None)),
                Some(Action::Allow) => self.entry.allowed_by(&placed.rule.name),
                _ => {}
            }
        }
        if self.phase == Phase::Call
            && self.passage.route.needs_consent(self.passage.request.method())
        {
            outstanding.asks.push(Ask::builtin(Ask::TRUST, Proposal::UNTRUSTED, Approver::Caller));
        }
        outstanding.asks.retain(|ask| !self.progress.granted.contains(&ask.id));
        if let Some(marks) = marks.as_deref_mut().filter(|_| {
            has_checked && outstanding.webhooks.is_empty() && outstanding.asks.is_empty()
        }) {
            if !changes.is_empty() {
                self.progress.unmarked = Some(Box::new(marks.clone()));
            }
            changes.iter().for_each(|(placed, amounts)| placed.mark(marks, amounts));
        }
        Ok((holding, outstanding))
    }

    fn take_rates(&mut self, holding: &[Placed], facts: &Facts) -> Result<(), Failure> {
        let (rates, before) = (&self.gate.core.rates, self.progress.rated.len());
        let rated = || {
            holding
                .iter()
                .filter_map(|it| Some((*it, it.rule.rate.filter(|_| self.mode == Mode::Call)?)))
        };
        for (placed, rate) in rated() {
            if self.progress.rated.contains(&id_of(placed)) {
                continue;
            }
            let Err(wait) = rates.take(Allowance::of(placed, rate.by, facts), rate) else {
                self.progress.rated.push(id_of(placed));
                continue;
            };
            for (taken, rate) in
                rated().filter(|(it, _)| self.progress.rated[before..].contains(&id_of(*it)))
            {
                rates.give_back(&Allowance::of(taken, rate.by, facts), rate);
            }
            let (rule, seconds) = (placed.rule, rate.per.as_secs_f64());
            self.entry.decide(Action::Deny, &rule.name);
            let reach = if self.gate.core.store.is_shared() { " on each node" } else { "" };
            let limit = format!(
                "The call did not run: the rule {:?} allows {} calls in {seconds} s{reach}.",
                rule.name, rate.calls
            );
            return Err(Failure::new(
                FailureKind::RateLimited,
                sentences(limit, rule.reason.as_deref()),
            )
            .with_retry_after(wait));
        }
        Ok(())
    }
}

pub(super) fn id_of(placed: Placed) -> RuleId {
    (Some(placed.level), placed.rule.name.clone())
}
