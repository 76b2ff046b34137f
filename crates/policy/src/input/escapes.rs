//! The quotes and backslash escapes in a text that holds JSON, whole or in part.

use std::ops::Range;

use mcpool_wire::json;

/// The most times that a text is decoded. Each encoding as JSON doubles the backslashes, so no
/// honest text comes near.
pub(crate) const MAX_ENCODINGS: usize = 32;
const MAX_JSON_DEPTH: usize = 128;

/// Whether all of `text` is one JSON object, array or string.
pub(crate) fn is_json(text: &str) -> bool {
    let text = text.trim();
    text.starts_with(['{', '[', '"']) && json::validate(text.as_bytes(), MAX_JSON_DEPTH).is_ok()
}

/// The parts of `text` between quotes that are not escaped. In JSON, every second is a string.
pub(crate) fn segments(text: &str) -> impl Iterator<Item = Range<usize>> {
    let (bytes, mut start) = (text.as_bytes(), 0);
    std::iter::from_fn(move || {
        let mut end = start;
        while end < bytes.len() && bytes[end] != b'"' {
            end += if bytes[end] == b'\\' { 2 } else { 1 };
        }
        let segment = (start <= bytes.len()).then_some(start..end.min(bytes.len()))?;
        start = segment.end + 1;
        Some(segment)
    })
}

/// Each escape in `text`, with the character that it stands for. The escapes are JSON's, and the
/// `\'` and `\xff` of Python's `repr`.
pub(crate) fn escapes(text: &str) -> impl Iterator<Item = (Range<usize>, char)> {
    let mut at = 0;
    std::iter::from_fn(move || {
        loop {
            let start = at + text[at..].find('\\')?;
            at = start + 1;
            if let Some((length, letter)) = decode_escape(&text[start..]) {
                at = start + length;
                return Some((start..at, letter));
            }
        }
    })
}

/// The length and the meaning of the escape that `text` begins with.
fn decode_escape(text: &str) -> Option<(usize, char)> {
    let hex = |digits: Range<usize>| u16::from_str_radix(text.get(digits)?, 16).ok();
    Some(match *text.as_bytes().get(1)? {
        b'b' => (2, '\u{8}'),
        b'f' => (2, '\u{c}'),
        b'n' => (2, '\n'),
        b'r' => (2, '\r'),
        b't' => (2, '\t'),
        same @ (b'"' | b'\'' | b'/' | b'\\') => (2, same.into()),
        b'x' => (4, char::from_u32(hex(2..4)?.into())?),
        b'u' => {
            let second = hex(8..12).filter(|_| text.get(6..8) == Some("\\u"));
            let letter = char::decode_utf16([hex(2..6)?].into_iter().chain(second)).next()?;
            let letter = letter.unwrap_or(char::REPLACEMENT_CHARACTER);
            (6 * letter.len_utf16(), letter)
        }
        _ => return None,
    })
}

/// `text` with its escapes decoded, or `None` if it has none.
pub(crate) fn unescape(text: &str) -> Option<String> {
    let mut escapes = escapes(text).peekable();
    escapes.peek()?;
    let (mut decoded, mut at) = (String::with_capacity(text.len()), 0);
    for (escape, letter) in escapes {
        decoded.push_str(&text[at..escape.start]);
        decoded.push(letter);
        at = escape.end;
    }
    Some(decoded + &text[at..])
}
