//! `/v1/status`, and what else one node asks of all nodes.

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::Json;
use axum::extract::{Request, State};
use http::{Method, StatusCode};
use mcpool::ServerStatus;
use mcpool_policy::internal::LiveCall;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::admin::api::ApiState;
use crate::admin::api::error::{ApiError, ApiResult};
use crate::admin::api::extract::QueryParams;
use crate::admin::api::foreign_schemas::ServerStatusSchema;
use crate::admin::api::operation::Operation;
use crate::admin::api::page::read_form;
use crate::auth::Role;
use crate::auth::tokens::digest_of;

#[derive(Deserialize, JsonSchema)]
struct StatusQuery {
    /// Only this agent's servers.
    agent: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(title = "Status")]
struct Status {
    /// One row for each running copy of a server, or for a server that has none, on each node.
    #[schemars(with = "Vec<ServerStatusSchema>")]
    servers: Vec<ServerRow>,
    /// The nodes of a cluster, the one that answers first. It is empty for a single gateway.
    nodes: Vec<NodeStatus>,
    /// What is wrong with the cluster.
    warnings: Vec<String>,
}

#[derive(Serialize)]
struct ServerRow {
    #[serde(flatten)]
    status: ServerStatus,
    node: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(title = "Node")]
struct NodeStatus {
    /// Its id, which lasts as long as its process.
    id: String,
    /// Where the other nodes reach it.
    address: String,
    /// Its release of mcpool.
    version: Option<String>,
    /// A digest of its config, without the secrets.
    config: Option<String>,
    /// Why it did not answer.
    error: Option<String>,
}

