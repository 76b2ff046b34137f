//! The tree that a config file is parsed into.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use serde_json::Value as Json;

use super::{MAX_DEPTH, SourceText, too_deep};
use crate::config::syntax::diagnostic::Diagnostic;

/// A value, with the location where it was written. Cloning is cheap, and equality ignores the
/// location.
#[derive(Clone)]
pub struct ConfigNode {
    source: Arc<SourceText>,
    span: Range<u32>,
    value: NodeValue,
}

/// The contents of a [`ConfigNode`].
#[derive(Clone, PartialEq)]
pub(in crate::config) enum NodeValue {
    Null,
    /// A string, number or boolean. Its text is kept as written, so that the argument `1.10` does
    /// not become `1.1`.
    Scalar(ScalarKind, Arc<str>),
    List(Arc<[ConfigNode]>),
    /// Keys and values in the order written, repeated keys included.
    Map(Arc<[(ConfigNode, ConfigNode)]>),
}

#[derive(Clone, Copy, PartialEq)]
pub(in crate::config) enum ScalarKind {
    Bool,
    Number,
    Text,
}

impl ConfigNode {
    pub(super) fn new(
        source: &Arc<SourceText>,
        span: Range<usize>,
        value: NodeValue,
    ) -> ConfigNode {
        ConfigNode { source: source.clone(), span: span.start as u32..span.end as u32, value }
    }

    /// Builds a tree without locations, for settings that a program made.
    pub fn from_json(json: &Json) -> Result<ConfigNode, Diagnostic> {
        ConfigNode::new(&SourceText::none(), 0..0, NodeValue::Null).convert(json, 0)
    }

    fn convert(&self, json: &Json, depth: usize) -> Result<ConfigNode, Diagnostic> {
        if depth > MAX_DEPTH {
            return Err(too_deep(&self.source, 0));
        }
        let child = |json| self.convert(json, depth + 1);
        Ok(match json {
            Json::Null => self.with(NodeValue::Null),
            Json::Bool(flag) => self.with_flag(*flag),
            Json::Number(number) => self.with_number(number),
            Json::String(text) => self.with_text(text),
            Json::Array(items) => {
                self.with(NodeValue::List(items.iter().map(child).collect::<Result<_, _>>()?))
            }
            Json::Object(map) => {
                let entries = map.iter().map(|(key, json)| Ok((self.with_text(key), child(json)?)));
                self.with(NodeValue::Map(entries.collect::<Result<_, Diagnostic>>()?))
            }
        })
    }

    /// The value as JSON. If a key is repeated, its last value counts.
    pub fn to_json(&self) -> Json {
        match &self.value {
            NodeValue::Null => Json::Null,
            NodeValue::Scalar(ScalarKind::Bool, text) => text.eq_ignore_ascii_case("true").into(),
            NodeValue::Scalar(ScalarKind::Number, text) => {
                text.parse().map_or_else(|_| Json::from(&**text), Json::Number)
            }
            NodeValue::Scalar(ScalarKind::Text, text) => Json::from(&**text),
            NodeValue::List(items) => items.iter().map(ConfigNode::to_json).collect(),
            NodeValue::Map(_) => {
                self.entries().map(|(key, _, node)| (key, node.to_json())).collect()
            }
        }
    }

    /// The value of `key` in a map. A null counts as absent.
    pub fn get(&self, key: &str) -> Option<&ConfigNode> {
        let found = self.entries().rfind(|(name, ..)| *name == key);
        found.map(|(.., node)| node).filter(|node| !node.is_null())
    }

    /// The value under a series of keys.
    pub fn find(&self, path: &[&str]) -> Option<&ConfigNode> {
        path.iter().try_fold(self, |node, key| node.get(key))
    }

    /// The name, the key and the value of each entry of a map, in the order written.
    pub fn entries(&self) -> impl DoubleEndedIterator<Item = (&str, &ConfigNode, &ConfigNode)> {
        let entries: &[(ConfigNode, ConfigNode)] = match &self.value {
            NodeValue::Map(entries) => entries,
            _ => &[],
        };
        entries.iter().map(|(key, node)| (key.text().unwrap_or_default(), key, node))
    }

    /// The items of a list.
    pub fn items(&self) -> Option<&[ConfigNode]> {
        match &self.value {
            NodeValue::List(items) => Some(items),
            _ => None,
        }
    }

