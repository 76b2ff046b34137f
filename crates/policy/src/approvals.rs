//! Approvals that an operator decides. They live in the store, so any process that shares it can
//! list and decide them.

use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use dashmap::DashMap;
use mcpool::internal::random_id;
use mcpool_store::internal::{ApprovalDecision, Page, StoredApproval, now_ms};
use mcpool_store::{Store, StoreError};
use mcpool_wire::json;
use serde::Serialize;
use serde_json::value::RawValue;
use tokio::sync::OnceCell;
use tokio_util::task::TaskTracker;

/// How soon a decision that another process made is noticed, if no word of it comes.
const POLL: Duration = Duration::from_millis(250);
/// A shared store sends word, and each poll of it crosses the network.
const SHARED_POLL: Duration = Duration::from_secs(1);
/// The approvals of a process that was killed leave the list after `ALIVE_FOR_MS`.
const RENEW_EVERY_MS: i64 = 5_000;
const ALIVE_FOR_MS: i64 = 30_000;

/// A call that waits for an operator. It serialises as a JSON object that describes the call.
#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub struct Approval {
    #[serde(skip)]
    id: String,
    json: Box<RawValue>,
}

impl Approval {
    /// The id to decide it by.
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
    /// Names this process in the store.
    owner: OnceCell<String>,
    renewed_at: AtomicI64,
    /// How many calls of each principal wait here.
    waiting: DashMap<String, usize>,
    /// Writes that outlive their calls.
    pub(super) errands: TaskTracker,
}

impl Approvals {
    /// Those of every process that uses this store.
    #[doc(hidden)]
    pub fn new(store: Store) -> Self {
        Self {
            store,
            owner: OnceCell::new(),
            renewed_at: AtomicI64::new(0),
            waiting: DashMap::new(),
            errands: TaskTracker::new(),
        }
    }

    /// At most `limit` after the id `after`, oldest first, of one agent or of all.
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
        let ruling = ApprovalDecision { is_approved, approver, note: reason.map(str::to_owned) };
        self.store.approvals().decide(id, &ruling).await
    }

    pub(super) fn place<'a>(&'a self, principal: &'a str, limit: usize) -> Option<Place<'a>> {
        let count =
            *self.waiting.entry(principal.to_owned()).and_modify(|count| *count += 1).or_insert(1);
        Some(Place { approvals: self, principal }).filter(|_| count <= limit)
    }

    pub(super) async fn open(
        &self,
        agent: &str,
        request: &[u8],
        life: Duration,
    ) -> Result<Waiting<'_>, StoreError> {
        let (owner, now) = (self.owner.get_or_try_init(async || random_id()).await?, now_ms());
        let approval = StoredApproval {
            // The time comes first, so that the order of ids is the order of age.
            id: format!("{now:011x}{}", &random_id()?[..9]),
            agent: agent.to_owned(),
            expires_at: now.saturating_add(life.as_millis().try_into().unwrap_or(i64::MAX)),
            request: String::from_utf8_lossy(request).into_owned(),
        };
        let (store, id, own) = (self.store.clone(), approval.id.clone(), owner.clone());
        // The task holds the guard, so that a call cancelled just now is withdrawn after it is added.
        let errands = self.errands.clone();
        let adding = self.errands.spawn(async move {
            store.approvals().add(&approval, &own, now + ALIVE_FOR_MS).await?;
            Ok::<_, StoreError>(Withdrawal(Some((store, approval.id)), errands))
        });
        let withdrawal = adding.await.map_err(std::io::Error::other)??;
        Ok(Waiting { approvals: self, owner, id, withdrawal })
    }
}

/// One of a principal's places among the waiting calls, given back on drop.
pub(super) struct Place<'a> {
    approvals: &'a Approvals,
    principal: &'a str,
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.approvals.waiting.remove_if_mut(self.principal, |_, count| {
            *count -= 1;
            *count == 0
        });
    }
}

/// An approval that is withdrawn on drop.
pub(super) struct Waiting<'a> {
    approvals: &'a Approvals,
    owner: &'a str,
    id: String,
    withdrawal: Withdrawal,
}

impl Waiting<'_> {
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Waits for the operator. While the store fails, it keeps trying.
    pub async fn ruling(&self) -> ApprovalDecision {
        let Approvals { store, renewed_at, .. } = self.approvals;
        let mut watch = store.approvals().watch_decision(&self.id);
        loop {
            let now = now_ms();
            let is_due = |last: i64| ((now - last).abs() >= RENEW_EVERY_MS).then_some(now);
            if renewed_at.fetch_update(Ordering::Relaxed, Ordering::Relaxed, is_due).is_ok()
                && let Err(error) = store.approvals().renew(self.owner, now + ALIVE_FOR_MS).await
            {
                tracing::warn!(target: crate::log_target::APPROVALS, "approvals cannot be decided: {error}");
            }
            if let Ok(Some(ruling)) = store.approvals().decision(&self.id).await {
                return ruling;
            }
            watch.wait(if store.is_shared() { SHARED_POLL } else { POLL }).await;
        }
    }

    /// Uses it up, and says whether it was still there.
    pub async fn consume(&mut self) -> Result<bool, StoreError> {
        let was_there = self.approvals.store.approvals().remove(&self.id).await?;
        self.withdrawal.0 = None;
        Ok(was_there)
    }
}

struct Withdrawal(Option<(Store, String)>, TaskTracker);

impl Drop for Withdrawal {
    fn drop(&mut self) {
        if let (Some((store, id)), Ok(runtime)) =
            (self.0.take(), tokio::runtime::Handle::try_current())
        {
            // If this fails, the approval expires instead.
            self.1.spawn_on(async move { store.approvals().remove(&id).await }, &runtime);
        }
    }
}
