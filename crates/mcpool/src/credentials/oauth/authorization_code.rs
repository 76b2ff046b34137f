//! The authorization code flow with PKCE (RFC 7636): a login in a browser.

use aws_lc_rs::digest::{SHA256, digest};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};
use url::Url;

use super::context::refusal;
use super::discovery::{Discovery, OFFLINE_ACCESS, validate_code_flow};
use super::quirks::{KnownProvider, fits_tenant_template};
use super::registration::{Registration, select_client};
use super::token::request_token;
use super::{Issuer, OAuthContext, RedirectKind};
use crate::config::OAuth;
use crate::credentials::{LoginError, random_id};

/// A login that waits for the browser to come back. A hosted login stores it, so the field names
/// are part of the stored format.
#[derive(Clone, Serialize, Deserialize)]
pub(in crate::credentials) struct PendingAuthorization {
    /// The `state` parameter, which ties a redirect to this login.
    pub state: String,
    /// PKCE's `code_verifier`.
    verifier: String,
    redirect_uri: String,
    scopes: Vec<String>,
    issuer: Issuer,
    /// The value that an `iss` parameter in the redirect must have.
    expected_iss: Option<String>,
    /// Whether the redirect must have an `iss` parameter.
    needs_iss: bool,
    /// The dynamic registration to store if the login succeeds.
    registration: Option<Registration>,
}

/// The query parameters with which the browser came back.
pub(in crate::credentials) struct RedirectParams(Vec<(String, String)>);

impl RedirectParams {
    /// Takes the whole address, or its query alone.
    pub fn parse(text: &str) -> Self {
        let text = text.trim().trim_matches(['"', '\'']);
        let query = text.split_once('?').map_or(text, |(_, query)| query);
        let query = query.split('#').next().unwrap_or_default();
        Self(url::form_urlencoded::parse(query.as_bytes()).into_owned().collect())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|pair| pair.0 == name).map(|pair| &*pair.1)
    }
}

impl PendingAuthorization {
    /// Starts a login. Also returns the page for the person to visit.
    pub async fn begin(
        context: OAuthContext<'_>,
        discovery: Discovery,
        kind: RedirectKind<'_>,
        redirect_uri: &str,
        stored: Option<Registration>,
    ) -> Result<(String, Self), LoginError> {
        let (client, registration) =
            select_client(context, &discovery, kind, redirect_uri, stored).await?;
        let metadata = &discovery.metadata;
        if metadata.authorization_endpoint.is_empty() {
            return Err(LoginError::Settings(
                "no authorization endpoint is known; set `oauth.authorization_url`".to_owned(),
            ));
        }
        let endpoint = context.validate_endpoint(&metadata.authorization_endpoint)?;
        Url::parse(redirect_uri).map_err(|error| {
            LoginError::Protocol(format!("the redirect URI is not a URL: {error}"))
        })?;
        validate_code_flow(metadata).map_err(|error| error.into_login_error(context))?;
        let wants_offline = discovery.scopes.iter().any(|scope| scope == OFFLINE_ACCESS);
        let defaults: &[_] = match discovery.provider {
            Some(KnownProvider::Google) => &[("access_type", "offline"), ("prompt", "consent")],
            // OpenID Connect ignores `offline_access` without this. But an administrator may have
            // consented for a client that is already registered, and users may then not.
            None if wants_offline && context.settings.client_id.is_none() => {
                &[("prompt", "consent")]
            }
            _ => &[],
        };
        let pending = Self {
            state: random_id()?,
            // 256 random bits, as RFC 7636 recommends.
            verifier: random_id()? + &random_id()?,
            redirect_uri: redirect_uri.to_owned(),
            issuer: discovery.issuer(client),
            expected_iss: metadata.issuer.clone(),
            needs_iss: metadata.field("authorization_response_iss_parameter_supported") == true,
            scopes: discovery.scopes,
            registration,
        };
        Ok((pending.authorization_url(&endpoint, defaults, context.settings).into(), pending))
    }

    /// The authorization request. It keeps the endpoint's own query, except for a `resource`. That
    /// query overrides `defaults`, and `oauth.authorization_params` overrides both.
    fn authorization_url(
        &self,
        endpoint: &Url,
        defaults: &[(&str, &str)],
        settings: &OAuth,
    ) -> Url {
        let challenge = URL_SAFE_NO_PAD.encode(digest(&SHA256, self.verifier.as_bytes()));
        let (given, scope) = (Vec::from_iter(endpoint.query_pairs()), self.scopes.join(" "));
        let own = [
            ("response_type", "code"),
            ("client_id", &self.issuer.client.id),
            ("state", &self.state),
            ("code_challenge", &challenge),
            ("code_challenge_method", "S256"),
            ("redirect_uri", &self.redirect_uri),
            ("resource", &self.issuer.resource),
        ];
        let all = (defaults.iter().copied())
            .chain(given.iter().map(|(name, value)| (&**name, &**value)))
            .chain(own)
            .chain((!scope.is_empty()).then_some(("scope", &*scope)))
            .chain(settings.authorization_params.iter().map(|(name, value)| (&**name, &**value)));
        let mut pairs: Vec<(&str, &str)> = Vec::new();
        for (name, value) in all {
            pairs.retain(|pair| pair.0 != name);
            pairs.extend((!value.is_empty()).then_some((name, value)));
        }
        let mut url = endpoint.clone();
        url.query_pairs_mut().clear().extend_pairs(pairs);
        url
    }

    /// Whether the redirect carries this login's `state`.
    pub fn matches(&self, redirect: &RedirectParams) -> bool {
        let state = redirect.get("state").unwrap_or_default();
        aws_lc_rs::constant_time::verify_slices_are_equal(state.as_bytes(), self.state.as_bytes())
            .is_ok()
    }

    /// Validates the redirect, exchanges its code for a token and stores the grant.
    pub async fn finish(
        &self,
        context: OAuthContext<'_>,
        redirect: &RedirectParams,
    ) -> Result<(), LoginError> {
        if !self.matches(redirect) {
            return Err(LoginError::Input(
                "that address does not belong to this login; paste the whole address that the browser was sent to".to_owned(),
            ));
        }
        // RFC 9207. The check comes first, since not even a forged answer's error may be shown.
        let is_forged = match (redirect.get("iss"), &self.expected_iss) {
            (Some(named), Some(expected)) => {
                named != expected && !fits_tenant_template(expected, named)
            }
            (named, _) => named.is_none() && self.needs_iss,
        };
        if is_forged {
            return Err(LoginError::Protocol(format!(
                "the answer is not marked as coming from {}, so its code was not used",
                context.sanitize(&self.issuer.name)
            )));
        }
        let Some(code) = redirect.get("code").filter(|_| redirect.get("error").is_none()) else {
            return Err(refusal(
                context.sanitize(redirect.get("error").unwrap_or("no code")),
                context.sanitize(redirect.get("error_description").unwrap_or_default()),
            ));
        };
        let form = [
            ("grant_type", "authorization_code"),
            ("code", code),
            ("code_verifier", &self.verifier),
            ("redirect_uri", &self.redirect_uri),
        ];
        let grant = request_token(context, &self.issuer, &form, &self.scopes, None).await?;
        if grant.refresh_token.is_none() && self.scopes.iter().any(|it| it == OFFLINE_ACCESS) {
            tracing::warn!(
                server = context.account.owner().server,
                "the login cannot be renewed; some providers need `oauth.authorization_params: {{prompt: consent}}`"
            );
        }
        if let Some(registration) = &self.registration {
            registration.save(context).await;
        }
        context.account.replace_grant(Some(grant)).await.map(drop)
    }
}
