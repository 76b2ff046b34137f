//! The pages of a sign-in: consent to a client, and the return from the provider.

use std::sync::Arc;

use axum::Extension;
use axum::extract::{RawQuery, Request, State};
use axum::response::{AppendHeaders, IntoResponse, Response};
use http::{HeaderMap, Method, StatusCode};
use mcpool::internal::system::random_id;

use super::oauth::noted;
use crate::admin::api::operation::Operation;
use crate::admin::api::page::{Cookie, Page, escape, read_form, redirect, seal, unseal};
use crate::admin::api::{ApiState, BaseUrl};
use crate::auth::tokens::digest_of;
use crate::auth::{ClientAddress, Resource};
use crate::sign_in::{
    AuthorizationRequest, CALLBACK_PATH, ClientKind, Flow, Outcome, Params, Purpose, SignInError,
};

pub(super) const AUTHORIZE_PATH: &str = "/oauth/authorize";

pub(super) fn operations() -> Vec<Operation> {
    vec![
        Operation::new(
            "showConsent",
            Method::GET,
            AUTHORIZE_PATH,
            "Ask a person whether a client may act for them",
        )
        .public()
        .plain_response(200)
        .plain_response(303)
        .handler(show_consent),
        Operation::new("answerConsent", Method::POST, AUTHORIZE_PATH, "That page's form")
            .public()
            .plain_response(303)
            .handler(answer_consent),
        Operation::new(
            "finishSignIn",
            Method::GET,
            CALLBACK_PATH,
            "Where a browser comes back from the provider",
        )
        .public()
        .plain_response(303)
        .handler(finish),
    ]
}

impl From<SignInError> for Page {
    fn from(error: SignInError) -> Self {
        Self {
            status: error.status(),
            title: "Not signed in",
            body: format!("<p>The sign-in failed: {}.</p>", escape(&error.to_string())),
        }
    }
}

/// Consent is asked each time, since the provider knows only the gateway and would let any client in.
async fn show_consent(
    State(state): State<Arc<ApiState>>,
    Extension(BaseUrl(base)): Extension<BaseUrl>,
    Extension(address): Extension<ClientAddress>,
    RawQuery(query): RawQuery,
    headers: HeaderMap,
) -> Result<Response, Page> {
    let query = query.unwrap_or_default();
    let reading = async {
        AuthorizationRequest::read(&state.sign_in, &base, &Params::parse(query.as_bytes())?).await
    };
    let request = noted(&state, address, "authorize", None, reading).await?;
    if request.client_kind == ClientKind::Dashboard {
        return Ok(send_to_provider(&state, &base, Purpose::Authorize(request)).await?);
    }
    // The form works only in the browser that was shown it, so no other site can submit it.
    let cookie = Cookie::new(&base, "browser");
    let known = cookie
        .get(&headers)
        .filter(|id| id.len() == 32 && id.bytes().all(|it| it.is_ascii_hexdigit()));
    let browser =
        known.map_or_else(random_id, |id| Ok(id.to_owned())).map_err(SignInError::from)?;
    let sealed =
        seal(&state.store, &format!("consent/{browser}"), &request).map_err(SignInError::from)?;
    Ok(([cookie.set(&browser)], consent_page(&request, &sealed)).into_response())
}

fn consent_page(request: &AuthorizationRequest, sealed: &str) -> Page {
    let origin = match &request.client_kind {
        ClientKind::Published(host) => format!("published by <b>{}</b>", escape(host)),
        _ => "a name that it chose itself".to_owned(),
    };
    let access = match &request.resource {
        Resource::Api => "use your tools <b>and manage this gateway with your roles</b>".to_owned(),
        Resource::AllAgents => "use the tools of all your agents".to_owned(),
        Resource::OwnAgent => "use your tools".to_owned(),
        Resource::Agent(name) => format!("use the tools of the agent <b>{}</b>", escape(name)),
    };
    let (destination, is_local) = request.destination();
    let warning = match is_local {
        true => {
            "That is a program on this computer, and any program can claim to be this one. Allow it only if you have just asked it to connect."
        }
        false => "Allow it only if you trust that site, and have just asked it to connect.",
    };
    let body = format!(
        r#"<p><b><bdi>{}</bdi></b> ({origin}) asks to {access} in your name.</p>
<p>Its access will be sent to <b>{}</b>. {warning}</p>
<form method="post"><input type="hidden" name="request" value="{sealed}">
<button name="decision" value="allow">Allow</button> <button name="decision" value="deny">Deny</button></form>"#,
        escape(&request.client_name),
        escape(&destination),
    );
    Page { status: StatusCode::OK, title: "Allow access?", body }
}

