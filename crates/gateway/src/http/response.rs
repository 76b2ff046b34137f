//! The HTTP responses of the MCP routes.

use std::fmt::Display;

use bytes::Bytes;
use http::{HeaderValue, StatusCode, header};
use mcpool_wire::{Frame, RpcError, code};

use super::body::{EventStream, ResponseBody};
use crate::mcp::OpenError;

pub(crate) type HttpResponse = http::Response<ResponseBody>;

pub(super) fn json(status: StatusCode, frame: Frame) -> HttpResponse {
    let mut response = HttpResponse::new(ResponseBody::Whole(Some(frame)));
    *response.status_mut() = status;
    response
        .headers_mut()
        .insert(header::CONTENT_TYPE, const { HeaderValue::from_static("application/json") });
    response
}

pub(super) fn empty(status: StatusCode) -> HttpResponse {
    let mut response = HttpResponse::new(ResponseBody::Whole(None));
    *response.status_mut() = status;
    response
}

pub(super) fn events(events: EventStream) -> HttpResponse {
    let mut response = HttpResponse::new(ResponseBody::EventStream(Box::new(events)));
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("text/event-stream"));
    headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-cache, no-transform"));
    headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
    response
}

/// A request that is refused before any work begins. Its body is a JSON-RPC error.
pub(crate) struct Rejection {
    status: StatusCode,
    error: RpcError,
    id: Option<Bytes>,
    challenge: Option<Box<str>>,
}

impl From<OpenError> for Rejection {
    fn from(error: OpenError) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, error)
    }
}

impl Rejection {
    pub fn new(status: StatusCode, message: impl Display) -> Self {
        Self::of(status, RpcError::new(code::INVALID_REQUEST, message.to_string()))
    }

    pub fn of(status: StatusCode, error: RpcError) -> Self {
        Self { status, error, id: None, challenge: None }
    }

    /// Sets the `WWW-Authenticate` header.
    pub fn with_challenge(self, challenge: Option<String>) -> Self {
        Self { challenge: challenge.map(Into::into), ..self }
    }

    /// Sets the id of the JSON-RPC error, which is otherwise `null`.
    pub fn with_id(self, id: &[u8]) -> Self {
        Self { id: Some(Bytes::copy_from_slice(id)), ..self }
    }

    pub fn into_response(self) -> HttpResponse {
        let mut response =
            json(self.status, self.error.reply(self.id.as_deref().unwrap_or(b"null")));
        let extra = match self.status {
            StatusCode::METHOD_NOT_ALLOWED => Some((header::ALLOW, "GET, POST, DELETE")),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
                Some((header::RETRY_AFTER, "1"))
            }
            _ => None,
        };
        response
            .headers_mut()
            .extend(extra.map(|(name, value)| (name, HeaderValue::from_static(value))));
        if let Some(Ok(challenge)) = self.challenge.as_deref().map(HeaderValue::from_str) {
            response.headers_mut().insert(header::WWW_AUTHENTICATE, challenge);
        }
        response
    }
}
