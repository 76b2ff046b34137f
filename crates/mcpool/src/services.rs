//! What all upstreams of one pool share.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use mcpool_wire::Bounds;
use tokio_util::task::TaskTracker;

use crate::budget::Budget;
use crate::cache::CatalogCache;
use crate::config::Limits;
use crate::credentials::{TokenStore, Vault};
use crate::guard::{MemoryPins, Osv, Pins};
use crate::process::Spawner;
use crate::transport::Network;

pub(crate) struct Services {
    pub spawner: Spawner,
    pub cache: Arc<dyn CatalogCache>,
    /// How many requests the cache has answered, which tells a long queue from a stuck one.
    pub cache_answers: AtomicU64,
    pub osv: Osv,
    pub pins: Pins,
    pub vault: Vault,
    pub network: Arc<Network>,
    pub budget: Arc<Budget>,
    pub limits: Limits,
    /// Short tasks that shutdown waits for, such as ending an HTTP session.
    pub errands: TaskTracker,
}

impl Services {
    pub fn new(
        limits: Limits,
        cache: Arc<dyn CatalogCache>,
        tokens: Arc<dyn TokenStore>,
        log_dir: Option<PathBuf>,
    ) -> Self {
        Self {
            spawner: Spawner::new(log_dir),
            cache,
            cache_answers: AtomicU64::new(0),
            osv: Osv::new(),
            pins: Pins(Arc::new(MemoryPins::default())),
            vault: Vault::new(tokens),
            network: Arc::default(),
            budget: Budget::new(limits.buffered_bytes),
            limits,
            errands: TaskTracker::new(),
        }
    }

    pub fn bounds(&self) -> Bounds {
        Bounds { bytes: self.limits.message_bytes, depth: self.limits.json_depth }
    }
}
