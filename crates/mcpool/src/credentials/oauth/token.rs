//! Requests to an authorization server's endpoints.

use base64::Engine;
use bytes::Bytes;
use http::{Request, StatusCode, header};
use serde_json::Value;
use url::form_urlencoded::{Serializer, byte_serialize};

use super::{Issuer, assertion};
use crate::config::ClientAuth;
use crate::credentials::account::{Grant, union};
use crate::credentials::{Account, LoginError, now_ms, random_id};
use crate::net::{AddressClass, HttpError};

/// A token is renewed when a tenth of its life is left, but no earlier than this before its end.
const MARGIN_MS: u64 = 60_000;
const SECRET_FIELDS: &[&str] = &["code", "code_verifier", "device_code", "refresh_token", "token"];

impl Account {
    /// Asks for a token with these `scopes`. `old` is the grant that it renews.
    pub(super) async fn token(
        &self,
        issuer: &Issuer,
        form: &[(&str, &str)],
        scopes: &[String],
        old: Option<&Grant>,
    ) -> Result<Grant, LoginError> {
        let (asked_at, serial) = (now_ms(), random_id()?);
        let form = [form, &[("resource", &issuer.resource)]].concat();
        let answer = self.post_form(issuer, &issuer.token_url, &form).await?;
        let text = |name: &str| answer[name].as_str().filter(|text| !text.is_empty());
        let token =
            text("access_token").filter(|token| http::HeaderValue::try_from(*token).is_ok());
        let token = token.ok_or_else(|| {
            LoginError::Protocol(
                "the authorization server gave no usable `access_token`".to_owned(),
            )
        })?;
        let refresh_token =
            text("refresh_token").map(Into::into).or(old.and_then(|old| old.refresh_token.clone()));
        let seconds = answer["expires_in"].as_f64().or_else(|| text("expires_in")?.parse().ok());
        let life = seconds.filter(|seconds| *seconds > 0.0).map(|seconds| (seconds * 1e3) as u64);
        let expires_at = life.map(|life| asked_at.saturating_add(life));
        let is_renewable =
            refresh_token.is_some() || form.contains(&("grant_type", "client_credentials"));
        let renew_at = expires_at.zip(life).map(|(at, life)| at - (life / 10).min(MARGIN_MS));
        Ok(Grant {
            login: old.map_or(&serial, |old| &old.login).clone(),
            serial,
            token: token.to_owned(),
            refresh_token,
            expires_at,
            renew_at: renew_at.filter(|_| is_renewable),
            scopes: union(scopes.iter().map(String::as_str).chain(text("scope"))),
            issuer: Some(issuer.clone()),
        })
    }

    /// Posts a form as the client. Empty fields are left out.
    pub(super) async fn post_form(
        &self,
        issuer: &Issuer,
        url: &str,
        form: &[(&str, &str)],
    ) -> Result<Value, LoginError> {
        let (oauth, client) = (self.oauth()?.0, &issuer.client);
        let configured = oauth.client_secret.as_ref().filter(|_| client.registration.is_none());
        let secret = client.secret.as_ref().or(configured).map_or("", String::as_str);
        let mut head = Request::post(self.endpoint(url)?.as_str())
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
                signed =
                    assertion::sign(oauth.private_key.as_deref(), &client.id, &issuer.name).await?;
                form.extend([
                    ("client_id", &*client.id),
                    ("client_assertion_type", assertion::TYPE),
                ]);
                form.push(("client_assertion", &signed));
            }
        }
        form.retain(|(_, value)| !value.is_empty());
        let body = Serializer::new(String::new()).extend_pairs(&form).finish();
        let sent = form.iter().filter(|(name, _)| SECRET_FIELDS.contains(name));
        let sent: Vec<_> = sent.map(|(_, value)| *value).chain([secret]).collect();
        let answer = self.post(issuer.named_from, head, body, &sent).await;
        if let (Err(LoginError::Refused { code, .. }), Some(key)) = (&answer, &client.registration)
            && code == "invalid_client"
        {
            let _ = self.login_store().delete(key).await;
        }
        answer
    }

    /// The JSON of a successful answer. `sent` are the secrets in the request.
    pub(super) async fn post(
        &self,
        named_from: Option<AddressClass>,
        mut head: http::request::Builder,
        body: String,
        sent: &[&str],
    ) -> Result<Value, LoginError> {
        if let Some(agent) = &self.oauth()?.0.user_agent {
            head = head.header(header::USER_AGENT, agent);
        }
        let request = head.header(header::ACCEPT, "application/json").body(Bytes::from(body));
        let response =
            self.http(named_from)?.send(request.map_err(|_| HttpError::Invalid)?).await?;
        let status = response.status();
        let answer: Value = serde_json::from_slice(response.body()).unwrap_or_default();
        let said = format!("the authorization server answered HTTP {}", status.as_u16());
        match answer["error"].as_str() {
            _ if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS => {
                Err(LoginError::Unreachable(said))
            }
            Some("temporarily_unavailable" | "server_error") => Err(LoginError::Unreachable(said)),
            // Some servers, GitHub among them, report an error with status 200.
            Some(code) if !code.is_empty() => Err(LoginError::Refused {
                code: self.quote(code, sent),
                reason: self.quote(answer["error_description"].as_str().unwrap_or_default(), sent),
            }),
            _ if status.is_success() => Ok(answer),
            _ if matches!(status.as_u16(), 400 | 401) => Err(LoginError::Refused {
                code: format!("HTTP {}", status.as_u16()),
                reason: String::new(),
            }),
            _ => Err(LoginError::Protocol(said)),
        }
    }
}
