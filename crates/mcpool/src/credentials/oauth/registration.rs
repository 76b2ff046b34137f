//! Who mcpool is to an authorization server: a configured client, a metadata document, or a
//! dynamic registration.

use http::{Request, header};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::device::DEVICE_GRANT;
use super::{Client, Discovered};
use crate::config::ClientAuth;
use crate::credentials::{Account, LoginError, digest, now_ms};

const METHODS: &str = "token_endpoint_auth_methods_supported";

/// How the person's consent comes back.
#[derive(Clone, Copy)]
pub(in crate::credentials) enum Purpose<'a> {
    Loopback,
    Hosted(&'a str),
    Device,
}

/// A dynamic registration. It is stored only while the last login with it has worked: a server
/// that has forgotten a client says so to the browser, never to mcpool.
#[derive(Clone, Serialize, Deserialize)]
pub(in crate::credentials) struct Registration {
    client: Client,
    pub redirect_uri: String,
    scopes: Vec<String>,
    expires_at: Option<u64>,
}

impl Account {
    /// The client that the config names, if it does.
    pub(super) async fn configured_client(
        &self,
        found: &Discovered,
    ) -> Result<Option<Client>, LoginError> {
        let (oauth, _) = self.oauth()?;
        let Some(id) = &oauth.client_id else {
            let is_taken = found.field("client_id_metadata_document_supported") == true;
            let Some(url) = oauth.client_metadata_url.clone().filter(|_| is_taken) else {
                return Ok(None);
            };
            if !url::Url::parse(&url).is_ok_and(|url| url.scheme() == "https" && url.path() != "/")
            {
                let reason = "`oauth.client_metadata_url` must be an https URL with a path";
                return Err(LoginError::Settings(reason.to_owned()));
            }
            return Ok(Some(Client {
                id: url,
                secret: None,
                method: ClientAuth::None,
                registration: None,
            }));
        };
        let known = self.load().await.ok().flatten().and_then(|grant| grant.issuer);
        if let Some(known) = known.filter(|known| known.name != found.name())
            && oauth.issuer.is_none()
            && oauth.token_url.is_none()
        {
            return Err(LoginError::Settings(format!(
                "the server now names the authorization server {}, but `oauth.client_id` belongs to {}; if the move is expected, log out first",
                self.quote(found.name(), &[]),
                self.quote(known.name, &[]),
            )));
        }
        let takes_only_basic = found.lists(METHODS, "client_secret_post") == Some(false);
        let method = oauth.method.unwrap_or(match (&oauth.private_key, &oauth.client_secret) {
            (Some(_), _) => ClientAuth::PrivateKeyJwt,
            (None, Some(_)) if takes_only_basic => ClientAuth::ClientSecretBasic,
            (None, Some(_)) => ClientAuth::ClientSecretPost,
            (None, None) => ClientAuth::None,
        });
        Ok(Some(Client { id: id.clone(), secret: None, method, registration: None }))
    }

    fn registration_key(&self, found: &Discovered, purpose: Purpose<'_>) -> String {
        let purpose = match purpose {
            Purpose::Loopback => "loopback",
            Purpose::Device => "device",
            Purpose::Hosted(uri) => uri,
        };
        let parts =
            json!(["client", found.name(), found.registration_url(), found.resource, purpose]);
        format!("{}/{}", self.owner.agent, digest(&parts))
    }

    /// The registration that worked last time.
    pub(in crate::credentials) async fn take_registration(
        &self,
        found: &Discovered,
        purpose: Purpose<'_>,
    ) -> Option<Registration> {
        self.login_store().take(&self.registration_key(found, purpose)).await.ok().flatten()
    }

    pub(super) async fn keep_registration(&self, registration: Option<&Registration>) {
        if let Some(registration) = registration
            && let Some(key) = &registration.client.registration
            && let Err(error) = self.login_store().save(key, registration, None).await
        {
            tracing::warn!(
                server = self.owner.server,
                "the next login will register again: {error}"
            );
        }
    }

