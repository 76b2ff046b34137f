//! The API's routes, one file to a resource.
//!
//! To add a route, write its handler in the resource's file, and add an [`Operation`] to that
//! file's `operations()`. A new file also joins the list in [`operations`] below. The router and
//! the OpenAPI document are both made from that list. A route is for admins unless its
//! `Operation` says otherwise.
//!
//! The types of bodies and query strings derive [`JsonSchema`], so their doc comments are the
//! descriptions in the OpenAPI document. Generated clients name their classes after the `title`.

mod activity;
mod agents;
mod config;
mod keys;
mod login_pages;
mod logins;
mod me;
mod oauth;
mod offers;
mod pins;
mod policy;
mod quotas;
mod rules;
mod servers;
mod service;
mod sessions;
mod sign_in_pages;
mod status;
mod users;

use std::borrow::Cow;
use std::sync::Arc;

use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use http::StatusCode;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Serialize;

pub use self::keys::Key;
pub use self::quotas::Quota;
pub(crate) use self::service::{RESOURCE_METADATA_PATH, resource_path};
pub use self::users::User;
use super::ApiState;
use super::guard::Recorded;
use super::operation::Operation;
use crate::cluster::PEER_PATH;

/// Every route of the API.
pub(super) fn operations() -> Vec<Operation> {
    let groups = [
        service::operations(),
        status::operations(),
        agents::operations(),
        servers::operations(),
        offers::operations(),
        rules::operations(),
        config::operations(),
        activity::operations(),
        sessions::operations(),
        keys::operations(),
        logins::operations(),
        login_pages::operations(),
        policy::operations(),
        pins::operations(),
        users::operations(),
        quotas::operations(),
        me::operations(),
        oauth::operations(),
        sign_in_pages::operations(),
    ];
    groups.into_iter().flatten().collect()
}

/// Adds the routes that the OpenAPI document leaves out: those that end in any path, and the nodes' own.
pub(super) fn undocumented(routes: Router<Arc<ApiState>>) -> Router<Arc<ApiState>> {
    routes
        .route(&format!("{RESOURCE_METADATA_PATH}/{{*resource}}"), get(service::resource_metadata))
        .route(&format!("{}/{{*issuer}}", oauth::METADATA_PATH), get(oauth::metadata))
        .route(PEER_PATH, post(status::answer_peer))
}

/// A new key or session, with the token that is shown this once.
#[derive(Serialize)]
struct Issued<T> {
    #[serde(flatten)]
    record: T,
    token: String,
    #[serde(skip)]
    recorded: Recorded,
}

impl<T: JsonSchema> JsonSchema for Issued<T> {
    fn schema_name() -> Cow<'static, str> {
        format!("Issued{}", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        #[derive(JsonSchema)]
        #[schemars(title = "Token")]
        #[allow(dead_code)]
        struct Token {
            /// The credential. It cannot be read again.
            token: String,
        }
        let parts = [generator.subschema_for::<T>(), generator.subschema_for::<Token>()];
        json_schema!({"allOf": parts})
    }
}

impl<T: Serialize> IntoResponse for Issued<T> {
    fn into_response(self) -> Response {
        self.recorded.clone().with((StatusCode::CREATED, Json(self)))
    }
}
