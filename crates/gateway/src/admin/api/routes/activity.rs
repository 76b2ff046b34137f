//! `/v1/activity` and `/v1/calls`: what the gateway is doing now.

use std::cmp::Reverse;
use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use http::Method;
use mcpool_policy::internal::LiveCall;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::status::{NodeRequest, ask_other_nodes};
use crate::admin::api::ApiState;
use crate::admin::api::error::ApiResult;
use crate::admin::api::extract::{QueryParams, parse_limit};
use crate::admin::api::operation::Operation;
use crate::auth::Role;
use crate::telemetry::{ActivityPoint, ServerActivity};

#[derive(Serialize, JsonSchema)]
#[schemars(title = "Activity")]
struct Activity {
    /// The last five minutes, oldest first.
    points: Vec<ActivityPoint>,
    /// Each server's calls since this node started.
    servers: Vec<ServerActivity>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct CallsQuery {
    /// Only this agent's calls.
    agent: Option<String>,
    /// The most calls, from 1 to 500. The default is 100.
    limit: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(title = "Calls")]
struct Calls {
    /// Newest first. Calls are collected from the first request until five minutes after the last.
    calls: Vec<Call>,
    /// The nodes that did not answer.
    warnings: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(title = "Call")]
struct Call {
    /// Tells the call from the others while its node runs.
    id: String,
    /// When it ended, in milliseconds since 1970.
    at: i64,
    /// In a cluster, the node that made it.
    node: Option<String>,
    /// The agent.
    agent: String,
    /// The caller.
    principal: String,
    /// The person behind the caller.
    user: Option<String>,
    /// The MCP method.
    method: String,
    /// The server.
    server: String,
    /// `<server>__<name>`, for a tool or a prompt.
    tool: Option<String>,
    /// `allow`, `ask` or `deny`.
    decision: String,
    /// The rule that decided.
    rule: Option<String>,
    /// How it ended, as in the audit trail.
    outcome: String,
    /// How long it took, with any wait for approval.
    duration_ms: f64,
}

impl Call {
    fn new(node: Option<&str>, call: LiveCall) -> Self {
        Self {
            id: format!("{}-{}", node.unwrap_or("call"), call.number),
            at: call.at,
            node: node.map(str::to_owned),
            agent: call.agent,
            principal: call.principal,
            user: call.user,
            method: call.method,
            server: call.server,
            tool: call.tool,
            decision: call.decision,
            rule: call.rule,
            outcome: call.outcome,
            duration_ms: call.duration_ms,
        }
    }
}

pub(super) fn operations() -> Vec<Operation> {
    vec![
        Operation::new("getActivity", Method::GET, "/v1/activity", "This node's rate and latency")
            .role(Role::Viewer)
            .response::<Activity>(200)
            .handler(activity),
        Operation::new("listCalls", Method::GET, "/v1/calls", "The latest calls, on every node")
            .role(Role::Viewer)
            .query::<CallsQuery>()
            .response::<Calls>(200)
            .handler(calls),
    ]
}

async fn activity(State(state): State<Arc<ApiState>>) -> Json<Activity> {
    let points = state.telemetry.activity(tokio::time::Instant::now());
    Json(Activity { points, servers: state.telemetry.activity_by_server() })
}

async fn calls(
    State(state): State<Arc<ApiState>>,
    QueryParams(CallsQuery { agent, limit }): QueryParams<CallsQuery>,
) -> ApiResult<Json<Calls>> {
    let limit = parse_limit(limit, 100, 500)?;
    let node = state.cluster.get().map(|cluster| &**cluster.id());
    let own = state.policy.audit().live().read(agent.as_deref(), limit);
    let mut calls: Vec<_> = own.into_iter().map(|call| Call::new(node, call)).collect();
    let (answers, warnings) = ask_other_nodes(&state, &NodeRequest::Calls { agent, limit }).await;
    for (node, answer) in answers {
        calls.extend(answer.calls.into_iter().map(|call| Call::new(Some(&node), call)));
    }
    calls.sort_by_key(|call| Reverse(call.at));
    calls.truncate(limit);
    Ok(Json(Calls { calls, warnings }))
}
