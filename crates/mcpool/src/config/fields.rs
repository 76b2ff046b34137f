//! Strict reading of a map in a section that guards something, for the crate that owns it.

use std::ops::RangeInclusive;
use std::time::Duration;

use super::Diagnostic;
use super::check::nearest;
use super::diagnostic::quoted;
use super::document::ConfigNode;
use super::table::{Table, Warnings};

type Read<T> = Result<Option<T>, Diagnostic>;

/// A map whose keys are all known and all have values. Readers give `None` for an absent key.
pub struct StrictMapReader<'a> {
    node: &'a ConfigNode,
    warnings: Warnings,
}

impl<'a> StrictMapReader<'a> {
    /// `what` names the map in errors.
    pub fn new(node: &'a ConfigNode, what: &str, known: &[&str]) -> Result<Self, Diagnostic> {
        let keys = || format!("its keys are {}", known.join(", "));
        if !node.is_map() {
            return Err(node.error(format!("{what} must be a map")).help(keys()));
        }
        for (name, key, value) in node.entries() {
            if !known.contains(&name) {
                let near = nearest(name, known.iter().copied());
                let help = near.map_or_else(keys, |near| format!("did you mean `{near}`?"));
                return Err(key
                    .error(format!("unknown key {} in {what}", quoted(name)))
                    .help(help));
            }
            if value.is_null() {
                return Err(key
                    .error(format!("`{name}` has no value"))
                    .help("give it one, or remove it"));
            }
        }
        Ok(Self { node, warnings: Warnings::default() })
    }

    /// The value of a key.
    pub fn get(&self, key: &str) -> Option<&'a ConfigNode> {
        self.node.get(key)
    }

    /// A string.
    pub fn text(&self, key: &str) -> Read<String> {
        self.table().text(key)
    }

    /// A list of strings, or one string.
    pub fn texts(&self, key: &str) -> Read<Vec<String>> {
        self.table().texts(key)
    }

    /// A boolean.
    pub fn flag(&self, key: &str) -> Read<bool> {
        self.table().strict_flag(key)
    }

    /// A duration above zero.
    pub fn duration(&self, key: &str) -> Read<Duration> {
        self.table().duration(key)
    }

    /// A whole number.
    pub fn count(&self, key: &str, range: RangeInclusive<u32>) -> Read<u32> {
        self.table().count(key, range)
    }

    /// A size.
    pub fn bytes(&self, key: &str) -> Read<usize> {
        self.table().bytes(key)
    }

    /// One of some words.
    pub fn choice<T: Copy>(&self, key: &str, choices: &[(&str, T)]) -> Read<T> {
        self.table().choice(key, choices)
    }

    fn table(&self) -> Table<'_> {
        Table::new(Some(self.node), &self.warnings)
    }
}
