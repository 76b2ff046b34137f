//! OAuth 2.1, as MCP uses it.
//!
//! rmcp finds and checks the metadata, chooses scopes and builds the authorization request; only
//! `discovery` knows of it. The token endpoint is spoken to here, since a renewal must work from
//! what was stored, without asking the MCP server where to send the refresh token.

mod assertion;
mod browser;
mod device;
mod discovery;
mod registration;
mod token;

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use url::Url;

pub(super) use self::browser::{Pending, Redirect};
pub(super) use self::device::DeviceCode;
pub(super) use self::discovery::{Challenge, Discovered};
pub(super) use self::registration::Purpose;
use super::account::Grant;
use super::{Account, LoginError};
use crate::config::{Auth, ClientAuth, OAuth, OAuthFlow, RemoteEndpoint, ServerEndpoint};
use crate::net::{AddressClass, HttpClient, TlsSettings, is_loopback};

const REQUEST_TIME: Duration = Duration::from_secs(30);
const REPLY_BYTES: usize = 1024 * 1024;

/// An authorization server, and who mcpool is to it.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Issuer {
    /// Its `issuer`, or else its token endpoint.
    name: String,
    token_url: String,
    revocation_url: Option<String>,
    /// The MCP server, spelled as its metadata spells it.
    resource: String,
    /// Where the MCP server was when it named this issuer.
    named_from: Option<AddressClass>,
    client: Client,
}

#[derive(Clone, Serialize, Deserialize)]
struct Client {
    id: String,
    /// Only a dynamic registration's. A configured secret is read from the config each time.
    secret: Option<String>,
    method: ClientAuth,
    /// The key under which a dynamic registration is kept.
    registration: Option<String>,
}

impl Account {
    pub(super) fn oauth(&self) -> Result<(&OAuth, &RemoteEndpoint), LoginError> {
        match (&self.config.credentials.auth, &self.config.endpoint) {
            (Auth::OAuth(oauth), ServerEndpoint::Remote(remote)) => Ok((oauth, remote)),
            _ => Err(LoginError::Settings(format!(
                "the server {:?} takes no login; give it `auth: oauth` or `auth: secret`",
                self.owner.server
            ))),
        }
    }

    /// The server's URL, without the parts that may hold a secret.
    fn server_url(&self) -> Result<Url, LoginError> {
        let mut url = Url::parse(&self.oauth()?.1.url)
            .map_err(|error| LoginError::Settings(format!("`url` is not a URL: {error}")))?;
        let _ = (url.set_username(""), url.set_password(None));
        url.set_query(None);
        url.set_fragment(None);
        Ok(url)
    }

    fn http(&self, named_from: Option<AddressClass>) -> Result<HttpClient, LoginError> {
        let named_from = named_from.filter(|_| !self.config.credentials.allow_private_addresses);
        let origin = self.server_url()?.origin();
        let tls = TlsSettings::of(&self.config, self.oauth()?.1).also_public();
        let guard = named_from.map(|zone| (zone, origin));
        Ok(HttpClient::on(self.io.network.clone(), tls, guard, REQUEST_TIME, REPLY_BYTES))
    }

    /// An endpoint that metadata names. It is in the clear only if the MCP server is.
    fn endpoint(&self, text: &str) -> Result<Url, LoginError> {
        let server = self.server_url()?;
        let may_be_plain =
            |url| server.scheme() == "http" || (is_loopback(url) && is_loopback(&server));
        match Url::parse(text) {
            Ok(url)
                if url.scheme() == "https" || (url.scheme() == "http" && may_be_plain(&url)) =>
            {
                Ok(url)
            }
            _ => Err(LoginError::Protocol(format!(
                "the authorization server's endpoint {} is not an https URL",
                self.quote(text, &[])
            ))),
        }
    }

