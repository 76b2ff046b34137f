//! A JSON-RPC message: its bytes, and where the routed fields lie.

use std::borrow::Cow;
use std::fmt;

use bytes::Bytes;

use crate::error::WireError;
use crate::frame::Frame;
use crate::json;
use crate::key::{Key, Level};
use crate::method::{LogLevel, Method};
use crate::scan::{Scanner, is_blank};

/// The initial capacity of a message's index. A modern call has about ten parts.
const USUAL_PARTS: usize = 12;
/// The longest id, method, name or token. Routing decodes and copies these on a thread that relays.
const MAX_IDENTIFIER_BYTES: usize = 512 * 1024;

/// What a message is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// It has a method and an id.
    Request,
    /// It has a method and no id.
    Notification,
    /// A reply with a result.
    Result,
    /// A reply with an error.
    Error,
}

/// An entry of a message's index: one routed member, or a run of other members.
#[derive(Clone, Copy)]
pub(crate) struct Part {
    pub key: Option<Key>,
    pub level: Level,
    /// The offset of the key, with its quote.
    pub start: u32,
    /// The offset of the value.
    pub value: u32,
    pub end: u32,
}

/// A valid JSON-RPC message on one line.
#[derive(Clone)]
pub struct Message {
    pub(crate) bytes: Bytes,
    pub(crate) parts: Vec<Part>,
    kind: Kind,
    method: Method,
}

impl Message {
    /// Reads exactly one message.
    pub fn parse(bytes: Bytes, max_depth: usize) -> Result<Self, WireError> {
        let (message, end) = Self::parse_prefix(&bytes, max_depth)?;
        match is_blank(&bytes[end..]) {
            true => Ok(message),
            false => Err(WireError::Syntax(end)),
        }
    }

    /// Reads back a frame that mcpool built.
    pub fn from_frame(frame: Frame) -> Result<Self, WireError> {
        Self::parse(frame.into_bytes(), usize::MAX)
    }

    /// Reads the message at the start of `bytes`, and says where it ends.
    pub(crate) fn parse_prefix(
        bytes: &Bytes,
        max_depth: usize,
    ) -> Result<(Self, usize), WireError> {
        if u32::try_from(bytes.len()).is_err() {
            return Err(WireError::TooLarge(u32::MAX as usize));
        }
        let scanner = Scanner::new(bytes, max_depth);
        let mut indexer =
            Indexer { bytes, scanner, parts: Vec::with_capacity(USUAL_PARTS), seen: 0, body: None };
        if indexer.scanner.peek()? != b'{' {
            indexer.scanner.value(0)?;
            return Err(WireError::Shape("it must be an object"));
        }
        indexer.scanner.saw_line_break = false;
        indexer.object(Level::Top)?;
        let end = indexer.scanner.at;
        simdutf8::basic::from_utf8(&bytes[..end]).map_err(|_| WireError::Encoding)?;
        let bytes = match indexer.scanner.saw_line_break {
            true => one_line(&bytes[..end]),
            false => bytes.clone(),
        };
        let mut message =
            Self { bytes, parts: indexer.parts, kind: Kind::Error, method: Method::Other };
        message.bytes.truncate(end);
        message.classify()?;
        Ok((message, end))
    }

    /// Sets the kind and the method, and checks that the message has JSON-RPC's shape.
    fn classify(&mut self) -> Result<(), WireError> {
        if self.bytes.len() > MAX_IDENTIFIER_BYTES {
            self.check_identifiers()?;
        }
        if let Some(method) = self.get(Key::Method) {
            let name = json::text(method).ok_or(WireError::Shape("\"method\" must be a string"))?;
            let method = Method::named(&name);
            if self.get(Key::Result).is_some() || self.get(Key::Error).is_some() {
                return Err(WireError::Shape("a request cannot have \"result\" or \"error\""));
            }
            if self.get(Key::Params).is_some_and(|raw| !json::is_object(raw) && raw != b"[]") {
                return Err(WireError::Shape("\"params\" must be an object"));
            }
            self.kind = match self.raw(Key::Id) {
                None => Kind::Notification,
                Some([b'"' | b'-' | b'0'..=b'9', ..]) => Kind::Request,
                Some(b"null") if name.starts_with("notifications/") => Kind::Notification,
                Some(_) => return Err(WireError::Shape("\"id\" must be a string or a number")),
            };
            self.method = method;
        } else if self.get(Key::Error).is_some() {
            self.kind = Kind::Error;
        } else if self.raw(Key::Result).is_some() {
            self.kind = Kind::Result;
        } else {
            return Err(WireError::Shape("it has no \"method\", \"result\" or \"error\""));
        }
        Ok(())
    }

    fn check_identifiers(&self) -> Result<(), WireError> {
        use Key::{Id, Method, Name, ProgressToken, RelatedTask, ReportedToken, RequestId, TaskId};
        // In a reply, a `name` is payload.
        let keys = [Id, Method, TaskId, RelatedTask, RequestId, ReportedToken, ProgressToken];
        let name = self.get(Method).map(|_| Name);
        let is_too_long =
            |key: &Key| self.raw(*key).is_some_and(|it| it.len() > MAX_IDENTIFIER_BYTES);
        match keys.into_iter().chain(name).find(is_too_long) {
            Some(key) => Err(WireError::IdentifierTooLong(key.name(), MAX_IDENTIFIER_BYTES)),
            None => Ok(()),
        }
    }

    /// What the message is.
    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// Whether it is a result or an error.
    pub fn is_reply(&self) -> bool {
        matches!(self.kind, Kind::Result | Kind::Error)
    }

    /// The method of a request or notification.
    pub fn method(&self) -> Method {
        self.method
    }

