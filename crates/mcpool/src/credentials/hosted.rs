//! Logins that a host application serves on its own routes: one-time links, and redirects from
//! the authorization server. Both are stored, so that each request may reach another process.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::oauth::{OAuthContext, PendingAuthorization, RedirectParams};
use super::{Account, AccountOwner, LoginError, LoginStore, digest, random_id};

/// The least time for which a one-time link works after it is handed out. The same link is handed
/// out again for this long, so a link is stored for twice as long.
pub const LINK_TTL: Duration = Duration::from_secs(600);

/// The result of looking up an owner's account in the current config.
type AccountLookup = Result<Arc<Account>, LoginError>;

/// A stored value with the account that it belongs to. The field names are part of the stored
/// format.
#[derive(Serialize, Deserialize)]
struct AccountBound<T> {
    owner: AccountOwner,
    /// The account's store key, which changes with the server's URL or client.
    key: String,
    value: T,
}

impl<T> AccountBound<T> {
    fn new(account: &Account, value: T) -> Self {
        Self { owner: account.owner().clone(), key: account.key().to_owned(), value }
    }

    /// The owner's account. The value has expired if the account's key has changed since.
    fn account(&self, find: impl FnOnce(&AccountOwner) -> AccountLookup) -> AccountLookup {
        let account = find(&self.owner)?;
        if account.key() == self.key { Ok(account) } else { Err(LoginError::Expired) }
    }
}

/// The store key for a ticket or a `state`. It is a digest, so that the store holds neither.
fn store_key(kind: &str, secret: &str) -> String {
    format!("/{}", digest(&json!([kind, secret])))
}

/// Stores a login that [`LoginStore::finish_login`] is to finish.
pub(super) async fn save_pending(
    account: &Account,
    pending: &PendingAuthorization,
    ttl: Duration,
) -> Result<(), LoginError> {
    let (key, value) = (store_key("state", &pending.state), AccountBound::new(account, pending));
    account.login_store().save(&key, &value, Some(ttl)).await
}

impl Account {
    /// The ticket of a one-time login link for this account: the secret part of the link's URL.
    pub(crate) async fn link_ticket(&self) -> Result<String, LoginError> {
        if !self.is_interactive() {
            let server = &self.owner().server;
            return Err(LoginError::Settings(format!(
                "the server {server:?} takes no login by a person"
            )));
        }
        // The latest link is reused, so that a model that keeps calling cannot fill the store.
        let (store, latest) = (self.login_store(), self.subkey("link"));
        if let Some(ticket) = store.load::<String>(&latest).await?
            && store.load::<AccountBound<()>>(&store_key("link", &ticket)).await?.is_some()
        {
            return Ok(ticket);
        }
        let (ticket, link) = (random_id()?, AccountBound::new(self, ()));
        store.save(&store_key("link", &ticket), &link, Some(LINK_TTL * 2)).await?;
        store.save(&latest, &ticket, Some(LINK_TTL)).await?;
        Ok(ticket)
    }
}

impl LoginStore {
    /// Finishes a stored login, given the `address` that the browser came back to.
    pub(crate) async fn finish_login(
        &self,
        address: &str,
        find: impl FnOnce(&AccountOwner) -> AccountLookup,
    ) -> Result<(), LoginError> {
        let redirect = RedirectParams::parse(address);
        let key = store_key("state", redirect.get("state").unwrap_or_default());
        let pending: AccountBound<PendingAuthorization> =
            self.take(&key).await?.ok_or(LoginError::Expired)?;
        let account = pending.account(find)?;
        Box::pin(pending.value.finish(OAuthContext::new(&account)?, &redirect)).await
    }

    /// The account that the link with this ticket is for.
    pub(crate) async fn link(
        &self,
        ticket: &str,
        find: impl FnOnce(&AccountOwner) -> AccountLookup,
    ) -> AccountLookup {
        let link: Option<AccountBound<()>> = self.load(&store_key("link", ticket)).await?;
        link.ok_or(LoginError::Expired)?.account(find)
    }

    /// Uses a link up. Of those who try at once, only one succeeds.
    pub(crate) async fn consume_link(&self, ticket: &str) -> Result<(), LoginError> {
        self.delete(&store_key("link", ticket)).await?.then_some(()).ok_or(LoginError::Expired)
    }
}
