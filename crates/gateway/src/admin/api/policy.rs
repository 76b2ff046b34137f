//! `/v1/approvals`, `/v1/audit` and an agent's labels.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use axum::response::IntoResponse;
use http::{Method, StatusCode, header};
use mcpool_policy::{Approval, AuditPage, AuditQuery, StateOwner};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::ApiState;
use super::extract::Listing;
use super::schema::object;
use super::{Answer, Body, Operation, Params, Problem, Schema, documented};

/// The longest `reason` or `approver`.
const TEXT_BYTES: usize = 1024;

documented! {
    #[derive(Serialize)]
    struct Approvals {
        /// The calls that wait, oldest first.
        approvals: Vec<Approval>,
        /// Where the next page begins, if there is one.
        next_cursor: Option<String>,
    }

    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Decision {
        /// `approve` or `deny`.
        decision: String,
        /// What the caller is told of a denial.
        reason: Option<String>,
        /// Who decided, for the audit trail.
        approver: Option<String>,
    }

    #[derive(Serialize)]
    struct Decided {
        /// The approval's id.
        id: String,
        /// `approve` or `deny`.
        decision: String,
    }

    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Whose {
        /// A principal, for its calls outside any session.
        principal: Option<String>,
        /// A session's id.
        session: Option<String>,
    }
}

pub(super) fn operations() -> Vec<Operation> {
    vec![
        Operation::new(
            "listApprovals",
            Method::GET,
            "/v1/approvals",
            "List the calls that wait for an operator",
        )
        .query::<Listing>()
        .gives::<Approvals>(200)
        .by(list),
        Operation::new(
            "decideApproval",
            Method::POST,
            "/v1/approvals/{id}",
            "Approve or deny a call",
        )
        .takes::<Decision>()
        .gives::<Decided>(200)
        .by(decide),
        Operation::new(
            "explainApproval",
            Method::GET,
            "/approve/{id}",
            "Tell a user whom a call waits for",
        )
        .public()
        .gives_nothing(200)
        .by(explain),
        Operation::new("readAudit", Method::GET, "/v1/audit", "Read the audit trail")
            .query::<AuditQuery>()
            .gives::<AuditPage>(200)
            .by(audit),
        Operation::new(
            "clearLabels",
            Method::DELETE,
            "/v1/agents/{id}/labels",
            "Clear the labels and counters of a session or principal",
        )
        .query::<Whose>()
        .gives_nothing(204)
        .by(clear),
    ]
}

async fn list(
    State(state): State<Arc<ApiState>>,
    Params(listing): Params<Listing>,
) -> Answer<Json<Approvals>> {
    let page = listing.page()?;
    let mut approvals =
        state.policy.approvals().pending(listing.agent.as_deref(), page.after, page.limit).await?;
    let next_cursor = listing.cut(&mut approvals, Approval::id);
    Ok(Json(Approvals { approvals, next_cursor }))
}

async fn decide(
    State(state): State<Arc<ApiState>>,
    Path(id): Path<String>,
    body: Body,
) -> Answer<Json<Decided>> {
    let Decision { decision, reason, approver } = body.read()?;
    if !["approve", "deny"].contains(&&*decision) {
        return Err(Problem::invalid("`decision` must be \"approve\" or \"deny\""));
    }
    if reason.iter().chain(&approver).any(|text| text.len() > TEXT_BYTES) {
        return Err(Problem::invalid(format_args!(
            "`reason` and `approver` may have at most {TEXT_BYTES} bytes"
        )));
    }
    let (approvals, approver) = (state.policy.approvals(), approver.as_deref());
    let was_pending = match &*decision {
        "approve" => approvals.approve(&id, approver).await?,
        _ => approvals.deny(&id, approver, reason.as_deref()).await?,
    };
    match was_pending {
        true => Ok(Json(Decided { id, decision })),
        false => Err(Problem::new(
            StatusCode::NOT_FOUND,
            "no call waits under this id: it was decided, has expired or was cancelled",
        )),
    }
}

