//! `/v1/approvals`, `/v1/audit` and an agent's labels.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::response::IntoResponse;
use axum::{Extension, Json};
use http::{Method, StatusCode};
use mcpool_policy::internal::{Decider, Delivery};
use mcpool_policy::{Approval, AuditPage, AuditQuery, StateOwner};
use mcpool_wire::json;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::admin::api::error::{ApiError, ApiResult};
use crate::admin::api::extract::{JsonBody, PageQuery, QueryParams};
use crate::admin::api::foreign_schemas::{ApprovalSchema, AuditPageSchema, AuditQuerySchema};
use crate::admin::api::operation::Operation;
use crate::admin::api::page::{Page, escape};
use crate::admin::api::{ApiState, BaseUrl};
use crate::auth::{ApiCaller, CredentialKind, Role};

/// The greatest length of `reason` and of `approver`.
const TEXT_BYTES: usize = 1024;

#[derive(Serialize, JsonSchema)]
#[schemars(title = "Approvals")]
struct ApprovalPage {
    /// The calls that wait, oldest first.
    #[schemars(with = "Vec<ApprovalSchema>")]
    approvals: Vec<Box<RawValue>>,
    /// How many wait in all.
    total: i64,
    /// Where the next page begins, if there is one.
    next_cursor: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "Decision")]
struct DecisionRequest {
    /// `approve` or `deny`.
    decision: String,
    /// Why, for the audit trail. The caller is told the reason for a denial.
    reason: Option<String>,
    /// Who is using the admin token, for the audit trail. Any other credential names its holder itself.
    approver: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(title = "Decided")]
