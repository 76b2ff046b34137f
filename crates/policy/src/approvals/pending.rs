//! The approvals that this process's calls wait for: adding, renewing and withdrawing them.

use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::time::Duration;

use mcpool::internal::system::random_id;
use mcpool_store::internal::{ApprovalDecision, ApprovalState, StoredApproval, now_ms};
use mcpool_store::{Store, StoreError};
use tokio::sync::OnceCell;
use tokio_util::task::TaskTracker;

use crate::log_target;

/// How often the store is polled for a decision, in case another process makes it unannounced.
const POLL_EVERY: Duration = Duration::from_millis(250);
/// The same for a shared store, which announces decisions, and where a poll crosses the network.
const POLL_SHARED_EVERY: Duration = Duration::from_secs(1);
/// How long an approval stays listed without a renewal, as after its process was killed. A
/// cluster gives up on a node after as long.
const LEASE_MS: i64 = 5_000;
const RENEW_EVERY_MS: i64 = 1_000;

/// The approvals that this process has in the store.
pub(super) struct OwnApprovals {
    store: Store,
    /// The random id under which the store knows this process.
    process_id: OnceCell<String>,
    renewed_at: AtomicI64,
    /// Whether the last renewal failed, so that an outage is logged once.
    is_failing: AtomicBool,
    /// Writes to the store that outlive their calls.
    writes: TaskTracker,
}

impl OwnApprovals {
    pub fn new(store: Store) -> Self {
        let (process_id, renewed_at) = (OnceCell::new(), AtomicI64::new(0));
        Self { store, process_id, renewed_at, is_failing: false.into(), writes: TaskTracker::new() }
    }

    /// The id under which the store knows this process. It is empty until an approval is added.
    pub fn process_id(&self) -> &str {
        self.process_id.get().map_or("", String::as_str)
    }

    /// Keeps this process's approvals listed, if that is due.
    async fn renew(&self) {
        let now = now_ms();
        let is_due = |last: i64| ((now - last).abs() >= RENEW_EVERY_MS).then_some(now);
        if self.renewed_at.fetch_update(Ordering::Relaxed, Ordering::Relaxed, is_due).is_err() {
            return;
        }
        let renewed = self.store.approvals().renew(self.process_id(), now + LEASE_MS).await;
        let was_failing = self.is_failing.swap(renewed.is_err(), Ordering::Relaxed);
        if let (Err(error), false) = (renewed, was_failing) {
            tracing::warn!(target: log_target::APPROVALS, "approvals cannot be decided: {error}");
        }
    }

    pub async fn add(
        &self,
        agent: &str,
        description: &[u8],
        lifetime: Duration,
    ) -> Result<PendingApproval<'_>, StoreError> {
        let process_id = self.process_id.get_or_try_init(async || random_id()).await?;
        let now = now_ms();
        let approval = StoredApproval {
            // The time comes first, so that the order of ids is the order of age.
            id: format!("{now:011x}{}", &random_id()?[..9]),
            agent: agent.to_owned(),
            expires_at: now.saturating_add(lifetime.as_millis().try_into().unwrap_or(i64::MAX)),
            request: String::from_utf8_lossy(description).into_owned(),
        };
        let (id, owner) = (approval.id.clone(), process_id.clone());
        let (store, writes) = (self.store.clone(), self.writes.clone());
        // The task makes the guard, so that the approval is withdrawn even if the call is cancelled
        // while it is being added.
        let adding = self.writes.spawn(async move {
            store.approvals().add(&approval, &owner, now + LEASE_MS).await?;
            Ok::<_, StoreError>(WithdrawGuard { approval: Some((store, approval.id)), writes })
        });
        let guard = adding.await.map_err(std::io::Error::other)??;
        Ok(PendingApproval { own: self, id, guard })
    }

    pub async fn wait_for_writes(&self) {
        self.writes.close();
        self.writes.wait().await;
    }
}

/// An approval in the store, which a call waits for. It is withdrawn on drop.
pub(crate) struct PendingApproval<'a> {
    own: &'a OwnApprovals,
    id: String,
    guard: WithdrawGuard,
}

impl PendingApproval<'_> {
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Waits for the operator's decision, and meanwhile renews this process's approvals. While the
    /// store fails, it keeps trying. Returns `None` if another process has removed the approval.
    pub async fn decision(&self) -> Option<ApprovalDecision> {
        let store = &self.own.store;
        let mut watch = store.approvals().watch_decision(&self.id);
        loop {
            self.own.renew().await;
            match store.approvals().state(&self.id).await {
                Ok(Some(ApprovalState::Decided(decision))) => return Some(decision),
                Ok(None) => return None,
                Ok(Some(_)) | Err(_) => {}
            }
            watch.wait(if store.is_shared() { POLL_SHARED_EVERY } else { POLL_EVERY }).await;
        }
    }

    /// Tells the operator that the approved call runs when its client comes back. Returns whether
    /// the approval was still there.
    pub async fn wait_for_client(&self) -> Result<bool, StoreError> {
        self.own.store.approvals().wait_for_client(&self.id).await
    }

    /// Removes the approval from the store, and returns whether it was still there.
    pub async fn consume(&mut self) -> Result<bool, StoreError> {
        let was_there = self.own.store.approvals().remove(&self.id).await?;
        self.guard.approval = None;
        Ok(was_there)
    }
}

/// Removes an approval from the store on drop.
struct WithdrawGuard {
    /// The store and the approval's id, until the approval is consumed.
    approval: Option<(Store, String)>,
    writes: TaskTracker,
}

impl Drop for WithdrawGuard {
    fn drop(&mut self) {
        if let (Some((store, id)), Ok(runtime)) =
            (self.approval.take(), tokio::runtime::Handle::try_current())
        {
            // If this fails, the approval expires instead.
            self.writes.spawn_on(async move { store.approvals().remove(&id).await }, &runtime);
        }
    }
}
