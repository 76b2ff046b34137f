//! The pool's part in logins that finish elsewhere: browser redirects and one-time links.

use std::sync::{Arc, Weak};

use super::{Agent, Pool};
use crate::base::error::Error;
use crate::credentials::{Account, AccountOwner, LoginError, LoginStore, TokenExchanger};

/// What a one-time login link is for.
#[derive(Debug)]
#[non_exhaustive]
pub struct LoginLinkTarget {
    /// A handle on the agent, for the user who logs in.
    pub agent: Agent,
    /// The name of the server to log in to.
    pub server: String,
    /// The user, unless all share the login.
    pub user: Option<String>,
    /// Whether the user enters a secret, rather than visiting an authorization server.
    pub takes_secret: bool,
}

impl Pool {
    /// Finishes a login that was started with a
    /// [`redirect_uri`](crate::LoginOptions::redirect_uri), from the address that the browser came
    /// back to. The caller must first check that this browser started the login.
    pub async fn finish_login(&self, address: &str) -> Result<(), LoginError> {
        self.login_store().finish_login(address, |owner| self.account_of(owner)).await
    }

    /// What the link with this ticket is for.
    #[doc(hidden)]
    pub async fn link(&self, ticket: &str) -> Result<LoginLinkTarget, LoginError> {
        let account = self.login_store().link(ticket, |owner| self.account_of(owner)).await?;
        let AccountOwner { server, user, .. } = account.owner().clone();
        let (agent, takes_secret) = (self.agent_of(account.owner())?, account.takes_secret());
        Ok(LoginLinkTarget { agent, server, user, takes_secret })
    }

    /// Marks a link as used. Only the first attempt succeeds.
    #[doc(hidden)]
    pub async fn consume_link(&self, ticket: &str) -> Result<(), LoginError> {
        self.login_store().consume_link(ticket).await
    }

    /// Names who gets the tokens of the servers with `auth: token_exchange`.
    #[doc(hidden)]
    pub fn exchange_tokens_with(&self, exchanger: Weak<dyn TokenExchanger>) {
        self.login_store().set_exchanger(exchanger);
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
