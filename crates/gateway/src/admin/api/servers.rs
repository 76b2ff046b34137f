//! `/v1/agents/{id}/mcp-servers`.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use http::{HeaderMap, Method, StatusCode};
use mcpool_wire::json::{self, Object};
use serde::Serialize;
use serde_json::{Value, json};

use super::ApiState;
use super::extract::Listing;
use super::specs::{self, SERVERS, Shown};
use super::{Answer, Body, Operation, Params, Problem, Schema, documented};

/// The schema of an entry of `mcp_servers`, with its name.
struct Server;

impl Schema for Server {
    fn schema() -> Value {
        json!({"$ref": "#/components/schemas/server"})
    }
}

struct Servers;

impl Schema for Servers {
    fn schema() -> Value {
        super::schema::object(
            "Servers",
            vec![
                ("servers", "In the order of their names.", Vec::<Server>::schema(), true),
                (
                    "next_cursor",
                    "Where the next page begins, if there is one.",
                    Option::<String>::schema(),
                    false,
                ),
            ],
        )
    }
}

documented! {
    #[derive(Serialize)]
    struct Reconnecting {
        /// The agent.
        agent: String,
        /// The server.
        name: String,
    }
}

pub(super) fn operations() -> Vec<Operation> {
    const ALL: &str = "/v1/agents/{id}/mcp-servers";
    const ONE: &str = "/v1/agents/{id}/mcp-servers/{name}";
    const RECONNECT: &str = "/v1/agents/{id}/mcp-servers/{name}/reconnect";
    vec![
        Operation::new("listServers", Method::GET, ALL, "List an agent's own servers")
            .query::<Listing>()
            .gives::<Servers>(200)
            .by(list),
        Operation::new("addServer", Method::POST, ALL, "Add a server under a new `name`")
            .takes::<Server>()
            .gives::<Server>(201)
            .by(add),
        Operation::new("getServer", Method::GET, ONE, "Read a server, with its secrets masked")
            .gives::<Server>(200)
            .by(get),
        Operation::new("putServer", Method::PUT, ONE, "Add a server, or replace it")
            .takes::<Server>()
            .gives::<Server>(200)
            .gives::<Server>(201)
            .by(put),
        Operation::new("deleteServer", Method::DELETE, ONE, "Remove a server")
            .gives_nothing(204)
            .by(delete),
        Operation::new("reconnectServer", Method::POST, RECONNECT, "Wake a server, or rebuild it")
            .gives::<Reconnecting>(200)
            .by(reconnect),
    ]
}

fn named(name: &str, entry: &[u8]) -> Vec<u8> {
    json::with(entry, "name", Some(&json::quote(name)))
}

fn find(shown: &Shown, name: &str) -> Answer<Vec<u8>> {
    let found = shown.servers().find(|(own, _)| own == name);
    found.map(|(_, entry)| named(name, entry)).ok_or_else(|| Problem::no_such("server", name))
}

async fn list(
    State(state): State<Arc<ApiState>>,
    Path(id): Path<String>,
    Params(listing): Params<Listing>,
) -> Answer {
    let (shown, page) = (Shown::find(&state, &id).await?, listing.page()?);
    let mut servers: Vec<_> = shown.servers().filter(|(name, _)| **name > *page.after).collect();
    servers.sort();
    let next_cursor = json!(listing.cut(&mut servers, |(name, _)| name)).to_string();
    let servers = json::array(servers.iter().map(|(name, entry)| named(name, entry)));
    let body = Object::new().raw("servers", servers).raw("next_cursor", next_cursor).finish();
    Ok(shown.respond(StatusCode::OK, body))
}

async fn get(
    State(state): State<Arc<ApiState>>,
    Path((id, name)): Path<(String, String)>,
) -> Answer {
    let shown = Shown::find(&state, &id).await?;
    Ok(shown.respond(StatusCode::OK, find(&shown, &name)?))
}

async fn add(
    State(state): State<Arc<ApiState>>,
    Path(id): Path<String>,
    headers: HeaderMap,
    Body(body): Body,
) -> Answer {
    let name = json::get_text(&body, "name")
        .ok_or_else(|| Problem::invalid("give the server a `name`"))?;
    write(&state, (&id, &name), &headers, &body, false).await
}

async fn put(
    State(state): State<Arc<ApiState>>,
    Path((id, name)): Path<(String, String)>,
    headers: HeaderMap,
    Body(body): Body,
) -> Answer {
    if json::get(&body, "name").is_some_and(|own| !json::is_text(own, &name)) {
        return Err(Problem::invalid("`name` differs from the path; to rename, add and delete"));
    }
    write(&state, (&id, &name), &headers, &body, true).await
}

async fn write(
    state: &ApiState,
    (id, name): (&str, &str),
    headers: &HeaderMap,
    body: &[u8],
    may_replace: bool,
) -> Answer {
    let sent = json::with(&json::with(body, "name", None), "warnings", None);
    let mut status = StatusCode::OK;
    let edit = |spec: Option<&[u8]>| {
        let spec = spec.ok_or_else(|| Problem::no_such("agent", id))?;
        let entry;
        (entry, status) = match json::path(spec, &[SERVERS, name]) {
            Some(old) if may_replace => (with_omitted_secrets(&sent, old), StatusCode::OK),
            Some(_) => {
                let message =
                    format_args!("the agent already has a server {name:?}; PUT replaces one");
                return Err(Problem::new(StatusCode::CONFLICT, message));
            }
            None => {
                specs::check_name("a server", name).map(|()| (sent.clone(), StatusCode::CREATED))?
            }
        };
        Ok(json::with_path(spec, &[SERVERS, name], Some(&entry)))
    };
    let changed = specs::change(state, id, headers, edit).await?;
    Ok(changed.shown.respond(status, changed.with_warnings(&find(&changed.shown, name)?)))
}

/// `headers` and `env` that are left out stay, unless they would go to another origin or program.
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

async fn delete(
    State(state): State<Arc<ApiState>>,
    Path((id, name)): Path<(String, String)>,
    headers: HeaderMap,
) -> Answer<StatusCode> {
    let edit = |spec: Option<&[u8]>| {
        let spec = spec.ok_or_else(|| Problem::no_such("agent", &id))?;
        json::path(spec, &[SERVERS, &name]).ok_or_else(|| Problem::no_such("server", &name))?;
        Ok(json::with_path(spec, &[SERVERS, &name], None))
    };
    specs::change(&state, &id, &headers, edit).await.map(|_| StatusCode::NO_CONTENT)
}

async fn reconnect(
    State(state): State<Arc<ApiState>>,
    Path((agent, name)): Path<(String, String)>,
) -> Answer<Json<Reconnecting>> {
    match state.pool.agent(&agent).and_then(|agent| agent.reconnect(&name)) {
        Ok(()) => Ok(Json(Reconnecting { agent, name })),
        Err(error @ mcpool::Error::Failed(_)) => Err(Problem::new(StatusCode::CONFLICT, error)),
        Err(error) => Err(Problem::new(StatusCode::NOT_FOUND, error)),
    }
}
