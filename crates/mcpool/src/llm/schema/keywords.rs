//! Facts about JSON Schema's keywords, and helpers that all passes use.

use serde_json::{Value, json};

use super::{Schema, UnrepairableSchema, Work};

pub(super) const TYPES: [&str; 7] =
    ["object", "array", "string", "integer", "number", "boolean", "null"];
pub(super) const COMBINATORS: [&str; 3] = ["allOf", "anyOf", "oneOf"];
pub(super) const DEFINITIONS: &str = "#/$defs/";

/// The longest constraint that is quoted in a description. A longer constraint costs more tokens
/// than a refused call would.
const NOTE_BYTES: usize = 1000;

/// The kind of value that a keyword takes. It lets a pass tell subschemas from data.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum KeywordValue {
    Schema,
    Schemas,
    NamedSchemas,
    Number,
    Count,
    Flag,
    Text,
    List,
    /// Data, or something that is not a keyword of 2020-12.
    Anything,
}

pub(super) fn value_of(keyword: &str) -> KeywordValue {
    match keyword {
        "items"
        | "additionalProperties"
        | "not"
        | "if"
        | "then"
        | "else"
        | "contains"
        | "propertyNames"
        | "unevaluatedItems"
        | "unevaluatedProperties"
        | "contentSchema" => KeywordValue::Schema,
        "allOf" | "anyOf" | "oneOf" | "prefixItems" => KeywordValue::Schemas,
        "properties" | "patternProperties" | "dependentSchemas" | "$defs" => {
            KeywordValue::NamedSchemas
        }
        "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" | "multipleOf" => {
            KeywordValue::Number
        }
        "minLength" | "maxLength" | "minItems" | "maxItems" | "minProperties" | "maxProperties"
        | "minContains" | "maxContains" => KeywordValue::Count,
        "uniqueItems" | "deprecated" | "readOnly" | "writeOnly" => KeywordValue::Flag,
        "title" | "description" | "pattern" | "format" | "$comment" | "contentEncoding"
        | "contentMediaType" => KeywordValue::Text,
        "enum" | "examples" => KeywordValue::List,
        _ => KeywordValue::Anything,
    }
}

/// Whether the keyword only informs the reader.
pub(super) fn is_annotation(keyword: &str) -> bool {
    keyword.starts_with("x-")
        || matches!(
            keyword,
            "title"
                | "description"
                | "default"
                | "examples"
                | "deprecated"
                | "readOnly"
                | "writeOnly"
                | "$comment"
        )
}

/// The one type to which the keyword applies; `number` includes `integer`.
pub(super) fn applies_to(keyword: &str) -> Option<&'static str> {
    Some(match keyword {
        "properties"
        | "required"
        | "additionalProperties"
        | "patternProperties"
        | "propertyNames"
        | "minProperties"
        | "maxProperties"
        | "dependentRequired"
        | "dependentSchemas"
        | "unevaluatedProperties" => "object",
        "items" | "prefixItems" | "minItems" | "maxItems" | "uniqueItems" | "contains"
        | "minContains" | "maxContains" | "unevaluatedItems" => "array",
        "pattern" | "minLength" | "maxLength" => "string",
        _ if value_of(keyword) == KeywordValue::Number => "number",
        _ => return None,
    })
}

/// The schemas directly under one keyword.
pub(super) fn subschemas<'a>(keyword: &str, value: &'a Value) -> Vec<&'a Value> {
    match (value_of(keyword), value) {
        (KeywordValue::Schema, _) => vec![value],
        (KeywordValue::Schemas, Value::Array(list)) => list.iter().collect(),
        (KeywordValue::NamedSchemas, Value::Object(map)) => map.values().collect(),
        _ => Vec::new(),
    }
}

pub(super) fn subschemas_mut<'a>(keyword: &str, value: &'a mut Value) -> Vec<&'a mut Value> {
    match (value_of(keyword), value) {
        (KeywordValue::Schema, value) => vec![value],
        (KeywordValue::Schemas, Value::Array(list)) => list.iter_mut().collect(),
        (KeywordValue::NamedSchemas, Value::Object(map)) => map.values_mut().collect(),
        _ => Vec::new(),
    }
}

