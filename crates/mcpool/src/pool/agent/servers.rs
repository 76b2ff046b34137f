//! Managing an agent's servers: adding, removing, reconnecting, probing and logging in.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::future::join_all;

use super::Agent;
use crate::base::error::Error;
use crate::catalog::Tool;
use crate::config::{AgentSpec, ServerConfig, ServerEntry};
use crate::credentials::{Account, Login, LoginError, LoginOptions};
use crate::pool::{EndpointHint, Pool};

impl Agent {
    /// Adds a server, in place of any of the same name. For an agent of the config, this lasts
    /// until the next [`reload`](Pool::reload).
    pub fn add_server(&self, server: ServerConfig) -> Result<(), Error> {
        self.edit(|spec| Ok(spec.with_server(server)))
    }

    /// Removes a server, which stops once its calls have ended, unless another agent shares it.
    pub fn remove_server(&self, name: &str) -> Result<(), Error> {
        self.edit(|spec| {
            let own = spec.servers.iter().map(|entry| entry.name());
            match own.chain(spec.borrowed.iter().map(String::as_str)).any(|known| known == name) {
                true => Ok(spec.without_server(name)),
                false => Err(Error::UnknownServer(name.to_owned())),
            }
        })
    }

    /// Applies `change` to the agent's spec, whether that came from the config or from `put_agent`.
    fn edit(
        &self,
        change: impl FnOnce(AgentSpec) -> Result<AgentSpec, Error>,
    ) -> Result<(), Error> {
        let pool = Pool(self.pool.clone());
        let _changing = self.pool.changing.lock();
        let (name, config) = (self.name(), pool.config());
        let (exists, runtime_spec) = {
            let state = self.registered.state.lock();
            (state.plan.is_some(), state.runtime_spec.clone())
        };
        match (runtime_spec, config.agent(name)) {
            (Some(spec), _) if exists => pool.plan_agent(name, Some(change(spec)?), &config),
            (None, Some(spec)) if exists => {
                let spec = config.with_defaults(change(spec.clone())?);
                pool.apply((*config).clone().with_agent(name, spec).into());
            }
            _ => return Err(Error::UnknownAgent(name.to_owned())),
        }
        Ok(())
    }

    /// Wakes a parked server or reconnects a running one, for every user and session. Its calls in
    /// flight finish on the old connection. The files that variables name are read again, on the
    /// calling thread.
    pub fn reconnect(&self, server: &str) -> Result<(), Error> {
        let (plan, was_cold) = {
            let state = self.registered.state.lock();
            (state.plan.clone().ok_or_else(|| self.removed_error())?, state.views.is_empty())
        };
        if !plan.servers.iter().any(|entry| entry.name() == server) {
            return Err(Error::UnknownServer(server.to_owned()));
        }
        if was_cold {
            self.warm()?;
        }
        let upstreams = || {
            let views: Vec<_> = self.registered.state.lock().views.values().cloned().collect();
            let servers = views.iter().filter_map(|view| {
                view.servers.get(view.position_of(server).inspect(|at| view.start(*at))?)
            });
            servers.map(|handle| (handle.key, handle.upstream.clone())).collect::<HashMap<_, _>>()
        };
        let before = upstreams();
        // Variables are read again, since a new secret is a common reason to reconnect.
        self.registered.reopen_views(&self.pool.registry);
        let after = upstreams();
        if after.is_empty() {
            return self.route_to(server, "").map(drop);
        }
        for (key, upstream) in after {
            if before.contains_key(&key) { upstream.reconnect() } else { upstream.wake() }
        }
        Ok(())
    }

    /// Stops every copy of a server once its calls have ended. The next call starts it again.
    #[doc(hidden)]
    pub fn stop_server(&self, server: &str) -> Result<(), Error> {
        let state = self.registered.state.lock();
        let plan = state.plan.as_ref().ok_or_else(|| self.removed_error())?;
        if !plan.servers.iter().any(|entry| entry.name() == server) {
            return Err(Error::UnknownServer(server.to_owned()));
        }
        let views: Vec<_> = state.views.values().cloned().collect();
        drop(state);
        let copies = views.iter().filter_map(|view| view.servers.get(view.position_of(server)?));
        copies.for_each(|handle| handle.upstream.sleep());
        Ok(())
    }

