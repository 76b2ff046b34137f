//! Verification of a JWT's form and claims. `jwk.rs` verifies its signature.
//!
//! The claims are checked here because the right audience depends on the token's own agent claim.

use std::sync::Arc;

use bytes::Bytes;
use mcpool_store::internal::now_ms;
use serde::Deserialize;
use serde_json::Value;

use super::AuthError;
use super::jwk::decode_base64url;
use super::jwks::Issuer;
use super::settings::{Audience, JwtSettings};

/// How far the issuer's clock may differ from this one.
const LEEWAY_MS: i64 = 5_000;
/// The greatest length of a token. Tokens that list hundreds of groups fit.
const MAX_TOKEN_BYTES: usize = 16 * 1024;

#[derive(Deserialize)]
struct JwtHeader {
    alg: String,
    kid: Option<String>,
    /// Extensions that a verifier must understand. None is supported, so any is refused.
    crit: Option<Value>,
}

/// What a valid token says about its caller.
pub(super) struct VerifiedJwt {
    pub subject: String,
    pub user: String,
    pub agent: String,
    /// In milliseconds since 1970, with the leeway added.
    pub expires_at: i64,
    /// All the claims, as JSON.
    pub claims: Bytes,
}

/// Checks a token's signature and claims. A token that names no agent is for `default_agent`.
pub(super) async fn verify(
    issuer: &Arc<Issuer>,
    token: &str,
    default_agent: &str,
) -> Result<VerifiedJwt, AuthError> {
    let parts = || {
        let (message, signature) =
            token.rsplit_once('.').filter(|_| token.len() <= MAX_TOKEN_BYTES)?;
        let (header, claims) = message.split_once('.')?;
        let header: JwtHeader = serde_json::from_slice(&decode_base64url(header)?).ok()?;
        header.crit.is_none().then_some((
            header,
            decode_base64url(claims)?,
            message,
            decode_base64url(signature)?,
        ))
    };
    let (header, claims, message, signature) = parts().ok_or(AuthError::UNKNOWN)?;
    issuer
        .verify_signature(&header.alg, header.kid.as_deref(), message.as_bytes(), &signature)
        .await?;
    validate_claims(&issuer.settings, claims.into(), default_agent)
}

fn validate_claims(
    settings: &JwtSettings,
    text: Bytes,
    default_agent: &str,
) -> Result<VerifiedJwt, AuthError> {
    let claims: Value = serde_json::from_slice(&text).map_err(|_| AuthError::UNKNOWN)?;
    let require =
        |holds: bool, reason| if holds { Ok(()) } else { Err(AuthError::Invalid(reason)) };
    let name = |claim: &str, reason| match claims[claim].as_str() {
        Some(name) if !name.is_empty() => Ok(name.to_owned()),
        _ => Err(AuthError::Invalid(reason)),
    };
    let time = |claim: &str| claims[claim].as_f64().map(|seconds| (seconds * 1000.0) as i64);

    require(claims["iss"] == *settings.issuer, "it is from another issuer")?;
    let expires_at = time("exp").ok_or(AuthError::Invalid("it has no expiry"))?;
    let expires_at = expires_at.saturating_add(LEEWAY_MS);
    require(now_ms() < expires_at, "it has expired")?;
    let has_begun = time("nbf").is_some_and(|start| start <= now_ms() + LEEWAY_MS);
    require(has_begun || claims["nbf"].is_null(), "its time has not begun")?;

    let agent = match &claims[&settings.agent_claim] {
        Value::Null => default_agent.to_owned(),
        _ => name(&settings.agent_claim, "its agent claim is not a name")?,
    };
    // A client asks for the URL that its user typed, with or without a final slash.
    let is_ours = |audience: &str| match (&settings.audience, without_slash(audience)) {
        (Audience::OneOf(names), audience) => names.iter().any(|it| without_slash(it) == audience),
        (Audience::Gateway(url), audience) => audience.strip_prefix(url).is_some_and(|path| {
            let own = path.strip_prefix("/v1/agents/").and_then(|path| path.strip_prefix(&agent));
            matches!(own.unwrap_or(path), "" | "/mcp" | "/sse")
        }),
    };
    require(strings(&claims["aud"]).any(is_ours), "it is for another audience")?;

    if !has_scopes(settings, &claims) {
        return Err(AuthError::Scope);
    }
    let subject = name("sub", "it has no subject")?;
    let user = name(&settings.user_claim, "it lacks the claim that names the user")?;
    Ok(VerifiedJwt { subject, user, agent, expires_at, claims: text })
}

fn without_slash(url: &str) -> &str {
    url.strip_suffix('/').unwrap_or(url)
}

/// Whether a token has the required scopes. Entra gives a program's token `roles` in their place.
fn has_scopes(settings: &JwtSettings, claims: &Value) -> bool {
    let is_app = claims["scope"].is_null() && claims["scp"].is_null();
    let (required, names): (_, &[&str]) = match is_app && !settings.app_roles.is_empty() {
        true => (&settings.app_roles, &["roles"]),
        false => (&settings.scopes, &["scope", "scp"]),
    };
    let granted = || {
        let values = names.iter().flat_map(|name| strings(&claims[name]));
        // A role's name may have spaces.
        values.flat_map(|it| it.split(|letter| letter == ' ' && names != ["roles"]))
    };
    required.iter().all(|needed| {
        // Entra is asked for `api://<application>/<name>`, and puts the name alone in the token.
        let name = needed.strip_prefix("api://").and_then(|it| it.rsplit_once('/')).map(|it| it.1);
        granted().any(|scope| scope == needed || Some(scope) == name)
    })
}

/// The strings of a claim that is one string or a list.
fn strings(claim: &Value) -> impl Iterator<Item = &str> {
    let items = claim.as_array().map_or(std::slice::from_ref(claim), Vec::as_slice);
    items.iter().filter_map(Value::as_str)
}
