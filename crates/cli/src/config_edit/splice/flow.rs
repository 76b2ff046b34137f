//! Edits maps in braces: JSON objects and YAML flow maps.

use mcpool::internal::config::{ConfigNode, FileFormat};
use serde_json::Value;

use super::{Splice, indent_at, indent_unit, is_flow, line_end, line_start, render};

/// Adds the one entry of `addition` to `map`, which may be a null.
pub fn insert(map: &ConfigNode, addition: &Value) -> Option<Vec<Splice>> {
    let text = map.source().text();
    let (span, unit) = (map.span(), indent_unit(map));
    let outer = indent_at(text, span.start);
    if map.is_null() {
        let whole = render::json(addition, Some((outer, unit)));
        let is_blank_file = span.is_empty();
        return Some(vec![match is_blank_file {
            true => super::lines_at(text, text.len(), &format!("{whole}\n")),
            false => (span, whole),
        }]);
    }
    if !is_flow(map) {
        return None;
    }
    let (name, value) = addition.as_object()?.iter().next()?;
    let name = Value::from(name.as_str());
    let last = map.entries().next_back();
    let close = span.end - 1;
    let end = text[..close].trim_end().len();
    let has_lines = text[span.clone()].contains('\n');
    let mut new = if has_lines || (last.is_none() && map.source().format() == FileFormat::Json) {
        let beside = last.map(|(_, key, _)| indent_at(text, key.span().start));
        let indent = beside.filter(|it| *it != outer).map_or(format!("{outer}{unit}"), Into::into);
        format!("\n{indent}{name}: {}", render::json(value, Some((&indent, unit))))
    } else {
        format!(" {name}: {}", render::json(value, None))
    };
    let mut splices = Vec::new();
    if let Some((.., last)) = last {
        match comma_after(last) {
            Some(_) => new.push(','),
            None => splices.push((last.span().end..last.span().end, ",".to_owned())),
        }
    }
    if new.starts_with('\n') && !text[end..close].contains('\n') {
        new = format!("{new}\n{outer}");
    }
    splices.push((end..end, new));
    Some(splices)
}

/// Removes an entry of `map`, along with one comma.
pub fn remove(map: &ConfigNode, key: &ConfigNode, value: &ConfigNode) -> Vec<Splice> {
    let text = map.source().text();
    let mut range = key.span().start..value.span().end;
    let before = map.entries().rfind(|(_, other, _)| other.span().start < key.span().start);
    let mut comma = comma_after(value).or_else(|| comma_after(before?.2));
    if comma == Some(range.end) {
        (range.end, comma) = (range.end + 1, None);
    }
    let lines = line_start(text, range.start)..line_end(text, range.end);
    let around = [&text[lines.start..range.start], &text[range.end..lines.end]];
    if around.iter().all(|rest| rest.trim().is_empty()) {
        range = lines;
    } else if !around[0].trim().is_empty() {
        range.start = text[..range.start].trim_end_matches(' ').len();
    }
    let ranges = [range].into_iter().chain(comma.map(|at| at..at + 1));
    ranges.map(|range| (range, String::new())).collect()
}

/// The offset of the comma that follows `value`, past any comments.
fn comma_after(value: &ConfigNode) -> Option<usize> {
    let text = value.source().text();
    let mut rest = text.get(value.span().end..)?.trim_start();
    while rest.starts_with(['/', '#']) {
        let close = if rest.starts_with("/*") { "*/" } else { "\n" };
        rest = rest.split_once(close)?.1.trim_start();
    }
    rest.starts_with(',').then(|| text.len() - rest.len())
}
