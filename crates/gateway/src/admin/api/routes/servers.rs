//! `/v1/agents/{id}/mcp-servers`.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use http::{HeaderMap, Method, StatusCode};
use mcpool_wire::json::{self, Object};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};

use super::status::{NodeRequest, on_every_node};
use crate::admin::api::ApiState;
use crate::admin::api::error::{ApiError, ApiResult};
use crate::admin::api::extract::{JsonBody, PageQuery, QueryParams};
use crate::admin::api::foreign_schemas::ServerSchema;
use crate::admin::api::operation::Operation;
use crate::admin::api::specs::{self, MaskedAgent, SERVERS};
use crate::admin::api::switches::Switches;
use crate::admin::server_log;
use crate::auth::Role;

// Only describes the response, which is written as text to keep each server's keys in order.
#[derive(JsonSchema)]
#[schemars(title = "Servers")]
#[allow(dead_code)]
struct ServerPageSchema {
    /// In the order of their names.
    servers: Vec<ServerSchema>,
    /// Where the next page begins, if there is one.
    next_cursor: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(title = "Reconnecting")]
struct Reconnecting {
    /// The agent.
    agent: String,
    /// The server.
    name: String,
    /// The other nodes that could not be told.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(title = "Log")]
struct Log {
    /// The last 64 KiB that the server wrote to stderr on this node.
    text: String,
}

pub(super) fn operations() -> Vec<Operation> {
    const ALL: &str = "/v1/agents/{id}/mcp-servers";
    const ONE: &str = "/v1/agents/{id}/mcp-servers/{name}";
    const RECONNECT: &str = "/v1/agents/{id}/mcp-servers/{name}/reconnect";
    const STOP: &str = "/v1/agents/{id}/mcp-servers/{name}/stop";
    const LOG: &str = "/v1/agents/{id}/mcp-servers/{name}/log";
    vec![
        Operation::new("listServers", Method::GET, ALL, "List an agent's own servers")
            .role(Role::Viewer)
            .query::<PageQuery>()
            .response::<ServerPageSchema>(200)
            .handler(list),
        Operation::new("addServer", Method::POST, ALL, "Add a server under a new `name`")
            .body::<ServerSchema>()
            .response::<ServerSchema>(201)
            .handler(add),
        Operation::new("getServer", Method::GET, ONE, "Read a server, with its secrets masked")
            .role(Role::Viewer)
            .response::<ServerSchema>(200)
            .handler(get),
        Operation::new("putServer", Method::PUT, ONE, "Add a server, or replace it")
            .body::<ServerSchema>()
            .response::<ServerSchema>(200)
            .response::<ServerSchema>(201)
            .handler(put),
        Operation::new("switchServer", Method::PATCH, ONE, "Switch a server or its tools")
            .body::<Switches>()
            .response::<ServerSchema>(200)
            .handler(switch),
        Operation::new("readServerLog", Method::GET, LOG, "Read the end of a server's log")
            .response::<Log>(200)
            .handler(log),
        Operation::new("deleteServer", Method::DELETE, ONE, "Remove a server")
            .plain_response(204)
            .handler(delete),
        Operation::new(
            "reconnectServer",
            Method::POST,
            RECONNECT,
            "Wake a server, or rebuild it, on every node",
        )
        .response::<Reconnecting>(200)
        .handler(reconnect),
        Operation::new("stopServer", Method::POST, STOP, "Stop a server until its next call")
            .plain_response(204)
            .handler(stop),
    ]
}

/// A server's entry, with a `name` field added.
fn with_name(name: &str, entry: &[u8]) -> Vec<u8> {
    json::with(entry, "name", Some(&json::quote(name)))
}

fn find(masked: &MaskedAgent, name: &str) -> ApiResult<Vec<u8>> {
    let found = masked.servers().find(|(own, _)| own == name);
    found.map(|(_, entry)| with_name(name, entry)).ok_or_else(|| ApiError::no_such("server", name))
}

async fn list(
    State(state): State<Arc<ApiState>>,
    Path(id): Path<String>,
    QueryParams(query): QueryParams<PageQuery>,
) -> ApiResult {
    let (masked, page) = (MaskedAgent::find(&state, &id).await?, query.page()?);
    let mut servers: Vec<_> = masked.servers().filter(|(name, _)| **name > *page.after).collect();
    servers.sort();
    let next_cursor = json!(query.truncate(&mut servers, |(name, _)| name)).to_string();
    let servers = json::array(servers.iter().map(|(name, entry)| with_name(name, entry)));
    let body = Object::new().raw("servers", servers).raw("next_cursor", next_cursor).finish();
    Ok(masked.respond(StatusCode::OK, body))
}

async fn get(
    State(state): State<Arc<ApiState>>,
    Path((id, name)): Path<(String, String)>,
) -> ApiResult {
    let masked = MaskedAgent::find(&state, &id).await?;
    Ok(masked.respond(StatusCode::OK, find(&masked, &name)?))
}

async fn add(
    State(state): State<Arc<ApiState>>,
    Path(id): Path<String>,
    headers: HeaderMap,
    JsonBody(body): JsonBody,
) -> ApiResult {
    let name = json::get_text(&body, "name")
        .ok_or_else(|| ApiError::invalid("give the server a `name`"))?;
    write(&state, (&id, &name), &headers, &body, false).await
}

async fn put(
    State(state): State<Arc<ApiState>>,
    Path((id, name)): Path<(String, String)>,
    headers: HeaderMap,
    JsonBody(body): JsonBody,
) -> ApiResult {
    if json::get(&body, "name").is_some_and(|own| !json::is_text(own, &name)) {
        return Err(ApiError::invalid("`name` differs from the path; to rename, add and delete"));
    }
    write(&state, (&id, &name), &headers, &body, true).await
}

/// Stores one server in an agent's spec, and gives the response.
async fn write(
    state: &ApiState,
    (id, name): (&str, &str),
    headers: &HeaderMap,
    body: &[u8],
    may_replace: bool,
) -> ApiResult {
    let sent = json::with(&json::with(body, "name", None), "warnings", None);
    let mut status = StatusCode::OK;
    let edit = |spec: Option<&[u8]>| {
        let spec = spec.ok_or_else(|| ApiError::no_such("agent", id))?;
        let entry;
        (entry, status) = match json::path(spec, &[SERVERS, name]) {
            Some(old) if may_replace => (with_omitted_secrets(&sent, old), StatusCode::OK),
            Some(_) => {
                let message =
                    format_args!("the agent already has a server {name:?}; PUT replaces one");
                return Err(ApiError::new(StatusCode::CONFLICT, message));
            }
            None => specs::validate_name("a server", name)
                .map(|()| (sent.clone(), StatusCode::CREATED))?,
        };
        Ok(json::with_path(spec, &[SERVERS, name], Some(&entry)))
    };
    let updated = specs::update(state, id, headers, edit).await?;
    Ok(updated.masked.respond(status, updated.with_warnings(&find(&updated.masked, name)?)))
}

/// `entry`, with the `headers` or `env` of `old` if it has none of its own. They are not carried
/// over to another origin or program.
fn with_omitted_secrets(entry: &[u8], old: &[u8]) -> Vec<u8> {
    let origin = |entry| Some(url::Url::parse(&json::get_text(entry, "url")?).ok()?.origin());
    let program = |entry| {
        ["command", "args"].map(|key| serde_json::from_slice::<Value>(json::get(entry, key)?).ok())
    };
    let kept = match origin(entry) {
        Some(new) => (origin(old) == Some(new)).then_some("headers"),
        None => (program(entry) == program(old)).then_some("env"),
    };
    match kept.filter(|key| json::get(entry, key).is_none()) {
        Some(key) => json::with(entry, key, json::get(old, key)),
        None => entry.to_vec(),
    }
}

async fn switch(
    State(state): State<Arc<ApiState>>,
    Path((id, name)): Path<(String, String)>,
    headers: HeaderMap,
    body: JsonBody,
) -> ApiResult {
    let switches: Switches = body.read()?;
    let edit = |spec: Option<&[u8]>| {
        let spec = spec.ok_or_else(|| ApiError::no_such("agent", &id))?;
        let old = json::path(spec, &[SERVERS, &name]);
        let old = old.ok_or_else(|| ApiError::no_such("server", &name))?;
        let mut entry = serde_json::from_slice(old).map_err(ApiError::invalid)?;
        switches.apply(&mut entry)?;
        Ok(json::with_path(spec, &[SERVERS, &name], Some(json!(entry).to_string().as_bytes())))
    };
    let updated = specs::update(&state, &id, &headers, edit).await?;
    let body = updated.with_warnings(&find(&updated.masked, &name)?);
    Ok(switches.recorded().with(updated.masked.respond(StatusCode::OK, body)))
}

async fn log(
    State(state): State<Arc<ApiState>>,
    Path((id, name)): Path<(String, String)>,
) -> ApiResult<Json<Log>> {
    let text = server_log::read(&state.pool, &id, &name).await;
    Ok(Json(Log { text: text.map_err(|error| ApiError::new(StatusCode::NOT_FOUND, error))? }))
}

async fn delete(
    State(state): State<Arc<ApiState>>,
    Path((id, name)): Path<(String, String)>,
    headers: HeaderMap,
) -> ApiResult<StatusCode> {
    let edit = |spec: Option<&[u8]>| {
        let spec = spec.ok_or_else(|| ApiError::no_such("agent", &id))?;
        json::path(spec, &[SERVERS, &name]).ok_or_else(|| ApiError::no_such("server", &name))?;
        Ok(json::with_path(spec, &[SERVERS, &name], None))
    };
    specs::update(&state, &id, &headers, edit).await.map(|_| StatusCode::NO_CONTENT)
}

async fn reconnect(
    State(state): State<Arc<ApiState>>,
    Path((agent, name)): Path<(String, String)>,
) -> ApiResult<Json<Reconnecting>> {
    let request = NodeRequest::Reconnect { agent: agent.clone(), server: name.clone() };
    Ok(Json(Reconnecting { warnings: on_every_node(&state, request).await?, agent, name }))
}

async fn stop(
    State(state): State<Arc<ApiState>>,
    Path((agent, name)): Path<(String, String)>,
) -> ApiResult<StatusCode> {
    on_every_node(&state, NodeRequest::Stop { agent, server: name }).await?;
    Ok(StatusCode::NO_CONTENT)
}