/// Where a URL question leads. It needs no credential, so it says nothing of the call.
async fn explain(Path(id): Path<String>) -> impl IntoResponse {
    let id = if id.len() <= 32 && id.bytes().all(|it| it.is_ascii_hexdigit()) { &id } else { "ID" };
    let text = format!(
        "This call waits for an operator of the gateway, and goes on by itself once approved.\n\n\
         An operator can review and decide it with:\n\n  mcpool approvals\n  \
         mcpool approvals approve {id}\n  mcpool approvals deny {id}\n"
    );
    ([(header::X_CONTENT_TYPE_OPTIONS, "nosniff")], text)
}

async fn audit(
    State(state): State<Arc<ApiState>>,
    Params(query): Params<AuditQuery>,
) -> Answer<Json<AuditPage>> {
    Ok(Json(state.policy.audit().read(&query).await?))
}

async fn clear(
    State(state): State<Arc<ApiState>>,
    Path(agent): Path<String>,
    Params(whose): Params<Whose>,
) -> Answer<StatusCode> {
    let holder = match (whose.principal, whose.session) {
        (Some(principal), None) => StateOwner::Principal(principal),
        (None, Some(session)) => StateOwner::Session(session),
        _ => return Err(Problem::invalid("give either `principal` or `session`")),
    };
    state.pool.agent(&agent).map_err(|_| Problem::no_such("agent", &agent))?;
    state.policy.clear_rule_state(&agent, Some(&holder)).await?;
    Ok(StatusCode::NO_CONTENT)
}

fn field<T: Schema>(
    name: &'static str,
    description: &'static str,
) -> (&'static str, &'static str, Value, bool) {
    (name, description, T::schema(), T::IS_REQUIRED)
}

impl Schema for Approval {
    fn schema() -> Value {
        let fields = vec![
            field::<String>("id", "The id to decide it by."),
            field::<String>(
                "phase",
                "`call`, or `result` if the call has run and its result is held.",
            ),
            field::<String>("agent", "The agent that made the call."),
            field::<String>("principal", "The caller."),
            field::<Option<String>>("user", "The person behind the caller."),
            field::<Option<String>>("session", "The conversation."),
            field::<String>("method", "The MCP method."),
            field::<String>("kind", "`tool`, `prompt` or `resource`."),
            field::<String>("server", "The server."),
            field::<String>("name", "The server's own name or URI for what is called."),
            field::<String>("tool", "`<server>__<name>`."),
            field::<Value>("arguments", "Exactly what the server will get."),
            field::<Option<String>>("result", "The text of the result that is held."),
            field::<String>("rule", "The rules that ask."),
            field::<String>("reason", "Why they ask."),
            field::<i64>("created_at", "When the wait began, in milliseconds since 1970."),
            field::<i64>("expires_at", "When the call gives up."),
        ];
        object("Approval", fields)
    }
}

impl Schema for AuditQuery {
    fn schema() -> Value {
        let globs = [
            "agent",
            "principal",
            "user",
            "session",
            "tool",
            "decision",
            "rule",
            "outcome",
            "event",
        ];
        let mut fields = Vec::from(
            globs.map(|name| field::<Option<String>>(name, "A glob on the field of this name.")),
        );
        fields.extend([
            field::<Option<i64>>("since", "Only from this time on, in milliseconds since 1970."),
            field::<Option<i64>>(
                "after",
                "The oldest records after this id. Without it, the newest.",
            ),
            field::<Option<i64>>("before", "Only records before this id."),
            field::<Option<u32>>("limit", "The most records, up to 1000. The default is 100."),
        ]);
        object("AuditQuery", fields)
    }
}

impl Schema for AuditPage {
    fn schema() -> Value {
        let fields = vec![
            (
                "records",
                "Oldest first.",
                json!({"type": "array", "items": {"type": "object"}}),
                true,
            ),
            field::<i64>("next", "The `after` that gives what follows, now or later."),
            field::<Option<i64>>("earlier", "The `before` that gives what precedes."),
        ];
        object("AuditPage", fields)
    }
}
