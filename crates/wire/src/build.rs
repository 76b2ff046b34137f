//! Messages that mcpool writes itself.

use crate::json::Object;
use crate::{Frame, Method};

/// JSON-RPC and MCP error codes.
pub mod code {
    /// Not JSON.
    pub const PARSE_ERROR: i64 = -32700;
    /// Not a request.
    pub const INVALID_REQUEST: i64 = -32600;
    /// No such method.
    pub const METHOD_NOT_FOUND: i64 = -32601;
    /// Wrong parameters; in the modern era also an unknown resource.
    pub const INVALID_PARAMS: i64 = -32602;
    /// The receiver failed.
    pub const INTERNAL_ERROR: i64 = -32603;
    /// Legacy: no such resource.
    pub const RESOURCE_NOT_FOUND: i64 = -32002;
    /// Legacy: the user must visit a URL first.
    pub const URL_ELICITATION_REQUIRED: i64 = -32042;
    /// Modern: headers and body disagree.
    pub const HEADER_MISMATCH: i64 = -32020;
    /// Modern: the client lacks a capability.
    pub const MISSING_CAPABILITY: i64 = -32021;
    /// Modern: the revision is not supported.
    pub const UNSUPPORTED_VERSION: i64 = -32022;
    /// A question was refused.
    pub const REFUSED: i64 = -1;
}

fn envelope() -> Object {
    Object::new().raw("jsonrpc", "\"2.0\"")
}

/// A request.
pub fn request(id: &[u8], method: Method, params: &[u8]) -> Frame {
    envelope().raw("id", id).text("method", method.name()).raw("params", params).finish().into()
}

/// A notification.
pub fn notification(method: Method, params: Option<&[u8]>) -> Frame {
    envelope().text("method", method.name()).maybe("params", params).finish().into()
}

/// A reply with a result.
pub fn result(id: &[u8], result: &[u8]) -> Frame {
    envelope().raw("id", id).raw("result", result).finish().into()
}

/// A JSON-RPC error.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message} (code {code})")]
pub struct RpcError {
    /// One of [`code`], or a peer's own.
    pub code: i64,
    /// A sentence for a person or a model.
    pub message: String,
    /// Details, as JSON.
    pub data: Option<Vec<u8>>,
}

impl RpcError {
    /// An error without details.
    pub fn new(code: i64, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), data: None }
    }

    /// An [`code::INVALID_PARAMS`] error.
    pub fn invalid_params(message: impl Into<String>) -> Self {
        Self::new(code::INVALID_PARAMS, message)
    }

    /// The error that a reply carries.
    pub fn of(reply: &crate::Message) -> Self {
        Self {
            code: reply.error_code().unwrap_or(code::INTERNAL_ERROR),
            message: reply.error_text().into_owned(),
            data: reply.get(crate::Key::Data).map(<[u8]>::to_vec),
        }
    }

    /// Adds details.
    pub fn with_data(self, data: Object) -> Self {
        Self { data: Some(data.finish()), ..self }
    }

    /// The reply to the request with this id, which is `null` where it could not be read.
    pub fn reply(&self, id: &[u8]) -> Frame {
        let error = Object::new().integer("code", self.code).text("message", &self.message);
        let error = error.maybe("data", self.data.as_ref()).finish();
        envelope()
            .maybe("id", Some(id).filter(|id| *id != b"null"))
            .raw("error", error)
            .finish()
            .into()
    }
}

impl From<crate::WireError> for RpcError {
    fn from(error: crate::WireError) -> Self {
        Self::new(error.code(), error.to_string())
    }
}
