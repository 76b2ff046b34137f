//! A map that can be edited.

use std::collections::HashSet;

use crate::config::document::ConfigNode;

/// An entry while its keys change. Values keep their places in the file.
pub(super) struct Entry {
    place: ConfigNode,
    keys: Vec<(ConfigNode, ConfigNode)>,
}

impl Entry {
    pub fn new(map: &ConfigNode) -> Entry {
        let keys = map.entries().map(|(_, key, node)| (key.clone(), node.clone())).collect();
        Entry { place: map.clone(), keys }
    }

    pub fn get(&self, name: &str) -> Option<&ConfigNode> {
        let found = self.keys.iter().rfind(|(key, _)| key.text() == Some(name));
        found.map(|(_, node)| node).filter(|node| !node.is_null())
    }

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

    /// Replaces the value that counts. A repeated key stays repeated, for the check to report.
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

    /// Sets `name` inside the map `table`, unless it is set there.
    pub fn set_default_in(&mut self, table: &str, name: &str, node: ConfigNode) {
        let map = self.get(table).cloned().unwrap_or_else(|| node.with_entries([]));
        if map.is_map() {
            let mut inner = Entry::new(&map);
            inner.set_default(name, node);
            self.set(table, inner.to_node());
        }
    }

    /// Adds to the map `table` the pairs whose keys it lacks.
    pub fn add_missing(&mut self, table: &str, pairs: Vec<(&str, String)>, place: &ConfigNode) {
        let map = self.get(table).cloned().unwrap_or_else(|| place.with_entries([]));
        if map.is_map() {
            let mut present: HashSet<_> = map.entries().map(|(name, ..)| name).collect();
            let missing = pairs.into_iter().filter(|(name, _)| present.insert(name));
            let mut inner = Entry::new(&map);
            inner
                .keys
                .extend(missing.map(|(name, it)| (place.with_text(name), place.with_text(&it))));
            self.set(table, inner.to_node());
        }
    }

    pub fn to_node(&self) -> ConfigNode {
        self.place.with_entries(self.keys.iter().cloned())
    }
}
