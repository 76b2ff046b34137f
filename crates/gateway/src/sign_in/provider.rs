//! The organisation's OpenID provider, as its client sees it.

use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::{Request, StatusCode, header};
use mcpool::internal::net::{HttpClient, HttpError};
use mcpool_store::internal::now_ms;
use oauth2::basic::{
    BasicErrorResponse, BasicRevocationErrorResponse, BasicTokenIntrospectionResponse,
    BasicTokenType,
};
use oauth2::{
    AsyncHttpClient, AuthType, AuthUrl, AuthorizationCode, ClientId, ClientSecret, CsrfToken,
    EndpointNotSet, EndpointSet, ExtraTokenFields, PkceCodeChallenge, PkceCodeVerifier,
    RedirectUrl, RefreshToken, RequestTokenError, Scope, StandardRevocableToken,
    StandardTokenResponse, TokenResponse, TokenUrl,
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tokio::sync::Mutex;
use tokio::time::Instant;
use url::form_urlencoded::{Serializer, byte_serialize};

use super::SignInError;
use crate::auth::sign_in_token::ProviderIdentity;
use crate::auth::{AuthError, Issuer, Jwt, LoginSettings, is_safe_source, strings};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_RESPONSE_BYTES: usize = 1 << 20;
const METADATA_TTL: Duration = Duration::from_secs(3600);
/// How long a failure to fetch the metadata is remembered, since anybody can cause a fetch.
const METADATA_RETRY: Duration = Duration::from_secs(2);
/// The scopes that are asked for by default, besides `openid`, if the provider lists them.
const USUAL_SCOPES: [&str; 4] = ["profile", "email", "groups", "offline_access"];
/// The claims in which providers list a person's groups.
const GROUP_CLAIMS: [&str; 2] = ["groups", "roles"];
/// The token endpoint's errors that are about the person.
const PERSON_ERRORS: [&str; 5] = [
    "invalid_grant",
    "access_denied",
    "interaction_required",
    "login_required",
    "consent_required",
];
/// The claims that are about an ID token, and not about its person.
const TOKEN_CLAIMS: [&str; 11] =
    ["aud", "azp", "exp", "iat", "nbf", "nonce", "jti", "at_hash", "c_hash", "s_hash", "sid"];

#[derive(Debug, Serialize, Deserialize)]
struct IdTokenField {
    id_token: Option<String>,
}

impl ExtraTokenFields for IdTokenField {}

type Tokens = StandardTokenResponse<IdTokenField, BasicTokenType>;
/// A client with an authorization endpoint and a token endpoint.
type Client = oauth2::Client<
    BasicErrorResponse,
    Tokens,
    BasicTokenIntrospectionResponse,
    StandardRevocableToken,
    BasicRevocationErrorResponse,
    EndpointSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointSet,
>;

/// Lends mcpool's HTTP client to the `oauth2` crate.
struct Transport(HttpClient);

impl<'c> AsyncHttpClient<'c> for Transport {
    type Error = HttpError;
    type Future = BoxFuture<'c, Result<oauth2::HttpResponse, HttpError>>;

    fn call(&'c self, request: oauth2::HttpRequest) -> Self::Future {
        Box::pin(async move { Ok(self.0.send(request.map(Bytes::from)).await?.map(Vec::from)) })
    }
}

/// The secrets that tie the provider's answer to the request for it.
#[derive(Serialize, Deserialize)]
pub(super) struct Handshake {
    pub state: String,
    nonce: String,
    verifier: String,
    redirect_uri: String,
}

pub(super) struct Provider {
    pub settings: Arc<LoginSettings>,
    keys: Arc<Issuer>,
    transport: Transport,
    /// The metadata, or `None` after a failure, with the time to fetch it again.
    metadata: Mutex<Option<(Instant, Option<Arc<Value>>)>>,
}

impl Provider {
    pub fn new(settings: Arc<LoginSettings>) -> Self {
        let transport = Transport(HttpClient::new(REQUEST_TIMEOUT, MAX_RESPONSE_BYTES));
        Self {
            keys: Issuer::new(settings.issuer.clone(), None),
            settings,
            transport,
            metadata: Mutex::default(),
        }
    }

    async fn metadata(&self) -> Result<Arc<Value>, SignInError> {
        let mut known = self.metadata.lock().await;
        if known.as_ref().is_none_or(|(due, _)| Instant::now() >= *due) {
            let fetched =
                self.keys.metadata().await.map_err(SignInError::provider).ok().map(Arc::new);
            let wait = if fetched.is_some() { METADATA_TTL } else { METADATA_RETRY };
            *known = Some((Instant::now() + wait, fetched.or(known.take().and_then(|it| it.1))));
        }
        known.as_ref().and_then(|it| it.1.clone()).ok_or(SignInError::Unavailable)
    }

    fn client(&self, metadata: &Value) -> Result<Client, SignInError> {
        let (id, secret) = self.settings.client().map_err(SignInError::provider)?;
        let client = oauth2::Client::new(ClientId::new(id))
            .set_auth_uri(
                AuthUrl::new(endpoint(metadata, "authorization_endpoint")?)
                    .map_err(SignInError::provider)?,
            )
            .set_token_uri(
                TokenUrl::new(endpoint(metadata, "token_endpoint")?)
                    .map_err(SignInError::provider)?,
            )
            .set_auth_type(if takes_basic_auth(metadata) {
                AuthType::BasicAuth
            } else {
                AuthType::RequestBody
            });
        Ok(secret.map(ClientSecret::new).into_iter().fold(client, Client::set_client_secret))
    }

    /// The URL to send a browser to, and what is needed to take the answer at `redirect_uri`.
    pub async fn begin(&self, redirect_uri: String) -> Result<(String, Handshake), SignInError> {
        let metadata = self.metadata().await?;
        let client = self.client(&metadata)?.set_redirect_uri(
            RedirectUrl::new(redirect_uri.clone()).map_err(SignInError::provider)?,
        );
        let listed = |scope: &&str| strings(&metadata["scopes_supported"]).any(|it| it == *scope);
        let usual = || USUAL_SCOPES.into_iter().filter(listed).map(str::to_owned).collect();
        let scopes = self
            .settings
            .scopes
            .clone()
            .unwrap_or_else(usual)
            .into_iter()
            .filter(|it| it != "openid");
        let ((challenge, verifier), nonce) =
            (PkceCodeChallenge::new_random_sha256(), CsrfToken::new_random().into_secret());
        let request = client
            .authorize_url(CsrfToken::new_random)
            .add_scopes(["openid".to_owned()].into_iter().chain(scopes).map(Scope::new))
            .add_extra_param("nonce", nonce.clone())
            .set_pkce_challenge(challenge);
        let params = self.settings.authorization_params.iter();
        let (url, state) =
            params.fold(request, |it, (name, value)| it.add_extra_param(name, value)).url();
        Ok((
            url.into(),
            Handshake {
                state: state.into_secret(),
                nonce,
                verifier: verifier.into_secret(),
                redirect_uri,
            },
        ))
    }

    /// Redeems the provider's code. `issuer` is the `iss` that came with it (RFC 9207).
    pub async fn finish(
        &self,
        handshake: Handshake,
        code: &str,
        issuer: Option<&str>,
    ) -> Result<ProviderIdentity, SignInError> {
        let metadata = self.metadata().await?;
        let must_name_itself = metadata["authorization_response_iss_parameter_supported"] == true;
        if issuer.map_or(must_name_itself, |issuer| issuer != self.settings.issuer) {
            return Err(SignInError::denied(
                "the answer did not come from your organisation's provider",
            ));
        }
        let client = self.client(&metadata)?.set_redirect_uri(
            RedirectUrl::new(handshake.redirect_uri).map_err(SignInError::provider)?,
        );
        let request = client
            .exchange_code(AuthorizationCode::new(code.to_owned()))
            .set_pkce_verifier(PkceCodeVerifier::new(handshake.verifier));
        let tokens = request.request_async(&self.transport).await.map_err(token_error)?;
        let id_token = tokens
            .extra_fields()
            .id_token
            .as_deref()
            .ok_or_else(|| SignInError::provider("it gave no ID token"))?;
        let claims = self.verify_id_token(id_token, client.client_id()).await?;
        if claims.get("nonce").and_then(Value::as_str) != Some(&handshake.nonce) {
            return Err(SignInError::denied("the provider's answer belongs to another sign-in"));
        }
        let mut identity = ProviderIdentity {
            issuer: self.settings.issuer.clone(),
            claims: Map::new(),
            access_token: String::new(),
            access_expires_at: None,
            refresh_token: None,
            profile_claims: Vec::new(),
        };
        keep_tokens(&mut identity, &tokens);
        let profile = self.user_info(&metadata, &identity.access_token, &claims["sub"]).await?;
        // A condition such as "not a leaver" would hold for somebody whose groups went missing.
        let has_groups = GROUP_CLAIMS.iter().any(|it| claims.contains_key(*it));
        if profile.is_none() && metadata["userinfo_endpoint"].is_string() && !has_groups {
            return Err(SignInError::denied(
                "the provider's UserInfo endpoint gave no profile, and its ID token has no groups; check `scopes` under `auth.login`",
            ));
        }
        let profile = profile.unwrap_or_default();
        identity.profile_claims = profile.keys().cloned().collect();
        identity.claims = merged(profile, claims);
        Ok(identity)
    }

    /// Asks the provider about the person again, and replaces their claims. The tokens in `identity`
    /// may be new even if this fails.
    pub async fn recheck(&self, identity: &mut ProviderIdentity) -> Result<(), SignInError> {
        let (metadata, subject) =
            (self.metadata().await?, identity.claims.get("sub").cloned().unwrap_or_default());
        let mut claims = None;
        if let Some(token) = identity.refresh_token.clone().map(RefreshToken::new) {
            let client = self.client(&metadata)?;
            let tokens = client
                .exchange_refresh_token(&token)
                .request_async(&self.transport)
                .await
                .map_err(token_error)?;
            keep_tokens(identity, &tokens);
            if let Some(id_token) = &tokens.extra_fields().id_token {
                claims = Some(self.verify_id_token(id_token, client.client_id()).await?);
            }
        }
        if claims.as_ref().is_some_and(|claims| claims["sub"] != subject) {
            return Err(SignInError::denied("the provider answered for another person"));
        }
        let profile = self.user_info(&metadata, &identity.access_token, &subject).await?;
        // What only an ID token told stays as it was without a new one, unless access depends on it.
        let mut earlier = identity.claims.clone();
        earlier.retain(|name, _| !identity.profile_claims.contains(name));
        let needs_id_token = GROUP_CLAIMS
            .into_iter()
            .chain([&*self.settings.agent_claim])
            .any(|it| earlier.contains_key(it));
        let is_vouched_for = match (&claims, &profile) {
            (Some(_), Some(_)) => true,
            (Some(_), None) => identity.profile_claims.is_empty(),
            (None, Some(_)) => !needs_id_token,
            (None, None) => false,
        };
        if !is_vouched_for {
            return Err(SignInError::denied("the provider no longer vouches for this sign-in"));
        }
        let profile = profile.unwrap_or_default();
        identity.profile_claims = profile.keys().cloned().collect();
        identity.claims = match claims {
            Some(claims) => merged(profile, claims),
            None => merged(earlier, profile),
        };
        identity.claims.insert("iss".to_owned(), identity.issuer.clone().into());
        Ok(())
    }

    /// The claims of an ID token that the provider made for this client. They include `sub`.
    async fn verify_id_token(
        &self,
        token: &str,
        client_id: &str,
    ) -> Result<Map<String, Value>, SignInError> {
        let invalid = |why: &dyn std::fmt::Display| {
            SignInError::denied(format!("the provider's ID token is refused: {why}"))
        };
        let jwt = Jwt::parse(token).ok_or_else(|| invalid(&"it is no JWT"))?;
        let (claims, _) =
            jwt.verify(&self.keys, &self.settings.issuer).await.map_err(|error| match error {
                AuthError::Invalid(why) => invalid(&why),
                _ => SignInError::Unavailable,
            })?;
        let audiences: Vec<_> = strings(&claims["aud"]).collect();
        let is_for_us = audiences.contains(&client_id)
            && (claims["azp"] == client_id || (claims["azp"].is_null() && audiences.len() == 1));
        match claims.as_object() {
            Some(all) if is_for_us && claims["sub"].as_str().is_some_and(|it| !it.is_empty()) => {
                Ok(all.clone())
            }
            _ => Err(invalid(&"it is for another client, or names nobody")),
        }
    }

    /// What the provider's UserInfo endpoint says of `subject`. `None` if there is none, or if it
    /// does not take the token.
    async fn user_info(
        &self,
        metadata: &Value,
        token: &str,
        subject: &Value,
    ) -> Result<Option<Map<String, Value>>, SignInError> {
        let Some(url) = metadata["userinfo_endpoint"].as_str().filter(|url| is_safe_source(url))
        else {
            return Ok(None);
        };
        let request = Request::get(url)
            .header(header::AUTHORIZATION, format!("Bearer {token}"))
            .header(header::ACCEPT, "application/json");
        let request = request
            .body(Bytes::new())
            .map_err(|_| SignInError::provider("its access token is not fit for a header"))?;
        let response = self.transport.0.send(request).await.map_err(SignInError::provider)?;
        if is_outage(response.status()) {
            return Err(SignInError::provider(format_args!(
                "its UserInfo endpoint answered {}",
                response.status()
            )));
        }
        let profile = serde_json::from_slice::<Map<_, _>>(response.body())
            .ok()
            .filter(|_| response.status().is_success());
        match profile {
            Some(profile) if profile.get("sub") != Some(subject) => {
                Err(SignInError::denied("the provider answered for another person"))
            }
            profile => Ok(profile),
        }
    }

    /// Posts a form to the token endpoint as the registered client, for a grant that `oauth2` lacks.
    pub async fn post_form(
        &self,
        form: &[(&str, &str)],
    ) -> Result<(StatusCode, Value), SignInError> {
        let (metadata, (id, secret)) =
            (self.metadata().await?, self.settings.client().map_err(SignInError::provider)?);
        let mut request = Request::post(endpoint(&metadata, "token_endpoint")?)
            .header(header::CONTENT_TYPE, "application/x-www-form-urlencoded");
        let mut form = form.to_vec();
        match &secret {
            Some(secret) if takes_basic_auth(&metadata) => {
                let pair = [&id, secret]
                    .map(|it| byte_serialize(it.as_bytes()).collect::<String>())
                    .join(":");
                request = request.header(
                    header::AUTHORIZATION,
                    format!("Basic {}", base64::engine::general_purpose::STANDARD.encode(pair)),
                );
            }
            secret => form.extend(
                [("client_id", &*id)]
                    .into_iter()
                    .chain(secret.as_deref().map(|it| ("client_secret", it))),
            ),
        }
        let body = Serializer::new(String::new()).extend_pairs(form).finish();
        let response = self
            .transport
            .0
            .send(request.body(body.into()).map_err(SignInError::provider)?)
            .await
            .map_err(SignInError::provider)?;
        if is_outage(response.status()) {
            return Err(SignInError::provider(format_args!(
                "its token endpoint answered {}",
                response.status()
            )));
        }
        Ok((response.status(), serde_json::from_slice(response.body()).unwrap_or_default()))
    }
}

fn is_outage(status: StatusCode) -> bool {
    status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS
}

fn endpoint(metadata: &Value, name: &str) -> Result<String, SignInError> {
    let url = metadata[name].as_str().filter(|url| is_safe_source(url));
    url.map(str::to_owned)
        .ok_or_else(|| SignInError::provider(format_args!("its metadata has no https `{name}`")))
}

/// Whether the client's secret goes in a header, which is the default, rather than in the form.
fn takes_basic_auth(metadata: &Value) -> bool {
    let methods = &metadata["token_endpoint_auth_methods_supported"];
    methods.is_null() || strings(methods).any(|method| method == "client_secret_basic")
}

fn keep_tokens(identity: &mut ProviderIdentity, tokens: &Tokens) {
    identity.access_token = tokens.access_token().secret().clone();
    identity.access_expires_at = tokens
        .expires_in()
        .map(|it| now_ms().saturating_add(it.as_millis().try_into().unwrap_or(i64::MAX)));
    identity.refresh_token =
        tokens.refresh_token().map(|it| it.secret().clone()).or(identity.refresh_token.take());
}

/// A person's claims from two sources. Where they differ, `preferred` counts.
fn merged(mut claims: Map<String, Value>, preferred: Map<String, Value>) -> Map<String, Value> {
    claims.extend(preferred);
    claims.retain(|name, _| !TOKEN_CLAIMS.contains(&name.as_str()));
    claims
}

/// An error that is not about the person is an outage or the operator's to fix,
/// and must not end anybody's sign-in.
fn token_error(error: RequestTokenError<HttpError, BasicErrorResponse>) -> SignInError {
    match error {
        RequestTokenError::ServerResponse(answer)
            if PERSON_ERRORS.contains(&answer.error().as_ref()) =>
        {
            SignInError::denied("the provider no longer vouches for this sign-in")
        }
        RequestTokenError::Request(error) => SignInError::provider(error),
        other => SignInError::provider(other),
    }
}
