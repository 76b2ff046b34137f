//! A JSON-RPC message, kept as both its text and its value.

use std::fmt;
use std::ops::Deref;

use serde_json::Value;
use serde_json::value::RawValue;

/// A message as it crossed the wire. It dereferences to its JSON value.
#[derive(Clone)]
pub struct Message {
    raw: String,
    json: Value,
}

impl Message {
    /// Reads `raw`. Text that is not JSON has the value `null`.
    pub fn new(raw: impl Into<String>) -> Self {
        let raw = raw.into();
        let json = serde_json::from_str(&raw)
            // serde refuses the lone surrogate that some tests send, so it is replaced.
            .or_else(|_| serde_json::from_str(&raw.replace(r#"\ud83d""#, r#"\ufffd""#)))
            .unwrap_or(Value::Null);
        Self { raw, json }
    }

    /// The members of a batch, or else the one message.
    pub fn split(raw: &str) -> Vec<Self> {
        match serde_json::from_str::<Vec<&RawValue>>(raw) {
            Ok(members) => members.iter().map(|member| Self::new(member.get())).collect(),
            Err(_) => vec![Self::new(raw)],
        }
    }

    /// The exact text.
    pub fn raw(&self) -> &str {
        &self.raw
    }

    /// The method, or `""` for a response.
    pub fn method(&self) -> &str {
        self.json["method"].as_str().unwrap_or_default()
    }

    /// Whether the message is a request, which expects a response.
    pub fn is_request(&self) -> bool {
        self.json.get("method").is_some() && self.json.get("id").is_some()
    }

    /// The result. Panics on an error response.
    #[track_caller]
    pub fn result(&self) -> &Value {
        match self.json.get("result") {
            Some(result) => result,
            None => panic!("expected a result: {self:?}"),
        }
    }

    /// The code of an error response.
    pub fn code(&self) -> Option<i64> {
        self.json["error"]["code"].as_i64()
    }

    /// Whether this is an error response or a tool result with `isError`.
    pub fn is_failure(&self) -> bool {
        self.json.get("result").is_none() || self.json["result"]["isError"] == true
    }

    /// The text of a tool result. Panics on any failure.
    #[track_caller]
    pub fn text(&self) -> &str {
        match self.json["result"]["content"][0]["text"].as_str() {
            Some(text) if !self.is_failure() => text,
            _ => panic!("expected a successful text result: {self:?}"),
        }
    }

    /// What a scripted server reported about the call: `server`, `pid`, `tool`, `session` and
    /// `answers`.
    #[track_caller]
    pub fn report(&self) -> &Value {
        let report = &self.result()["structuredContent"];
        assert!(report.is_object(), "expected a scripted server's result: {self:?}");
        report
    }

    /// The pid of the process that served the call.
    #[track_caller]
    pub fn pid(&self) -> u32 {
        serde_json::from_value(self.report()["pid"].clone()).expect("a pid")
    }

    /// The kind of a failure that mcpool itself reported as a tool result.
    pub fn failure(&self) -> Option<&str> {
        let kind = self.json["result"]["_meta"]["mcpool/error"]["kind"].as_str();
        kind.filter(|_| self.is_failure())
    }
}

impl Deref for Message {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.json
    }
}

impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.raw[..self.raw.floor_char_boundary(2000)])
    }
}

/// Merges `extra` into `base`, recursively. Where they are not both objects, `extra` wins.
pub fn merged(mut base: Value, extra: Value) -> Value {
    match (&mut base, extra) {
        (Value::Object(fields), Value::Object(extra)) => {
            for (key, value) in extra {
                let old = fields.remove(&key).unwrap_or_default();
                fields.insert(key, merged(old, value));
            }
            base
        }
        (_, extra) => extra,
    }
}
