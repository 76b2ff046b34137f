//! The queue that enforces `max_concurrent_calls`.

use tokio::sync::{Semaphore, SemaphorePermit};

/// An instance's slots for calls, granted in order of arrival. An ordinary call takes one slot,
/// and an exclusive call takes all.
pub(crate) struct CallQueue {
    slots: Semaphore,
    capacity: u32,
}

impl CallQueue {
    pub fn new(capacity: u32) -> Self {
        Self { slots: Semaphore::new(capacity as usize), capacity }
    }

    /// Takes a call's slots if they are free now.
    pub fn try_acquire(&self, is_exclusive: bool) -> Option<SemaphorePermit<'_>> {
        self.slots.try_acquire_many(self.slots_for(is_exclusive)).ok()
    }

    /// Waits for a call's slots.
    pub async fn acquire(&self, is_exclusive: bool) -> Option<SemaphorePermit<'_>> {
        self.slots.acquire_many(self.slots_for(is_exclusive)).await.ok()
    }

    /// Gives back the slots of a call whose `SemaphorePermit` was forgotten.
    pub fn release(&self, is_exclusive: bool) {
        self.slots.add_permits(self.slots_for(is_exclusive) as usize);
    }

    fn slots_for(&self, is_exclusive: bool) -> u32 {
        if is_exclusive { self.capacity } else { 1 }
    }
}
