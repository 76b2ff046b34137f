//! Reading and writing JSON as text, so that numbers and key order never change.
//!
//! The readers take one complete value. On anything else they yield nothing.

use std::borrow::Cow;

use crate::error::WireError;
use crate::scan::{Scanner, is_blank, plain_run};

/// Checks that `raw` is exactly one value, nested at most `depth` deep.
pub fn validate(raw: &[u8], depth: usize) -> Result<(), WireError> {
    simdutf8::basic::from_utf8(raw).map_err(|_| WireError::Encoding)?;
    let mut scanner = Scanner::new(raw, depth);
    scanner.value(0)?;
    match is_blank(&raw[scanner.at..]) {
        true => Ok(()),
        false => Err(WireError::Syntax(scanner.at)),
    }
}

/// The members of an object: each key, still quoted, and its value.
pub fn members(raw: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    let mut scanner = Scanner::new(raw, usize::MAX);
    let mut more = scanner.open(b'{', b'}').unwrap_or(false);
    std::iter::from_fn(move || {
        if !std::mem::take(&mut more) {
            return None;
        }
        let (start, end, _) = scanner.key().ok()?;
        let from = scanner.at;
        scanner.value(0).ok()?;
        let value = &raw[from..scanner.at];
        more = scanner.more(b'}').ok()?;
        Some((&raw[start..end], value))
    })
}

/// The elements of an array.
pub fn elements(raw: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut scanner = Scanner::new(raw, usize::MAX);
    let mut more = scanner.open(b'[', b']').unwrap_or(false);
    std::iter::from_fn(move || {
        if !std::mem::take(&mut more) {
            return None;
        }
        scanner.peek().ok()?;
        let from = scanner.at;
        scanner.value(0).ok()?;
        let value = &raw[from..scanner.at];
        more = scanner.more(b']').ok()?;
        Some(value)
    })
}

/// Whether `raw` is the string `expected`, however it is escaped.
pub fn is_text(raw: &[u8], expected: &str) -> bool {
    text(raw).is_some_and(|text| text == expected)
}

/// Whether `raw` is an object.
pub fn is_object(raw: &[u8]) -> bool {
    raw.first() == Some(&b'{')
}

/// The first member of an object with this key. `null` counts as absent.
pub fn get<'a>(raw: &'a [u8], key: &str) -> Option<&'a [u8]> {
    let (_, value) = members(raw).find(|(name, _)| is_text(name, key))?;
    (value != b"null").then_some(value)
}

/// The value at the end of a chain of keys.
pub fn path<'a>(raw: &'a [u8], keys: &[&str]) -> Option<&'a [u8]> {
    keys.iter().try_fold(raw, |value, key| get(value, key))
}

/// The string member with this key.
pub fn get_text<'a>(raw: &'a [u8], key: &str) -> Option<Cow<'a, str>> {
    text(get(raw, key)?)
}

/// Whether the value at the end of a chain of keys is exactly `true`.
pub fn is_true(raw: &[u8], keys: &[&str]) -> bool {
    path(raw, keys) == Some(b"true")
}

/// A number, or a number that a sloppy peer quoted.
pub fn number<T: std::str::FromStr>(raw: &[u8]) -> Option<T> {
    let digits = unquoted(raw).unwrap_or(raw);
    str::from_utf8(digits.strip_suffix(b".0").unwrap_or(digits)).ok()?.parse().ok()
}

fn unquoted(raw: &[u8]) -> Option<&[u8]> {
    raw.strip_prefix(b"\"")?.strip_suffix(b"\"")
}

/// Decodes a string. A lone surrogate becomes U+FFFD.
pub fn text(raw: &[u8]) -> Option<Cow<'_, str>> {
    let mut rest = str::from_utf8(unquoted(raw)?).ok()?;
    if !rest.contains('\\') {
        return Some(Cow::Borrowed(rest));
    }
    let mut decoded = String::with_capacity(rest.len());
    while let Some((plain, escape)) = rest.split_once('\\') {
        decoded.push_str(plain);
        rest = escape.get(1..)?;
        decoded.push(match escape.as_bytes()[0] {
            b'b' => '\u{8}',
            b'f' => '\u{c}',
            b'n' => '\n',
            b'r' => '\r',
            b't' => '\t',
            b'u' => unicode_escape(&mut rest)?,
            other => char::from(other),
        });
    }
    decoded.push_str(rest);
    Some(Cow::Owned(decoded))
}

