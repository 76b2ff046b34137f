//! A route and its description, from which both the router and the OpenAPI document are made.

use std::sync::Arc;

use axum::handler::Handler;
use axum::routing::{MethodFilter, MethodRouter, on};
use http::Method;
use mcpool::Config;
use serde_json::{Value, json};

use super::ApiState;
use super::Schema;

type Described = fn() -> Value;

/// What a route needs.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Needs {
    Nothing,
    Admin,
    /// The admin token, or the one that only reads metrics.
    Monitor,
    /// It is an MCP endpoint, which checks for itself.
    Caller,
}

pub(crate) struct Operation {
    name: &'static str,
    method: Method,
    pub(super) path: &'static str,
    summary: &'static str,
    pub(super) needs: Needs,
    query: Option<Described>,
    body: Option<Described>,
    responses: Vec<(u16, Option<Described>)>,
    pub(super) handler: Option<MethodRouter<Arc<ApiState>>>,
}

impl Operation {
    /// A route for the admin token alone. `name` is its id for generated clients.
    pub fn new(
        name: &'static str,
        method: Method,
        path: &'static str,
        summary: &'static str,
    ) -> Self {
        let (needs, responses) = (Needs::Admin, Vec::new());
        Self {
            name,
            method,
            path,
            summary,
            needs,
            query: None,
            body: None,
            responses,
            handler: None,
        }
    }

    pub fn public(self) -> Self {
        Self { needs: Needs::Nothing, ..self }
    }

    pub fn for_monitors(self) -> Self {
        Self { needs: Needs::Monitor, ..self }
    }

    pub(super) fn mcp(self) -> Self {
        Self { needs: Needs::Caller, ..self }
            .takes::<Value>()
            .gives::<Value>(200)
            .gives_nothing(202)
    }

    pub fn query<T: Schema>(self) -> Self {
        Self { query: Some(T::schema), ..self }
    }

    pub fn takes<T: Schema>(self) -> Self {
        Self { body: Some(T::schema), ..self }
    }

    pub fn gives<T: Schema>(mut self, status: u16) -> Self {
        self.responses.push((status, Some(T::schema)));
        self
    }

    /// A response that has no JSON.
    pub fn gives_nothing(mut self, status: u16) -> Self {
        self.responses.push((status, None));
        self
    }

    pub fn by<T: 'static>(self, handler: impl Handler<T, Arc<ApiState>>) -> Self {
        let filter = MethodFilter::try_from(self.method.clone()).ok();
        Self { handler: filter.map(|filter| on(filter, handler)), ..self }
    }

    fn describe(&self) -> Value {
        let content = |schema: Value| json!({"application/json": {"schema": schema}});
        let names = self.path.split('/').filter_map(|it| it.strip_prefix('{')?.strip_suffix('}'));
        let in_path = names.map(|name| {
            json!({"name": name, "in": "path", "required": true, "schema": String::schema()})
        });
        let query = self.query.map(|schema| schema()).unwrap_or_default();
        let in_query = query["properties"].as_object().into_iter().flatten().map(|(name, schema)| {
            let plain = schema["anyOf"].get(0).unwrap_or(schema);
            json!({"name": name, "in": "query", "description": schema["description"], "schema": plain})
        });
        let mut described = json!({
            "operationId": self.name,
            "summary": self.summary,
            "parameters": in_path.chain(in_query).collect::<Value>(),
            "responses": {},
            "security": match self.needs {
                Needs::Nothing => json!([]),
                Needs::Admin => json!([{"admin": []}]),
                Needs::Monitor => json!([{"metrics": []}, {"admin": []}]),
                Needs::Caller => json!([{"caller": []}, {"admin": []}]),
            },
        });
        if let Some(body) = self.body {
            described["requestBody"] = json!({"required": true, "content": content(body())});
        }
        for (status, schema) in &self.responses {
            let reason =
                http::StatusCode::from_u16(*status).ok().and_then(|it| it.canonical_reason());
            let response = &mut described["responses"][status.to_string()];
            response["description"] = reason.into();
            schema.inspect(|schema| response["content"] = content(schema()));
        }
        if self.needs == Needs::Admin {
            let problem = content(json!({"$ref": "#/components/schemas/Problem"}));
            described["responses"]["default"] =
                json!({"description": "Refused", "content": problem});
        }
        described
    }
}

pub(super) fn openapi(operations: &[Operation]) -> Value {
    let mut schemas = Config::schema()["definitions"].take();
    relocate(&mut schemas);
    schemas["Problem"] =
        json!({"type": "object", "properties": {"error": String::schema()}, "required": ["error"]});
    let bearer = |what| json!({"type": "http", "scheme": "bearer", "description": what});
    let mut document = json!({
        "openapi": "3.1.0",
        "info": {"title": "mcpool", "version": env!("CARGO_PKG_VERSION")},
        "components": {
            "schemas": schemas,
            "securitySchemes": {
                "admin": bearer("The admin token."),
                "metrics": bearer("The value of `auth.metrics_token`."),
                "caller": bearer("An API key, a session token or a JWT."),
            },
        },
    });
    for operation in operations {
        let method = operation.method.as_str().to_lowercase();
        document["paths"][operation.path][method] = operation.describe();
    }
    document
}

/// Points the config schema's references at their place in this document.
fn relocate(schema: &mut Value) {
    match schema {
        Value::String(text) => *text = text.replace("#/definitions/", "#/components/schemas/"),
        Value::Array(items) => items.iter_mut().for_each(relocate),
        Value::Object(map) => map.values_mut().for_each(relocate),
        _ => {}
    }
}
