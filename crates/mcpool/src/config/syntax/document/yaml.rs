//! Parses YAML, with anchors and merge keys.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use granit_parser::{Event, Parser, ScalarStyle, StructureStyle};

use super::{
    ConfigNode, MAX_DEPTH, MAX_VALUES, NodeValue, ScalarKind, SourceText, too_deep, too_many_values,
};
use crate::config::syntax::diagnostic::Diagnostic;

pub(super) fn parse(source: &Arc<SourceText>) -> Result<ConfigNode, Diagnostic> {
    refuse_unicode_spaces(source)?;
    let mut builder = TreeBuilder {
        source,
        open: Vec::new(),
        anchors: HashMap::new(),
        total: Size::default(),
        root: ConfigNode::new(source, 0..0, NodeValue::Null),
    };
    for parsed in Parser::new_from_str(source.text()) {
        let (event, span) = parsed.map_err(|error| {
            Diagnostic::error(format!("invalid YAML: {}", error.info()))
                .at(source, error.marker().byte_offset().unwrap_or(0))
                .help("indent with spaces, and quote values that hold `: `, `{`, `[`, `*` or `@`")
        })?;
        builder.take(event, span.byte_range().unwrap_or(0..0))?;
    }
    Ok(builder.root)
}

/// Refuses non-ASCII spaces in an indent or after a key. Text copied from a web page often has
/// them, and YAML would read them as part of a key or a value.
fn refuse_unicode_spaces(source: &Arc<SourceText>) -> Result<(), Diagnostic> {
    let mut offset = 0;
    for line in source.text().split_inclusive('\n') {
        let content = line.trim_start_matches([' ', '\t', '-']);
        let after_key =
            content.trim_start_matches(|it: char| it.is_alphanumeric() || "_-".contains(it));
        for rest in [Some(content), after_key.strip_prefix(':')].into_iter().flatten() {
            if rest.starts_with(|first: char| first.is_whitespace() && !first.is_ascii()) {
                return Err(Diagnostic::error("invalid YAML: this is a non-breaking space")
                    .at(source, offset + line.len() - rest.len())
                    .help("replace it with an ordinary space"));
            }
        }
        offset += line.len();
    }
    Ok(())
}

/// The size of a value once its aliases are expanded.
#[derive(Clone, Copy, Default)]
struct Size {
    values: usize,
    bytes: usize,
}

/// A complete value, with the measures that an alias to it must be charged for.
#[derive(Clone)]
struct ParsedValue {
    node: ConfigNode,
    size: Size,
    height: usize,
}

/// A list or map whose end has not been reached yet.
struct Collection {
    is_map: bool,
    in_brackets: bool,
    start: usize,
    anchor: usize,
    children: Vec<ConfigNode>,
    total_before: Size,
    height: usize,
}

/// Builds the tree from the parser's events, within the limits on size and depth.
struct TreeBuilder<'a> {
    source: &'a Arc<SourceText>,
    open: Vec<Collection>,
    anchors: HashMap<usize, ParsedValue>,
    total: Size,
    root: ConfigNode,
}

