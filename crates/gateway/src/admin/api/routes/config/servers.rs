//! `/v1/config/agents/{id}/mcp-servers`: the servers as the config file has them.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use http::{Method, StatusCode};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::oneshot;

use crate::admin::api::error::{ApiError, ApiResult};
use crate::admin::api::extract::JsonBody;
use crate::admin::api::guard::Recorded;
use crate::admin::api::mask::{mask_entry, unmask_entry};
use crate::admin::api::operation::Operation;
use crate::admin::api::switches::Switches;
use crate::admin::api::{ApiState, specs};
use crate::admin::editor::{EditorError, ServerChange, ServerEntry};
use crate::auth::tokens::digest_of;

#[derive(Serialize, JsonSchema)]
#[schemars(title = "ConfiguredServer")]
struct Server {
    /// The server's name.
    name: String,
    /// Its entry as written, with literal secrets masked.
    entry: Value,
    /// Changes whenever `entry` does.
    revision: String,
}

#[derive(Serialize, JsonSchema)]
#[schemars(title = "ConfiguredServers")]
struct Servers {
    /// In the order written.
    servers: Vec<Server>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "NamedEntry")]
pub(super) struct NamedEntry {
    /// The server's name.
    pub name: String,
    /// Its entry, as under `mcp_servers`.
    pub entry: ServerEntry,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "Replacement")]
struct Replacement {
    /// The name in the path, so that a response can be sent back.
    name: Option<String>,
    /// The entry. A mask keeps the value that the file has there.
    entry: ServerEntry,
    /// The `revision` that was read. If the entry has changed since, the answer is 412.
    revision: Option<String>,
}

pub(super) fn operations() -> Vec<Operation> {
    const ALL: &str = "/v1/config/agents/{id}/mcp-servers";
    const ONE: &str = "/v1/config/agents/{id}/mcp-servers/{name}";
    vec![
        Operation::new("listConfigServers", Method::GET, ALL, "List the file's servers")
            .response::<Servers>(200)
            .handler(list),
        Operation::new("addConfigServer", Method::POST, ALL, "Add a server to the file")
            .body::<NamedEntry>()
            .response::<Server>(201)
            .handler(add),
        Operation::new("getConfigServer", Method::GET, ONE, "Read a server as it is written")
            .response::<Server>(200)
            .handler(get),
        Operation::new("putConfigServer", Method::PUT, ONE, "Add or replace a server in the file")
            .body::<Replacement>()
            .response::<Server>(200)
            .response::<Server>(201)
            .handler(put),
        Operation::new("switchConfigServer", Method::PATCH, ONE, "Switch a server or its tools")
            .body::<Switches>()
            .response::<Server>(200)
            .handler(switch),
        Operation::new("deleteConfigServer", Method::DELETE, ONE, "Remove a server from the file")
            .plain_response(204)
            .handler(delete),
    ]
}

impl Server {
    /// The revision is a digest of the masked entry, so that it reveals nothing about a secret.
    fn new(name: &str, entry: &ServerEntry) -> Self {
        let entry = mask_entry(entry);
        let revision = hex::encode(&digest_of(&entry.to_string())[..8]);
        Self { name: name.to_owned(), entry, revision }
    }
}

fn no_such_server(name: &str) -> EditorError {
    EditorError::NotFound(format!("this agent has no server {name:?} of its own in the file"))
}

/// Makes a change that leaves a server in the file, and gives that server.
async fn write(state: &ApiState, id: &str, name: &str, change: ServerChange) -> ApiResult<Server> {
    let written = state.editor()?.change_server(id, name, change).await?;
    Ok(Server::new(name, &written.ok_or_else(|| no_such_server(name))?))
}

async fn list(
    State(state): State<Arc<ApiState>>,
    Path(id): Path<String>,
) -> ApiResult<Json<Servers>> {
    let written = state.editor()?.servers(&id).await?;
    let servers = written.iter().map(|(name, entry)| Server::new(name, entry)).collect();
    Ok(Json(Servers { servers }))
}

async fn get(
    State(state): State<Arc<ApiState>>,
    Path((id, name)): Path<(String, String)>,
) -> ApiResult<Json<Server>> {
    let written = state.editor()?.servers(&id).await?;
    let found = written.iter().find(|(own, _)| *own == name);
    Ok(Json(Server::new(&name, &found.ok_or_else(|| no_such_server(&name))?.1)))
}

async fn add(
    State(state): State<Arc<ApiState>>,
    Path(id): Path<String>,
    body: JsonBody,
) -> ApiResult {
    let NamedEntry { name, entry } = body.read()?;
    specs::validate_name("a server", &name)?;
    let taken = EditorError::Conflict(format!("there is a server {name:?} already"));
    let change = move |old: Option<_>| match old {
        Some(_) => Err(taken),
        None => unmask_entry(&entry, None).map(Some),
    };
    let server = write(&state, &id, &name, Box::new(change)).await?;
    let target = Some(format!("/v1/config/agents/{id}/mcp-servers/{name}"));
    Ok(Recorded { target, ..Recorded::default() }.with((StatusCode::CREATED, Json(server))))
}

async fn put(
    State(state): State<Arc<ApiState>>,
    Path((id, name)): Path<(String, String)>,
    body: JsonBody,
) -> ApiResult<(StatusCode, Json<Server>)> {
    let Replacement { name: sent_name, entry, revision } = body.read()?;
    if sent_name.is_some_and(|sent| sent != name) {
        return Err(ApiError::invalid("`name` differs from the path; to rename, add and delete"));
    }
    // A server that the file already has may go by any name.
    let bad_name = specs::validate_name("a server", &name).err().map(ApiError::into_message);
    let (created, mut was_created) = oneshot::channel();
    let change = move |old: Option<ServerEntry>| {
        if revision.is_some() && revision != old.as_ref().map(|it| Server::new("", it).revision) {
            return Err(EditorError::Outdated);
        }
        if old.is_none() {
            bad_name.map_or(Ok(()), |why| Err(EditorError::Invalid(why)))?;
            let _ = created.send(StatusCode::CREATED);
        }
        unmask_entry(&entry, old.as_ref()).map(Some)
    };
    let server = write(&state, &id, &name, Box::new(change)).await?;
    Ok((was_created.try_recv().unwrap_or(StatusCode::OK), Json(server)))
}

async fn switch(
    State(state): State<Arc<ApiState>>,
    Path((id, name)): Path<(String, String)>,
    body: JsonBody,
) -> ApiResult {
    let (switches, missing) = (body.read::<Switches>()?, no_such_server(&name));
    let recorded = switches.recorded();
    let change = move |old: Option<ServerEntry>| {
        let mut entry = old.ok_or(missing)?;
        switches.apply(&mut entry).map(|()| Some(entry))
    };
    Ok(recorded.with(Json(write(&state, &id, &name, Box::new(change)).await?)))
}

async fn delete(
    State(state): State<Arc<ApiState>>,
    Path((id, name)): Path<(String, String)>,
) -> ApiResult<StatusCode> {
    let missing = no_such_server(&name);
    let change = move |old: Option<ServerEntry>| old.map(|_| None).ok_or(missing);
    state.editor()?.change_server(&id, &name, Box::new(change)).await?;
    Ok(StatusCode::NO_CONTENT)
}
