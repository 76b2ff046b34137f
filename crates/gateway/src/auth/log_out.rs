//! Ends a suspended user's logins to servers.

use mcpool::Pool;
use mcpool::internal::text::printable;
use mcpool_store::Store;

/// Forgets the user's OAuth logins, and asks their issuers to revoke them. Stored secrets stay, since
/// an operator may have put them there. If anything fails, the next gateway to start tries again.
pub(super) async fn log_out_everywhere(pool: Pool, store: Store, user: String) {
    let mut is_complete = true;
    for agent in pool.agent_names().iter().filter_map(|name| pool.agent(name).ok()) {
        let agent = agent.for_user(&*user);
        for (server, _) in agent.account_servers().iter().filter(|(_, is_secret)| !is_secret) {
            let logged_out = async {
                Ok::<_, mcpool::LoginError>(
                    agent.is_logged_in(server).await? && agent.logout(server).await?,
                )
            };
            if let Err(error) = logged_out.await {
                tracing::warn!(
                    "cannot log {} out of {}: {error}",
                    printable(&user),
                    printable(server)
                );
                is_complete = false;
            }
        }
    }
    if is_complete {
        let _ = store.users().mark_logged_out(&user).await;
    }
}