/// A string, or the strings in a list.
pub(super) fn strings(value: Option<&Value>) -> Vec<&str> {
    match value {
        Some(Value::Array(list)) => list.iter().filter_map(Value::as_str).collect(),
        other => other.and_then(Value::as_str).into_iter().collect(),
    }
}

pub(super) fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "number",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

pub(super) fn is_of_type(value: &Value, name: &str) -> bool {
    match name {
        "number" => value.is_number(),
        "integer" => value.as_f64().is_some_and(|number| number.fract() == 0.0),
        _ => type_of(value) == name,
    }
}

/// The values of `const` or `enum`.
pub(super) fn listed_values(schema: &Schema) -> Option<&[Value]> {
    let listed = || Some(schema.get("enum")?.as_array()?.as_slice());
    schema.get("const").map(std::slice::from_ref).or_else(listed)
}

/// The declared types, or else those that the other keywords suggest. Empty means any.
pub(super) fn types_of(schema: &Schema) -> Vec<&'static str> {
    let declared = strings(schema.get("type"));
    let mut types = TYPES.to_vec();
    if !declared.is_empty() {
        types.retain(|name| declared.contains(name));
    } else if let Some(values) = listed_values(schema) {
        types.retain(|name| values.iter().any(|value| type_of(value) == *name));
    } else {
        types.retain(|name| schema.keys().any(|keyword| applies_to(keyword) == Some(name)));
    }
    if types.contains(&"number") {
        types.retain(|name| *name != "integer");
    }
    types
}

pub(super) fn one_or_list(names: &[&str]) -> Value {
    if let [name] = names { json!(name) } else { json!(names) }
}

/// Adds `other`'s constraints to `base`. Where the two cannot be combined, `base` wins, so the
/// result accepts at least what both accept.
pub(super) fn merge(base: &mut Schema, other: Schema) {
    for (keyword, theirs) in other {
        match (keyword.as_str(), base.get_mut(&keyword), theirs) {
            (_, None, theirs) => drop(base.insert(keyword, theirs)),
            ("properties", Some(Value::Object(ours)), Value::Object(theirs)) => {
                for (name, theirs) in theirs {
                    let ours = ours.entry(name).or_insert_with(|| theirs.clone());
                    if *ours != theirs {
                        *ours = json!({ "allOf": [ours.take(), theirs] });
                    }
                }
            }
            ("required", Some(Value::Array(ours)), Value::Array(theirs)) => {
                let known: foldhash::HashSet<Value> = ours.iter().cloned().collect();
                ours.extend(theirs.into_iter().filter(|name| !known.contains(name)));
            }
            _ => {}
        }
    }
}

/// Like [`merge`], but first pays for the parts of `base` that are compared or copied. Each merge
/// into the same property nests it deeper, so this bounds the depth too.
pub(super) fn merge_within(
    base: &mut Schema,
    other: Schema,
    work: &mut Work,
) -> Result<(), UnrepairableSchema> {
    if let Some(required) = base.get("required").filter(|_| other.contains_key("required")) {
        work.spend(json_length(required))?;
    }
    if let Some((ours, Value::Object(theirs))) = base.get("properties").zip(other.get("properties"))
    {
        for shared in theirs.keys().filter_map(|name| ours.get(name)) {
            work.spend(json_length(shared))?;
        }
    }
    merge(base, other);
    Ok(())
}

/// Quotes in the description the keywords that the provider does not accept, so that the model
/// still sees them.
pub(super) fn note_dropped(schema: &mut Schema, dropped: Schema) {
    if !dropped.is_empty() {
        let dropped = Value::from(dropped).to_string();
        if dropped.len() <= NOTE_BYTES && !dropped.contains(DEFINITIONS) {
            describe(schema, &format!("Also: {dropped}"));
        }
    }
}

/// Appends a sentence to the schema's description.
pub(super) fn describe(schema: &mut Schema, sentence: &str) {
    let said = schema.get("description").and_then(Value::as_str).unwrap_or_default();
    let description = format!("{said}\n{sentence}");
    schema.insert("description".into(), description.trim_start().into());
}

/// The length of the value as JSON.
pub(super) fn json_length(value: &impl serde::Serialize) -> usize {
    serde_json::to_vec(value).map_or(0, |text| text.len())
}
