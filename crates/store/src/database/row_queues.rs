//! In-process queues in front of the database's row locks.

use std::hash::{BuildHasher, Hash, RandomState};
use std::time::Duration;

use mcpool::internal::time::timeout;
use tokio::sync::{Mutex, MutexGuard};

use crate::error::{Result, StoreError};

const QUEUES: usize = 32;
/// Long enough for a few thousand changes to one row.
const WAIT_LIMIT: Duration = Duration::from_secs(10);

/// Mutexes that rows share by the hash of their key. Tasks that want the same row wait here, where
/// they tie up no connection.
#[derive(Default)]
pub(super) struct RowQueues {
    hasher: RandomState,
    queues: [Mutex<()>; QUEUES],
}

impl RowQueues {
    pub async fn acquire(&self, key: impl Hash) -> Result<MutexGuard<'_, ()>> {
        let queue = &self.queues[self.hasher.hash_one(key) as usize % QUEUES];
        timeout(WAIT_LIMIT, queue.lock()).await.map_err(|_| StoreError::Silent)
    }
}
