//! A legacy client, as its handshake described it, and the questions that it has been asked.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use mcpool::internal::calls::{Answer, Caller, Client, Holds, ListKind, Listener, Question};
use mcpool_wire::json::{self, Object};
use mcpool_wire::{Key, Kind, LogLevel, Message, Method, RpcError, Version, code};
use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::mcp::outbound::OutboundQueue;

/// How long a client that lost its stream has to resume it, while its question holds a call.
const RESUME_WAIT: Duration = Duration::from_secs(30);
/// The same while the question holds a whole process. The official SDKs come back after a second.
const SHORT_RESUME_WAIT: Duration = Duration::from_secs(3);

/// The questions that wait for the client's answer, by number.
#[derive(Default)]
struct OpenQuestions {
    last_id: u64,
    waiting: HashMap<u64, oneshot::Sender<Answer>>,
    is_input_closed: bool,
}

/// A client that has sent `initialize`. It receives the notifications and questions that belong to
/// no request.
pub(crate) struct LegacyClient {
    pub client: Client,
    pub version: Version,
    pub log_level: Mutex<Option<LogLevel>>,
    /// The session's standing stream.
    queue: Arc<OutboundQueue>,
    questions: Mutex<OpenQuestions>,
    /// This node, in a cluster. Question ids are then `<node>-<number>`, so that an answer sent to
    /// any node reaches this one.
    node: Option<Arc<str>>,
}

impl LegacyClient {
    /// Reads the client's description from `params`, the parameters of `initialize`.
    pub fn new(
        params: &[u8],
        client: Client,
        queue: Arc<OutboundQueue>,
        node: Option<Arc<str>>,
    ) -> Self {
        let wanted =
            json::get_text(params, "protocolVersion").and_then(|name| Version::parse(&name));
        // Copy, so that a long session does not pin the buffer that the request came in.
        let copy = |key| {
            json::get(params, key)
                .filter(|raw| json::is_object(raw) && raw.len() <= MAX_HANDSHAKE_BYTES)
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
            queue,
            questions: Mutex::default(),
            node,
        }
    }

    /// The id of a question, as JSON.
    fn question_id(&self, number: u64) -> String {
        self.node.as_ref().map_or_else(|| number.to_string(), |node| format!("\"{node}-{number}\""))
    }

    fn number_in(&self, id: &[u8]) -> Option<u64> {
        let Some(node) = &self.node else { return json::number(id) };
        json::text(id)?.strip_prefix(&**node)?.strip_prefix('-')?.parse().ok()
    }

    /// Sends a question on `queue`, and waits for its answer. A question that holds anything fails
    /// once the client has stopped reading the queue.
    pub async fn ask_on(&self, queue: &OutboundQueue, mut question: Question) -> Answer {
        let (sender, answer) = oneshot::channel();
        let id = {
            let mut questions = self.questions.lock();
            questions.last_id += 1;
            let id = questions.last_id;
            if questions.is_input_closed {
                return Err(gone());
            }
            questions.waiting.insert(id, sender);
            id
        };
        let _cancel_on_drop = CancelOnDrop { legacy_client: self, queue, id };
        // Only the legacy era requires an `elicitationId`, so a modern server sends none.
        if question.is_url() && json::get(&question.params, "elicitationId").is_none() {
            question.params = json::with(
                &question.params,
                "elicitationId",
                Some(&json::quote(&format!("mcpool-{}", self.question_id(id).trim_matches('"')))),
            )
            .into();
        }
        queue.send(mcpool_wire::request(
            self.question_id(id).as_bytes(),
            question.method,
            &question.params,
        ));
        let wait = if question.holds == Holds::Process { SHORT_RESUME_WAIT } else { RESUME_WAIT };
        tokio::select! {
            biased;
            answer = answer => answer.unwrap_or_else(|_| Err(gone())),
            () = queue.abandoned_for(wait), if question.holds != Holds::Nothing => Err(gone()),
        }
    }

    pub fn take_answer(&self, reply: &Message) {
        let answer = match reply.kind() {
            Kind::Result => Ok(reply.share(Key::Result).unwrap_or(Bytes::from_static(b"{}"))),
            _ => Err(RpcError::of(reply)),
        };
        self.resolve_question(reply.id(), answer);
    }

    /// Gives `answer` to whoever waits for the question with this id.
    pub fn resolve_question(&self, id: &[u8], answer: Answer) {
        if let Some(waiting) =
            self.number_in(id).and_then(|id| self.questions.lock().waiting.remove(&id))
        {
            let _ = waiting.send(answer);
        }
    }

    /// Fails all open and future questions, because no answer can come any more.
    pub fn close_input(&self) {
        let mut questions = self.questions.lock();
        questions.is_input_closed = true;
        questions.waiting.clear();
    }
}

/// The node that asked the question with this id.
pub(crate) fn node_in_question_id(id: &[u8]) -> Option<&str> {
    Some(str::from_utf8(id).ok()?.strip_prefix('"')?.split_once('-')?.0)
}

/// The largest `capabilities` or `clientInfo` that a session keeps.
const MAX_HANDSHAKE_BYTES: usize = 32 * 1024;

fn gone() -> RpcError {
    RpcError::new(code::REFUSED, "The client has gone.")
}

/// Tells the client that a question is cancelled, if dropped before the answer came.
struct CancelOnDrop<'a> {
    legacy_client: &'a LegacyClient,
    queue: &'a OutboundQueue,
    id: u64,
}

impl Drop for CancelOnDrop<'_> {
    fn drop(&mut self) {
        if self.legacy_client.questions.lock().waiting.remove(&self.id).is_some() {
            let params =
                Object::new().raw("requestId", self.legacy_client.question_id(self.id)).finish();
            self.queue.send(mcpool_wire::notification(Method::Cancelled, Some(&params)));
        }
    }
}

impl Caller for LegacyClient {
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
            self.queue.offer(notification.edit().finish());
        }
    }

    fn ask(&self, question: Question) -> BoxFuture<'_, Answer> {
        Box::pin(self.ask_on(&self.queue, question))
    }
}

impl Listener for LegacyClient {
    fn list_changed(&self, kind: ListKind) {
        self.queue.offer(mcpool_wire::notification(kind.notification(), None));
    }
}
