//! Edits YAML block maps, which are laid out by indentation.

use std::ops::Range;

use mcpool::internal::config::ConfigNode;
use serde_json::Value;

use super::{Splice, indent_at, indent_unit, line_end, line_start, lines_at, render};

/// Adds the entries of `addition` to `map`, which is the value of `key` or the whole file.
pub fn insert(key: Option<&ConfigNode>, map: &ConfigNode, addition: &Value) -> Option<Vec<Splice>> {
    let text = map.source().text();
    let unit = indent_unit(map);
    // Keys merged in with `<<` lie before the map, so the last key in the text is one of the map's
    // own.
    let last = map.entries().map(|(_, key, _)| key).max_by_key(|key| key.span().start);
    let (at, indent) = match (last, key) {
        (Some(last), _) => (lines_of(last).end, indent_at(text, last.span().start).to_owned()),
        (None, Some(key)) => {
            (line_end(text, key.span().end), format!("{}{unit}", indent_at(text, key.span().start)))
        }
        (None, None) => (text.len(), String::new()),
    };
    let mut splices =
        vec![lines_at(text, at, &render::yaml_block(addition.as_object()?, &indent, unit))];
    let placeholder = text.get(map.span())?;
    if last.is_none() && (map.is_map() || ["~", "null", "Null", "NULL"].contains(&placeholder)) {
        let start = text[..map.span().start].trim_end_matches(' ').len();
        splices.push((start..map.span().end, String::new()));
    }
    Some(splices)
}

/// The range of the line of `key` and of the lines indented under it, without the comments above
/// and after them.
pub fn lines_of(key: &ConfigNode) -> Range<usize> {
    let text = key.source().text();
    let depth = indent_at(text, key.span().start).len();
    let mut end = line_end(text, key.span().start);
    let mut at = end;
    for line in text[end..].split_inclusive('\n') {
        at += line.len();
        let (content, indent) = (line.trim(), indent_at(line, 0).len());
        let continues = content.starts_with("- ") || content.starts_with([']', '}']);
        if !content.is_empty() && (indent > depth || (indent == depth && continues)) {
            end = at;
        } else if !content.is_empty() && !content.starts_with('#') {
            break;
        }
    }
    line_start(text, key.span().start)..end
}
