//! `/v1/approvals`, `/v1/audit` and an agent's labels.

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::{Path, Query, State};
use axum::response::{IntoResponse, Response};
use axum::routing::{delete, get, post};
use axum::{Json, Router};
use http::StatusCode;
use mcpool_store::{Ruling, StoreError};
use serde_json::{Value, json};

use super::admin::problem;
use crate::Shared;
use crate::policy::{AuditQuery, Holder};

type Params = Query<HashMap<String, String>>;

pub(super) fn routes() -> Router<Arc<Shared>> {
    Router::new()
        .route("/v1/approvals", get(list))
        .route("/v1/approvals/{id}", post(decide))
        .route("/v1/audit", get(audit))
        .route("/v1/agents/{id}/labels", delete(clear))
}

fn answer(outcome: Result<impl IntoResponse, StoreError>) -> Response {
    outcome.map_err(|error| problem(StatusCode::SERVICE_UNAVAILABLE, error)).into_response()
}

async fn list(State(shared): State<Arc<Shared>>, Query(params): Params) -> Response {
    let (agent, cursor) =
        (params.get("agent").map(String::as_str), params.get("cursor").map_or("", String::as_str));
    let listed = shared.policy.approvals().pending(agent, cursor, 100).await;
    answer(listed.map(|approvals| Json(HashMap::from([("approvals", approvals)]))))
}

async fn decide(
    State(shared): State<Arc<Shared>>,
    Path(id): Path<String>,
    Json(body): Json<Value>,
) -> Response {
    let Some(decision @ ("approve" | "deny")) = body["decision"].as_str() else {
        return problem(StatusCode::BAD_REQUEST, "`decision` must be \"approve\" or \"deny\"");
    };
    let note = body["reason"].as_str().map(str::to_owned);
    let ruling =
        Ruling { is_approved: decision == "approve", approver: "operator".to_owned(), note };
    match shared.policy.approvals().decide(&id, &ruling).await {
        Ok(false) => problem(StatusCode::NOT_FOUND, "no call waits under this id"),
        outcome => answer(outcome.map(|_| Json(json!({"id": id, "decision": decision})))),
    }
}

/// Where a URL question leads. It needs no credential, so it says nothing of the call.
pub(super) async fn explain(Path(id): Path<String>) -> String {
    let id = if id.len() <= 32 && id.bytes().all(|it| it.is_ascii_hexdigit()) { &id } else { "ID" };
    format!("This call waits for an operator, who can run: mcpool approvals approve {id}\n")
}

async fn audit(State(shared): State<Arc<Shared>>, Query(query): Query<AuditQuery>) -> Response {
    answer(shared.policy.audit().read(&query).await.map(Json))
}

async fn clear(
    State(shared): State<Arc<Shared>>,
    Path(agent): Path<String>,
    Query(mut params): Params,
) -> Response {
    let holder = params
        .remove("session")
        .map(Holder::Session)
        .or(params.remove("principal").map(Holder::Principal));
    let Some(holder) = holder else {
        return problem(StatusCode::BAD_REQUEST, "give either `principal` or `session`");
    };
    answer(shared.policy.clear_marks(&agent, Some(&holder)).await.map(|()| StatusCode::NO_CONTENT))
}
