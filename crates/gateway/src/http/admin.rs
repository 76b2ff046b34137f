//! The routes beside MCP: health, status and control.

use std::sync::Arc;

use axum::extract::{Path, Request, State};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use http::{StatusCode, header};
use serde_json::{Value, json};

use crate::Shared;

pub(super) fn router(shared: Arc<Shared>) -> Router {
    Router::new()
        .route("/v1/status", get(status))
        .route("/v1/agents/{id}/mcp-servers/{name}/reconnect", post(reconnect))
        .merge(super::policy::routes())
        .route("/metrics", get(crate::telemetry::scrape))
        .merge(crate::dashboard::admin_routes())
        .route("/v1/pins", get(pins))
        .route("/v1/pins/{id}/accept", post(accept_pin))
        .route_layer(middleware::from_fn_with_state(shared.clone(), require_admin))
        .merge(crate::dashboard::open_routes())
        .route("/approve/{id}", get(super::policy::explain))
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
        .fallback(async || {
            problem(StatusCode::NOT_FOUND, "There is no such route. MCP is at /mcp.")
        })
        .with_state(shared)
}

pub(super) fn problem(status: StatusCode, message: impl ToString) -> Response {
    (status, Json(json!({"error": message.to_string()}))).into_response()
}

async fn require_admin(
    State(shared): State<Arc<Shared>>,
    request: Request,
    next: Next,
) -> Response {
    match shared.auth.require_admin(request.headers()) {
        Ok(_) => next.run(request).await,
        Err(error) => {
            ([(header::WWW_AUTHENTICATE, "Bearer")], problem(StatusCode::UNAUTHORIZED, error))
                .into_response()
        }
    }
}

/// Servers that are down do not make the gateway unready: it serves the others.
async fn ready(State(shared): State<Arc<Shared>>) -> (StatusCode, &'static str) {
    match shared.draining.is_cancelled() {
        true => (StatusCode::SERVICE_UNAVAILABLE, "stopping\n"),
        false => (StatusCode::OK, "ok\n"),
    }
}

async fn status(State(shared): State<Arc<Shared>>) -> Json<Value> {
    Json(json!({"servers": shared.pool.status()}))
}

async fn pins(State(shared): State<Arc<Shared>>) -> Response {
    match shared.pool.pin_changes().await {
        Ok(changes) => Json(json!({"changes": changes})).into_response(),
        Err(error) => problem(StatusCode::SERVICE_UNAVAILABLE, error),
    }
}

async fn accept_pin(State(shared): State<Arc<Shared>>, Path(id): Path<String>) -> Response {
    match shared.pool.accept_pins(&[&id]).await.map(|mut accepted| accepted.pop()) {
        Ok(Some(change)) => Json(change).into_response(),
        Ok(None) => problem(StatusCode::NOT_FOUND, "No such change is pending. List them again."),
        Err(error) => problem(StatusCode::SERVICE_UNAVAILABLE, error),
    }
}

async fn reconnect(
    State(shared): State<Arc<Shared>>,
    Path((agent, server)): Path<(String, String)>,
) -> Response {
    match shared.pool.agent(&agent).and_then(|agent| agent.reconnect(&server)) {
        Ok(()) => Json(json!({"agent": agent, "name": server})).into_response(),
        Err(error @ mcpool::Error::Failed(_)) => problem(StatusCode::CONFLICT, error),
        Err(error) => problem(StatusCode::NOT_FOUND, error),
    }
}
