//! Copies of a catalog without what policy hides. Names stay as they are in the whole catalog.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::{Catalog, CatalogEntry, CatalogList, CatalogServer};
use crate::config::{ServerConfig, Trust};
use crate::upstream::ListKind;

/// How many filtered copies a catalog keeps. Callers fall into few classes; a dropped copy is built
/// again when it is needed.
const KEPT_COPIES: usize = 16;

/// The filtered copies of one catalog.
#[derive(Default)]
pub(super) struct FilteredCopies {
    /// The copy for rules that treat all callers alike. `None` inside means that nothing is hidden.
    common: OnceLock<Option<Arc<Catalog>>>,
    /// The copies for rules that depend on the caller, each with the mask of the entries, and then
    /// the servers, that it shows.
    copies: Mutex<VecDeque<(Vec<bool>, Arc<Catalog>)>>,
}

impl Catalog {
    /// The result of `filter` on this catalog, worked out once. `filter` must give the same for
    /// every caller.
    pub fn filtered_for_all(
        self: Arc<Self>,
        filter: impl FnOnce(Arc<Self>) -> Arc<Self>,
    ) -> Arc<Self> {
        let filtered = || Some(filter(self.clone())).filter(|it| !Arc::ptr_eq(it, &self));
        self.filtered.common.get_or_init(filtered).clone().unwrap_or(self)
    }

    /// A catalog of the entries that `shows` accepts. Callers who are shown the same entries share
    /// a copy.
    ///
    /// A server is hidden altogether if all its entries are. For a server without entries,
    /// `shows_empty` decides, given the server's name and whether it is trusted.
    pub fn filtered(
        self: Arc<Self>,
        shows: impl Fn(ListKind, &CatalogEntry) -> bool,
        shows_empty: impl Fn(&str, bool) -> bool,
    ) -> Arc<Self> {
        let (mut mask, mut has_shown_entry) = (Vec::new(), vec![None; self.sources.len()]);
        for kind in ListKind::ALL {
            for entry in self.entries(kind) {
                let is_shown = shows(kind, entry);
                mask.push(is_shown);
                *has_shown_entry[entry.source].get_or_insert(false) |= is_shown;
            }
        }
        mask.extend(self.sources.iter().zip(has_shown_entry).map(|(source, is_shown)| {
            let config = &source.config;
            is_shown.unwrap_or_else(|| shows_empty(&config.name, config.trust == Trust::Full))
        }));
        if !mask.contains(&false) {
            return self;
        }
        let mut copies = self.filtered.copies.lock();
        if let Some((_, copy)) = copies.iter().find(|(known, _)| *known == mask) {
            return copy.clone();
        }
        let copy = Arc::new(self.masked(&mask));
        copies.truncate(KEPT_COPIES - 1);
        copies.push_front((mask, copy.clone()));
        copy
    }

    fn masked(&self, mask: &[bool]) -> Self {
        let mut mask = mask.iter();
        let lists = ListKind::ALL.map(|kind| {
            let mut list = CatalogList::default();
            for entry in self.entries(kind).iter().filter(|_| mask.next() == Some(&true)) {
                list.add(&entry.name, entry.source, &entry.item);
            }
            list
        });
        Self {
            hidden_sources: (0..self.sources.len())
                .filter(|_| mask.next() != Some(&true))
                .collect(),
            sources: self.sources.clone(),
            slugs: self.slugs.clone(),
            resource_sources: self.resource_sources.clone(),
            page_owners: self.page_owners.clone(),
            is_verbatim: self.is_verbatim,
            lists,
            tool_cache: self.tool_cache.emptied(),
            filtered: FilteredCopies::default(),
        }
    }

    /// The positions of the servers that policy hides altogether, in order.
    pub(crate) fn hidden_sources(&self) -> &[usize] {
        &self.hidden_sources
    }

    /// The servers that the caller may know of. Whatever describes a server must come from these.
    pub(super) fn shown_sources(&self) -> impl Iterator<Item = &CatalogServer> {
        let is_shown = |(at, _): &(usize, _)| self.hidden_sources.binary_search(at).is_err();
        self.sources.iter().enumerate().filter(is_shown).map(|(_, source)| source)
    }

    /// The configs of the servers that the caller may know of.
    pub(crate) fn shown_servers(&self) -> impl Iterator<Item = &ServerConfig> {
        self.shown_sources().map(|source| &*source.config)
    }

    /// Whether an entry's server is trusted.
    pub fn trusts(&self, entry: &CatalogEntry) -> bool {
        self.sources[entry.source].config.trust == Trust::Full
    }

    /// Each server's name, and whether the catalog has every name that can be called there: the
    /// server has listed, and forwards no unlisted names.
    pub fn server_completeness(&self) -> impl Iterator<Item = (&str, bool)> {
        let sources = self.sources.iter();
        sources.map(|it| (&*it.config.name, it.listing.is_some() && !it.config.forward_unlisted))
    }
}
