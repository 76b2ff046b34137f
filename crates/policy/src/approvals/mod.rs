//! Approvals that an operator decides. They live in the store, so any process that shares it can
//! list and decide them.

mod pending;
mod permits;

use std::sync::OnceLock;
use std::time::Duration;

use mcpool_store::internal::{ApprovalDecision, Page, StoredApproval};
use mcpool_store::{Store, StoreError};
use mcpool_wire::json;
use serde::Serialize;
use serde_json::value::RawValue;
use tokio_util::sync::CancellationToken;

use self::pending::OwnApprovals;
pub(crate) use self::pending::PendingApproval;
use self::permits::{ApprovalPermit, ApprovalPermits};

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
    own: OwnApprovals,
    permits: ApprovalPermits,
    /// The URL at which the gateway is reached, if one serves HTTP.
    base_url: OnceLock<String>,
    shutdown: CancellationToken,
}

impl Approvals {
    /// The approvals of every process that uses this store.
    #[doc(hidden)]
    pub fn new(store: Store) -> Self {
        Self {
            own: OwnApprovals::new(store.clone()),
            store,
            permits: ApprovalPermits::default(),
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
    pub async fn approve(&self, id: &str, operator: Option<&str>) -> Result<bool, StoreError> {
        self.decide(id, true, operator, None).await
    }

    /// Refuses one call, and says whether it was pending. Its caller is told `reason`.
    pub async fn deny(
        &self,
        id: &str,
        operator: Option<&str>,
        reason: Option<&str>,
    ) -> Result<bool, StoreError> {
        self.decide(id, false, operator, reason).await
    }

    async fn decide(
        &self,
        id: &str,
        is_approved: bool,
        operator: Option<&str>,
        reason: Option<&str>,
    ) -> Result<bool, StoreError> {
        let approver = operator.map_or("operator".to_owned(), |name| format!("operator:{name}"));
        let decision = ApprovalDecision { is_approved, approver, note: reason.map(str::to_owned) };
        self.store.approvals().decide(id, &decision).await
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
