//! What the gateway says of itself: health, status, and how to sign in.

use std::sync::Arc;

use axum::extract::State;
use axum::response::IntoResponse;
use axum::{Extension, Json};
use http::{Method, StatusCode, header};
use mcpool::ServerStatus;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::ApiState;
use super::{Answer, BaseUrl, Operation, Params, Problem, Schema, documented};

/// A resource's metadata is at this path followed by the resource's own (RFC 9728).
pub(crate) const METADATA: &str = "/.well-known/oauth-protected-resource";

documented! {
    #[derive(Deserialize)]
    struct Filter {
        /// Only this agent's servers.
        agent: Option<String>,
    }

    #[derive(Serialize)]
    struct Status {
        /// One row for each running copy of a server, or for a server that has none.
        servers: Vec<ServerStatus>,
    }
}

impl Schema for ServerStatus {
    fn schema() -> Value {
        let (text, maybe_text) = (String::schema, Option::<String>::schema);
        let (count, maybe_count) = (u64::schema, Option::<u64>::schema);
        let (texts, object) = (Vec::<String>::schema, || json!({"type": "object"}));
        let fields = [
            ("agent", "The agent.", text()),
            ("name", "The server.", text()),
            ("user", "The user whose own copy of the server this is.", maybe_text()),
            ("state", "What it is doing.", text()),
            ("error", "Why it is down.", maybe_text()),
            ("last_error", "Its latest failure, even if it has recovered.", maybe_text()),
            ("needs_login", "Whether it is down for want of credentials.", bool::schema()),
            ("transport", "`stdio`, `http` or `sse`.", maybe_text()),
            ("era", "`legacy` or `modern`, once known.", maybe_text()),
            ("tools", "How many tools it exposes.", count()),
            ("pid", "Its process.", maybe_count()),
            ("restarts", "Connections made after the first.", count()),
            ("breaker", "`closed`, `open` or `half_open`.", text()),
            ("next_retry_ms", "The time until it is next tried.", maybe_count()),
            ("calls_in_flight", "Calls that run, or wait for their turn.", count()),
            ("warnings", "What was withheld from its lists, repaired or cut short.", texts()),
            ("stray_lines", "How often it sent text that was no message.", count()),
            ("withheld", "The tools that `pin` withholds.", texts()),
            ("findings", "Text that looks meant to steer the model.", Vec::<Value>::schema()),
            ("sampling", "Counts of its requests for a model.", object()),
            ("elicitation", "Counts of its questions to the user.", object()),
        ];
        let fields = fields.map(|(name, description, schema)| (name, description, schema, true));
        super::schema::object("ServerStatus", fields.into())
    }
}

pub(super) fn operations() -> Vec<Operation> {
    let public = |name, path, summary| Operation::new(name, Method::GET, path, summary).public();
    let mcp = |name, path, summary| Operation::new(name, Method::POST, path, summary).mcp();
    vec![
        mcp("mcp", "/mcp", "MCP for the caller's own agent or session"),
        mcp("agentMcp", "/v1/agents/{id}/mcp", "MCP for one agent"),
        mcp("sessionMcp", "/v1/sessions/{id}/mcp", "MCP for one conversation"),
        Operation::new("getStatus", Method::GET, "/v1/status", "What each server is doing")
            .query::<Filter>()
            .gives::<Status>(200)
            .by(status),
        Operation::new("getMetrics", Method::GET, "/metrics", "Metrics, for Prometheus")
            .for_monitors()
            .gives_nothing(200)
            .by(metrics),
        public("getHealth", "/healthz", "Whether the process answers")
            .gives_nothing(200)
            .by(async || "ok\n"),
        public("getReadiness", "/readyz", "Whether it takes calls")
            .gives_nothing(200)
            .gives_nothing(503)
            .by(ready),
        public("getOpenApi", "/openapi.json", "This document")
            .gives::<Value>(200)
            .by(async || Json(super::operation::openapi(&super::operations()))),
        public("getResourceMetadata", METADATA, "Where to get a JWT, if they are taken")
            .gives::<Value>(200)
            .gives_nothing(404)
            .by(metadata),
    ]
}

/// Serves the metrics in Prometheus's text format.
async fn metrics(State(state): State<Arc<ApiState>>) -> impl IntoResponse {
    let content_type = [(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")];
    (content_type, state.telemetry.render(&state.pool.status()))
}

/// Servers that are down do not make the gateway unready: it serves the others.
async fn ready(State(state): State<Arc<ApiState>>) -> (StatusCode, &'static str) {
    if state.draining.is_cancelled() {
        return (StatusCode::SERVICE_UNAVAILABLE, "stopping\n");
    }
    match state.auth.follower.renew().await {
        Ok(()) => (StatusCode::OK, "ok\n"),
        Err(_) => (StatusCode::SERVICE_UNAVAILABLE, "the store is failing\n"),
    }
}

async fn status(
    State(state): State<Arc<ApiState>>,
    Params(filter): Params<Filter>,
) -> Answer<Json<Status>> {
    let servers = match filter.agent {
        Some(name) => {
            state.pool.agent(&name).map_err(|_| Problem::no_such("agent", &name))?.status()
        }
        None => state.pool.status(),
    };
    Ok(Json(Status { servers }))
}

/// It is the same for any path, so that it tells no stranger which agents exist.
pub(super) async fn metadata(
    State(state): State<Arc<ApiState>>,
    Extension(base): Extension<BaseUrl>,
    uri: http::Uri,
) -> Answer<Json<Value>> {
    let settings = state.auth.settings();
    let jwt = settings.jwt.as_ref().ok_or_else(|| {
        Problem::new(
            StatusCode::NOT_FOUND,
            "this gateway takes no JWTs; ask its operator for a key",
        )
    })?;
    let mut metadata = json!({
        "resource": format!("{}{}", base.0, uri.path().strip_prefix(METADATA).unwrap_or_default()),
        "authorization_servers": [jwt.issuer],
        "bearer_methods_supported": ["header"],
    });
    if !jwt.scopes.is_empty() {
        metadata["scopes_supported"] = json!(jwt.scopes);
    }
    Ok(Json(metadata))
}
