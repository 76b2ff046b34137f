//! The touches that providers need even though they take JSON Schema.

use serde_json::{Value, json};

use super::keywords::{self, COMBINATORS, strings};
use super::{Dialect, Schema};

pub(super) fn touch_up(schema: &mut Schema, dialect: Dialect) {
    visit(schema, dialect, Place::Own);
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    /// The schema alone describes its value.
    Own,
    /// It is one of several for the same value, so it may lean on the others.
    Shared,
    /// It is a test, where accepting more would make the whole accept less.
    Test,
}

fn visit(schema: &mut Schema, dialect: Dialect, place: Place) {
    if place != Place::Test {
        fold_constants(schema);
        loosen(schema, dialect, place);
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
        let place = match keyword.as_str() {
            _ if place == Place::Test => Place::Test,
            "not" | "if" | "contains" => Place::Test,
            "allOf" | "anyOf" | "oneOf" | "then" | "else" | "dependentSchemas" => Place::Shared,
            _ => Place::Own,
        };
        for child in keywords::under_mut(keyword, value) {
            if *child == true && matches!(keyword.as_str(), "properties" | "items") {
                *child = json!({});
            }
            if let Value::Object(child) = child {
                visit(child, dialect, place);
            }
        }
    }
    // Branches that now accept more may overlap.
    if place != Place::Test
        && schema.get("oneOf") != exclusive.as_ref()
        && let Some(branches) = schema.remove("oneOf")
    {
        schema.entry("anyOf").or_insert(branches);
    }
}

fn loosen(schema: &mut Schema, dialect: Dialect, place: Place) {
    let leans = ["$ref"].iter().chain(&COMBINATORS).any(|keyword| schema.contains_key(*keyword));
    let speaks_for_itself = match place {
        Place::Own => !leans,
        _ => schema.contains_key("properties") || schema.contains_key("type"),
    };
    let types = keywords::types_of(schema);
    if speaks_for_itself && !types.is_empty() {
        schema.entry("type").or_insert(keywords::one_or_list(&types));
    }

    let mut dropped = Schema::new();
    if speaks_for_itself || schema.contains_key("properties") || schema.contains_key("type") {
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
        Dialect::Xai if strings(schema.get("enum")).iter().any(|value| value.contains('/')) => {
            dropped.extend(schema.remove_entry("enum"));
        }
        Dialect::Fireworks if schema.contains_key("$ref") => drop(schema.remove("default")),
        _ => {}
    }
    keywords::note(schema, dropped);
}

/// Writes a union of bare constants as the `enum` that it is.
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
