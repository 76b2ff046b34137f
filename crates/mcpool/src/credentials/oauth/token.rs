//! Requests in which the client authenticates: to the token, device and revocation endpoints.

use base64::Engine;
use futures_util::future::BoxFuture;
use http::{Request, header};
use serde_json::Value;
use url::form_urlencoded::{Serializer, byte_serialize};

use super::{Issuer, OAuthContext, assertion, quirks};
use crate::config::ClientAuth;
use crate::credentials::grant::{Grant, merge_scopes};
use crate::credentials::{LoginError, now_ms, random_id};

/// The most time before its expiry at which a token is renewed. Within this limit, renewal is due
/// when a tenth of the token's lifetime is left.
const MAX_RENEWAL_MARGIN_MS: u64 = 60_000;
/// The form fields whose values are redacted from errors.
const SECRET_FIELDS: &[&str] = &["code", "code_verifier", "device_code", "refresh_token", "token"];

/// Asks the token endpoint for a grant with these `scopes`. `old` is the grant being renewed.
pub(super) async fn request_token(
    context: OAuthContext<'_>,
    issuer: &Issuer,
    form: &[(&str, &str)],
    scopes: &[String],
    old: Option<&Grant>,
) -> Result<Grant, LoginError> {
    let (requested_at, serial) = (now_ms(), random_id()?);
    let form = [form, &[("resource", &issuer.resource)]].concat();
    let answer = post_form(context, issuer, &issuer.token_url, &form).await?;
    let answer = quirks::user_token(&answer);
    let text = |name: &str| answer[name].as_str().filter(|text| !text.is_empty());
    let token = text("access_token").filter(|token| http::HeaderValue::try_from(*token).is_ok());
    let token = token.ok_or_else(|| {
        LoginError::Protocol("the authorization server gave no usable `access_token`".to_owned())
    })?;
    let refresh_token =
        text("refresh_token").map(Into::into).or(old.and_then(|old| old.refresh_token.clone()));
    let seconds = answer["expires_in"].as_f64().or_else(|| text("expires_in")?.parse().ok());
    let seconds = seconds.or_else(|| quirks::jwt_lifetime(token, requested_at));
    let lifetime = seconds.filter(|seconds| *seconds > 0.0).map(|seconds| (seconds * 1e3) as u64);
    let expires_at = lifetime.map(|lifetime| requested_at.saturating_add(lifetime));
    let is_renewable =
        refresh_token.is_some() || form.contains(&("grant_type", "client_credentials"));
    let margin = lifetime.map(|lifetime| (lifetime / 10).min(MAX_RENEWAL_MARGIN_MS));
    let renew_at = expires_at.zip(margin).map(|(at, margin)| at - margin);
    Ok(Grant {
        login_id: old.map_or(&serial, |old| &old.login_id).clone(),
        serial,
        token: token.to_owned(),
        refresh_token,
        expires_at,
        renew_at: renew_at.filter(|_| is_renewable),
        scopes: merge_scopes(scopes.iter().map(String::as_str).chain(text("scope"))),
        renewal_scope: Some(match old {
            Some(_) => form.iter().find(|it| it.0 == "scope").map_or("", |it| it.1).to_owned(),
            None => quirks::renewal_scope(scopes, text("scope")),
        }),
        issuer: Some(issuer.clone()),
    })
}

/// Posts a form with the client's authentication. Empty fields are left out.
pub(super) fn post_form<'a>(
    context: OAuthContext<'a>,
    issuer: &'a Issuer,
    url: &'a str,
    form: &'a [(&'a str, &'a str)],
) -> BoxFuture<'a, Result<Value, LoginError>> {
    Box::pin(async move {
        let (settings, client) = (context.settings, &issuer.client);
        let configured =
            settings.client_secret.as_ref().filter(|_| client.registration_key.is_none());
        let secret = client.secret.as_ref().or(configured).map_or("", String::as_str);
        let mut head = Request::post(context.validate_endpoint(url)?.as_str())
            .header(header::CONTENT_TYPE, "application/x-www-form-urlencoded");
        let mut form = form.to_vec();
        let signed;
        match client.method {
            ClientAuth::None => form.push(("client_id", &client.id)),
            ClientAuth::ClientSecretPost => {
                form.extend([("client_id", &*client.id), ("client_secret", secret)]);
            }
            ClientAuth::ClientSecretBasic => {
                let encode = |text: &str| byte_serialize(text.as_bytes()).collect::<String>();
                let pair = format!("{}:{}", encode(&client.id), encode(secret));
                let pair = base64::engine::general_purpose::STANDARD.encode(pair);
                head = head.header(header::AUTHORIZATION, format!("Basic {pair}"));
            }
            ClientAuth::PrivateKeyJwt => {
                signed = assertion::sign(settings, issuer).await?;
                form.extend([
                    ("client_id", &*client.id),
                    ("client_assertion_type", assertion::TYPE),
                ]);
                form.push(("client_assertion", &signed));
            }
        }
        form.retain(|(_, value)| !value.is_empty());
        let body = Serializer::new(String::new()).extend_pairs(&form).finish();
        let secrets = form.iter().filter(|(name, _)| SECRET_FIELDS.contains(name));
        let secrets: Vec<_> = secrets.map(|(_, value)| *value).chain([secret]).collect();
        // An endpoint that the operator wrote may be at any address.
        let is_configured = settings.token_url.as_deref() == Some(url);
        let answer = context
            .post(issuer.referrer_class.filter(|_| !is_configured), head, body, &secrets)
            .await;
        // The authorization server has forgotten the client, so the next login must register again.
        if let (Err(LoginError::Refused { code, .. }), Some(key)) =
            (&answer, &client.registration_key)
            && code == "invalid_client"
        {
            let _ = context.account.login_store().delete(key).await;
        }
        answer
    })
}
