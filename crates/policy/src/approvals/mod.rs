//! Approvals that an operator decides. They live in the store, so any process that shares it can
//! list and decide them.

mod announce;
mod eligibility;
mod pending;
mod permits;

use std::sync::OnceLock;
use std::time::Duration;

use mcpool_store::internal::{ApprovalDecision, ApprovalState, Page, StoredApproval};
use mcpool_store::{Store, StoreError};
use mcpool_wire::json;
use serde::Serialize;
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

pub(crate) use self::announce::{announce, read_approval_webhook};
use self::eligibility::ApproverConditions;
pub use self::eligibility::Decider;
pub(crate) use self::eligibility::Eligibility;
use self::pending::OwnApprovals;
pub(crate) use self::pending::PendingApproval;
use self::permits::{ApprovalPermit, ApprovalPermits};
use crate::audit::Audit;

/// How long the process of a call has to act on a decision. It looks for one at least once a second.
const DELIVERY_WAIT: Duration = Duration::from_secs(5);
const DELIVERY_POLL: Duration = Duration::from_millis(25);

/// What came of an operator's decision.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delivery {
    /// The decision has taken effect.
    Delivered,
    /// The call is approved, and runs when its client comes back for it.
    WaitsForClient,
    /// No call waits under the id.
    NotPending,
    /// The call's process did not respond, so the approved call was given up.
    Abandoned,
    /// The call still waits: it is the decider's own.
    OwnCall,
    /// The call still waits: a rule's `approvers` leaves the decider out.
    NotAnApprover,
}

impl Delivery {
    /// Whether the call still waits, for somebody else.
    pub fn is_forbidden(self) -> bool {
        matches!(self, Self::OwnCall | Self::NotAnApprover)
    }

    /// Why the decision had no effect, if it had none.
    pub fn refusal(self) -> Option<&'static str> {
        match self {
            Self::Delivered | Self::WaitsForClient => None,
            Self::OwnCall => Some("it is your own call, which another person must approve"),
            Self::NotAnApprover => Some("its rule's `approvers` does not include you"),
            Self::NotPending => Some("it was decided, has expired or was cancelled"),
            Self::Abandoned => Some(
                "the process that held it has stopped or does not respond, so it will not go on",
            ),
        }
    }
}

/// A call that waits for an operator. It serialises as a JSON object that describes the call.
#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub struct Approval {
    #[serde(skip)]
    id: String,
    json: Box<RawValue>,
}

impl Approval {
    /// The id by which the call is approved or denied.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The description, in which the arguments have their exact text.
    pub fn json(&self) -> &str {
        self.json.get()
    }
}

/// The calls that wait for an operator.
pub struct Approvals {
    store: Store,
    audit: Audit,
    own: OwnApprovals,
    permits: ApprovalPermits,
    conditions: ApproverConditions,
    /// The URL at which the gateway is reached, if one serves HTTP.
    base_url: OnceLock<String>,
    shutdown: CancellationToken,
}

impl Approvals {
    /// The approvals of every process that uses this store.
    #[doc(hidden)]
    pub fn new(store: Store) -> Self {
        Self::with_audit(store.clone(), Audit::new(store))
    }

    pub(crate) fn with_audit(store: Store, audit: Audit) -> Self {
        Self {
            audit,
            own: OwnApprovals::new(store.clone()),
            store,
            permits: ApprovalPermits::default(),
            conditions: ApproverConditions::default(),
            base_url: OnceLock::new(),
            shutdown: CancellationToken::new(),
        }
    }

    /// Lists the pending approvals of one agent or of all, oldest first: at most `limit`, starting
    /// after the id `after`.
    pub async fn pending(
        &self,
        agent: Option<&str>,
        after: &str,
        limit: u32,
    ) -> Result<Vec<Approval>, StoreError> {
        let describe = |StoredApproval { id, expires_at, request, .. }| {
            let head = json::Object::new().text("id", &id);
            let all = json::members(request.as_bytes())
                .fold(head, |all, (key, value)| all.member(key, value));
            let json = serde_json::from_slice(&all.integer("expires_at", expires_at).finish());
            Ok(Approval { id, json: json.map_err(|error| StoreError::Damaged(error.to_string()))? })
        };
        self.store
            .approvals()
            .pending(agent, Page { after, limit })
            .await?
            .into_iter()
            .map(describe)
            .collect()
    }

