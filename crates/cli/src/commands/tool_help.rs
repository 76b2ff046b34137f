//! `mcpool tools NAME`: one tool's description, its parameters and an example of a call.

use std::io;

use serde_json::Value;

use crate::config_edit::quote;
use crate::output::{print, print_table, sanitize};

/// Prints the tool that has the exposed name `name` and this MCP definition.
pub fn show(name: &str, tool: &Value) -> io::Result<()> {
    let schema = &tool["inputSchema"];
    print(sanitize(
        format!("{name}\n{}", tool["description"].as_str().unwrap_or_default()).trim(),
    ))?;
    let is_required =
        |key: &str| schema["required"].as_array().is_some_and(|it| it.contains(&key.into()));
    let mut parameters: Vec<_> = schema["properties"].as_object().into_iter().flatten().collect();
    parameters.sort_by_key(|(key, _)| !is_required(key));
    let root = schema.to_string();
    let types = |it: &Value| super::call::types_of(it.to_string().as_bytes(), root.as_bytes(), 0);
    let row = |(key, it): &(&String, &Value)| {
        let kind = match (it["enum"].as_array(), types(it).join(" or ")) {
            (Some(values), _) => Vec::from_iter(values.iter().map(word)).join(" | "),
            (None, types) => {
                if types.is_empty() {
                    "any".to_owned()
                } else {
                    types
                }
            }
        };
        let need = match it.get("default") {
            _ if is_required(key) => "required".to_owned(),
            Some(default) => default.to_string(),
            None => "-".to_owned(),
        };
        let description = it["description"].as_str().unwrap_or_default().split_whitespace();
        [(*key).clone(), kind, need, Vec::from_iter(description).join(" ")]
    };
    if !parameters.is_empty() {
        print("")?;
        print_table(["PARAMETER", "TYPE", "DEFAULT", "DESCRIPTION"], parameters.iter().map(row))?;
    }
    let count = parameters.iter().filter(|(key, _)| is_required(key)).count().max(1);
    let pairs =
        parameters.iter().take(count).map(|(key, it)| format!("{key}={}", example(it, &types(it))));
    let words: Vec<_> =
        std::iter::once(name.to_owned()).chain(pairs).map(|it| quote(&it)).collect();
    print(format_args!(
        "\nExample:\n  mcpool call {}",
        mcpool::internal::text::printable(&words.join(" "))
    ))
}

/// A value as `mcpool call` takes it after `key=`.
fn word(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

/// A value for a parameter: one that its schema names, or else a plain one of its type.
fn example(schema: &Value, types: &[&str]) -> String {
    let named = [
        &schema["examples"][0],
        &schema["const"],
        &schema["default"],
        &schema["enum"][0],
        &schema["minimum"],
    ];
    let plain = match types.iter().find(|it| **it != "null") {
        Some(&("integer" | "number")) => "1",
        Some(&"boolean") => "true",
        Some(&"array") => "[]",
        Some(&"object") => "{}",
        _ => "TEXT",
    };
    named.into_iter().find(|value| !value.is_null()).map_or(plain.to_owned(), word)
}
