//! `/v1/pins`.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use http::{Method, StatusCode};
use serde_json::{Value, json};

use crate::admin::api::ApiState;
use crate::admin::api::error::{ApiError, ApiResult};
use crate::admin::api::guard::Recorded;
use crate::admin::api::operation::Operation;
use crate::auth::Role;

pub(super) fn operations() -> Vec<Operation> {
    vec![
        Operation::new("listPins", Method::GET, "/v1/pins", "List the changes to pinned tools")
            .role(Role::Viewer)
            .response::<Value>(200)
            .handler(list),
        Operation::new("acceptPin", Method::POST, "/v1/pins/{id}/accept", "Accept one change")
            .response::<Value>(200)
            .handler(accept),
    ]
}

fn unavailable(error: impl std::fmt::Display) -> ApiError {
    ApiError::new(StatusCode::SERVICE_UNAVAILABLE, error)
}

async fn list(State(state): State<Arc<ApiState>>) -> ApiResult<Json<Value>> {
    Ok(Json(json!({"changes": state.pool.pin_changes().await.map_err(unavailable)?})))
}

async fn accept(State(state): State<Arc<ApiState>>, Path(id): Path<String>) -> ApiResult {
    match state.pool.accept_pins(&[&id]).await.map_err(unavailable)?.pop() {
        Some(change) => {
            let target =
                format!("{}__{}", change.server, change.tool.as_deref().unwrap_or_default());
            Ok(Recorded { target: Some(target), agent: Some(change.agent.clone()), reason: None }
                .with(Json(json!(change))))
        }
        None => {
            Err(ApiError::new(StatusCode::NOT_FOUND, "No such change is pending. List them again."))
        }
    }
}
