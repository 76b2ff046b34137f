//! `/v1/agents/{id}/mcp-servers/{name}/login`.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::{Extension, Json};
use http::{Method, StatusCode};
use mcpool::internal::logins::LINK_TTL;
use mcpool::{Agent, LoginError};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::admin::api::error::{ApiError, ApiResult};
use crate::admin::api::extract::{JsonBody, QueryParams};
use crate::admin::api::operation::Operation;
use crate::admin::api::{ApiState, BaseUrl};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct LoginOwnerQuery {
    /// One user of a server with `share: user`. Without it, the agent's own login.
    user: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "Secret")]
struct SecretRequest {
    /// What the server gets.
    secret: String,
}

#[derive(Serialize, JsonSchema)]
#[schemars(title = "LoginLink")]
pub(super) struct LoginLink {
    /// A page on which its holder logs in. It works once.
    pub url: String,
    /// The seconds for which it works, at least.
    pub expires_in: f64,
}

pub(super) fn operations() -> Vec<Operation> {
    const LOGIN: &str = "/v1/agents/{id}/mcp-servers/{name}/login";
    vec![
        Operation::new(
            "createLoginLink",
            Method::POST,
            LOGIN,
            "Get a one-time link to log in with",
        )
        .query::<LoginOwnerQuery>()
        .response::<LoginLink>(200)
        .handler(create_link),
        Operation::new(
            "putSecret",
            Method::PUT,
            LOGIN,
            "Store the secret of a server with `auth: secret`",
        )
        .query::<LoginOwnerQuery>()
        .body::<SecretRequest>()
        .plain_response(204)
        .handler(put_secret),
        Operation::new("logOut", Method::DELETE, LOGIN, "Forget a login or a secret")
            .query::<LoginOwnerQuery>()
            .plain_response(204)
            .handler(log_out),
    ]
}

pub(super) fn status_of(error: &LoginError) -> StatusCode {
    match error {
        LoginError::Pool(_) => StatusCode::NOT_FOUND,
        LoginError::Expired => StatusCode::GONE,
        LoginError::Settings(_) => StatusCode::CONFLICT,
        LoginError::Input(_) | LoginError::Refused { .. } => StatusCode::BAD_REQUEST,
        LoginError::Store(_) => StatusCode::SERVICE_UNAVAILABLE,
        _ => StatusCode::BAD_GATEWAY,
    }
}

impl From<LoginError> for ApiError {
    fn from(error: LoginError) -> Self {
        Self::new(status_of(&error), error)
    }
}

/// The agent to log in with, acting for the query's user if there is one. A user is refused unless
/// the server is shared by user, since that user's login would become everybody's.
fn agent_for(
    state: &ApiState,
    agent: &str,
    server: &str,
    query: LoginOwnerQuery,
) -> ApiResult<Agent> {
    let agent = state.pool.agent(agent).map_err(LoginError::from)?;
    let Some(user) = query.user else { return Ok(agent) };
    let agent = agent.for_user(user);
    match agent.has_per_user_login(server)? {
        true => Ok(agent),
        false => Err(ApiError::new(
            StatusCode::CONFLICT,
            "users have no login of their own at this server; give it `share: user`, or leave out `user`",
        )),
    }
}

async fn create_link(
    State(state): State<Arc<ApiState>>,
    Extension(BaseUrl(base)): Extension<BaseUrl>,
    Path((agent, server)): Path<(String, String)>,
    QueryParams(query): QueryParams<LoginOwnerQuery>,
) -> ApiResult<Json<LoginLink>> {
    let ticket = agent_for(&state, &agent, &server, query)?.link_ticket(&server).await?;
    Ok(Json(LoginLink {
        url: format!("{base}/login/{ticket}"),
        expires_in: LINK_TTL.as_secs_f64(),
    }))
}

async fn put_secret(
    State(state): State<Arc<ApiState>>,
    Path((agent, server)): Path<(String, String)>,
    QueryParams(query): QueryParams<LoginOwnerQuery>,
    body: JsonBody,
) -> ApiResult<StatusCode> {
    // serde's own error would quote a value of the wrong type, which may be the secret.
    let SecretRequest { secret } =
        body.read().map_err(|_| ApiError::invalid(r#"send {"secret": "…"}"#))?;
    agent_for(&state, &agent, &server, query)?.store_secret(&server, &secret).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn log_out(
    State(state): State<Arc<ApiState>>,
    Path((agent, server)): Path<(String, String)>,
    QueryParams(query): QueryParams<LoginOwnerQuery>,
) -> ApiResult<StatusCode> {
    agent_for(&state, &agent, &server, query)?.logout(&server).await?;
    Ok(StatusCode::NO_CONTENT)
}
