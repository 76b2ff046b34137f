//! The server side of MCP, for clients of both eras and independent of the transport.
//!
//! A transport gives a client's messages to [`intake`], which makes a future for each request. That
//! future runs one of the [`handlers`] with a `RequestContext`.

mod context;
mod handlers;
mod intake;
mod login_link;
pub(crate) mod modern;
mod outbound;
mod questions;
mod response;
mod service;
mod session;
mod tasks;

pub(crate) use self::intake::{
    ResponseFuture, accept, accept_piped, accept_stateless, invalid_message, parse_packet,
};
pub(crate) use self::login_link::LoginLinks;
pub(crate) use self::outbound::{OutboundQueue, QueueReader};
pub(crate) use self::questions::node_token_in;
pub(crate) use self::response::{FailureFormat, PendingRequest, Response};
pub(crate) use self::service::McpService;
pub(crate) use self::session::{
    OpenError, Session, SessionId, SessionRegistry, SessionToken, node_in_question_id,
};
