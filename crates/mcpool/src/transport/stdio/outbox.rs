//! The messages waiting to be written to a child. A message that is still here has not been sent.

use std::collections::VecDeque;

use bytes::Buf;
use mcpool_wire::{Frame, FrameBuilder};
use parking_lot::Mutex;
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::Notify;

use crate::net::{Cause, Fault};

/// The size of one write: about a default pipe buffer, so that few requests have an unknown outcome
/// when a write blocks.
const BATCH_BYTES: usize = 64 * 1024;
/// The most queued messages. This is far above any `max_concurrent_calls`, and reached only by
/// answering a server that never reads.
const MAX_WAITING: usize = 1 << 16;

/// A message, with its id if it is a request.
type QueuedFrame = (Option<u64>, Frame);

#[derive(Default)]
struct FrameQueue {
    waiting: VecDeque<QueuedFrame>,
    bytes: usize,
    is_closed: bool,
}

/// A bounded queue of messages, which one task writes in batches.
pub(super) struct Outbox {
    queue: Mutex<FrameQueue>,
    filled: Notify,
    max_bytes: usize,
}

impl Outbox {
    pub fn new(max_bytes: usize) -> Self {
        Self { queue: Mutex::default(), filled: Notify::new(), max_bytes }
    }

    pub fn push(&self, id: Option<u64>, frame: Frame) -> Result<(), Fault> {
        let mut queue = self.queue.lock();
        if queue.bytes > self.max_bytes || queue.waiting.len() >= MAX_WAITING {
            return Err(Cause::Backlog.not_sent());
        }
        queue.bytes += frame.remaining();
        queue.waiting.push_back((id, frame));
        let is_first = queue.waiting.len() == 1;
        drop(queue);
        if is_first {
            self.filled.notify_one();
        }
        Ok(())
    }

    /// Removes the request `id`. Returns whether it was still queued.
    pub fn retract(&self, id: u64) -> bool {
        let mut queue = self.queue.lock();
        let at = queue.waiting.iter().position(|(waiting, _)| *waiting == Some(id));
        let Some((_, frame)) = at.and_then(|at| queue.waiting.remove(at)) else { return false };
        queue.bytes -= frame.remaining();
        true
    }

    /// Stops all writing. Messages stay queued, so that they can be retracted as not sent.
    pub fn close(&self) {
        self.queue.lock().is_closed = true;
    }

    /// Writes batches until the pipe fails.
    pub async fn write_to(&self, mut pipe: impl AsyncWrite + Unpin) {
        let mut batch = Vec::new();
        loop {
            let mut lines = self.take_batch(&mut batch);
            if batch.is_empty() {
                self.filled.notified().await;
            } else if pipe.write_all_buf(&mut lines).await.is_err() {
                return self.put_back(batch, lines.remaining());
            }
            batch.clear();
        }
    }

    /// Moves the next messages into `batch`, and returns them as lines.
    fn take_batch(&self, batch: &mut Vec<QueuedFrame>) -> Frame {
        let mut bytes = 0;
        let mut queue = self.queue.lock();
        while bytes < BATCH_BYTES
            && !queue.is_closed
            && let Some(next) = queue.waiting.pop_front()
        {
            bytes += next.1.remaining();
            batch.push(next);
        }
        queue.bytes -= bytes;
        drop(queue);
        let mut lines = FrameBuilder::for_copy_of(bytes, batch.len());
        for (_, frame) in batch {
            lines.append(frame).push(b"\n");
        }
        lines.finish()
    }

    /// After a failed write, queues again the messages of which no byte was written.
    fn put_back(&self, batch: Vec<QueuedFrame>, mut unwritten: usize) {
        let mut queue = self.queue.lock();
        for (id, frame) in batch.into_iter().rev() {
            let Some(rest) = unwritten.checked_sub(frame.remaining() + 1) else { break };
            unwritten = rest;
            queue.bytes += frame.remaining();
            queue.waiting.push_front((id, frame));
        }
    }
}
