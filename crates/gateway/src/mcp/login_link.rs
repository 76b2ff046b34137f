//! Telling a user where to connect their own account.

use mcpool::{Agent, Failure, FailureKind};

use crate::Shared;

/// Adds a link to a failure that this user can mend by logging in. It goes to the caller alone.
pub(super) async fn with_link(shared: &Shared, agent: &Agent, failure: Failure) -> Failure {
    let (Some(server), Some(base)) = (failure.server(), own_url(shared)) else { return failure };
    if agent.has_per_user_login(server) != Ok(true) {
        return failure;
    }
    let Ok(ticket) = agent.link_ticket(server).await else { return failure };
    let message = format!(
        "The server {server:?} needs the user to connect their account, so the call did not run. \
         Ask them to open {base}/login/{ticket} and call again when they have."
    );
    Failure::new(FailureKind::NeedsLogin, message)
}

/// Where users reach the gateway, if that can be known without a request. One that is open to the
/// network has a second listener, and needs `auth.public_url`.
fn own_url(shared: &Shared) -> Option<String> {
    shared.auth.settings.load().public_url.clone().or_else(|| match &shared.listening.lock()[..] {
        [only] if !only.contains("//0.0.0.0:") && !only.contains("//[::]:") => Some(only.clone()),
        _ => None,
    })
}
