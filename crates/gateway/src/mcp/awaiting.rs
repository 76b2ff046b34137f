//! Telling a client that mcpool itself failed its request.

use bytes::Bytes;
use mcpool::Failure;
use mcpool_wire::json::{self, Object};
use mcpool_wire::{Era, Key, Message, Method, RpcError, code};

use super::Response;

/// Where a failure goes in a reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    /// A model reads a tool's result, so that is where it is told.
    ToolResult(Era),
    Error,
}

/// A request that has no reply yet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Awaiting {
    pub id: Bytes,
    pub form: Form,
}

impl Awaiting {
    pub fn of(request: &Message, era: Era) -> Self {
        let wants_task = era == Era::Legacy && request.get(Key::Task).is_some();
        let is_tool_call = request.method() == Method::CallTool && !wants_task;
        let form = if is_tool_call { Form::ToolResult(era) } else { Form::Error };
        Self { id: Bytes::copy_from_slice(request.id()), form }
    }

    pub fn failed(&self, failure: &Failure) -> Response {
        let wait = failure.retry_after().map(|wait| wait.as_millis().max(1).to_string());
        let details =
            Object::new().text("kind", failure.kind().as_str()).maybe("retry_after_ms", wait);
        let details = Object::new().raw("mcpool/error", details.finish());
        let Form::ToolResult(era) = self.form else {
            let error = RpcError::new(code::INTERNAL_ERROR, failure.to_string());
            return Response::error(&error.with_data(details), &self.id);
        };
        let text = Object::new().text("type", "text").text("text", &failure.to_string());
        let result = Object::new()
            .raw("content", json::array([text.finish()]))
            .raw("isError", "true")
            .raw("_meta", details.finish())
            .maybe("resultType", (era == Era::Modern).then_some("\"complete\""));
        mcpool_wire::result(&self.id, &result.finish()).into()
    }
}
