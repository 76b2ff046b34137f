//! Splitting a stream into lines of bounded length.

use bytes::{Buf, Bytes, BytesMut};

use super::{Invalid, Outline};
use crate::error::WireError;

/// A buffer that grew past this is freed once it is nearly empty.
const KEEP_BYTES: usize = 64 * 1024;

/// Cuts a stream into lines. An overlong line is dropped as it arrives, and reported at its end.
pub(super) struct Lines {
    pub buffer: BytesMut,
    limit: usize,
    /// Whether a lone CR ends a line, as in an event stream.
    cr_ends_line: bool,
    after_cr: bool,
    /// How much of the buffer is known to hold no line end.
    searched: usize,
    /// Set while the rest of an overlong line is being dropped.
    overflow: Option<Outline>,
    /// The outline of a line that is past half the limit, and how much of the buffer it has read.
    partial: (Outline, usize),
}

impl Lines {
    pub fn new(limit: usize, cr_ends_line: bool) -> Self {
        Self {
            buffer: BytesMut::new(),
            limit,
            cr_ends_line,
            after_cr: false,
            searched: 0,
            overflow: None,
            partial: Default::default(),
        }
    }

    pub fn overflow(&self) -> Option<&Outline> {
        self.overflow.as_ref()
    }

    pub fn next(&mut self) -> Option<Result<Bytes, Invalid>> {
        if !self.buffer.is_empty() && std::mem::take(&mut self.after_cr) && self.buffer[0] == b'\n'
        {
            self.buffer.advance(1);
        }
        let fresh = &self.buffer[self.searched..];
        let found = match self.cr_ends_line {
            true => memchr::memchr2(b'\n', b'\r', fresh),
            false => memchr::memchr(b'\n', fresh),
        };
        let Some(found) = found else {
            self.searched = self.buffer.len();
            if self.overflow.is_some() || self.buffer.len() > self.limit {
                let dropped = std::mem::take(&mut self.buffer);
                self.overflow = Some(self.finish_outline(&dropped));
                self.searched = 0;
            } else {
                self.advance_outline();
            }
            return None;
        };
        let end = std::mem::take(&mut self.searched) + found;
        self.after_cr = self.buffer[end] == b'\r';
        let line = self.buffer.split_to(end).freeze();
        self.buffer.advance(1);
        if line.len() > KEEP_BYTES && self.buffer.len() < KEEP_BYTES {
            self.buffer = BytesMut::from(&self.buffer[..]);
        }
        if self.overflow.is_none() && line.len() <= self.limit {
            if self.partial.1 > 0 {
                self.partial = Default::default();
            }
            return Some(Ok(line));
        }
        Some(Err(self.finish_outline(&line).invalid(WireError::TooLarge(self.limit))))
    }

    /// Drops the blank lines that follow a line, in one step however many they are.
    pub fn skip_blank_lines(&mut self) {
        let blank = self.buffer.len() - self.buffer.trim_ascii_start().len();
        self.buffer.advance(memchr::memrchr(b'\n', &self.buffer[..blank]).map_or(0, |at| at + 1));
    }

    /// Outlines two bytes for each byte past half the limit. A line that overflows has then been
    /// outlined in small steps, and not in one that holds up the thread.
    fn advance_outline(&mut self) {
        let (outline, read) = &mut self.partial;
        let due = (2 * self.buffer.len()).saturating_sub(self.limit);
        if due > *read {
            outline.feed(&self.buffer[*read..due]);
            *read = due;
        }
    }

    /// The outline of the current line up to the end of `bytes`, which were the buffer's start.
    fn finish_outline(&mut self, bytes: &[u8]) -> Outline {
        let (partial, read) = std::mem::take(&mut self.partial);
        let mut outline = self.overflow.take().unwrap_or(partial);
        outline.feed(&bytes[read..]);
        outline
    }
}
