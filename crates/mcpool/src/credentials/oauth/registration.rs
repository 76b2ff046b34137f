//! Choosing the client that mcpool acts as: a configured client, a client metadata document, or a
//! dynamic registration (RFC 7591).

use http::{Request, header};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::Url;

use super::OAuthContext;
use super::discovery::Discovery;
use super::issuer::ClientIdentity;
use crate::config::ClientAuth;
use crate::credentials::{LoginError, digest, now_ms};
use crate::net::is_loopback;

/// The grant type of the device flow.
pub(super) const DEVICE_GRANT: &str = "urn:ietf:params:oauth:grant-type:device_code";
const AUTH_METHODS: &str = "token_endpoint_auth_methods_supported";

/// How the person's consent reaches mcpool. Each kind has a registration of its own.
#[derive(Clone, Copy)]
pub(in crate::credentials) enum RedirectKind<'a> {
    /// The browser comes back to a port that mcpool listens on.
    Loopback,
    /// The browser comes back to this URI, a route of the host application.
    Hosted(&'a str),
    /// There is no redirect: mcpool polls, in the device flow.
    Device,
}

/// A dynamic registration. The field names are part of the stored format.
///
/// A login takes the registration out of the store, and saves it again only on success: an
/// authorization server that has forgotten a client says so to the browser, never to mcpool.
#[derive(Clone, Serialize, Deserialize)]
pub(in crate::credentials) struct Registration {
    client: ClientIdentity,
    pub redirect_uri: String,
    scopes: Vec<String>,
    expires_at: Option<u64>,
}

/// Chooses the client for a login. Also returns the client's registration, if it is dynamic:
/// `stored` if that still fits, or else a new registration.
pub(super) async fn select_client(
    context: OAuthContext<'_>,
    discovery: &Discovery,
    kind: RedirectKind<'_>,
    redirect_uri: &str,
    stored: Option<Registration>,
) -> Result<(ClientIdentity, Option<Registration>), LoginError> {
    if let Some(client) = configured_client(context, discovery).await? {
        return Ok((client, None));
    }
    let fits = |stored: &Registration| {
        stored.redirect_uri == redirect_uri
            && discovery.scopes.iter().all(|scope| stored.scopes.contains(scope))
            && stored.expires_at.is_none_or(|at| now_ms() < at)
    };
    let registration = match stored.filter(fits) {
        Some(stored) => stored,
        None => Registration::register(context, discovery, kind, redirect_uri).await?,
    };
    Ok((registration.client.clone(), Some(registration)))
}

/// The client that the config names, by `client_id` or `client_metadata_url`.
pub(super) async fn configured_client(
    context: OAuthContext<'_>,
    Discovery { metadata, .. }: &Discovery,
) -> Result<Option<ClientIdentity>, LoginError> {
    let settings = context.settings;
    let client = |id, method| ClientIdentity { id, secret: None, method, registration_key: None };
    let Some(id) = &settings.client_id else {
        let is_supported = metadata.field("client_id_metadata_document_supported") == true;
        let Some(url) = settings.client_metadata_url.clone().filter(|_| is_supported) else {
            return Ok(None);
        };
        if !Url::parse(&url).is_ok_and(|url| url.scheme() == "https" && url.path() != "/") {
            let reason = "`oauth.client_metadata_url` must be an https URL with a path";
            return Err(LoginError::Settings(reason.to_owned()));
        }
        return Ok(Some(client(url, ClientAuth::None)));
    };
    // The client's secret must not follow the MCP server to another authorization server.
    let previous = context.account.load_grant().await.ok().flatten().and_then(|grant| grant.issuer);
    if let Some(previous) = previous.filter(|previous| previous.name != metadata.name())
        && settings.issuer.is_none()
        && settings.token_url.is_none()
    {
        return Err(LoginError::Settings(format!(
            "the server now names the authorization server {}, but `oauth.client_id` belongs to {}; if the move is expected, log out first",
            context.sanitize(metadata.name()),
            context.sanitize(previous.name),
        )));
    }
    let takes_only_basic = metadata.lists(AUTH_METHODS, "client_secret_post") == Some(false);
    let method =
        settings.method.unwrap_or(match (&settings.private_key, &settings.client_secret) {
            (Some(_), _) => ClientAuth::PrivateKeyJwt,
            (None, Some(_)) if takes_only_basic => ClientAuth::ClientSecretBasic,
            (None, Some(_)) => ClientAuth::ClientSecretPost,
            (None, None) => ClientAuth::None,
        });
    Ok(Some(client(id.clone(), method)))
}

/// The store key of a registration. Its input must not change between releases.
fn store_key(context: OAuthContext<'_>, discovery: &Discovery, kind: RedirectKind<'_>) -> String {
    let kind = match kind {
        RedirectKind::Loopback => "loopback",
        RedirectKind::Device => "device",
        RedirectKind::Hosted(uri) => uri,
    };
    let Discovery { metadata, resource, .. } = discovery;
    let parts = json!(["client", metadata.name(), metadata.registration_endpoint, resource, kind]);
    format!("{}/{}", context.account.owner().agent, digest(&parts))
}