    /// A string, number or boolean, as written.
    pub fn text(&self) -> Option<&str> {
        match &self.value {
            NodeValue::Scalar(_, text) => Some(text),
            _ => None,
        }
    }

    /// A boolean, in any of its usual spellings.
    pub fn flag(&self) -> Option<bool> {
        let text = self.text()?.trim();
        let among = |words: [&str; 4]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
        let on = among(["true", "yes", "on", "1"]);
        (on || among(["false", "no", "off", "0"])).then_some(on)
    }

    /// A finite number, quoted or not.
    pub fn number(&self) -> Option<f64> {
        self.text()?.trim().replace('_', "").parse().ok().filter(|it: &f64| it.is_finite())
    }

    /// Whether this is a map.
    pub fn is_map(&self) -> bool {
        matches!(self.value, NodeValue::Map(_))
    }

    /// Whether this is a null.
    pub fn is_null(&self) -> bool {
        matches!(self.value, NodeValue::Null)
    }

    /// The file that the value was written in.
    pub fn source(&self) -> &Arc<SourceText> {
        &self.source
    }

    /// The byte range of the value in the source's text.
    pub fn span(&self) -> Range<usize> {
        self.span.start as usize..self.span.end as usize
    }

    /// An error that points at this value. The quoted line shows keys and masks values.
    pub fn error(&self, message: impl Into<String>) -> Diagnostic {
        Diagnostic::error(message).at(&self.source, self.span.start as usize)
    }

    /// A warning that points at this value.
    pub fn warning(&self, message: impl Into<String>) -> Diagnostic {
        self.error(message).into_warning()
    }

    pub(in crate::config) fn value(&self) -> &NodeValue {
        &self.value
    }

    pub(in crate::config) fn is_bool(&self) -> bool {
        matches!(self.value, NodeValue::Scalar(ScalarKind::Bool, _))
    }

    /// The first key of this map that repeats an earlier key.
    pub(in crate::config) fn repeated_key(&self) -> Option<&ConfigNode> {
        let mut seen = HashSet::new();
        self.entries().find(|(name, ..)| !seen.insert(*name)).map(|(_, key, _)| key)
    }

    /// A node with another value and this node's location.
    pub(in crate::config) fn with(&self, value: NodeValue) -> ConfigNode {
        ConfigNode { source: self.source.clone(), span: self.span.clone(), value }
    }

    pub(in crate::config) fn with_text(&self, text: &str) -> ConfigNode {
        self.with(NodeValue::Scalar(ScalarKind::Text, text.into()))
    }

    pub(in crate::config) fn with_flag(&self, flag: bool) -> ConfigNode {
        self.with(NodeValue::Scalar(ScalarKind::Bool, flag.to_string().into()))
    }

    pub(in crate::config) fn with_number(&self, number: impl ToString) -> ConfigNode {
        self.with(NodeValue::Scalar(ScalarKind::Number, number.to_string().into()))
    }

    pub(in crate::config) fn with_items(
        &self,
        items: impl IntoIterator<Item = ConfigNode>,
    ) -> ConfigNode {
        self.with(NodeValue::List(items.into_iter().collect()))
    }

    pub(in crate::config) fn with_entries(
        &self,
        entries: impl IntoIterator<Item = (ConfigNode, ConfigNode)>,
    ) -> ConfigNode {
        self.with(NodeValue::Map(entries.into_iter().collect()))
    }

    /// The same tree with each string value, at any depth, passed through `change`.
    pub(in crate::config) fn map_strings<E>(
        &self,
        change: &mut impl FnMut(&str) -> Result<String, E>,
    ) -> Result<ConfigNode, E> {
        Ok(match &self.value {
            NodeValue::Scalar(ScalarKind::Text, text) => self.with_text(&change(text)?),
            NodeValue::List(items) => {
                let items = items.iter().map(|item| item.map_strings(change));
                self.with(NodeValue::List(items.collect::<Result<_, _>>()?))
            }
            NodeValue::Map(entries) => {
                let entries =
                    entries.iter().map(|(key, node)| Ok((key.clone(), node.map_strings(change)?)));
                self.with(NodeValue::Map(entries.collect::<Result<_, E>>()?))
            }
            _ => self.clone(),
        })
    }
}

impl PartialEq for ConfigNode {
    fn eq(&self, other: &ConfigNode) -> bool {
        self.value == other.value
    }
}
