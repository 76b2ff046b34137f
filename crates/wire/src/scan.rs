//! A validating JSON scanner that builds nothing.
//!
//! It accepts escaped lone surrogates, which real servers send, and does not check UTF-8.

use smallvec::SmallVec;

use crate::error::WireError;

type Scanned<T = ()> = Result<T, WireError>;

/// A cursor over JSON text.
pub(crate) struct Scanner<'a> {
    bytes: &'a [u8],
    /// The offset of the next byte.
    pub at: usize,
    max_depth: usize,
    /// Whether a line break lay between tokens. Line and event framing cannot carry one.
    pub saw_line_break: bool,
}

impl<'a> Scanner<'a> {
    pub fn new(bytes: &'a [u8], max_depth: usize) -> Self {
        Self { bytes, at: 0, max_depth, saw_line_break: false }
    }

    /// The next byte that is not white space, without consuming it.
    #[inline]
    pub fn peek(&mut self) -> Scanned<u8> {
        loop {
            match self.bytes.get(self.at) {
                Some(&byte) if byte > b' ' => return Ok(byte),
                Some(b' ' | b'\t') => {}
                Some(b'\n' | b'\r') => self.saw_line_break = true,
                _ => return Err(self.unexpected()),
            }
            self.at += 1;
        }
    }

    #[inline]
    pub fn expect(&mut self, byte: u8) -> Scanned {
        if self.peek()? != byte {
            return Err(self.unexpected());
        }
        self.at += 1;
        Ok(())
    }

    /// Enters a container, and says whether it has a first item.
    #[inline]
    pub fn open(&mut self, open: u8, close: u8) -> Scanned<bool> {
        self.expect(open)?;
        let empty = self.peek()? == close;
        self.at += usize::from(empty);
        Ok(!empty)
    }

    /// After an item, says whether another follows.
    #[inline]
    pub fn more(&mut self, close: u8) -> Scanned<bool> {
        let byte = self.peek()?;
        if byte != b',' && byte != close {
            return Err(self.unexpected());
        }
        self.at += 1;
        Ok(byte == b',')
    }

    /// Reads `"key":` and stops at the value. Gives the key's span, with its quotes, and whether
    /// it holds escapes.
    #[inline]
    pub fn key(&mut self) -> Scanned<(usize, usize, bool)> {
        self.expect(b'"')?;
        let start = self.at - 1;
        let escaped = self.string_rest()?;
        let end = self.at;
        self.expect(b':')?;
        self.peek()?;
        Ok((start, end, escaped))
    }

    /// Skips one value that lies inside `depth` containers.
    pub fn value(&mut self, depth: usize) -> Scanned {
        let mut closers = SmallVec::<[u8; 32]>::new();
        loop {
            match self.peek()? {
                b'"' => {
                    self.at += 1;
                    self.string_rest()?;
                }
                open @ (b'{' | b'[') => {
                    if depth + closers.len() >= self.max_depth {
                        return Err(WireError::TooDeep(self.max_depth));
                    }
                    let close = open + 2;
                    if self.open(open, close)? {
                        closers.push(close);
                        if open == b'{' {
                            self.key()?;
                        }
                        continue;
                    }
                }
                b't' => self.literal(b"true")?,
                b'f' => self.literal(b"false")?,
                b'n' => self.literal(b"null")?,
                _ => self.number()?,
            }
            loop {
                let Some(&close) = closers.last() else { return Ok(()) };
                if self.more(close)? {
                    if close == b'}' {
                        self.key()?;
                    }
                    break;
                }
                closers.pop();
            }
        }
    }

    /// Skips to the end of a string, and says whether it holds escapes.
    #[inline]
    fn string_rest(&mut self) -> Scanned<bool> {
        let (mut escaped, mut scalar_until) = (false, 0);
        loop {
            self.at += plain_run(self.rest());
            match self.bytes.get(self.at) {
                Some(b'"') => {
                    self.at += 1;
                    return Ok(escaped);
                }
                Some(b'\\') => {
                    escaped = true;
                    if self.at < scalar_until {
                        self.escape()?;
                    } else {
                        self.at += simply_escaped_run(self.rest());
                        scalar_until = self.at + BLOCK;
                    }
                }
                _ => return Err(self.unexpected()),
            }
        }
    }

    #[inline]
    fn escape(&mut self) -> Scanned {
        self.at += 1;
        match self.bytes.get(self.at) {
            Some(b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't') => {}
            Some(b'u') => {
                for _ in 0..4 {
                    self.at += 1;
                    if !self.bytes.get(self.at).is_some_and(u8::is_ascii_hexdigit) {
                        return Err(self.unexpected());
                    }
                }
            }
            _ => return Err(self.unexpected()),
        }
        self.at += 1;
        Ok(())
    }

