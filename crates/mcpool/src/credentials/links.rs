//! Logins that a host finishes through its own routes. They are kept in the store, so that each
//! request may reach another process.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::account::Owner;
use super::oauth::{Pending, Redirect};
use super::{Account, LoginError, digest, random_id};
use crate::config::Auth;
use crate::{Agent, Pool};

/// How long a one-time link works, at least. It is handed out again for as long.
pub const LINK_LIFE: Duration = Duration::from_secs(600);

/// Something kept for an account, which is void once the server's URL or client has changed.
#[derive(Serialize, Deserialize)]
struct Parked<T> {
    owner: Owner,
    key: String,
    value: T,
}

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

fn key_of(kind: &str, secret: &str) -> String {
    format!("/{}", digest(&json!([kind, secret])))
}

impl Account {
    fn parked<T>(&self, value: T) -> Parked<T> {
        Parked { owner: self.owner.clone(), key: self.key.clone(), value }
    }

    pub(super) async fn park(&self, pending: &Pending, life: Duration) -> Result<(), LoginError> {
        self.vault().save(&key_of("state", &pending.state), &self.parked(pending), Some(life)).await
    }
}

impl Pool {
    /// Finishes a login that was started with a
    /// [`redirect_uri`](crate::LoginOptions::redirect_uri), from the address that the browser came
    /// back to. Check first that it is the browser which started it.
    pub async fn finish_login(&self, address: &str) -> Result<(), LoginError> {
        let redirect = Redirect::parse(address);
        let key = key_of("state", redirect.get("state").unwrap_or_default());
        let parked: Parked<Pending> = self.vault().take(&key).await?.ok_or(LoginError::Expired)?;
        let (_, account) = self.unpark(&parked)?;
        Box::pin(account.finish_in_browser(&parked.value, &redirect)).await
    }

    /// What the link with this ticket is for.
    #[doc(hidden)]
    pub async fn link(&self, ticket: &str) -> Result<Link, LoginError> {
        let parked: Option<Parked<()>> = self.vault().load(&key_of("link", ticket)).await?;
        let (agent, account) = self.unpark(&parked.ok_or(LoginError::Expired)?)?;
        let takes_secret = matches!(account.config.credentials.auth, Auth::Secret(_));
        let Owner { server, user, .. } = account.owner.clone();
        Ok(Link { agent, server, user, takes_secret })
    }

    /// Uses a link up. It fails for all but the first who try.
    #[doc(hidden)]
    pub async fn spend_link(&self, ticket: &str) -> Result<(), LoginError> {
        self.vault().delete(&key_of("link", ticket)).await?.then_some(()).ok_or(LoginError::Expired)
    }

    fn unpark<T>(&self, parked: &Parked<T>) -> Result<(Agent, Arc<Account>), LoginError> {
        let mut agent = self.agent(&parked.owner.agent)?;
        if let Some(user) = &parked.owner.user {
            agent = agent.for_user(&**user);
        }
        let account = agent.account(&parked.owner.server)?;
        if account.key == parked.key { Ok((agent, account)) } else { Err(LoginError::Expired) }
    }
}

#[doc(hidden)]
impl Agent {
    /// Whether this handle's user has a login of their own to make at `server`.
    pub fn logs_in_alone(&self, server: &str) -> Result<bool, LoginError> {
        self.account(server).map(|account| account.takes_login() && account.owner.user.is_some())
    }

    /// The secret part of a one-time link, with which its holder logs in for this handle.
    pub async fn link_ticket(&self, server: &str) -> Result<String, LoginError> {
        let account = self.account(server)?;
        if !account.takes_login() {
            return Err(LoginError::Settings(format!(
                "the server {server:?} takes no login by a person"
            )));
        }
        // A model that keeps calling must not fill the store with links.
        let (vault, latest) = (account.vault(), account.beside("link"));
        if let Some(ticket) = vault.load::<String>(&latest).await?
            && vault.load::<Parked<()>>(&key_of("link", &ticket)).await?.is_some()
        {
            return Ok(ticket);
        }
        let ticket = random_id()?;
        vault.save(&key_of("link", &ticket), &account.parked(()), Some(LINK_LIFE * 2)).await?;
        vault.save(&latest, &ticket, Some(LINK_LIFE)).await?;
        Ok(ticket)
    }
}
