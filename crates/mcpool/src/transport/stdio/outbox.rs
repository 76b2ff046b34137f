//! The messages waiting for a pipe. What is still here has provably not been sent.

use std::collections::VecDeque;

use bytes::Buf;
use mcpool_wire::{Frame, FrameBuilder};
use parking_lot::Mutex;
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::Notify;

use crate::net::{Cause, Fault};

/// One write takes about a default pipe buffer, so that little is in doubt when it blocks.
const BATCH_BYTES: usize = 64 * 1024;
/// Far above any `max_concurrent_calls`; reached only by answering a server that never reads.
const MAX_WAITING: usize = 1 << 16;

type Waiting = (Option<u64>, Frame);

#[derive(Default)]
struct Queue {
    waiting: VecDeque<Waiting>,
    bytes: usize,
    sealed: bool,
}

pub(super) struct Outbox {
    queue: Mutex<Queue>,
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

    pub fn retract(&self, id: u64) -> bool {
        let mut queue = self.queue.lock();
        let at = queue.waiting.iter().position(|(waiting, _)| *waiting == Some(id));
        let Some((_, frame)) = at.and_then(|at| queue.waiting.remove(at)) else { return false };
        queue.bytes -= frame.remaining();
        true
    }

    /// Nothing more is written after this.
    pub fn seal(&self) {
        self.queue.lock().sealed = true;
    }

    /// Writes batches until the pipe fails.
    pub async fn pump(&self, mut pipe: impl AsyncWrite + Unpin) {
        let mut batch = Vec::new();
        loop {
            let mut lines = self.take(&mut batch);
            if batch.is_empty() {
                self.filled.notified().await;
            } else if pipe.write_all_buf(&mut lines).await.is_err() {
                return self.put_back(batch, lines.remaining());
            }
            batch.clear();
        }
    }

    fn take(&self, batch: &mut Vec<Waiting>) -> Frame {
        let mut bytes = 0;
        let mut queue = self.queue.lock();
        while bytes < BATCH_BYTES
            && !queue.sealed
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

    /// Returns the messages of which no byte was written.
    fn put_back(&self, batch: Vec<Waiting>, mut unwritten: usize) {
        let mut queue = self.queue.lock();
        for (id, frame) in batch.into_iter().rev() {
            let Some(rest) = unwritten.checked_sub(frame.remaining() + 1) else { break };
            unwritten = rest;
            queue.bytes += frame.remaining();
            queue.waiting.push_front((id, frame));
        }
    }
}
