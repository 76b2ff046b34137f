//! `/v1/agents/{id}/mcp-servers/{name}/login`.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::{Extension, Json};
use http::{Method, StatusCode};
use mcpool::internal::LINK_TTL;
use mcpool::{Agent, LoginError};
use serde::{Deserialize, Serialize};

use super::ApiState;
use super::{Answer, BaseUrl, Body, Operation, Params, Problem, documented};

documented! {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Whose {
        /// One user of a server with `share: user`. Without it, the agent's own login.
        user: Option<String>,
    }

    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Secret {
        /// What the server gets.
        secret: String,
    }

    #[derive(Serialize)]
    struct LoginLink {
        /// A page on which its holder logs in. It works once.
        url: String,
        /// The seconds for which it works, at least.
        expires_in: f64,
    }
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
        .query::<Whose>()
        .gives::<LoginLink>(200)
        .by(create_link),
        Operation::new(
            "putSecret",
            Method::PUT,
            LOGIN,
            "Store the secret of a server with `auth: secret`",
        )
        .query::<Whose>()
        .takes::<Secret>()
        .gives_nothing(204)
        .by(put_secret),
        Operation::new("logOut", Method::DELETE, LOGIN, "Forget a login or a secret")
            .query::<Whose>()
            .gives_nothing(204)
            .by(log_out),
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

impl From<LoginError> for Problem {
    fn from(error: LoginError) -> Self {
        Self::new(status_of(&error), error)
    }
}

/// A user's login must never become the one that everybody shares.
fn agent_for(state: &ApiState, agent: &str, server: &str, whose: Whose) -> Answer<Agent> {
    let agent = state.pool.agent(agent).map_err(LoginError::from)?;
    let Some(user) = whose.user else { return Ok(agent) };
    let agent = agent.for_user(user);
    match agent.has_per_user_login(server)? {
        true => Ok(agent),
        false => Err(Problem::new(
            StatusCode::CONFLICT,
            "users have no login of their own at this server; give it `share: user`, or leave out `user`",
        )),
    }
}

async fn create_link(
    State(state): State<Arc<ApiState>>,
    Extension(BaseUrl(base)): Extension<BaseUrl>,
    Path((agent, server)): Path<(String, String)>,
    Params(whose): Params<Whose>,
) -> Answer<Json<LoginLink>> {
    let ticket = agent_for(&state, &agent, &server, whose)?.link_ticket(&server).await?;
    Ok(Json(LoginLink {
        url: format!("{base}/login/{ticket}"),
        expires_in: LINK_TTL.as_secs_f64(),
    }))
}

async fn put_secret(
    State(state): State<Arc<ApiState>>,
    Path((agent, server)): Path<(String, String)>,
    Params(whose): Params<Whose>,
    body: Body,
) -> Answer<StatusCode> {
    // serde would quote a value of the wrong type.
    let Secret { secret } = body.read().map_err(|_| Problem::invalid(r#"send {"secret": "…"}"#))?;
    agent_for(&state, &agent, &server, whose)?.store_secret(&server, &secret).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn log_out(
    State(state): State<Arc<ApiState>>,
    Path((agent, server)): Path<(String, String)>,
    Params(whose): Params<Whose>,
) -> Answer<StatusCode> {
    agent_for(&state, &agent, &server, whose)?.logout(&server).await?;
    Ok(StatusCode::NO_CONTENT)
}