    /// The id as it was written, or `null`.
    pub fn id(&self) -> &[u8] {
        self.raw(Key::Id).unwrap_or(b"null")
    }

    /// The whole message.
    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    /// A field's JSON. `null` counts as absent.
    #[inline]
    pub fn get(&self, key: Key) -> Option<&[u8]> {
        self.raw(key).filter(|raw| *raw != b"null")
    }

    /// A field's JSON, sharing the message's memory.
    pub fn share(&self, key: Key) -> Option<Bytes> {
        self.get(key).map(|raw| self.bytes.slice_ref(raw))
    }

    /// A field's text.
    pub fn text(&self, key: Key) -> Option<Cow<'_, str>> {
        json::text(self.get(key)?)
    }

    /// The `params`, `result` or `error` object, or an empty one.
    pub fn body(&self) -> &[u8] {
        self.get(self.body_key()).filter(|raw| json::is_object(raw)).unwrap_or(b"{}")
    }

    /// The code of an error reply.
    pub fn error_code(&self) -> Option<i64> {
        (self.kind == Kind::Error).then(|| json::number(self.get(Key::Code)?))?
    }

    /// The text of an error reply, however the peer shaped it.
    pub fn error_text(&self) -> Cow<'_, str> {
        let text = self.text(Key::Message).or_else(|| self.text(Key::Error));
        text.unwrap_or(Cow::Borrowed("no reason given"))
    }

    /// Whether this is a result of the given `resultType`.
    pub fn has_result_type(&self, expected: &str) -> bool {
        self.kind == Kind::Result
            && self.get(Key::ResultType).is_some_and(|raw| json::is_text(raw, expected))
    }

    /// A field's JSON, even if that is `null`.
    #[inline]
    pub(crate) fn raw(&self, key: Key) -> Option<&[u8]> {
        let part = self.parts.iter().find(|part| part.key == Some(key))?;
        self.bytes.get(part.value as usize..part.end as usize)
    }

    pub(crate) fn body_key(&self) -> Key {
        match self.kind {
            Kind::Request | Kind::Notification => Key::Params,
            Kind::Result => Key::Result,
            Kind::Error => Key::Error,
        }
    }
}

impl LogLevel {
    /// The level in the `params` of a log message or of `logging/setLevel`.
    pub fn of(message: &Message) -> Option<Self> {
        Self::parse(&json::get_text(message.body(), "level")?)
    }
}

/// Payloads may hold secrets, so only the kind, the method and the length are shown.
impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}({:?}, {} bytes)", self.kind, self.method, self.bytes.len())
    }
}

/// Replaces line breaks with spaces. Valid JSON has them only between tokens, so nothing changes.
fn one_line(bytes: &[u8]) -> Bytes {
    bytes.iter().map(|&byte| if matches!(byte, b'\n' | b'\r') { b' ' } else { byte }).collect()
}

/// Builds a message's index while it validates the JSON.
struct Indexer<'a> {
    bytes: &'a [u8],
    scanner: Scanner<'a>,
    parts: Vec<Part>,
    /// One bit for each routed key that has been read.
    seen: u64,
    /// Which of `params`, `result` and `error` is the body.
    body: Option<Key>,
}

impl Indexer<'_> {
    fn object(&mut self, level: Level) -> Result<(), WireError> {
        let mut more = self.scanner.open(b'{', b'}')?;
        while more {
            let (start, key_end, escaped) = self.scanner.key()?;
            let key = self.identify(level, &self.bytes[start..key_end], escaped)?;
            let value = self.scanner.at;
            match self.inner_level(key, self.bytes[value])? {
                Some(inner) => self.object(inner)?,
                None => self.scanner.value(level as usize + 1)?,
            }
            let end = self.scanner.at as u32;
            match self.parts.last_mut() {
                // Merging keeps the index small whatever the number of members.
                Some(run) if key.is_none() && run.key.is_none() && run.level == level => {
                    run.end = end
                }
                _ => self.parts.push(Part {
                    key,
                    level,
                    start: start as u32,
                    value: value as u32,
                    end,
                }),
            }
            more = self.scanner.more(b'}')?;
        }
        Ok(())
    }

    /// The level of a member's value, if that value is an object whose members are indexed too.
    fn inner_level(&mut self, key: Option<Key>, first: u8) -> Result<Option<Level>, WireError> {
        Ok(match key {
            _ if first != b'{' => None,
            Some(Key::Params | Key::Result | Key::Error) => {
                if std::mem::replace(&mut self.body, key).is_some() {
                    return Err(WireError::Shape(
                        "it has two of \"params\", \"result\" and \"error\"",
                    ));
                }
                Some(Level::Body)
            }
            Some(Key::Meta) => Some(Level::Meta),
            _ => None,
        })
    }

    /// The routed key that `quoted` spells, if any. Repeated and lookalike keys are refused.
    fn identify(
        &mut self,
        level: Level,
        quoted: &[u8],
        escaped: bool,
    ) -> Result<Option<Key>, WireError> {
        let decode = || json::text(quoted).ok_or(WireError::Encoding);
        let key = match escaped {
            true => Key::named(level, decode()?.as_bytes()),
            false => Key::named(level, &quoted[1..quoted.len() - 1]),
        };
        if let Some(key) = key {
            let bit = 1 << key as u32;
            if self.seen & bit != 0 {
                return Err(WireError::AmbiguousKey(key.name()));
            }
            self.seen |= bit;
        } else if (level == Level::Top || self.body == Some(Key::Params))
            && let Some(key) = Key::lookalike(level, &decode()?)
        {
            return Err(WireError::AmbiguousKey(key.name()));
        }
        Ok(key)
    }
}
