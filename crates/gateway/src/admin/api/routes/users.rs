//! `/v1/users`.

use std::sync::Arc;

use axum::extract::{FromRequest, Path, Request, State};
use axum::{Extension, Json};
use http::{Method, StatusCode, header};
use mcpool_store::internal::{StoredUser, Suspension, now_ms};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::admin::api::ApiState;
use crate::admin::api::error::{ApiError, ApiResult};
use crate::admin::api::extract::{JsonBody, PageQuery, QueryParams};
use crate::admin::api::guard::Recorded;
use crate::admin::api::operation::Operation;
use crate::auth::tokens::check_name;
use crate::auth::{ApiCaller, Role};

/// A person whom a sign-in, a key, a session, a quota or a suspension names.
#[derive(Serialize, JsonSchema)]
#[schemars(title = "User")]
pub struct User {
    /// Their name.
    name: String,
    /// When they last signed in, in milliseconds since 1970.
    signed_in_at: Option<i64>,
    /// When they were suspended, if they are.
    suspended_at: Option<i64>,
    /// Who suspended them.
    suspended_by: Option<String>,
    /// Why.
    reason: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(title = "Users")]
struct UserPage {
    /// In the order of their names.
    users: Vec<User>,
    /// Where the next page begins, if there is one.
    next_cursor: Option<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "Suspension")]
struct SuspensionRequest {
    /// Why, for the audit trail.
    reason: Option<String>,
}

impl From<StoredUser> for User {
    fn from(StoredUser { name, signed_in_at, suspension, .. }: StoredUser) -> Self {
        let (suspended_at, suspended_by, reason) =
            suspension.map_or((None, None, None), |it| (Some(it.at), Some(it.by), it.reason));
        Self { name, signed_in_at, suspended_at, suspended_by, reason }
    }
}

pub(super) fn operations() -> Vec<Operation> {
    const SUSPENSION: &str = "/v1/users/{user}/suspension";
    vec![
        Operation::new("listUsers", Method::GET, "/v1/users", "List the people")
            .role(Role::Viewer)
            .query::<PageQuery>()
            .response::<UserPage>(200)
            .handler(list),
        Operation::new("suspendUser", Method::PUT, SUSPENSION, "Shut a person out on every node")
            .body::<SuspensionRequest>()
            .response::<User>(200)
            .handler(suspend),
        Operation::new("resumeUser", Method::DELETE, SUSPENSION, "Let a suspended person in again")
            .plain_response(204)
            .handler(resume),
    ]
}

async fn list(
    State(state): State<Arc<ApiState>>,
    QueryParams(query): QueryParams<PageQuery>,
) -> ApiResult<Json<UserPage>> {
    let mut stored = state.store.users().list(query.page()?).await?;
    let next_cursor = query.truncate(&mut stored, |user| &user.name);
    Ok(Json(UserPage { users: stored.into_iter().map(User::from).collect(), next_cursor }))
}

async fn suspend(
    State(state): State<Arc<ApiState>>,
    Extension(caller): Extension<ApiCaller>,
    Path(name): Path<String>,
    request: Request,
) -> ApiResult {
    let headers = request.headers();
    let has_body = headers.contains_key(header::TRANSFER_ENCODING)
        || headers.get(header::CONTENT_LENGTH).is_some_and(|it| it != "0");
    let SuspensionRequest { reason } = if has_body {
        JsonBody::from_request(request, &()).await?.read()?
    } else {
        Default::default()
    };
    check_name("user", Some(&name))?;
    check_name("reason", reason.as_deref())?;
    let by = caller.access.agent.user().unwrap_or(&caller.access.principal.id).to_owned();
    state
        .store
        .users()
        .suspend(&name, &Suspension { at: now_ms(), by, reason: reason.clone() })
        .await?;
    state.auth.follower.catch_up().await?;
    let user =
        state.store.users().get(&name).await?.ok_or_else(|| ApiError::no_such("user", &name))?;
    Ok(Recorded { target: Some(name), reason, agent: None }.with(Json(User::from(user))))
}

async fn resume(State(state): State<Arc<ApiState>>, Path(name): Path<String>) -> ApiResult {
    check_name("user", Some(&name))?;
    if !state.store.users().resume(&name).await? {
        return Err(ApiError::no_such("suspended user", &name));
    }
    state.auth.follower.catch_up().await?;
    Ok(Recorded { target: Some(name), ..Recorded::default() }.with(StatusCode::NO_CONTENT))
}
