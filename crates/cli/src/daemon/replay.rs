//! What the relay remembers of an editor's session, in order to restore it on a new daemon. This
//! module does no I/O.

use std::collections::BTreeMap;

use bytes::{Buf, Bytes};
use mcpool::{Failure, FailureKind};
use mcpool_wire::json::{self, Object};
use mcpool_wire::{Era, Frame, Key, Kind, Message, Method};

/// The id of the replayed requests that restore a session. The editor never sees their replies.
const REPLAY_ID: &[u8] = b"\"mcpool-reattach\"";
/// A request is given up once this many daemons have died with it in flight, since it may be the
/// cause.
const MAX_SENDS: u8 = 3;

/// A message on its way to the daemon.
#[derive(Clone)]
pub struct Outgoing {
    pub text: Bytes,
    /// How many daemons have received the message.
    pub sends: u8,
}

/// A request of the editor's that the daemon has not answered yet.
struct PendingRequest {
    id: Vec<u8>,
    method: Method,
    is_modern: bool,
    wants_task: bool,
    /// The request, if it is safe to send again.
    request: Option<Message>,
    sends: u8,
}

/// The editor's pending requests and open questions, and the requests that set up its session.
#[derive(Default)]
pub struct ReplayState {
    pending: Vec<PendingRequest>,
    initialize: Option<Message>,
    log_level: Option<Message>,
    subscriptions: BTreeMap<String, Message>,
    /// The ids of the `subscriptions/listen` requests whose acknowledgement the editor has
    /// received.
    acknowledged: Vec<Vec<u8>>,
    /// An offset that is added to the ids of the daemon's questions. Each daemon numbers them from
    /// 1, and a late answer to a dead daemon's question must not answer a new one.
    question_base: u64,
    last_question: u64,
    open_questions: Vec<u64>,
}

impl ReplayState {
    /// Records a message from the editor. Returns the text for the daemon, if any.
    pub fn on_editor_message(&mut self, message: &Message, sends: u8) -> Option<Bytes> {
        match (message.kind(), message.method()) {
            (Kind::Request, _) if message.id() == REPLAY_ID => {}
            (Kind::Request, method) => self.pending.push(PendingRequest {
                id: message.id().to_vec(),
                method,
                is_modern: message.get(Key::ProtocolVersion).is_some()
                    && method != Method::Initialize,
                wants_task: message.get(Key::Task).is_some(),
                request: is_repeatable(method).then(|| message.clone()),
                sends: sends + 1,
            }),
            _ if message.is_reply() => {
                let id = self.on_answer(message.id())?;
                return Some(into_bytes(message.edit().set(Key::Id, id.as_bytes()).finish()));
            }
            (_, Method::Cancelled) => {
                drop(self.remove_pending(message.get(Key::RequestId).unwrap_or_default()))
            }
            _ => {}
        }
        Some(message.bytes().clone())
    }

    /// Records the answer to the question that the editor knows as `id`. Returns the daemon's own
    /// id for that question, unless the daemon that asked has died.
    pub fn on_answer(&mut self, id: &[u8]) -> Option<String> {
        let id: u64 = json::number(id)?;
        self.open_questions.retain(|open| *open != id);
        id.checked_sub(self.question_base).filter(|own| *own > 0).map(|own| own.to_string())
    }

    /// Forgets a request that could not be written to the daemon.
    pub fn withdraw(&mut self, request: &Message) {
        if let Some(at) = self.pending.iter().rposition(|it| it.id == request.id()) {
            self.pending.remove(at);
        }
    }

    /// Records a message from the daemon. Returns the text for the editor, if any.
    pub fn on_daemon_message(&mut self, text: Vec<u8>) -> Option<Vec<u8>> {
        if text.starts_with(b"[") {
            json::elements(&text).for_each(|reply| self.on_reply(reply));
            return Some(text);
        }
        let id = json::get(&text, "id");
        let Some(method) = json::get_text(&text, "method") else {
            self.on_reply(&text);
            return (id != Some(REPLAY_ID)).then_some(text);
        };
        let (path, own): (&[&str], _) = match (id, Method::parse(&method)) {
            (Some(id), _) => (&["id"], id),
            (None, Some(Method::Cancelled)) => {
                (&["params", "requestId"], json::path(&text, &["params", "requestId"])?)
            }
            (None, Some(Method::Acknowledged)) => {
                let stream = json::path(&text, &["params", "_meta", Key::SubscriptionId.name()])?;
                let is_new = !self.acknowledged.iter().any(|known| known == stream);
                self.acknowledged.extend(is_new.then(|| stream.to_vec()));
                return is_new.then_some(text);
            }
            _ => return Some(text),
        };
        let shown = self.question_base.checked_add(json::number(own)?)?;
        self.last_question = self.last_question.max(shown);
        self.open_questions.retain(|open| *open != shown);
        self.open_questions.extend(id.is_some().then_some(shown));
        Some(json::with_path(&text, path, Some(shown.to_string().as_bytes())))
    }