impl TreeBuilder<'_> {
    fn take(&mut self, event: Event<'_>, span: Range<usize>) -> Result<(), Diagnostic> {
        match event {
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let is_text = !matches!(style, ScalarStyle::Plain { .. })
                    || tag.as_ref().is_some_and(|tag| tag.is_yaml_core_schema_tag("str"));
                let size = Size { values: 1, bytes: value.len() };
                self.count_size(size, span.start)?;
                let node = ConfigNode::new(self.source, span, scalar(&value, is_text));
                if tag.is_some_and(|tag| tag.is_custom()) {
                    return Err(node
                        .error("invalid YAML: a value that starts with `!` is a tag")
                        .help("put the value in quotes"));
                }
                self.add(ParsedValue { node, size, height: 0 }, anchor_id)
            }
            Event::Alias { anchor_id, .. } => {
                let parsed_value = self.anchors.get(&anchor_id).cloned().ok_or_else(|| {
                    Diagnostic::error("invalid YAML: an alias lies inside its own anchor")
                        .at(self.source, span.start)
                        .help("move the shared part to an anchor of its own")
                })?;
                self.count_size(parsed_value.size, span.start)?;
                let node = ConfigNode::new(self.source, span, parsed_value.node.value().clone());
                self.add(ParsedValue { node, ..parsed_value }, 0)
            }
            Event::SequenceStart { style, anchor_id, .. } => {
                self.begin(false, style, anchor_id, span.start)
            }
            Event::MappingStart { style, anchor_id, .. } => {
                self.begin(true, style, anchor_id, span.start)
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => self.end(span.end),
            _ => Ok(()),
        }
    }

    /// Adds `size` to the document's total, and fails if that passes a limit.
    fn count_size(&mut self, size: Size, offset: usize) -> Result<(), Diagnostic> {
        self.total.values += size.values;
        self.total.bytes += size.bytes;
        if self.total.values <= MAX_VALUES && self.total.bytes <= SourceText::MAX_BYTES {
            Ok(())
        } else if self.anchors.is_empty() {
            Err(too_many_values(self.source, offset))
        } else {
            let message = format!("aliases expand the config past {MAX_VALUES} values or 32 MiB");
            Err(Diagnostic::error(message).at(self.source, offset).help("nest fewer aliases"))
        }
    }

    fn begin(
        &mut self,
        is_map: bool,
        style: StructureStyle,
        anchor: usize,
        start: usize,
    ) -> Result<(), Diagnostic> {
        if self.open.len() > MAX_DEPTH {
            return Err(too_deep(self.source, start));
        }
        self.open.push(Collection {
            is_map,
            in_brackets: style == StructureStyle::Flow,
            start,
            anchor,
            children: Vec::new(),
            total_before: self.total,
            height: 0,
        });
        self.count_size(Size { values: 1, bytes: 0 }, start)
    }

    fn end(&mut self, bracket_end: usize) -> Result<(), Diagnostic> {
        let Some(open) = self.open.pop() else { return Ok(()) };
        let end = match open.children.last() {
            Some(last) if !open.in_brackets => last.span().end,
            _ => bracket_end,
        };
        let value =
            if open.is_map { map(&open.children)? } else { NodeValue::List(open.children.into()) };
        let size = Size {
            values: self.total.values - open.total_before.values,
            bytes: self.total.bytes - open.total_before.bytes,
        };
        let node = ConfigNode::new(self.source, open.start..end, value);
        self.add(ParsedValue { node, size, height: open.height }, open.anchor)
    }

    fn add(&mut self, parsed_value: ParsedValue, anchor: usize) -> Result<(), Diagnostic> {
        if parsed_value.height > MAX_DEPTH {
            return Err(too_deep(self.source, parsed_value.node.span().start));
        }
        if anchor != 0 {
            self.anchors.insert(anchor, parsed_value.clone());
        }
        match self.open.last_mut() {
            Some(parent) => {
                parent.height = parent.height.max(parsed_value.height + 1);
                parent.children.push(parsed_value.node);
            }
            None if parsed_value.node.is_null() => {}
            None if self.root.is_null() => self.root = parsed_value.node,
            None => {
                return Err(parsed_value
                    .node
                    .error("the file holds a second YAML document")
                    .help("remove the `---` line, or give each document a file"));
            }
        }
        Ok(())
    }
}

fn scalar(text: &str, is_text: bool) -> NodeValue {
    let kind = match text {
        _ if is_text => ScalarKind::Text,
        "" | "~" | "null" | "Null" | "NULL" => return NodeValue::Null,
        "true" | "True" | "TRUE" | "false" | "False" | "FALSE" => ScalarKind::Bool,
        _ if text.starts_with(|first: char| first.is_ascii_digit() || first == '-')
            && text.parse::<serde_json::Number>().is_ok() =>
        {
            ScalarKind::Number
        }
        _ => ScalarKind::Text,
    };
    NodeValue::Scalar(kind, text.into())
}

/// Pairs keys with values. A map's own keys beat merged ones, and earlier merges beat later ones.
fn map(children: &[ConfigNode]) -> Result<NodeValue, Diagnostic> {
    let mut entries = Vec::with_capacity(children.len() / 2);
    let mut merged = Vec::new();
    for [key, node] in children.as_chunks::<2>().0 {
        match key.text() {
            Some("<<") => merged.extend(node.items().unwrap_or(std::slice::from_ref(node))),
            Some(_) => entries.push((key.clone(), node.clone())),
            None => {
                return Err(key
                    .error("invalid YAML: a key must be text")
                    .help("put the key, or a value that starts with `{`, in quotes"));
            }
        }
    }
    if !merged.is_empty() {
        let mut taken: HashSet<_> =
            children.iter().step_by(2).filter_map(ConfigNode::text).collect();
        for other in merged {
            if !other.is_map() {
                return Err(other
                    .error("invalid YAML: only maps can be merged")
                    .help("write `<<: *name`, where `&name` marks a map"));
            }
            let new = other.entries().filter(|(name, ..)| taken.insert(*name));
            entries.extend(new.map(|(_, key, node)| (key.clone(), node.clone())));
        }
    }
    Ok(NodeValue::Map(entries.into()))
}
