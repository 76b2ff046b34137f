//! `/v1/sessions`.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::{Extension, Json};
use http::{Method, StatusCode};
use mcpool::internal::system::random_id;
use mcpool_policy::StateOwner;
use mcpool_policy::internal::SessionPolicy;
use mcpool_store::internal::{StoredSession, now_ms};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Issued;
use crate::admin::api::error::{ApiError, ApiResult};
use crate::admin::api::extract::{JsonBody, PageQuery, QueryParams, parse_expires_in};
use crate::admin::api::guard::Recorded;
use crate::admin::api::operation::Operation;
use crate::admin::api::{ApiState, BaseUrl};
use crate::auth::Role;
use crate::auth::tokens::{self, IssueError, SESSION_PREFIX};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "NewSession")]
struct NewSession {
    /// The agent whose servers and rules it has.
    agent: String,
    /// The person in it.
    user: Option<String>,
    /// The seconds after which it ends by itself. By default it lasts until it is deleted.
    expires_in: Option<f64>,
    /// Rules of its own, which can only tighten the agent's.
    policies: Option<Vec<Value>>,
    /// The labels that it starts with.
    labels: Option<Vec<String>>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(title = "Session")]
struct Session {
    /// Its id, which is no secret.
    id: String,
    /// Its MCP endpoint.
    mcp_url: String,
    /// Its agent.
    agent: String,
    /// The person in it.
    user: Option<String>,
    /// When it was opened, in milliseconds since 1970.
    created_at: i64,
    /// When it ends by itself.
    expires_at: Option<i64>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(title = "Sessions")]
struct SessionPage {
    /// In the order of their ids.
    sessions: Vec<Session>,
    /// Where the next page begins, if there is one.
    next_cursor: Option<String>,
}

pub(super) fn operations() -> Vec<Operation> {
    const ALL: &str = "/v1/sessions";
    const ONE: &str = "/v1/sessions/{id}";
    vec![
        Operation::new("listSessions", Method::GET, ALL, "List the sessions")
            .role(Role::Viewer)
            .query::<PageQuery>()
            .response::<SessionPage>(200)
            .handler(list),
        Operation::new("createSession", Method::POST, ALL, "Open a session, and get its token")
            .body::<NewSession>()
            .response::<Issued<Session>>(201)
            .handler(create),
        Operation::new("getSession", Method::GET, ONE, "Read a session")
            .role(Role::Viewer)
            .response::<Session>(200)
            .handler(get),
        Operation::new("deleteSession", Method::DELETE, ONE, "End a session")
            .plain_response(204)
            .handler(delete),
    ]
}

impl Session {
    fn new(base: &BaseUrl, stored: StoredSession) -> Self {
        let StoredSession { id, agent, user, created_at, expires_at, .. } = stored;
        let mcp_url = format!("{}/v1/sessions/{id}/mcp", base.0);
        Self { id, mcp_url, agent, user, created_at, expires_at }
    }
}

async fn list(
    State(state): State<Arc<ApiState>>,
    Extension(base): Extension<BaseUrl>,
    QueryParams(query): QueryParams<PageQuery>,
) -> ApiResult<Json<SessionPage>> {
    let mut stored = state.store.sessions().list(query.agent.as_deref(), query.page()?).await?;
    let next_cursor = query.truncate(&mut stored, |session| &session.id);
    let sessions = stored.into_iter().map(|session| Session::new(&base, session)).collect();
    Ok(Json(SessionPage { sessions, next_cursor }))
}

async fn create(
    State(state): State<Arc<ApiState>>,
    Extension(base): Extension<BaseUrl>,
    body: JsonBody,
) -> ApiResult<Issued<Session>> {
    let NewSession { agent, user, expires_in, policies, labels } = body.read()?;
    let has_settings = policies.is_some() || labels.is_some();
    let settings = json!({"policies": policies, "labels": labels});
    SessionPolicy::from_json(&settings)?;
    tokens::check_name("user", user.as_deref())?;
    let session = StoredSession {
        id: format!("ses_{}", random_id()?),
        agent,
        user,
        settings: has_settings.then(|| settings.to_string()),
        created_at: now_ms(),
        expires_at: parse_expires_in(expires_in)?.map(tokens::expiry_after),
    };
    let (token, hash) = tokens::generate(SESSION_PREFIX)?;
    let needs_agent = state.pool.config().agent(&session.agent).is_none();
    if !state.store.sessions().add(&session, &hash, needs_agent).await? {
        return Err(IssueError::UnknownAgent(session.agent).into());
    }
    let target = session
        .user
        .as_ref()
        .map_or(session.id.clone(), |user| format!("{} user={user}", session.id));
    let recorded =
        Recorded { target: Some(target), agent: Some(session.agent.clone()), reason: None };
    Ok(Issued { record: Session::new(&base, session), token, recorded })
}

async fn get(
    State(state): State<Arc<ApiState>>,
    Extension(base): Extension<BaseUrl>,
    Path(id): Path<String>,
) -> ApiResult<Json<Session>> {
    let session =
        state.store.sessions().get(&id).await?.ok_or_else(|| ApiError::no_such("session", &id))?;
    Ok(Json(Session::new(&base, session)))
}

async fn delete(
    State(state): State<Arc<ApiState>>,
    Path(id): Path<String>,
) -> ApiResult<StatusCode> {
    let agent = state.store.sessions().delete(&id).await?;
    let agent = agent.ok_or_else(|| ApiError::no_such("session", &id))?;
    state.auth.follower.catch_up().await?;
    state.policy.clear_rule_state(&agent, Some(&StateOwner::Session(id))).await?;
    Ok(StatusCode::NO_CONTENT)
}
