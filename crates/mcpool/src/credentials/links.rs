//! Logins that a host finishes through its own routes. They are kept in the store, so that each
//! request may reach another process.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::account::AccountOwner;
use super::oauth::{Pending, Redirect};
use super::{Account, LoginError, LoginStore, digest, random_id};
use crate::config::Auth;

/// How long a one-time link works, at least. It is handed out again for as long.
pub const LINK_TTL: Duration = Duration::from_secs(600);

/// Something kept for an account, which is void once the server's URL or client has changed.
#[derive(Serialize, Deserialize)]
struct Parked<T> {
    owner: AccountOwner,
    key: String,
    value: T,
}

impl<T> Parked<T> {
    fn account(&self, find: impl FnOnce(&AccountOwner) -> Found) -> Found {
        let account = find(&self.owner)?;
        if account.key == self.key { Ok(account) } else { Err(LoginError::Expired) }
    }
}

/// The account that an owner has now.
type Found = Result<Arc<Account>, LoginError>;

fn key_of(kind: &str, secret: &str) -> String {
    format!("/{}", digest(&json!([kind, secret])))
}

impl Account {
    fn parked<T>(&self, value: T) -> Parked<T> {
        Parked { owner: self.owner.clone(), key: self.key.clone(), value }
    }

    pub(super) async fn park(&self, pending: &Pending, life: Duration) -> Result<(), LoginError> {
        self.login_store()
            .save(&key_of("state", &pending.state), &self.parked(pending), Some(life))
            .await
    }

    pub(crate) fn owner(&self) -> &AccountOwner {
        &self.owner
    }

    /// Whether a user has a login of their own to make.
    pub(crate) fn has_per_user_login(&self) -> bool {
        self.takes_login() && self.owner.user.is_some()
    }

    pub(crate) fn takes_secret(&self) -> bool {
        matches!(self.config.credentials.auth, Auth::Secret(_))
    }

    /// The secret part of a one-time link.
    pub(crate) async fn link_ticket(&self) -> Result<String, LoginError> {
        if !self.takes_login() {
            let server = &self.owner.server;
            return Err(LoginError::Settings(format!(
                "the server {server:?} takes no login by a person"
            )));
        }
        // A model that keeps calling must not fill the store with links.
        let (login_store, latest) = (self.login_store(), self.beside("link"));
        if let Some(ticket) = login_store.load::<String>(&latest).await?
            && login_store.load::<Parked<()>>(&key_of("link", &ticket)).await?.is_some()
        {
            return Ok(ticket);
        }
        let ticket = random_id()?;
        login_store.save(&key_of("link", &ticket), &self.parked(()), Some(LINK_TTL * 2)).await?;
        login_store.save(&latest, &ticket, Some(LINK_TTL)).await?;
        Ok(ticket)
    }
}

impl LoginStore {
    /// Finishes the login that the browser came back to `address` from.
    pub(crate) async fn finish_login(
        &self,
        address: &str,
        find: impl FnOnce(&AccountOwner) -> Found,
    ) -> Result<(), LoginError> {
        let redirect = Redirect::parse(address);
        let key = key_of("state", redirect.get("state").unwrap_or_default());
        let parked: Parked<Pending> = self.take(&key).await?.ok_or(LoginError::Expired)?;
        Box::pin(parked.account(find)?.finish_in_browser(&parked.value, &redirect)).await
    }

    /// The account that the link with this ticket is for.
    pub(crate) async fn link(
        &self,
        ticket: &str,
        find: impl FnOnce(&AccountOwner) -> Found,
    ) -> Found {
        let parked: Option<Parked<()>> = self.load(&key_of("link", ticket)).await?;
        parked.ok_or(LoginError::Expired)?.account(find)
    }

    pub(crate) async fn consume_link(&self, ticket: &str) -> Result<(), LoginError> {
        self.delete(&key_of("link", ticket)).await?.then_some(()).ok_or(LoginError::Expired)
    }
}
