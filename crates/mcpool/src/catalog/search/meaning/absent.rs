//! Stands in for search by meaning in a build without it, where no config can have `search`.

use std::sync::Arc;

use super::SearchHost;
use crate::catalog::Catalog;
use crate::config::SearchSettings;

pub(crate) struct Meanings;

impl Meanings {
    pub fn new(_: SearchHost) -> Self {
        Self
    }

    pub fn get(&self, _: &SearchSettings) -> Option<Arc<Meaning>> {
        None
    }
}

#[derive(Default)]
pub(crate) struct CatalogVectors {}

pub(crate) enum Meaning {}

impl Meaning {
    pub fn prepare(&self, catalog: &Arc<Catalog>) {
        let CatalogVectors {} = catalog.tool_cache.vectors;
    }

    pub async fn wait(&self, _: &Arc<Catalog>) -> Result<(), String> {
        match *self {}
    }

    pub async fn understand(&self, _: &Arc<Catalog>, _: &str, _: &str) -> Option<EmbeddedQuery> {
        match *self {}
    }
}

pub(crate) enum EmbeddedQuery {}

impl EmbeddedQuery {
    pub fn scores(&self, _: &[f32], _: impl Fn(usize) -> bool) -> Vec<f32> {
        match *self {}
    }
}