    /// [Probes](Pool::probe) all enabled servers at once, and gives each name with its outcome.
    pub async fn probe(&self) -> Vec<(String, Result<Vec<Tool>, Error>)> {
        let plan = self.registered.state.lock().plan.clone();
        let is_enabled =
            |entry: &&ServerEntry| !matches!(entry, ServerEntry::Valid(it) if !it.enabled);
        let entries: Vec<_> =
            plan.iter().flat_map(|plan| &plan.servers).filter(is_enabled).cloned().collect();
        let pool = &Pool(self.pool.clone());
        join_all(entries.into_iter().map(|entry| async move {
            let outcome = match &entry {
                ServerEntry::Valid(server) => {
                    pool.probe_as(self.name(), self.scope.clone(), (**server).clone()).await
                }
                ServerEntry::Invalid { reason, .. } => Err(Error::InvalidRequest(reason.clone())),
            };
            (entry.name().to_owned(), outcome)
        }))
        .await
    }

    /// Looks for a remote server on the other transport, and at the usual paths of its own origin.
    #[doc(hidden)]
    pub async fn find_endpoint(&self, server: &str) -> Option<EndpointHint> {
        let plan = self.registered.state.lock().plan.clone()?;
        let ServerEntry::Valid(config) = plan.servers.iter().find(|it| it.name() == server)? else {
            return None;
        };
        Pool(self.pool.clone()).find_endpoint(config).await
    }

    /// Starts a login to a server: this user's own login if the server has `share: user`. Nothing
    /// else ever starts a login, and mcpool itself opens no browser.
    pub async fn login(&self, server: &str) -> Result<Login, LoginError> {
        self.login_with(server, LoginOptions::default()).await
    }

    /// Like [`login`](Self::login), with options such as the device flow.
    pub async fn login_with(
        &self,
        server: &str,
        options: LoginOptions,
    ) -> Result<Login, LoginError> {
        Login::begin(self.account(server)?, options).await
    }

    /// Stores the secret of a server with `auth: secret`, which is all that its login does.
    pub async fn store_secret(&self, server: &str, secret: &str) -> Result<(), LoginError> {
        self.account(server)?.store_secret(secret).await
    }

    /// Forgets the login to a server, and asks its issuer to revoke the tokens. Returns whether
    /// there was a login.
    pub async fn logout(&self, server: &str) -> Result<bool, LoginError> {
        self.account(server)?.log_out().await
    }

    /// Whether this handle's user logs in to `server` with an account of their own.
    #[doc(hidden)]
    pub fn has_per_user_login(&self, server: &str) -> Result<bool, LoginError> {
        Ok(self.account(server)?.has_per_user_login())
    }

    /// The secret part of a one-time link. Whoever opens the link logs in to `server` for this
    /// handle's user.
    #[doc(hidden)]
    pub async fn link_ticket(&self, server: &str) -> Result<String, LoginError> {
        self.account(server)?.link_ticket().await
    }

    /// The account that this handle has at `server`. Asking starts no server.
    pub(crate) fn account(&self, server: &str) -> Result<Arc<Account>, LoginError> {
        let plan = self.registered.state.lock().plan.clone();
        let plan = plan.ok_or_else(|| Error::UnknownAgent(self.name().to_owned()))?;
        let resolved = match plan.servers.iter().find(|entry| entry.name() == server) {
            None => return Err(Error::UnknownServer(server.to_owned()).into()),
            Some(ServerEntry::Invalid { reason, .. }) => Err(reason.clone()),
            Some(ServerEntry::Valid(config)) => config.resolve().map_err(|error| error.to_string()),
        };
        let user = self.scope.user.as_deref();
        let config = resolved.map_err(LoginError::Settings)?.identifying(self.name(), user);
        Ok(self.pool.registry.account(Arc::new(config), self.name(), user))
    }
}