/// What one node asks of another.
#[derive(Serialize, Deserialize)]
pub(super) enum NodeRequest {
    Status { agent: Option<String> },
    Reconnect { agent: String, server: String },
    Stop { agent: String, server: String },
    Calls { agent: Option<String>, limit: usize },
    Reload,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct NodeAnswer {
    #[serde(default)]
    pub calls: Vec<LiveCall>,
    servers: Vec<ServerStatus>,
    version: Option<String>,
    config: Option<String>,
    error: Option<String>,
}

pub(super) fn operations() -> Vec<Operation> {
    let status = Operation::new(
        "getStatus",
        Method::GET,
        "/v1/status",
        "What each server is doing, on every node",
    );
    vec![
        status
            .role(Role::Viewer)
            .query::<StatusQuery>()
            .response::<Status>(200)
            .handler(self::status),
    ]
}

/// Does on this node what a request asks.
async fn perform(state: &ApiState, request: &NodeRequest) -> Result<NodeAnswer, mcpool::Error> {
    match request {
        NodeRequest::Status { agent } => {
            let servers = match agent {
                Some(name) => state.pool.agent(name)?.status(),
                None => state.pool.status(),
            };
            let digest = || hex::encode(&digest_of(&state.pool.config().show().to_string())[..6]);
            let (version, config) =
                (Some(env!("CARGO_PKG_VERSION").to_owned()), state.cluster.get().map(|_| digest()));
            return Ok(NodeAnswer { servers, version, config, ..NodeAnswer::default() });
        }
        NodeRequest::Reconnect { agent, server } => {
            // Reconnecting reads the files that the servers' variables name.
            let (agent, server) = (state.pool.agent(agent)?, server.clone());
            let reconnected = tokio::task::spawn_blocking(move || agent.reconnect(&server)).await;
            reconnected.map_err(|error| mcpool::Error::InvalidRequest(error.to_string()))??;
        }
        NodeRequest::Stop { agent, server } => state.pool.agent(agent)?.stop_server(server)?,
        NodeRequest::Calls { agent, limit } => {
            let calls = state.policy.audit().live().read(agent.as_deref(), *limit);
            return Ok(NodeAnswer { calls, ..NodeAnswer::default() });
        }
        NodeRequest::Reload => {
            let reloaded = async { state.editor()?.reload().await }.await;
            reloaded.map_err(|error| mcpool::Error::InvalidRequest(error.to_string()))?;
        }
    }
    Ok(NodeAnswer::default())
}

/// Does what a request asks on every node. Gives a sentence for each other node that did not.
pub(super) async fn on_every_node(
    state: &ApiState,
    request: NodeRequest,
) -> ApiResult<Vec<String>> {
    perform(state, &request).await.map_err(|error| match error {
        mcpool::Error::Failed(_) => ApiError::new(StatusCode::CONFLICT, error),
        _ => ApiError::new(StatusCode::NOT_FOUND, error),
    })?;
    Ok(on_other_nodes(state, &request).await)
}

/// Does what a request asks on the other nodes. Gives a sentence for each that did not.
pub(super) async fn on_other_nodes(state: &ApiState, request: &NodeRequest) -> Vec<String> {
    ask_other_nodes(state, request).await.1
}

/// The other nodes' answers by their ids, and a sentence for each node that failed.
pub(super) async fn ask_other_nodes(
    state: &ApiState,
    request: &NodeRequest,
) -> (Vec<(String, NodeAnswer)>, Vec<String>) {
    let (mut answers, mut failures) = (Vec::new(), Vec::new());
    let Some(cluster) = state.cluster.get() else { return (answers, failures) };
    for (node, answer) in cluster.ask_others::<NodeAnswer>(request).await {
        match answer {
            Err(why) | Ok(NodeAnswer { error: Some(why), .. }) => {
                failures
                    .push(format!("the node {} at {} did not do it: {why}", node.id, node.address));
            }
            Ok(answer) => answers.push((node.id.clone(), answer)),
        }
    }
    (answers, failures)
}

/// Answers another node.
pub(super) async fn answer_peer(
    State(state): State<Arc<ApiState>>,
    request: Request,
) -> ApiResult<String> {
    let refused =
        || ApiError::new(StatusCode::NOT_FOUND, "This route is for the nodes of a cluster.");
    let cluster = state.cluster.get().ok_or_else(refused)?;
    let request = cluster.open_request(&read_form(request).await).ok_or_else(refused)?;
    let failed = |error: mcpool::Error| NodeAnswer {
        error: Some(error.to_string()),
        ..NodeAnswer::default()
    };
    cluster.seal_answer(&perform(&state, &request).await.unwrap_or_else(failed)).ok_or_else(refused)
}

async fn status(
    State(state): State<Arc<ApiState>>,
    QueryParams(query): QueryParams<StatusQuery>,
) -> ApiResult<Json<Status>> {
    let request = NodeRequest::Status { agent: query.agent.clone() };
    let own = perform(&state, &request)
        .await
        .map_err(|_| ApiError::no_such("agent", &query.agent.unwrap_or_default()))?;
    let mut status = Status { servers: Vec::new(), nodes: Vec::new(), warnings: Vec::new() };
    if state.telemetry.is_config_refused() {
        let warning =
            "the config file was refused, so the one before it still runs; the log says why";
        status.warnings.push(warning.to_owned());
    }
    let Some(cluster) = state.cluster.get() else {
        status
            .servers
            .extend(own.servers.into_iter().map(|status| ServerRow { status, node: None }));
        return Ok(Json(status));
    };
    let others = cluster.ask_others(&request).await.into_iter().map(|(node, answer)| {
        let answer =
            answer.unwrap_or_else(|why| NodeAnswer { error: Some(why), ..NodeAnswer::default() });
        (node.id.clone(), node.address.clone(), answer)
    });
    let own = (cluster.id().to_string(), cluster.roster.own_address.clone(), own);
    for (id, address, NodeAnswer { servers, version, config, error, .. }) in
        [own].into_iter().chain(others)
    {
        status
            .servers
            .extend(servers.into_iter().map(|status| ServerRow { status, node: Some(id.clone()) }));
        status.warnings.extend(
            error.iter().map(|why| format!("the node {id} at {address} is left out: {why}")),
        );
        status.nodes.push(NodeStatus { id, address, version, config, error });
    }
    if BTreeSet::from_iter(status.nodes.iter().filter_map(|node| node.config.as_ref())).len() > 1 {
        status.warnings.push("the nodes' configs differ, so a call may be treated differently on each; give all the same file".to_owned());
    }
    Ok(Json(status))
}
