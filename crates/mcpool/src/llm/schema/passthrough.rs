//! The small changes to a schema that providers need even though they take JSON Schema.

use serde_json::{Value, json};

use super::keywords::{self, COMBINATORS, strings};
use super::{Schema, SchemaDialect, patterns};

pub(super) fn adjust(schema: &mut Schema, dialect: SchemaDialect) {
    visit(schema, dialect, Position::Sole);
}

/// How a subschema relates to the value that it applies to.
#[derive(Clone, Copy, PartialEq)]
enum Position {
    /// The subschema alone describes the value.
    Sole,
    /// The subschema is one of several for the same value, so the others may declare what it leaves
    /// out.
    Combined,
    /// The subschema is under `not`, `if` or `contains`, where accepting more could make the whole
    /// schema accept less.
    Condition,
}

fn visit(schema: &mut Schema, dialect: SchemaDialect, position: Position) {
    if position != Position::Condition {
        fold_constants(schema);
        loosen(schema, dialect, position);
    }
    let types = strings(schema.get("type"));
    let (is_object, is_array) = (types.contains(&"object"), types.contains(&"array"));
    if is_object {
        schema.entry("properties").or_insert(json!({}));
    }
    if is_array {
        schema.entry("items").or_insert(json!({}));
    }

    let exclusive = schema.get("oneOf").cloned();
    for (keyword, value) in schema.iter_mut() {
        let position = match keyword.as_str() {
            _ if position == Position::Condition => Position::Condition,
            "not" | "if" | "contains" => Position::Condition,
            "allOf" | "anyOf" | "oneOf" | "then" | "else" | "dependentSchemas" => {
                Position::Combined
            }
            _ => Position::Sole,
        };
        for child in keywords::subschemas_mut(keyword, value) {
            if *child == true && matches!(keyword.as_str(), "properties" | "items") {
                *child = json!({});
            }
            if let Value::Object(child) = child {
                visit(child, dialect, position);
            }
        }
    }
    // Loosened branches may overlap, which `oneOf` would refuse.
    if position != Position::Condition
        && schema.get("oneOf") != exclusive.as_ref()
        && let Some(branches) = schema.remove("oneOf")
    {
        schema.entry("anyOf").or_insert(branches);
    }
}

/// Adds a missing `type`, and drops what the dialect refuses. Dropped constraints are quoted in the
/// description.
fn loosen(schema: &mut Schema, dialect: SchemaDialect, position: Position) {
    let has_other_constraints =
        ["$ref"].iter().chain(&COMBINATORS).any(|keyword| schema.contains_key(*keyword));
    let describes_value = match position {
        Position::Sole => !has_other_constraints,
        _ => schema.contains_key("properties") || schema.contains_key("type"),
    };
    let types = keywords::types_of(schema);
    if describes_value && !types.is_empty() {
        schema.entry("type").or_insert(keywords::one_or_list(&types));
    }

    let mut dropped = Schema::new();
    patterns::drop_refused(schema, dialect, &mut dropped);
    if describes_value || schema.contains_key("properties") || schema.contains_key("type") {
        let declared =
            |name: &&str| schema.get("properties").is_some_and(|all| all.get(name).is_some());
        let (kept, unknown): (Vec<_>, Vec<_>) =
            strings(schema.get("required")).into_iter().partition(declared);
        if !unknown.is_empty() {
            dropped.insert("required".into(), unknown.into());
            let kept = json!(kept);
            schema.insert("required".into(), kept);
        }
    }
    match dialect {
        SchemaDialect::Xai
            if strings(schema.get("enum")).iter().any(|value| value.contains('/')) =>
        {
            dropped.extend(schema.remove_entry("enum"));
        }
        SchemaDialect::Fireworks if schema.contains_key("$ref") => drop(schema.remove("default")),
        _ => {}
    }
    keywords::note_dropped(schema, dropped);
}

/// Rewrites a union of bare constants as an `enum`.
fn fold_constants(schema: &mut Schema) {
    let constant = |branch: &Value| match branch.as_object()? {
        only if only.len() == 1 && branch["type"] == "null" => Some(Value::Null),
        bare if bare.keys().all(|key| key == "const" || key == "type") => {
            bare.get("const").cloned()
        }
        _ => None,
    };
    for keyword in ["anyOf", "oneOf"] {
        if keywords::listed_values(schema).is_none()
            && let Some(Value::Array(branches)) = schema.get(keyword)
            && let Some(values) = branches.iter().map(constant).collect::<Option<Vec<Value>>>()
        {
            schema.remove(keyword);
            schema.insert("enum".into(), values.into());
        }
    }
}
