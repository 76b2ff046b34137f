//! The OpenAPI schemas of types that other crates define.
//!
//! Each struct repeats the JSON fields of the type that its title names, so a field that is added
//! there must be added here. The structs are never constructed.
#![allow(dead_code)]

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Map, Value};

type AnyObject = Map<String, Value>;

#[derive(JsonSchema)]
#[schemars(title = "ServerStatus", transform = require_all_fields)]
pub(super) struct ServerStatusSchema {
    /// The agent.
    agent: String,
    /// The server.
    name: String,
    /// The user whose own copy of the server this is.
    user: Option<String>,
    /// The directory in which this copy runs, if that is not the gateway's own.
    project: Option<String>,
    /// The names of the editors that are attached to this copy.
    clients: Vec<String>,
    /// What it is doing.
    state: String,
    /// Why it is down.
    error: Option<String>,
    /// Its latest failure, even if it has recovered.
    last_error: Option<String>,
    /// Whether it is down for want of credentials.
    needs_login: bool,
    /// Whether all that it needs is for a person to connect their own account.
    awaits_user: bool,
    /// In a cluster, the node on which this copy runs.
    node: Option<String>,
    /// `stdio`, `http` or `sse`.
    transport: Option<String>,
    /// `legacy` or `modern`, once known.
    era: Option<String>,
    /// How many tools it exposes.
    tools: u64,
    /// Its process.
    pid: Option<u64>,
    /// Connections made after the first.
    restarts: u64,
    /// `closed`, `open` or `half_open`.
    breaker: String,
    /// The time until it is next tried.
    next_retry_ms: Option<u64>,
    /// Calls that run, or wait for their turn.
    calls_in_flight: u64,
    /// What was withheld from its lists, repaired or cut short.
    warnings: Vec<String>,
    /// How often it sent text that was no message.
    stray_lines: u64,
    /// The tools that `pin` withholds.
    withheld: Vec<String>,
    /// Text that looks meant to steer the model.
    findings: Vec<Value>,
    /// Counts of its requests for a model.
    sampling: AnyObject,
    /// Counts of its questions to the user.
    elicitation: AnyObject,
}

#[derive(JsonSchema)]
#[schemars(title = "Approval")]
pub(super) struct ApprovalSchema {
    /// The id to decide it by.
    id: String,
    /// `call`, or `result` if the call has run and its result is held.
    phase: String,
    /// The agent that made the call.
    agent: String,
    /// The caller.
    principal: String,
    /// The person behind the caller.
    user: Option<String>,
    /// The conversation.
    session: Option<String>,
    /// The MCP method.
    method: String,
    /// `tool`, `prompt` or `resource`.
    kind: String,
    /// The server.
    server: String,
    /// The server's own name or URI for what is called.
    name: String,
    /// `<server>__<name>`.
    tool: String,
    /// Exactly what the server will get.
    arguments: Value,
    /// The text of the result that is held.
    result: Option<String>,
    /// The rules that ask.
    rule: String,
    /// Why they ask.
    reason: String,
    /// Conditions on an approver, all of which must hold.
    approvers: Option<Vec<String>>,
    /// Whether the caller may approve the call.
    self_approval: Option<bool>,
    /// Why whoever asks may not approve it, if they may not.
    objection: Option<String>,
    /// When the wait began, in milliseconds since 1970.
    created_at: i64,
    /// When the call gives up.
    expires_at: i64,
}

#[derive(JsonSchema)]
#[schemars(title = "AuditQuery")]
pub(super) struct AuditQuerySchema {
    /// A glob on the field of this name.
    agent: Option<String>,
    /// A glob on the field of this name.
    principal: Option<String>,
    /// A glob on the field of this name.
    user: Option<String>,
    /// A glob on the field of this name.
    session: Option<String>,
    /// A glob on the field of this name.
    tool: Option<String>,
    /// A glob on the field of this name.
    decision: Option<String>,
    /// A glob on the field of this name.
    rule: Option<String>,
    /// A glob on the field of this name.
    outcome: Option<String>,
    /// A glob on the field of this name.
    event: Option<String>,
    /// Only from this time on, in milliseconds since 1970.
    since: Option<i64>,
    /// Only before this time.
    until: Option<i64>,
    /// A glob on the field of this name.
    server: Option<String>,
    /// Only records in which some value contains this text.
    text: Option<String>,
    /// The oldest records after this id. Without it, the newest.
    after: Option<i64>,
    /// Only records before this id.
    before: Option<i64>,
    /// The most records, up to 1000. The default is 100.
    limit: Option<u32>,
}

#[derive(JsonSchema)]
#[schemars(title = "AuditPage")]
pub(super) struct AuditPageSchema {
    /// Oldest first.
    records: Vec<AnyObject>,
    /// The `after` that gives what follows, now or later.
    next: i64,
    /// The `before` that gives what precedes.
    earlier: Option<i64>,
    /// Which calls are being recorded: `all`, `default` (those of a caller with a credential, of an
    /// agent with rules, or to an untrusted server) or `off`.
    recording: Option<String>,
}

#[derive(JsonSchema)]
#[schemars(title = "Rule", transform = require_all_fields)]
pub(super) struct RuleSchema {
    /// `gateway` or `agent`.
    level: String,
    /// The rule's name, or else its position.
    name: String,
    /// `call` or `result`.
    phase: String,
    /// `allow`, `ask` or `deny`, if it decides.
    action: Option<String>,
    /// What a caller or an approver is told.
    reason: Option<String>,
    /// What it does when it applies.
    effect: String,
    /// The rule as it is written, with its secrets masked.
    written: Value,
}

#[derive(JsonSchema)]
#[schemars(title = "Explanation", transform = require_all_fields)]
pub(super) struct ExplanationSchema {
    /// `allow`, `ask` or `deny`.
    decision: String,
    /// The rule that decides.
    rule: Option<String>,
    /// Its reason.
    reason: Option<String>,
    /// `call` or `result`.
    phase: String,
    /// `operator` or `caller`, if someone is asked.
    approver: Option<String>,
    /// Whether the caller's lists have the tool.
    listed: bool,
    /// The arguments as the server would get them.
    arguments: Value,
    /// The result as the caller would get it.
    result: Value,
    /// Each rule's `level` and `name`, whether it `matched`, and the `detail`.
    rules: Vec<AnyObject>,
    /// What could not be checked.
    warnings: Vec<String>,
}

/// An agent, as under `agents` in a config file. The config's schema defines it.
pub(super) struct AgentSpecSchema;

impl JsonSchema for AgentSpecSchema {
    fn schema_name() -> Cow<'static, str> {
        "agent".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"$ref": "#/components/schemas/agent"})
    }
}

/// An entry of `mcp_servers`, with its name. The config's schema defines it.
pub(super) struct ServerSchema;

impl JsonSchema for ServerSchema {
    fn schema_name() -> Cow<'static, str> {
        "server".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"$ref": "#/components/schemas/server"})
    }
}

/// Marks every field as required, for a type that writes `null` instead of leaving a field out.
fn require_all_fields(schema: &mut Schema) {
    let fields = schema.get("properties").and_then(Value::as_object);
    let names = fields.into_iter().flat_map(Map::keys).cloned().collect();
    schema.insert("required".to_owned(), names);
}
