//! Server-sent events.

use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};

use super::lines::Lines;
use super::{Invalid, Outline};
use crate::error::WireError;
use crate::frame::{Frame, FrameBuilder};

/// Room for `data: ` in front of a message of the largest size.
const FIELD_BYTES: usize = 6;

/// One event that has data.
#[derive(Debug, PartialEq, Eq)]
pub struct Event {
    /// Its type, if it names one.
    pub name: Option<Bytes>,
    /// Its data lines, joined.
    pub data: Bytes,
}

/// The data of the event being read.
#[derive(Default)]
enum EventData {
    #[default]
    None,
    Line(Bytes),
    Lines(BytesMut),
    TooLarge(Outline),
}

/// Cuts an event stream into events.
pub struct EventFramer {
    lines: Lines,
    limit: usize,
    name: Option<Bytes>,
    data: EventData,
    pending_id: Option<Bytes>,
    last_id: Option<Bytes>,
    retry: Option<Duration>,
}

impl EventFramer {
    /// A framer for events of at most `limit` bytes.
    pub fn new(limit: usize) -> Self {
        let lines = Lines::new(limit.saturating_add(FIELD_BYTES), true);
        Self {
            lines,
            limit,
            name: None,
            data: EventData::None,
            pending_id: None,
            last_id: None,
            retry: None,
        }
    }

    /// Appends what was read.
    pub fn push(&mut self, bytes: &[u8]) {
        self.lines.buffer.extend_from_slice(bytes);
    }

    /// Marks the clean end of the stream, which completes a last event that has no blank line.
    pub fn end(&mut self) {
        self.push(b"\n\n\n");
    }

    /// The number of bytes in the buffers.
    pub fn held(&self) -> usize {
        self.lines.buffer.len()
            + match &self.data {
                EventData::Line(line) => line.len(),
                EventData::Lines(lines) => lines.len(),
                EventData::None | EventData::TooLarge(_) => 0,
            }
    }

    /// Whether the event being read is past the limit already.
    pub fn is_overflowing(&self) -> bool {
        self.overflow().is_some()
    }

    /// The event being read, if it is so far past the limit that the stream should be given up.
    pub fn endless(&self) -> Option<Invalid> {
        let by_line = self.lines.overflow().and_then(|line| line.endless(self.limit));
        by_line.or_else(|| self.overflow()?.endless(self.limit))
    }

    fn overflow(&self) -> Option<&Outline> {
        match &self.data {
            EventData::TooLarge(outline) => Some(outline),
            _ => self.lines.overflow(),
        }
    }

    /// The id of the last complete event, from which the stream can be resumed.
    pub fn last_id(&self) -> Option<&Bytes> {
        self.last_id.as_ref().filter(|id| !id.is_empty())
    }

    /// How long the server asked clients to wait before they reconnect.
    pub fn retry(&self) -> Option<Duration> {
        self.retry
    }

    /// The next event, if one is complete.
    pub fn next_event(&mut self) -> Option<Result<Event, Invalid>> {
        let too_large = WireError::TooLarge(self.limit);
        loop {
            let line = match self.lines.next()? {
                Ok(line) => line,
                Err(overlong) => return Some(Err(Invalid { error: too_large, ..overlong })),
            };
            if !line.is_empty() {
                self.field(line);
                continue;
            }
            self.last_id = self.pending_id.take().or(self.last_id.take());
            let name = self.name.take();
            let data = match std::mem::take(&mut self.data) {
                EventData::None => continue,
                EventData::Line(line) => line,
                EventData::Lines(lines) => lines.freeze(),
                EventData::TooLarge(outline) => return Some(Err(outline.invalid(too_large))),
            };
            if !data.trim_ascii().is_empty() {
                return Some(Ok(Event { name, data }));
            }
        }
    }

    fn field(&mut self, mut line: Bytes) {
        if line.starts_with(b"\xef\xbb\xbf") {
            line.advance(3);
        }
        let colon = memchr::memchr(b':', &line).unwrap_or(line.len());
        let skip = (colon + 1).min(line.len()) + usize::from(line.get(colon + 1) == Some(&b' '));
        match &line[..colon] {
            b"data" => self.add_data(line.slice(skip..)),
            b"event" => self.name = Some(line.slice(skip..)),
            b"id" => self.pending_id = Some(Bytes::copy_from_slice(&line[skip..])),
            b"retry" => {
                self.retry =
                    crate::json::number(&line[skip..]).map(Duration::from_millis).or(self.retry)
            }
            _ => {}
        }
    }

    fn add_data(&mut self, value: Bytes) {
        let mut lines = match std::mem::take(&mut self.data) {
            EventData::None => return self.data = EventData::Line(value),
            EventData::Line(line) => BytesMut::from(&line[..]),
            EventData::Lines(lines) => lines,
            EventData::TooLarge(mut outline) => {
                outline.feed(&value);
                return self.data = EventData::TooLarge(outline);
            }
        };
        lines.extend_from_slice(b"\n");
        lines.extend_from_slice(&value);
        self.data = if lines.len() > self.limit {
            let mut outline = Outline::default();
            outline.feed(&lines);
            EventData::TooLarge(outline)
        } else {
            EventData::Lines(lines)
        };
    }
}

/// A message as an event. The id must not hold a line break.
pub fn event(id: Option<&str>, message: &Frame) -> Frame {
    let mut out = FrameBuilder::for_copy_of(message.remaining(), 64);
    if let Some(id) = id {
        out.push(b"id: ").push(id.as_bytes()).push(b"\n");
    }
    out.push(b"event: message\ndata: ").append(message).push(b"\n\n");
    out.finish()
}
