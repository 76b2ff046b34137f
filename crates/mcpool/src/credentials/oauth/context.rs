//! The settings and the HTTP requests that every OAuth step uses.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response, StatusCode, header};
use serde_json::Value;
use url::{Position, Url};

use super::quirks;
use crate::config::{Auth, OAuth, RemoteEndpoint, ServerEndpoint};
use crate::credentials::{Account, LoginError};
use crate::net::{AddressClass, HttpClient, HttpError, TlsSettings, is_loopback};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_RESPONSE_BYTES: usize = 1024 * 1024;

/// An account whose server uses OAuth, with that server's settings.
#[derive(Clone, Copy)]
pub(in crate::credentials) struct OAuthContext<'a> {
    pub account: &'a Arc<Account>,
    pub settings: &'a OAuth,
    pub remote: &'a RemoteEndpoint,
}

impl<'a> OAuthContext<'a> {
    /// Fails if the account's server does not use OAuth.
    pub fn new(account: &'a Arc<Account>) -> Result<Self, LoginError> {
        match (account.auth(), &account.config().endpoint) {
            (Auth::OAuth(settings), ServerEndpoint::Remote(remote)) => {
                Ok(Self { account, settings, remote })
            }
            _ => Err(LoginError::Settings(format!(
                "the server {:?} takes no login; give it `auth: oauth` or `auth: secret`",
                account.owner().server
            ))),
        }
    }

    /// Makes text from another party safe to show.
    pub(super) fn sanitize(self, text: impl Display) -> String {
        self.account.sanitize(text, &[])
    }

    /// The MCP server's URL, without the parts that may hold a secret.
    pub(super) fn server_url(self) -> Result<Url, LoginError> {
        let mut url = Url::parse(&self.remote.url)
            .map_err(|error| LoginError::Settings(format!("`url` is not a URL: {error}")))?;
        let _ = (url.set_username(""), url.set_password(None));
        url.set_query(None);
        url.set_fragment(None);
        Ok(url)
    }

    /// A client for URLs that an MCP server in `referrer_class` supplied, or with `None` for URLs
    /// from the config.
    pub(super) fn http_client(
        self,
        referrer_class: Option<AddressClass>,
    ) -> Result<HttpClient, LoginError> {
        let config = self.account.config();
        let referrer_class = referrer_class.filter(|_| !config.credentials.allow_private_addresses);
        let origin = self.server_url()?.origin();
        Ok(HttpClient::with_network(
            self.account.io().network.clone(),
            TlsSettings::for_server(config, self.remote).with_platform_roots(),
            referrer_class.map(|class| (class, origin)),
            REQUEST_TIMEOUT,
            MAX_RESPONSE_BYTES,
        )
        .with_headers_of(self.remote)?)
    }

    /// Parses the URL of an authorization server's endpoint. Plain `http` is accepted only if the
    /// MCP server uses it too, or if both are on this machine.
    pub(super) fn validate_endpoint(self, text: &str) -> Result<Url, LoginError> {
        let server = self.server_url()?;
        let may_be_plain =
            |url| server.scheme() == "http" || (is_loopback(url) && is_loopback(&server));
        match Url::parse(text) {
            Ok(url)
                if url.scheme() == "https" || (url.scheme() == "http" && may_be_plain(&url)) =>
            {
                Ok(url)
            }
            _ => Err(LoginError::Protocol(format!(
                "the authorization server's endpoint {} is not an https URL",
                self.sanitize(text)
            ))),
        }
    }

    /// Posts to an authorization server, and returns the JSON of a successful response.
    /// `sent_secrets` are the secrets in the request, which an error must not quote.
    pub(super) async fn post(
        self,
        referrer_class: Option<AddressClass>,
        mut head: http::request::Builder,
        body: String,
        sent_secrets: &[&str],
    ) -> Result<Value, LoginError> {
        if let Some(agent) = &self.settings.user_agent {
            head = head.header(header::USER_AGENT, agent);
        }
        let request = head.header(header::ACCEPT, "application/json").body(Bytes::from(body));
        let client = self.http_client(referrer_class)?;
        let response =
            self.send_within_origin(&client, request.map_err(|_| HttpError::Invalid)?).await?;
        let (status, answer) = (response.status(), quirks::parse_answer(response.body()));
        let summary = format!("the authorization server answered HTTP {}", status.as_u16());
        let sanitize = |text: &str| self.account.sanitize(text, sent_secrets);
        match answer["error"].as_str() {
            _ if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS => {
                Err(LoginError::Unreachable(summary))
            }
            Some("temporarily_unavailable" | "server_error") => {
                Err(LoginError::Unreachable(summary))
            }
            // Some servers, GitHub among them, report an error with status 200.
            Some(code) if !code.is_empty() => {
                let reason = sanitize(answer["error_description"].as_str().unwrap_or_default());
                Err(refusal(sanitize(code), reason))
            }
            _ if status.is_success() => Ok(answer),
            _ if matches!(status.as_u16(), 400 | 401) => Err(LoginError::Refused {
                code: format!("HTTP {}", status.as_u16()),
                reason: String::new(),
            }),
            _ => Err(LoginError::Protocol(summary)),
        }
    }

    /// Sends a request, and again if it is redirected within its origin, as for a final slash.
    async fn send_within_origin(
        self,
        client: &HttpClient,
        mut request: Request<Bytes>,
    ) -> Result<Response<Bytes>, LoginError> {
        let response = client.send(request.clone()).await?;
        let location = response.headers().get(header::LOCATION).and_then(|it| it.to_str().ok());
        let is_moved = matches!(response.status().as_u16(), 301 | 302 | 307 | 308);
        let url = Url::parse(&request.uri().to_string()).map_err(|_| HttpError::Invalid)?;
        let Some(next) = location.filter(|_| is_moved).and_then(|it| url.join(it).ok()) else {
            return Ok(response);
        };
        if next.origin() != url.origin() {
            return Err(LoginError::Protocol(format!(
                "the authorization server redirects to {}, another origin; if that is its token \
                 endpoint, put it in `oauth.token_url`",
                self.sanitize(&next[..Position::AfterPath])
            )));
        }
        *request.uri_mut() = next.as_str().parse().map_err(|_| HttpError::Invalid)?;
        Ok(client.send(request).await?)
    }
}

/// The error for an OAuth error code, with the setting that gets round it if there is one.
pub(super) fn refusal(code: String, reason: String) -> LoginError {
    let reason = format!("{reason}{}", quirks::advice(&code, &reason));
    LoginError::Refused { code, reason: reason.trim_start_matches("; ").to_owned() }
}
