//! `/v1/agents/{id}/rules`: the rules that bind an agent, and what they would make of a call.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use bytes::Bytes;
use http::{Method, StatusCode};
use mcpool::internal::calls::ListKind;
use mcpool::{AgentSpec, Config, Error};
use mcpool_policy::internal::{Explainer, Explanation, RuleSummary, Sample, split_rule_name};
use mcpool_wire::json;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::admin::api::ApiState;
use crate::admin::api::error::{ApiError, ApiResult};
use crate::admin::api::extract::JsonBody;
use crate::admin::api::foreign_schemas::{ExplanationSchema, RuleSchema};
use crate::admin::api::operation::Operation;
use crate::auth::Role;

#[derive(Serialize, JsonSchema)]
#[schemars(title = "Rules")]
struct Rules {
    /// The gateway's rules and then the agent's, each in the order written.
    #[schemars(with = "Vec<RuleSchema>")]
    rules: Vec<Rule>,
}

#[derive(Serialize)]
struct Rule {
    #[serde(flatten)]
    summary: RuleSummary,
    written: Value,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "SampleCall")]
struct SampleCall {
    /// `<server>__<name or URI>`, or a tool's exposed name.
    name: String,
    /// `tool` (the default), `prompt` or `resource`.
    kind: Option<String>,
    /// The arguments.
    #[schemars(with = "Option<Value>")]
    arguments: Option<Box<RawValue>>,
    /// The calling principal. The default is `local`.
    principal: Option<String>,
    /// The user that the caller acts for.
    user: Option<String>,
    /// The claims of the caller's JWT.
    #[schemars(with = "Option<Value>")]
    claims: Option<Box<RawValue>>,
    /// The tool's annotations, in place of those that its server lists.
    #[schemars(with = "Option<Value>")]
    annotations: Option<Box<RawValue>>,
    /// The session's labels.
    #[serde(default)]
    labels: Vec<String>,
    /// The session's counters.
    #[serde(default)]
    counters: BTreeMap<String, i64>,
    /// The call's result, for the rules that judge results.
    #[schemars(with = "Option<Value>")]
    result: Option<Box<RawValue>>,
}

#[derive(Serialize)]
struct Verdict {
    #[serde(flatten)]
    explanation: Explanation,
    warnings: Vec<String>,
}

/// What a sample call is to.
struct Subject {
    server: String,
    is_trusted: bool,
    name: String,
    definition: Option<Bytes>,
    /// Why the name could not be looked up.
    warning: Option<String>,
}

pub(super) fn operations() -> Vec<Operation> {
    const TEST: &str = "/v1/agents/{id}/rules/test";
    vec![
        Operation::new("listRules", Method::GET, "/v1/agents/{id}/rules", "List an agent's rules")
            .role(Role::Viewer)
            .response::<Rules>(200)
            .handler(list),
        Operation::new("testRules", Method::POST, TEST, "Explain a call without making it")
            .role(Role::Viewer)
            .unrecorded()
            .body::<SampleCall>()
            .response::<ExplanationSchema>(200)
            .handler(test),
    ]
}

/// The spec of an agent of the config or of the store.
async fn spec_of(state: &ApiState, config: &Config, id: &str) -> ApiResult<AgentSpec> {
    if let Some(spec) = config.agent(id) {
        return Ok(spec.clone());
    }
    let stored = state.store.agents().get(id).await?;
    Ok(AgentSpec::parse(&stored.ok_or_else(|| ApiError::no_such("agent", id))?.spec)?)
}

/// Compiles or evaluates rules away from the threads that relay calls.
async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> ApiResult<T> + Send + 'static,
) -> ApiResult<T> {
    tokio::task::spawn_blocking(work).await.map_err(std::io::Error::other)?
}

