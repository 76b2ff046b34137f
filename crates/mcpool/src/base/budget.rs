//! A shared cap on the memory that messages in transit hold.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Buf;
use mcpool_wire::Frame;

/// The bytes of each message that are not counted. Small messages are bounded by the number of
/// calls, and so touch no shared counter.
const FREE_BYTES: usize = 64 * 1024;

/// The bytes that large messages in transit may still take.
#[derive(Debug)]
pub struct Budget(AtomicUsize);

impl Budget {
    /// A budget of `bytes`.
    pub fn new(bytes: usize) -> Arc<Self> {
        Arc::new(Self(AtomicUsize::new(bytes)))
    }

    /// An empty reservation, for one message.
    pub fn reserve(&self) -> BorrowedReservation<'_> {
        Reservation { budget: self, held: 0 }
    }

    /// Counts a frame against the budget until its last byte has been written.
    pub fn hold(self: &Arc<Self>, frame: Frame) -> Option<Frame> {
        if frame.remaining() <= FREE_BYTES {
            return Some(frame);
        }
        let mut reservation = Reservation { budget: self.clone(), held: 0 };
        reservation.resize(frame.remaining()).then(|| frame.with_guard(reservation))
    }
}

/// The reservation of a message that is being read.
pub type BorrowedReservation<'a> = Reservation<&'a Budget>;

/// One message's part of a [`Budget`], which is given back on drop.
pub struct Reservation<B: Deref<Target = Budget>> {
    budget: B,
    held: usize,
}

impl<B: Deref<Target = Budget>> Reservation<B> {
    /// Grows or shrinks the reservation to fit `bytes`, and says whether the budget allowed that.
    pub fn resize(&mut self, bytes: usize) -> bool {
        let (wanted, held) = (bytes.saturating_sub(FREE_BYTES), self.held);
        let exchange = |left: usize| (left + held).checked_sub(wanted);
        let granted = wanted == held
            || self.budget.0.fetch_update(Ordering::Relaxed, Ordering::Relaxed, exchange).is_ok();
        if granted {
            self.held = wanted;
        }
        granted
    }
}

impl<B: Deref<Target = Budget>> Drop for Reservation<B> {
    fn drop(&mut self) {
        self.resize(0);
    }
}
