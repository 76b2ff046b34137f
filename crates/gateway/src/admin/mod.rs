//! Every HTTP route other than MCP: the admin API, with health checks and metrics, and the
//! dashboard. These routes are served by axum.

pub(crate) mod api;
mod dashboard;
pub(crate) mod editor;
mod server_log;

use std::sync::Arc;

use axum::Router;
use http::StatusCode;

use self::api::ApiError;
pub(crate) use self::api::ApiState;
use self::dashboard::DashboardState;

/// The state of the admin routes. All listeners of a gateway share it.
pub(crate) struct Admin {
    api: Arc<ApiState>,
    dashboard: Arc<DashboardState>,
}

impl Admin {
    pub fn new(api: ApiState) -> Self {
        let dashboard =
            DashboardState::new(api.pool.clone(), api.auth.clone(), api.telemetry.clone());
        Self { api: Arc::new(api), dashboard: Arc::new(dashboard) }
    }

    /// The router for every request that is not for an MCP endpoint.
    pub fn router(&self) -> Router {
        let dashboard_data = dashboard::admin_routes(&self.dashboard);
        api::routes(self.api.clone())
            .merge(dashboard::public_routes(&self.dashboard))
            .merge(api::admin_only(dashboard_data, &self.api))
            .method_not_allowed_fallback(async || {
                ApiError::new(
                    StatusCode::METHOD_NOT_ALLOWED,
                    "This route does not take that method.",
                )
            })
            .fallback(async || {
                ApiError::new(StatusCode::NOT_FOUND, "There is no such route. MCP is at /mcp.")
            })
    }
}
