//! The API's routes, one file to a resource.
//!
//! To add a route, write its handler in the resource's file, and add an [`Operation`] to that
//! file's `operations()`. A new file also joins the list in [`operations`] below. The router and
//! the OpenAPI document are both made from that list. A route needs the admin token unless its
//! `Operation` says otherwise.
//!
//! The types of bodies and query strings derive [`JsonSchema`], so their doc comments are the
//! descriptions in the OpenAPI document. Generated clients name their classes after the `title`.

mod agents;
mod keys;
mod login_pages;
mod logins;
mod pins;
mod policy;
mod servers;
mod service;
mod sessions;

use std::borrow::Cow;

use axum::Json;
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Serialize;

pub use self::keys::Key;
pub(super) use self::service::resource_metadata;
pub(crate) use self::service::{RESOURCE_METADATA_PATH, resource_path};
use super::operation::Operation;

/// Every route of the API.
pub(super) fn operations() -> Vec<Operation> {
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

/// A new key or session, with the token that is shown this once.
#[derive(Serialize)]
struct Issued<T> {
    #[serde(flatten)]
    record: T,
    token: String,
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
        (StatusCode::CREATED, Json(self)).into_response()
    }
}
