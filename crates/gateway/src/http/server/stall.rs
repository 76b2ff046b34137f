//! Drops a client that stops in the middle of its headers, or does not read its response. No timer
//! runs while data flows.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Buf;
use hyper::body::{Body, SizeHint};
use mcpool::internal::time::Deadline;
use mcpool_wire::Frame;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::activity::{Activity, ActivityGuard};
use crate::http::request::MIN_PROGRESS_BYTES;

/// A stream whose reads and writes fail once they have waited too long.
pub(super) struct StallTimeout<S> {
    stream: S,
    activity: Arc<Activity>,
    limit: Duration,
    head: HeaderPhase,
    head_timer: Timer,
    write_timer: Timer,
}

/// Where a connection is in reading a request's headers.
#[derive(Clone, Copy, PartialEq)]
enum HeaderPhase {
    /// Headers are not timed. This is for HTTP/2, which also sends frames between requests.
    Unwatched,
    /// No byte of the next request has come.
    Awaited,
    /// Headers are arriving. The number is the count of earlier requests; it changes when the
    /// headers end.
    Begun(u64),
}

/// A timeout that starts when it is first polled.
#[derive(Default)]
struct Timer(Option<Pin<Box<Deadline>>>);

impl Timer {
    fn expire<T>(&mut self, limit: Duration, context: &mut Context<'_>) -> Poll<io::Result<T>> {
        ready!(
            self.0.get_or_insert_with(|| Box::pin(Deadline::after(limit))).as_mut().poll(context)
        );
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }
}

impl<S: Unpin> StallTimeout<S> {
    pub fn new(stream: S, activity: Arc<Activity>, limit: Duration) -> Self {
        let (head_timer, write_timer) = Default::default();
        Self { stream, activity, limit, head: HeaderPhase::Unwatched, head_timer, write_timer }
    }

    /// Also bounds the time from the first byte of an HTTP/1 request to the end of its headers.
    pub fn with_header_timeout(self) -> Self {
        Self { head: HeaderPhase::Awaited, ..self }
    }

    /// Polls a write, flush or shutdown, and fails it once it has been blocked for the limit.
    fn write<T>(
        &mut self,
        context: &mut Context<'_>,
        write: impl FnOnce(Pin<&mut S>, &mut Context<'_>) -> Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        let written = write(Pin::new(&mut self.stream), context);
        self.activity.is_blocked.store(written.is_pending(), Relaxed);
        if written.is_pending() {
            return self.write_timer.expire(self.limit, context);
        }
        self.write_timer.0 = None;
        written
    }

    fn count(&self, written: usize) -> usize {
        self.activity.written.fetch_add(written, Relaxed);
        written
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for StallTimeout<S> {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        let read = Pin::new(&mut this.stream).poll_read(context, buffer);
        let now = HeaderPhase::Begun(this.activity.begun.load(Relaxed));
        if this.head == now && read.is_pending() {
            return this.head_timer.expire(this.limit, context);
        }
        if this.head != now && this.head != HeaderPhase::Unwatched {
            let begins = read.is_ready() && this.activity.is_between_requests();
            (this.head, this.head_timer.0) =
                (if begins { now } else { HeaderPhase::Awaited }, None);
        }
        read
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for StallTimeout<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.write(context, |stream, context| stream.poll_write(context, bytes))
            .map_ok(|written| self.count(written))
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.write(context, |stream, context| stream.poll_write_vectored(context, slices))
            .map_ok(|written| self.count(written))
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.write(context, S::poll_flush)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.write(context, S::poll_shutdown)
    }
}

/// An HTTP/2 response body that records in [`Activity::unsent`] when it has data that is not yet
/// sent. A client can read its socket and still accept nothing, by granting no flow-control window.
/// Data counts as unsent while hyper has not asked for it, and a large frame until hyper drops it.
pub(super) struct TrackedBody<B> {
    body: B,
    activity: Arc<Activity>,
    is_due: Option<ActivityGuard>,
}

fn unsent(activity: &Arc<Activity>) -> ActivityGuard {
    ActivityGuard::new(activity, |it| &it.unsent)
}

impl<B> TrackedBody<B> {
    pub fn new(body: B, activity: Arc<Activity>) -> Self {
        Self { body, is_due: Some(unsent(&activity)), activity }
    }
}

impl<B: Body<Data = Frame> + Unpin> Body for TrackedBody<B> {
    type Data = Frame;
    type Error = B::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<hyper::body::Frame<Frame>, B::Error>>> {
        let this = self.get_mut();
        let next = Pin::new(&mut this.body).poll_frame(context);
        this.is_due = next.is_ready().then(|| unsent(&this.activity));
        let guard = |data: Frame| match data.remaining() > MIN_PROGRESS_BYTES {
            true => data.with_guard(unsent(&this.activity)),
            false => data,
        };
        next.map_ok(|frame| frame.map_data(guard))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

/// Resolves once a [`TrackedBody`] has had unsent data for `limit` while the connection hardly
/// moved.
pub(super) async fn flow_control_stalled(activity: &Activity, limit: Duration) {
    let look = || (activity.unsent.load(Relaxed) > 0).then(|| activity.written.load(Relaxed));
    loop {
        let before = look();
        Deadline::after(limit).await;
        if before.zip(look()).is_some_and(|(then, now)| now.wrapping_sub(then) < MIN_PROGRESS_BYTES)
        {
            return;
        }
    }
}
