//! From an agent's handle to its account with one server: logins, logouts and links.

use std::sync::Arc;

use super::{Agent, Pool};
use crate::base::error::Error;
use crate::config::ServerEntry;
use crate::credentials::{Account, AccountOwner, Login, LoginError, LoginOptions, LoginStore};

/// What a one-time link is for.
#[derive(Debug)]
#[non_exhaustive]
pub struct Link {
    /// The agent, for the user.
    pub agent: Agent,
    /// The server.
    pub server: String,
    /// The user, unless all share the login.
    pub user: Option<String>,
    /// Whether it takes a secret, rather than a visit to the authorization server.
    pub takes_secret: bool,
}

impl Pool {
    /// Finishes a login that was started with a [`redirect_uri`](LoginOptions::redirect_uri), from
    /// the address that the browser came back to. Check first that it is the browser which started
    /// it.
    pub async fn finish_login(&self, address: &str) -> Result<(), LoginError> {
        self.login_store().finish_login(address, |owner| self.account_of(owner)).await
    }

    /// What the link with this ticket is for.
    #[doc(hidden)]
    pub async fn link(&self, ticket: &str) -> Result<Link, LoginError> {
        let account = self.login_store().link(ticket, |owner| self.account_of(owner)).await?;
        let AccountOwner { server, user, .. } = account.owner().clone();
        let (agent, takes_secret) = (self.agent_of(account.owner())?, account.takes_secret());
        Ok(Link { agent, server, user, takes_secret })
    }

    /// Uses a link up. It fails for all but the first who try.
    #[doc(hidden)]
    pub async fn consume_link(&self, ticket: &str) -> Result<(), LoginError> {
        self.login_store().consume_link(ticket).await
    }

    fn agent_of(&self, owner: &AccountOwner) -> Result<Agent, Error> {
        let agent = self.agent(&owner.agent)?;
        Ok(owner.user.as_deref().map_or(agent.clone(), |user| agent.for_user(user)))
    }

    fn account_of(&self, owner: &AccountOwner) -> Result<Arc<Account>, LoginError> {
        self.agent_of(owner)?.account(&owner.server)
    }

    pub(crate) fn login_store(&self) -> &LoginStore {
        &self.0.registry.login_store
    }
}

impl Agent {
    /// Starts a login to a server: this user's own if the server has `share: user`.
    /// Nothing else ever starts one, and mcpool itself opens no browser.
    pub async fn login(&self, server: &str) -> Result<Login, LoginError> {
        self.login_with(server, LoginOptions::default()).await
    }

    /// As [`login`](Self::login), in another way.
    pub async fn login_with(
        &self,
        server: &str,
        options: LoginOptions,
    ) -> Result<Login, LoginError> {
        Box::pin(Login::begin(self.account(server)?, options)).await
    }

    /// Stores the secret of a server with `auth: secret`, which is all that its login does.
    pub async fn store_secret(&self, server: &str, secret: &str) -> Result<(), LoginError> {
        self.account(server)?.store_secret(secret).await
    }

    /// Forgets the login to a server, and asks its issuer to revoke it. Says whether there was one.
    pub async fn logout(&self, server: &str) -> Result<bool, LoginError> {
        self.account(server)?.log_out().await
    }

    /// Whether this handle's user has a login of their own to make at `server`.
    #[doc(hidden)]
    pub fn has_per_user_login(&self, server: &str) -> Result<bool, LoginError> {
        Ok(self.account(server)?.has_per_user_login())
    }

    /// The secret part of a one-time link, with which its holder logs in for this handle.
    #[doc(hidden)]
    pub async fn link_ticket(&self, server: &str) -> Result<String, LoginError> {
        self.account(server)?.link_ticket().await
    }

    /// It starts no server.
    pub(crate) fn account(&self, server: &str) -> Result<Arc<Account>, LoginError> {
        let plan = self.core.state.lock().plan.clone();
        let plan = plan.ok_or_else(|| Error::UnknownAgent(self.name().to_owned()))?;
        let resolved = match plan.servers.iter().find(|entry| entry.name() == server) {
            None => return Err(Error::UnknownServer(server.to_owned()).into()),
            Some(ServerEntry::Invalid { reason, .. }) => Err(reason.clone()),
            Some(ServerEntry::Valid(config)) => config.resolve().map_err(|error| error.to_string()),
        };
        let user = self.scope.user.as_deref();
        let config = resolved.map_err(LoginError::Settings)?.identifying(self.name(), user);
        Ok(self.shared.registry.account(Arc::new(config), self.name(), user))
    }
}
