//! `/v1/config`: this node's config file, and the secrets that it names.

mod registry;
mod secrets;
mod servers;
mod trial;

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use http::Method;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::admin::api::ApiState;
use crate::admin::api::error::ApiResult;
use crate::admin::api::extract::JsonBody;
use crate::admin::api::guard::Recorded;
use crate::admin::api::operation::Operation;
use crate::admin::editor::{EditorError, ParsedServers};

#[derive(Serialize, JsonSchema)]
#[schemars(title = "ConfigFile")]
struct ConfigFile {
    /// Whether this API can change the config.
    editable: bool,
    /// The file that changes go to.
    file: Option<String>,
    /// Why the config cannot be changed.
    reason: Option<String>,
    /// What to know before changing it.
    notice: Option<&'static str>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "Pasted")]
struct Pasted {
    /// An editor's config, its map of servers, or one entry.
    text: String,
}

pub(super) fn operations() -> Vec<Operation> {
    const IMPORT: &str = "/v1/config/import";
    let own = vec![
        Operation::new("getConfig", Method::GET, "/v1/config", "Whether the config can be changed")
            .response::<ConfigFile>(200)
            .handler(describe),
        Operation::new("parseServers", Method::POST, "/v1/config/parse", "Read pasted servers")
            .unrecorded()
            .body::<Pasted>()
            .response::<ParsedServers>(200)
            .handler(parse),
        Operation::new("previewImport", Method::GET, IMPORT, "Find the servers of local editors")
            .response::<Value>(200)
            .handler(preview_import),
        Operation::new("runImport", Method::POST, IMPORT, "Add the servers of local editors")
            .response::<Value>(200)
            .handler(import),
    ];
    let others =
        [servers::operations(), trial::operations(), secrets::operations(), registry::operations()];
    own.into_iter().chain(others.into_iter().flatten()).collect()
}

async fn describe(State(state): State<Arc<ApiState>>) -> Json<ConfigFile> {
    let file: Result<_, EditorError> = async { state.editor()?.file().await }.await;
    let notice = "This gateway is one node of a cluster, and a change reaches only this node's \
        file. Give the other nodes the same file.";
    Json(ConfigFile {
        editable: file.is_ok(),
        notice: (file.is_ok() && state.cluster.initialized()).then_some(notice),
        reason: file.as_ref().err().map(ToString::to_string),
        file: file.ok().map(|path| path.display().to_string()),
    })
}

async fn parse(
    State(state): State<Arc<ApiState>>,
    body: JsonBody,
) -> ApiResult<Json<ParsedServers>> {
    let Pasted { text } = body.read()?;
    Ok(Json(state.editor()?.parse(text).await?))
}

async fn preview_import(State(state): State<Arc<ApiState>>) -> ApiResult<Json<Value>> {
    Ok(Json(state.editor()?.import(true).await?))
}

async fn import(State(state): State<Arc<ApiState>>) -> ApiResult {
    let report = state.editor()?.import(false).await?;
    let reason = Some(format!("added {}", report["added"]));
    Ok(Recorded { reason, ..Recorded::default() }.with(Json(report)))
}
