//! The stdio transport's framing: one message to a line.
//!
//! Servers that were made from a language server put a `Content-Length` header before each message,
//! and no line end after it. The message's braces then show its end. The length is not used, since
//! some count characters, and a stray log line must not swallow the messages after it.

use bytes::{Buf, Bytes, BytesMut};

use super::lines::Lines;
use super::{Invalid, Outline};
use crate::error::WireError;

/// Cuts a pipe's bytes into the texts of messages.
pub struct StdioFramer {
    lines: Lines,
    limit: usize,
    /// A pretty-printed message whose end has not come yet.
    multiline: Option<(BytesMut, Outline)>,
    /// Whether the last line was a header, so that the next message may have no line end.
    follows_header: bool,
}

impl StdioFramer {
    /// A framer for messages of at most `limit` bytes.
    pub fn new(limit: usize) -> Self {
        Self { lines: Lines::new(limit, false), limit, multiline: None, follows_header: false }
    }

    /// Where to append what was read.
    pub fn buffer(&mut self) -> &mut BytesMut {
        &mut self.lines.buffer
    }

    /// Marks the end of the stream, which completes a last line that has no line end.
    pub fn end(&mut self) {
        self.lines.buffer.extend_from_slice(b"\n");
    }

    /// The message being read, if it is so far past the limit that the stream should be given up.
    pub fn endless(&self) -> Option<Invalid> {
        let multiline = self.multiline.as_ref().map(|(_, outline)| outline);
        multiline.into_iter().chain(self.lines.overflow()).find_map(|text| text.endless(self.limit))
    }

    /// The next text, if one is complete.
    pub fn next_text(&mut self) -> Option<Result<Bytes, Invalid>> {
        loop {
            if self.follows_header && self.lines.overflow().is_none() {
                let rest = self.lines.buffer.trim_ascii_start();
                if self.multiline.is_some() || rest.first().is_none_or(|first| *first == b'{') {
                    return self.next_after_header();
                }
            }
            let line = match self.lines.next()? {
                Ok(line) if line.trim_ascii().is_empty() => {
                    self.lines.skip_blank_lines();
                    continue;
                }
                Ok(line) => line,
                overlong => return Some(overlong),
            };
            self.follows_header = self.multiline.is_none() && is_header(&line);
            if self.follows_header {
                continue;
            }
            // A brace in the first column starts a message, so a stray one swallows nothing.
            if line[0] == b'{' {
                self.multiline = (line.trim_ascii() == b"{").then(Default::default);
            }
            let Some((mut text, mut outline)) = self.multiline.take() else {
                return Some(Ok(line));
            };
            if text.len() <= self.limit {
                text.extend_from_slice(&line);
            }
            match outline.feed(&line) {
                None => self.multiline = Some((text, outline)),
                Some(_) if text.len() <= self.limit => return Some(Ok(text.freeze())),
                Some(_) => return Some(Err(outline.invalid(WireError::TooLarge(self.limit)))),
            }
        }
    }

    /// The message after a header, if its last brace has come.
    fn next_after_header(&mut self) -> Option<Result<Bytes, Invalid>> {
        let buffer = &mut self.lines.buffer;
        if self.multiline.is_none() {
            buffer.advance(buffer.len() - buffer.trim_ascii_start().len());
            buffer.first()?;
        }
        let (text, outline) = self.multiline.get_or_insert_default();
        let end = outline.feed(buffer);
        let part = buffer.split_to(end.unwrap_or(buffer.len()));
        if text.len() <= self.limit {
            text.extend_from_slice(&part);
        }
        end?;
        self.follows_header = false;
        let (text, outline) = self.multiline.take()?;
        Some(match text.len() <= self.limit {
            true => Ok(text.freeze()),
            false => Err(outline.invalid(WireError::TooLarge(self.limit))),
        })
    }
}

fn is_header(line: &[u8]) -> bool {
    let has_name =
        |name: &[u8]| line.get(..name.len()).is_some_and(|it| it.eq_ignore_ascii_case(name));
    has_name(b"content-length:") || has_name(b"content-type:")
}
