//! The OpenAPI 3.1 document, made from the API's operations.

use http::StatusCode;
use mcpool::Config;
use schemars::generate::SchemaSettings;
use schemars::transform::{ReplaceBoolSchemas, Transform};
use serde_json::{Value, json};

use super::operation::{Operation, RequiredAuth, SchemaFn};

pub(super) fn document(operations: &[Operation]) -> Value {
    let mut schemas = Config::schema()["definitions"].take();
    rewrite_references(&mut schemas);
    schemas["Problem"] = json!({
        "type": "object",
        "properties": {"error": {"type": "string"}},
        "required": ["error"],
    });
    let bearer = |what| json!({"type": "http", "scheme": "bearer", "description": what});
    let mut document = json!({
        "openapi": "3.1.0",
        "info": {"title": "mcpool", "version": env!("CARGO_PKG_VERSION")},
        "components": {
            "schemas": schemas,
            "securitySchemes": {
                "admin": bearer("The admin token."),
                "metrics": bearer("The value of `auth.metrics_token`."),
                "caller": bearer("An API key, a session token, a JWT or a token from a sign-in. A route that lists a role takes only a credential with that role."),
            },
        },
    });
    for operation in operations {
        let method = operation.method.as_str().to_lowercase();
        document["paths"][operation.path][method] = describe(operation);
    }
    document
}

fn describe(operation: &Operation) -> Value {
    let content = |schema: Value| json!({"application/json": {"schema": schema}});
    let mut described = json!({
            "operationId": operation.id,
            "summary": operation.summary,
            "parameters": parameters(operation),
            "responses": {},
            "security": match operation.required_auth {
                RequiredAuth::None => json!([]),
                RequiredAuth::Role(role) => json!([{"admin": []}, {"caller": [role.name()]}]),
    RequiredAuth::Caller => json!([{"caller": []}, {"admin": []}]),
                RequiredAuth::Metrics => json!([{"metrics": []}, {"admin": []}, {"caller": ["viewer"]}]),
                RequiredAuth::Mcp => json!([{"caller": []}, {"admin": []}]),
            },
        });
    if let Some(body) = operation.body {
        described["requestBody"] = json!({"required": true, "content": content(generate(body))});
    }
    for &(status, schema) in &operation.responses {
        let reason = StatusCode::from_u16(status).ok().and_then(|it| it.canonical_reason());
        let response = &mut described["responses"][status.to_string()];
        response["description"] = reason.into();
        if let Some(schema) = schema {
            response["content"] = content(generate(schema));
        }
    }
    if matches!(operation.required_auth, RequiredAuth::Role(_) | RequiredAuth::Caller) {
        let problem = content(json!({"$ref": "#/components/schemas/Problem"}));
        described["responses"]["default"] = json!({"description": "Refused", "content": problem});
    }
    described
}

/// The parameters in the path, and then those in the query string.
fn parameters(operation: &Operation) -> Value {
    let names = operation.path.split('/').filter_map(|it| it.strip_prefix('{')?.strip_suffix('}'));
    let in_path = names.map(
        |name| json!({"name": name, "in": "path", "required": true, "schema": {"type": "string"}}),
    );
    let query = operation.query.map(generate).unwrap_or_default();
    let in_query = query["properties"].as_object().into_iter().flatten().map(|(name, field)| {
        // An `Option` has the type `[T, "null"]`, but a query string has no null.
        let kind = field["type"].get(0).unwrap_or(&field["type"]);
        let description = &field["description"];
        json!({"name": name, "in": "query", "description": description, "schema": {"type": kind}})
    });
    in_path.chain(in_query).collect()
}

/// A type's schema, with the schemas of its fields written out in place.
fn generate(schema: SchemaFn) -> Value {
    let settings = SchemaSettings::draft2020_12().with(|it| it.inline_subschemas = true);
    let mut schema = schema(&mut settings.into_generator());
    // `true` is a valid schema for any value, but more tools understand `{}`.
    let mut replace_booleans = ReplaceBoolSchemas::default();
    replace_booleans.skip_additional_properties = true;
    replace_booleans.transform(&mut schema);
    schema.to_value()
}

/// Points the references in the config's schema at this document's components.
fn rewrite_references(schema: &mut Value) {
    match schema {
        Value::String(text) => *text = text.replace("#/definitions/", "#/components/schemas/"),
        Value::Array(items) => items.iter_mut().for_each(rewrite_references),
        Value::Object(map) => map.values_mut().for_each(rewrite_references),
        _ => {}
    }
}
