//! Makes a loop that reads a peer's messages take turns with other tasks.
//!
//! Tokio's own budget counts operations, whatever they cost, and lets a flood run for tens of
//! milliseconds between turns.

use std::time::{Duration, Instant};

/// The work after which a reader yields, in bytes.
const TURN_BYTES: usize = 256 * 1024;
/// What a message costs besides its bytes. A turn then has at most 128 messages, which a call's
/// mailbox can hold.
const MESSAGE_BYTES: usize = 2048;
/// The time after which a reader of notifications or junk yields. A bystander's call waits for
/// about ten turns.
const TURN_TIME: Duration = Duration::from_micros(250);

/// The work that one reader has done since it last yielded.
#[derive(Default)]
pub struct Pacer {
    bytes: usize,
    /// When the turn's first notification was handled.
    since: Option<Instant>,
}

impl Pacer {
    /// Counts bytes that were read, and yields if the turn is over.
    pub async fn after_read(&mut self, bytes: usize) {
        self.bytes += bytes;
        if self.bytes >= TURN_BYTES {
            *self = Self::default();
            tokio::task::yield_now().await;
        }
    }

    /// Counts a message that was handled, and yields if the turn is over. `is_routine` marks a
    /// call or its reply, whose cost is small and known. Any other message may fan out to many
    /// clients, so its time counts too.
    pub async fn after_message(&mut self, is_routine: bool) {
        let is_late =
            !is_routine && self.since.get_or_insert_with(Instant::now).elapsed() >= TURN_TIME;
        self.after_read(if is_late { TURN_BYTES } else { MESSAGE_BYTES }).await;
    }
}