struct DecisionResponse {
    /// The approval's id.
    id: String,
    /// `approve` or `deny`.
    decision: String,
    /// Whether the approved call runs only when its client comes back for it.
    waits_for_client: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct LabelOwnerQuery {
    /// A principal's id.
    principal: Option<String>,
    /// A session's id.
    session: Option<String>,
    /// A user's name.
    user: Option<String>,
    /// `agent`, for what all the agent's callers share.
    scope: Option<String>,
}

#[derive(Serialize)]
struct AuditResponse {
    #[serde(flatten)]
    page: AuditPage,
    recording: &'static str,
}

pub(super) fn operations() -> Vec<Operation> {
    vec![
        Operation::new(
            "listApprovals",
            Method::GET,
            "/v1/approvals",
            "List the calls that wait for an operator",
        )
        .role(Role::Approver)
        .query::<PageQuery>()
        .response::<ApprovalPage>(200)
        .handler(list),
        Operation::new(
            "decideApproval",
            Method::POST,
            "/v1/approvals/{id}",
            "Approve or deny a call",
        )
        .role(Role::Approver)
        .unrecorded()
        .body::<DecisionRequest>()
        .response::<DecisionResponse>(200)
        .handler(decide),
        Operation::new(
            "explainApproval",
            Method::GET,
            "/approve/{id}",
            "Tell a user whom a call waits for",
        )
        .public()
        .plain_response(200)
        .handler(explain),
        Operation::new("readAudit", Method::GET, "/v1/audit", "Read the audit trail")
            .role(Role::Auditor)
            .query::<AuditQuerySchema>()
            .response::<AuditPageSchema>(200)
            .handler(audit),
        Operation::new(
            "clearLabels",
            Method::DELETE,
            "/v1/agents/{id}/labels",
            "Clear the labels and counters of a session, principal, user or agent",
        )
        .query::<LabelOwnerQuery>()
        .plain_response(204)
        .handler(clear_labels),
    ]
}

/// Who a caller is as an approver. Only the admin token, which is nobody's own, takes a `name`.
fn decider(caller: &ApiCaller, name: Option<&str>) -> Decider {
    match caller.access.principal.credential {
        CredentialKind::Admin => Decider::operator(&caller.access.principal.id, name),
        _ => Decider::verified(caller.access.agent.caller_context()),
    }
}

async fn list(
    State(state): State<Arc<ApiState>>,
    Extension(caller): Extension<ApiCaller>,
    QueryParams(query): QueryParams<PageQuery>,
) -> ApiResult<Json<ApprovalPage>> {
    let page = query.page()?;
    let mut approvals =
        state.policy.approvals().pending(query.agent.as_deref(), page.after, page.limit).await?;
    let next_cursor = query.truncate(&mut approvals, Approval::id);
    let (decider, total) = (
        decider(&caller, None),
        state.store.approvals().count_pending(query.agent.as_deref()).await?,
    );
    let describe = |approval: &Approval| {
        let objection = state.policy.approvals().objection(approval, &decider).map(json::quote);
        serde_json::from_slice(&json::with(
            approval.json().as_bytes(),
            "objection",
            objection.as_deref(),
        ))
    };
    let approvals =
        approvals.iter().map(describe).collect::<Result<_, _>>().map_err(std::io::Error::from)?;
    Ok(Json(ApprovalPage { approvals, total, next_cursor }))
}

async fn decide(
    State(state): State<Arc<ApiState>>,
    Extension(caller): Extension<ApiCaller>,
    Path(id): Path<String>,
    body: JsonBody,
) -> ApiResult<Json<DecisionResponse>> {
    let DecisionRequest { decision, reason, approver } = body.read()?;
    if !["approve", "deny"].contains(&&*decision) {
        return Err(ApiError::invalid("`decision` must be \"approve\" or \"deny\""));
    }
    if reason.iter().chain(&approver).any(|text| text.len() > TEXT_BYTES) {
        return Err(ApiError::invalid(format_args!(
            "`reason` and `approver` may have at most {TEXT_BYTES} bytes"
        )));
    }
    let (approvals, approver) = (state.policy.approvals(), decider(&caller, approver.as_deref()));
    let is_approved = decision == "approve";
    let reason = reason.as_deref().filter(|reason| !reason.is_empty());
    let delivery = approvals.decide(&id, is_approved, &approver, reason).await?;
    if let Some(why) = delivery.refusal() {
        if delivery.is_forbidden() {
            return Err(ApiError::new(
                StatusCode::FORBIDDEN,
                format_args!("you may not approve this call: {why}"),
            ));
        }
        let message = format!("no call waits under this id: {why}");
        return Err(ApiError::new(StatusCode::NOT_FOUND, message));
    }
    let waits_for_client = delivery == Delivery::WaitsForClient;
    Ok(Json(DecisionResponse { id, decision, waits_for_client }))
}

/// The page that a user is sent to while a call waits for an operator. It needs no credential, so
/// it says nothing about the call.
async fn explain(
    Extension(BaseUrl(base)): Extension<BaseUrl>,
    Path(id): Path<String>,
) -> impl IntoResponse {
    let id = if id.len() <= 32 && id.bytes().all(|it| it.is_ascii_hexdigit()) { &id } else { "ID" };
    let body = format!(
        r#"<p>This call waits for an operator of the gateway, and goes on by itself once approved.</p>
<p>An approver can <a href="{}/#/approvals?id={id}">review it in the dashboard</a>, or decide it with:</p>
<pre>mcpool approvals
mcpool approvals approve {id}
mcpool approvals deny {id}</pre>"#,
        escape(&base).replace('"', "&quot;")
    );
    Page { status: StatusCode::OK, title: "Waiting for approval", body }
}

async fn audit(
    State(state): State<Arc<ApiState>>,
    QueryParams(query): QueryParams<AuditQuery>,
) -> ApiResult<Json<AuditResponse>> {
    let audit = state.policy.audit();
    Ok(Json(AuditResponse { page: audit.read(&query).await?, recording: audit.health().scope }))
}

async fn clear_labels(
    State(state): State<Arc<ApiState>>,
    Path(agent): Path<String>,
    QueryParams(query): QueryParams<LabelOwnerQuery>,
) -> ApiResult<StatusCode> {
    let owner = match (query.principal, query.session, query.user, query.scope.as_deref()) {
        (Some(principal), None, None, None) => StateOwner::Principal(principal),
        (None, Some(session), None, None) => StateOwner::Session(session),
        (None, None, Some(user), None) => StateOwner::User(user),
        (None, None, None, Some("agent")) => StateOwner::Agent,
        _ => {
            let message = "give one of `principal`, `session`, `user` and `scope=agent`";
            return Err(ApiError::invalid(message));
        }
    };
    state.pool.agent(&agent).map_err(|_| ApiError::no_such("agent", &agent))?;
    state.policy.clear_rule_state(&agent, Some(&owner)).await?;
    Ok(StatusCode::NO_CONTENT)
}
