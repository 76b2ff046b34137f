//! The limit on the notifications of one server that are logged, or passed on to many clients.

use std::time::Duration;

use tokio::time::Instant;

/// After a burst, a server gets one notification in each such interval: 500 a second.
const INTERVAL: Duration = Duration::from_millis(2);
/// How far the bucket may fill: a burst of 5,000 notifications, which a chatty start stays within.
const BURST: Duration = Duration::from_secs(10);
/// A notification counts once more for each such part of its size.
const UNIT_BYTES: usize = 1024;
/// The largest notification that is admitted. It may be copied for each of thousands of clients.
const MAX_BYTES: usize = 256 * 1024;

/// A leaky bucket of notifications.
#[derive(Default)]
pub(crate) struct NotificationRate {
    /// When the bucket will be empty.
    empty_at: Option<Instant>,
    dropped: u64,
}

impl NotificationRate {
    /// Counts a notification of this size. The error is the number dropped so far, with this one.
    pub fn admit(&mut self, bytes: usize, now: Instant) -> Result<(), u64> {
        let units = u32::try_from(1 + bytes / UNIT_BYTES).unwrap_or(u32::MAX);
        let empty_at = self.empty_at.map_or(now, |at| at.max(now)) + INTERVAL * units;
        if bytes > MAX_BYTES || empty_at > now + BURST {
            self.dropped += 1;
            return Err(self.dropped);
        }
        self.empty_at = Some(empty_at);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_gets_its_burst_and_then_a_steady_rate() {
        let (mut rate, start) = (NotificationRate::default(), Instant::now());
        let mut admitted = |bytes, seconds| {
            let now = start + Duration::from_secs(seconds);
            (0..100_000).filter(|_| rate.admit(bytes, now).is_ok()).count()
        };
        assert_eq!([admitted(100, 0), admitted(100, 1)], [5000, 500]);
        assert_eq!([admitted(MAX_BYTES + 1, 60), admitted(MAX_BYTES, 60)], [0, 19]);
    }
}
