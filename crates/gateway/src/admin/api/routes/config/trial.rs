//! `/v1/config/agents/{id}/probe`: trying an entry before it is saved.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::{Path, State};
use http::{Method, StatusCode};
use mcpool::internal::time::timeout;
use schemars::JsonSchema;
use serde::Serialize;

use super::servers::NamedEntry;
use crate::admin::api::ApiState;
use crate::admin::api::error::{ApiError, ApiResult};
use crate::admin::api::extract::JsonBody;
use crate::admin::api::guard::Recorded;
use crate::admin::api::mask::unmask_entry;
use crate::admin::api::operation::Operation;
use crate::admin::editor::ServerEntry;

/// How long a server gets to answer. A first `npx` has a package to fetch.
const PROBE_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Serialize, JsonSchema)]
#[schemars(title = "Probe")]
struct Probe {
    /// Whether the server listed its tools.
    ok: bool,
    /// Its tools.
    tools: Vec<ProbedTool>,
    /// Why it did not, with the end of its stderr.
    error: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(title = "ProbedTool")]
struct ProbedTool {
    /// The server's own name for the tool.
    name: String,
    /// What the tool does.
    description: Option<String>,
}

pub(super) fn operations() -> Vec<Operation> {
    const PROBE: &str = "/v1/config/agents/{id}/probe";
    vec![
        Operation::new(
            "probeServer",
            Method::POST,
            PROBE,
            "Start an entry once, without saving it",
        )
        .body::<NamedEntry>()
        .response::<Probe>(200)
        .handler(probe),
    ]
}

async fn probe(
    State(state): State<Arc<ApiState>>,
    Path(id): Path<String>,
    body: JsonBody,
) -> ApiResult {
    let NamedEntry { name, entry } = body.read()?;
    let _permit = state.probes.try_acquire().map_err(|_| {
        ApiError::new(StatusCode::TOO_MANY_REQUESTS, "other servers are being tried; wait for them")
    })?;
    let change = move |old: Option<ServerEntry>| unmask_entry(&entry, old.as_ref()).map(Some);
    let config = state.editor()?.draft(&id, &name, Box::new(change)).await?;
    let agent = state.pool.agent(&id).map_err(|_| ApiError::no_such("agent", &id))?;
    let outcome = match timeout(PROBE_TIMEOUT, Box::pin(agent.probe_in(&config, &name))).await {
        Ok(outcome) => outcome.map_err(|error| error.to_string()),
        Err(_) => Err(format!("The server did not answer in {} s.", PROBE_TIMEOUT.as_secs())),
    };
    let tools = outcome.iter().flatten();
    let tools =
        tools.map(|it| ProbedTool { name: it.name().into(), description: it.description() });
    let probe = Probe { ok: outcome.is_ok(), tools: tools.collect(), error: outcome.err() };
    Ok(Recorded { target: Some(name), ..Recorded::default() }.with(Json(probe)))
}
