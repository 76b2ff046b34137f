//! Finding the id and the end of JSON that is too large, too deep or too broken to parse.

use bytes::Bytes;

use super::Invalid;
use crate::error::WireError;

/// The most bytes kept of a key or value: more than any id or key that matters here.
const TOKEN_BYTES: usize = 256;
/// An oversized message is skipped, so that the other calls on its stream survive. A message that
/// exceeds both this many times the limit and `ENDLESS_BYTES` is taken to have no end.
const ENDLESS_FACTOR: usize = 4;
const ENDLESS_BYTES: usize = 16 << 20;

/// Scans streamed JSON, in constant memory, for the top-level `id` and the end of the value.
#[derive(Default)]
pub struct Outline {
    depth: usize,
    in_string: bool,
    after_backslash: bool,
    /// The top-level key or value being read.
    token: Vec<u8>,
    in_id: bool,
    id: Option<Bytes>,
    has_method: bool,
    /// The number of bytes given so far.
    fed: usize,
}

impl Outline {
    /// Scans more bytes. If a top-level value ends in them, stops there and gives the offset.
    pub fn feed(&mut self, bytes: &[u8]) -> Option<usize> {
        self.fed = self.fed.saturating_add(bytes.len());
        let mut at = 0;
        while let Some(&byte) = bytes.get(at) {
            if self.in_string {
                let run = match std::mem::take(&mut self.after_backslash) {
                    true => 1,
                    false => self.string_run(&bytes[at..]),
                };
                self.append_to_token(&bytes[at..at + run]);
                at += run;
                continue;
            }
            at += 1;
            match byte {
                b'{' | b'[' => self.depth += 1,
                _ if self.depth == 0 || byte.is_ascii_whitespace() => {}
                b'}' | b']' if self.depth == 1 => {
                    self.end_member();
                    self.depth = 0;
                    return Some(at);
                }
                b'}' | b']' => self.depth -= 1,
                b':' if self.depth == 1 => {
                    self.in_id = self.token == b"\"id\"";
                    self.has_method |= self.token == b"\"method\"";
                    self.token.clear();
                }
                b',' if self.depth == 1 => self.end_member(),
                _ => {
                    self.in_string = byte == b'"';
                    self.append_to_token(&[byte]);
                }
            }
        }
        None
    }

    /// Describes the scanned message as one that failed with `error`.
    pub fn invalid(self, error: WireError) -> Invalid {
        Invalid { error, id: self.id, is_request: self.has_method, start: Bytes::new() }
    }

    /// Describes the message so far, if it is so long that its end is not worth waiting for.
    pub(super) fn endless(&self, limit: usize) -> Option<Invalid> {
        (self.fed > limit.saturating_mul(ENDLESS_FACTOR).max(ENDLESS_BYTES)).then(|| Invalid {
            error: WireError::TooLarge(limit),
            id: self.id.clone(),
            is_request: self.has_method,
            start: Bytes::new(),
        })
    }

    fn string_run(&mut self, bytes: &[u8]) -> usize {
        let Some(stop) = memchr::memchr2(b'"', b'\\', bytes) else { return bytes.len() };
        self.after_backslash = bytes[stop] == b'\\';
        self.in_string = self.after_backslash;
        stop + 1
    }

    fn append_to_token(&mut self, bytes: &[u8]) {
        if self.depth == 1 {
            let room = TOKEN_BYTES.saturating_sub(self.token.len());
            self.token.extend_from_slice(&bytes[..bytes.len().min(room)]);
        }
    }

    fn end_member(&mut self) {
        if std::mem::take(&mut self.in_id)
            && matches!(self.token.first(), Some(b'"' | b'-' | b'0'..=b'9'))
            && self.token.len() < TOKEN_BYTES
            && crate::json::validate(&self.token, 1).is_ok()
        {
            self.id.get_or_insert_with(|| Bytes::copy_from_slice(&self.token));
        }
        self.token.clear();
    }
}