    /// A grant to follow `stale`, unless none can be had without a person. Of all the tasks and
    /// processes that ask at once, one goes to the authorization server.
    pub(super) async fn renew(
        self: &Arc<Self>,
        stale: Option<Grant>,
    ) -> Result<Option<Grant>, LoginError> {
        let is_machine =
            self.oauth().is_ok_and(|(oauth, _)| oauth.flow == OAuthFlow::ClientCredentials);
        if !is_machine && stale.as_ref().is_none_or(|grant| grant.refresh_token.is_none()) {
            return Ok(stale);
        }
        let serial = stale.as_ref().map(|grant| grant.serial.clone());
        if let Some((_, error)) =
            self.dead.lock().as_ref().filter(|dead| Some(&dead.0) == serial.as_ref())
        {
            return Err(error.clone());
        }
        // Discovery may be slow, so it does not hold the lock.
        let machine = match is_machine {
            true => Some(self.machine(stale.as_ref()).await?),
            false => None,
        };
        let account = self.clone();
        self.to_the_end(async move {
            let renewal = async {
                let stored = account.load().await?;
                if stored.as_ref().map(|grant| &grant.serial) != serial.as_ref() {
                    return Ok(stored);
                }
                let grant = match (machine, &stored) {
                    (Some((issuer, scopes)), _) => account.machine_token(issuer, scopes).await?,
                    (None, Some(old)) => account.refresh(old).await?,
                    (None, None) => return Ok(None),
                };
                account.save_renewed(serial.as_deref(), &grant).await;
                Ok(Some(grant))
            };
            account.login_store().locked(&account.key, renewal).await
        })
        .await
    }

    async fn refresh(&self, old: &Grant) -> Result<Grant, LoginError> {
        let (Some(issuer), Some(token)) = (&old.issuer, &old.refresh_token) else {
            return Ok(old.clone());
        };
        let form = [("grant_type", "refresh_token"), ("refresh_token", token)];
        let renewed = self.token(issuer, &form, &old.scopes, Some(old)).await;
        if let Err(error @ LoginError::Refused { code, .. }) = &renewed
            && matches!(&**code, "invalid_grant" | "invalid_client")
        {
            *self.dead.lock() = Some((old.serial.clone(), error.clone()));
        }
        renewed
    }

    /// Whom to ask for a token by the client's own credentials, and for which scopes.
    async fn machine(&self, stale: Option<&Grant>) -> Result<(Issuer, Vec<String>), LoginError> {
        if let Some(Grant { issuer: Some(issuer), scopes, .. }) = stale {
            let wanted = self.wanted_scopes().await?;
            let scopes = super::account::union(scopes.iter().chain(&wanted).map(String::as_str));
            return Ok((issuer.clone(), scopes));
        }
        let mut found = self.discover().await?;
        found.scopes.retain(|scope| scope != "offline_access");
        let client = self.configured_client(&found).await?.ok_or_else(|| {
            LoginError::Settings("client credentials need `oauth.client_id`".to_owned())
        })?;
        Ok((found.issuer(client), found.scopes))
    }

    async fn machine_token(
        &self,
        issuer: Issuer,
        scopes: Vec<String>,
    ) -> Result<Grant, LoginError> {
        let form = [("grant_type", "client_credentials"), ("scope", &scopes.join(" "))];
        // Every token is the same client's, so none is a new login.
        Ok(Grant { login: String::new(), ..self.token(&issuer, &form, &scopes, None).await? })
    }

    /// Asks the issuer to forget a grant that mcpool has forgotten.
    pub(super) async fn revoke(&self, grant: &Grant) {
        let Some(issuer @ Issuer { revocation_url: Some(url), .. }) = &grant.issuer else { return };
        let token = grant.refresh_token.as_ref().unwrap_or(&grant.token);
        if let Err(error) = self.post_form(issuer, url, &[("token", token)]).await {
            tracing::warn!(server = self.owner.server, "the token was not revoked: {error}");
        }
    }
}
