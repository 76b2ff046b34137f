//! A catalog without what policy hides. Names stay as they are in the whole one.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::{Catalog, Entry, Section};
use crate::upstream::ListKind;

/// Callers fall into few classes; past this many, the oldest copy is built again when wanted.
const KEPT_COPIES: usize = 16;

#[derive(Default)]
pub(super) struct Narrowed {
    /// `None` inside means that nothing is hidden.
    common: OnceLock<Option<Arc<Catalog>>>,
    /// By which entries they show.
    copies: Mutex<VecDeque<(Vec<bool>, Arc<Catalog>)>>,
}

impl Catalog {
    /// What `narrow` makes of this catalog, which must be the same for all who share it. It is
    /// worked out once.
    pub fn for_everyone(self: Arc<Self>, narrow: impl FnOnce(Arc<Self>) -> Arc<Self>) -> Arc<Self> {
        let narrowed = || Some(narrow(self.clone())).filter(|it| !Arc::ptr_eq(it, &self));
        self.narrowed.common.get_or_init(narrowed).clone().unwrap_or(self)
    }

    /// Only the entries that `shows` admits. Callers who are shown the same share a copy.
    pub fn only(self: Arc<Self>, shows: impl Fn(ListKind, &Entry) -> bool) -> Arc<Self> {
        let all = ListKind::ALL
            .iter()
            .flat_map(|&kind| self.entries(kind).iter().map(move |it| (kind, it)));
        let mask: Vec<bool> = all.map(|(kind, entry)| shows(kind, entry)).collect();
        if !mask.contains(&false) {
            return self;
        }
        let mut copies = self.narrowed.copies.lock();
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
        let sections = ListKind::ALL.map(|kind| {
            let mut section = Section::default();
            for entry in self.entries(kind).iter().filter(|_| mask.next() == Some(&true)) {
                section.add(&entry.name, entry.source, &entry.item);
            }
            section
        });
        Self {
            sources: self.sources.clone(),
            slugs: self.slugs.clone(),
            resource_sources: self.resource_sources.clone(),
            sections,
            offer: self.offer.blank(),
            narrowed: Narrowed::default(),
        }
    }

    /// Whether an entry's server is trusted.
    pub fn trusts(&self, entry: &Entry) -> bool {
        self.sources[entry.source].config.trust == crate::config::Trust::Full
    }

    /// Whether every server has listed, and takes no other names.
    pub fn is_complete(&self) -> bool {
        self.sources.iter().all(|it| it.listing.is_some() && !it.config.forward_unlisted)
    }
}
