//! Edits that splice a file's text, so that its comments and layout survive.
//!
//! The result of each edit is parsed again and compared with the expected data. If the file's
//! layout defeats the splice, as an anchor that is used elsewhere does, the result is `None` and
//! never a damaged file.

mod block;
mod flow;
mod render;
mod toml;

#[cfg(test)]
mod tests;

use std::ops::Range;

use mcpool::internal::config::{ConfigNode, FileFormat, SourceText, parse_document};
pub use render::yaml_block;
use serde_json::{Value, json};

/// Text to put in place of a range.
type Splice = (Range<usize>, String);

/// Adds `name` to the map under the keys `path`, and returns the edited document.
pub fn insert(root: &ConfigNode, path: &[&str], name: &str, value: Value) -> Option<ConfigNode> {
    let mut expected = root.to_json();
    let slot = path.iter().chain([&name]).try_fold(&mut expected, |map, key| {
        (map.is_object() || map.is_null()).then(|| &mut map[*key])
    })?;
    *slot = value.clone();

    // Any part of the path that does not exist yet is inserted along with the value.
    let (mut key, mut map, mut found) = (None, root, 0);
    while let Some((own, inner)) = path.get(found).and_then(|name| entry(map, name)) {
        (key, map, found) = (Some(own), inner, found + 1);
    }
    let missing = path[found..].iter().chain([&name]);
    let addition = missing.rev().fold(value.clone(), |inner, key| json!({*key: inner}));
    let splices = match root.source().format() {
        // A key of an entry goes into that entry's table. A whole entry gets a table of its own.
        FileFormat::Toml if found == path.len() && key.is_some() && toml::is_entry(map) => {
            toml::insert_key(key?, map, name, &value)
        }
        FileFormat::Toml => toml::insert(root, path, name, &value),
        FileFormat::Json => flow::insert(map, &addition)?,
        FileFormat::Yaml
            if is_flow(map)
                && (map.entries().next().is_some() || is_flow(root) && key.is_some()) =>
        {
            flow::insert(map, &addition)?
        }
        FileFormat::Yaml => block::insert(key, map, &addition)?,
    };
    apply(root, splices, expected)
}

/// Gives `name` under the keys `path` this value, or with `None` removes it, by the smallest edit that
/// the layout allows.
pub fn set(
    root: &ConfigNode,
    path: &[&str],
    name: &str,
    value: Option<&Value>,
) -> Option<ConfigNode> {
    let old = root.find(path).and_then(|map| entry(map, name)).map(|(_, old)| old);
    let (old, value) = match (old, value) {
        (None, None) => return Some(root.clone()),
        (None, Some(value)) => return insert(root, path, name, value.clone()),
        (Some(_), None) => return remove(root, path, name),
        (Some(old), Some(value)) if old.to_json() == *value => return Some(root.clone()),
        (Some(old), Some(value)) => (old, value),
    };
    let in_place = match value.as_object().filter(|_| old.is_map()) {
        // New keys come first, so that the map is never empty in between.
        Some(new) => {
            let inner = [path, &[name]].concat();
            let gone = old.entries().map(|(key, ..)| key).filter(|key| !new.contains_key(*key));
            let mut keys =
                render::ordered(new).into_iter().map(|(key, _)| key.as_str()).chain(gone);
            keys.try_fold(root.clone(), |root, key| set(&root, &inner, key, new.get(key)))
        }
        None => {
            let mut expected = root.to_json();
            *path.iter().chain([&name]).try_fold(&mut expected, |map, key| map.get_mut(*key))? =
                value.clone();
            let text = match root.source().format() {
                FileFormat::Json => render::json(value, None),
                FileFormat::Toml => render::toml(value),
                FileFormat::Yaml => render::yaml(value),
            };
            apply(root, vec![(old.span(), text)], expected).filter(|_| !old.is_map())
        }
    };
    in_place.or_else(|| insert(&remove(root, path, name)?, path, name, value.clone()))
}

/// Removes `name` from the map under the keys `path`, and returns the edited document.
pub fn remove(root: &ConfigNode, path: &[&str], name: &str) -> Option<ConfigNode> {
    let map = root.find(path)?;
    let (key, value) = entry(map, name)?;
    let mut expected = root.to_json();
    let expected_map = path.iter().try_fold(&mut expected, |map, key| map.get_mut(*key))?;
    expected_map.as_object_mut()?.remove(name);
    let splices = match root.source().format() {
        _ if is_flow(map) => flow::remove(map, key, value),
        FileFormat::Toml => toml::remove(key, value),
        FileFormat::Json | FileFormat::Yaml => vec![(block::lines_of(key), String::new())],
    };
    apply(root, splices, expected)
}

/// Applies the splices, and returns the new document if its data equals `expected`.
fn apply(root: &ConfigNode, mut splices: Vec<Splice>, expected: Value) -> Option<ConfigNode> {
    let old = root.source().text();
    let line_end = if old.contains("\r\n") { "\r\n" } else { "\n" };
    splices.sort_by_key(|(range, _)| range.start);
    let (mut text, mut done) = (String::new(), 0);
    for (range, new) in splices {
        text.push_str(old.get(done..range.start.max(done))?);
        text.push_str(&new.replace('\n', line_end));
        done = done.max(range.end);
    }
    text.push_str(old.get(done..)?);
    let edited =
        parse_document(&SourceText::decode(root.source().path(), text.as_bytes()).ok()?).ok()?;
    (pruned(edited.to_json()) == pruned(expected)).then_some(edited)
}

/// Drops nulls and empty maps before a comparison, since an emptied map is a null in YAML and
/// absent in TOML.
fn pruned(value: Value) -> Value {
    let Value::Object(mut map) = value else { return value };
    map.retain(|_, inner| {
        *inner = pruned(inner.take());
        !inner.is_null()
    });
    if map.is_empty() { Value::Null } else { map.into() }
}

/// The key node and the value node of the entry called `name`. The value may be a null.
fn entry<'a>(map: &'a ConfigNode, name: &str) -> Option<(&'a ConfigNode, &'a ConfigNode)> {
    map.entries().rfind(|(own, ..)| *own == name).map(|(_, key, value)| (key, value))
}

fn is_flow(map: &ConfigNode) -> bool {
    map.is_map() && map.source().text().get(map.span()).is_some_and(|it| it.starts_with('{'))
}

fn line_start(text: &str, at: usize) -> usize {
    text[..at].rfind('\n').map_or(0, |end| end + 1)
}

/// The offset after the line break that follows `at`.
fn line_end(text: &str, at: usize) -> usize {
    text[at..].find('\n').map_or(text.len(), |end| at + end + 1)
}

/// The white space that starts the line of `at`.
fn indent_at(text: &str, at: usize) -> &str {
    let line = &text[line_start(text, at)..];
    &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
}

/// One level of the file's own indentation.
fn indent_unit(root: &ConfigNode) -> &str {
    let lines = root.source().text().lines();
    let keyed = lines.filter(|line| !line.trim_start().starts_with(['#', '/', '*', '-']));
    let mut indents = keyed.filter(|line| !line.trim().is_empty()).map(|line| indent_at(line, 0));
    indents.find(|indent| !indent.is_empty()).unwrap_or("  ")
}

/// A splice that inserts whole lines at `at`, which is the start of a line or the end of the text.
fn lines_at(text: &str, at: usize, lines: &str) -> Splice {
    let needs_break = at > 0 && !text[..at].ends_with('\n');
    (at..at, format!("{}{lines}", if needs_break { "\n" } else { "" }))
}
