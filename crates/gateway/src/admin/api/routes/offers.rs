//! What an agent's servers offer: `/v1/agents/{id}/tools`, `resources` and `prompts`.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use http::Method;
use mcpool::internal::inventory::{OfferedTool, ToolState};
use mcpool::{Agent, Listed};
use mcpool_wire::json;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::admin::api::ApiState;
use crate::admin::api::error::{ApiError, ApiResult};
use crate::admin::api::extract::QueryParams;
use crate::admin::api::operation::Operation;
use crate::auth::Role;

/// The usual rule of thumb for English and JSON. Each model's tokenizer differs.
const BYTES_PER_TOKEN: usize = 4;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ToolsQuery {
    /// Only this server's tools.
    server: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(title = "Tools")]
struct Tools {
    /// Every tool that a server lists, by server.
    tools: Vec<Tool>,
    /// The totals of each server that lists a tool.
    servers: Vec<ServerCost>,
    /// The sum of the servers' `tokens`.
    tokens: usize,
}

#[derive(Serialize, JsonSchema)]
#[schemars(title = "Tool")]
struct Tool {
    /// The server.
    server: String,
    /// The server's own name for the tool.
    name: String,
    /// The name to call it by, unless it is `off` or `withheld`.
    exposed_name: Option<String>,
    /// `on`, or what keeps it from callers: `off` (the server's `tools`), `hidden` (a rule) or
    /// `withheld` (a pin).
    state: &'static str,
    /// An estimate of what its name, description and input schema cost in a prompt.
    tokens: usize,
    /// The MCP tool object, unless it is withheld.
    #[schemars(with = "Option<Value>")]
    definition: Option<Box<RawValue>>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(title = "ServerCost")]
struct ServerCost {
    /// The server.
    name: String,
    /// How many of its tools are on.
    tools: usize,
    /// The sum of their `tokens`.
    tokens: usize,
}

#[derive(Serialize, JsonSchema)]
#[schemars(title = "Offer")]
struct Offer {
    /// The server.
    server: String,
    /// The server's own name or URI for it.
    name: String,
    /// The MCP object, as clients get it.
    #[schemars(with = "Value")]
    definition: Option<Box<RawValue>>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(title = "Resources")]
struct Resources {
    /// The resources.
    resources: Vec<Offer>,
    /// The resource templates.
    templates: Vec<Offer>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(title = "Prompts")]
struct Prompts {
    /// The prompts.
    prompts: Vec<Offer>,
}

pub(super) fn operations() -> Vec<Operation> {
    let list =
        |id, path, summary| Operation::new(id, Method::GET, path, summary).role(Role::Viewer);
    vec![
        list("listTools", "/v1/agents/{id}/tools", "List an agent's tools, and their cost")
            .query::<ToolsQuery>()
            .response::<Tools>(200)
            .handler(tools),
        list("listResources", "/v1/agents/{id}/resources", "List an agent's resources")
            .response::<Resources>(200)
            .handler(resources),
        list("listPrompts", "/v1/agents/{id}/prompts", "List an agent's prompts")
            .response::<Prompts>(200)
            .handler(prompts),
    ]
}

impl From<OfferedTool> for Tool {
    fn from(tool: OfferedTool) -> Self {
        let definition = tool.definition.unwrap_or_default();
        let sent = ["name", "description", "inputSchema"].map(|key| json::get(&definition, key));
        let bytes: usize = sent.iter().flatten().map(|part| part.len()).sum();
        Self {
            server: tool.server,
            name: tool.name,
            exposed_name: tool.exposed_name,
            state: match tool.state {
                ToolState::On => "on",
                ToolState::Off => "off",
                ToolState::Hidden => "hidden",
                ToolState::Withheld => "withheld",
            },
            tokens: bytes.div_ceil(BYTES_PER_TOKEN),
            definition: serde_json::from_slice(&definition).ok(),
        }
    }
}

fn offers(listed: Vec<Listed>) -> Vec<Offer> {
    let offer = |item: &Listed| Offer {
        server: item.server().to_owned(),
        name: item.name().to_owned(),
        definition: serde_json::from_str(item.json()).ok(),
    };
    listed.iter().map(offer).collect()
}

fn find(state: &ApiState, id: &str) -> ApiResult<Agent> {
    state.pool.agent(id).map_err(|_| ApiError::no_such("agent", id))
}

async fn tools(
    State(state): State<Arc<ApiState>>,
    Path(id): Path<String>,
    QueryParams(query): QueryParams<ToolsQuery>,
) -> ApiResult<Json<Tools>> {
    let offered = find(&state, &id)?.offered_tools().await;
    let mut offered = offered.map_err(|_| ApiError::no_such("agent", &id))?;
    offered.retain(|tool| query.server.as_ref().is_none_or(|only| *only == tool.server));
    let tools: Vec<_> = offered.into_iter().map(Tool::from).collect();
    let cost = |tools: &[Tool]| {
        let on = || tools.iter().filter(|tool| tool.state == "on");
        let tokens = on().map(|tool| tool.tokens).sum();
        Some(ServerCost { name: tools.first()?.server.clone(), tools: on().count(), tokens })
    };
    let servers: Vec<_> = tools.chunk_by(|a, b| a.server == b.server).filter_map(cost).collect();
    Ok(Json(Tools { tokens: servers.iter().map(|server| server.tokens).sum(), tools, servers }))
}

async fn resources(
    State(state): State<Arc<ApiState>>,
    Path(id): Path<String>,
) -> ApiResult<Json<Resources>> {
    let agent = find(&state, &id)?;
    let (resources, templates) =
        tokio::join!(agent.list_resources(), agent.list_resource_templates());
    Ok(Json(Resources { resources: offers(resources), templates: offers(templates) }))
}

async fn prompts(
    State(state): State<Arc<ApiState>>,
    Path(id): Path<String>,
) -> ApiResult<Json<Prompts>> {
    Ok(Json(Prompts { prompts: offers(find(&state, &id)?.list_prompts().await) }))
}
