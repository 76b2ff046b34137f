//! `/v1/me`: what any person may see and do about themselves.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::{Extension, Json};
use http::{Method, StatusCode};
use mcpool::internal::logins::LINK_TTL;
use mcpool::{Agent, LoginError};
use mcpool_policy::{AuditPage, AuditQuery};
use mcpool_store::internal::{Page, QuotaFilter};
use schemars::JsonSchema;
use serde::Serialize;

use super::logins::LoginLink;
use super::quotas::{Quota, QuotaPage};
use crate::admin::api::error::{ApiError, ApiResult};
use crate::admin::api::extract::QueryParams;
use crate::admin::api::foreign_schemas::{AuditPageSchema, AuditQuerySchema};
use crate::admin::api::operation::Operation;
use crate::admin::api::{ApiState, BaseUrl};
use crate::auth::{ApiCaller, Role};

#[derive(Serialize, JsonSchema)]
#[schemars(title = "Caller")]
struct Me {
    /// The caller's id.
    principal: String,
    /// The person behind the credential.
    user: Option<String>,
    /// Their roles, with those that another includes.
    roles: Vec<Role>,
    /// The agents that they may use.
    agents: Vec<String>,
    /// The URL at which they reach the gateway.
    url: String,
    /// Which calls the audit trail records: `all`, `default` or `off`.
    audit: String,
}

#[derive(Serialize, JsonSchema)]
#[schemars(title = "Account")]
struct Account {
    /// The agent that uses it.
    agent: String,
    /// The server that it is at.
    server: String,
    /// Whether a login or a secret is stored.
    connected: bool,
}

#[derive(Serialize, JsonSchema)]
#[schemars(title = "Accounts")]
struct Accounts {
    /// One for each server at which people have their own accounts.
    accounts: Vec<Account>,
}

pub(super) fn operations() -> Vec<Operation> {
    const ACCOUNT: &str = "/v1/me/agents/{id}/accounts/{name}";
    let own = |id, method, path, summary| Operation::new(id, method, path, summary).any_caller();
    vec![
        own("getCaller", Method::GET, "/v1/me", "Who the caller is")
            .response::<Me>(200)
            .handler(me),
        own(
            "listOwnAccounts",
            Method::GET,
            "/v1/me/accounts",
            "List the caller's accounts at servers",
        )
        .response::<Accounts>(200)
        .handler(accounts),
        own(
            "connectOwnAccount",
            Method::POST,
            ACCOUNT,
            "Get a link with which the caller connects an account",
        )
        .unrecorded()
        .response::<LoginLink>(200)
        .handler(connect),
        own(
            "disconnectOwnAccount",
            Method::DELETE,
            ACCOUNT,
            "Disconnect one of the caller's accounts",
        )
        .plain_response(204)
        .handler(disconnect),
        own(
            "listOwnQuotas",
            Method::GET,
            "/v1/me/quotas",
            "What the caller has used of their quotas",
        )
        .response::<QuotaPage>(200)
        .handler(quotas),
        own(
            "readOwnAudit",
            Method::GET,
            "/v1/me/audit",
            "Read the caller's own records in the audit trail",
        )
        .query::<AuditQuerySchema>()
        .response::<AuditPageSchema>(200)
        .handler(audit),
    ]
}

async fn me(
    State(state): State<Arc<ApiState>>,
    Extension(BaseUrl(url)): Extension<BaseUrl>,
    Extension(caller): Extension<ApiCaller>,
) -> Json<Me> {
    let ApiCaller { access, roles, agents, .. } = caller;
    let (principal, user) = (access.principal.id.clone(), access.agent.user().map(str::to_owned));
    Json(Me {
        principal,
        user,
        roles,
        agents,
        url,
        audit: state.policy.audit().health().scope.to_owned(),
    })
}

fn user_of(caller: &ApiCaller) -> ApiResult<&str> {
    caller
        .access
        .agent
        .user()
        .ok_or_else(|| ApiError::new(StatusCode::CONFLICT, "this credential belongs to no user"))
}

async fn accounts(
    State(state): State<Arc<ApiState>>,
    Extension(caller): Extension<ApiCaller>,
) -> ApiResult<Json<Accounts>> {
    let (user, mut accounts) = (user_of(&caller)?, Vec::new());
    for agent in caller.agents.iter().filter_map(|name| state.pool.agent(name).ok()) {
        for (server, _) in agent.account_servers() {
            let connected = match agent.for_user(user).is_logged_in(&server).await {
                Err(LoginError::Settings(_)) => false,
                known => known?,
            };
            accounts.push(Account { agent: agent.name().to_owned(), server, connected });
        }
    }
    Ok(Json(Accounts { accounts }))
}

/// The agent through which the caller has an account of their own at `server`.
fn own_agent(state: &ApiState, caller: &ApiCaller, name: &str, server: &str) -> ApiResult<Agent> {
    let agent = state.pool.agent(name).ok().filter(|_| caller.agents.iter().any(|own| own == name));
    let agent = agent.filter(|agent| agent.account_servers().iter().any(|it| it.0 == server));
    Ok(agent
        .ok_or_else(|| ApiError::no_such("account of yours at", server))?
        .for_user(user_of(caller)?))
}

async fn connect(
    State(state): State<Arc<ApiState>>,
    Extension(BaseUrl(base)): Extension<BaseUrl>,
    Extension(caller): Extension<ApiCaller>,
    Path((agent, server)): Path<(String, String)>,
) -> ApiResult<Json<LoginLink>> {
    let ticket = own_agent(&state, &caller, &agent, &server)?.link_ticket(&server).await?;
    Ok(Json(LoginLink {
        url: format!("{base}/login/{ticket}"),
        expires_in: LINK_TTL.as_secs_f64(),
    }))
}

async fn disconnect(
    State(state): State<Arc<ApiState>>,
    Extension(caller): Extension<ApiCaller>,
    Path((agent, server)): Path<(String, String)>,
) -> ApiResult<StatusCode> {
    own_agent(&state, &caller, &agent, &server)?.logout(&server).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn quotas(
    State(state): State<Arc<ApiState>>,
    Extension(caller): Extension<ApiCaller>,
) -> ApiResult<Json<QuotaPage>> {
    let (access, mut quotas) = (&caller.access, Vec::new());
    let owners = access.agent.user().map(|user| format!("user/{user}")).into_iter();
    for owner in owners.chain([format!("principal/{}", access.principal.id)]) {
        let filter = QuotaFilter { owner: Some(&owner), ..QuotaFilter::default() };
        quotas.extend(
            state
                .store
                .quotas()
                .list(filter, Page { after: "", limit: 1000 })
                .await?
                .into_iter()
                .map(Quota::from),
        );
    }
    Ok(Json(QuotaPage { quotas, next_cursor: None }))
}

async fn audit(
    State(state): State<Arc<ApiState>>,
    Extension(caller): Extension<ApiCaller>,
    QueryParams(mut query): QueryParams<AuditQuery>,
) -> ApiResult<Json<AuditPage>> {
    query.own_user = Some(user_of(&caller)?.to_owned());
    // A token for MCP opens one agent, and must not read what the person did with the others.
    caller.require_api()?;
    Ok(Json(state.policy.audit().read(&query).await?))
}
