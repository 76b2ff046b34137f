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
use serde::Serialize;
use serde_json::{Value, json};

pub(crate) use self::extract::{Body, Params, is_json};
pub use self::keys::Key;
use self::operation::Needs;
pub(crate) use self::operation::Operation;
pub(crate) use self::problem::{Answer, Problem};
pub(crate) use self::schema::{Schema, documented};
pub(crate) use self::service::METADATA;
use crate::{Shared, auth, dashboard};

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

pub(crate) fn router(shared: Arc<Shared>) -> Router {
    let guard = |needs| middleware::from_fn_with_state((shared.clone(), needs), require_admin);
    let routes = operations().into_iter().fold(Router::new(), |router, operation| {
        match (operation.handler, operation.needs) {
            (None, _) => router,
            (Some(handler), Needs::Nothing) => router.route(operation.path, handler),
            (Some(handler), needs) => {
                router.route(operation.path, handler.route_layer(guard(needs)))
            }
        }
    });
    routes
        .merge(dashboard::open_routes())
        .merge(dashboard::admin_routes().route_layer(guard(Needs::Admin)))
        .route(&format!("{METADATA}/{{*resource}}"), axum::routing::get(service::metadata))
        .method_not_allowed_fallback(async || {
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, "This route does not take that method.")
        })
        .fallback(async || {
            Problem::new(StatusCode::NOT_FOUND, "There is no such route. MCP is at /mcp.")
        })
        .with_state(shared)
}

async fn require_admin(
    State((shared, needs)): State<(Arc<Shared>, Needs)>,
    request: Request,
    next: Next,
) -> Response {
    let (head, body) = request.into_parts();
    let mut response =
        match auth::require_admin(&shared, &head.headers, needs == Needs::Monitor).await {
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
