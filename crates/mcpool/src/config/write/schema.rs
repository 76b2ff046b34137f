//! The JSON schema of config files, which editors use for completion.

use serde_json::{Value, json};

use crate::config::model::config::Config;
use crate::config::model::keys::{self, Key, ValueShape};

impl Config {
    /// A JSON schema of mcpool's own config files.
    pub fn schema() -> Value {
        let mut schema = object_schema(&[keys::AGENT, keys::TOP_LEVEL]);
        schema["$schema"] = json!("http://json-schema.org/draft-07/schema#");
        schema["title"] = json!("mcpool configuration");
        schema["definitions"] = json!({
            "server": object_schema(&[keys::SERVER]),
            "agent": object_schema(&[keys::AGENT, keys::NAMED_AGENT]),
        });
        schema
    }
}

fn object_schema(keys: &[&[Key]]) -> Value {
    let property = |key: &Key| {
        let mut schema = shape_schema(key.shape);
        schema["description"] = key.doc.into();
        (key.name, schema)
    };
    let properties: Value = keys.iter().copied().flatten().map(property).collect();
    json!({"type": "object", "properties": properties})
}

fn shape_schema(of: ValueShape) -> Value {
    let scalar = || json!({"type": ["string", "number", "boolean"]});
    let named = |definition: &str| {
        let each = json!({"$ref": format!("#/definitions/{definition}")});
        json!({"type": ["object", "null"], "additionalProperties": each})
    };
    match of {
        ValueShape::Flag => json!({"type": "boolean"}),
        ValueShape::Text => json!({"type": "string"}),
        ValueShape::Texts => json!({"type": ["array", "string"], "items": scalar()}),
        ValueShape::TextMap => json!({"type": "object", "additionalProperties": scalar()}),
        ValueShape::Count => json!({"type": "integer", "minimum": 0}),
        ValueShape::Bytes | ValueShape::Seconds => {
            json!({"type": ["number", "string"], "minimum": 0})
        }
        ValueShape::Choice(names) => json!({"enum": names}),
        ValueShape::FlagOr(other) => {
            json!({"anyOf": [shape_schema(ValueShape::Flag), shape_schema(*other)]})
        }
        ValueShape::Map(keys) => object_schema(&[keys]),
        ValueShape::Filter(keys) => {
            let mut strict = object_schema(&[keys]);
            strict["additionalProperties"] = false.into();
            json!({"anyOf": [strict, {"type": "array", "items": scalar()}]})
        }
        ValueShape::Servers => named("server"),
        ValueShape::Agents => named("agent"),
        ValueShape::Any | ValueShape::Section => json!({}),
    }
}
