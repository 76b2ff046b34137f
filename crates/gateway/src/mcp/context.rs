//! The context in which a request is handled.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use http::HeaderMap;
use mcpool::internal::calls::{Answer, Caller, Client, Job, Question, offload};
use mcpool::{Failure, FailureKind};
use mcpool_wire::json::Object;
use mcpool_wire::{Era, Key, Message, RpcError, code};

use super::outbound::{OutboundQueue, forward_notification};
use super::response::Response;
use super::service::McpService;
use super::session::{InitializedSession, Session};
use crate::auth::{Access, Permit};

/// One request, who sent it, and where its notifications and questions go.
#[derive(Clone, Copy)]
pub(super) struct RequestContext<'a> {
    pub mcp: &'a McpService,
    pub access: &'a Access,
    /// `None` for a modern request over HTTP.
    pub session: Option<&'a Session>,
    /// The result of the handshake, for a legacy client.
    pub initialized: Option<&'a InitializedSession>,
    pub request: &'a Message,
    pub client: &'a Client,
    /// Takes the messages that precede the response.
    pub queue: &'a Arc<OutboundQueue>,
    /// The HTTP headers, for a modern request over HTTP.
    pub headers: Option<&'a HeaderMap>,
}

impl RequestContext<'_> {
    /// A string parameter, or the error that says that it is missing.
    pub fn required(&self, key: Key) -> Result<std::borrow::Cow<'_, str>, RpcError> {
        self.request.text(key).ok_or_else(|| {
            RpcError::invalid_params(format!(
                "The request needs a string in params.{}.",
                key.name()
            ))
        })
    }

    /// A result that mcpool makes itself, with these members.
    pub fn result(&self, members: Object) -> Response {
        let result_type = (self.client.era == Era::Modern).then_some("\"complete\"");
        mcpool_wire::result(self.request.id(), &members.maybe("resultType", result_type).finish())
            .into()
    }

    /// Moves the rest of the request to blocking threads, if it is about to read this many bytes.
    pub async fn offload_if_large(&self, bytes: usize) {
        if Job::is_large(bytes) {
            offload(&self.access.principal.id).await;
        }
    }

    /// Counts the request against the caller's `limits.calls_in_flight`.
    pub fn acquire_call_permit(self) -> Result<Permit, Failure> {
        acquire_call_permit(self.access, self.mcp.limits.calls_in_flight)
    }

    pub fn no_such_resource(self, uri: &str) -> RpcError {
        let code = if self.client.era == Era::Modern {
            code::INVALID_PARAMS
        } else {
            code::RESOURCE_NOT_FOUND
        };
        RpcError::new(code, "Resource not found; list the resources to see their URIs.")
            .with_data(Object::new().text("uri", uri))
    }
}

/// Counts a call against the `limit` of its caller's calls in flight.
pub(super) fn acquire_call_permit(access: &Access, limit: usize) -> Result<Permit, Failure> {
    access.principal.calls.try_acquire(limit).ok_or_else(|| {
        let message = format!("This caller already has {limit} calls in flight (limits.calls_in_flight). The call was not sent.");
        Failure::new(FailureKind::RateLimited, message).with_retry_after(std::time::Duration::from_secs(1))
    })
}

/// Passes a server's notifications and questions to the client. Only a legacy client can be asked
/// in the middle of its call; a modern one is asked through a `QuestionBridge`.
impl Caller for RequestContext<'_> {
    fn client(&self) -> &Client {
        self.client
    }

    fn notify(&self, notification: &Message) {
        forward_notification(
            notification,
            self.client,
            self.request.get(Key::ProgressToken),
            self.queue,
        );
    }

    fn ask(&self, question: Question) -> BoxFuture<'_, Answer> {
        match self.initialized {
            Some(InitializedSession { legacy_client, .. }) => {
                Box::pin(legacy_client.ask_on(self.queue, question))
            }
            None => self.client.ask(question),
        }
    }

    fn gone(&self) -> BoxFuture<'_, ()> {
        Box::pin(self.queue.client_gone(self.session.map(|session| &session.input_closed)))
    }
}
