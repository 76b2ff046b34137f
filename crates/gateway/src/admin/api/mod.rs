//! The admin API, with health checks, metrics and the pages for signing in and for logging in to servers.
//!
//! To add a route, start at `routes/mod.rs`.

mod error;
mod extract;
mod foreign_schemas;
mod guard;
mod mask;
mod openapi;
mod operation;
mod page;
mod routes;
mod specs;
mod switches;

use std::sync::Arc;

use axum::Router;
use axum::middleware;
use mcpool::Pool;
use mcpool_policy::Policy;
use mcpool_store::Store;
use tokio::sync::{OnceCell, Semaphore};
use tokio_util::sync::CancellationToken;

pub(crate) use self::error::ApiError;
pub(crate) use self::extract::is_json;
use self::guard::Guard;
use self::operation::RequiredAuth;
pub use self::routes::{Key, Quota, User};
pub(crate) use self::routes::{RESOURCE_METADATA_PATH, resource_path};
use super::editor::{ConfigEditor, EditorError};
use crate::auth::{Authenticator, Role};
use crate::cluster::Cluster;
use crate::sign_in::SignInService;
use crate::telemetry::Telemetry;

/// What the API's handlers read and change.
pub(crate) struct ApiState {
    pub pool: Pool,
    pub store: Store,
    pub auth: Arc<Authenticator>,
    pub sign_in: Arc<SignInService>,
    pub cluster: Arc<OnceCell<Cluster>>,
    pub policy: Policy,
    pub telemetry: Arc<Telemetry>,
    /// Cancelled when shutdown begins.
    pub draining: CancellationToken,
    pub editor: Option<Box<dyn ConfigEditor>>,
    /// A permit for each server that is being tried.
    pub probes: Semaphore,
}

/// The URL at which the caller reaches the gateway, without a final slash. Every request has one
/// as an extension.
#[derive(Clone)]
pub(crate) struct BaseUrl(pub String);

/// The routes of all operations, each behind the credential that it needs.
pub(super) fn routes(state: Arc<ApiState>) -> Router {
    let routes = routes::operations().into_iter().fold(Router::new(), |router, operation| {
        let action = operation.is_recorded.then_some(operation.id);
        match (operation.handler, operation.required_auth) {
            (None, _) => router,
            (Some(handler), RequiredAuth::None) => router.route(operation.path, handler),
            (Some(handler), required_auth) => {
                let layer = middleware::from_fn_with_state(
                    state.guard(required_auth, action),
                    guard::guard,
                );
                router.route(operation.path, handler.route_layer(layer))
            }
        }
    });
    routes::undocumented(routes).with_state(state)
}

/// Puts routes that are not operations behind the role `admin`.
pub(super) fn admin_only(routes: Router, state: &ApiState) -> Router {
    routes.route_layer(middleware::from_fn_with_state(
        state.guard(RequiredAuth::Role(Role::Admin), None),
        guard::guard,
    ))
}

impl ApiState {
    /// How many servers may be tried at once. Each is a process.
    pub const MAX_PROBES: usize = 8;

    fn editor(&self) -> Result<&dyn ConfigEditor, EditorError> {
        let why = "this gateway was not started from a config file that it could change";
        self.editor.as_deref().ok_or_else(|| EditorError::Conflict(why.to_owned()))
    }

    fn guard(&self, required_auth: RequiredAuth, action: Option<&'static str>) -> Guard {
        Guard { auth: self.auth.clone(), audit: self.policy.audit().clone(), required_auth, action }
    }
}
