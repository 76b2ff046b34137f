//! What a server reports while a call runs: its progress and its log messages.

use mcpool_wire::{Message, json};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::tool_result::to_value;

/// How far a call has come.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Progress {
    /// The work that is done, in the server's own unit.
    pub progress: f64,
    /// All the work, if the server knows.
    pub total: Option<f64>,
    /// What the server says it is doing.
    pub message: Option<String>,
}

impl Progress {
    pub(crate) fn of(notification: &Message) -> Option<Self> {
        let params = notification.body();
        let number = |key| str::from_utf8(json::get(params, key)?).ok()?.parse().ok();
        let message = json::get_text(params, "message").map(Into::into);
        Some(Self { progress: number("progress")?, total: number("total"), message })
    }
}

/// The severity of a server's log message, least severe first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "these are the levels of syslog")]
#[non_exhaustive]
pub enum LogLevel {
    Debug,
    Info,
    Notice,
    Warning,
    Error,
    Critical,
    Alert,
    Emergency,
}

impl LogLevel {
    pub(crate) fn on_wire(self) -> Option<mcpool_wire::LogLevel> {
        mcpool_wire::LogLevel::parse(serde_json::json!(self).as_str()?)
    }
}

/// A log message that a server sent during a call.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct LogMessage {
    /// Its severity. An unknown one counts as `Info`.
    pub level: LogLevel,
    /// The part of the server that wrote it.
    pub logger: Option<String>,
    /// A text, or any other value.
    pub data: Value,
}

impl LogMessage {
    pub(crate) fn of(notification: &Message) -> Self {
        let member = |key| json::get(notification.body(), key).unwrap_or(b"null");
        Self {
            level: serde_json::from_slice(member("level")).unwrap_or(LogLevel::Info),
            logger: json::text(member("logger")).map(Into::into),
            data: to_value(member("data")),
        }
    }
}
