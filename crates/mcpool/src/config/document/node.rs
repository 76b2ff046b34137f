//! One value of a config.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use serde_json::Value as Json;

use super::{MAX_DEPTH, SourceText, too_deep};
use crate::config::Diagnostic;

/// A value and the place where it was written. Cloning is cheap, and equality ignores the place.
#[derive(Clone)]
pub struct ConfigNode {
    source: Arc<SourceText>,
    span: Range<u32>,
    value: Value,
}

#[derive(Clone, PartialEq)]
pub(in crate::config) enum Value {
    Null,
    /// The text is kept as written, so that the argument `1.10` does not become `1.1`.
    Scalar(Kind, Arc<str>),
    List(Arc<[ConfigNode]>),
    /// Keys and values in the order written, repeated keys included.
    Map(Arc<[(ConfigNode, ConfigNode)]>),
}

#[derive(Clone, Copy, PartialEq)]
pub(in crate::config) enum Kind {
    Bool,
    Number,
    Text,
}

impl ConfigNode {
    pub(super) fn new(source: &Arc<SourceText>, span: Range<usize>, value: Value) -> ConfigNode {
        ConfigNode { source: source.clone(), span: span.start as u32..span.end as u32, value }
    }

    /// A tree with no place, for settings that a program built.
    pub fn from_json(json: &Json) -> Result<ConfigNode, Diagnostic> {
        ConfigNode::new(&SourceText::none(), 0..0, Value::Null).convert(json, 0)
    }

    fn convert(&self, json: &Json, depth: usize) -> Result<ConfigNode, Diagnostic> {
        if depth > MAX_DEPTH {
            return Err(too_deep(&self.source, 0));
        }
        let child = |json| self.convert(json, depth + 1);
        Ok(match json {
            Json::Null => self.with(Value::Null),
            Json::Bool(flag) => self.with_flag(*flag),
            Json::Number(number) => self.with_number(number),
            Json::String(text) => self.with_text(text),
            Json::Array(items) => {
                self.with(Value::List(items.iter().map(child).collect::<Result<_, _>>()?))
            }
            Json::Object(map) => {
                let entries = map.iter().map(|(key, json)| Ok((self.with_text(key), child(json)?)));
                self.with(Value::Map(entries.collect::<Result<_, Diagnostic>>()?))
            }
        })
    }

    /// The value as JSON. Of a repeated key, the last counts.
    pub fn to_json(&self) -> Json {
        match &self.value {
            Value::Null => Json::Null,
            Value::Scalar(Kind::Bool, text) => text.eq_ignore_ascii_case("true").into(),
            Value::Scalar(Kind::Number, text) => {
                text.parse().map_or_else(|_| Json::from(&**text), Json::Number)
            }
            Value::Scalar(Kind::Text, text) => Json::from(&**text),
            Value::List(items) => items.iter().map(ConfigNode::to_json).collect(),
            Value::Map(_) => self.entries().map(|(key, _, node)| (key, node.to_json())).collect(),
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
            Value::Map(entries) => entries,
            _ => &[],
        };
        entries.iter().map(|(key, node)| (key.text().unwrap_or_default(), key, node))
    }

    /// The items of a list.
    pub fn items(&self) -> Option<&[ConfigNode]> {
        match &self.value {
            Value::List(items) => Some(items),
            _ => None,
        }
    }

    /// A string, number or boolean, as written.
    pub fn text(&self) -> Option<&str> {
        match &self.value {
            Value::Scalar(_, text) => Some(text),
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
        matches!(self.value, Value::Map(_))
    }

    /// Whether this is a null.
    pub fn is_null(&self) -> bool {
        matches!(self.value, Value::Null)
    }

    /// The file that the value was written in.
    pub fn source(&self) -> &Arc<SourceText> {
        &self.source
    }

    /// The bytes of the source's text that the value takes up.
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

    pub(in crate::config) fn value(&self) -> &Value {
        &self.value
    }

    pub(in crate::config) fn is_bool(&self) -> bool {
        matches!(self.value, Value::Scalar(Kind::Bool, _))
    }

    /// The second use of a key in this map.
    pub(in crate::config) fn repeated_key(&self) -> Option<&ConfigNode> {
        let mut seen = HashSet::new();
        self.entries().find(|(name, ..)| !seen.insert(*name)).map(|(_, key, _)| key)
    }

    /// Another value in the same place.
    pub(in crate::config) fn with(&self, value: Value) -> ConfigNode {
        ConfigNode { source: self.source.clone(), span: self.span.clone(), value }
    }

    pub(in crate::config) fn with_text(&self, text: &str) -> ConfigNode {
        self.with(Value::Scalar(Kind::Text, text.into()))
    }

    pub(in crate::config) fn with_flag(&self, flag: bool) -> ConfigNode {
        self.with(Value::Scalar(Kind::Bool, flag.to_string().into()))
    }

    pub(in crate::config) fn with_number(&self, number: impl ToString) -> ConfigNode {
        self.with(Value::Scalar(Kind::Number, number.to_string().into()))
    }

    pub(in crate::config) fn with_items(
        &self,
        items: impl IntoIterator<Item = ConfigNode>,
    ) -> ConfigNode {
        self.with(Value::List(items.into_iter().collect()))
    }

    pub(in crate::config) fn with_entries(
        &self,
        entries: impl IntoIterator<Item = (ConfigNode, ConfigNode)>,
    ) -> ConfigNode {
        self.with(Value::Map(entries.into_iter().collect()))
    }

    /// The same tree with each string value, at any depth, passed through `change`.
    pub(in crate::config) fn map_strings<E>(
        &self,
        change: &mut impl FnMut(&str) -> Result<String, E>,
    ) -> Result<ConfigNode, E> {
        Ok(match &self.value {
            Value::Scalar(Kind::Text, text) => self.with_text(&change(text)?),
            Value::List(items) => {
                let items = items.iter().map(|item| item.map_strings(change));
                self.with(Value::List(items.collect::<Result<_, _>>()?))
            }
            Value::Map(entries) => {
                let entries =
                    entries.iter().map(|(key, node)| Ok((key.clone(), node.map_strings(change)?)));
                self.with(Value::Map(entries.collect::<Result<_, E>>()?))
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
