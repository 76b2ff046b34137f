//! Responses to clients, and how mcpool's own failures are put into them.

use bytes::Bytes;
use mcpool::Failure;
use mcpool_wire::{Era, Frame, Key, Message, Method, RpcError};

/// The reply to one request.
pub(crate) struct Response {
    pub frame: Frame,
    /// The JSON-RPC error code, if this is an error. HTTP maps some codes to a status.
    pub error_code: Option<i64>,
    pub is_tool_error: bool,
}

impl Response {
    pub fn error(error: &RpcError, id: &[u8]) -> Self {
        Self { error_code: Some(error.code), ..error.reply(id).into() }
    }
}

impl From<Frame> for Response {
    fn from(frame: Frame) -> Self {
        Self { frame, error_code: None, is_tool_error: false }
    }
}

/// Why a request gets no result from a server.
pub(super) enum RequestError {
    /// A JSON-RPC error.
    Rpc(RpcError),
    /// mcpool failed the call.
    Failed(Failure),
}

impl From<RpcError> for RequestError {
    fn from(error: RpcError) -> Self {
        Self::Rpc(error)
    }
}

impl From<Failure> for RequestError {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl From<mcpool::Error> for RequestError {
    fn from(error: mcpool::Error) -> Self {
        match error {
            mcpool::Error::Failed(failure) => Self::Failed(failure),
            other => Self::Rpc(RpcError::invalid_params(other.to_string())),
        }
    }
}

pub(super) type Outcome = Result<Response, RequestError>;

/// How a failure is reported to the client.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FailureFormat {
    /// As a tool result with `isError`, because that is what a model reads.
    ToolResult(Era),
    /// As a JSON-RPC error.
    Error,
}

/// What is needed to fail a request later, without keeping the request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct PendingRequest {
    pub id: Bytes,
    pub format: FailureFormat,
}

impl PendingRequest {
    pub fn of(request: &Message, era: Era) -> Self {
        let wants_task = era == Era::Legacy && request.get(Key::Task).is_some();
        let is_tool_call = request.method() == Method::CallTool && !wants_task;
        let format =
            if is_tool_call { FailureFormat::ToolResult(era) } else { FailureFormat::Error };
        Self { id: Bytes::copy_from_slice(request.id()), format }
    }

    /// The response that reports `failure`.
    pub fn failed(&self, failure: &Failure) -> Response {
        match self.format {
            FailureFormat::ToolResult(era) => {
                mcpool_wire::result(&self.id, &failure.to_tool_result(era)).into()
            }
            FailureFormat::Error => Response::error(&failure.to_rpc_error(), &self.id),
        }
    }
}