impl Registration {
    /// Takes the registration of the last successful login out of the store.
    pub async fn take(
        context: OAuthContext<'_>,
        discovery: &Discovery,
        kind: RedirectKind<'_>,
    ) -> Option<Self> {
        let key = store_key(context, discovery, kind);
        context.account.login_store().take(&key).await.ok().flatten()
    }

    /// Stores the registration for the next login. A failure is only logged.
    pub(super) async fn save(&self, OAuthContext { account, .. }: OAuthContext<'_>) {
        if let Some(key) = &self.client.registration_key
            && let Err(error) = account.login_store().save(key, self, None).await
        {
            let server = &account.owner().server;
            tracing::warn!(server, "the next login will register again: {error}");
        }
    }

    /// Registers a new client with the authorization server.
    async fn register(
        context: OAuthContext<'_>,
        discovery: &Discovery,
        kind: RedirectKind<'_>,
        redirect_uri: &str,
    ) -> Result<Self, LoginError> {
        const HINT: &str = "register a client there yourself, and set `oauth.client_id`";
        let (settings, metadata) = (context.settings, &discovery.metadata);
        let url = metadata.registration_endpoint.as_deref().ok_or_else(|| {
            LoginError::Settings(format!("the authorization server registers no clients; {HINT}"))
        })?;
        let preferred = [
            ("none", ClientAuth::None),
            // Servers on the Python SDK refuse a Basic request, whose form has no `client_id`.
            ("client_secret_post", ClientAuth::ClientSecretPost),
            ("client_secret_basic", ClientAuth::ClientSecretBasic),
        ];
        let listed = preferred
            .into_iter()
            .find(|(name, _)| metadata.lists(AUTH_METHODS, name) == Some(true));
        let method =
            settings.method.or(listed.map(|(_, method)| method)).unwrap_or(ClientAuth::None);
        let is_native = Url::parse(redirect_uri).ok().is_none_or(|uri| is_loopback(&uri));
        let (first_grant, responses, redirects) = match kind {
            RedirectKind::Device => (DEVICE_GRANT, json!([]), json!([])),
            _ => ("authorization_code", json!(["code"]), json!([redirect_uri])),
        };
        let refreshes = metadata.lists("grant_types_supported", "refresh_token") != Some(false);
        let mut request = json!({
            "client_name": settings.client_name,
            "application_type": if is_native { "native" } else { "web" },
            "redirect_uris": redirects,
            "response_types": responses,
            "grant_types": if refreshes { json!([first_grant, "refresh_token"]) } else { json!([first_grant]) },
            "token_endpoint_auth_method": method,
        });
        if !discovery.scopes.is_empty() {
            request["scope"] = discovery.scopes.join(" ").into();
        }
        let url = context.validate_endpoint(url)?;
        let post = |request: &Value| {
            let head = Request::post(url.as_str()).header(header::CONTENT_TYPE, "application/json");
            context.post(Some(discovery.referrer_class), head, request.to_string(), &[])
        };
        let mut answer = post(&request).await;
        // Keycloak and Miro refuse here scopes that they grant at a login.
        if matches!(answer, Err(LoginError::Refused { .. } | LoginError::Protocol(_)))
            && request.as_object_mut().and_then(|it| it.remove("scope")).is_some()
        {
            answer = post(&request).await;
        }
        // AWS's web firewall refuses a request that has a loopback address in it.
        let hint = match redirect_uri.contains("127.0.0.1") {
            true => format!("try `oauth.redirect_host: localhost`, or {HINT}"),
            false => HINT.to_owned(),
        };
        let answer = answer.map_err(|error| match error {
            LoginError::Refused { .. } | LoginError::Protocol(_) => {
                LoginError::Protocol(format!("registering a client failed: {error}; {hint}"))
            }
            other => other,
        })?;
        let id = answer["client_id"].as_str().ok_or_else(|| {
            LoginError::Protocol(format!("registering a client gave no `client_id`; {HINT}"))
        })?;
        let secret = answer["client_secret"].as_str().filter(|secret| !secret.is_empty());
        let granted = ClientAuth::deserialize(&answer["token_endpoint_auth_method"]).ok();
        let method = match (secret, granted, method) {
            (None, ..) => ClientAuth::None,
            (Some(_), Some(granted), _) => granted,
            (Some(_), None, ClientAuth::None) => ClientAuth::ClientSecretPost,
            (Some(_), None, requested) => requested,
        };
        let expires_at = answer["client_secret_expires_at"].as_u64().filter(|at| *at > 0);
        Ok(Self {
            client: ClientIdentity {
                id: id.to_owned(),
                secret: secret.map(Into::into),
                method,
                registration_key: Some(store_key(context, discovery, kind)),
            },
            redirect_uri: redirect_uri.to_owned(),
            scopes: discovery.scopes.clone(),
            expires_at: expires_at.map(|at| at.saturating_mul(1000)),
        })
    }
}
