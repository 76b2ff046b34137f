//! A map of the config tree whose keys can be changed.

use std::collections::HashSet;

use crate::config::syntax::document::ConfigNode;

/// A server's entry during translation. Values keep their locations in the file, for diagnostics.
pub(super) struct EditableMap {
    location: ConfigNode,
    keys: Vec<(ConfigNode, ConfigNode)>,
}

impl EditableMap {
    pub fn new(map: &ConfigNode) -> EditableMap {
        let keys = map.entries().map(|(_, key, node)| (key.clone(), node.clone())).collect();
        EditableMap { location: map.clone(), keys }
    }

    pub fn get(&self, name: &str) -> Option<&ConfigNode> {
        let found = self.keys.iter().rfind(|(key, _)| key.text() == Some(name));
        found.map(|(_, node)| node).filter(|node| !node.is_null())
    }

    /// Removes a key, and returns its value.
    pub fn take(&mut self, name: &str) -> Option<ConfigNode> {
        let node = self.get(name).cloned();
        self.keys.retain(|(key, _)| key.text() != Some(name));
        node
    }

    pub fn take_if(
        &mut self,
        name: &str,
        test: impl Fn(&ConfigNode) -> bool,
    ) -> Option<ConfigNode> {
        if self.get(name).is_some_and(test) { self.take(name) } else { None }
    }

    /// Sets a key. If the key is repeated, only its last value is replaced, so that the check of
    /// keys still reports the repetition.
    pub fn set(&mut self, name: &str, node: ConfigNode) {
        match self.keys.iter_mut().rfind(|(key, _)| key.text() == Some(name)) {
            Some((_, value)) => *value = node,
            None => self.keys.push((node.with_text(name), node)),
        }
    }

    pub fn set_default(&mut self, name: &str, node: ConfigNode) {
        if self.get(name).is_none() {
            self.set(name, node);
        }
    }

    pub fn rename(&mut self, from: &str, to: &str) {
        if let Some(node) = self.take(from) {
            self.set_default(to, node);
        }
    }

    /// Sets `name` inside the nested map `parent`, unless it is set there.
    pub fn set_default_in(&mut self, parent: &str, name: &str, node: ConfigNode) {
        let map = self.get(parent).cloned().unwrap_or_else(|| node.with_entries([]));
        if map.is_map() {
            let mut inner = EditableMap::new(&map);
            inner.set_default(name, node);
            self.set(parent, inner.to_node());
        }
    }

    /// Adds to the nested map `parent` the pairs whose keys it lacks.
    pub fn add_missing(&mut self, parent: &str, pairs: Vec<(&str, String)>, location: &ConfigNode) {
        let map = self.get(parent).cloned().unwrap_or_else(|| location.with_entries([]));
        if map.is_map() {
            let mut present: HashSet<_> = map.entries().map(|(name, ..)| name).collect();
            let missing = pairs.into_iter().filter(|(name, _)| present.insert(name));
            let mut inner = EditableMap::new(&map);
            inner.keys.extend(
                missing.map(|(name, it)| (location.with_text(name), location.with_text(&it))),
            );
            self.set(parent, inner.to_node());
        }
    }

    pub fn to_node(&self) -> ConfigNode {
        self.location.with_entries(self.keys.iter().cloned())
    }
}
