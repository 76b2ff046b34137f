//! The pages on which a user logs in to a server: that of a one-time link, and the OAuth
//! callback.

use std::sync::Arc;

use axum::Extension;
use axum::extract::{Path, RawQuery, Request, State};
use axum::response::{IntoResponse, Response};
use http::{HeaderMap, Method, StatusCode, header};
use mcpool::internal::logins::LoginLinkTarget;
use mcpool::{LoginError, LoginOptions, LoginStep};

use super::logins::status_of;
use super::sign_in_pages::{send_to_provider, signed_in_user};
use crate::admin::api::operation::Operation;
use crate::admin::api::page::{Cookie, PRIVACY_HEADERS, Page, escape, read_form, seal, unseal};
use crate::admin::api::{ApiState, BaseUrl};
use crate::sign_in::{Purpose, SignInError};

const CALLBACK: &str = "/oauth/callback";
/// The cookie that ties the callback to the browser that followed the link.
const COOKIE: &str = "login";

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

/// Whether the browser need not sign in before it uses a link. Where people can sign in, a user's link
/// works only for that user, so that nobody can be led to connect their account for somebody else.
async fn is_identified(
    state: &ApiState,
    base: &str,
    link: &LoginLinkTarget,
    headers: &HeaderMap,
) -> Result<bool, SignInError> {
    let Some(owner) = &link.user else { return Ok(true) };
    refuse_suspended(state, owner).await?;
    Ok(state.auth.settings().login.is_none()
        || signed_in_user(state, base, headers).as_ref() == Some(owner))
}

async fn refuse_suspended(state: &ApiState, owner: &str) -> Result<(), SignInError> {
    state.auth.follower.renew().await.map_err(|_| SignInError::Unavailable)?;
    match state.auth.follower.is_suspended(owner) {
        true => Err(SignInError::denied("the account that this link is for is suspended")),
        false => Ok(()),
    }
}

/// Shows a link's page. This does not use the link up, since chat programs fetch links to
/// preview them.
async fn show_link(
    State(state): State<Arc<ApiState>>,
    Extension(BaseUrl(base)): Extension<BaseUrl>,
    Path(ticket): Path<String>,
    headers: HeaderMap,
) -> Result<Response, Page> {
    let link = state.pool.link(&ticket).await?;
    if !is_identified(&state, &base, &link, &headers).await? {
        return Ok(send_to_provider(&state, &base, Purpose::FollowLink(ticket)).await?);
    }
    let LoginLinkTarget { agent, server, user, takes_secret, .. } = link;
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
    Ok(Page { status: StatusCode::OK, title: "Connect your account", body }.into_response())
}

/// Uses a link up: stores the secret from its form, or redirects to the server's OAuth login.
async fn follow_link(
    State(state): State<Arc<ApiState>>,
    Extension(BaseUrl(base)): Extension<BaseUrl>,
    Path(ticket): Path<String>,
    request: Request,
) -> Result<Response, Page> {
    let link = state.pool.link(&ticket).await?;
    if !is_identified(&state, &base, &link, request.headers()).await? {
        return Ok(send_to_provider(&state, &base, Purpose::FollowLink(ticket)).await?);
    }
    if link.takes_secret {
        let secret = form_field(&read_form(request).await, "secret");
        let secret =
            secret.ok_or_else(|| LoginError::Input("the form has no secret".to_owned()))?;
        state.pool.consume_link(&ticket).await?;
        link.agent.store_secret(&link.server, &secret).await?;
        return Ok(connected().into_response());
    }
    let options = LoginOptions::default().redirect_uri(format!("{base}{CALLBACK}"));
    let login = link.agent.login_with(&link.server, options).await?;
    state.pool.consume_link(&ticket).await?;
    let LoginStep::Visit { url, .. } = login.step() else {
        return Ok(connected().into_response());
    };
    let login_state =
        url.split_once('?').and_then(|(_, query)| form_field(query.as_bytes(), "state"));
    let sealed =
        seal(&state.store, COOKIE, &(login_state, link.user)).map_err(SignInError::from)?;
    let headers = [(header::LOCATION, url.clone()), Cookie::new(&base, COOKIE).set(&sealed)];
    Ok((StatusCode::SEE_OTHER, PRIVACY_HEADERS, headers).into_response())
}

/// Finishes an OAuth login, if this browser started it.
async fn callback(
    State(state): State<Arc<ApiState>>,
    Extension(BaseUrl(base)): Extension<BaseUrl>,
    RawQuery(query): RawQuery,
    headers: HeaderMap,
) -> Result<Page, Page> {
    let query = query.unwrap_or_default();
    let started = Cookie::new(&base, COOKIE)
        .get(&headers)
        .and_then(|sealed| unseal::<(String, Option<String>)>(&state.store, COOKIE, sealed));
    let answered = form_field(query.as_bytes(), "state");
    let Some((_, owner)) =
        started.filter(|(login_state, _)| Some(login_state) == answered.as_ref())
    else {
        let reason = "it was not started in this browser; open a new link here";
        return Err(LoginError::Input(reason.to_owned()).into());
    };
    if let Some(owner) = owner {
        refuse_suspended(&state, &owner).await?;
    }
    state.pool.finish_login(&format!("?{query}")).await?;
    Ok(connected())
}

fn form_field(form: &[u8], name: &str) -> Option<String> {
    url::form_urlencoded::parse(form).find(|pair| pair.0 == name).map(|pair| pair.1.into_owned())
}

fn connected() -> Page {
    Page {
        status: StatusCode::OK,
        title: "Connected",
        body: "<p>You can close this page.</p>".to_owned(),
    }
}

impl From<LoginError> for Page {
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
