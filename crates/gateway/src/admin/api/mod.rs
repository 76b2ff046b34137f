//! The admin API, with health checks, metrics and the pages for logging in to servers.
//!
//! To add a route, start at `routes/mod.rs`.

mod error;
mod extract;
mod foreign_schemas;
mod mask;
mod openapi;
mod operation;
mod routes;
mod specs;

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use http::{HeaderValue, header};
use mcpool::Pool;
use mcpool_policy::Policy;
use mcpool_store::Store;
use tokio_util::sync::CancellationToken;

pub(crate) use self::error::ApiError;
pub(crate) use self::extract::is_json;
use self::operation::RequiredAuth;
pub use self::routes::Key;
pub(crate) use self::routes::{RESOURCE_METADATA_PATH, resource_path};
use crate::auth::Authenticator;
use crate::telemetry::Telemetry;

/// What the API's handlers read and change.
pub(crate) struct ApiState {
    pub pool: Pool,
    pub store: Store,
    pub auth: Arc<Authenticator>,
    pub policy: Policy,
    pub telemetry: Arc<Telemetry>,
    /// Cancelled when shutdown begins.
    pub draining: CancellationToken,
}

/// The URL at which the caller reaches the gateway, without a final slash. Every request has one
/// as an extension.
#[derive(Clone)]
pub(crate) struct BaseUrl(pub String);

/// The routes of all operations, each behind the credential that it needs.
pub(super) fn routes(state: Arc<ApiState>) -> Router {
    let check = |required_auth| {
        middleware::from_fn_with_state((state.auth.clone(), required_auth), require_admin)
    };
    let routes = routes::operations().into_iter().fold(Router::new(), |router, operation| {
        match (operation.handler, operation.required_auth) {
            (None, _) => router,
            (Some(handler), RequiredAuth::None) => router.route(operation.path, handler),
            (Some(handler), required_auth) => {
                router.route(operation.path, handler.route_layer(check(required_auth)))
            }
        }
    });
    routes
        .route(
            &format!("{RESOURCE_METADATA_PATH}/{{*resource}}"),
            axum::routing::get(routes::resource_metadata),
        )
        .with_state(state)
}

/// Puts routes that are not operations behind the admin token.
pub(super) fn admin_only(routes: Router, auth: Arc<Authenticator>) -> Router {
    routes.route_layer(middleware::from_fn_with_state((auth, RequiredAuth::Admin), require_admin))
}

/// Middleware that refuses a request without the required token, and forbids caching the response.
async fn require_admin(
    State((auth, required_auth)): State<(Arc<Authenticator>, RequiredAuth)>,
    request: Request,
    next: Next,
) -> Response {
    let (head, body) = request.into_parts();
    let mut response =
        match auth.require_admin(&head.headers, required_auth == RequiredAuth::Metrics).await {
            Ok(()) => next.run(Request::from_parts(head, body)).await,
            Err(error) => {
                let challenge = error.challenge(None).map(|it| [(header::WWW_AUTHENTICATE, it)]);
                (challenge, ApiError::new(error.status(), error)).into_response()
            }
        };
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}
