//! The accounts that a user has at an agent's servers, and the tools that offer to connect them.

use super::Agent;
use crate::catalog::Catalog;
use crate::config::{ServerConfig, ServerEntry, Share};
use crate::credentials::LoginError;
use crate::pool::view::View;
use crate::upstream::ListKind;

/// Whether each user logs in to this server for themselves.
fn takes_own_account(server: &ServerConfig) -> bool {
    matches!(server.share, Share::User | Share::Session) && server.credentials.auth.is_interactive()
}

fn connect_tool_name(view: &View, server: &ServerConfig) -> String {
    let prefix = Some(server.name_prefix()).filter(|prefix| !prefix.is_empty());
    view.presentation.naming.spell(prefix.unwrap_or(&server.name), "connect")
}

#[doc(hidden)]
impl Agent {
    /// The servers at which each user has an account of their own, each with whether that is a
    /// stored secret. Asking starts no server.
    pub fn account_servers(&self) -> Vec<(String, bool)> {
        let plan = self.registered.state.lock().plan.clone();
        let describe = |entry: &ServerEntry| match entry {
            ServerEntry::Valid(server) if takes_own_account(server) => Some((
                server.name.clone(),
                matches!(server.credentials.auth, crate::config::Auth::Secret(_)),
            )),
            _ => None,
        };
        plan.iter().flat_map(|plan| &plan.servers).filter_map(describe).collect()
    }

    /// Whether a login to `server` is stored for this handle.
    pub async fn is_logged_in(&self, server: &str) -> Result<bool, LoginError> {
        self.account(server)?.has_login().await
    }

    /// For each server of `catalog` that waits for this user's login, the name of the tool that
    /// offers to connect it, and the server's name.
    pub fn connect_tools(&self, catalog: &Catalog) -> Vec<(String, String)> {
        let Some(view) = self.user().and_then(|_| self.warm_view()) else { return Vec::new() };
        let waiting = view.servers.iter().enumerate().filter(|(at, handle)| {
            takes_own_account(&handle.config)
                && catalog.hidden_sources().binary_search(at).is_err()
                && handle.upstream.status(self.name(), &handle.config).needs_login
        });
        let named =
            waiting.map(|(_, it)| (connect_tool_name(&view, &it.config), it.config.name.clone()));
        named.filter(|(name, _)| catalog.find(ListKind::Tools, name).is_none()).collect()
    }

    /// The server that the tool of this name would connect, whether it is connected or not.
    pub fn server_to_connect(&self, tool: &str) -> Option<String> {
        let view = self.user().and_then(|_| self.warm_view())?;
        let mut servers = view.servers.iter().map(|handle| &handle.config);
        let server =
            servers.find(|it| takes_own_account(it) && connect_tool_name(&view, it) == tool)?;
        Some(server.name.clone())
    }
}