/// Decodes the digits after `\u`, and a second escape if the two are a surrogate pair.
fn unicode_escape(rest: &mut &str) -> Option<char> {
    let unit = |text: &str| u16::from_str_radix(text.get(..4)?, 16).ok();
    let first = unit(rest)?;
    *rest = &rest[4..];
    let second = rest.strip_prefix("\\u").and_then(unit);
    let decoded = char::decode_utf16([first].into_iter().chain(second)).next()?;
    let decoded = decoded.unwrap_or(char::REPLACEMENT_CHARACTER);
    if decoded.len_utf16() == 2 {
        *rest = &rest[6..];
    }
    Some(decoded)
}

/// Encodes a string.
pub fn quote(text: &str) -> Vec<u8> {
    let mut out = Vec::with_capacity(text.len() + 2);
    let mut rest = text.as_bytes();
    out.push(b'"');
    loop {
        let (plain, tail) = rest.split_at(plain_run(rest));
        out.extend_from_slice(plain);
        let Some((&special, tail)) = tail.split_first() else { break };
        match special {
            b'"' | b'\\' => out.extend_from_slice(&[b'\\', special]),
            b'\n' => out.extend_from_slice(b"\\n"),
            _ => out.extend_from_slice(format!("\\u{special:04x}").as_bytes()),
        }
        rest = tail;
    }
    out.push(b'"');
    out
}

/// An array of these values.
pub fn array<T: AsRef<[u8]>>(values: impl IntoIterator<Item = T>) -> Vec<u8> {
    let mut out = vec![b'['];
    for value in values {
        if out.len() > 1 {
            out.push(b',');
        }
        out.extend_from_slice(value.as_ref());
    }
    out.push(b']');
    out
}

/// A copy of an object with one member set, or removed if `value` is `None`. An existing member
/// keeps its position.
pub fn with(raw: &[u8], key: &str, mut value: Option<&[u8]>) -> Vec<u8> {
    let mut copy = Object::new();
    for (name, old) in members(raw) {
        if !is_text(name, key) {
            copy = copy.member(name, old);
        } else if let Some(new) = value.take() {
            copy = copy.member(name, new);
        }
    }
    copy.maybe(key, value).finish()
}

/// Like [`with`], at the end of a chain of keys.
pub fn with_path(raw: &[u8], keys: &[&str], value: Option<&[u8]>) -> Vec<u8> {
    match keys {
        [] => raw.to_vec(),
        [key] => with(raw, key, value),
        [key, rest @ ..] => match get(raw, key) {
            None if value.is_none() => raw.to_vec(),
            inner => with(raw, key, Some(&with_path(inner.unwrap_or(b"{}"), rest, value))),
        },
    }
}

/// A builder of an object's text.
#[must_use]
pub struct Object(Vec<u8>);

impl Default for Object {
    fn default() -> Self {
        Self::new()
    }
}

impl Object {
    /// An empty object.
    pub fn new() -> Self {
        Self(vec![b'{'])
    }

    /// Adds a member whose key is already quoted.
    pub fn member(mut self, quoted_key: &[u8], value: &[u8]) -> Self {
        if self.0.len() > 1 {
            self.0.push(b',');
        }
        self.0.extend_from_slice(quoted_key);
        self.0.push(b':');
        self.0.extend_from_slice(value);
        self
    }

    /// Adds a member whose value is JSON.
    pub fn raw(self, key: &str, value: impl AsRef<[u8]>) -> Self {
        self.member(&quote(key), value.as_ref())
    }

    /// Adds a member whose value is JSON, if there is one.
    pub fn maybe(self, key: &str, value: Option<impl AsRef<[u8]>>) -> Self {
        match value {
            Some(value) => self.raw(key, value),
            None => self,
        }
    }

    /// Adds a string.
    pub fn text(self, key: &str, value: &str) -> Self {
        self.raw(key, quote(value))
    }

    /// Adds an integer.
    pub fn integer(self, key: &str, value: impl itoa::Integer) -> Self {
        self.raw(key, itoa::Buffer::new().format(value))
    }

    /// The object's text.
    pub fn finish(mut self) -> Vec<u8> {
        self.0.push(b'}');
        self.0
    }
}
