//! Formats values as JSON, YAML or TOML, in the style that a person would write.

use serde_json::{Map, Value};

/// The keys that come first in an entry. The others follow in alphabetical order.
const LEADING: &[&str] = &["name", "type", "transport", "command", "cmd", "args", "url"];

pub fn ordered(map: &Map<String, Value>) -> Vec<(&String, &Value)> {
    let mut entries: Vec<_> = map.iter().collect();
    entries.sort_by_key(|(key, _)| LEADING.iter().position(|it| it == key).unwrap_or(usize::MAX));
    entries
}

fn joined(parts: impl Iterator<Item = String>) -> String {
    parts.collect::<Vec<_>>().join(", ")
}

/// Formats JSON. With a `layout` (the current indent, and one level of indent), each key of a map
/// gets its own line.
pub fn json(value: &Value, layout: Option<(&str, &str)>) -> String {
    let pair = |(key, value): (&String, _), layout| {
        format!("{}: {}", Value::from(key.as_str()), json(value, layout))
    };
    match (value, layout) {
        (Value::Array(items), _) => format!("[{}]", joined(items.iter().map(|it| json(it, None)))),
        (Value::Object(map), Some((outer, unit))) if !map.is_empty() => {
            let indent = format!("{outer}{unit}");
            let lines = ordered(map).into_iter().map(|it| pair(it, Some((&indent, unit))));
            let lines = lines.collect::<Vec<_>>().join(&format!(",\n{indent}"));
            format!("{{\n{indent}{lines}\n{outer}}}")
        }
        (Value::Object(map), _) => {
            format!("{{{}}}", joined(ordered(map).into_iter().map(|it| pair(it, None))))
        }
        (scalar, _) => scalar.to_string(),
    }
}

pub fn yaml_block(map: &Map<String, Value>, indent: &str, unit: &str) -> String {
    let line = |(key, value): (&String, &Value)| match value {
        Value::Object(inner) if !inner.is_empty() => {
            let inner = yaml_block(inner, &format!("{indent}{unit}"), unit);
            format!("{indent}{}:\n{inner}", yaml_text(key))
        }
        _ => format!("{indent}{}: {}\n", yaml_text(key), yaml(value)),
    };
    ordered(map).into_iter().map(line).collect()
}

pub fn yaml(value: &Value) -> String {
    match value {
        Value::String(text) => yaml_text(text),
        Value::Array(items) => format!("[{}]", joined(items.iter().map(yaml))),
        other => json(other, None),
    }
}

/// Formats a YAML string. Quotes are left out only where no YAML 1.1 or 1.2 parser could misread
/// the text.
fn yaml_text(text: &str) -> String {
    const WORDS: &[&str] = &["true", "false", "null", "yes", "no", "on", "off", "y", "n"];
    let is_plain =
        text.trim_start_matches('-').starts_with(|it: char| it.is_ascii_alphabetic() || it == '/')
            && text.chars().all(|it| it.is_ascii_alphanumeric() || "-_./@=:".contains(it))
            && !text.ends_with(':')
            && !WORDS.contains(&text.to_ascii_lowercase().as_str());
    if is_plain { text.to_owned() } else { Value::from(text).to_string() }
}

pub fn toml(value: &Value) -> String {
    match value {
        Value::Array(items) => format!("[{}]", joined(items.iter().map(toml))),
        Value::Object(map) => {
            let pair = |(key, value): (&String, _)| format!("{} = {}", toml_key(key), toml(value));
            format!("{{ {} }}", joined(map.iter().map(pair)))
        }
        scalar => scalar.to_string(),
    }
}

pub fn toml_key(key: &str) -> String {
    let is_bare =
        !key.is_empty() && key.chars().all(|it| it.is_ascii_alphanumeric() || "-_".contains(it));
    if is_bare { key.to_owned() } else { Value::from(key).to_string() }
}
