//! Pauses a call until a person approves it.
//!
//! An approval belongs to the one live call that asked for it, and ends with that call. So it
//! cannot serve another principal, tool or set of arguments, nor serve twice.

use std::future::pending;
use std::pin::{Pin, pin};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::FusedFuture;
use mcpool::internal::calls::{Caller, Question};
use mcpool::internal::intercept::{ApprovalPrompt, CallerDecision, PolicyRequest};
use mcpool::internal::net::Webhook;
use mcpool::internal::text::printable;
use mcpool::internal::time::{timeout, timeout_at};
use mcpool::{Failure, FailureKind};
use mcpool_store::StoreError;
use mcpool_store::internal::{ApprovalDecision, now_ms};
use mcpool_wire::json::{self, Object};
use mcpool_wire::{Era, Message, Method};
use tokio::time::Instant;

use super::reporter::{Reporter, append_sentence};
use super::workers::Workers;
use crate::approvals::{Approvals, Eligibility, PendingApproval, announce};
use crate::caller::principal_id;
use crate::checks::describe_call;
use crate::input::RuleInput;
use crate::log_target;
use crate::rules::{Action, Approver, MatchedRule, Rule, RuleId};

/// The name under which the trust check appears in place of a rule's.
pub(crate) const TRUST_CHECK: &str = "trust";
/// The largest description of a call that can be approved. Nobody reviews more, and each paused
/// call keeps a copy in the store.
const MAX_REVIEWED_BYTES: usize = 1 << 20;
/// How often a paused call reports progress. Clients that renew their timeout on progress mostly
/// allow 60 s.
const PROGRESS_EVERY: Duration = Duration::from_secs(5);

const CLIENT_GONE: ApprovalOutcome = ApprovalOutcome::Abandoned("its connection has ended");
const USER_GAVE_UP: ApprovalOutcome = ApprovalOutcome::Unanswered("the user gave up on it");

/// One reason why a call needs an approval.
pub(super) struct ApprovalReason {
    pub rule: RuleId,
    /// What the approver is told.
    text: String,
    approver: Approver,
    eligibility: Eligibility,
    timeout: Duration,
}

impl ApprovalReason {
    /// A rule of the config asks. `text` is its webhook's reason, if that is what asks.
    pub fn of_rule(matched: MatchedRule, text: Option<String>) -> Self {
        let rule = matched.rule;
        let text = text.filter(|it| !it.is_empty()).or_else(|| rule.reason.clone());
        let text = text.unwrap_or_else(|| format!("The rule {:?} asks for it.", rule.name));
        let eligibility = Eligibility {
            approvers: rule.approvers.iter().map(|it| it.source().to_owned()).collect(),
            self_approval: rule.allows_self_approval || rule.approver == Approver::Caller,
        };
        Self {
            rule: matched.id(),
            text,
            approver: rule.approver,
            eligibility,
            timeout: rule.approval_timeout,
        }
    }

    /// A rule that is written in Rust asks.
    pub fn of_check(name: &str, text: String, approver: Approver) -> Self {
        Self::without_level(format!("check:{name}"), text, approver)
    }

    /// The server is untrusted, so the caller must consent.
    pub fn of_trust_check() -> Self {
        let text = ApprovalPrompt::UNTRUSTED.to_owned();
        Self::without_level(TRUST_CHECK.to_owned(), text, Approver::Caller)
    }

    fn without_level(name: String, text: String, approver: Approver) -> Self {
        let rule = RuleId { level: None, name };
        let eligibility =
            Eligibility { approvers: Vec::new(), self_approval: approver == Approver::Caller };
        Self { rule, text, approver, eligibility, timeout: Rule::DEFAULT_APPROVAL_TIMEOUT }
    }

    /// Whether one of `approved` stands for this reason. A rule that a reload has given another
    /// approver asks again.
    pub fn is_among(&self, approved: &[Self]) -> bool {
        approved.iter().any(|it| {
            it.rule == self.rule
                && it.approver == self.approver
                && it.eligibility == self.eligibility
        })
    }

