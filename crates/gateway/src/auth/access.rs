//! A caller, and what it was let into.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use mcpool::internal::Identity;
use mcpool::{Agent, Failure, FailureKind};
use mcpool_policy::internal::SessionPolicy;
use tokio_util::sync::CancellationToken;

/// What a caller showed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Credential {
    None,
    Admin,
    Key,
    Session,
    Jwt,
}

/// An authenticated caller.
pub(crate) struct Principal {
    pub id: String,
    pub credential: Credential,
    pub calls: Arc<Count>,
    pub parked: Arc<Count>,
}

impl Principal {
    pub(super) fn new(id: impl Into<String>, credential: Credential) -> Arc<Self> {
        Arc::new(Self { id: id.into(), credential, calls: Arc::default(), parked: Arc::default() })
    }

    /// Whether it showed no credential, so that what it is shown is no secret.
    pub fn is_anonymous(&self) -> bool {
        self.credential == Credential::None
    }
}

/// The life of a stored agent, key or session. Whatever is done in its name ends with it.
#[derive(Default)]
pub(crate) struct Life {
    ended: CancellationToken,
    /// The handle of a key or session, whose own servers go when it ends.
    scope: Option<Agent>,
}

impl Life {
    /// A life that also ends with `outer`.
    pub(super) fn within(outer: Option<&Life>, scope: Agent) -> Arc<Self> {
        let ended = outer.map_or_else(CancellationToken::new, |outer| outer.ended.child_token());
        Arc::new(Self { ended, scope: Some(scope) })
    }

    pub(super) fn end(&self) {
        self.ended.cancel();
        self.scope.as_ref().inspect(|scope| scope.end_session());
    }
}

/// A request that was on its way at the end may have started the servers again.
impl Drop for Life {
    fn drop(&mut self) {
        if self.ended.is_cancelled() {
            self.end();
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
    pub life: Option<Arc<Life>>,
}

impl Access {
    /// The principal's id is also that of the session, which it is or stands in for.
    pub(super) fn new(principal: Arc<Principal>, agent: &Agent, user: Option<&str>) -> Self {
        let agent = agent.for_session(&*principal.id);
        let agent = user.map_or(agent.clone(), |user| agent.for_user(user));
        Self { principal, agent, stored_session: None, life: None }.identified(None)
    }

    /// Tells policy who is calling, after a change of the principal or the session.
    pub(super) fn identified(self, claims: Option<Bytes>) -> Self {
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
            && self.life.as_ref().map(Arc::as_ptr) == other.life.as_ref().map(Arc::as_ptr)
    }

    pub fn has_ended(&self) -> bool {
        self.life.as_ref().is_some_and(|life| life.ended.is_cancelled())
    }

    /// Runs `work`, and drops it if the agent, key or session ends first.
    pub async fn while_alive<F: Future + Unpin>(&self, work: F) -> Result<F::Output, Failure> {
        let Some(life) = &self.life else { return Ok(work.await) };
        life.ended.run_until_cancelled(work).await.ok_or_else(|| {
            let message = "The request was cancelled, as its agent, session or key has ended.";
            Failure::new(FailureKind::OutcomeUnknown, message)
        })
    }
}

/// How many of something are in use.
#[derive(Default)]
pub(crate) struct Count(AtomicUsize);

/// One of a [`Count`], given back on drop.
pub(crate) struct Counted(Arc<Count>);

impl Count {
    pub fn take(self: &Arc<Self>, limit: usize) -> Option<Counted> {
        let (before, counted) = (self.0.fetch_add(1, Ordering::Relaxed), Counted(self.clone()));
        (before < limit).then_some(counted)
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.0.fetch_sub(1, Ordering::Relaxed);
    }
}
