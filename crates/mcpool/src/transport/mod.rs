//! The MCP transports, which carry messages to and from one server.

mod http;
mod messages;
#[cfg(feature = "openapi")]
mod openapi;
mod stdio;

use std::sync::{Arc, Weak};

use mcpool_wire::framing::Parsed;
use mcpool_wire::headers::Param;
use mcpool_wire::{Frame, Message, Method, Version};

pub(crate) use self::http::HttpTransport;
#[cfg(feature = "openapi")]
pub(crate) use self::openapi::OpenApiTransport;
pub(crate) use self::stdio::StdioTransport;
#[cfg(test)]
pub(crate) use self::stdio::memory;
use crate::base::user_key::UserKey;
use crate::net::{Cause, Fault};

/// Handles what a transport reads. No method may block, since one reader serves all calls.
pub(crate) trait MessageHandler: Send + Sync {
    /// A message arrived. `stream_id` is the id of the request on whose HTTP response it came.
    fn on_message(&self, parsed: Parsed, stream_id: Option<u64>);

    /// Something other than a call failed, such as the listening stream.
    fn on_failure(&self, cause: Cause);

    /// The listening stream is back after a gap, in which notifications may have been lost.
    fn on_gap(&self);

    /// Nothing more will arrive.
    fn on_close(&self, cause: Cause);
}

/// The fields of a message that the HTTP transport repeats in headers.
#[derive(Clone, Copy)]
pub(crate) struct HeaderFields<'a> {
    /// The protocol revision. `None` until the handshake has agreed on one.
    pub version: Option<Version>,
    pub method: Method,
    /// The tool, prompt, resource or task that the request names.
    pub name: Option<&'a str>,
    /// Which of the `arguments` go into headers.
    pub mirrored: &'a [Param],
    pub arguments: &'a [u8],
    /// Whose call the message is, which decides its cookies. `None` for mcpool's own.
    pub user: Option<&'a UserKey>,
}

impl HeaderFields<'_> {
    pub fn new(version: Option<Version>, method: Method) -> Self {
        Self { version, method, name: None, mirrored: &[], arguments: b"{}", user: None }
    }
}

/// One open channel to a server.
pub(crate) enum Transport {
    Stdio(StdioTransport),
    Http(Arc<HttpTransport>),
    #[cfg(feature = "openapi")]
    OpenApi(Box<OpenApiTransport>),
}

impl Transport {
    /// Starts reading.
    pub fn start(&self, handler: Weak<dyn MessageHandler>) {
        match self {
            Self::Stdio(stdio) => stdio.start(handler),
            Self::Http(http) => http.start(handler),
            #[cfg(feature = "openapi")]
            Self::OpenApi(_) => {}
        }
    }

    /// Sends a request. Returns the reply if it comes on the request's own HTTP response; otherwise
    /// the reply goes to the handler.
    pub async fn request(
        &self,
        id: u64,
        frame: Frame,
        fields: HeaderFields<'_>,
    ) -> Result<Option<Message>, Fault> {
        match self {
            Self::Stdio(stdio) => stdio.send(Some(id), frame).map(|()| None),
            Self::Http(http) => http.request(id, frame, fields).await,
            #[cfg(feature = "openapi")]
            Self::OpenApi(api) => Box::pin(api.request(id, fields)).await.map(Some),
        }
    }

    /// Sends a notification or an answer, before anything that is sent after it returns.
    pub async fn send(&self, frame: Frame, fields: HeaderFields<'_>) -> Result<(), Fault> {
        match self {
            Self::Stdio(stdio) => stdio.send(None, frame),
            Self::Http(http) => http.send(frame, fields).await,
            #[cfg(feature = "openapi")]
            Self::OpenApi(_) => Ok(()),
        }
    }

    /// Sends a notification or an answer without waiting.
    pub fn send_detached(&self, frame: Frame, fields: HeaderFields<'static>) {
        match self {
            Self::Stdio(stdio) => drop(stdio.send(None, frame)),
            Self::Http(http) => http.send_detached(frame, fields),
            #[cfg(feature = "openapi")]
            Self::OpenApi(_) => {}
        }
    }

    /// Takes back a request that has not been written yet. Returns whether it could.
    pub fn retract(&self, id: u64) -> bool {
        matches!(self, Self::Stdio(stdio) if stdio.retract(id))
    }

    pub fn stdio(&self) -> Option<&StdioTransport> {
        match self {
            Self::Stdio(stdio) => Some(stdio),
            _ => None,
        }
    }

    /// The transport's name in a server's status.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Stdio(_) => "stdio",
            Self::Http(http) if http.is_legacy_sse() => "sse",
            Self::Http(_) => "http",
            #[cfg(feature = "openapi")]
            Self::OpenApi(_) => "openapi",
        }
    }

    /// Stops the child or ends the session, in the background.
    pub fn close(&self) {
        match self {
            Self::Stdio(stdio) => stdio.close(),
            Self::Http(http) => http.close(),
            #[cfg(feature = "openapi")]
            Self::OpenApi(_) => {}
        }
    }
}

impl Drop for Transport {
    fn drop(&mut self) {
        self.close();
    }
}
