//! Edits TOML tables, whose parts may lie anywhere in the file.

use mcpool::internal::config::ConfigNode;
use serde_json::Value;

use super::{Splice, is_flow, line_end, line_start, lines_at, render};

/// Appends a table.
pub fn insert(root: &ConfigNode, path: &[&str], name: &str, value: &Value) -> Vec<Splice> {
    let text = root.source().text();
    let keys: Vec<_> = path.iter().chain([&name]).map(|key| render::toml_key(key)).collect();
    let gap = if text.is_empty() { "" } else { "\n" };
    let mut table = format!("{gap}[{}]\n", keys.join("."));
    for (key, value) in value.as_object().into_iter().flat_map(render::ordered) {
        table += &format!("{} = {}\n", render::toml_key(key), render::toml(value));
    }
    vec![lines_at(text, text.len(), &table)]
}

/// Whether a table has values of its own, and not only tables.
pub fn is_entry(table: &ConfigNode) -> bool {
    table.entries().any(|(.., value)| !value.is_map())
}

/// Adds a line after the last value of `table`, whose name is `key`.
pub fn insert_key(key: &ConfigNode, table: &ConfigNode, name: &str, value: &Value) -> Vec<Splice> {
    let text = key.source().text();
    let line = format!("{} = {}", render::toml_key(name), render::toml(value));
    let own = table.entries().filter(|(.., value)| !value.is_map() || is_flow(value));
    let end = own.map(|(.., value)| value.span().end).max().unwrap_or(key.span().end);
    match is_flow(table) {
        true => vec![(end..end, format!(", {line}"))],
        false => vec![lines_at(text, line_end(text, end), &format!("{line}\n"))],
    }
}

/// Removes each line that holds a part of the table. Comments on lines of their own stay.
pub fn remove(key: &ConfigNode, value: &ConfigNode) -> Vec<Splice> {
    let text = key.source().text();
    let is_table = value.is_map() && !is_flow(value);
    let mut start = line_start(text, key.span().start);
    if let Some(gap) = ["\n\n", "\n\r\n"].iter().find(|gap| text[..start].ends_with(**gap)) {
        start -= if is_table { gap.len() - 1 } else { 0 };
    }
    let end = line_end(text, if is_table { key.span().end } else { value.span().end });
    let inner = value.entries().filter(|_| is_table).flat_map(|(_, key, value)| remove(key, value));
    [(start..end, String::new())].into_iter().chain(inner).collect()
}
