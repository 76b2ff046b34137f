//! The authorization server's routes for programs: its metadata, registration, tokens and revocation.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use base64::Engine;
use http::{Method, StatusCode, header};
use serde_json::{Value, json};

use super::sign_in_pages::AUTHORIZE_PATH;
use crate::admin::api::operation::Operation;
use crate::admin::api::page::read_form;
use crate::admin::api::{ApiState, BaseUrl};
use crate::auth::{ClientAddress, Refusal};
use crate::sign_in::{self, Params, SignInError};

/// An issuer's metadata is at this path followed by the issuer's own (RFC 8414).
pub(super) const METADATA_PATH: &str = "/.well-known/oauth-authorization-server";
const REGISTER_PATH: &str = "/oauth/register";
const TOKEN_PATH: &str = "/oauth/token";
const REVOKE_PATH: &str = "/oauth/revoke";
const NO_STORE: [(header::HeaderName, &str); 1] = [(header::CACHE_CONTROL, "no-store")];

pub(super) fn operations() -> Vec<Operation> {
    let post = |id, path, summary| Operation::new(id, Method::POST, path, summary).public();
    vec![
        Operation::new(
            "getAuthorizationServer",
            Method::GET,
            METADATA_PATH,
            "How to sign in, with `auth.login`",
        )
        .public()
        .response::<Value>(200)
        .plain_response(404)
        .handler(metadata),
        post("registerClient", REGISTER_PATH, "Register an OAuth client")
            .body::<Value>()
            .response::<Value>(201)
            .handler(register),
        post("getToken", TOKEN_PATH, "Redeem a code or a refresh token, sent as a form")
            .response::<Value>(200)
            .handler(token),
        post("revokeToken", REVOKE_PATH, "End the sign-in of a token, sent as a form")
            .plain_response(200)
            .handler(revoke),
    ]
}

impl IntoResponse for SignInError {
    fn into_response(self) -> Response {
        // RFC 6749 allows only these characters in a description.
        let description: String = self
            .to_string()
            .chars()
            .filter(|it| (' '..='~').contains(it) && !"\"\\".contains(*it))
            .collect();
        (
            self.status(),
            NO_STORE,
            Json(json!({"error": self.code(), "error_description": description})),
        )
            .into_response()
    }
}

/// Runs a step of a sign-in, and notes its failure. `secret` is the input, if it may be a guess; too
/// many of those from one address are answered with 429. A page's address is never one, since any
/// website can make a browser ask for it.
pub(super) async fn noted<T>(
    state: &ApiState,
    address: ClientAddress,
    action: &str,
    secret: Option<&[u8]>,
    step: impl Future<Output = Result<T, SignInError>>,
) -> Result<T, SignInError> {
    let error = match Box::pin(step).await {
        Err(error) if !matches!(error, SignInError::Off | SignInError::Unavailable) => error,
        outcome => return outcome,
    };
    let user =
        if let SignInError::AccessDenied { user, .. } = &error { user.as_deref() } else { None };
    let (refusals, reason, guess) =
        (&state.auth.refusals, error.to_string(), secret.map(String::from_utf8_lossy));
    let is_over = refusals.note(Refusal {
        user,
        guess: guess.as_deref(),
        ..Refusal::new(address, error.status(), action, &reason)
    });
    // A client that is told `invalid_grant` signs in again, whereas with 429 it would keep trying.
    Err(if is_over && refusals.is_blocked(address) { SignInError::TooManyFailures } else { error })
}

pub(super) async fn metadata(
    State(state): State<Arc<ApiState>>,
    Extension(BaseUrl(base)): Extension<BaseUrl>,
) -> Result<Json<Value>, SignInError> {
    state.auth.settings().login.as_ref().ok_or(SignInError::Off)?;
    Ok(Json(json!({
        "issuer": base,
        "authorization_endpoint": format!("{base}{AUTHORIZE_PATH}"),
        "token_endpoint": format!("{base}{TOKEN_PATH}"),
        "registration_endpoint": format!("{base}{REGISTER_PATH}"),
        "revocation_endpoint": format!("{base}{REVOKE_PATH}"),
        "response_types_supported": ["code"],
        "response_modes_supported": ["query"],
        "grant_types_supported": ["authorization_code", "refresh_token"],
        "code_challenge_methods_supported": ["S256"],
        "token_endpoint_auth_methods_supported": ["none"],
        "revocation_endpoint_auth_methods_supported": ["none"],
        "client_id_metadata_document_supported": true,
        "authorization_response_iss_parameter_supported": true,
    })))
}

async fn register(
    State(state): State<Arc<ApiState>>,
    request: Request,
) -> Result<Response, SignInError> {
    let settings = state.auth.settings().login.clone().ok_or(SignInError::Off)?;
    Ok((
        StatusCode::CREATED,
        NO_STORE,
        Json(sign_in::register(&settings, &read_form(request).await)?),
    )
        .into_response())
}

async fn token(
    State(state): State<Arc<ApiState>>,
    Extension(BaseUrl(base)): Extension<BaseUrl>,
    Extension(address): Extension<ClientAddress>,
    request: Request,
) -> Result<Response, SignInError> {
    let basic_id = basic_client_id(request.headers());
    let form = read_form(request).await;
    let granting = async {
        state.sign_in.grant(&base, Params::parse(&form)?.with_default("client_id", basic_id)).await
    };
    Ok((NO_STORE, Json(noted(&state, address, "token", Some(&form), granting).await?))
        .into_response())
}

/// The client's id in an `Authorization: Basic` header, where some clients put it even with no secret.
fn basic_client_id(headers: &http::HeaderMap) -> Option<String> {
    let encoded = headers.get(header::AUTHORIZATION)?.to_str().ok()?.strip_prefix("Basic ")?;
    let pair =
        String::from_utf8(base64::engine::general_purpose::STANDARD.decode(encoded).ok()?).ok()?;
    Some(
        percent_encoding::percent_decode_str(pair.rsplit_once(':')?.0)
            .decode_utf8()
            .ok()?
            .into_owned(),
    )
}

async fn revoke(
    State(state): State<Arc<ApiState>>,
    request: Request,
) -> Result<Response, SignInError> {
    state.sign_in.revoke(Params::parse(&read_form(request).await)?.require("token")?).await?;
    Ok(NO_STORE.into_response())
}
