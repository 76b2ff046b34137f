//! Calls that span several requests.
//!
//! A modern server asks a question by replying `input_required`, and the client continues the call
//! with a new request. The later requests are evaluated again, but are not approved, counted or
//! charged to a rate limit or a quota again.

use std::time::Duration;

use dashmap::DashMap;
use mcpool_store::internal::QuotaCharge;
use mcpool_wire::{Key, Message, json};
use tokio::time::Instant;

use super::approval::ApprovalReason;
use super::workers::Workers;
use crate::budget;
use crate::caller::principal_id;
use crate::digest::CallDigest;
use crate::input::RuleInput;
use crate::level::Level;
use crate::rule_state::RuleState;
use crate::rules::RuleId;

/// The most calls that are remembered. A call beyond that is only approved and counted again.
const MAX_REMEMBERED: usize = 16_384;

/// The steps of policy that a call has already been through.
#[derive(Default)]
pub(super) struct CallProgress {
    /// The rules whose webhooks have answered.
    pub consulted: Vec<RuleId>,
    /// The reasons for which approvals have been given.
    pub approved: Vec<ApprovalReason>,
    /// The arguments that `approved` is about, if a check rewrote them.
    pub approved_arguments: Option<Vec<u8>>,
    /// The rules whose rate limits have counted the call.
    pub charged: Vec<RuleId>,
    /// The rules whose quotas have counted the call, and what they were charged.
    pub quota_rules: Vec<RuleId>,
    pub quota_charges: Vec<QuotaCharge>,
    /// The rule state as it was before the call changed it, if the call did. Later evaluations of
    /// the call use this state, so that the call does not count against itself.
    pub state_before: Option<Box<RuleState>>,
    /// The counters that the call has raised, which it does not raise again under new rules.
    pub counted: Vec<(Level, String)>,
    /// Whether the rules have been replaced since the call changed the state.
    pub has_new_rules: bool,
}

/// The progress of the calls that a client is expected to continue, each with its expiry.
#[derive(Default)]
pub(super) struct Continuations(DashMap<[u8; 32], (Instant, CallProgress)>);

impl Continuations {
    /// Remembers a call's progress for `lifetime`, if `reply` asks the client to continue the call.
    pub async fn remember(
        &self,
        workers: &Workers,
        input: &RuleInput<'_>,
        reply: &Message,
        mut progress: CallProgress,
        lifetime: Duration,
    ) {
        let is_blank = progress.approved.is_empty()
            && progress.charged.is_empty()
            && progress.quota_rules.is_empty()
            && progress.state_before.is_none();
        if is_blank || !reply.has_result_type("input_required") {
            return;
        }
        let Some(key) = Box::pin(call_key(workers, input, reply)).await else { return };
        let now = Instant::now();
        if self.0.len() >= MAX_REMEMBERED {
            self.0.retain(|_, (expiry, _)| now < *expiry);
        }
        progress.consulted.clear();
        // The call has reached its server, so it is past a refund.
        progress.quota_charges.clear();
        if self.0.len() < MAX_REMEMBERED {
            self.0.insert(key, (now + lifetime, progress));
        }
    }

    /// Removes and returns the progress of the call that `request` continues. A new call has none.
    pub async fn take(
        &self,
        workers: &Workers,
        input: &RuleInput<'_>,
        request: &Message,
    ) -> CallProgress {
        if request.get(Key::RequestState).or(request.get(Key::InputResponses)).is_none() {
            return CallProgress::default();
        }
        let key = Box::pin(call_key(workers, input, request)).await;
        let known = key.and_then(|key| self.0.remove(&key));
        known
            .filter(|(_, (expiry, _))| Instant::now() < *expiry)
            .map(|(_, (_, progress))| progress)
            .unwrap_or_default()
    }
}

/// A digest of the caller, the subject, the arguments and the `requestState` in `message`. `None`
/// if that exceeds the budget.
async fn call_key(workers: &Workers, input: &RuleInput<'_>, message: &Message) -> Option<[u8; 32]> {
    let request_state = message.share(Key::RequestState).unwrap_or_default();
    workers.read(input, move |input: RuleInput| digest(&input, &request_state)).await.ok()
}

fn digest(input: &RuleInput, request_state: &[u8]) -> Result<[u8; 32], String> {
    let (context, subject) = (input.context, input.subject);
    budget::spend(request_state.len())?;
    let request_state = json::text(request_state).unwrap_or_default();
    let names = [
        principal_id(context),
        context.user.as_deref().unwrap_or_default(),
        input.agent,
        context.session.as_deref().unwrap_or_default(),
        subject.kind.name(),
        subject.server,
        subject.name,
        &request_state,
    ];
    let digest = CallDigest::new(&names, input.arguments.unwrap_or_default()).digest();
    budget::check()?;
    Ok(digest)
}
