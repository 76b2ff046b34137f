//! `/v1/quotas`.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use http::Method;
use mcpool_store::internal::{QuotaFilter, QuotaUsage};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::admin::api::ApiState;
use crate::admin::api::error::{ApiError, ApiResult};
use crate::admin::api::extract::{PageQuery, QueryParams};
use crate::admin::api::operation::Operation;
use crate::auth::Role;

/// What has been used of one quota in its current period.
#[derive(Serialize, JsonSchema)]
#[schemars(title = "Quota")]
pub struct Quota {
    /// The rule that sets it.
    rule: String,
    /// The agent, unless all agents count together.
    agent: Option<String>,
    /// `user/NAME`, `principal/ID` or `session/ID`, unless all callers count together.
    owner: Option<String>,
    /// What has been used.
    used: i64,
    /// The limit at the latest call.
    limit: i64,
    /// When the period ends, in milliseconds since 1970, if it does.
    resets_at: Option<i64>,
}

impl From<QuotaUsage> for Quota {
    fn from(QuotaUsage { key, used, limit, resets_at, .. }: QuotaUsage) -> Self {
        let [agent, owner] = [key.agent, key.owner].map(|it| Some(it).filter(|it| !it.is_empty()));
        Self { rule: key.rule, agent, owner, used, limit, resets_at }
    }
}

#[derive(Serialize, JsonSchema)]
#[schemars(title = "Quotas")]
pub(super) struct QuotaPage {
    /// The quotas that have been used in their current periods.
    pub quotas: Vec<Quota>,
    /// Where the next page begins, if there is one.
    pub next_cursor: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(title = "QuotasReset")]
struct Reset {
    /// How many totals were set back to nothing.
    reset: usize,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct QuotaQuery {
    /// Only this rule's quotas.
    rule: Option<String>,
    /// Only those that are kept for this agent.
    agent: Option<String>,
    /// Only this user's.
    user: Option<String>,
    /// Only this owner's, as a quota names its owner. Empty, it is those that all callers share.
    owner: Option<String>,
    /// The `next_cursor` of the page before.
    cursor: Option<String>,
    /// The most items, from 1 to 1000. The default is 100.
    limit: Option<u32>,
}

impl QuotaQuery {
    fn owner(&self) -> ApiResult<Option<String>> {
        match (&self.user, &self.owner) {
            (Some(_), Some(_)) => Err(ApiError::invalid("give `user` or `owner`, not both")),
            (user, owner) => Ok(user.as_ref().map(|user| format!("user/{user}")).or(owner.clone())),
        }
    }
}

pub(super) fn operations() -> Vec<Operation> {
    vec![
        Operation::new(
            "listQuotas",
            Method::GET,
            "/v1/quotas",
            "List what has been used of each quota",
        )
        .role(Role::Viewer)
        .query::<QuotaQuery>()
        .response::<QuotaPage>(200)
        .handler(list),
        Operation::new(
            "resetQuotas",
            Method::DELETE,
            "/v1/quotas",
            "Set what has been used back to nothing",
        )
        .query::<QuotaQuery>()
        .response::<Reset>(200)
        .handler(reset),
    ]
}

async fn list(
    State(state): State<Arc<ApiState>>,
    QueryParams(query): QueryParams<QuotaQuery>,
) -> ApiResult<Json<QuotaPage>> {
    let (owner, paging) =
        (query.owner()?, PageQuery { agent: None, cursor: query.cursor, limit: query.limit });
    let filter = QuotaFilter {
        rule: query.rule.as_deref(),
        agent: query.agent.as_deref(),
        owner: owner.as_deref(),
    };
    let mut used = state.store.quotas().list(filter, paging.page()?).await?;
    let next_cursor = paging.truncate(&mut used, |usage| &usage.id);
    Ok(Json(QuotaPage { quotas: used.into_iter().map(Quota::from).collect(), next_cursor }))
}

async fn reset(
    State(state): State<Arc<ApiState>>,
    QueryParams(query): QueryParams<QuotaQuery>,
) -> ApiResult<Json<Reset>> {
    let owner = query.owner()?;
    let filter = QuotaFilter {
        rule: query.rule.as_deref(),
        agent: query.agent.as_deref(),
        owner: owner.as_deref(),
    };
    if [filter.rule, filter.agent, filter.owner] == [None; 3] {
        return Err(ApiError::invalid("say which quotas, with `rule`, `agent`, `user` or `owner`"));
    }
    Ok(Json(Reset { reset: state.store.quotas().reset(filter).await? }))
}
