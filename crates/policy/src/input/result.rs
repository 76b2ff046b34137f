//! The result of a call, as rules read it.

use std::sync::OnceLock;

use bytes::Bytes;
use mcpool_wire::{Key, Kind, Message, Method, json};

use super::escapes::{MAX_ENCODINGS, segments, unescape};
use super::texts::{TextKind, for_each_text};
use crate::budget::{self, Exceeded};

/// What a call returned.
pub(crate) struct CallResult<'a> {
    /// The result or the error.
    pub json: &'a [u8],
    pub is_error: bool,
    /// The message that holds the result, so that a worker needs no copy of it.
    pub(super) message: Option<&'a Bytes>,
    text: OnceLock<String>,
}

impl<'a> CallResult<'a> {
    pub fn new(json: &'a [u8], is_error: bool) -> Self {
        Self { json, is_error, message: None, text: OnceLock::new() }
    }

    /// A result that says by its `isError` whether it is an error.
    pub fn of_tool(json: &'a [u8]) -> Self {
        Self::new(json, json::is_true(json, &["isError"]))
    }

    /// The result in a reply to a request of this method. `None` if the call has no result yet, as
    /// with a question or a task that is still running.
    pub fn in_reply(method: Method, reply: &'a Message) -> Option<Self> {
        Some(Self { message: Some(reply.bytes()), ..Self::find(method, reply)? })
    }

    fn find(method: Method, reply: &'a Message) -> Option<Self> {
        if reply.kind() == Kind::Error {
            return Some(Self::new(reply.get(Key::Error)?, true));
        }
        let body = reply.get(Key::Result).unwrap_or(b"{}");
        let whole = || Some(Self::new(body, reply.get(Key::IsError) == Some(b"true")));
        let is_interim =
            matches!(method, Method::GetTask | Method::UpdateTask | Method::CancelTask)
                || reply.has_result_type("input_required")
                || reply.has_result_type("task")
                || reply.get(Key::Task).is_some();
        if !is_interim {
            return whole();
        }
        let (mut result, mut error) = (None, None);
        for (key, value) in json::members(body).filter(|(_, value)| *value != b"null") {
            match &*json::text(key).unwrap_or_default() {
                // A client may read these whatever else the reply claims to be.
                "content" | "structuredContent" | "contents" | "messages" => return whole(),
                "result" => result = result.or(Some(value)),
                "error" => error = error.or(Some(value)),
                _ => {}
            }
        }
        result.map(Self::of_tool).or_else(|| Some(Self::new(error?, true)))
    }

    /// Every string in the result, joined by newlines. A string is followed by those of its parts
    /// between quotes that have escapes, decoded, as redaction reads them.
    pub fn text(&self) -> Result<&str, String> {
        if let Some(text) = self.text.get() {
            return Ok(text);
        }
        let mut all = String::new();
        for_each_text(self.json, &mut |text| match text.kind {
            TextKind::String => append_text(&mut all, text.decoded, 0),
            TextKind::Key | TextKind::Number => Ok(()),
        })?;
        Ok(self.text.get_or_init(|| all))
    }

    /// The result's `structuredContent`.
    pub fn structured(&self) -> Result<Option<&'a [u8]>, Exceeded> {
        budget::spend(self.json.len())?;
        Ok(json::get(self.json, "structuredContent"))
    }
}

fn append_text(all: &mut String, text: &str, depth: usize) -> Result<(), String> {
    all.extend([if all.is_empty() { "" } else { "\n" }, text]);
    if depth == MAX_ENCODINGS || !text.contains('\\') {
        return Ok(());
    }
    for string in segments(text) {
        budget::spend(16 + string.len())?;
        if let Some(decoded) = unescape(&text[string]) {
            budget::allocate(decoded.len())?;
            append_text(all, &decoded, depth + 1)?;
        }
    }
    Ok(())
}
