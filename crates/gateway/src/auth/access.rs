//! An authenticated caller, and the agent that it may use.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use mcpool::internal::build::thread_safe;
use mcpool::internal::intercept::Identity;
use mcpool::{Agent, Failure, FailureKind};
use mcpool_policy::internal::SessionPolicy;
use mcpool_store::internal::now_ms;
use tokio_util::sync::CancellationToken;

use super::permits::PermitCounter;

/// The longest that a stream waits before it compares its token's expiry with the clock again.
const CLOCK_CHECK: Duration = Duration::from_secs(10);

/// The kind of credential that a caller presented.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CredentialKind {
    None,
    Admin,
    Key,
    Session,
    /// A JWT, or a token from a sign-in.
    Jwt,
}

/// An authenticated caller.
pub(crate) struct Principal {
    pub id: String,
    pub credential: CredentialKind,
    /// Counts its calls in flight, for `limits.calls_in_flight`.
    pub calls: Arc<PermitCounter>,
    /// Counts its calls that wait for answers, for `limits.parked_calls`.
    pub paused: Arc<PermitCounter>,
}

impl Principal {
    pub(super) fn new(id: impl Into<String>, credential: CredentialKind) -> Arc<Self> {
        Arc::new(Self { id: id.into(), credential, calls: Arc::default(), paused: Arc::default() })
    }

    /// Whether the caller presented no credential. Responses to such a caller are not secret.
    pub fn is_anonymous(&self) -> bool {
        self.credential == CredentialKind::None
    }
}

/// Cancels all work done for a stored agent, key, API session or person when that is revoked,
/// deleted or suspended.
#[derive(Default)]
pub(crate) struct RevocationScope {
    revoked: CancellationToken,
    /// For a key or session, its handle to the agent. Its own servers stop on revocation.
    session_agent: Option<Agent>,
}

impl RevocationScope {
    /// Creates a scope that is also revoked when `parent` is.
    pub(super) fn child_of(parent: Option<&RevocationScope>, session_agent: Agent) -> Arc<Self> {
        let revoked =
            parent.map_or_else(CancellationToken::new, |parent| parent.revoked.child_token());
        Arc::new(Self { revoked, session_agent: Some(session_agent) })
    }

    pub(super) fn is_revoked(&self) -> bool {
        self.revoked.is_cancelled()
    }

    pub(super) fn revoke(&self) {
        self.revoked.cancel();
        self.session_agent.as_ref().inspect(|session_agent| session_agent.end_session());
    }
}

/// Stops the servers again, as a request in flight at the revocation may have restarted them.
impl Drop for RevocationScope {
    fn drop(&mut self) {
        if self.revoked.is_cancelled() {
            self.revoke();
        }
    }
}

/// A principal, and the agent that it is using.
#[derive(Clone)]
pub(crate) struct Access {
    pub principal: Arc<Principal>,
    /// The agent, narrowed to the user and to the session. Without a session, the principal's id
    /// takes its place.
    pub agent: Agent,
    /// The rules of the session, if it was made through the admin API. An MCP client then works in
    /// that session instead of getting its own.
    pub stored_session: Option<Arc<SessionPolicy>>,
    /// `None` if nothing behind this access can be revoked.
    pub revocation: Option<Arc<RevocationScope>>,
    /// When the caller's JWT expires, in milliseconds since 1970. A key or a session that expires is
    /// revoked instead.
    pub jwt_expires_at: Option<i64>,
}

thread_safe!(Access: principal agent stored_session revocation jwt_expires_at);

impl Access {
    /// Uses the principal's id as the session id. For a session token that is the real id; keys and
    /// JWTs get one implicit session each.
    pub(super) fn new(principal: Arc<Principal>, agent: &Agent, user: Option<&str>) -> Self {
        let agent = agent.for_session(&*principal.id);
        let agent = user.map_or(agent.clone(), |user| agent.for_user(user));
        Self { principal, agent, stored_session: None, revocation: None, jwt_expires_at: None }
            .with_identity(None)
    }

    /// Attaches the caller's identity to the agent, for policy. Call it after changing the
    /// principal or the session.
    pub(super) fn with_identity(self, claims: Option<Bytes>) -> Self {
        let stored_session = self.stored_session.clone().map(|session| session as _);
        let Principal { id, credential, .. } = &*self.principal;
        let is_operator = matches!(credential, CredentialKind::None | CredentialKind::Admin);
        let identity = Identity { principal: id.clone(), is_operator, claims, stored_session };
        Self { agent: self.agent.with_identity(Arc::new(identity)), ..self }
    }

    pub fn has_stored_session(&self) -> bool {
        self.stored_session.is_some()
    }

    /// The claims of the caller's JWT, as JSON.
    pub fn claims(&self) -> Option<&Bytes> {
        self.agent.identity()?.claims.as_ref()
    }

    /// This access under the JWT of `other`, which is [the same](Self::is_same_as) caller.
    pub fn with_jwt_of(&self, other: &Self) -> Self {
        let access = Self { jwt_expires_at: other.jwt_expires_at, ..self.clone() };
        access.with_identity(other.claims().cloned())
    }

    /// Resolves when the caller's JWT expires, and never for another credential.
    pub fn jwt_expiry(&self) -> impl Future<Output = ()> + Send + use<> {
        let expires_at = self.jwt_expires_at;
        async move {
            let Some(expires_at) = expires_at else { return std::future::pending().await };
            // In steps, since a timer stands still while the machine sleeps.
            while let Ok(left @ 1..) = u64::try_from(expires_at.saturating_sub(now_ms())) {
                tokio::time::sleep(Duration::from_millis(left).min(CLOCK_CHECK)).await;
            }
        }
    }

    /// Whether both have the same principal, user, agent and revocation scope.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.principal.id == other.principal.id
            && self.agent.user() == other.agent.user()
            && self.agent.name() == other.agent.name()
            && self.revocation.as_ref().map(Arc::as_ptr)
                == other.revocation.as_ref().map(Arc::as_ptr)
    }

    pub fn is_revoked(&self) -> bool {
        self.revocation.as_ref().is_some_and(|revocation| revocation.revoked.is_cancelled())
    }

    /// Runs `work`, and drops it if the agent, key or session is revoked first.
    pub async fn until_revoked<F: Future + Unpin>(&self, work: F) -> Result<F::Output, Failure> {
        let Some(revocation) = &self.revocation else { return Ok(work.await) };
        revocation.revoked.run_until_cancelled(work).await.ok_or_else(|| {
            let message =
                "The request was cancelled, as its agent, session, key or sign-in has ended.";
            Failure::new(FailureKind::OutcomeUnknown, message)
        })
    }
}
