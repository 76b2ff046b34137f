//! `/v1/agents`.

use std::borrow::Cow;
use std::sync::Arc;

use axum::extract::{Path, State};
use axum::{Extension, Json};
use http::{HeaderMap, Method, StatusCode};
use mcpool_wire::json;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Serialize;
use serde_json::json;

use crate::admin::api::error::{ApiError, ApiResult};
use crate::admin::api::extract::{JsonBody, PageQuery, QueryParams};
use crate::admin::api::foreign_schemas::AgentSpecSchema;
use crate::admin::api::operation::Operation;
use crate::admin::api::specs::{self, MaskedAgent, SERVERS};
use crate::admin::api::{ApiState, BaseUrl};
use crate::auth::Role;

/// The characters that are percent-encoded in an agent's URL.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'-').remove(b'.');

#[derive(Serialize, JsonSchema)]
#[schemars(title = "Summary")]
struct AgentSummary {
    /// The agent's name.
    id: String,
    /// Its MCP endpoint.
    mcp_url: String,
    /// Whether it is defined by the config file, and so cannot be changed here.
    read_only: bool,
    /// When it was first put, in milliseconds since 1970.
    created_at: Option<i64>,
    /// When it was last changed.
    updated_at: Option<i64>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(title = "Agents")]
struct AgentPage {
    /// In the order of their ids.
    agents: Vec<AgentSummary>,
    /// Where the next page begins, if there is one.
    next_cursor: Option<String>,
}

/// The fields that a response adds to a spec. A request may have them too, and they are ignored, so
/// that a response can be sent back.
const RESPONSE_ONLY_FIELDS: [&str; 6] =
    ["id", "mcp_url", "read_only", "created_at", "updated_at", "warnings"];

/// The schema of a response about one agent: its spec, its summary and any warnings, in one object.
struct AgentSchema;

impl JsonSchema for AgentSchema {
    fn schema_name() -> Cow<'static, str> {
        "Agent".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "title": "Agent",
            "allOf": [
                generator.subschema_for::<AgentSpecSchema>(),
                generator.subschema_for::<AgentSummary>(),
                {"properties": {"warnings": generator.subschema_for::<Vec<String>>()}},
            ],
        })
    }
}

pub(super) fn operations() -> Vec<Operation> {
    const ONE: &str = "/v1/agents/{id}";
    vec![
        Operation::new("listAgents", Method::GET, "/v1/agents", "List the agents")
            .role(Role::Viewer)
            .query::<PageQuery>()
            .response::<AgentPage>(200)
            .handler(list),
        Operation::new("getAgent", Method::GET, ONE, "Read an agent, with its secrets masked")
            .role(Role::Viewer)
            .response::<AgentSchema>(200)
            .handler(get),
        Operation::new("putAgent", Method::PUT, ONE, "Make an agent, or replace its spec")
            .body::<AgentSpecSchema>()
            .response::<AgentSchema>(200)
            .response::<AgentSchema>(201)
            .handler(put),
        Operation::new(
            "deleteAgent",
            Method::DELETE,
            ONE,
            "Delete an agent, its sessions and keys",
        )
        .plain_response(204)
        .handler(delete),
    ]
}

impl AgentSummary {
    fn new(base: &BaseUrl, id: &str, stored: Option<&mcpool_store::internal::StoredAgent>) -> Self {
        Self {
            id: id.to_owned(),
            mcp_url: format!("{}/v1/agents/{}/mcp", base.0, utf8_percent_encode(id, ESCAPED)),
            read_only: stored.is_none(),
            created_at: stored.map(|stored| stored.created_at),
            updated_at: stored.map(|stored| stored.updated_at),
        }
    }
}

/// The JSON of an agent: its summary's fields, followed by its spec's.
fn agent_json(base: &BaseUrl, id: &str, masked: &MaskedAgent) -> Vec<u8> {
    let summary = json!(AgentSummary::new(base, id, masked.stored.as_ref())).to_string();
    let members = json::members(summary.as_bytes()).chain(json::members(&masked.spec));
    members.fold(json::Object::new(), |object, (key, value)| object.member(key, value)).finish()
}

async fn list(
    State(state): State<Arc<ApiState>>,
    Extension(base): Extension<BaseUrl>,
    QueryParams(query): QueryParams<PageQuery>,
) -> ApiResult<Json<AgentPage>> {
    let (page, config) = (query.page()?, state.pool.config());
    let stored = match &query.agent {
        Some(id) => Vec::from_iter(state.store.agents().get(id).await?),
        None => state.store.agents().list(page).await?,
    };
    let configured = config.agent_names().map(|id| AgentSummary::new(&base, id, None));
    let stored = stored.iter().map(|agent| AgentSummary::new(&base, &agent.id, Some(agent)));
    let is_wanted =
        |id: &str| id > page.after && query.agent.as_ref().is_none_or(|only| only == id);
    let mut agents: Vec<_> = configured.chain(stored).filter(|it| is_wanted(&it.id)).collect();
    agents.sort_by(|a, b| a.id.cmp(&b.id));
    agents.dedup_by(|a, b| a.id == b.id);
    Ok(Json(AgentPage { next_cursor: query.truncate(&mut agents, |agent| &agent.id), agents }))
}

async fn get(
    State(state): State<Arc<ApiState>>,
    Extension(base): Extension<BaseUrl>,
    Path(id): Path<String>,
) -> ApiResult {
    let masked = MaskedAgent::find(&state, &id).await?;
    Ok(masked.respond(StatusCode::OK, agent_json(&base, &id, &masked)))
}

async fn put(
    State(state): State<Arc<ApiState>>,
    Extension(base): Extension<BaseUrl>,
    Path(id): Path<String>,
    headers: HeaderMap,
    JsonBody(body): JsonBody,
) -> ApiResult {
    specs::require_editable(&state, &id)?;
    specs::validate_name("an agent", &id)?;
    let mut spec =
        RESPONSE_ONLY_FIELDS.iter().fold(body.to_vec(), |spec, key| json::with(&spec, key, None));
    if let Some(servers) = json::get(&body, "mcpServers") {
        if json::get(&body, SERVERS).is_some() {
            return Err(ApiError::invalid("send `mcp_servers` or `mcpServers`, not both"));
        }
        spec = json::with(&json::with(&spec, "mcpServers", None), SERVERS, Some(servers));
    }
    let updated = specs::update(&state, &id, &headers, |_| Ok(spec.clone())).await?;
    let body = updated.with_warnings(&agent_json(&base, &id, &updated.masked));
    Ok(updated
        .masked
        .respond(if updated.is_new { StatusCode::CREATED } else { StatusCode::OK }, body))
}

async fn delete(
    State(state): State<Arc<ApiState>>,
    Path(id): Path<String>,
) -> ApiResult<StatusCode> {
    specs::require_editable(&state, &id)?;
    if !state.store.agents().delete(&id).await? {
        return Err(ApiError::no_such("agent", &id));
    }
    state.auth.follower.catch_up().await?;
    state.policy.clear_rule_state(&id, None).await?;
    Ok(StatusCode::NO_CONTENT)
}
