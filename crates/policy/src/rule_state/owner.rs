//! Whose labels and counters a call reads and changes.

use mcpool::internal::intercept::CallerContext;
use mcpool_store::Store;

use crate::caller::{has_stored_session, looks_like_cluster_session_id, principal_id};

/// A rule's `scope`: whose labels and counters the rule changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum StateScope {
    Session,
    Principal,
    User,
    Agent,
}

impl StateScope {
    pub(super) const WIDEST_FIRST: [Self; 4] =
        [Self::Agent, Self::User, Self::Principal, Self::Session];

    pub fn name(self) -> &'static str {
        ["session", "principal", "user", "agent"][self as usize]
    }
}

/// A set of scopes.
#[derive(Clone, Copy)]
pub(crate) struct StateScopes(u8);

impl StateScopes {
    pub(super) fn contains(self, scope: StateScope) -> bool {
        self.0 & (1 << scope as u8) != 0
    }
}

impl FromIterator<StateScope> for StateScopes {
    fn from_iter<I: IntoIterator<Item = StateScope>>(scopes: I) -> Self {
        Self(scopes.into_iter().fold(0, |all, scope| all | (1 << scope as u8)))
    }
}

/// The owner of a set of labels and counters.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum StateOwner {
    /// A session that was made through the API.
    Session(String),
    /// A principal, under `scope: principal` and for its calls outside any session.
    Principal(String),
    /// A legacy MCP session, a stdio connection or a session of the library. Its labels and
    /// counters are kept only in memory, unless any node of a cluster may serve it.
    Connection(String),
    /// A user, under `scope: user`.
    User(String),
    /// All of the agent's callers together, under `scope: agent`.
    Agent,
}

impl StateOwner {
    /// The owner of this caller's state in its session.
    pub(crate) fn of(context: &CallerContext) -> Self {
        let is_stored = has_stored_session(context);
        match context.session.as_deref() {
            Some(session) if is_stored => Self::Session(session.to_owned()),
            Some(session) if session != principal_id(context) => {
                Self::Connection(session.to_owned())
            }
            _ => Self::Principal(principal_id(context).to_owned()),
        }
    }

    /// The owner of this caller's state in `scope`. The principal stands in for a missing user.
    pub(super) fn in_scope(scope: StateScope, context: &CallerContext) -> Self {
        let principal = principal_id(context);
        match (scope, context.user.as_deref()) {
            (StateScope::Agent, _) => Self::Agent,
            (StateScope::User, Some(user)) => Self::User(user.to_owned()),
            (StateScope::Session, _) => Self::of(context),
            // A session token is a principal of its own, whose state must end with the session.
            _ if context.session.as_deref() == Some(principal) => Self::of(context),
            _ => Self::Principal(principal.to_owned()),
        }
    }

    /// The key of the owner's state in the store, or `None` if the state is kept only in memory.
    pub(super) fn store_key(&self, store: &Store) -> Option<String> {
        match self {
            Self::Session(id) => Some(format!("session/{id}")),
            Self::Principal(id) => Some(format!("principal/{id}")),
            Self::Connection(id) if store.is_shared() && looks_like_cluster_session_id(id) => {
                Some(format!("connection/{id}"))
            }
            Self::Connection(_) => None,
            Self::User(name) => Some(format!("user/{name}")),
            Self::Agent => Some("agent".to_owned()),
        }
    }
}
