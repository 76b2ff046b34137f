//! The routes beside MCP. Each is an [`Operation`], and needs the admin token unless it says not.

mod agents;
mod extract;
mod keys;
mod login_pages;
mod logins;
mod mask;
mod operation;
mod pins;
mod policy;
mod problem;
pub(crate) mod schema;
mod servers;
mod service;
mod sessions;
mod specs;

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use http::{HeaderValue, StatusCode, header};
use mcpool::Pool;
use mcpool_policy::Policy;
use mcpool_store::Store;
use serde::Serialize;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

pub(crate) use self::extract::{Body, Params, is_json};
pub use self::keys::Key;
use self::operation::Needs;
pub(crate) use self::operation::Operation;
pub(crate) use self::problem::{Answer, Problem};
pub(crate) use self::schema::{Schema, documented};
pub(crate) use self::service::METADATA;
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

fn operations() -> Vec<Operation> {
    let groups = [
        service::operations(),
        agents::operations(),
        servers::operations(),
        sessions::operations(),
        keys::operations(),
        logins::operations(),
        login_pages::operations(),
        policy::operations(),
        pins::operations(),
    ];
    groups.into_iter().flatten().collect()
}

/// The routes of all operations, each behind the credential that it needs.
pub(super) fn routes(state: Arc<ApiState>) -> Router {
    let check = |needs| middleware::from_fn_with_state((state.auth.clone(), needs), require_admin);
    let routes = operations().into_iter().fold(Router::new(), |router, operation| {
        match (operation.handler, operation.needs) {
            (None, _) => router,
            (Some(handler), Needs::Nothing) => router.route(operation.path, handler),
            (Some(handler), needs) => {
                router.route(operation.path, handler.route_layer(check(needs)))
            }
        }
    });
    routes
        .route(&format!("{METADATA}/{{*resource}}"), axum::routing::get(service::metadata))
        .with_state(state)
}

/// Puts routes that are not operations behind the admin token.
pub(super) fn admin_only(routes: Router, auth: Arc<Authenticator>) -> Router {
    routes.route_layer(middleware::from_fn_with_state((auth, Needs::Admin), require_admin))
}

async fn require_admin(
    State((auth, needs)): State<(Arc<Authenticator>, Needs)>,
    request: Request,
    next: Next,
) -> Response {
    let (head, body) = request.into_parts();
    let mut response = match auth.require_admin(&head.headers, needs == Needs::Monitor).await {
        Ok(()) => next.run(Request::from_parts(head, body)).await,
        Err(error) => {
            let challenge = error.challenge(None).map(|it| [(header::WWW_AUTHENTICATE, it)]);
            (challenge, Problem::new(error.status(), error)).into_response()
        }
    };
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}

/// A new key or session, with the token that is shown this once.
#[derive(Serialize)]
struct Issued<T> {
    #[serde(flatten)]
    record: T,
    token: String,
}

impl<T: Schema> Schema for Issued<T> {
    fn schema() -> Value {
        let token = ("token", "The credential. It cannot be read again.", String::schema(), true);
        json!({"allOf": [T::schema(), schema::object("Token", vec![token])]})
    }
}

impl<T: Serialize> IntoResponse for Issued<T> {
    fn into_response(self) -> Response {
        (StatusCode::CREATED, Json(self)).into_response()
    }
}
