//! Timeouts for a wait on another process, which allow for a pause of this one.
//!
//! After this process was stopped, suspended or starved, its timers are overdue while the answers
//! that came in time still lie unread in pipes and sockets. A plain timer would win that race. A
//! [`Deadline`] notices that it woke late, and leaves time to read the answers first.

#[cfg(test)]
mod tests;

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use pin_project_lite::pin_project;
use tokio::task::unconstrained;
use tokio::time::{Instant, Sleep, sleep_until};

/// How late a timer may be without a pause. Timers have a resolution of 1 ms, or 16 on Windows.
const TOLERANCE: Duration = Duration::from_millis(20);
/// The least time that is left after a pause. A deadline also wakes this long before its end, so
/// that it notices a pause which ends just before then.
const MIN_GRACE: Duration = Duration::from_millis(250);
/// The most time that is left after a pause: enough to read the largest message.
const MAX_GRACE: Duration = Duration::from_secs(5);
/// How many pauses one deadline allows for, so that it passes even on a machine that always lags.
const MAX_PAUSES: u8 = 3;
/// The limit that stands in for one too large for the clock.
const FOREVER: Duration = Duration::from_secs(30 * 365 * 24 * 3600);

pin_project! {
    /// A future that resolves at its end, or a little later if this process was paused until then.
    pub struct Deadline {
        #[pin]
        sleep: Sleep,
        end: Instant,
        // The time that was allowed. A pause adds no more than that.
        limit: Duration,
        pauses: u8,
        has_passed: bool,
    }
}

impl Deadline {
    /// A deadline that ends after `limit`.
    pub fn after(limit: Duration) -> Self {
        let now = Instant::now();
        Self::between(now, now + limit.min(FOREVER))
    }

    /// A deadline that ends at `end`, for a caller that has just read the clock.
    pub(crate) fn between(now: Instant, end: Instant) -> Self {
        let limit = end.saturating_duration_since(now);
        let sleep = sleep_until(first_wake(now, end));
        Self { sleep, end, limit, pauses: 0, has_passed: false }
    }

    /// The end that was set, without what pauses have added.
    pub(crate) fn end(&self) -> Instant {
        self.end
    }

    /// Moves the end. An end in the past counts as a pause.
    pub fn reset(self: Pin<&mut Self>, end: Instant) {
        let this = self.project();
        (*this.end, *this.pauses, *this.has_passed) = (end, 0, false);
        this.sleep.reset(first_wake(Instant::now(), end));
    }

    /// Whether the deadline has passed, according to the clock.
    pub(crate) fn has_passed(self: Pin<&mut Self>) -> bool {
        let (this, now) = (self.project(), Instant::now());
        if *this.has_passed || now < this.sleep.deadline() {
            return *this.has_passed;
        }
        let (late, mut next) = (now - this.sleep.deadline(), *this.end);
        if late > TOLERANCE && *this.pauses < MAX_PAUSES && !this.limit.is_zero() {
            *this.pauses += 1;
            next = next.max(now + late.min(*this.limit).clamp(MIN_GRACE, MAX_GRACE));
        }
        *this.has_passed = next <= now;
        if !*this.has_passed {
            this.sleep.reset(next);
        }
        *this.has_passed
    }
}

fn first_wake(now: Instant, end: Instant) -> Instant {
    end - MIN_GRACE.min(end.saturating_duration_since(now) / 2)
}

impl Future for Deadline {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        while !self.has_passed {
            // Work that uses up the task's budget must not keep the timer from being polled.
            ready!(Pin::new(&mut unconstrained(self.as_mut().project().sleep)).poll(context));
            self.as_mut().has_passed();
        }
        Poll::Ready(())
    }
}

/// The error of a [`Timeout`].
#[derive(Debug, thiserror::Error)]
#[error("deadline has elapsed")]
pub struct Elapsed;

impl From<Elapsed> for io::Error {
    fn from(_: Elapsed) -> Self {
        io::ErrorKind::TimedOut.into()
    }
}

pin_project! {
    /// A future that fails once its [`Deadline`] has passed.
    #[must_use]
    pub struct Timeout<F> {
        #[pin]
        work: F,
        #[pin]
        deadline: Deadline,
    }
}

/// Like Tokio's `timeout`, with a [`Deadline`].
pub fn timeout<F: Future>(limit: Duration, work: F) -> Timeout<F> {
    Timeout { work, deadline: Deadline::after(limit) }
}

/// Like Tokio's `timeout_at`, with a [`Deadline`].
pub fn timeout_at<F: Future>(end: Instant, work: F) -> Timeout<F> {
    Timeout { work, deadline: Deadline::between(Instant::now(), end) }
}

impl<F: Future> Future for Timeout<F> {
    type Output = Result<F::Output, Elapsed>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        match this.work.poll(context) {
            Poll::Ready(output) => Poll::Ready(Ok(output)),
            Poll::Pending => this.deadline.poll(context).map(|()| Err(Elapsed)),
        }
    }
}
