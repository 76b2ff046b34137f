//! What a JWT must say.

use std::sync::Arc;

use bytes::Bytes;
use mcpool_store::internal::now_ms;
use serde::Deserialize;
use serde_json::Value;

use super::AuthError;
use super::jwks::{Issuer, decode};
use super::settings::{Audience, JwtSettings};

/// Clocks differ.
const LEEWAY_MS: i64 = 5_000;
/// Tokens with hundreds of groups fit.
const MAX_BYTES: usize = 16 * 1024;

#[derive(Deserialize)]
struct Header {
    alg: String,
    kid: Option<String>,
    crit: Option<Value>,
}

pub(super) struct Bearer {
    pub subject: String,
    pub user: String,
    pub agent: String,
    pub expires_at: i64,
    /// As JSON.
    pub claims: Bytes,
}

pub(super) async fn verify(
    issuer: &Arc<Issuer>,
    token: &str,
    default_agent: &str,
) -> Result<Bearer, AuthError> {
    let parts = || {
        let (message, signature) = token.rsplit_once('.').filter(|_| token.len() <= MAX_BYTES)?;
        let (header, claims) = message.split_once('.')?;
        let header: Header = serde_json::from_slice(&decode(header)?).ok()?;
        header.crit.is_none().then_some((header, decode(claims)?, message, decode(signature)?))
    };
    let (header, claims, message, signature) = parts().ok_or(AuthError::UNKNOWN)?;
    let signer = (&*header.alg, header.kid.as_deref());
    issuer.check_signature(signer, message.as_bytes(), &signature).await?;
    read(&issuer.settings, claims.into(), default_agent)
}

fn read(settings: &JwtSettings, text: Bytes, default_agent: &str) -> Result<Bearer, AuthError> {
    let claims: Value = serde_json::from_slice(&text).map_err(|_| AuthError::UNKNOWN)?;
    let require = |holds: bool, fault| if holds { Ok(()) } else { Err(AuthError::Invalid(fault)) };
    let name = |claim: &str, fault| match claims[claim].as_str() {
        Some(name) if !name.is_empty() => Ok(name.to_owned()),
        _ => Err(AuthError::Invalid(fault)),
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
    let is_ours = |audience: &str| match &settings.audience {
        Audience::OneOf(names) => names.iter().any(|name| name == audience),
        Audience::Gateway(url) => audience.strip_prefix(url).is_some_and(|path| {
            let own = path.strip_prefix("/v1/agents/").and_then(|path| path.strip_prefix(&agent));
            matches!(own.unwrap_or(path), "" | "/" | "/mcp" | "/sse")
        }),
    };
    require(texts(&claims["aud"]).any(is_ours), "it is for another audience")?;

    let granted =
        || texts(&claims["scope"]).chain(texts(&claims["scp"])).flat_map(|it| it.split(' '));
    if !settings.scopes.iter().all(|needed| granted().any(|scope| scope == needed)) {
        return Err(AuthError::Scope);
    }
    let subject = name("sub", "it has no subject")?;
    let user = name(&settings.user_claim, "it lacks the claim that names the user")?;
    Ok(Bearer { subject, user, agent, expires_at, claims: text })
}

/// A claim that is a string or a list of them.
fn texts(claim: &Value) -> impl Iterator<Item = &str> {
    let items = claim.as_array().map_or(std::slice::from_ref(claim), Vec::as_slice);
    items.iter().filter_map(Value::as_str)
}
