//! The routes about the gateway itself: health, metrics, the OpenAPI document, and where to
//! get a JWT.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::response::IntoResponse;
use axum::{Extension, Json};
use http::{Method, StatusCode, header};
use mcpool::internal::time::timeout;
use serde_json::{Value, json};

use crate::admin::api::error::{ApiError, ApiResult};
use crate::admin::api::openapi;
use crate::admin::api::operation::Operation;
use crate::admin::api::{ApiState, BaseUrl};
use crate::telemetry::GatewayHealth;

/// A resource's metadata is at this path followed by the resource's own (RFC 9728).
pub(crate) const RESOURCE_METADATA_PATH: &str = "/.well-known/oauth-protected-resource";

/// How long a scrape of the metrics waits for the store.
const STORE_WAIT: Duration = Duration::from_secs(2);

pub(super) fn operations() -> Vec<Operation> {
    let public = |name, path, summary| Operation::new(name, Method::GET, path, summary).public();
    let mcp = |name, path, summary| Operation::new(name, Method::POST, path, summary).mcp();
    vec![
        mcp("mcp", "/mcp", "MCP for the caller's own agent or session"),
        mcp("agentMcp", "/v1/agents/{id}/mcp", "MCP for one agent"),
        mcp("sessionMcp", "/v1/sessions/{id}/mcp", "MCP for one conversation"),
        Operation::new("getMetrics", Method::GET, "/metrics", "Metrics, for Prometheus")
            .allow_metrics_token()
            .plain_response(200)
            .handler(metrics),
        public("getHealth", "/healthz", "Whether the process answers")
            .plain_response(200)
            .handler(async || "ok\n"),
        public("getReadiness", "/readyz", "Whether it takes calls")
            .plain_response(200)
            .plain_response(503)
            .handler(ready),
        public("getOpenApi", "/openapi.json", "This document")
            .response::<Value>(200)
            .handler(async || Json(openapi::document(&super::operations()))),
        public(
            "getResourceMetadata",
            RESOURCE_METADATA_PATH,
            "Where to get a JWT, if they are taken",
        )
        .response::<Value>(200)
        .plain_response(404)
        .handler(resource_metadata),
    ]
}

/// Serves the metrics in Prometheus's text format.
async fn metrics(State(state): State<Arc<ApiState>>) -> impl IntoResponse {
    let content_type = [(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")];
    // A store that hangs must not make the scrape fail, which reports it.
    let waiting = timeout(STORE_WAIT, state.store.approvals().count_pending(None)).await;
    let health = GatewayHealth {
        refused_credentials: state.auth.refusals.total(),
        waiting_approvals: waiting.ok().and_then(Result::ok),
        audit: state.policy.audit().health(),
    };
    (
        content_type,
        state.telemetry.render(&state.pool.status()) + &state.telemetry.render_health(&health),
    )
}

/// Whether the gateway takes calls. Servers that are down do not count, since it serves the others.
async fn ready(State(state): State<Arc<ApiState>>) -> (StatusCode, &'static str) {
    if state.draining.is_cancelled() {
        return (StatusCode::SERVICE_UNAVAILABLE, "stopping\n");
    }
    match state.auth.follower.renew().await {
        Ok(()) => (StatusCode::OK, "ok\n"),
        Err(_) => (StatusCode::SERVICE_UNAVAILABLE, "the store is failing\n"),
    }
}

/// The path of the resource that a route belongs to. A client of legacy SSE posts to `/messages`,
/// but knows the gateway by `/sse`.
pub(crate) fn resource_path(route: &str) -> String {
    let route = route.strip_suffix('/').unwrap_or(route);
    route.strip_suffix("/messages").map_or_else(|| route.to_owned(), |base| format!("{base}/sse"))
}

/// The OAuth protected resource metadata. Any path gets an answer, so that nobody can use this
/// route to learn which agents exist.
pub(crate) async fn resource_metadata(
    State(state): State<Arc<ApiState>>,
    Extension(base): Extension<BaseUrl>,
    uri: http::Uri,
) -> ApiResult<Json<Value>> {
    let settings = state.auth.settings();
    let mut issuers: Vec<_> = settings.jwt.iter().map(|jwt| &jwt.issuer).collect();
    issuers.dedup();
    let scopes = settings.advertised_scopes().ok_or_else(|| {
        ApiError::new(
            StatusCode::NOT_FOUND,
            "this gateway takes no JWTs; ask its operator for a key",
        )
    })?;
    let path = resource_path(uri.path().strip_prefix(RESOURCE_METADATA_PATH).unwrap_or_default());
    let mut metadata = json!({
        "resource": format!("{}{}", base.0, path),
        "authorization_servers": if settings.login.is_some() { vec![&base.0] } else { issuers },
        "bearer_methods_supported": ["header"],
    });
    if !scopes.is_empty() {
        metadata["scopes_supported"] = json!(scopes);
    }
    Ok(Json(metadata))
}
