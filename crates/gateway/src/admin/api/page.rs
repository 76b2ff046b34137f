//! The small HTML pages that a person sees while signing in or connecting an account, and their cookies.

use std::time::Duration;

use axum::extract::Request;
use axum::response::{Html, IntoResponse, Response};
use bytes::Bytes;
use http::{HeaderMap, HeaderName, StatusCode, header};
use mcpool::internal::time::timeout;
use mcpool_store::internal::now_ms;
use mcpool_store::{Store, StoreError};
use serde::Serialize;
use serde::de::DeserializeOwned;

const MAX_FORM_BYTES: usize = 64 * 1024;
const FORM_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a person has for a step in their browser.
const STEP_SECONDS: i64 = 600;

/// The headers that keep these pages out of caches, frames and referrers: their URLs are secrets.
pub(super) const PRIVACY_HEADERS: [(&str, &str); 3] = [
    ("cache-control", "no-store"),
    ("referrer-policy", "same-origin"),
    (
        "content-security-policy",
        "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'",
    ),
];

/// A page that tells a person how things stand.
pub(super) struct Page {
    pub status: StatusCode,
    pub title: &'static str,
    /// The content, as HTML.
    pub body: String,
}

impl IntoResponse for Page {
    fn into_response(self) -> Response {
        let Self { status, title, body } = self;
        let page = format!(
            r#"<!doctype html><html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1"><title>{title} · mcpool</title>
<style>:root {{ color-scheme: light dark }} body {{ font: 1rem/1.5 system-ui; max-width: 34rem; margin: 4rem auto; padding: 0 1rem; overflow-wrap: anywhere }}
button, input {{ font: inherit; padding: .3rem .8rem }}</style>
<main><h1>{title}</h1>{body}</main></html>"#
        );
        (status, PRIVACY_HEADERS, Html(page)).into_response()
    }
}

pub(super) fn escape(text: &str) -> String {
    mcpool::internal::text::printable(text)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
}

pub(super) fn redirect(url: String) -> Response {
    (StatusCode::SEE_OTHER, PRIVACY_HEADERS, [(header::LOCATION, url)]).into_response()
}

/// A small body. One that is too large or too slow counts as empty.
pub(super) async fn read_form(request: Request) -> Bytes {
    let reading = timeout(FORM_TIMEOUT, axum::body::to_bytes(request.into_body(), MAX_FORM_BYTES));
    reading.await.ok().and_then(Result::ok).unwrap_or_default()
}

/// Encrypts a value for a browser to carry through one step. `purpose` keeps it from serving another.
pub(super) fn seal(
    store: &Store,
    purpose: &str,
    value: &impl Serialize,
) -> Result<String, StoreError> {
    store.encrypt(purpose, &serde_json::json!([now_ms() + STEP_SECONDS * 1000, value]).to_string())
}

/// What [`seal`] encrypted, unless it was altered or has expired.
pub(super) fn unseal<T: DeserializeOwned>(store: &Store, purpose: &str, sealed: &str) -> Option<T> {
    let (expires_at, value): (i64, T) =
        serde_json::from_str(&store.decrypt(purpose, sealed).ok()?).ok()?;
    (now_ms() < expires_at).then_some(value)
}

/// A cookie that scripts cannot read and, over https, that no other host can set.
pub(super) struct Cookie {
    name: String,
    is_secure: bool,
}

impl Cookie {
    /// The cookie of this name, for a gateway at `base`.
    pub fn new(base: &str, name: &str) -> Self {
        let is_secure = base.starts_with("https:");
        Self { name: format!("{}mcpool_{name}", if is_secure { "__Host-" } else { "" }), is_secure }
    }

    pub fn get<'a>(&self, headers: &'a HeaderMap) -> Option<&'a str> {
        let lines =
            headers.get_all(header::COOKIE).into_iter().filter_map(|line| line.to_str().ok());
        lines
            .flat_map(|line| line.split(';'))
            .find_map(|it| it.trim().strip_prefix(&self.name)?.strip_prefix('='))
    }

    /// The header that sets the cookie, or with an empty `value` removes it.
    pub fn set(&self, value: &str) -> (HeaderName, String) {
        let (age, secure) = (
            if value.is_empty() { 0 } else { STEP_SECONDS },
            if self.is_secure { "; Secure" } else { "" },
        );
        (
            header::SET_COOKIE,
            format!("{}={value}; Path=/; Max-Age={age}; HttpOnly; SameSite=Lax{secure}", self.name),
        )
    }
}
