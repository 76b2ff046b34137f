//! The caller's principal and session, as rules and audit records name them.

use mcpool::internal::intercept::CallerContext;

/// Starts the id of a legacy MCP session that only one node can serve.
const LOCAL_SESSION_PREFIX: &str = "conn_";

/// The id of the caller's principal. A caller without a credential is `local`.
pub(crate) fn principal_id(context: &CallerContext) -> &str {
    context.identity.as_ref().map_or("local", |identity| &identity.principal)
}

/// Whether the caller's session was made through the API, and so is in the store.
pub(crate) fn has_stored_session(context: &CallerContext) -> bool {
    context.identity.as_ref().is_some_and(|identity| identity.stored_session.is_some())
}

/// Whether `id` has the shape of a cluster session's id: exactly 32 hex digits.
///
/// Policy is not told which sessions any node may serve, so it goes by the shape that the gateway
/// gives their ids. The id of a session that stays on one node has [`LOCAL_SESSION_PREFIX`] too.
pub(crate) fn looks_like_cluster_session_id(id: &str) -> bool {
    is_random_id(id)
}

/// The id of the caller's legacy MCP session or stdio connection, if that stands in for a session.
pub(crate) fn mcp_session_id(context: &CallerContext) -> Option<&str> {
    let session = context.session.as_deref().filter(|_| !has_stored_session(context))?;
    is_random_id(session.trim_start_matches(LOCAL_SESSION_PREFIX)).then_some(session)
}

fn is_random_id(id: &str) -> bool {
    // With no early exit, since a branch on each random digit is mispredicted.
    id.len() == 32 && id.bytes().fold(true, |all, it| all & it.is_ascii_hexdigit())
}

/// The session id that rules, webhooks and audit records see.
///
/// The id of a legacy MCP session is a bearer secret, so only 12 characters of it are shown. `None`
/// for the implicit session of a key or a JWT, whose id is the principal's.
pub(crate) fn displayed_session_id(context: &CallerContext) -> Option<&str> {
    let session = context.session.as_deref()?;
    let is_stored = has_stored_session(context);
    let random = session.trim_start_matches(LOCAL_SESSION_PREFIX);
    let is_secret = !is_stored && is_random_id(random);
    let is_explicit = is_stored || session != principal_id(context);
    is_explicit.then(|| if is_secret { &random[..12] } else { session })
}
