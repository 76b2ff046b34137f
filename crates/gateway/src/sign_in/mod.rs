//! Signing people in. To MCP clients the gateway is an OAuth 2.1 authorization server, and to the
//! organisation's OpenID provider it is one registered client.
//!
//! `clients` says who a client is, and `authorization` takes a browser from the client's request,
//! through consent and the `provider`, back to the client. `grants` then gives the client its
//! tokens. The provider's own tokens never leave the gateway; `exchange` trades them for servers'.

mod authorization;
mod clients;
mod error;
mod exchange;
mod grants;
mod provider;
mod redirect;

use std::sync::Arc;

use mcpool_policy::Audit;
use mcpool_store::Store;
use parking_lot::Mutex;

pub(crate) use self::authorization::{AuthorizationRequest, Flow, Outcome, Params, Purpose};
use self::clients::Clients;
pub(crate) use self::clients::{ClientKind, register};
pub(crate) use self::error::SignInError;
pub(crate) use self::exchange::Exchanger;
use self::provider::Provider;
use crate::auth::Authenticator;

/// Where the provider sends a browser back to.
pub(crate) const CALLBACK_PATH: &str = "/oauth/signed-in";

/// What the steps of a sign-in share.
pub(crate) struct SignInService {
    auth: Arc<Authenticator>,
    store: Store,
    audit: Audit,
    clients: Clients,
    /// The provider of the settings that were last in force.
    provider: Mutex<Option<Arc<Provider>>>,
}

impl SignInService {
    pub fn new(auth: Arc<Authenticator>, store: Store, audit: Audit) -> Self {
        Self { auth, store, audit, clients: Clients::new(), provider: Mutex::default() }
    }

    /// The provider that `auth.login` names now.
    fn provider(&self) -> Result<Arc<Provider>, SignInError> {
        let settings = self.auth.settings().login.clone().ok_or(SignInError::Off)?;
        let mut provider = self.provider.lock();
        provider.take_if(|known| known.settings != settings);
        Ok(provider.get_or_insert_with(|| Arc::new(Provider::new(settings))).clone())
    }
}
