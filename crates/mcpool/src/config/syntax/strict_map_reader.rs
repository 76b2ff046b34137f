//! Lets other crates read their own sections of the config: `auth`, `audit` and `policies`.

use std::ops::RangeInclusive;
use std::time::Duration;

use super::diagnostic::{Diagnostic, quoted};
use super::document::ConfigNode;
use super::map_reader::{MapReader, Warnings};
use super::spelling::nearest;

type Read<T> = Result<Option<T>, Diagnostic>;

/// Reads typed values from a map in which an unknown key or a missing value is an error, because a
/// typo there could weaken security. Each method gives `None` for an absent key.
pub struct StrictMapReader<'a> {
    node: &'a ConfigNode,
    warnings: Warnings,
}

impl<'a> StrictMapReader<'a> {
    /// Validates that `node` is a map of only `known` keys. `what` names the map in errors.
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
        self.reader().text(key)
    }

    /// A list of strings, or one string.
    pub fn texts(&self, key: &str) -> Read<Vec<String>> {
        self.reader().texts(key)
    }

    /// A boolean.
    pub fn flag(&self, key: &str) -> Read<bool> {
        self.reader().strict_flag(key)
    }

    /// A duration above zero.
    pub fn duration(&self, key: &str) -> Read<Duration> {
        self.reader().duration(key)
    }

    /// A whole number.
    pub fn count(&self, key: &str, range: RangeInclusive<u32>) -> Read<u32> {
        self.reader().count(key, range)
    }

    /// A size in bytes.
    pub fn bytes(&self, key: &str) -> Read<usize> {
        self.reader().bytes(key)
    }

    /// The value that `choices` gives for the written word.
    pub fn choice<T: Copy>(&self, key: &str, choices: &[(&str, T)]) -> Read<T> {
        self.reader().choice(key, choices)
    }

    fn reader(&self) -> MapReader<'_> {
        MapReader::new(Some(self.node), &self.warnings)
    }
}
