//! `/v1/registry`: the MCP registry that `registry.url` names.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use http::Method;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::admin::api::ApiState;
use crate::admin::api::error::{ApiError, ApiResult};
use crate::admin::api::extract::{QueryParams, parse_limit};
use crate::admin::api::operation::Operation;
use crate::admin::editor::{RegistryEntry, RegistryServer};

/// The most words of a search. The registry is asked once for each.
const MAX_WORDS: usize = 8;
const MAX_TEXT_BYTES: usize = 256;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SearchQuery {
    /// Words that a server's name or description must have.
    search: String,
    /// The most servers, from 1 to 100. The default is 30.
    limit: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct EntryQuery {
    /// The server's name in the registry.
    server: String,
    /// The name to save it under. The default is the end of its name in the registry.
    name: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(title = "RegistryServers")]
struct Found {
    /// In the order of their names.
    servers: Vec<RegistryServer>,
}

pub(super) fn operations() -> Vec<Operation> {
    vec![
        Operation::new(
            "searchRegistry",
            Method::GET,
            "/v1/registry/servers",
            "Search the registry",
        )
        .query::<SearchQuery>()
        .response::<Found>(200)
        .handler(search),
        Operation::new(
            "getRegistryEntry",
            Method::GET,
            "/v1/registry/entry",
            "Build the entry for a server of the registry",
        )
        .query::<EntryQuery>()
        .response::<RegistryEntry>(200)
        .handler(entry),
    ]
}

async fn search(
    State(state): State<Arc<ApiState>>,
    QueryParams(SearchQuery { search, limit }): QueryParams<SearchQuery>,
) -> ApiResult<Json<Found>> {
    if !(1..=MAX_WORDS).contains(&search.split_whitespace().count())
        || search.len() > MAX_TEXT_BYTES
    {
        return Err(ApiError::invalid(format_args!(
            "`search` must have 1 to {MAX_WORDS} words, in at most {MAX_TEXT_BYTES} bytes"
        )));
    }
    let limit = parse_limit(limit, 30, 100)?;
    Ok(Json(Found { servers: state.editor()?.search_registry(&search, limit).await? }))
}

async fn entry(
    State(state): State<Arc<ApiState>>,
    QueryParams(EntryQuery { server, name }): QueryParams<EntryQuery>,
) -> ApiResult<Json<RegistryEntry>> {
    if name.iter().chain([&server]).any(|text| !(1..=MAX_TEXT_BYTES).contains(&text.len())) {
        return Err(ApiError::invalid(format_args!("a name has 1 to {MAX_TEXT_BYTES} bytes")));
    }
    Ok(Json(state.editor()?.registry_entry(&server, name.as_deref()).await?))
}
