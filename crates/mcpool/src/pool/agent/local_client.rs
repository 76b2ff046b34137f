//! An agent's handle for a client on this machine: its directory, its environment and its roots.

use mcpool_wire::json;

use super::Agent;
use crate::base::error::{Error, Failure};
use crate::base::redact::{printable, shorten};
use crate::caller::Client;
use crate::config::ServerEntry;
use crate::pool::client_env::{ClientEnv, LocalClient};
use crate::pool::plan::AgentPlan;
use crate::pool::registry::Scope;
use crate::upstream::{PendingLists, ROOTS_SETTLE, RootsUse};

#[doc(hidden)]
impl Agent {
    /// The same agent for a local client. Its servers are kept until
    /// [`release_client`](Self::release_client).
    pub async fn for_client(&self, mut client: LocalClient) -> Result<Self, Error> {
        let plan = self.registered.state.lock().plan.clone().ok_or_else(|| self.removed_error())?;
        if let Some(wanted) = &client.server {
            client.server = Some(find_server(&plan, wanted, &client)?);
        }
        let mut own_logins = Vec::new();
        for name in &plan.same_as_top_level {
            // If the store cannot say, the agent must not get another's login.
            if let Ok(account) = self.account(name)
                && account.has_login().await.unwrap_or(true)
            {
                own_logins.push(name.clone());
            }
        }
        let client_env = Some(ClientEnv::new(client, own_logins));
        Ok(Self { scope: Scope { client_env, ..self.scope.clone() }, ..self.clone() })
    }

    /// One message for each of the client's servers whose variables cannot be expanded in its
    /// environment. Asking starts no server.
    pub fn client_errors(&self) -> Vec<String> {
        let plan = self.registered.state.lock().plan.clone();
        let (Some(plan), Some(client)) = (plan, &self.scope.client_env) else { return Vec::new() };
        let errors = plan.servers_for(Some(client)).filter_map(|server| {
            Some(format!("server `{}`: {}", server.name, client.expand(server).err()?))
        });
        errors.collect()
    }

    /// Stops the servers that no other client uses, once their calls have ended.
    pub fn release_client(&self) {
        let is_here =
            |scope: &Scope| scope.client_env.is_some() && scope.client_env == self.scope.client_env;
        let left: Vec<_> =
            self.registered.state.lock().views.extract_if(|scope, _| is_here(scope)).collect();
        left.iter().for_each(|(_, view)| view.retire());
    }

    /// Whether this handle is for a local client.
    pub fn has_local_client(&self) -> bool {
        self.scope.client_env.is_some()
    }

    /// Records the name and the capabilities in a local client's first request.
    pub fn introduce<'a>(&self, client: &Client, info: impl FnOnce() -> Option<&'a [u8]>) {
        let Some(client_env) = &self.scope.client_env else { return };
        client_env.name().get_or_init(|| {
            if client.declares(&["roots"]) {
                client_env.roots().declare(client.era);
            }
            let name = info().and_then(|info| json::get_text(info, "name"));
            shorten(&printable(name.as_deref().unwrap_or("unnamed")), 64)
        });
    }

    /// Whether the local client should be asked for its roots, because a server wants them.
    pub fn needs_roots(&self) -> bool {
        self.scope.client_env.as_ref().is_some_and(|client| client.roots().is_unconfirmed())
            && self.warm_view().is_some_and(|view| {
                let mut shared = view.servers.iter().filter_map(|it| it.upstream.shared_roots());
                shared.any(|roots| roots.usage() == RootsUse::Asks)
            })
    }

    /// Moves the local client off the servers that have turned out to keep other clients' roots.
    pub fn leave_others_roots(&self) {
        let Some((client, view)) = self.scope.client_env.as_ref().zip(self.warm_view()) else {
            return;
        };
        let mut shared = view.servers.iter().filter_map(|it| it.upstream.shared_roots());
        if shared.any(|roots| roots.excludes(client.roots())) {
            self.registered.reopen_views_of(&self.pool.registry, client);
        }
    }

    /// Resolves when [`needs_roots`](Self::needs_roots) may have become true between requests.
    pub async fn roots_wanted(&self) {
        match &self.scope.client_env {
            Some(client) => client.roots().wanted().await,
            None => std::future::pending().await,
        }
    }

    /// Records that the local client's roots have changed.
    pub fn roots_changed(&self) {
        self.scope.client_env.as_ref().inspect(|client| client.roots().mark_changed());
    }

    /// Records the local client's answer to `roots/list`, or that it gave none. The client leaves
    /// the servers that others have given other roots, and the rest are told of the change.
    pub async fn set_roots(&self, answer: Option<&[u8]>) {
        let Some(client) = self.scope.client_env.as_ref().filter(|it| it.roots().name(answer))
        else {
            return;
        };
        self.registered.reopen_views_of(&self.pool.registry, client);
        let servers = self.warm_view().map(|view| view.servers.clone()).unwrap_or_default();
        let mut has_told = false;
        for upstream in servers.iter().map(|handle| &handle.upstream) {
            if upstream.shared_roots().is_some_and(|it| it.is_outdated_for(client.roots())) {
                upstream.roots_changed();
                has_told = true;
            }
        }
        if has_told {
            tokio::time::sleep(ROOTS_SETTLE).await;
        }
    }

    /// Why the one server that the local client wants has nothing to list, if it has failed. The
    /// client would have shown that failure if it had started the server itself.
    pub fn single_server_failure(&self) -> Option<Failure> {
        let name = self.scope.client_env.as_ref()?.server()?;
        let view = self.warm_view()?;
        let Some(handle) = view.servers.first() else {
            let entry = view.plan.servers.iter().find(|entry| entry.name() == name)?;
            return view.config_error_of(entry).map(|_| super::lookup::not_running(&view, entry));
        };
        let upstream = &handle.upstream;
        let is_down = upstream.listing().is_none()
            && upstream.pending_lists() == PendingLists::None
            && upstream.status(self.name(), &handle.config).error.is_some();
        is_down.then(|| upstream.unavailable(name))
    }
}

/// The name in the config of the server that a client asks for. A project's server may also be asked
/// for by its `prefix`, since several projects may each have one called `db`.
fn find_server(plan: &AgentPlan, wanted: &str, client: &LocalClient) -> Result<String, Error> {
    let valid = || {
        plan.servers.iter().filter_map(|entry| match entry {
            ServerEntry::Valid(server) => Some(server),
            ServerEntry::Invalid { .. } => None,
        })
    };
    let here = || valid().filter(|server| server.serves_directory(&client.directory));
    let found = here().find(|server| server.name == wanted).or_else(|| {
        here().find(|server| server.project.is_some() && server.name_prefix() == wanted)
    });
    if let Some(server) = found {
        return Ok(server.name.clone());
    }
    match plan.servers.iter().find(|entry| entry.name() == wanted) {
        None => Err(Error::UnknownServer(wanted.to_owned())),
        Some(ServerEntry::Invalid { reason, .. }) => {
            Err(Error::InvalidRequest(format!("the server {wanted:?} cannot start: {reason}")))
        }
        Some(ServerEntry::Valid(server)) => Err(Error::InvalidRequest(format!(
            "the server {wanted:?} belongs to the project {:?}; run it there, or change its `project`",
            server.project.as_deref().unwrap_or_default()
        ))),
    }
}
