//! The stdio transport's framing: one message to a line.

use bytes::{Bytes, BytesMut};

use super::lines::Lines;
use super::{Invalid, Outline};
use crate::error::WireError;

/// Cuts a pipe's bytes into the texts of messages.
pub struct StdioFramer {
    lines: Lines,
    limit: usize,
    /// A pretty-printed message whose end has not come yet.
    multiline: Option<(BytesMut, Outline)>,
}

impl StdioFramer {
    /// A framer for messages of at most `limit` bytes.
    pub fn new(limit: usize) -> Self {
        Self { lines: Lines::new(limit, false), limit, multiline: None }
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
            let line = match self.lines.next()? {
                Ok(line) if line.trim_ascii().is_empty() => {
                    self.lines.skip_blank_lines();
                    continue;
                }
                Ok(line) => line,
                overlong => return Some(overlong),
            };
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
}
