//! Turns the bytes of a file or of standard input into text, and text back into the same bytes.
//!
//! The byte order mark alone decides the encoding, and without a mark the bytes are UTF-8. Nothing
//! is guessed: input that is not valid in its encoding is refused.

use std::{fmt, io};

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

/// How a text was stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TextEncoding {
    /// UTF-8 without a byte order mark.
    Utf8,
    /// UTF-8 after a byte order mark.
    Utf8Bom,
    /// Little-endian UTF-16 after a byte order mark, as PowerShell writes it.
    Utf16Le,
    /// Big-endian UTF-16 after a byte order mark.
    Utf16Be,
}

impl TextEncoding {
    /// The encoding that [`decode_text`] reads `bytes` in.
    pub(crate) fn of(bytes: &[u8]) -> Self {
        match Encoding::for_bom(bytes) {
            None => Self::Utf8,
            Some((encoding, _)) if encoding == UTF_16LE => Self::Utf16Le,
            Some((encoding, _)) if encoding == UTF_16BE => Self::Utf16Be,
            Some(_) => Self::Utf8Bom,
        }
    }

    /// The bytes that store `text` in this encoding. `encoding_rs` has no UTF-16 encoder.
    pub fn encode(self, text: &str) -> Vec<u8> {
        let units = std::iter::once(0xFEFF).chain(text.encode_utf16());
        match self {
            Self::Utf8 => text.into(),
            Self::Utf8Bom => format!("\u{feff}{text}").into(),
            Self::Utf16Le => units.flat_map(u16::to_le_bytes).collect(),
            Self::Utf16Be => units.flat_map(u16::to_be_bytes).collect(),
        }
    }
}

/// Decodes UTF-8, or UTF-16 that starts with a byte order mark. The mark is removed.
pub fn decode_text(bytes: &[u8]) -> Result<String, DecodeError> {
    let (text, _, is_malformed) = UTF_8.decode(bytes);
    // ASCII in UTF-16 without a mark, or in UTF-32, is well-formed but full of NULs.
    let (offset, cause) = match text.find('\0') {
        Some(nul) => (nul, "holds NUL bytes, as UTF-16 without a byte order mark does"),
        None if is_malformed => {
            (text.find(char::REPLACEMENT_CHARACTER).unwrap_or(0), "is not UTF-8 or UTF-16 text")
        }
        None => return Ok(text.into_owned()),
    };
    Err(DecodeError { text_before: text[..offset].to_owned(), cause })
}

/// Why bytes could not be read as text.
pub struct DecodeError {
    /// The text up to the first bad byte. It may hold secrets, so `Debug` leaves it out.
    pub(crate) text_before: String,
    /// The cause, worded to follow a subject such as "the file".
    pub(crate) cause: &'static str,
}

impl fmt::Display for DecodeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the input {}; encode it as UTF-8", self.cause)
    }
}

impl fmt::Debug for DecodeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for DecodeError {}

impl From<DecodeError> for io::Error {
    fn from(error: DecodeError) -> Self {
        Self::new(io::ErrorKind::InvalidData, error)
    }
}

#[cfg(test)]
mod tests {
    use super::TextEncoding::*;
    use super::*;

    #[test]
    fn text_is_written_back_in_the_encoding_that_it_was_read_in() {
        let text = "a: café \u{fffd} 🦀\r\n";
        for encoding in [Utf8, Utf8Bom, Utf16Le, Utf16Be] {
            let bytes = encoding.encode(text);
            assert_eq!(decode_text(&bytes).unwrap(), text);
            assert_eq!(TextEncoding::of(&bytes), encoding);
        }
    }

    #[test]
    fn other_bytes_are_refused_with_the_cause() {
        for (bytes, text_before, cause) in [
            (&b"a: caf\xe9"[..], "a: caf", "not UTF-8"),
            (b"\xff\xfea\0b", "a", "not UTF-8 or UTF-16"),
            (b"\xff\xfea\0\x00\xd8b\0", "a", "not UTF-8 or UTF-16"),
            (b"a\0\xe9\0", "a", "without a byte order mark"),
            (b"\0a\0b", "", "without a byte order mark"),
            (b"\xff\xfe\0\0a\0\0\0", "", "NUL bytes"),
        ] {
            let error = decode_text(bytes).unwrap_err();
            assert_eq!(error.text_before, text_before);
            assert!(error.to_string().contains(cause), "{error}");
        }
    }
}
