//! The JSON schema that gives editors completion.

use serde_json::{Value, json};

use super::Config;
use super::keys::{self, Key, Shape};

impl Config {
    /// A JSON schema of mcpool's own config files.
    pub fn schema() -> Value {
        let mut schema = table(&[keys::AGENT, keys::POOL]);
        schema["$schema"] = json!("http://json-schema.org/draft-07/schema#");
        schema["title"] = json!("mcpool configuration");
        schema["definitions"] = json!({
            "server": table(&[keys::SERVER]),
            "agent": table(&[keys::AGENT, keys::BORROWER]),
        });
        schema
    }
}

fn table(keys: &[&[Key]]) -> Value {
    let property = |key: &Key| {
        let mut schema = shape(key.shape);
        schema["description"] = key.doc.into();
        (key.name, schema)
    };
    let properties: Value = keys.iter().copied().flatten().map(property).collect();
    json!({"type": "object", "properties": properties})
}

fn shape(of: Shape) -> Value {
    let scalar = || json!({"type": ["string", "number", "boolean"]});
    let named = |definition: &str| {
        let each = json!({"$ref": format!("#/definitions/{definition}")});
        json!({"type": ["object", "null"], "additionalProperties": each})
    };
    match of {
        Shape::Flag => json!({"type": "boolean"}),
        Shape::Text => json!({"type": "string"}),
        Shape::Texts => json!({"type": ["array", "string"], "items": scalar()}),
        Shape::TextMap => json!({"type": "object", "additionalProperties": scalar()}),
        Shape::Count => json!({"type": "integer", "minimum": 0}),
        Shape::Bytes | Shape::Seconds => json!({"type": ["number", "string"], "minimum": 0}),
        Shape::Choice(names) => json!({"enum": names}),
        Shape::FlagOr(other) => json!({"anyOf": [shape(Shape::Flag), shape(*other)]}),
        Shape::Table(keys) => table(&[keys]),
        Shape::Filter(keys) => {
            let mut strict = table(&[keys]);
            strict["additionalProperties"] = false.into();
            json!({"anyOf": [strict, {"type": "array", "items": scalar()}]})
        }
        Shape::Servers => named("server"),
        Shape::Agents => named("agent"),
        Shape::Any | Shape::Section => json!({}),
    }
}
