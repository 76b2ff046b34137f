//! The result of calling a tool.

use std::sync::Arc;

use bytes::Bytes;
use mcpool_wire::{Key, Message, json};
use serde_json::Value;

use super::redact::Redactor;

/// What a tool returned.
#[derive(Clone, Debug)]
pub struct ToolResult {
    raw: Bytes,
    is_error: bool,
    /// Hides the server's secrets when an error result is rendered.
    pub(crate) redactor: Arc<Redactor>,
}

impl ToolResult {
    pub(crate) fn new(reply: &Message, redactor: Arc<Redactor>) -> Self {
        let raw = reply.share(Key::Result).filter(|raw| json::is_object(raw));
        Self {
            raw: raw.unwrap_or(Bytes::from_static(b"{}")),
            is_error: reply.get(Key::IsError) == Some(b"true"),
            redactor,
        }
    }

    /// A result that mcpool wrote itself, from its JSON.
    pub(crate) fn own(raw: Vec<u8>) -> Self {
        Self {
            is_error: json::is_true(&raw, &["isError"]),
            raw: raw.into(),
            redactor: Arc::default(),
        }
    }

    /// Whether the tool reports a failure of its own.
    pub fn is_error(&self) -> bool {
        self.is_error
    }

    /// The result's text blocks, one to a line.
    pub fn text(&self) -> String {
        let blocks = json::elements(json::get(&self.raw, "content").unwrap_or_default());
        blocks.filter_map(|block| json::get_text(block, "text")).collect::<Vec<_>>().join("\n")
    }

    /// The MCP result object, exactly as the server wrote it.
    pub fn json(&self) -> &str {
        str::from_utf8(&self.raw).unwrap_or("{}")
    }

    /// The MCP result object, parsed. Numbers beyond 64 bits lose digits; [`json`](Self::json)
    /// keeps them.
    pub fn to_value(&self) -> Value {
        to_value(&self.raw)
    }

    /// A result of the same server that holds other content blocks, so that a resource or a
    /// prompt can be rendered as a tool's result is.
    #[doc(hidden)]
    pub fn with_content(&self, blocks: Vec<Value>) -> ToolResult {
        let raw = Value::from_iter([("content", blocks)]).to_string().into();
        ToolResult { raw, ..self.clone() }
    }
}

/// Parses valid JSON text. Unlike `serde_json` alone, this accepts lone surrogates and numbers out
/// of range.
pub(crate) fn to_value(raw: &[u8]) -> Value {
    serde_json::from_slice(raw).unwrap_or_else(|_| match raw.first() {
        Some(b'{') => json::members(raw)
            .map(|(key, value)| (json::text(key).unwrap_or_default(), to_value(value)))
            .collect(),
        Some(b'[') => json::elements(raw).map(to_value).collect(),
        _ => json::text(raw).unwrap_or_else(|| String::from_utf8_lossy(raw)).into(),
    })
}