    /// The client for a login, with its registration if that is dynamic.
    pub(super) async fn client(
        &self,
        found: &Discovered,
        purpose: Purpose<'_>,
        redirect_uri: &str,
        known: Option<Registration>,
    ) -> Result<(Client, Option<Registration>), LoginError> {
        if let Some(client) = self.configured_client(found).await? {
            return Ok((client, None));
        }
        let fits = |known: &Registration| {
            known.redirect_uri == redirect_uri
                && found.scopes.iter().all(|scope| known.scopes.contains(scope))
                && known.expires_at.is_none_or(|at| now_ms() < at)
        };
        let registration = match known.filter(fits) {
            Some(known) => known,
            None => self.register(found, purpose, redirect_uri).await?,
        };
        Ok((registration.client.clone(), Some(registration)))
    }

    async fn register(
        &self,
        found: &Discovered,
        purpose: Purpose<'_>,
        redirect_uri: &str,
    ) -> Result<Registration, LoginError> {
        const MEND: &str = "register a client there yourself, and set `oauth.client_id`";
        let (oauth, _) = self.oauth()?;
        let url = found.registration_url().ok_or_else(|| {
            LoginError::Settings(format!("the authorization server registers no clients; {MEND}"))
        })?;
        let preferred = [
            ("none", ClientAuth::None),
            ("client_secret_basic", ClientAuth::ClientSecretBasic),
            ("client_secret_post", ClientAuth::ClientSecretPost),
        ];
        let listed =
            preferred.into_iter().find(|(name, _)| found.lists(METHODS, name) == Some(true));
        let method = oauth.method.or(listed.map(|(_, method)| method)).unwrap_or(ClientAuth::None);
        let is_native =
            url::Url::parse(redirect_uri).ok().is_none_or(|uri| crate::net::is_loopback(&uri));
        let (first_grant, responses, redirects) = match purpose {
            Purpose::Device => (DEVICE_GRANT, json!([]), json!([])),
            _ => ("authorization_code", json!(["code"]), json!([redirect_uri])),
        };
        let refreshes = found.lists("grant_types_supported", "refresh_token") != Some(false);
        let mut request = json!({
            "client_name": oauth.client_name,
            "application_type": if is_native { "native" } else { "web" },
            "redirect_uris": redirects,
            "response_types": responses,
            "grant_types": if refreshes { json!([first_grant, "refresh_token"]) } else { json!([first_grant]) },
            "token_endpoint_auth_method": method,
        });
        if !found.scopes.is_empty() {
            request["scope"] = found.scopes.join(" ").into();
        }
        let head = Request::post(self.endpoint(url)?.as_str())
            .header(header::CONTENT_TYPE, "application/json");
        let answer =
            self.post(found.named_from, head, request.to_string(), &[]).await.map_err(|error| {
                match error {
                    LoginError::Refused { .. } | LoginError::Protocol(_) => LoginError::Protocol(
                        format!("registering a client failed: {error}; {MEND}"),
                    ),
                    other => other,
                }
            })?;
        let id = answer["client_id"].as_str().ok_or_else(|| {
            LoginError::Protocol(format!("registering a client gave no `client_id`; {MEND}"))
        })?;
        let secret = answer["client_secret"].as_str().filter(|secret| !secret.is_empty());
        let granted = ClientAuth::deserialize(&answer["token_endpoint_auth_method"]).ok();
        let method = match (secret, granted, method) {
            (None, ..) => ClientAuth::None,
            (Some(_), Some(granted), _) => granted,
            (Some(_), None, ClientAuth::None) => ClientAuth::ClientSecretPost,
            (Some(_), None, asked) => asked,
        };
        let expires_at = answer["client_secret_expires_at"].as_u64().filter(|at| *at > 0);
        Ok(Registration {
            client: Client {
                id: id.to_owned(),
                secret: secret.map(Into::into),
                method,
                registration: Some(self.registration_key(found, purpose)),
            },
            redirect_uri: redirect_uri.to_owned(),
            scopes: found.scopes.clone(),
            expires_at: expires_at.map(|at| at.saturating_mul(1000)),
        })
    }
}