    /// Several reasons as one, with the shortest timeout. `None` if there are none.
    fn join(reasons: &[&Self]) -> Option<Self> {
        let (first, all) = (reasons.first()?, || reasons.iter());
        let name = all().map(|it| &*it.rule.name).collect::<Vec<_>>().join(", ");
        Some(Self {
            rule: RuleId { level: None, name },
            text: all().map(|it| &*it.text).collect::<Vec<_>>().join(" "),
            approver: first.approver,
            eligibility: Eligibility {
                approvers: all().flat_map(|it| it.eligibility.approvers.clone()).collect(),
                self_approval: all().all(|it| it.eligibility.self_approval),
            },
            timeout: all().map(|it| it.timeout).min()?,
        })
    }
}

/// How the wait for one approver ended.
enum ApprovalOutcome {
    Decided(ApprovalDecision),
    Expired,
    /// Nobody said yes or no, for this reason.
    Unanswered(&'static str),
    /// The call cannot go on whatever the operator says, for this reason.
    Abandoned(&'static str),
}

/// One call's wait for its approvals.
pub(super) struct ApprovalWait<'w, 'a> {
    pub approvals: &'w Approvals,
    pub workers: &'w Workers,
    /// The most calls of one principal that may wait for an operator.
    pub max_pending: usize,
    /// Where approvers are told that the call waits.
    pub webhook: Option<&'w Webhook>,
    pub request: PolicyRequest<'w>,
    pub input: &'w RuleInput<'w>,
    pub reporter: &'w mut Reporter<'a>,
}

impl ApprovalWait<'_, '_> {
    /// Returns once all the reasons are approved. Fails if one is not, or if the policy is closed.
    pub async fn run(mut self, reasons: &[ApprovalReason]) -> Result<(), Failure> {
        let shutdown = self.approvals.shutdown_token();
        shutdown.run_until_cancelled(self.ask_approvers(reasons)).await.unwrap_or_else(|| {
            let why = "mcpool stopped while it waited for approval";
            Err(self.reporter.failure(FailureKind::Unavailable, why))
        })
    }

    /// Asks the caller about the reasons that are the caller's, then the operator about the rest.
    async fn ask_approvers(&mut self, reasons: &[ApprovalReason]) -> Result<(), Failure> {
        let (for_caller, mut for_operator): (Vec<_>, Vec<_>) =
            reasons.iter().partition(|it| it.approver == Approver::Caller);
        let Some(all) = ApprovalReason::join(&Vec::from_iter(reasons)) else { return Ok(()) };
        self.reporter.record.set_decision(Action::Ask, &all.rule.name);
        if let Some(reason) = ApprovalReason::join(&for_caller) {
            let is_only_trust_check =
                reasons.iter().all(|it| it.rule.level.is_none() && it.rule.name == TRUST_CHECK);
            match self.ask_caller(&reason, is_only_trust_check).await {
                Some(outcome) => self.record_outcome(&reason, outcome, None).await?,
                None => for_operator.extend(for_caller),
            }
        }
        if let Some(reason) = ApprovalReason::join(&for_operator) {
            self.ask_operator(&reason).await?;
        }
        Ok(())
    }

    /// Asks the caller's user. `None` if the caller cannot be asked, so that the operator must be.
    async fn ask_caller(
        &self,
        reason: &ApprovalReason,
        is_only_trust_check: bool,
    ) -> Option<ApprovalOutcome> {
        let (input, caller) = (self.input, self.request.caller);
        let proposal = ApprovalPrompt {
            server: input.subject.server,
            name: input.subject.name,
            arguments: input.arguments.unwrap_or_default(),
            reason: &reason.text,
            has_run: input.result.is_some(),
        };
        let decided = |is_approved| {
            let approver = "caller".to_owned();
            Some(ApprovalOutcome::Decided(ApprovalDecision { is_approved, approver, note: None }))
        };
        let asking = async {
            let message = "Waiting for the user's approval.";
            tokio::select! {
                biased;
                consent = caller.approve(proposal) => consent,
                never = report_progress(caller, message, PROGRESS_EVERY) => never,
            }
        };
        match timeout(reason.timeout, asking).await {
            Ok(CallerDecision::Given) => decided(true),
            Ok(CallerDecision::Refused) => decided(false),
            Ok(CallerDecision::Failed) => Some(ApprovalOutcome::Unanswered("asking for it failed")),
            // As in a pool with no policy, so that attaching one does not turn refusals into waits.
            Ok(CallerDecision::NoApprover) if is_only_trust_check => {
                Some(ApprovalOutcome::Unanswered("there is nobody to ask"))
            }
            Ok(CallerDecision::CannotAsk | CallerDecision::NoApprover) => None,
            Err(_) => Some(ApprovalOutcome::Expired),
        }
    }

    /// Adds an approval to the store and returns once an operator has approved and the call's
    /// client is there.
    async fn ask_operator(&mut self, reason: &ApprovalReason) -> Result<(), Failure> {
        let approvals = self.approvals;
        let (input, caller, reporter) = (self.input, self.request.caller, &*self.reporter);
        let quote_result = |input: RuleInput| {
            let text = input.result.map(|result| result.text()).transpose()?;
            // Enough of it to tell that it is too large.
            Ok(text.map(|it| json::quote(&it[..it.ceil_char_boundary(MAX_REVIEWED_BYTES)])))
        };
        let result = self.workers.read(input, quote_result).await;
        let result = result.map_err(|why| reporter.failure(FailureKind::TooLarge, &why))?;
        let description = describe_call(input)
            .text("method", self.request.request.method().name())
            .maybe("result", result)
            .text("rule", &reason.rule.name)
            .text("reason", &reason.text)
            .raw(
                "approvers",
                json::array(reason.eligibility.approvers.iter().map(|it| json::quote(it))),
            )
            .raw("self_approval", reason.eligibility.self_approval.to_string())
            .integer("created_at", now_ms())
            .finish();
        if description.len() > MAX_REVIEWED_BYTES {
            let why = "it needs approval, and is larger than the 1 MiB that can be reviewed";
            return Err(reporter.failure(FailureKind::TooLarge, why));
        }
        let limit = self.max_pending;
        let Some(_permit) = approvals.try_acquire(principal_id(input.context), limit) else {
            let why = format!(
                "{limit} of this caller's calls already wait for approval (limits.parked_calls)"
            );
            return Err(reporter.failure(FailureKind::RateLimited, &why));
        };
        let deadline = Instant::now() + reason.timeout;
        let added = approvals.add(input.agent, &description, reason.timeout).await;
        let mut approval = added.map_err(|error| reporter.store_failure(&error))?;
        let (id, tool) = (approval.id().to_owned(), printable(input.subject.full_name()));
        tracing::warn!(
            target: log_target::APPROVAL_WAITS,
            "a call to {tool} waits for approval: mcpool approvals approve {id}"
        );
        let message =
            format!("Waiting for an operator to approve {tool} (approval {id}). {}", reason.text);

        let announcing = announce(self.webhook, &id, approvals.page_url(&id), &description);
        let link = self.approvals.page_url(&id).map(|url| {
            let params = Object::new()
                .text("mode", "url")
                .text("message", &message)
                .text("elicitationId", &id)
                .text("url", &url);
            Question::new(Method::Elicit, params.finish().into())
        });
        let link = link.filter(|link| caller.client().missing_capability(link).is_none());
        // A modern client has no request open until it answers the question.
        let leaves_to_answer = link.is_some() && caller.client().era == Era::Modern;
        let mut user_accepts = pin!(show_link(caller, link).fuse());
        let deciding = wait_for_decision(&mut approval, user_accepts.as_mut(), leaves_to_answer);
        let outcome = tokio::select! {
            biased;
            () = caller.gone() => Ok(CLIENT_GONE),
            outcome = timeout_at(deadline, deciding) => {
                outcome.unwrap_or(Ok(ApprovalOutcome::Expired))
            }
            never = report_progress(caller, &message, Duration::ZERO) => never,
            never = announcing => never,
        };
        let outcome = outcome.map_err(|error| reporter.store_failure(&error))?;
        self.record_outcome(reason, outcome, Some(&id)).await?;
        if !leaves_to_answer || user_accepts.is_terminated() {
            return Ok(());
        }
        // A call does not run while nobody is there to take its result.
        let outcome = tokio::select! {
            biased;
            () = caller.gone() => CLIENT_GONE,
            accepts = timeout_at(deadline, user_accepts) => match accepts {
                Ok(true) => return Ok(()),
                Ok(false) => USER_GAVE_UP,
                Err(_) => ApprovalOutcome::Abandoned("its client did not come back in time"),
            },
        };
        self.record_outcome(reason, outcome, Some(&id)).await
    }

    /// Records the outcome, durably, and only then lets an approved call go on.
    async fn record_outcome(
        &mut self,
        reason: &ApprovalReason,
        outcome: ApprovalOutcome,
        id: Option<&str>,
    ) -> Result<(), Failure> {
        let (outcome, why, decision) = match outcome {
            ApprovalOutcome::Decided(it) if it.is_approved => ("approved", "", Some(it)),
            ApprovalOutcome::Decided(it) => ("refused", "it was refused", Some(it)),
            ApprovalOutcome::Expired => ("expired", "none came in time", None),
            ApprovalOutcome::Unanswered(why) => ("unanswered", why, None),
            ApprovalOutcome::Abandoned(why) => ("abandoned", why, None),
        };
        let recorded = self.reporter.record.record_approval(id, decision.as_ref(), outcome).await;
        if decision.as_ref().is_some_and(|it| it.is_approved) {
            return recorded.map_err(|error| self.reporter.store_failure(&error));
        }
        let refusal =
            self.reporter.failure(FailureKind::Denied, &format!("it needs approval, and {why}"));
        let note = decision.as_ref().and_then(|it| it.note.as_deref());
        let note = note.map(|note| format!("The approver said: \"{note}\"."));
        let message = append_sentence(format!("{refusal} {}", reason.text), note.as_deref());
        Err(Failure::new(
            FailureKind::Denied,
            format!("{message} Do not repeat it unless the user asks."),
        ))
    }
}

/// Shows the caller's user `link`, the approval's page, and says whether the user lets the call wait
/// on. The user's answer can only withdraw the call, and only by declining: a client that runs
/// unattended cancels every question.
async fn show_link(caller: &dyn Caller, link: Option<Question>) -> bool {
    let Some(link) = link else { return true };
    let answer = caller.ask(link).await;
    answer.map_or(true, |answer| json::get_text(&answer, "action").as_deref() != Some("decline"))
}

/// Waits for the operator's decision, unless the user gives up first, and tells the operator what
/// becomes of the call.
async fn wait_for_decision(
    approval: &mut PendingApproval<'_>,
    mut user_accepts: Pin<&mut impl FusedFuture<Output = bool>>,
    leaves_to_answer: bool,
) -> Result<ApprovalOutcome, StoreError> {
    const REMOVED: ApprovalOutcome =
        ApprovalOutcome::Abandoned("the decision did not reach this process in time");
    let decision = tokio::select! {
        biased;
        false = &mut user_accepts => return Ok(USER_GAVE_UP),
        decision = approval.decision() => decision,
    };
    let Some(decision) = decision else { return Ok(REMOVED) };
    let is_client_away = leaves_to_answer && !user_accepts.is_terminated();
    let was_there = match decision.is_approved && is_client_away {
        true => approval.wait_for_client().await?,
        false => approval.consume().await?,
    };
    Ok(if was_there { ApprovalOutcome::Decided(decision) } else { REMOVED })
}

/// Reports progress to the caller for ever, starting after `delay`. The steps are tiny, so that the
/// server's own progress still rises after them.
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
