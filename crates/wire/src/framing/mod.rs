//! Cutting byte streams into messages, in bounded memory.

mod body;
mod lines;
mod outline;
mod sse;
mod stdio;

use bytes::Bytes;

pub use body::BodyFramer;
pub use outline::Outline;
pub use sse::{Event, EventFramer, event};
pub use stdio::StdioFramer;

use crate::error::WireError;
use crate::json;
use crate::message::Message;
use crate::scan::Scanner;

/// Bytes that were meant as a message and are not one.
#[derive(Clone, Debug)]
pub struct Invalid {
    /// What is wrong.
    pub error: WireError,
    /// The id, if it could be read, so that only that request fails.
    pub id: Option<Bytes>,
    /// Whether it has a method.
    pub is_request: bool,
    /// Its first bytes, for a log.
    pub start: Bytes,
}

/// One message, or the invalid bytes that came instead.
pub type Parsed = Result<Message, Invalid>;

/// How much of an invalid message is kept: enough to recognise a banner or a stack trace line.
const SAMPLE_BYTES: usize = 2000;

impl Invalid {
    fn of(bytes: &[u8], error: WireError) -> Self {
        let mut outline = Outline::default();
        // Text that merely quotes a message, as a log line does, must not fail its request.
        if bytes.trim_ascii_start().starts_with(b"{") {
            outline.feed(bytes);
        }
        let start = Bytes::copy_from_slice(&bytes[..bytes.len().min(SAMPLE_BYTES)]);
        Self { start, ..outline.invalid(error) }
    }
}

/// What a client sent in one body or line.
#[derive(Debug)]
pub enum Packet {
    /// One message.
    Single(Parsed),
    /// A batch.
    Batch(Vec<Parsed>),
}

/// The most messages in a batch. It bounds the work that one packet can start.
const BATCH_LIMIT: usize = 1024;

/// Reads what a client sent, strictly.
pub fn from_client(bytes: Bytes, max_depth: usize) -> Packet {
    let parse = |bytes: Bytes| {
        Message::parse(bytes.clone(), max_depth).map_err(|error| Invalid::of(&bytes, error))
    };
    let refuse = |error| Packet::Single(Err(Invalid::of(&bytes, error)));
    if !bytes.trim_ascii_start().starts_with(b"[") {
        return Packet::Single(parse(bytes));
    }
    if let Err(error) = json::validate(&bytes, max_depth.saturating_add(1)) {
        return refuse(error);
    }
    let items = json::elements(&bytes).take(BATCH_LIMIT + 1);
    let batch: Vec<_> = items.map(|item| parse(bytes.slice_ref(item))).collect();
    match batch.len() {
        1..=BATCH_LIMIT => Packet::Batch(batch),
        _ => refuse(WireError::Shape("a batch must hold 1 to 1024 messages")),
    }
}

/// Reads what a server sent, tolerantly: a batch, several messages in a row, a byte order mark
/// and broken UTF-8 all have a clear meaning.
pub fn from_server(bytes: Bytes, max_depth: usize) -> impl Iterator<Item = Parsed> {
    let mut rest = bytes;
    std::iter::from_fn(move || {
        loop {
            let is_filler =
                |byte: &&u8| byte.is_ascii_whitespace() || b"[],\xef\xbb\xbf".contains(byte);
            let filler = rest.iter().take_while(is_filler).count();
            if filler == rest.len() {
                return None;
            }
            if rest[filler] == b'{' {
                bytes::Buf::advance(&mut rest, filler);
            }
            match Message::parse_prefix(&rest, max_depth) {
                Ok((message, end)) => {
                    bytes::Buf::advance(&mut rest, end);
                    return Some(Ok(message));
                }
                Err(WireError::Encoding) if str::from_utf8(&rest).is_err() => {
                    rest = String::from_utf8_lossy(&rest).into_owned().into();
                }
                Err(error) => {
                    let mut scanner = Scanner::new(&rest, max_depth);
                    let is_whole = rest[0] == b'{' && scanner.value(0).is_ok();
                    let end = if is_whole { scanner.at } else { rest.len() };
                    return Some(Err(Invalid::of(&rest.split_to(end), error)));
                }
            }
        }
    })
}
