//! A call that waits for a person.
//!
//! An approval belongs to the one live call that asked for it, and ends with that call. So it
//! cannot serve another principal, tool or set of arguments, nor serve twice.

use std::future::pending;
use std::time::Duration;

use mcpool::internal::{Caller, Consent, Proposal, Question, printable};
use mcpool::{Failure, FailureKind};
use mcpool_store::internal::ApprovalDecision;
use mcpool_wire::json::{self, Object};
use mcpool_wire::{Era, Message, Method};
use tokio::time::{Instant, timeout_at};

use super::checks::describe;
use super::flow::{Flow, id_of};
use super::refusals::sentences;
use super::rounds::RuleId;
use super::rules::{Action, Approver, Facts, Placed, Rule, principal_of};

/// Nobody reviews more, and each waiting call keeps a copy in the store.
const MAX_REVIEWED_BYTES: usize = 1 << 20;
/// Clients that renew their timeout on progress mostly allow 60 s.
const PROGRESS_EVERY: Duration = Duration::from_secs(5);

/// One reason to ask.
pub(super) struct Ask {
    pub id: RuleId,
    reason: String,
    approver: Approver,
    timeout: Duration,
}

impl Ask {
    pub const TRUST: &str = "trust";

    pub fn of(placed: Placed, reason: Option<String>) -> Self {
        let rule = placed.rule;
        let reason = reason.filter(|it| !it.is_empty()).or_else(|| rule.reason.clone());
        let reason = reason.unwrap_or_else(|| format!("The rule {:?} asks for it.", rule.name));
        Self { id: id_of(placed), reason, approver: rule.approver, timeout: rule.approval_timeout }
    }

    pub fn builtin(name: &str, reason: &str, approver: Approver) -> Self {
        Self {
            id: (None, name.to_owned()),
            reason: reason.to_owned(),
            approver,
            timeout: Rule::APPROVAL_TIMEOUT,
        }
    }

    /// Several reasons as one question.
    fn joined(asks: &[&Self]) -> Option<Self> {
        let (first, all) = (asks.first()?, || asks.iter());
        Some(Self {
            id: (None, all().map(|it| &*it.id.1).collect::<Vec<_>>().join(", ")),
            reason: all().map(|it| &*it.reason).collect::<Vec<_>>().join(" "),
            approver: first.approver,
            timeout: all().map(|it| it.timeout).min()?,
        })
    }
}

enum Answered {
    Ruled(ApprovalDecision),
    Expired,
    /// Nobody said yes or no, for this reason.
    Unanswered(&'static str),
}

impl Flow<'_> {
    /// Waits for the approvals, unless the policy is closed first.
    pub(super) async fn seek_approval(
        &mut self,
        asks: Vec<Ask>,
        facts: &Facts<'_>,
    ) -> Result<(), Failure> {
        let closing = &self.gate.core.closing;
        let outcome = closing.run_until_cancelled(self.ask_in_turn(asks, facts)).await;
        outcome.unwrap_or_else(|| {
            Err(self
                .stopped(FailureKind::Unavailable, "mcpool stopped while it waited for approval"))
        })
    }

    /// Asks the caller about the reasons that are the caller's, then the operator about the rest.
    async fn ask_in_turn(&mut self, asks: Vec<Ask>, facts: &Facts<'_>) -> Result<(), Failure> {
        let (for_caller, mut for_operator): (Vec<_>, Vec<_>) =
            asks.iter().partition(|it| it.approver == Approver::Caller);
        let Some(all) = Ask::joined(&Vec::from_iter(&asks)) else { return Ok(()) };
        self.require_plain_arguments(&all.id.1, facts)?;
        self.entry.decide(Action::Ask, &all.id.1);
        if let Some(ask) = Ask::joined(&for_caller) {
            let is_trust_alone = asks.iter().all(|it| it.id.0.is_none() && it.id.1 == Ask::TRUST);
            match self.ask_caller(&ask, facts, is_trust_alone).await {
                Some(answered) => self.conclude(&ask, answered, None).await?,
                None => for_operator.extend(for_caller),
            }
        }
        if let Some(ask) = Ask::joined(&for_operator) {
            let (id, answered) = self.ask_operator(&ask, facts).await?;
            self.conclude(&ask, answered, Some(&id)).await?;
        }
        self.progress.granted.extend(asks.into_iter().map(|ask| ask.id));
        Ok(())
    }

    /// `None` leaves it to the operator.
    async fn ask_caller(
        &self,
        ask: &Ask,
        facts: &Facts<'_>,
        is_trust_alone: bool,
    ) -> Option<Answered> {
        let proposal = Proposal {
            server: facts.subject.server,
            name: facts.subject.name,
            arguments: facts.arguments.unwrap_or_default(),
            reason: &ask.reason,
            has_run: facts.result.is_some(),
        };
        let ruled = |is_approved| {
            Some(Answered::Ruled(ApprovalDecision {
                is_approved,
                approver: "caller".to_owned(),
                note: None,
            }))
        };
        let asking = async {
            tokio::select! {
                biased;
                consent = self.passage.caller.approve(proposal) => consent,
                never = report_progress(self.passage.caller, "Waiting for the user's approval.", PROGRESS_EVERY) => never,
            }
        };
        match tokio::time::timeout(ask.timeout, asking).await {
            Ok(Consent::Given) => ruled(true),
            Ok(Consent::Refused) => ruled(false),
            Ok(Consent::Failed) => Some(Answered::Unanswered("asking for it failed")),
            // As in a pool with no policy, so that attaching one does not turn refusals into waits.
            Ok(Consent::NoApprover) if is_trust_alone => {
                Some(Answered::Unanswered("there is nobody to ask"))
            }
            Ok(Consent::CannotAsk | Consent::NoApprover) => None,
            Err(_) => Some(Answered::Expired),
        }
    }

