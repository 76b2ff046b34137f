//! The limit on how often one server's lists are fetched again.

use std::time::Duration;

use tokio::time::Instant;

/// After a burst of fetches, a server gets one fetch in each such interval.
pub(crate) const REFRESH_INTERVAL: Duration = Duration::from_secs(1);
const BURST: u32 = 5;
/// The shortest delay, which lets a burst of change notifications become one fetch.
const COALESCE: Duration = Duration::from_millis(20);

/// A leaky bucket of fetches.
pub(crate) struct RefreshRate {
    /// When the bucket will be empty. Each fetch moves this one interval further ahead.
    empty_at: Instant,
}

impl RefreshRate {
    pub fn new(now: Instant) -> Self {
        Self { empty_at: now }
    }

    /// Counts a fetch, and returns how long it must be delayed.
    pub fn reserve(&mut self, now: Instant) -> Duration {
        self.empty_at = self.empty_at.max(now) + REFRESH_INTERVAL;
        (self.empty_at - now).saturating_sub(REFRESH_INTERVAL * BURST).max(COALESCE)
    }

    /// Whether the server is well within its burst.
    pub fn has_headroom(&self, now: Instant) -> bool {
        self.empty_at < now + REFRESH_INTERVAL * (BURST - 2)
    }
}
