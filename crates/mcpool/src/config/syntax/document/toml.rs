//! Parses TOML, which Codex uses.

use std::sync::Arc;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::{
    ConfigNode, MAX_DEPTH, MAX_VALUES, NodeValue, ScalarKind, SourceText, too_deep, too_many_values,
};
use crate::config::syntax::diagnostic::Diagnostic;

pub(super) fn parse(source: &Arc<SourceText>) -> Result<ConfigNode, Diagnostic> {
    // The parser builds its whole tree at once, so the values are counted first. Each value needs
    // one of these characters.
    let mut marks = source.text().match_indices([',', '=', '.', '[', '\n']);
    if let Some((offset, _)) = marks.nth(MAX_VALUES) {
        return Err(too_many_values(source, offset));
    }
    let root = DeTable::parse(source.text()).map_err(|error| {
        let offset = error.span().map_or(0, |span| span.start);
        let line = source.text()[source.line_of(offset).1..].lines().next().unwrap_or_default();
        let help = if line.contains('\u{a0}') {
            "replace the line's non-breaking space with an ordinary one"
        } else {
            "put text in quotes (single ones for Windows paths), and define each key once"
        };
        Diagnostic::error(format!("invalid TOML: {}", error.message()))
            .at(source, offset)
            .help(help)
    })?;
    convert(source, &Spanned::new(root.span(), DeValue::Table(root.into_inner())), 0)
}

fn convert(
    source: &Arc<SourceText>,
    value: &Spanned<DeValue<'_>>,
    depth: usize,
) -> Result<ConfigNode, Diagnostic> {
    if depth > MAX_DEPTH {
        return Err(too_deep(source, value.span().start));
    }
    let location = ConfigNode::new(source, value.span(), NodeValue::Null);
    Ok(match value.get_ref() {
        DeValue::String(text) => location.with_text(text),
        DeValue::Integer(integer) => i128::from_str_radix(integer.as_str(), integer.radix())
            .map_or_else(|_| location.with_text(integer.as_str()), |it| location.with_number(it)),
        DeValue::Float(float) => location.with_number(float.as_str()),
        DeValue::Boolean(flag) => location.with_flag(*flag),
        DeValue::Datetime(time) => location.with_text(&time.to_string()),
        DeValue::Array(items) => {
            let items = items.iter().map(|item| convert(source, item, depth + 1));
            location.with(NodeValue::List(items.collect::<Result<_, _>>()?))
        }
        DeValue::Table(table) => {
            let mut entries = Vec::new();
            for (key, value) in table {
                let name = NodeValue::Scalar(ScalarKind::Text, (**key.get_ref()).into());
                let key = ConfigNode::new(source, key.span(), name);
                entries.push((key, convert(source, value, depth + 1)?));
            }
            entries.sort_by_key(|(key, _)| key.span().start);
            location.with_entries(entries)
        }
    })
}
