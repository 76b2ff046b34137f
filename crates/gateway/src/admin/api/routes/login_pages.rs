//! The pages on which a user logs in to a server: that of a one-time link, and the OAuth
//! callback.

use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::extract::{Path, RawQuery, Request, State};
use axum::response::{Html, IntoResponse, Response};
use http::{HeaderMap, Method, StatusCode, header};
use mcpool::internal::logins::LoginLinkTarget;
use mcpool::internal::time::timeout;
use mcpool::{LoginError, LoginOptions, LoginStep};

use super::logins::status_of;
use crate::admin::api::operation::Operation;
use crate::admin::api::{ApiState, BaseUrl};

const CALLBACK: &str = "/oauth/callback";
/// The cookie that ties the callback to the browser that followed the link.
const COOKIE: &str = "mcpool_login";
const MAX_FORM_BYTES: usize = 64 * 1024;
const FORM_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) fn operations() -> Vec<Operation> {
    const LINK: &str = "/login/{ticket}";
    vec![
        Operation::new("showLoginLink", Method::GET, LINK, "The page of a one-time link")
            .public()
            .plain_response(200)
            .handler(show_link),
        Operation::new("followLoginLink", Method::POST, LINK, "That page's form")
            .public()
            .plain_response(200)
            .plain_response(303)
            .handler(follow_link),
        Operation::new(
            "finishLogin",
            Method::GET,
            CALLBACK,
            "Where a browser comes back from a login",
        )
        .public()
        .plain_response(200)
        .handler(callback),
    ]
}

/// Shows a link's page. This does not use the link up, since chat programs fetch links to
/// preview them.
async fn show_link(
    State(state): State<Arc<ApiState>>,
    Path(ticket): Path<String>,
) -> Result<LoginPage, LoginPage> {
    let LoginLinkTarget { agent, server, user, takes_secret, .. } =
        state.pool.link(&ticket).await?;
    let whom = match user {
        Some(user) => format!("on behalf of <b>{}</b>. Go on only if that is you", escape(&user)),
        None => "on behalf of all who use it".to_owned(),
    };
    let field = match takes_secret {
        true => {
            r#"<label>Secret <input type="password" name="secret" autocomplete="off" required></label> "#
        }
        false => "",
    };
    let body = format!(
        r#"<p>The agent <b>{}</b> will use your account at <b>{}</b> {whom}.</p>
<form method="post">{field}<button>Connect</button></form>"#,
        escape(agent.name()),
        escape(&server),
    );
    Ok(LoginPage { status: StatusCode::OK, title: "Connect your account", body })
}

/// Uses a link up: stores the secret from its form, or redirects to the server's OAuth login.
async fn follow_link(
    State(state): State<Arc<ApiState>>,
    Extension(BaseUrl(base)): Extension<BaseUrl>,
    Path(ticket): Path<String>,
    request: Request,
) -> Result<Response, LoginPage> {
    let link = state.pool.link(&ticket).await?;
    if link.takes_secret {
        let form = timeout(FORM_TIMEOUT, axum::body::to_bytes(request.into_body(), MAX_FORM_BYTES));
        let secret =
            form.await.ok().and_then(Result::ok).and_then(|form| form_field(&form, "secret"));
        let secret =
            secret.ok_or_else(|| LoginError::Input("the form has no secret".to_owned()))?;
        state.pool.consume_link(&ticket).await?;
        link.agent.store_secret(&link.server, &secret).await?;
        return Ok(LoginPage::connected().into_response());
    }
    let options = LoginOptions::default().redirect_uri(format!("{base}{CALLBACK}"));
    let login = link.agent.login_with(&link.server, options).await?;
    state.pool.consume_link(&ticket).await?;
    let LoginStep::Visit { url, .. } = login.step() else {
        return Ok(LoginPage::connected().into_response());
    };
    let state = url.split_once('?').and_then(|(_, query)| form_field(query.as_bytes(), "state"));
    let secure = if base.starts_with("https:") { "; Secure" } else { "" };
    let cookie =
        format!("{COOKIE}={}; Path=/; HttpOnly; SameSite=Lax{secure}", state.unwrap_or_default());
    let headers = [(header::LOCATION, url.clone()), (header::SET_COOKIE, cookie)];
    Ok((StatusCode::SEE_OTHER, PRIVACY_HEADERS, headers).into_response())
}

/// Finishes an OAuth login, if this browser started it.
async fn callback(
    State(state): State<Arc<ApiState>>,
    RawQuery(query): RawQuery,
    headers: HeaderMap,
) -> Result<LoginPage, LoginPage> {
    let query = query.unwrap_or_default();
    let expected =
        format!("{COOKIE}={}", form_field(query.as_bytes(), "state").unwrap_or_default());
    let cookies = headers.get_all(header::COOKIE).into_iter().filter_map(|line| line.to_str().ok());
    if !cookies.flat_map(|line| line.split(';')).any(|cookie| cookie.trim() == expected) {
        let reason = "it was not started in this browser; open a new link here";
        return Err(LoginError::Input(reason.to_owned()).into());
    }
    state.pool.finish_login(&format!("?{query}")).await?;
    Ok(LoginPage::connected())
}

fn form_field(form: &[u8], name: &str) -> Option<String> {
    url::form_urlencoded::parse(form).find(|pair| pair.0 == name).map(|pair| pair.1.into_owned())
}

/// The headers that keep these pages out of caches, frames and referrers: their URLs are secrets.
const PRIVACY_HEADERS: [(&str, &str); 3] = [
    ("cache-control", "no-store"),
    ("referrer-policy", "same-origin"),
    (
        "content-security-policy",
        "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'",
    ),
];

/// A small HTML page that tells a user how a login stands.
struct LoginPage {
    status: StatusCode,
    title: &'static str,
    /// The content, as HTML.
    body: String,
}

impl LoginPage {
    fn connected() -> Self {
        Self {
            status: StatusCode::OK,
            title: "Connected",
            body: "<p>You can close this page.</p>".to_owned(),
        }
    }
}

impl From<LoginError> for LoginPage {
    fn from(error: LoginError) -> Self {
        let reason = match &error {
            // Anyone can ask for these pages, and the store's errors name its path.
            LoginError::Store(_) => {
                tracing::warn!(target: "mcpool_gateway::api::login_pages", "a login failed: {error}");
                "the gateway's store is not available".to_owned()
            }
            _ => escape(&error.to_string()),
        };
        Self {
            status: status_of(&error),
            title: "Not connected",
            body: format!("<p>The login failed: {reason}.</p>"),
        }
    }
}

impl IntoResponse for LoginPage {
    fn into_response(self) -> Response {
        let Self { status, title, body } = self;
        let page = format!(
            r#"<!doctype html><html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1"><title>{title} · mcpool</title>
<style>:root {{ color-scheme: light dark }} body {{ font: 1rem/1.5 system-ui; max-width: 34rem; margin: 4rem auto; padding: 0 1rem }}
button, input {{ font: inherit; padding: .3rem .8rem }}</style>
<h1>{title}</h1>{body}</html>"#
        );
        (status, PRIVACY_HEADERS, Html(page)).into_response()
    }
}

fn escape(text: &str) -> String {
    mcpool::internal::text::printable(text)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
}