    /// Lets one call run, and says whether it was pending. The audit trail names `operator`.
    ///
    /// It returns once the call's process has the decision. A call whose process does not respond
    /// within five seconds is not pending, and never runs. A rule's `approvers` sees the principal
    /// `local`; if it does not hold, the call keeps waiting and the answer is `false`.
    pub async fn approve(&self, id: &str, operator: Option<&str>) -> Result<bool, StoreError> {
        Ok(self
            .decide(id, true, &Decider::operator("local", operator), None)
            .await?
            .refusal()
            .is_none())
    }

    /// Refuses one call, and says whether it was pending. Its caller is told `reason`.
    pub async fn deny(
        &self,
        id: &str,
        operator: Option<&str>,
        reason: Option<&str>,
    ) -> Result<bool, StoreError> {
        Ok(self
            .decide(id, false, &Decider::operator("local", operator), reason)
            .await?
            .refusal()
            .is_none())
    }

    /// Why `decider` may not approve this call, if they may not.
    #[doc(hidden)]
    pub fn objection(&self, approval: &Approval, decider: &Decider) -> Option<&'static str> {
        self.conditions.objection(approval.json().as_bytes(), decider)?.refusal()
    }

    /// Decides one call, and waits until its process has acted on the decision.
    #[doc(hidden)]
    pub async fn decide(
        &self,
        id: &str,
        is_approved: bool,
        decider: &Decider,
        reason: Option<&str>,
    ) -> Result<Delivery, StoreError> {
        let approver = decider.name.clone();
        let decision = ApprovalDecision { is_approved, approver, note: reason.map(str::to_owned) };
        let table = self.store.approvals();
        if is_approved
            && let Some(approval) = table.get(id).await?
            && let Some(objection) = self.conditions.objection(approval.request.as_bytes(), decider)
        {
            return Ok(objection);
        }
        if !table.decide(id, &decision).await? {
            return Ok(Delivery::NotPending);
        }
        let deadline = Instant::now() + DELIVERY_WAIT;
        while Instant::now() < deadline {
            match table.state(id).await {
                Ok(None) => return Ok(Delivery::Delivered),
                Ok(Some(ApprovalState::WaitsForClient)) => return Ok(Delivery::WaitsForClient),
                Ok(Some(_)) | Err(_) => sleep(DELIVERY_POLL).await,
            }
        }
        // A call of this process is alive, though its host may not be polling it just now.
        let Some(approval) = table.abandon(id, self.own.process_id()).await? else {
            return Ok(Delivery::Delivered);
        };
        self.audit.record_abandoned(&approval, &decision).await?;
        Ok(if is_approved { Delivery::Abandoned } else { Delivery::Delivered })
    }

    /// A permit for one more of the principal's calls to wait, unless `limit` already do.
    pub(crate) fn try_acquire<'a>(
        &'a self,
        principal: &'a str,
        limit: usize,
    ) -> Option<ApprovalPermit<'a>> {
        self.permits.try_acquire(principal, limit)
    }

    /// Adds an approval for a call of this process. `description` is a JSON object.
    pub(crate) async fn add(
        &self,
        agent: &str,
        description: &[u8],
        lifetime: Duration,
    ) -> Result<PendingApproval<'_>, StoreError> {
        self.own.add(agent, description, lifetime).await
    }

    pub(crate) fn set_base_url(&self, url: String) {
        let _ = self.base_url.set(url);
    }

    /// The URL of the page on which an operator decides an approval, if a gateway serves it.
    pub(crate) fn page_url(&self, id: &str) -> Option<String> {
        self.base_url.get().map(|base| format!("{base}/approve/{id}"))
    }

    /// The token that is cancelled when the policy is closed.
    pub(crate) fn shutdown_token(&self) -> &CancellationToken {
        &self.shutdown
    }

    /// Fails the calls that wait for approval, now and later.
    pub(crate) fn begin_shutdown(&self) {
        self.shutdown.cancel();
    }

    /// Returns once the approvals of the calls that have ended are withdrawn from the store.
    pub(crate) async fn wait_for_writes(&self) {
        self.own.wait_for_writes().await;
    }
}
