//! Deriving a catalog's costly parts on a blocking thread. Tasks wait for such a part without
//! blocking their own thread, and only if they need it.

use std::sync::Arc;

use bytes::Bytes;
use mcpool_wire::Era;

use super::{Catalog, CatalogServer};
use crate::base::workers::Job;
use crate::upstream::ListKind;

/// The most [weight](crate::upstream::Listing::weight) that is gone through in place: some 2,000
/// tools, which take a few milliseconds.
const INLINE_WEIGHT: usize = 2 << 20;

/// Whether these servers' lists are too large to go through on a thread that relays.
pub(crate) fn is_large(sources: &[CatalogServer]) -> bool {
    let listings = sources.iter().filter_map(|source| source.listing.as_ref());
    listings.map(|listing| listing.weight()).sum::<usize>() > INLINE_WEIGHT
}

impl Catalog {
    pub(crate) fn is_large(&self) -> bool {
        is_large(&self.sources)
    }

    /// Runs `build`, which fills a part of this catalog. One catalog has one such job at a time.
    async fn derive(self: &Arc<Self>, build: impl FnOnce(&Self) + Send + 'static) {
        let (this, turn) = (self.clone(), self.tool_cache.turn.clone().lock_owned().await);
        Job::Catalog
            .run(move || {
                build(&this);
                drop(turn);
            })
            .await;
    }

    /// One list as a client of this era gets it, as a JSON array. It is built once.
    pub async fn listed(self: &Arc<Self>, kind: ListKind, era: Era) -> &Bytes {
        let exposure = &self.tool_cache.exposure;
        let is_rewritten = kind == ListKind::Tools && exposure.alters();
        let arrays = match is_rewritten {
            true => &self.tool_cache.rewritten.arrays,
            false => &self.lists[kind as usize].arrays,
        };
        if let Some(array) = arrays[era as usize].get() {
            return array;
        }
        // Each link to a page of an MCP App is matched against the templates.
        let matches_links =
            self.can_uris_collide() && !self.entries(ListKind::Templates).is_empty();
        let is_costly = is_rewritten || (kind == ListKind::Tools && matches_links);
        if is_costly || self.is_large() {
            Box::pin(self.derive(move |this| _ = this.list_text(kind, era))).await;
        }
        self.list_text(kind, era)
    }

    fn list_text(&self, kind: ListKind, era: Era) -> &Bytes {
        if kind == ListKind::Tools { self.listed_tools(era) } else { self.array(kind, era) }
    }

    /// Builds the index of words, without holding up other tasks.
    pub(super) async fn prepare_index(self: &Arc<Self>) {
        if !self.is_indexed() {
            self.derive(|this| _ = this.index()).await;
        }
    }
}
