//! Carrying messages to and from one server.

mod http;
mod stdio;

use std::sync::{Arc, Weak};

use mcpool_wire::framing::Parsed;
use mcpool_wire::headers::Param;
use mcpool_wire::{Frame, Message, Method, Version};

pub(crate) use self::http::HttpLink;
pub(crate) use self::stdio::Pipe;
use crate::net::{Cause, Fault};

/// Takes what a link reads. No method may wait: the reader serves every call.
pub(crate) trait Receiver: Send + Sync {
    /// `stream_of` is the request on whose HTTP response this came.
    fn receive(&self, parsed: Parsed, stream_of: Option<u64>);

    /// Something beside the calls failed, such as the listening stream.
    fn disturbed(&self, cause: Cause);

    /// The listening stream is back after a gap, in which announcements may have been lost.
    fn missed(&self);

    /// Nothing more will arrive.
    fn closed(&self, cause: Cause);
}

/// What HTTP repeats of a message in its headers.
#[derive(Clone, Copy)]
pub(crate) struct Labels<'a> {
    /// `None` until the handshake has agreed on one.
    pub version: Option<Version>,
    pub method: Method,
    pub name: Option<&'a str>,
    pub mirrored: &'a [Param],
    pub arguments: &'a [u8],
}

impl Labels<'_> {
    pub fn new(version: Option<Version>, method: Method) -> Self {
        Self { version, method, name: None, mirrored: &[], arguments: b"{}" }
    }
}

/// One open channel to a server.
pub(crate) enum Link {
    Pipe(Pipe),
    Http(Arc<HttpLink>),
}

impl Link {
    /// Starts reading.
    pub fn start(&self, receiver: Weak<dyn Receiver>) {
        match self {
            Self::Pipe(pipe) => pipe.start(receiver),
            Self::Http(http) => http.start(receiver),
        }
    }

    /// Sends a request. Gives its reply where that comes on the request's own stream; otherwise
    /// the reply goes to the receiver.
    pub async fn request(
        &self,
        id: u64,
        frame: Frame,
        labels: Labels<'_>,
    ) -> Result<Option<Message>, Fault> {
        match self {
            Self::Pipe(pipe) => pipe.send(Some(id), frame).map(|()| None),
            Self::Http(http) => http.request(id, frame, labels).await,
        }
    }

    /// Sends a notification or an answer, before anything that is sent after it returns.
    pub async fn tell(&self, frame: Frame, labels: Labels<'_>) -> Result<(), Fault> {
        match self {
            Self::Pipe(pipe) => pipe.send(None, frame),
            Self::Http(http) => http.tell(frame, labels).await,
        }
    }

    /// Sends a notification or an answer without waiting.
    pub fn post(&self, frame: Frame, labels: Labels<'static>) {
        match self {
            Self::Pipe(pipe) => drop(pipe.send(None, frame)),
            Self::Http(http) => http.post(frame, labels),
        }
    }

    /// Takes back a request that has not left yet, and says whether it could.
    pub fn retract(&self, id: u64) -> bool {
        matches!(self, Self::Pipe(pipe) if pipe.retract(id))
    }

    pub fn pipe(&self) -> Option<&Pipe> {
        match self {
            Self::Pipe(pipe) => Some(pipe),
            Self::Http(_) => None,
        }
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Pipe(_) => "stdio",
            Self::Http(http) if http.is_legacy_sse() => "sse",
            Self::Http(_) => "http",
        }
    }

    /// Stops the child or ends the session, in the background.
    pub fn close(&self) {
        match self {
            Self::Pipe(pipe) => pipe.close(),
            Self::Http(http) => http.close(),
        }
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.close();
    }
}
