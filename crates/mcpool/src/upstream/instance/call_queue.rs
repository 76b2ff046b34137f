//! The queue that enforces `max_concurrent_calls`.

use std::sync::atomic::{AtomicU64, Ordering};

use tokio::sync::{Semaphore, SemaphorePermit};

/// An instance's slots for calls, granted in order of arrival. An ordinary call takes one slot,
/// and an exclusive call takes all.
pub(crate) struct CallQueue {
    slots: Semaphore,
    capacity: u32,
    /// The number of resets in the upper half, and the slots that calls hold in the lower. They
    /// share one word so that a call needs no lock.
    held: AtomicU64,
}

/// The slots that one call holds.
pub(crate) struct HeldSlots {
    resets: u64,
    count: usize,
}

impl CallQueue {
    pub fn new(capacity: u32) -> Self {
        Self { slots: Semaphore::new(capacity as usize), capacity, held: AtomicU64::new(0) }
    }

    /// Takes a call's slots if they are free now.
    pub fn try_acquire(&self, is_exclusive: bool) -> Option<SemaphorePermit<'_>> {
        self.slots.try_acquire_many(self.slots_for(is_exclusive)).ok()
    }

    /// Waits for a call's slots.
    pub async fn acquire(&self, is_exclusive: bool) -> Option<SemaphorePermit<'_>> {
        self.slots.acquire_many(self.slots_for(is_exclusive)).await.ok()
    }

    /// Keeps a permit's slots until [`release`](Self::release) or [`reset`](Self::reset).
    pub fn hold(&self, permit: SemaphorePermit<'_>) -> HeldSlots {
        let count = permit.num_permits();
        permit.forget();
        HeldSlots { resets: self.held.fetch_add(count as u64, Ordering::AcqRel) >> 32, count }
    }

    /// Gives back a call's slots, unless a reset has done so.
    pub fn release(&self, slots: HeldSlots) {
        let less = |held: u64| (held >> 32 == slots.resets).then(|| held - slots.count as u64);
        if self.held.fetch_update(Ordering::AcqRel, Ordering::Acquire, less).is_ok() {
            self.slots.add_permits(slots.count);
        }
    }

    /// Frees the slots of all calls in flight, which finish on a connection that was replaced.
    pub fn reset(&self) {
        let next = |held: u64| Some(((held >> 32) + 1) << 32);
        if let Ok(held) = self.held.fetch_update(Ordering::AcqRel, Ordering::Acquire, next) {
            self.slots.add_permits(held as u32 as usize);
        }
    }

    fn slots_for(&self, is_exclusive: bool) -> u32 {
        if is_exclusive { self.capacity } else { 1 }
    }
}
