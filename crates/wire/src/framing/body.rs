//! The framing of a JSON body of unknown length, which some servers never end.

use bytes::{Bytes, BytesMut};

use super::Outline;
use crate::error::WireError;

/// Yields each top-level value of a body as soon as it is complete.
pub struct BodyFramer {
    buffer: BytesMut,
    outline: Outline,
    /// How much of the buffer the outline has read.
    scanned: usize,
    limit: usize,
}

impl BodyFramer {
    /// A framer for values of at most `limit` bytes.
    pub fn new(limit: usize) -> Self {
        Self { buffer: BytesMut::new(), outline: Outline::default(), scanned: 0, limit }
    }

    /// Appends what was read.
    pub fn push(&mut self, bytes: &[u8]) {
        self.buffer.extend_from_slice(bytes);
    }

    /// The number of bytes in the buffer.
    pub fn held(&self) -> usize {
        self.buffer.len()
    }

    /// The next value, if one is complete.
    pub fn next_text(&mut self) -> Result<Option<Bytes>, WireError> {
        let end = self.outline.feed(&self.buffer[self.scanned..]).map(|end| self.scanned + end);
        if end.unwrap_or(self.buffer.len()) > self.limit {
            return Err(WireError::TooLarge(self.limit));
        }
        self.scanned = if end.is_some() { 0 } else { self.buffer.len() };
        Ok(end.map(|end| self.buffer.split_to(end).freeze()))
    }

    /// What is left when the body ends.
    pub fn rest(&mut self) -> Bytes {
        self.scanned = 0;
        self.buffer.split().freeze()
    }
}
