//! `/v1/agents`.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::{Extension, Json};
use http::{HeaderMap, Method, StatusCode};
use mcpool_wire::json;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde_json::{Value, json};

use super::ApiState;
use super::extract::Listing;
use super::specs::{self, SERVERS, Shown, Spec};
use super::{Answer, BaseUrl, Body, Operation, Params, Problem, Schema, documented};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'-').remove(b'.');

documented! {
    #[derive(Serialize)]
    struct Summary {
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

    #[derive(Serialize)]
    struct Agents {
        /// In the order of their ids.
        agents: Vec<Summary>,
        /// Where the next page begins, if there is one.
        next_cursor: Option<String>,
    }
}

/// What a response adds to a spec. A request may hold them, so that a response can be sent back.
const ADDED: [&str; 6] = ["id", "mcp_url", "read_only", "created_at", "updated_at", "warnings"];

struct Agent;

impl Schema for Agent {
    fn schema() -> Value {
        let warnings = json!({"properties": {"warnings": Vec::<String>::schema()}});
        json!({"title": "Agent", "allOf": [Spec::schema(), Summary::schema(), warnings]})
    }
}

pub(super) fn operations() -> Vec<Operation> {
    const ONE: &str = "/v1/agents/{id}";
    vec![
        Operation::new("listAgents", Method::GET, "/v1/agents", "List the agents")
            .query::<Listing>()
            .gives::<Agents>(200)
            .by(list),
        Operation::new("getAgent", Method::GET, ONE, "Read an agent, with its secrets masked")
            .gives::<Agent>(200)
            .by(get),
        Operation::new("putAgent", Method::PUT, ONE, "Make an agent, or replace its spec")
            .takes::<Spec>()
            .gives::<Agent>(200)
            .gives::<Agent>(201)
            .by(put),
        Operation::new(
            "deleteAgent",
            Method::DELETE,
            ONE,
            "Delete an agent, its sessions and keys",
        )
        .gives_nothing(204)
        .by(delete),
    ]
}

impl Summary {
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

fn describe(base: &BaseUrl, id: &str, shown: &Shown) -> Vec<u8> {
    let summary = json!(Summary::new(base, id, shown.stored.as_ref())).to_string();
    let members = json::members(summary.as_bytes()).chain(json::members(&shown.spec));
    members.fold(json::Object::new(), |object, (key, value)| object.member(key, value)).finish()
}

async fn list(
    State(state): State<Arc<ApiState>>,
    Extension(base): Extension<BaseUrl>,
    Params(listing): Params<Listing>,
) -> Answer<Json<Agents>> {
    let (page, config) = (listing.page()?, state.pool.config());
    let stored = match &listing.agent {
        Some(id) => Vec::from_iter(state.store.agents().get(id).await?),
        None => state.store.agents().list(page).await?,
    };
    let configured = config.agent_names().map(|id| Summary::new(&base, id, None));
    let stored = stored.iter().map(|agent| Summary::new(&base, &agent.id, Some(agent)));
    let is_wanted =
        |id: &str| id > page.after && listing.agent.as_ref().is_none_or(|only| only == id);
    let mut agents: Vec<_> = configured.chain(stored).filter(|it| is_wanted(&it.id)).collect();
    agents.sort_by(|a, b| a.id.cmp(&b.id));
    agents.dedup_by(|a, b| a.id == b.id);
    Ok(Json(Agents { next_cursor: listing.cut(&mut agents, |agent| &agent.id), agents }))
}

async fn get(
    State(state): State<Arc<ApiState>>,
    Extension(base): Extension<BaseUrl>,
    Path(id): Path<String>,
) -> Answer {
    let shown = Shown::find(&state, &id).await?;
    Ok(shown.respond(StatusCode::OK, describe(&base, &id, &shown)))
}

async fn put(
    State(state): State<Arc<ApiState>>,
    Extension(base): Extension<BaseUrl>,
    Path(id): Path<String>,
    headers: HeaderMap,
    Body(body): Body,
) -> Answer {
    specs::refuse_configured(&state, &id)?;
    specs::check_name("an agent", &id)?;
    let mut spec = ADDED.iter().fold(body.to_vec(), |spec, key| json::with(&spec, key, None));
    if let Some(servers) = json::get(&body, "mcpServers") {
        if json::get(&body, SERVERS).is_some() {
            return Err(Problem::invalid("send `mcp_servers` or `mcpServers`, not both"));
        }
        spec = json::with(&json::with(&spec, "mcpServers", None), SERVERS, Some(servers));
    }
    let changed = specs::change(&state, &id, &headers, |_| Ok(spec.clone())).await?;
    let body = changed.with_warnings(&describe(&base, &id, &changed.shown));
    Ok(changed
        .shown
        .respond(if changed.is_new { StatusCode::CREATED } else { StatusCode::OK }, body))
}

async fn delete(State(state): State<Arc<ApiState>>, Path(id): Path<String>) -> Answer<StatusCode> {
    specs::refuse_configured(&state, &id)?;
    if !state.store.agents().delete(&id).await? {
        return Err(Problem::no_such("agent", &id));
    }
    state.auth.follower.catch_up().await?;
    state.policy.clear_rule_state(&id, None).await?;
    Ok(StatusCode::NO_CONTENT)
}
