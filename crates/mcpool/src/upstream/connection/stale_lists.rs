//! Which lists must be fetched again on one connection.

use std::sync::atomic::{AtomicU8, Ordering};

use tokio::sync::Notify;

/// A set of lists, with one [bit](crate::upstream::ListKind::bit) for each.
#[derive(Default)]
pub(crate) struct StaleLists {
    bits: AtomicU8,
    added: Notify,
}

impl StaleLists {
    /// Adds a list. Returns whether it was new to the set, in which case the refresher is woken.
    pub fn insert(&self, bit: u8) -> bool {
        let is_new = self.bits.fetch_or(bit, Ordering::Relaxed) & bit == 0;
        if is_new {
            self.added.notify_one();
        }
        is_new
    }

    /// Puts back the lists whose fetch failed, and wakes the refresher.
    pub fn restore(&self, bits: u8) {
        self.bits.fetch_or(bits, Ordering::Relaxed);
        self.added.notify_one();
    }

    /// Empties the set, and returns what it held.
    pub fn take(&self) -> u8 {
        self.bits.swap(0, Ordering::Relaxed)
    }

    pub fn is_empty(&self) -> bool {
        self.bits.load(Ordering::Relaxed) == 0
    }

    /// Resolves when a list is added, or at once if one was added since the last wait.
    pub async fn added(&self) {
        self.added.notified().await;
    }
}
