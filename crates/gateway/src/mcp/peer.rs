//! A legacy client, as its handshake described it, and the questions put to it.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use mcpool::internal::{Answer, Caller, Client, ListKind, Listener, Question};
use mcpool_wire::json::{self, Object};
use mcpool_wire::{Key, Kind, LogLevel, Message, Method, RpcError, Version, code};
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::outlet::Outlet;

#[derive(Default)]
struct Asked {
    last_id: u64,
    waiting: HashMap<u64, oneshot::Sender<Answer>>,
    has_hung_up: bool,
}

pub(crate) struct Peer {
    pub client: Client,
    pub version: Version,
    pub log_level: Mutex<Option<LogLevel>>,
    /// Its standing stream.
    outlet: Arc<Outlet>,
    asked: Mutex<Asked>,
    /// In a cluster, the ids of questions are `<node>-<number>`, so that answers find their way.
    node: Option<Arc<str>>,
}

impl Peer {
    /// `params` are those of `initialize`.
    pub fn new(params: &[u8], client: Client, outlet: Arc<Outlet>, node: Option<Arc<str>>) -> Self {
        let wanted =
            json::get_text(params, "protocolVersion").and_then(|name| Version::parse(&name));
        // Copies, so that a long session does not pin the buffer that the request came in.
        let copy = |key| {
            json::get(params, key)
                .filter(|raw| json::is_object(raw) && raw.len() <= MAX_GREETING)
                .map(Bytes::copy_from_slice)
        };
        Self {
            client: Client {
                capabilities: copy("capabilities").unwrap_or(client.capabilities),
                info: copy("clientInfo"),
                ..client
            },
            version: wanted.unwrap_or(Version::LEGACY).min(Version::LEGACY),
            log_level: Mutex::default(),
            outlet,
            asked: Mutex::default(),
            node,
        }
    }

    /// The id of a question, as JSON.
    fn spell(&self, number: u64) -> String {
        self.node.as_ref().map_or_else(|| number.to_string(), |node| format!("\"{node}-{number}\""))
    }

    fn number_in(&self, id: &[u8]) -> Option<u64> {
        let Some(node) = &self.node else { return json::number(id) };
        json::text(id)?.strip_prefix(&**node)?.strip_prefix('-')?.parse().ok()
    }

    /// Sends a question on `outlet`, and waits for its answer.
    pub async fn ask_on(&self, outlet: &Outlet, mut question: Question) -> Answer {
        let (sender, answer) = oneshot::channel();
        let id = {
            let mut asked = self.asked.lock();
            asked.last_id += 1;
            let id = asked.last_id;
            if asked.has_hung_up {
                return Err(gone());
            }
            asked.waiting.insert(id, sender);
            id
        };
        let _withdrawal = Withdrawal { peer: self, outlet, id };
        // Only the legacy era names a URL elicitation.
        if question.is_url() && json::get(&question.params, "elicitationId").is_none() {
            question.params = json::with(
                &question.params,
                "elicitationId",
                Some(&json::quote(&format!("mcpool-{}", self.spell(id).trim_matches('"')))),
            )
            .into();
        }
        outlet.send(mcpool_wire::request(
            self.spell(id).as_bytes(),
            question.method,
            &question.params,
        ));
        answer.await.unwrap_or_else(|_| Err(gone()))
    }

    pub fn take_answer(&self, reply: &Message) {
        let answer = match reply.kind() {
            Kind::Result => Ok(reply.share(Key::Result).unwrap_or(Bytes::from_static(b"{}"))),
            _ => Err(RpcError::of(reply)),
        };
        self.settle(reply.id(), answer);
    }

    pub fn settle(&self, id: &[u8], answer: Answer) {
        if let Some(waiting) =
            self.number_in(id).and_then(|id| self.asked.lock().waiting.remove(&id))
        {
            let _ = waiting.send(answer);
        }
    }

    /// No answer can come any more.
    pub fn hang_up(&self) {
        let mut asked = self.asked.lock();
        asked.has_hung_up = true;
        asked.waiting.clear();
    }
}

/// The node that asked the question with this id.
pub(crate) fn asker_of(id: &[u8]) -> Option<&str> {
    Some(str::from_utf8(id).ok()?.strip_prefix('"')?.split_once('-')?.0)
}

/// Bounds what each of many sessions keeps of its handshake.
const MAX_GREETING: usize = 32 * 1024;

fn gone() -> RpcError {
    RpcError::new(code::REFUSED, "The client has gone.")
}

/// Tells the client when a question no longer needs its answer.
struct Withdrawal<'a> {
    peer: &'a Peer,
    outlet: &'a Outlet,
    id: u64,
}

impl Drop for Withdrawal<'_> {
    fn drop(&mut self) {
        if self.peer.asked.lock().waiting.remove(&self.id).is_some() {
            let params = Object::new().raw("requestId", self.peer.spell(self.id)).finish();
            self.outlet.send(mcpool_wire::notification(Method::Cancelled, Some(&params)));
        }
    }
}

impl Caller for Peer {
    fn client(&self) -> &Client {
        &self.client
    }

    fn notify(&self, notification: &Message) {
        let is_wanted = notification.method() != Method::Log
            || self
                .log_level
                .lock()
                .is_some_and(|wanted| LogLevel::of(notification) >= Some(wanted));
        if is_wanted {
            self.outlet.offer(notification.edit().finish());
        }
    }

    fn ask(&self, question: Question) -> BoxFuture<'_, Answer> {
        Box::pin(self.ask_on(&self.outlet, question))
    }
}

impl Listener for Peer {
    fn list_changed(&self, kind: ListKind) {
        self.outlet.offer(mcpool_wire::notification(kind.notification(), None));
    }
}
