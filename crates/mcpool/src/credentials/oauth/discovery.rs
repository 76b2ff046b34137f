//! Finding a server's authorization server, through rmcp.

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderValue, header};
use parking_lot::Mutex;
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, AuthorizationMetadata, InMemoryStateStore, OAuthClientConfig,
    OAuthHttpClient, OAuthHttpClientFuture, OAuthHttpRequest, StateStore, WWWAuthenticateParams,
};
use serde_json::Value;
use url::Url;

use super::{Client, Issuer};
use crate::credentials::account::union;
use crate::credentials::{Account, LoginError};
use crate::net::{AddressClass, Cause, HttpClient, HttpError, knock};

/// What a `WWW-Authenticate` header says.
#[derive(Default)]
pub(in crate::credentials) struct Challenge {
    pub scope: Option<String>,
    pub lacks_scope: bool,
    pub names_metadata: bool,
}

impl Challenge {
    pub fn parse(header: &str) -> Self {
        let Ok(anywhere) = Url::parse("http://localhost") else { return Self::default() };
        let params = WWWAuthenticateParams::parse(header, &anywhere);
        Self {
            lacks_scope: params.is_insufficient_scope(),
            names_metadata: header.contains("resource_metadata"),
            scope: params.scope.filter(|scope| !scope.trim().is_empty()),
        }
    }
}

/// Sends rmcp's requests over mcpool's connections, with their proxies and their guard.
struct Carrier {
    http: HttpClient,
    user_agent: Option<HeaderValue>,
    /// rmcp's errors do not keep the kind.
    failure: Mutex<Option<HttpError>>,
}

impl OAuthHttpClient for Carrier {
    fn execute(&self, asked: OAuthHttpRequest) -> OAuthHttpClientFuture<'_> {
        Box::pin(async move {
            let mut request = asked.request.map(Bytes::from);
            request
                .headers_mut()
                .extend(self.user_agent.clone().map(|it| (header::USER_AGENT, it)));
            let response = self.http.send(request).await;
            Ok(response
                .inspect_err(|error| *self.failure.lock() = Some(error.clone()))?
                .map(Vec::from))
        })
    }
}

pub(in crate::credentials) struct Discovered {
    manager: AuthorizationManager,
    metadata: AuthorizationMetadata,
    pub(super) resource: String,
    pub(super) named_from: Option<AddressClass>,
    /// The scopes to ask for.
    pub(super) scopes: Vec<String>,
}

/// A request for a person's consent, and what has to be kept to finish it.
pub(super) struct Authorization {
    pub url: Url,
    pub state: String,
    pub verifier: String,
}

impl Account {
    pub(in crate::credentials) async fn discover(&self) -> Result<Discovered, LoginError> {
        let (oauth, remote) = self.oauth()?;
        let (challenge, zone) =
            knock(&self.io.network, &self.config, remote).await.map_err(|cause| match cause {
                Cause::Misconfigured(reason) => LoginError::Settings(self.quote(reason, &[])),
                _ => LoginError::Unreachable(
                    self.quote(format!("the server is unreachable: {cause}"), &[]),
                ),
            })?;
        let carrier = Arc::new(Carrier {
            http: self.http(Some(zone))?,
            user_agent: oauth.user_agent.as_ref().and_then(|agent| agent.try_into().ok()),
            failure: Mutex::default(),
        });
        let failed = |error| match (&error, carrier.failure.lock().take()) {
            (AuthError::DiscoveryRequestFailed { .. }, Some(failure)) => failure.into(),
            _ => self.untrusted(error),
        };
        let manager =
            AuthorizationManager::new_with_oauth_http_client(self.server_url()?, carrier.clone());
        let mut manager = manager.await.map_err(failed)?;
        let mut metadata = AuthorizationMetadata::default();
        if let Some(token_url) = &oauth.token_url {
            (metadata.token_endpoint, metadata.issuer) = (token_url.clone(), oauth.issuer.clone());
        } else {
            if let Some(issuer) = &oauth.issuer {
                manager.set_expected_issuer(issuer).map_err(failed)?;
            }
            let resolved = manager.resolve_metadata_from_challenge(challenge.as_deref()).await;
            metadata = resolved.map_err(failed)?.metadata;
        }
        if let Some(url) = &oauth.authorization_url {
            metadata.authorization_endpoint = url.clone();
        }
        self.endpoint(&metadata.token_endpoint)?;

        manager.set_metadata(metadata.clone());
        let asked = challenge.as_deref().and_then(|header| Challenge::parse(header).scope);
        let (chosen, wanted) =
            (manager.select_initial_scopes(&[]).await, self.wanted_scopes().await?);
        let first = oauth.scope.clone().or(asked).unwrap_or_else(|| chosen.join(" "));
        let mut scopes = union([&first].into_iter().chain(&wanted).map(String::as_str));
        // Asked for alone, it would take the place of the server's default scopes.
        let offline = "offline_access".to_owned();
        if metadata.scopes_supported.iter().flatten().any(|scope| *scope == offline)
            && !scopes.is_empty()
            && !scopes.contains(&offline)
        {
            scopes.push(offline);
        }
        let resource = match &oauth.resource {
            Some(resource) => resource.clone(),
            None => published_resource(&mut manager, &metadata).await.map_err(failed)?,
        };
        // What the operator wrote needs no guard.
        let named_from = Some(zone).filter(|_| oauth.token_url.is_none());
        Ok(Discovered { manager, metadata, resource, named_from, scopes })
    }

