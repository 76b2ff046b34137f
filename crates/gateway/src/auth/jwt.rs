//! Verification of a JWT's form and claims. `jwk.rs` verifies its signature.

use std::sync::Arc;

use bytes::Bytes;
use mcpool_store::internal::now_ms;
use serde::Deserialize;
use serde_json::Value;

use super::AuthError;
use super::jwk::decode_base64url;
use super::jwks::Issuer;
use super::live_settings::Issuers;
use super::person::{Person, Resource, claimed_agents};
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

/// A JWT taken apart. Nothing in it is verified yet.
pub(crate) struct Jwt<'a> {
    header: JwtHeader,
    text: Bytes,
    claims: Value,
    message: &'a str,
    signature: Vec<u8>,
}

impl<'a> Jwt<'a> {
    pub fn parse(token: &'a str) -> Option<Self> {
        let (message, signature) =
            token.rsplit_once('.').filter(|_| token.len() <= MAX_TOKEN_BYTES)?;
        let (header, claims) = message.split_once('.')?;
        let header: JwtHeader = serde_json::from_slice(&decode_base64url(header)?).ok()?;
        let text = Bytes::from(decode_base64url(claims)?);
        let (claims, signature) =
            (serde_json::from_slice(&text).ok()?, decode_base64url(signature)?);
        header.crit.is_none().then_some(Self { header, text, claims, message, signature })
    }

    /// Checks the signature, the issuer and the times. Gives the claims, and the expiry with the
    /// leeway added.
    pub async fn verify(
        &self,
        keys: &Arc<Issuer>,
        issuer: &str,
    ) -> Result<(&Value, i64), AuthError> {
        let Self { header, claims, message, signature, .. } = self;
        require(claims["iss"] == issuer, "it is from another issuer")?;
        keys.verify_signature(&header.alg, header.kid.as_deref(), message.as_bytes(), signature)
            .await?;
        let time = |claim: &str| claims[claim].as_f64().map(|seconds| (seconds * 1000.0) as i64);
        let expires_at =
            time("exp").ok_or(AuthError::Invalid("it has no expiry"))?.saturating_add(LEEWAY_MS);
        if now_ms() >= expires_at {
            return Err(AuthError::EXPIRED);
        }
        let has_begun = time("nbf").is_some_and(|start| start <= now_ms() + LEEWAY_MS);
        require(has_begun || claims["nbf"].is_null(), "its time has not begun")?;
        Ok((claims, expires_at))
    }

    /// The person, if one entry of `auth.jwt` takes the token. One that names no agent is for
    /// `default_agent`.
    pub(super) async fn person(
        &self,
        issuers: &Issuers,
        default_agent: &str,
    ) -> Result<Person, AuthError> {
        let mut outcome = Err(AuthError::Invalid("it is from another issuer"));
        for (settings, keys) in issuers.iter().filter(|(it, _)| self.claims["iss"] == it.issuer) {
            let (_, expires_at) = self.verify(keys, &settings.issuer).await?;
            outcome = self.person_under(settings, expires_at, default_agent);
            if outcome.is_ok() {
                break;
            }
        }
        outcome
    }

    pub(super) fn is_from(&self, issuer: &str) -> bool {
        self.claims["iss"] == issuer
    }

    fn person_under(
        &self,
        settings: &JwtSettings,
        expires_at: i64,
        default_agent: &str,
    ) -> Result<Person, AuthError> {
        let claims = &self.claims;
        let name = |claim: &str, reason| {
            claims[claim].as_str().filter(|it| !it.is_empty()).ok_or(AuthError::Invalid(reason))
        };
        let claimed_agents = claimed_agents(&claims[&settings.agent_claim], default_agent)?;
        let resource = |audience: &str| match &settings.audience {
            Audience::OneOf(names) => names
                .iter()
                .any(|it| without_slash(it) == without_slash(audience))
                .then_some(Resource::Api),
            Audience::Gateway(url) => Resource::at(url, audience).map(|resource| match resource {
                Resource::AllAgents => Resource::Api,
                Resource::OwnAgent => Resource::AllAgents,
                other => other,
            }),
        };
        let resources: Vec<_> = strings(&claims["aud"]).filter_map(resource).collect();
        require(!resources.is_empty(), AuthError::OTHER_AUDIENCE)?;
        if !has_scopes(settings, claims) {
            return Err(AuthError::Scope);
        }
        require(
            !is_unverified(&settings.user_claim, claims.get("email_verified")),
            "its email address is not verified",
        )?;
        let subject = name("sub", "it has no subject")?;
        let user = name(&settings.user_claim, "it lacks the claim that names the user")?;
        Ok(Person {
            principal: format!("jwt:{}{subject}", settings.subject_prefix),
            user: format!("{}{user}", settings.user_prefix),
            claims: self.text.clone(),
            claimed_agents,
            resources,
            expires_at,
            sign_in: None,
        })
    }
}

fn require(holds: bool, reason: &'static str) -> Result<(), AuthError> {
    if holds { Ok(()) } else { Err(AuthError::Invalid(reason)) }
}

/// Whether users are named by their email address, and the issuer doubts this one.
pub(crate) fn is_unverified(user_claim: &str, email_verified: Option<&Value>) -> bool {
    user_claim == "email" && email_verified.is_some_and(|it| it == false || it == "false")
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
pub(crate) fn strings(claim: &Value) -> impl Iterator<Item = &str> {
    let items = claim.as_array().map_or(std::slice::from_ref(claim), Vec::as_slice);
    items.iter().filter_map(Value::as_str)
}
