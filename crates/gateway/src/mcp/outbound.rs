//! The queue of messages for one stream to a client. Adding a message never waits.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use bytes::Buf;
use mcpool::internal::calls::Client;
use mcpool_wire::{Era, Frame, Key, LogLevel, Message, Method};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

/// The backlog at which notifications are dropped. Replies and questions are never dropped.
const BACKLOG_MESSAGES: usize = 4096;
const BACKLOG_BYTES: usize = 4 << 20;
/// How much is kept of the messages already read, for a client that resumes a lost connection.
const REPLAY_MESSAGES: usize = 128;
const REPLAY_BYTES: usize = 256 * 1024;
/// How long a client that lost its connection has to resume before it counts as gone. The official
/// SDKs come back after a second.
const GONE_AFTER: Duration = Duration::from_secs(3);

#[derive(Default)]
struct QueueState {
    unread: VecDeque<Frame>,
    unread_bytes: usize,
    replay: VecDeque<Frame>,
    replay_bytes: usize,
    /// The number of the last message read. Messages count from 1.
    position: u64,
    is_resumable: bool,
    is_closed: bool,
    /// The number of the newest reader. Only that reader gets messages.
    epoch: u64,
    has_reader: bool,
    /// When the client lost its connection, unless it has resumed since.
    left_at: Option<Instant>,
    reader: Option<Waker>,
    /// Woken when a message is read or the queue closes.
    producer: Option<Waker>,
}

impl QueueState {
    fn is_full(&self) -> bool {
        self.unread.len() >= BACKLOG_MESSAGES || self.unread_bytes >= BACKLOG_BYTES
    }

    fn push(&mut self, frame: Frame) {
        if !self.is_closed {
            self.unread_bytes += frame.remaining();
            self.unread.push_back(frame);
            wake(&mut self.reader);
        }
    }

    fn pop(&mut self) -> Option<Frame> {
        let frame = self.unread.pop_front()?;
        self.unread_bytes -= frame.remaining();
        self.position += 1;
        if self.is_resumable {
            self.replay_bytes += frame.remaining();
            self.replay.push_back(frame.clone());
            while self.replay.len() > REPLAY_MESSAGES || self.replay_bytes > REPLAY_BYTES {
                self.replay_bytes -= self.replay.pop_front().map_or(0, |old| old.remaining());
            }
        }
        wake(&mut self.producer);
        Some(frame)
    }
}

fn wake(waker: &mut Option<Waker>) {
    if let Some(waker) = waker.take() {
        waker.wake();
    }
}

/// The messages on their way to one stream of a client. It has at most one active reader.
pub(crate) struct OutboundQueue(Mutex<QueueState>);

impl OutboundQueue {
    pub fn new() -> Arc<Self> {
        Arc::new(Self(Mutex::default()))
    }

    /// Starts keeping messages for replay after they were read.
    pub fn make_resumable(&self) {
        self.0.lock().is_resumable = true;
    }

    /// Queues a reply or a question. The limits on calls bound their number.
    pub fn send(&self, frame: Frame) {
        self.0.lock().push(frame);
    }

    /// Queues a notification, unless the client is too far behind.
    pub fn offer(&self, frame: Frame) {
        let mut state = self.0.lock();
        if !state.is_full() {
            state.push(frame);
        }
    }

    /// Ends the stream after the messages already queued.
    pub fn close(&self) {
        let mut state = self.0.lock();
        state.is_closed = true;
        wake(&mut state.reader);
        wake(&mut state.producer);
    }

    pub fn has_reader(&self) -> bool {
        self.0.lock().has_reader
    }

    /// Resolves once the queue has had no reader for `limit`.
    pub async fn abandoned_for(&self, limit: Duration) {
        const CHECKS: u32 = 10;
        let (mut missed, mut epoch) = (0, 0);
        while missed <= CHECKS {
            tokio::time::sleep(limit / CHECKS).await;
            let state = self.0.lock();
            // A new epoch shows a reader that came and went between two checks.
            let was_read = std::mem::replace(&mut epoch, state.epoch) != state.epoch;
            missed = if state.has_reader || was_read { 0 } else { missed + 1 };
        }
    }

    /// Whether the queue has no reader, and no message of it was ever read.
    pub fn is_left_unread(&self) -> bool {
        let state = self.0.lock();
        !state.has_reader && state.position == 0
    }

    pub fn is_full(&self) -> bool {
        self.0.lock().is_full()
    }

