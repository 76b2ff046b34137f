//! Counters of what a connection is doing. The timeouts and the connection limit read them.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::task::{Context, Poll};
use std::time::Duration;

use hyper::body::{Body, Frame, SizeHint};
use mcpool::internal::time::Deadline;
use tokio::sync::Notify;

/// What one connection is doing.
#[derive(Default)]
pub(super) struct Activity {
    /// The limiter's count of arrivals when the last request began.
    pub last_used: AtomicU64,
    /// How many requests the connection has ever carried.
    pub begun: AtomicU64,
    /// The requests whose responses are not finished.
    pub answering: AtomicUsize,
    /// The requests whose bodies are still arriving.
    pub arriving: AtomicUsize,
    /// The parts of responses that HTTP/2 has yet to send.
    pub unsent: AtomicUsize,
    /// Whether the last write had to wait.
    pub is_blocked: AtomicBool,
    /// The bytes written so far.
    pub written: AtomicUsize,
    /// Notified when the limiter wants the connection closed.
    pub evicted: Notify,
}

impl Activity {
    pub fn is_between_requests(&self) -> bool {
        self.answering.load(Relaxed) == 0 && self.arriving.load(Relaxed) == 0
    }

    /// Resolves once nothing has happened for between one and two times `limit`.
    pub async fn idle_for(&self, limit: Duration) {
        let look = || (self.begun.load(Relaxed), self.written.load(Relaxed));
        loop {
            let before = look();
            Deadline::after(limit).await;
            if look() == before && self.is_between_requests() && self.is_waiting() {
                return;
            }
        }
    }

    /// Whether the connection only waits for its client, so that closing it loses no call that has
    /// begun.
    pub fn is_waiting(&self) -> bool {
        self.answering.load(Relaxed) <= self.arriving.load(Relaxed)
            && self.unsent.load(Relaxed) == 0
            && !self.is_blocked.load(Relaxed)
    }
}

type Counter = fn(&Activity) -> &AtomicUsize;

/// Adds one to a counter of an [`Activity`], until it is dropped.
pub(super) struct ActivityGuard(Arc<Activity>, Counter);

impl ActivityGuard {
    pub fn new(activity: &Arc<Activity>, counter: Counter) -> Self {
        counter(activity).fetch_add(1, Relaxed);
        Self(activity.clone(), counter)
    }

    /// Moves the guard into a body, so that it lasts until the body is dropped.
    pub fn on<B>(self, body: B) -> GuardedBody<B> {
        GuardedBody { body, _guard: Some(self) }
    }
}

impl Drop for ActivityGuard {
    fn drop(&mut self) {
        self.1(&self.0).fetch_sub(1, Relaxed);
    }
}

/// A body that holds an [`ActivityGuard`].
pub(super) struct GuardedBody<B> {
    pub body: B,
    pub _guard: Option<ActivityGuard>,
}

impl<B: Body + Unpin> Body for GuardedBody<B> {
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<B::Data>, B::Error>>> {
        Pin::new(&mut self.body).poll_frame(context)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
