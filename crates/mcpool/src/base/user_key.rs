//! Whose a call is, where several users share a connection.

use std::sync::Arc;

/// Tells one user's clients from another's. For clients without a user, the principal stands in.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum UserKey {
    Operator,
    User(Arc<str>),
    Principal(Arc<str>),
}
