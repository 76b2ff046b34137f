//! More processes of one server, up to `max_processes`, for calls that find the primary full.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::runtime::Handle;

use crate::upstream::instance::Instance;

/// An upstream's instances other than the primary.
#[derive(Default)]
pub(in crate::upstream) struct Replicas(Mutex<Vec<Arc<Instance>>>);

impl Replicas {
    pub fn all(&self) -> Vec<Arc<Instance>> {
        self.0.lock().clone()
    }

    /// Returns all replicas, after starting a new one if all are busy and another is allowed.
    pub(super) fn for_overflow(&self, primary: &Instance) -> Vec<Arc<Instance>> {
        let mut replicas = self.0.lock();
        let has_room = replicas.len() + 1 < primary.server.config.max_processes as usize
            && !primary.lifecycle.is_stopped();
        if has_room && replicas.iter().all(|replica| replica.lifecycle.calls_in_flight() > 0) {
            let replica = primary.replica();
            replica.start(&Handle::current());
            replicas.push(replica);
        }
        replicas.clone()
    }
}
