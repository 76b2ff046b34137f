//! `/v1/pins`.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use http::{Method, StatusCode};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::admin::api::ApiState;
use crate::admin::api::error::{ApiError, ApiResult};
use crate::admin::api::extract::QueryParams;
use crate::admin::api::guard::Recorded;
use crate::admin::api::operation::Operation;
use crate::auth::Role;

/// Which definition was reviewed. A change's id is a digest of the definition, so it never accepts
/// another; these only tell a definition that has changed again (409) from one that is settled (404).
#[derive(Deserialize, JsonSchema)]
struct ReviewedQuery {
    /// The change's `agent`.
    agent: Option<String>,
    /// The change's `server`.
    server: Option<String>,
    /// The change's `tool`, if it has one.
    tool: Option<String>,
}

pub(super) fn operations() -> Vec<Operation> {
    vec![
        Operation::new("listPins", Method::GET, "/v1/pins", "List the changes to pinned tools")
            .role(Role::Viewer)
            .response::<Value>(200)
            .handler(list),
        Operation::new("acceptPin", Method::POST, "/v1/pins/{id}/accept", "Accept one change")
            .query::<ReviewedQuery>()
            .response::<Value>(200)
            .handler(accept),
    ]
}

fn unavailable(error: impl std::fmt::Display) -> ApiError {
    ApiError::new(StatusCode::SERVICE_UNAVAILABLE, error)
}

async fn list(State(state): State<Arc<ApiState>>) -> ApiResult<Json<Value>> {
    let changes = state.pool.pin_changes().await.map_err(unavailable)?;
    Ok(Json(json!({"total": changes.len(), "changes": changes})))
}

async fn accept(
    State(state): State<Arc<ApiState>>,
    Path(id): Path<String>,
    QueryParams(reviewed): QueryParams<ReviewedQuery>,
) -> ApiResult {
    match state.pool.accept_pins(&[&id]).await.map_err(unavailable)?.pop() {
        Some(change) => {
            let target =
                format!("{}__{}", change.server, change.tool.as_deref().unwrap_or_default());
            Ok(Recorded { target: Some(target), agent: Some(change.agent.clone()), reason: None }
                .with(Json(json!(change))))
        }
        None => {
            let pending = state.pool.pin_changes().await.map_err(unavailable)?;
            let reviewed = (reviewed.agent, reviewed.server, reviewed.tool);
            if pending.into_iter().any(|it| (Some(it.agent), Some(it.server), it.tool) == reviewed)
            {
                let message = "The definition has changed again. Review the new one.";
                return Err(ApiError::new(StatusCode::CONFLICT, message));
            }
            Err(ApiError::new(StatusCode::NOT_FOUND, "No such change is pending. List them again."))
        }
    }
}
