//! The periodic work of a gateway that serves HTTP. One Tokio task runs all of it.

use std::sync::Arc;
use std::time::Duration;

use mcpool_policy::Audit;
use mcpool_store::Store;
use tokio::time::{Instant, sleep};

use crate::auth::Authenticator;
use crate::auth::tokens::expiry_after;
use crate::cluster::{RENEWALS_PER_IDLE_LIMIT, conversation_of, conversation_ttl};
use crate::mcp::McpService;

/// The longest wait before a failed renewal of conversations is tried again.
const RETRY_DELAY: Duration = Duration::from_secs(5);
const SUMMARY_INTERVAL: Duration = Duration::from_secs(5);
const PRUNE_INTERVAL: Duration = Duration::from_secs(900);

/// Starts the background tasks. They run until shutdown, or until nothing else holds `mcp`, which
/// means that the gateway, its listeners and its embedded routers are all gone.
pub(crate) fn spawn(auth: Arc<Authenticator>, mcp: Arc<McpService>, audit: Audit, store: Store) {
    tokio::spawn(async move {
        tokio::select! {
            () = mcp.draining.cancelled() => {}
            () = auth.follower.run(|| Arc::strong_count(&mcp) > 1) => {}
            () = mcp.sessions.sweep(mcp.limits.session_idle) => {}
            () = mcp.telemetry.record_history() => {}
            () = renew_conversations(&mcp) => {}
            () = audit.push_to_sinks() => {}
            () = summarize_refusals(&auth) => {}
            () = prune(&store) => {}
        }
        auth.refusals.summarize();
    });
}

/// Records how many refusals were too many for records of their own. Never returns.
async fn summarize_refusals(auth: &Authenticator) {
    loop {
        sleep(SUMMARY_INTERVAL).await;
        auth.refusals.summarize();
    }
}

/// Deletes the sign-ins and the quota periods that have ended. Never returns.
async fn prune(store: &Store) {
    loop {
        sleep(PRUNE_INTERVAL).await;
        if store.exists() {
            let _ = (store.sign_ins().prune().await, store.quotas().prune().await);
        }
    }
}

/// In a cluster, renews in the store the conversations that this node serves, so that they expire
/// only when no node serves them. Also ends the sessions that another node ended. Never returns.
async fn renew_conversations(mcp: &McpService) {
    let period = mcp.limits.session_idle / RENEWALS_PER_IDLE_LIMIT;
    let (mut renewed_at, mut wait) = (Instant::now(), period);
    loop {
        sleep(wait).await;
        let (Some(cluster), began) = (mcp.cluster.get(), Instant::now()) else { continue };
        let mut used = cluster.owners.take_used();
        mcp.sessions.for_each(|session| {
            if session.idle_since().is_none_or(|since| since >= renewed_at) {
                used.extend([session.conversation(), conversation_of(&session.access)]);
            }
        });
        let expires_at = expiry_after(conversation_ttl(&mcp.limits));
        match cluster.store.conversations().renew(used, expires_at).await {
            Ok(ended) => {
                mcp.sessions.end_where(|session| ended.contains(&session.conversation()));
                let _ = cluster.store.conversations().prune().await;
                (renewed_at, wait) = (began, period.saturating_sub(began.elapsed()));
            }
            Err(_) => wait = period.min(RETRY_DELAY),
        }
    }
}
