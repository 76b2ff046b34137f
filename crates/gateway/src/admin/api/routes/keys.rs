//! `/v1/keys`.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use http::{Method, StatusCode};
use mcpool_store::internal::StoredKey;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Issued;
use crate::admin::api::ApiState;
use crate::admin::api::error::{ApiError, ApiResult};
use crate::admin::api::extract::{JsonBody, PageQuery, QueryParams, parse_expires_in};
use crate::admin::api::guard::Recorded;
use crate::admin::api::operation::Operation;
use crate::auth::{Role, tokens};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "NewKey")]
struct NewKey {
    /// The agent that it opens. A key with a role needs none.
    agent: Option<String>,
    /// Its role in the admin API.
    role: Option<Role>,
    /// Its groups, which rules and `auth.roles` read as `principal.groups`.
    #[serde(default)]
    groups: Vec<String>,
    /// Whose it is.
    user: Option<String>,
    /// What it is for.
    name: Option<String>,
    /// The seconds after which it stops working. By default it works until it is revoked.
    expires_in: Option<f64>,
}

/// An API key, without its token.
#[derive(Serialize, JsonSchema)]
#[schemars(title = "Key")]
pub struct Key {
    /// Its id, which is no secret.
    id: String,
    /// What it is for.
    name: Option<String>,
    /// The agent that it opens. It is empty for a key that only has a role.
    agent: String,
    /// Its role in the admin API.
    role: Option<String>,
    /// Its groups.
    groups: Vec<String>,
    /// Whose it is.
    user: Option<String>,
    /// When it was made, in milliseconds since 1970.
    created_at: i64,
    /// When it stops working by itself.
    expires_at: Option<i64>,
    /// When it was revoked.
    revoked_at: Option<i64>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(title = "Keys")]
struct KeyPage {
    /// In the order of their ids, revoked ones too.
    keys: Vec<Key>,
    /// Where the next page begins, if there is one.
    next_cursor: Option<String>,
}

impl From<StoredKey> for Key {
    fn from(stored: StoredKey) -> Self {
        let StoredKey { id, name, agent, user, created_at, expires_at, revoked_at, role, groups } =
            stored;
        let groups =
            groups.and_then(|groups| serde_json::from_str(&groups).ok()).unwrap_or_default();
        Self { id, name, agent, role, groups, user, created_at, expires_at, revoked_at }
    }
}

pub(super) fn operations() -> Vec<Operation> {
    vec![
        Operation::new("listKeys", Method::GET, "/v1/keys", "List the API keys")
            .role(Role::Viewer)
            .query::<PageQuery>()
            .response::<KeyPage>(200)
            .handler(list),
        Operation::new("createKey", Method::POST, "/v1/keys", "Make an API key")
            .body::<NewKey>()
            .response::<Issued<Key>>(201)
            .handler(create),
        Operation::new("revokeKey", Method::DELETE, "/v1/keys/{id}", "Revoke an API key")
            .plain_response(204)
            .handler(revoke),
    ]
}

async fn list(
    State(state): State<Arc<ApiState>>,
    QueryParams(query): QueryParams<PageQuery>,
) -> ApiResult<Json<KeyPage>> {
    let mut stored = state.store.api_keys().list(query.agent.as_deref(), query.page()?).await?;
    let next_cursor = query.truncate(&mut stored, |key| &key.id);
    Ok(Json(KeyPage { keys: stored.into_iter().map(Key::from).collect(), next_cursor }))
}

async fn create(State(state): State<Arc<ApiState>>, body: JsonBody) -> ApiResult<Issued<Key>> {
    let NewKey { agent, role, groups, user, name, expires_in } = body.read()?;
    let new =
        tokens::NewKey { agent, role, groups, user, name, lifetime: parse_expires_in(expires_in)? };
    let (key, token) = new.issue(&state.store, &state.pool.config()).await?;
    state.auth.follower.catch_up().await?;
    let recorded = Recorded {
        target: Some(tokens::describe(&key)),
        agent: Some(key.agent.clone()).filter(|it| !it.is_empty()),
        reason: None,
    };
    Ok(Issued { record: key.into(), token, recorded })
}

async fn revoke(
    State(state): State<Arc<ApiState>>,
    Path(id): Path<String>,
) -> ApiResult<StatusCode> {
    if !state.store.api_keys().revoke(&id).await? {
        return Err(ApiError::no_such("key", &id));
    }
    state.auth.follower.catch_up().await?;
    Ok(StatusCode::NO_CONTENT)
}
