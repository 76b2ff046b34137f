//! The definition of a route, from which both the router and the OpenAPI document are made.

use std::sync::Arc;

use axum::handler::Handler;
use axum::routing::{MethodFilter, MethodRouter, on};
use http::Method;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::Value;

use super::ApiState;
use crate::auth::Role;

/// Makes a type's schema. It only runs when the OpenAPI document is asked for.
pub(super) type SchemaFn = fn(&mut SchemaGenerator) -> Schema;

/// The credential that a route requires.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum RequiredAuth {
    None,
    /// The admin token, or a credential with this role.
    Role(Role),
    /// Any key or person's token. The route is about its caller.
    Caller,
    /// As for a viewer, or the token that only reads metrics.
    Metrics,
    /// An MCP caller's credential, which the MCP endpoint checks for itself.
    Mcp,
}

/// One method on one path: who may call it, what it takes and gives, and its handler.
pub(super) struct Operation {
    /// The `operationId`, after which generated clients name their methods.
    pub id: &'static str,
    pub method: Method,
    pub path: &'static str,
    pub summary: &'static str,
    pub required_auth: RequiredAuth,
    /// Whether each use is an `admin` event in the audit trail.
    pub is_recorded: bool,
    pub query: Option<SchemaFn>,
    pub body: Option<SchemaFn>,
    pub responses: Vec<(u16, Option<SchemaFn>)>,
    /// `None` for an MCP endpoint, which is only documented here.
    pub handler: Option<MethodRouter<Arc<ApiState>>>,
}

impl Operation {
    /// A route for admins. Unless it is a `GET`, it is recorded in the audit trail.
    pub fn new(
        id: &'static str,
        method: Method,
        path: &'static str,
        summary: &'static str,
    ) -> Self {
        Self {
            id,
            path,
            summary,
            required_auth: RequiredAuth::Role(Role::Admin),
            is_recorded: method != Method::GET,
            query: None,
            body: None,
            responses: Vec::new(),
            handler: None,
            method,
        }
    }

    /// Lets anyone call the route, without a credential.
    pub fn public(self) -> Self {
        Self { required_auth: RequiredAuth::None, ..self }
    }

    /// Lets those with this role call the route too.
    pub fn role(self, role: Role) -> Self {
        Self { required_auth: RequiredAuth::Role(role), ..self }
    }

    /// Lets anyone with a key or a person's token call the route.
    pub fn any_caller(self) -> Self {
        Self { required_auth: RequiredAuth::Caller, ..self }
    }

    /// Leaves the route out of the audit trail, since it changes nothing or has a record of its own.
    pub fn unrecorded(self) -> Self {
        Self { is_recorded: false, ..self }
    }

    pub fn allow_metrics_token(self) -> Self {
        Self { required_auth: RequiredAuth::Metrics, ..self }
    }

    /// Documents the route as an MCP endpoint.
    pub fn mcp(self) -> Self {
        Self { required_auth: RequiredAuth::Mcp, ..self }
            .body::<Value>()
            .response::<Value>(200)
            .plain_response(202)
    }

    /// Documents the query string: each field of `T` is a parameter.
    pub fn query<T: JsonSchema>(self) -> Self {
        Self { query: Some(T::json_schema), ..self }
    }

    /// Documents the request's JSON body.
    pub fn body<T: JsonSchema>(self) -> Self {
        Self { body: Some(T::json_schema), ..self }
    }

    /// Documents a response with a JSON body.
    pub fn response<T: JsonSchema>(mut self, status: u16) -> Self {
        self.responses.push((status, Some(T::json_schema)));
        self
    }

    /// Documents a response that is empty, or not JSON.
    pub fn plain_response(mut self, status: u16) -> Self {
        self.responses.push((status, None));
        self
    }

    pub fn handler<T: 'static>(self, handler: impl Handler<T, Arc<ApiState>>) -> Self {
        let filter = MethodFilter::try_from(self.method.clone()).ok();
        Self { handler: filter.map(|filter| on(filter, handler)), ..self }
    }
}
