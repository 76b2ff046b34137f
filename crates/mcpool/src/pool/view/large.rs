//! Building a large catalog on a blocking thread, so that calls go on meanwhile.

use std::sync::Arc;

use super::View;
use crate::base::workers::Job;
use crate::catalog::{CatalogServer, is_large};

impl View {
    /// Whether a catalog of the servers at these positions is too large to build in place.
    pub(super) fn is_large(&self, positions: impl IntoIterator<Item = usize>) -> bool {
        let sources: Vec<CatalogServer> =
            positions.into_iter().map(|at| self.servers[at].source()).collect();
        is_large(&sources)
    }

    /// Whether the whole catalog is too large to build or to filter in place.
    pub fn has_large_catalog(&self) -> bool {
        self.current_catalog()
            .map_or_else(|| self.is_large(0..self.servers.len()), |it| it.is_large())
    }

    /// Returns once [`catalog`](Self::catalog) has little or nothing to do.
    pub async fn prepare_catalog(self: &Arc<Self>) {
        // A list may change during a build. The tries are bounded, as a server may never rest.
        for _ in 0..3 {
            if self.current_catalog().is_some() || !self.is_large(0..self.servers.len()) {
                return;
            }
            let turn = Box::pin(self.background_build.clone().lock_owned()).await;
            let view = self.clone();
            let is_due = self.current_catalog().is_none();
            Job::Catalog.run_if(is_due, move || drop((view.catalog(), turn))).await;
        }
    }

    /// Returns once [`find`](Self::find) has little to do for `name`. It waits for the catalog only
    /// if a server that could have the name has large lists.
    pub async fn prepare_lookup(self: &Arc<Self>, name: &str) {
        if self.current_catalog().is_none() && self.is_large(self.candidates_for(name)) {
            Box::pin(self.prepare_catalog()).await;
        }
    }

    /// Starts to build the catalog, unless that is under way.
    pub(super) fn build_in_background(&self) {
        let turn = self.background_build.clone().try_lock_owned().ok();
        if let Some((view, turn)) = self.this.upgrade().zip(turn) {
            self.runtime.spawn(Job::Catalog.run(move || drop((view.catalog(), turn))));
        }
    }
}
