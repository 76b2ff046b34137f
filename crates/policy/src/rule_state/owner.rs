//! Whose labels and counters a call reads and changes.

use mcpool::internal::intercept::CallerContext;
use mcpool_store::Store;

use crate::caller::{has_stored_session, looks_like_cluster_session_id, principal_id};

/// The owner of a set of labels and counters.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum StateOwner {
    /// A session that was made through the API.
    Session(String),
    /// A principal, for its calls outside any session.
    Principal(String),
    /// A legacy MCP session, a stdio connection or a session of the library. Its labels and
    /// counters are kept only in memory, unless any node of a cluster may serve it.
    Connection(String),
}

impl StateOwner {
    /// The owner of the state that this caller's calls use.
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

    /// The key of the owner's state in the store, or `None` if the state is kept only in memory.
    pub(super) fn store_key(&self, store: &Store) -> Option<String> {
        match self {
            Self::Session(id) => Some(format!("session/{id}")),
            Self::Principal(id) => Some(format!("principal/{id}")),
            Self::Connection(id) if store.is_shared() && looks_like_cluster_session_id(id) => {
                Some(format!("connection/{id}"))
            }
            Self::Connection(_) => None,
        }
    }
}
