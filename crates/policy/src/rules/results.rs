//! The text in a server's reply: for rules to read, and to redact.

use std::borrow::Cow;
use std::sync::OnceLock;

use mcpool_wire::json::{self, Object};
use mcpool_wire::{Key, Kind, Message, Method};
use regex::NoExpand;

use super::Redaction;

/// Members that are the protocol's own words or handles, and break the reply if they change.
#[rustfmt::skip]
const STRUCTURAL: &[&str] = &[
    "type", "mimeType", "blob", "role", "audience", "resultType", "requestState", "cacheScope",
    "taskId", "status", "createdAt", "lastUpdatedAt", "method", "mode", "level", "progressToken",
];

/// What a call gave back.
pub(crate) struct Returned<'a> {
    /// The result or the error.
    pub json: &'a [u8],
    pub is_error: bool,
    text: OnceLock<String>,
}

impl<'a> Returned<'a> {
    pub fn new(json: &'a [u8], is_rpc_error: bool) -> Self {
        Self {
            json,
            is_error: is_rpc_error || json::is_true(json, &["isError"]),
            text: OnceLock::new(),
        }
    }

    /// The outcome in a reply to a request of this method. `None` if it has none yet, as with a
    /// question or a task that is still running.
    pub fn of(method: Method, reply: &'a Message) -> Option<Self> {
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

    /// Every string in it, one after another on new lines.
    pub fn text(&self) -> &str {
        self.text.get_or_init(|| {
            let mut all = String::new();
            change_texts(self.json, false, &mut |text, is_string| {
                if is_string {
                    all.extend([if all.is_empty() { "" } else { "\n" }, text]);
                }
                None
            });
            all
        })
    }

    pub fn structured(&self) -> Option<&'a [u8]> {
        json::get(self.json, "structuredContent")
    }
}

/// `raw` without what the redactions match, or `None` if they match nothing.
pub(crate) fn redact(raw: &[u8], redactions: &[&Redaction]) -> Option<Vec<u8>> {
    change_texts(raw, false, &mut |original, _| {
        let mut changed: Option<String> = None;
        for Redaction { patterns, replacement } in redactions {
            for pattern in patterns {
                let text = changed.as_deref().unwrap_or(original);
                if let Cow::Owned(text) = pattern.replace_all(text, NoExpand(replacement)) {
                    changed = Some(text);
                }
            }
        }
        changed
    })
}

/// Gives `change` each string, and in the server's own data each key and number too, with whether
/// it is a string value. What it does not replace keeps its exact text.
fn change_texts(
    raw: &[u8],
    is_data: bool,
    change: &mut impl FnMut(&str, bool) -> Option<String>,
) -> Option<Vec<u8>> {
    match raw.first()? {
        b'"' => change(&json::text(raw)?, true).map(|text| json::quote(&text)),
        b'-' | b'0'..=b'9' if is_data => {
            change(str::from_utf8(raw).ok()?, false).map(|text| json::quote(&text))
        }
        b'[' => {
            let mut changes = Vec::new();
            for (at, item) in json::elements(raw).enumerate() {
                changes.extend(change_texts(item, is_data, change).map(|new| (at, new)));
            }
            let mut changes = (!changes.is_empty()).then(|| changes.into_iter().peekable())?;
            Some(json::array(json::elements(raw).enumerate().map(|(at, item)| {
                changes
                    .next_if(|(changed, _)| *changed == at)
                    .map_or(Cow::Borrowed(item), |(_, new)| new.into())
            })))
        }
        b'{' => change_members(raw, is_data, change),
        _ => None,
    }
}

fn change_members(
    raw: &[u8],
    is_data: bool,
    change: &mut impl FnMut(&str, bool) -> Option<String>,
) -> Option<Vec<u8>> {
    let mut copy: Option<Object> = None;
    for (at, (key, value)) in json::members(raw).enumerate() {
        let name = json::text(key).unwrap_or_default();
        let is_binary = || name == "data" && json::get(raw, "mimeType").is_some();
        let is_kept = name.starts_with("io.modelcontextprotocol/")
            || (!is_data && (STRUCTURAL.contains(&&*name) || is_binary()));
        let holds_data = is_data || ["structuredContent", "data", "_meta"].contains(&&*name);
        let new_key = if is_data && !is_kept {
            change(&name, false).map(|it| json::quote(&it))
        } else {
            None
        };
        let new_value = if is_kept { None } else { change_texts(value, holds_data, change) };
        if copy.is_none() && (new_key.is_some() || new_value.is_some()) {
            copy = Some(
                json::members(raw)
                    .take(at)
                    .fold(Object::new(), |copy, (key, value)| copy.member(key, value)),
            );
        }
        copy = copy.map(|copy| {
            copy.member(new_key.as_deref().unwrap_or(key), new_value.as_deref().unwrap_or(value))
        });
    }
    copy.map(Object::finish)
}
