//! The result of a call, as rules read it.

use std::sync::OnceLock;

use mcpool_wire::{Key, Kind, Message, Method, json};

use super::texts::replace_texts;

/// What a call returned.
pub(crate) struct CallResult<'a> {
    /// The result or the error.
    pub json: &'a [u8],
    pub is_error: bool,
    text: OnceLock<String>,
}

impl<'a> CallResult<'a> {
    pub fn new(json: &'a [u8], is_rpc_error: bool) -> Self {
        Self {
            json,
            is_error: is_rpc_error || json::is_true(json, &["isError"]),
            text: OnceLock::new(),
        }
    }

    /// The result in a reply to a request of this method. `None` if the call has no result yet, as
    /// with a question or a task that is still running.
    pub fn in_reply(method: Method, reply: &'a Message) -> Option<Self> {
        if reply.kind() == Kind::Error {
            return Some(Self::new(reply.get(Key::Error)?, true));
        }
        let body = reply.get(Key::Result).unwrap_or(b"{}");
        let has = |key: &str| json::get(body, key).is_some();
        let is_interim =
            matches!(method, Method::GetTask | Method::UpdateTask | Method::CancelTask)
                || reply.has_result_type("input_required")
                || reply.has_result_type("task")
                || reply.get(Key::Task).is_some();
        // A client may read these whatever else the reply claims to be.
        if !is_interim
            || ["content", "structuredContent", "contents", "messages"].into_iter().any(has)
        {
            return Some(Self::new(body, false));
        }
        let result = json::get(body, "result").map(|result| Self::new(result, false));
        result.or_else(|| Some(Self::new(json::get(body, "error")?, true)))
    }

    /// Every string in the result, joined by newlines.
    pub fn text(&self) -> &str {
        self.text.get_or_init(|| {
            let mut all = String::new();
            replace_texts(self.json, false, &mut |text, is_string| {
                if is_string {
                    all.extend([if all.is_empty() { "" } else { "\n" }, text]);
                }
                None
            });
            all
        })
    }

    /// The result's `structuredContent`.
    pub fn structured(&self) -> Option<&'a [u8]> {
        json::get(self.json, "structuredContent")
    }
}
