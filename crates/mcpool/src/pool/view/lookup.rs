//! Finding one name without building the whole catalog. While many servers start, each new list
//! outdates the catalog, and building it again for each call would take quadratic time.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use foldhash::HashMap;

use super::{ServerHandle, View};
use crate::catalog::{Catalog, Naming};
use crate::upstream::{ListKind, ListedItem};

/// The number of items assumed for each server, to estimate the cost of a catalog not yet built.
const USUAL_ITEMS: usize = 64;

/// The positions of a view's servers, by name and by how their exposed names begin.
pub(super) struct ServerIndex {
    by_name: HashMap<Box<str>, usize>,
    by_stem: HashMap<String, Vec<usize>>,
    stem_lengths: Vec<usize>,
}

impl ServerIndex {
    fn new(servers: &[Arc<ServerHandle>], naming: &Naming) -> Self {
        let (mut by_name, mut by_stem) = (HashMap::default(), HashMap::<_, Vec<_>>::default());
        for (at, handle) in servers.iter().enumerate() {
            by_name.entry(handle.config.name.as_str().into()).or_insert(at);
            by_stem.entry(naming.stem(handle.config.name_prefix())).or_default().push(at);
        }
        let mut stem_lengths: Vec<_> = by_stem.keys().map(String::len).collect();
        stem_lengths.sort_unstable();
        stem_lengths.dedup();
        Self { by_name, by_stem, stem_lengths }
    }
}

impl View {
    fn index(&self) -> &ServerIndex {
        self.index
            .get_or_init(|| Box::new(ServerIndex::new(&self.servers, &self.presentation.naming)))
    }

    /// The position of the server with this name.
    pub fn position_of(&self, server: &str) -> Option<usize> {
        match self.servers.first() {
            Some(first) if first.config.name == server => Some(0),
            _ => self.index().by_name.get(server).copied(),
        }
    }

    /// The positions of the servers that could expose `name`, in order. Every server whose names
    /// could collide with it is among them.
    pub fn candidates_for(&self, name: &str) -> Vec<usize> {
        if let [only] = &self.servers[..] {
            let fits = self.presentation.naming.could_name(only.config.name_prefix(), name);
            return Vec::from_iter(fits.then_some(0));
        }
        let index = self.index();
        let stems = index.stem_lengths.iter().filter_map(|length| name.get(..*length));
        let mut positions: Vec<_> =
            stems.filter_map(|stem| index.by_stem.get(stem)).flatten().copied().collect();
        positions.sort_unstable();
        positions
    }

    /// The server's position and the item behind the exposed name of a tool or prompt.
    pub fn find(&self, kind: ListKind, name: &str) -> Option<(usize, Arc<ListedItem>)> {
        let within = |catalog: &Catalog| {
            catalog.find(kind, name).map(|entry| (entry.source, entry.item.clone()))
        };
        if let Some(catalog) = self.current_catalog() {
            return within(&catalog);
        }
        // Build the whole catalog once the partial ones have cost as much as it would.
        let whole = self.last_catalog().map_or(0, |last| last.entries(kind).len());
        let is_due = self.partial_lookup_cost.load(Ordering::Relaxed)
            > whole.max(self.servers.len() * USUAL_ITEMS);
        let positions = self.candidates_for(name);
        let is_whole = positions.len() == self.servers.len();
        if is_due && !is_whole && self.is_large(0..self.servers.len()) {
            self.build_in_background();
        } else if is_due || is_whole {
            return within(&self.catalog());
        }
        let sources = positions.iter().map(|at| self.servers[*at].source()).collect();
        let part =
            Catalog::new(sources, &self.presentation.naming, self.presentation.exposure.clone());
        let cost: usize = ListKind::ALL.iter().map(|kind| part.entries(*kind).len()).sum();
        self.partial_lookup_cost.fetch_add(cost + 1, Ordering::Relaxed);
        within(&part).map(|(source, item)| (positions[source], item))
    }
}
