//! A caller, and what it was let into.

use std::sync::Arc;

use bytes::Bytes;
use mcpool::internal::Identity;
use mcpool::{Agent, Failure, FailureKind};
use mcpool_policy::internal::SessionPolicy;
use tokio_util::sync::CancellationToken;

use super::permits::PermitCounter;

/// What a caller showed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CredentialKind {
    None,
    Admin,
    Key,
    Session,
    Jwt,
}

/// An authenticated caller.
pub(crate) struct Principal {
    pub id: String,
    pub credential: CredentialKind,
    pub calls: Arc<PermitCounter>,
    pub paused: Arc<PermitCounter>,
}

impl Principal {
    pub(super) fn new(id: impl Into<String>, credential: CredentialKind) -> Arc<Self> {
        Arc::new(Self { id: id.into(), credential, calls: Arc::default(), paused: Arc::default() })
    }

    /// Whether it showed no credential, so that what it is shown is no secret.
    pub fn is_anonymous(&self) -> bool {
        self.credential == CredentialKind::None
    }
}

/// The life of a stored agent, key or session. Whatever is done in its name ends with it.
#[derive(Default)]
pub(crate) struct RevocationScope {
    revoked: CancellationToken,
    /// The handle of a key or session, whose own servers go when it ends.
    session_agent: Option<Agent>,
}

impl RevocationScope {
    /// A life that also ends with `outer`.
    pub(super) fn child_of(parent: Option<&RevocationScope>, session_agent: Agent) -> Arc<Self> {
        let revoked =
            parent.map_or_else(CancellationToken::new, |parent| parent.revoked.child_token());
        Arc::new(Self { revoked, session_agent: Some(session_agent) })
    }

    pub(super) fn revoke(&self) {
        self.revoked.cancel();
        self.session_agent.as_ref().inspect(|session_agent| session_agent.end_session());
    }
}

/// A request that was on its way at the end may have started the servers again.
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
    /// Narrowed to the user, and to the session or else the principal.
    pub agent: Agent,
    /// Set if that session was made through the API, so that no client's own stands in for it.
    pub stored_session: Option<Arc<SessionPolicy>>,
    pub revocation: Option<Arc<RevocationScope>>,
}

impl Access {
    /// The principal's id is also that of the session, which it is or stands in for.
    pub(super) fn new(principal: Arc<Principal>, agent: &Agent, user: Option<&str>) -> Self {
        let agent = agent.for_session(&*principal.id);
        let agent = user.map_or(agent.clone(), |user| agent.for_user(user));
        Self { principal, agent, stored_session: None, revocation: None }.with_identity(None)
    }

    /// Tells policy who is calling, after a change of the principal or the session.
    pub(super) fn with_identity(self, claims: Option<Bytes>) -> Self {
        let stored_session = self.stored_session.clone().map(|session| session as _);
        let identity = Identity { principal: self.principal.id.clone(), claims, stored_session };
        Self { agent: self.agent.with_identity(Arc::new(identity)), ..self }
    }

    pub fn has_stored_session(&self) -> bool {
        self.stored_session.is_some()
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        self.principal.id == other.principal.id
            && self.agent.name() == other.agent.name()
            && self.revocation.as_ref().map(Arc::as_ptr)
                == other.revocation.as_ref().map(Arc::as_ptr)
    }

    pub fn is_revoked(&self) -> bool {
        self.revocation.as_ref().is_some_and(|revocation| revocation.revoked.is_cancelled())
    }

    /// Runs `work`, and drops it if the agent, key or session ends first.
    pub async fn until_revoked<F: Future + Unpin>(&self, work: F) -> Result<F::Output, Failure> {
        let Some(revocation) = &self.revocation else { return Ok(work.await) };
        revocation.revoked.run_until_cancelled(work).await.ok_or_else(|| {
            let message = "The request was cancelled, as its agent, session or key has ended.";
            Failure::new(FailureKind::OutcomeUnknown, message)
        })
    }
}