    fn untrusted(&self, error: AuthError) -> LoginError {
        let source = std::error::Error::source(&error).map(|source| format!(": {source}"));
        let reason = self.quote(format_args!("{error}{}", source.unwrap_or_default()), &[]);
        match error {
            AuthError::DiscoveryRequestFailed { .. } => LoginError::Unreachable(reason),
            _ => LoginError::Protocol(format!(
                "the server's OAuth metadata cannot be used: {reason}"
            )),
        }
    }

    pub(super) async fn authorization(
        &self,
        found: &mut Discovered,
        client: &Client,
        redirect_uri: &str,
    ) -> Result<Authorization, LoginError> {
        if found.metadata.authorization_endpoint.is_empty() {
            return Err(LoginError::Settings(
                "`oauth.token_url` needs `oauth.authorization_url` beside it".to_owned(),
            ));
        }
        self.endpoint(&found.metadata.authorization_endpoint)?;
        let build = async {
            let (manager, states) = (&mut found.manager, InMemoryStateStore::new());
            manager.set_metadata(found.metadata.clone());
            manager.set_state_store(states.clone());
            manager.configure_client(OAuthClientConfig::new(&client.id, redirect_uri))?;
            let scopes: Vec<_> = found.scopes.iter().map(String::as_str).collect();
            let mut url = Url::parse(&manager.get_authorization_url(&scopes).await?)?;
            let state = parameter(&url, "state");
            let kept = states.load(&state).await?.ok_or(AuthError::AuthorizationRequired)?;
            let mut pairs: Vec<_> = url.query_pairs().into_owned().collect();
            pairs.retain(|(name, _)| name != "resource");
            pairs.push(("resource".to_owned(), found.resource.clone()));
            // OpenID Connect ignores `offline_access` without it.
            if scopes.contains(&"offline_access") && pairs.iter().all(|(name, _)| name != "prompt")
            {
                pairs.push(("prompt".to_owned(), "consent".to_owned()));
            }
            url.query_pairs_mut().clear().extend_pairs(pairs);
            Ok(Authorization { url, state, verifier: kept.pkce_verifier })
        };
        build.await.map_err(|error| self.untrusted(error))
    }
}

/// rmcp tells the checked `resource`, as it was published, only in an authorization URL.
async fn published_resource(
    manager: &mut AuthorizationManager,
    metadata: &AuthorizationMetadata,
) -> Result<String, AuthError> {
    let mut plain = AuthorizationMetadata::default();
    plain.issuer = metadata.issuer.clone();
    plain.authorization_endpoint = metadata.token_endpoint.clone();
    plain.token_endpoint = metadata.token_endpoint.clone();
    plain.code_challenge_methods_supported = Some(vec!["S256".to_owned()]);
    manager.set_metadata(plain);
    manager.configure_client_id("mcpool")?;
    Ok(parameter(&Url::parse(&manager.get_authorization_url(&[]).await?)?, "resource"))
}

/// The last of that name, since the endpoint may bring a query of its own.
fn parameter(url: &Url, name: &str) -> String {
    url.query_pairs()
        .filter(|pair| pair.0 == name)
        .last()
        .map(|pair| pair.1.into())
        .unwrap_or_default()
}

impl Discovered {
    pub(super) fn name(&self) -> &str {
        self.metadata.issuer.as_ref().unwrap_or(&self.metadata.token_endpoint)
    }

    pub(super) fn published_issuer(&self) -> Option<&str> {
        self.metadata.issuer.as_deref()
    }

    pub(super) fn registration_url(&self) -> Option<&str> {
        self.metadata.registration_endpoint.as_deref()
    }

    pub(super) fn field(&self, name: &str) -> &Value {
        self.metadata.additional_fields.get(name).unwrap_or(&Value::Null)
    }

    /// Whether a list in the metadata has this item. `None` if there is no such list.
    pub(super) fn lists(&self, name: &str, item: &str) -> Option<bool> {
        Some(self.field(name).as_array()?.iter().any(|listed| listed == item))
    }

    pub(super) fn issuer(&self, client: Client) -> Issuer {
        Issuer {
            name: self.name().to_owned(),
            token_url: self.metadata.token_endpoint.clone(),
            revocation_url: self.field("revocation_endpoint").as_str().map(Into::into),
            resource: self.resource.clone(),
            named_from: self.named_from,
            client,
        }
    }
}
