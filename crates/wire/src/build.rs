//! Messages that mcpool writes itself.

use crate::code;
use crate::error::WireError;
use crate::frame::Frame;
use crate::json::Object;
use crate::key::Key;
use crate::message::Message;
use crate::method::Method;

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
    pub fn of(reply: &Message) -> Self {
        Self {
            code: reply.error_code().unwrap_or(code::INTERNAL_ERROR),
            message: reply.error_text().into_owned(),
            data: reply.get(Key::Data).map(<[u8]>::to_vec),
        }
    }

    /// Adds details.
    pub fn with_data(self, data: Object) -> Self {
        Self { data: Some(data.finish()), ..self }
    }

    /// The error reply to the request with this id. An id of `null` stands for one that could not
    /// be read, and is left out.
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

impl From<WireError> for RpcError {
    fn from(error: WireError) -> Self {
        Self::new(error.code(), error.to_string())
    }
}
