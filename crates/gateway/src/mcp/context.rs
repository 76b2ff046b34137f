//! The context in which a request is handled.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use http::HeaderMap;
use mcpool::internal::{Answer, Caller, Client, Question};
use mcpool::{Failure, FailureKind};
use mcpool_wire::json::Object;
use mcpool_wire::{Era, Key, Message, RpcError, code};

use super::outbound::{OutboundQueue, forward_notification};
use super::response::Response;
use super::service::McpService;
use super::session::{InitializedSession, Session};
use crate::auth::{Access, Permit};

/// One request, and all that is known of who sent it.
#[derive(Clone, Copy)]
pub(super) struct RequestContext<'a> {
    pub mcp: &'a McpService,
    pub access: &'a Access,
    pub session: Option<&'a Session>,
    /// Set for a legacy client.
    pub initialized: Option<&'a InitializedSession>,
    pub request: &'a Message,
    pub client: &'a Client,
    /// Takes what comes before the response.
    pub queue: &'a Arc<OutboundQueue>,
    /// Set for a modern request over HTTP.
    pub headers: Option<&'a HeaderMap>,
}

impl RequestContext<'_> {
    pub fn required(&self, key: Key) -> Result<std::borrow::Cow<'_, str>, RpcError> {
        self.request.text(key).ok_or_else(|| {
            RpcError::invalid_params(format!(
                "The request needs a string in params.{}.",
                key.name()
            ))
        })
    }

    /// A result of mcpool's own.
    pub fn result(&self, members: Object) -> Response {
        let result_type = (self.client.era == Era::Modern).then_some("\"complete\"");
        mcpool_wire::result(self.request.id(), &members.maybe("resultType", result_type).finish())
            .into()
    }

    pub fn acquire_call_permit(self) -> Result<Permit, Failure> {
        let limit = self.mcp.limits.calls_in_flight;
        self.access.principal.calls.try_acquire(limit).ok_or_else(|| {
            let message = format!("This caller already has {limit} calls in flight (limits.calls_in_flight). The call was not sent.");
            Failure::new(FailureKind::RateLimited, message).with_retry_after(std::time::Duration::from_secs(1))
        })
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

/// A client that is asked in the middle of its call: a legacy one.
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
            Some(InitializedSession { peer, .. }) => Box::pin(peer.ask_on(self.queue, question)),
            None => self.client.ask(question),
        }
    }
}