async fn list(
    State(state): State<Arc<ApiState>>,
    Path(id): Path<String>,
) -> ApiResult<Json<Rules>> {
    let config = state.pool.config();
    let spec = spec_of(&state, &config, &id).await?;
    off_thread(move || {
        let levels = config.agent("default").into_iter().chain((id != "default").then_some(&spec));
        let shown: Vec<_> = levels.map(|spec| spec.show()["policies"].take()).collect();
        let mut written = shown.iter().filter_map(Value::as_array).flatten().cloned();
        let summaries = Explainer::new(&config, &id, &spec)?.rules().into_iter();
        let rule = |summary| Rule { summary, written: written.next().unwrap_or_default() };
        Ok(Json(Rules { rules: summaries.map(rule).collect() }))
    })
    .await
}

async fn test(
    State(state): State<Arc<ApiState>>,
    Path(id): Path<String>,
    body: JsonBody,
) -> ApiResult<Json<Verdict>> {
    let (call, config) = (body.read::<SampleCall>()?, state.pool.config());
    let objects = [&call.arguments, &call.claims, &call.annotations, &call.result];
    if !objects.into_iter().filter_map(bytes_of).all(json::is_object) {
        let message = "`arguments`, `claims`, `annotations` and `result` must be objects";
        return Err(ApiError::invalid(message));
    }
    let spec = spec_of(&state, &config, &id).await?;
    let subject = look_up(&state, &id, &call, split_rule_name(&config, &spec, &call.name)).await?;
    off_thread(move || {
        let listed = subject.definition.as_deref();
        let annotated = bytes_of(&call.annotations)
            .map(|given| json::with(listed.unwrap_or(b"{}"), "annotations", Some(given)));
        let explanation = Explainer::new(&config, &id, &spec)?.explain(&Sample {
            kind: call.kind.as_deref().unwrap_or_default(),
            server: &subject.server,
            is_trusted: subject.is_trusted,
            name: &subject.name,
            definition: annotated.as_deref().or(listed),
            arguments: bytes_of(&call.arguments).unwrap_or(b"{}"),
            principal: call.principal.as_deref(),
            user: call.user.as_deref(),
            claims: bytes_of(&call.claims),
            labels: &call.labels,
            counters: &Vec::from_iter(call.counters),
            result: bytes_of(&call.result),
        });
        Ok(Json(Verdict { explanation, warnings: Vec::from_iter(subject.warning) }))
    })
    .await
}

fn bytes_of(value: &Option<Box<RawValue>>) -> Option<&[u8]> {
    value.as_ref().map(|raw| raw.get().as_bytes())
}

/// Finds a tool or a prompt in its server's list, so that a misspelt name is an error and the rules
/// see the definition. The sample's user plays no part: a viewer must not start a user's own servers.
async fn look_up(
    state: &ApiState,
    id: &str,
    call: &SampleCall,
    named: Option<(&str, bool, &str)>,
) -> ApiResult<Subject> {
    let unlisted = |(server, is_trusted, name): (&str, bool, &str), warning| Subject {
        server: server.to_owned(),
        is_trusted,
        name: name.to_owned(),
        definition: None,
        warning,
    };
    let kind = call.kind.as_deref().unwrap_or("tool");
    let list = match (kind, named) {
        ("tool", _) => ListKind::Tools,
        ("prompt", _) => ListKind::Prompts,
        ("resource", Some(named)) => return Ok(unlisted(named, None)),
        ("resource", None) => return Err(ApiError::invalid("name it as <server>__<URI>")),
        _ => return Err(ApiError::invalid("`kind` must be `tool`, `prompt` or `resource`")),
    };
    let agent = state.pool.agent(id).map_err(|_| ApiError::no_such("agent", id))?;
    let found = match named {
        Some(named @ (server, _, name)) => match agent.route_within(server, list, name).await {
            Err(Error::Failed(failure)) => {
                let warning = format!("The name and the annotations are not checked. {failure}");
                return Ok(unlisted(named, Some(warning)));
            }
            found => found.ok(),
        },
        None => None,
    };
    let route = match found {
        Some(route) => route,
        None => agent.route(list, &call.name).await.map_err(|error| match error {
            Error::Failed(_) => ApiError::new(StatusCode::CONFLICT, error),
            _ => ApiError::no_such(kind, &call.name),
        })?,
    };
    let definition = route.item().map(|item| item.raw().clone());
    Ok(Subject { definition, ..unlisted((route.server(), route.is_trusted(), route.name()), None) })
}