    fn remove_pending(&mut self, id: &[u8]) -> Option<PendingRequest> {
        self.acknowledged.retain(|stream| stream != id);
        Some(self.pending.remove(self.pending.iter().position(|it| it.id == id)?))
    }

    /// Ends the request that `reply` answers, and keeps the request if it changed the session.
    fn on_reply(&mut self, reply: &[u8]) {
        let settled = json::get(reply, "id").and_then(|id| self.remove_pending(id));
        let Some(request) = settled.and_then(|pending| pending.request) else { return };
        let uri = || request.text(Key::Uri).unwrap_or_default().into_owned();
        let worked = || json::get(reply, "result").is_some();
        match request.method() {
            Method::Initialize if worked() => self.initialize = Some(request),
            Method::SetLevel if worked() => self.log_level = Some(request),
            Method::Subscribe if worked() => {
                drop(self.subscriptions.insert(uri(), request.clone()))
            }
            Method::Unsubscribe => drop(self.subscriptions.remove(&uri())),
            _ => {}
        }
    }

    /// Handles the daemon's death. Returns the messages for the editor, and the messages for the
    /// next daemon if there will be one.
    pub fn recover(&mut self, has_successor: bool) -> (Vec<Bytes>, Vec<Outgoing>) {
        self.question_base = self.last_question;
        let withdrawal = |id| {
            let params = Object::new().integer("requestId", id).finish();
            into_bytes(mcpool_wire::notification(Method::Cancelled, Some(&params)))
        };
        let mut for_editor: Vec<_> = self.open_questions.drain(..).map(withdrawal).collect();
        let session =
            self.initialize.iter().chain(&self.log_level).chain(self.subscriptions.values());
        let again = |request: &Message| into_bytes(request.edit().set(Key::Id, REPLAY_ID).finish());
        let mut resend: Vec<_> = session.map(|it| Outgoing { text: again(it), sends: 0 }).collect();
        for pending in self.pending.drain(..) {
            // A listen request is in flight whenever a daemon dies, so deaths do not count against
            // it.
            let sends = if pending.method == Method::Listen { 0 } else { pending.sends };
            match &pending.request {
                Some(request) if has_successor && sends < MAX_SENDS => {
                    resend.push(Outgoing { text: request.bytes().clone(), sends });
                }
                _ => for_editor.push(into_bytes(pending.failure())),
            }
        }
        (for_editor, resend)
    }
}

impl PendingRequest {
    /// The reply that tells the editor that the daemon died with this request in flight.
    fn failure(&self) -> Frame {
        let failure = match self.request {
            Some(_) => Failure::new(
                FailureKind::Unavailable,
                "mcpool's daemon stopped before it answered. Try again.",
            ),
            None => Failure::new(
                FailureKind::OutcomeUnknown,
                "mcpool's daemon stopped during this call, which may or may not have run. Check its \
                 effect before you repeat it.",
            ),
        };
        if self.method != Method::CallTool || (self.wants_task && !self.is_modern) {
            return failure.to_rpc_error().reply(&self.id);
        }
        let era = if self.is_modern { Era::Modern } else { Era::Legacy };
        mcpool_wire::result(&self.id, &failure.to_tool_result(era))
    }
}

/// Whether a request is safe to send to a second daemon. No tool call is, since only the dead
/// daemon knew which tools are idempotent.
fn is_repeatable(method: Method) -> bool {
    use Method::*;
    matches!(
        method,
        Initialize
            | Discover
            | Ping
            | SetLevel
            | Listen
            | Subscribe
            | Unsubscribe
            | Complete
            | ListTools
            | ListPrompts
            | ListResources
            | ListTemplates
            | GetPrompt
            | ReadResource
    )
}

pub fn into_bytes(mut frame: Frame) -> Bytes {
    frame.copy_to_bytes(frame.remaining())
}
