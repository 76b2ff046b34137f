//! The client's end of a relayed call: where its progress and its questions go.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use mcpool::internal::{Answer, Caller, Client, Question};
use mcpool_wire::{Era, Key, LogLevel, Message, Method};

use super::outlet::Outlet;
use super::{Exchange, Greeted};

/// Passes a notification on, if the client asked for its kind. `token` is its own progress token.
pub(super) fn forward(
    notification: &Message,
    client: &Client,
    token: Option<&[u8]>,
    outlet: &Outlet,
) {
    let mut edit = notification.edit();
    let is_wanted = match (notification.method(), client.log_level) {
        (Method::Progress, _) => token.map(|token| edit.set(Key::ReportedToken, token)).is_some(),
        (Method::Log, Some(wanted)) => LogLevel::of(notification) >= Some(wanted),
        // Only the legacy era lets a server log unasked.
        (Method::Log | Method::ElicitationComplete | Method::TaskStatus, _) => {
            client.era == Era::Legacy
        }
        _ => true,
    };
    if is_wanted {
        outlet.offer(edit.finish());
    }
}

/// The stream of the request that is waiting for a modern call now.
pub(super) struct Attachment {
    pub outlet: Arc<Outlet>,
    pub token: Option<Bytes>,
}

/// A client that is asked in the middle of its call: a legacy one.
impl Caller for Exchange<'_> {
    fn client(&self) -> &Client {
        self.client
    }

    fn notify(&self, notification: &Message) {
        forward(notification, self.client, self.request.get(Key::ProgressToken), self.outlet);
    }

    fn ask(&self, question: Question) -> BoxFuture<'_, Answer> {
        match self.greeted {
            Some(Greeted { peer, .. }) => Box::pin(peer.ask_on(self.outlet, question)),
            None => self.client.ask(question),
        }
    }
}