    async fn ask_operator(
        &mut self,
        ask: &Ask,
        facts: &Facts<'_>,
    ) -> Result<(String, Answered), Failure> {
        let (core, caller) = (&*self.gate.core, self.passage.caller);
        let request = describe(facts)
            .text("method", self.passage.request.method().name())
            .maybe("result", facts.result.map(|result| json::quote(result.text())))
            .text("rule", &ask.id.1)
            .text("reason", &ask.reason)
            .integer("created_at", mcpool_store::internal::now_ms())
            .finish();
        if request.len() > MAX_REVIEWED_BYTES {
            return Err(self.stopped(
                FailureKind::TooLarge,
                "it needs approval, and is larger than the 1 MiB that can be reviewed",
            ));
        }
        let limit = self.gate.top.parked_calls;
        let Some(_place) = core.approvals.place(principal_of(facts.caller_context), limit) else {
            let why = format!(
                "{limit} of this caller's calls already wait for approval (limits.parked_calls)"
            );
            return Err(self.stopped(FailureKind::RateLimited, &why));
        };
        let deadline = Instant::now() + ask.timeout;
        let opened = core.approvals.open(facts.agent, &request, ask.timeout).await;
        let mut waiting = opened.map_err(|error| self.store_failed(&error))?;
        let (id, tool) = (waiting.id().to_owned(), printable(facts.subject.full_name()));
        tracing::warn!(target: crate::log_target::APPROVAL_WAITS, "a call to {tool} waits for approval: mcpool approvals approve {id}");
        let message =
            format!("Waiting for an operator to approve {tool} (approval {id}). {}", ask.reason);

        let question = core.base_url.get().map(|base| {
            let params = Object::new()
                .text("mode", "url")
                .text("message", &message)
                .text("elicitationId", &id);
            Question {
                method: Method::Elicit,
                params: params.text("url", &format!("{base}/approve/{id}")).finish().into(),
            }
        });
        let question = question.filter(|question| caller.client().lacks(question).is_none());
        let is_away = question.is_some() && caller.client().era == Era::Modern;
        // Its answer can only withdraw the call. A modern client has gone until it answers.
        let mut visit = std::pin::pin!(async {
            let Some(question) = question else { return true };
            caller.ask(question).await.map_or(true, |answer| {
                json::get_text(&answer, "action").as_deref() == Some("accept")
            })
        });
        let deciding = async {
            let (mut ruling, mut has_visited) = (None::<ApprovalDecision>, false);
            loop {
                tokio::select! {
                    biased;
                    goes_on = &mut visit, if !has_visited => match goes_on {
                        true => has_visited = true,
                        false => return Ok(Answered::Unanswered("the user gave up on it")),
                    },
                    ruled = waiting.ruling(), if ruling.is_none() => ruling = Some(ruled),
                }
                // A call does not run while nobody is there to take its result.
                if let Some(ruling) =
                    ruling.take_if(|it| !it.is_approved || has_visited || !is_away)
                {
                    return match waiting.consume().await {
                        Ok(true) => Ok(Answered::Ruled(ruling)),
                        Ok(false) => Ok(Answered::Expired),
                        Err(error) => Err(error),
                    };
                }
            }
        };
        let answered = tokio::select! {
            biased;
            answered = timeout_at(deadline, deciding) => answered.unwrap_or(Ok(Answered::Expired)),
            never = report_progress(caller, &message, Duration::ZERO) => never,
        };
        Ok((id, answered.map_err(|error| self.store_failed(&error))?))
    }

    /// Records the decision, durably, and only then lets the call go on.
    async fn conclude(
        &mut self,
        ask: &Ask,
        answered: Answered,
        id: Option<&str>,
    ) -> Result<(), Failure> {
        let (outcome, why, ruling) = match answered {
            Answered::Ruled(ruling) if ruling.is_approved => ("approved", "", Some(ruling)),
            Answered::Ruled(ruling) => ("refused", "it was refused", Some(ruling)),
            Answered::Expired => ("expired", "none came in time", None),
            Answered::Unanswered(why) => ("unanswered", why, None),
        };
        let recorded =
            self.entry.record_approval(id, ruling.as_ref().map(|it| &*it.approver), outcome).await;
        if ruling.as_ref().is_some_and(|it| it.is_approved) {
            return recorded.map_err(|error| self.store_failed(&error));
        }
        let refusal = self.stopped(FailureKind::Denied, &format!("it needs approval, and {why}"));
        let told = sentences(
            format!("{refusal} {}", ask.reason),
            ruling.as_ref().and_then(|it| it.note.as_deref()),
        );
        Err(Failure::new(
            FailureKind::Denied,
            format!("{told} Do not repeat it unless the user asks."),
        ))
    }
}

/// Never ends. The steps are tiny, so that the server's own progress still rises after them.
async fn report_progress<T>(caller: &dyn Caller, message: &str, delay: Duration) -> T {
    tokio::time::sleep(delay).await;
    for step in 1..u32::MAX {
        let params = Object::new()
            .integer("progressToken", 0)
            .raw("progress", format!("0.{step:09}"))
            .text("message", message);
        if let Ok(progress) =
            Message::from_frame(mcpool_wire::notification(Method::Progress, Some(&params.finish())))
        {
            caller.notify(&progress);
        }
        tokio::time::sleep(PROGRESS_EVERY).await;
    }
    pending().await
}
