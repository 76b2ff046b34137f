//! The means of input and output that all servers of one pool share.

use std::sync::Arc;

use mcpool_wire::Bounds;
use tokio_util::task::TaskTracker;

use crate::base::budget::Budget;
use crate::config::Limits;
use crate::net::Network;
use crate::process::Spawner;

/// What transports and credentials need in order to start processes and open connections.
pub(crate) struct SharedIo {
    pub spawner: Spawner,
    pub network: Arc<Network>,
    /// Caps the bytes that replies in transit hold, over all servers.
    pub budget: Arc<Budget>,
    pub limits: Limits,
    /// The background tasks that shutdown waits for, such as drivers and the end of HTTP sessions.
    pub tasks: TaskTracker,
}

impl SharedIo {
    pub fn new(limits: Limits, spawner: Spawner) -> Self {
        Self {
            spawner,
            network: Arc::default(),
            budget: Budget::new(limits.buffered_bytes),
            limits,
            tasks: TaskTracker::new(),
        }
    }

    /// The largest and deepest message that may be read.
    pub fn bounds(&self) -> Bounds {
        Bounds { bytes: self.limits.message_bytes, depth: self.limits.json_depth }
    }
}