    fn literal(&mut self, word: &[u8]) -> Scanned {
        for &byte in word {
            if !self.eat(byte) {
                return Err(self.unexpected());
            }
        }
        Ok(())
    }

    fn number(&mut self) -> Scanned {
        self.eat(b'-');
        if !self.eat(b'0') {
            self.digits()?;
        }
        if self.eat(b'.') {
            self.digits()?;
        }
        if self.eat(b'e') || self.eat(b'E') {
            let _ = self.eat(b'+') || self.eat(b'-');
            self.digits()?;
        }
        Ok(())
    }

    fn digits(&mut self) -> Scanned {
        let count = self.rest().iter().take_while(|byte| byte.is_ascii_digit()).count();
        self.at += count;
        if count == 0 { Err(self.unexpected()) } else { Ok(()) }
    }

    #[inline]
    fn eat(&mut self, byte: u8) -> bool {
        let found = self.bytes.get(self.at) == Some(&byte);
        self.at += usize::from(found);
        found
    }

    #[inline]
    fn rest(&self) -> &'a [u8] {
        self.bytes.get(self.at..).unwrap_or_default()
    }

    #[cold]
    fn unexpected(&self) -> WireError {
        if self.at < self.bytes.len() { WireError::Syntax(self.at) } else { WireError::Truncated }
    }
}

/// How many bytes are tested at once. The compiler turns a loop of this width into vector compares.
const BLOCK: usize = 64;

#[inline]
fn is_special(byte: u8) -> bool {
    (byte == b'"') | (byte == b'\\') | (byte < b' ')
}

/// The length of a prefix that has only plain text and whole escapes of the common kinds. `bytes`
/// is a string's text from a backslash on. No common escape ends in a backslash, so each byte can
/// be checked by looking only at the byte before it.
fn simply_escaped_run(bytes: &[u8]) -> usize {
    let ends_run = |before: u8, byte: u8| {
        let is_common = (byte == b'"') | (byte == b'n') | (byte == b't') | (byte == b'r');
        let is_escaped = before == b'\\';
        (is_escaped & !is_common) | (!is_escaped & ((byte == b'"') | (byte < b' ')))
    };
    let (befores, _) = bytes.as_chunks::<BLOCK>();
    let (blocks, _) = bytes.get(1..).unwrap_or_default().as_chunks::<BLOCK>();
    let is_simple = |(befores, block): &(&[u8; BLOCK], &[u8; BLOCK])| {
        !befores
            .iter()
            .zip(*block)
            .fold(false, |any, (before, byte)| any | ends_run(*before, *byte))
    };
    let length = befores.iter().zip(blocks).take_while(is_simple).count() * BLOCK;
    length - usize::from(bytes[..length].ends_with(b"\\"))
}

/// The length of the prefix that has no quote, backslash or control character.
#[inline]
pub(crate) fn plain_run(bytes: &[u8]) -> usize {
    const ONES: u64 = u64::MAX / 255;
    let mut at = 0;
    while let Some(word) = bytes.get(at..).and_then(<[u8]>::first_chunk::<8>) {
        let word = u64::from_le_bytes(*word);
        let below = |word: u64, limit: u64| word.wrapping_sub(ONES * limit) & !word;
        let hits =
            below(word, 0x20) | below(word ^ (ONES * 0x22), 1) | below(word ^ (ONES * 0x5c), 1);
        let hits = hits & (ONES * 0x80);
        if hits != 0 {
            return at + hits.trailing_zeros() as usize / 8;
        }
        at += 8;
        // Most strings end within a block; one that does not is likely to be very long.
        if at == BLOCK {
            at += plain_blocks(&bytes[at..]);
        }
    }
    at + bytes[at..].iter().take_while(|&&byte| !is_special(byte)).count()
}

/// Like [`plain_run`], but it counts only whole blocks.
fn plain_blocks(bytes: &[u8]) -> usize {
    let is_plain = |block: &&[u8; BLOCK]| {
        block.iter().fold(0u8, |found, &byte| found | u8::from(is_special(byte))) == 0
    };
    bytes.as_chunks::<BLOCK>().0.iter().take_while(is_plain).count() * BLOCK
}

/// Whether `bytes` is all JSON white space. Rust's own test would also accept a form feed.
pub(crate) fn is_blank(bytes: &[u8]) -> bool {
    bytes.iter().all(|byte| matches!(byte, b' ' | b'\t' | b'\n' | b'\r'))
}