    /// Notes that the client has lost its connection before the queue got a reader.
    pub fn note_client_left(&self) {
        self.0.lock().left_at = Some(Instant::now());
    }

    /// Resolves once the client has lost its connection and has not resumed, or once its session's
    /// `input_closed` is cancelled.
    pub async fn client_gone(&self, input_closed: Option<&CancellationToken>) {
        let not_resumed = async {
            while self.away_for() < GONE_AFTER {
                sleep(GONE_AFTER / 10).await;
            }
        };
        match input_closed {
            Some(input_closed) => drop(input_closed.run_until_cancelled(not_resumed).await),
            None => not_resumed.await,
        }
    }

    fn away_for(&self) -> Duration {
        self.0.lock().left_at.map_or(Duration::ZERO, |since| since.elapsed())
    }

    /// Whether anything is queued. If not, the task is woken when something is.
    pub fn poll_filled(&self, context: &Context<'_>) -> bool {
        let mut state = self.0.lock();
        if state.unread.is_empty()
            && !state.reader.as_ref().is_some_and(|known| known.will_wake(context.waker()))
        {
            state.reader = Some(context.waker().clone());
        }
        !state.unread.is_empty()
    }

    /// Waits until the client is not too far behind.
    pub async fn wait_for_space(&self) {
        self.until(|state| !state.is_full()).await;
    }

    /// Waits until everything has been read.
    pub async fn drained(&self) {
        self.until(|state| state.unread.is_empty()).await;
    }

    async fn until(&self, holds: impl Fn(&QueueState) -> bool) {
        poll_fn(|context| {
            let mut state = self.0.lock();
            if holds(&state) {
                return Poll::Ready(());
            }
            state.producer = Some(context.waker().clone());
            Poll::Pending
        })
        .await;
    }

    /// Creates a reader that replaces any earlier one. With `last_seen`, the messages after that
    /// number are replayed.
    pub fn read_from(self: &Arc<Self>, last_seen: Option<u64>) -> QueueReader {
        let mut state = self.0.lock();
        while last_seen.is_some_and(|seen| seen < state.position)
            && let Some(frame) = state.replay.pop_back()
        {
            state.position -= 1;
            state.replay_bytes -= frame.remaining();
            state.unread_bytes += frame.remaining();
            state.unread.push_front(frame);
        }
        state.epoch += 1;
        (state.has_reader, state.left_at) = (true, None);
        wake(&mut state.reader);
        QueueReader { queue: self.clone(), epoch: state.epoch }
    }
}

/// The reading end of an [`OutboundQueue`].
pub(crate) struct QueueReader {
    queue: Arc<OutboundQueue>,
    epoch: u64,
}

impl QueueReader {
    /// The next message and its number, or `None` at the end or once another reader has come.
    pub fn poll_next(&mut self, context: &Context<'_>) -> Poll<Option<(u64, Frame)>> {
        let mut state = self.queue.0.lock();
        if state.epoch != self.epoch {
            return Poll::Ready(None);
        }
        match state.pop() {
            Some(frame) => Poll::Ready(Some((state.position, frame))),
            None if state.is_closed => Poll::Ready(None),
            None => {
                state.reader = Some(context.waker().clone());
                Poll::Pending
            }
        }
    }

    pub fn try_next(&mut self) -> Option<Frame> {
        let mut state = self.queue.0.lock();
        if state.epoch == self.epoch { state.pop() } else { None }
    }

    pub fn position(&self) -> u64 {
        self.queue.0.lock().position
    }
}

impl Drop for QueueReader {
    fn drop(&mut self) {
        let mut state = self.queue.0.lock();
        if state.epoch == self.epoch {
            (state.has_reader, state.left_at) = (false, Some(Instant::now()));
        }
    }
}

/// Queues a server's notification, if the client asked for its kind. `token` is the client's own
/// progress token.
pub(super) fn forward_notification(
    notification: &Message,
    client: &Client,
    token: Option<&[u8]>,
    queue: &OutboundQueue,
) {
    let mut edit = notification.edit();
    let is_wanted = match (notification.method(), client.log_level) {
        (Method::Progress, _) => token.map(|token| edit.set(Key::ReportedToken, token)).is_some(),
        (Method::Log, Some(wanted)) => LogLevel::of(notification) >= Some(wanted),
        // Only the legacy era lets a server log unasked.
        (Method::Log | Method::ElicitationComplete | Method::TaskStatus, _) => {
            client.era == Era::Legacy
        }
        _ => true,
    };
    if is_wanted {
        queue.offer(edit.finish());
    }
}
