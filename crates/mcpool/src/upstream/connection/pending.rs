//! The sender's handle to one request in flight.

use std::collections::VecDeque;
use std::future::poll_fn;

use mcpool_wire::json::Object;
use mcpool_wire::{Era, Kind, Message, Method};
use tokio::time::Instant;

use super::Connection;
use crate::caller::ClientId;
use crate::net::{Cause, Delivery, Fault};
use crate::upstream::state::RequestEvent;

/// A [`RequestEvent`] whose failure says whether the request was sent.
pub(crate) enum RequestStep {
    /// A notification or a question.
    Message(Message),
    End(Result<Message, Fault>),
}

#[derive(PartialEq)]
enum RequestStage {
    /// The server may be working on the request.
    Waiting,
    /// The server is not working on the request, which may still be in `InFlight`.
    Settled,
    /// The request is no longer in `InFlight`.
    Removed,
}

/// A request in flight. Dropping it before its end cancels it.
pub(crate) struct PendingRequest<'a> {
    connection: &'a Connection,
    pub id: u64,
    client: Option<ClientId>,
    stage: RequestStage,
}

impl<'a> PendingRequest<'a> {
    pub(super) fn new(connection: &'a Connection, id: u64, client: Option<ClientId>) -> Self {
        Self { connection, id, client, stage: RequestStage::Waiting }
    }

    /// Waits for the request's next notification or question, or for its end.
    pub async fn next(&mut self) -> RequestStep {
        match poll_fn(|context| self.connection.in_flight.lock().poll(self.id, context.waker()))
            .await
        {
            RequestEvent::Message(message) => RequestStep::Message(message),
            RequestEvent::End(end) => {
                self.stage = RequestStage::Removed;
                RequestStep::End(end.map_err(|cause| self.fault(cause)))
            }
        }
    }

    /// Turns a cause into a fault: "not sent" if the request can still be taken out of the
    /// transport's queue, and "unknown" otherwise.
    pub fn fault(&mut self, cause: Cause) -> Fault {
        if self.connection.transport.retract(self.id) { cause.not_sent() } else { cause.unknown() }
    }

    /// Records the outcome, and returns the notifications that came before it and are still unread.
    pub fn settle(&mut self, outcome: &Result<Message, Fault>) -> VecDeque<Message> {
        if self.stage == RequestStage::Waiting
            && !matches!(outcome, Err(Fault { delivery: Delivery::Unknown, .. }))
        {
            self.stage = RequestStage::Settled;
        }
        self.remove()
    }

    /// Removes the request, and cancels it if the server may be working on it. Unread questions go
    /// to another call or are refused. Unread notifications are returned.
    fn remove(&mut self) -> VecDeque<Message> {
        let connection = self.connection;
        let is_running = match std::mem::replace(&mut self.stage, RequestStage::Removed) {
            RequestStage::Removed => return VecDeque::new(),
            RequestStage::Settled => false,
            RequestStage::Waiting => !connection.transport.retract(self.id),
        };
        let mut unread = connection.in_flight.lock().remove(self.id, is_running, Instant::now());
        // Modern HTTP cancels by closing the stream, and a handshake cannot be cancelled.
        let needs_notification = connection.version().is_some_and(|version| {
            version.era() == Era::Legacy || connection.transport.stdio().is_some()
        });
        if is_running && needs_notification {
            let params = Object::new().integer("requestId", self.id).finish();
            connection.send_detached(
                mcpool_wire::notification(Method::Cancelled, Some(&params)),
                Method::Cancelled,
            );
        }
        unread.retain(|message| {
            if message.kind() == Kind::Request {
                connection.reassign_question(message, self.client);
            }
            message.kind() != Kind::Request
        });
        unread
    }
}

impl Drop for PendingRequest<'_> {
    fn drop(&mut self) {
        self.remove();
    }
}
