//! What a pool gives to each of its upstreams.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use super::CatalogCache;
use crate::screening::{OsvChecker, Pins};
use crate::shared_io::SharedIo;

/// The lower layers that an upstream calls. All upstreams of one pool share them.
pub(crate) struct UpstreamDependencies {
    pub io: Arc<SharedIo>,
    pub cache: Arc<dyn CatalogCache>,
    /// How many requests the cache has answered, which tells a long queue from a stuck cache.
    pub cache_answers: AtomicU64,
    pub osv: OsvChecker,
    pub pins: Pins,
}

impl UpstreamDependencies {
    pub fn new(io: Arc<SharedIo>, cache: Arc<dyn CatalogCache>, pins: Pins) -> Self {
        Self { io, cache, cache_answers: AtomicU64::new(0), osv: OsvChecker::new(), pins }
    }
}
