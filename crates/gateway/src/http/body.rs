//! Response bodies: one message, or a stream of events.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Buf, Bytes};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Fuse, FusedFuture};
use hyper::body::SizeHint;
use mcpool_wire::{Frame, framing};
use tokio::time::{Instant, Sleep, sleep};

use super::event_id::StreamId;
use crate::mcp::QueueReader;

/// The longest silence on a stream, so that no proxy takes it for dead. A response that takes
/// longer becomes a stream.
pub(super) const HEARTBEAT: Duration = Duration::from_secs(10);
const COMMENT: Bytes = Bytes::from_static(b":\n\n");

/// The body of any response that the gateway sends.
pub(crate) enum ResponseBody {
    /// One JSON message, or nothing.
    Whole(Option<Frame>),
    EventStream(Box<EventStream>),
    /// The body of an admin route, or a stream forwarded from another node.
    Other(axum::body::Body),
}

/// Server-sent events, read from an outbound queue, with heartbeat comments in between.
pub(crate) struct EventStream {
    /// The first bytes, sent at once because some clients and proxies wait for them.
    opening: Option<Bytes>,
    reader: QueueReader,
    /// The prefix of event ids, if the stream is resumable.
    stream: Option<Box<str>>,
    heartbeat: Pin<Box<Sleep>>,
    /// Ends the stream early.
    end: Option<Fuse<BoxFuture<'static, ()>>>,
    /// Dropped when the client goes.
    _guard: Box<dyn Send>,
}

impl EventStream {
    pub fn new(reader: QueueReader, guard: impl Send + 'static) -> Self {
        Self {
            opening: Some(COMMENT),
            reader,
            stream: None,
            heartbeat: Box::pin(sleep(HEARTBEAT)),
            end: None,
            _guard: Box::new(guard),
        }
    }

    /// Gives the events ids. With `is_primed`, the stream starts with an event that has an id and
    /// no data, which clients before 2025-11-25 cannot parse. It also says when to reconnect.
    pub fn resumable(self, stream: &StreamId, is_primed: bool) -> Self {
        let primer = is_primed.then(|| {
            format!("id: {stream}-{}\nretry: 1000\ndata: \n\n", self.reader.position()).into()
        });
        Self { stream: Some(stream.to_string().into()), opening: primer.or(self.opening), ..self }
    }

    pub fn opening_with(self, text: String) -> Self {
        Self { opening: Some(text.into()), ..self }
    }

    /// Ends the stream when `end` resolves. Unread messages stay in the queue.
    pub fn until(self, end: impl Future<Output = ()> + Send + 'static) -> Self {
        Self { end: Some(end.boxed().fuse()), ..self }
    }

    fn poll_next(&mut self, context: &mut Context<'_>) -> Poll<Option<Frame>> {
        if let Some(end) = &mut self.end
            && (end.is_terminated() || end.poll_unpin(context).is_ready())
        {
            return Poll::Ready(None);
        }
        if let Some(opening) = self.opening.take() {
            return Poll::Ready(Some(opening.into()));
        }
        if let Poll::Ready(next) = self.reader.poll_next(context) {
            let event = |(position, message)| {
                framing::event(
                    self.stream.as_ref().map(|stream| format!("{stream}-{position}")).as_deref(),
                    &message,
                )
            };
            return Poll::Ready(next.map(event));
        }
        ready!(self.heartbeat.as_mut().poll(context));
        self.heartbeat.as_mut().reset(Instant::now() + HEARTBEAT);
        Poll::Ready(Some(COMMENT.into()))
    }
}

impl hyper::body::Body for ResponseBody {
    type Data = Frame;
    type Error = axum::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<hyper::body::Frame<Frame>, axum::Error>>> {
        let data = |frame| Ok(hyper::body::Frame::data(frame));
        match self.get_mut() {
            Self::Whole(frame) => Poll::Ready(frame.take().map(data)),
            Self::EventStream(events) => events.poll_next(context).map(|next| next.map(data)),
            Self::Other(body) => {
                Pin::new(body).poll_frame(context).map_ok(|frame| frame.map_data(Frame::from))
            }
        }
    }

    fn is_end_stream(&self) -> bool {
        match self {
            Self::Whole(frame) => frame.is_none(),
            Self::EventStream(_) => false,
            Self::Other(body) => body.is_end_stream(),
        }
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Whole(frame) => {
                SizeHint::with_exact(frame.as_ref().map_or(0, Buf::remaining) as u64)
            }
            Self::EventStream(_) => SizeHint::default(),
            Self::Other(body) => body.size_hint(),
        }
    }
}