async fn answer_consent(
    State(state): State<Arc<ApiState>>,
    Extension(BaseUrl(base)): Extension<BaseUrl>,
    request: Request,
) -> Result<Response, Page> {
    let browser =
        Cookie::new(&base, "browser").get(request.headers()).unwrap_or_default().to_owned();
    let form = Params::parse(&read_form(request).await)?;
    let request: AuthorizationRequest =
        unseal(&state.store, &format!("consent/{browser}"), form.require("request")?)
            .ok_or_else(not_begun_here)?;
    match form.get("decision") {
        Some("allow") => Ok(send_to_provider(&state, &base, Purpose::Authorize(request)).await?),
        _ => Ok(redirect(request.answer(&base, "error", "access_denied"))),
    }
}

fn not_begun_here() -> SignInError {
    SignInError::InvalidRequest(
        "it was not begun in this browser, or took too long; begin it again".to_owned(),
    )
}

/// The cookie that carries the sign-in with this `state`. A browser may have several under way.
fn flow_cookie(base: &str, state: &str) -> Cookie {
    Cookie::new(base, &format!("flow_{}", hex::encode(&digest_of(state)[..4])))
}

pub(super) async fn send_to_provider(
    state: &ApiState,
    base: &str,
    purpose: Purpose,
) -> Result<Response, SignInError> {
    let (flow, url) = Flow::begin(&state.sign_in, base, purpose).await?;
    let sealed = seal(&state.store, &format!("flow/{}", flow.state()), &flow)?;
    Ok(([flow_cookie(base, flow.state()).set(&sealed)], redirect(url)).into_response())
}

async fn finish(
    State(state): State<Arc<ApiState>>,
    Extension(BaseUrl(base)): Extension<BaseUrl>,
    Extension(address): Extension<ClientAddress>,
    RawQuery(query): RawQuery,
    headers: HeaderMap,
) -> Result<Response, Page> {
    let query = query.unwrap_or_default();
    let answer = Params::parse(query.as_bytes())?;
    let flow_state = answer.require("state")?;
    let cookie = flow_cookie(&base, flow_state);
    let finishing = async {
        let flow = cookie
            .get(&headers)
            .and_then(|it| unseal::<Flow>(&state.store, &format!("flow/{flow_state}"), it));
        let (user, ticket) = match flow
            .ok_or_else(not_begun_here)?
            .finish(&state.sign_in, &base, &answer, address)
            .await?
        {
            Outcome::Redirect(url) => return Ok((None, url)),
            Outcome::Identified { user, ticket } => (user, ticket),
        };
        if state.pool.link(&ticket).await.is_ok_and(|link| link.user.as_ref() != Some(&user)) {
            let reason =
                "this link is for another person; ask your own assistant for yours".to_owned();
            return Err(SignInError::AccessDenied { reason, user: Some(user) });
        }
        let person = Cookie::new(&base, "person").set(&seal(&state.store, "person", &user)?);
        Ok((Some(person), format!("{base}/login/{ticket}")))
    };
    Ok(match noted(&state, address, "signIn", None, finishing).await {
        Ok((person, url)) => {
            (AppendHeaders(person.into_iter().chain([cookie.set("")])), redirect(url))
                .into_response()
        }
        Err(error) => ([cookie.set("")], Page::from(error)).into_response(),
    })
}

/// Who has just signed in with this browser to follow a login link.
pub(super) fn signed_in_user(state: &ApiState, base: &str, headers: &HeaderMap) -> Option<String> {
    unseal(&state.store, "person", Cookie::new(base, "person").get(headers)?)
}
