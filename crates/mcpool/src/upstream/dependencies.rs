//! What a pool gives to each of its upstreams.

use std::sync::Arc;

use super::lists::{CatalogCache, SharedCache};
use crate::screening::{OsvChecker, Pins};
use crate::shared_io::SharedIo;

/// The lower layers that an upstream calls. All upstreams of one pool share them.
pub(crate) struct UpstreamDependencies {
    pub io: Arc<SharedIo>,
    pub(super) cache: Arc<SharedCache>,
    pub osv: OsvChecker,
    pub pins: Pins,
}

impl UpstreamDependencies {
    pub fn new(io: Arc<SharedIo>, cache: Arc<dyn CatalogCache>, pins: Pins) -> Self {
        Self { io, cache: Arc::new(SharedCache::new(cache)), osv: OsvChecker::new(), pins }
    }
}
