//! The protocol side of a scripted server, the same on every transport.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

use super::call::Call;
use super::{lists, read_script};
use crate::ledger::Writer;
use crate::script::{CAPABILITIES_KEY, VERSION_KEY};
use crate::{Era, Event, Message, Quirk, Script, merged};

const SUBSCRIPTION_KEY: &str = "io.modelcontextprotocol/subscriptionId";

/// What the protocol logic asks a transport to send or do.
pub enum Frame {
    /// A notification or a request.
    Message(String),
    Reply(String),
    /// The start of a reply that never ends.
    Endless(String),
    Suspend,
    HangUp,
    Status(u16),
    Die,
}

/// The channel to the stream or pipe that a request's messages go out on.
pub type FrameSender = mpsc::UnboundedSender<Frame>;

pub fn send(out: &FrameSender, message: Value) {
    let _ = out.send(Frame::Message(merged(json!({"jsonrpc": "2.0"}), message).to_string()));
}

pub fn error(id: &Value, code: i64, message: &str) -> String {
    json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}}).to_string()
}

/// The file whose existence means that the gate is open. A file works across processes.
pub fn gate_file(dir: &Path, gate: &str) -> PathBuf {
    dir.join(format!("gate-{gate}"))
}

/// The server's view of one client: a session, a stdio connection or one modern HTTP request.
#[derive(Default)]
pub struct Peer {
    pub name: String,
    pub state: Mutex<PeerState>,
}

#[derive(Default)]
pub struct PeerState {
    initialized: bool,
    /// The stream for a legacy server's messages that belong to no request.
    pub listening: Option<FrameSender>,
    subscribed: HashSet<String>,
    listens: Vec<ListenStream>,
    /// The running requests, by id. Dropping a sender cancels its request.
    running: HashMap<String, oneshot::Sender<()>>,
    pub questions: HashMap<String, oneshot::Sender<Message>>,
}

/// An open `subscriptions/listen` request.
struct ListenStream {
    id: Value,
    filter: Value,
    out: FrameSender,
}

/// A task that a call started.
pub struct Task {
    /// The text of its result.
    pub text: String,
    /// The question that a modern task needs answered before it completes.
    pub question: Option<Value>,
}

/// A scripted server's MCP logic and state.
pub struct MockProtocol {
    pub dir: PathBuf,
    pub ledger: Writer,
    script: Mutex<Arc<Script>>,
    peers: Mutex<Vec<Weak<Peer>>>,
    /// The tasks, by id. Each process numbers its tasks from 0.
    pub tasks: Mutex<HashMap<String, Task>>,
}

impl MockProtocol {
    pub fn new(dir: &Path) -> Arc<Self> {
        Arc::new(Self {
            dir: dir.to_owned(),
            ledger: Writer::open(dir),
            script: Mutex::new(Arc::new(read_script(dir).expect("a script"))),
            peers: Mutex::default(),
            tasks: Mutex::default(),
        })
    }

    pub fn script(&self) -> Arc<Script> {
        self.script.lock().clone()
    }

    /// Reads the script again, in case the test has rewritten it.
    pub fn reload(&self) {
        if let Some(script) = read_script(&self.dir) {
            *self.script.lock() = Arc::new(script);
        }
    }

    pub fn new_peer(&self, name: String, listening: Option<FrameSender>) -> Arc<Peer> {
        let state = Mutex::new(PeerState { listening, ..PeerState::default() });
        let peer = Arc::new(Peer { name, state });
        let mut peers = self.peers.lock();
        peers.retain(|peer| peer.strong_count() > 0);
        peers.push(Arc::downgrade(&peer));
        peer
    }

    pub fn is_open(&self, gate: &str) -> bool {
        gate_file(&self.dir, gate).exists()
    }

    pub async fn wait_at_gate(&self, gate: &str) {
        while !self.is_open(gate) {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }

    /// Handles one message. The reply and any related messages go to `out`.
    pub fn receive(self: &Arc<Self>, peer: &Arc<Peer>, message: Message, out: FrameSender) {
        if message.is_request() {
            if let Some(reply) = self.era_violation(peer, &message) {
                let _ = out.send(Frame::Reply(reply));
            } else {
                self.serve(peer, message, out);
            }
        } else if message.method() == "notifications/cancelled" {
            peer.state.lock().running.remove(&message["params"]["requestId"].to_string());
        } else if let Some(asker) = peer.state.lock().questions.remove(&message["id"].to_string()) {
            self.ledger.record(Event::Answered(message.raw().to_owned()));
            let _ = asker.send(message);
        }
    }

    /// The error reply for a request that breaks the rules of the server's era, if it does.
    fn era_violation(&self, peer: &Peer, request: &Message) -> Option<String> {
        let script = self.script();
        let meta = &request["params"]["_meta"];
        let (code, why) = match (script.era, request.method()) {
            (Era::Legacy, "initialize" | "server/discover") => return None,
            (Era::Legacy, _) if !peer.state.lock().initialized => (-32600, "not initialized"),
            (Era::Legacy, _) if meta.get(VERSION_KEY).is_some() => (-32600, "a modern request"),
            (Era::Modern, "initialize" | "ping" | "logging/setLevel" | "resources/subscribe") => {
                (-32601, "a legacy method")
            }
            (Era::Modern, _) if meta[VERSION_KEY] != script.version => (-32602, "no version"),
            (Era::Modern, _) if !meta[CAPABILITIES_KEY].is_object() => (-32602, "no capabilities"),
            _ => return None,
        };
        Some(error(&request["id"], code, why))
    }

    fn serve(self: &Arc<Self>, peer: &Arc<Peer>, request: Message, out: FrameSender) {
        let script = self.script();
        let id = &request["id"];
        let reply = match (script.era, request.method()) {
            (_, "server/discover") if script.has(Quirk::IgnoresProbe) => return,
            (_, "server/discover") if script.has(Quirk::DiesOnProbe) => Frame::Die,
            (_, "tools/call" | "prompts/get" | "resources/read")
            | (Era::Modern, "subscriptions/listen") => return self.spawn(peer, request, out),
            _ => Frame::Reply(match self.answer(peer, &request) {
                Ok(result) => self.reply(id, &result),
                Err((code, why)) => error(id, code, why),
            }),
        };
        let _ = out.send(reply);
        if request.method() == "tools/list" && script.has(Quirk::Flaps) {
            tokio::spawn(async move {
                tokio::time::sleep(Duration::from_millis(50)).await;
                let _ = out.send(Frame::Die);
            });
        }
    }

    /// Wraps `result`, a JSON object as text, in a response.
    pub fn reply(&self, id: &Value, result: &str) -> String {
        let script = self.script();
        let tagged = script.era == Era::Modern
            && !script.has(Quirk::OmitsResultType)
            && !result.contains(r#""resultType""#);
        let tag = match (tagged, result) {
            (false, _) => "",
            (true, "{}") => r#""resultType":"complete""#,
            (true, _) => r#""resultType":"complete","#,
        };
        format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{{{tag}{}}}"#, &result[1..])
    }

    /// The result of a request that is answered at once.
    fn answer(&self, peer: &Peer, request: &Message) -> Result<String, (i64, &'static str)> {
        let script = self.script();
        let params = &request["params"];
        let uri = params["uri"].as_str().unwrap_or_default().to_owned();
        let result = match (script.era, request.method()) {
            (Era::Legacy, "initialize") => {
                peer.state.lock().initialized = true;
                lists::handshake_result(&script)
            }
            (Era::Modern, "server/discover") => lists::handshake_result(&script),
            (_, "ping" | "logging/setLevel") => json!({}),
            (_, "resources/subscribe") => {
                peer.state.lock().subscribed.insert(uri.clone());
                self.ledger.record(Event::Subscribed(uri));
                json!({})
            }
            (_, "resources/unsubscribe") => {
                peer.state.lock().subscribed.remove(&uri);
                self.ledger.record(Event::Unsubscribed(uri));
                json!({})
            }
            (_, "completion/complete") => {
                let target = params["ref"].get("name").unwrap_or(&params["ref"]["uri"]);
                json!({"completion": {"values": [script.name, target, params["argument"]["value"]]}})
            }
            (_, method) if method.starts_with("tasks/") => return self.task(request),
            (_, method) if method.ends_with("/list") => {
                self.reload();
                return lists::page(&self.script(), method, params["cursor"].as_str());
            }
            _ => return Err((-32601, "Method not found")),
        };
        Ok(result.to_string())
    }

    fn task(&self, request: &Message) -> Result<String, (i64, &'static str)> {
        let era = self.script().era;
        let mut tasks = self.tasks.lock();
        if request.method() == "tasks/list" {
            let all: Vec<_> = tasks.keys().map(|id| lists::task(era, id, "completed")).collect();
            return Ok(json!({"tasks": all}).to_string());
        }
        let id = request["params"]["taskId"].as_str().unwrap_or_default();
        let Task { text, question } = tasks.get_mut(id).ok_or((-32602, "no such task"))?;
        if request["params"]["inputResponses"].get("q").is_some() {
            *question = None;
        }
        let result = json!({"content": [{"type": "text", "text": text}]});
        let related = json!({"_meta": {"io.modelcontextprotocol/related-task": {"taskId": id}}});
        let answer = match (era, request.method()) {
            (Era::Legacy, "tasks/result") => merged(result, related),
            (Era::Legacy, "tasks/cancel") => lists::task(era, id, "cancelled"),
            (Era::Legacy, _) => lists::task(era, id, "completed"),
            (Era::Modern, "tasks/get") if question.is_some() => {
                let asking = lists::task(era, id, "input_required");
                merged(asking, json!({"inputRequests": {"q": question}}))
            }
            (Era::Modern, "tasks/get") => {
                merged(lists::task(era, id, "completed"), json!({"result": result}))
            }
            (Era::Modern, _) => json!({}),
        };
        Ok(answer.to_string())
    }

    /// Runs a long-lived, cancellable request in its own task.
    fn spawn(self: &Arc<Self>, peer: &Arc<Peer>, request: Message, out: FrameSender) {
        let key = request["id"].to_string();
        let (running, cancel) = oneshot::channel();
        if peer.state.lock().running.insert(key.clone(), running).is_some() {
            let _ = out.send(Frame::Reply(error(&request["id"], -32600, "that id is in use")));
            return;
        }
        let (protocol, peer) = (self.clone(), peer.clone());
        tokio::spawn(async move {
            let cancelled = async {
                tokio::select! {
                    _ = cancel => {}
                    () = out.closed(), if protocol.script().era == Era::Modern => {}
                }
            };
            if request.method() == "subscriptions/listen" {
                protocol.listen(&peer, &request, &out, cancelled).await;
            } else {
                Call::new(&protocol, &peer, &request, &out).run(cancelled).await;
            }
            peer.state.lock().running.remove(&key);
        });
    }

    async fn listen(&self, peer: &Peer, request: &Message, out: &FrameSender, end: impl Future) {
        let id = match &request["id"] {
            Value::Number(id) if self.script().has(Quirk::QuotesSubscriptionIds) => {
                json!(id.to_string())
            }
            id => id.clone(),
        };
        let filter = request["params"]["notifications"].clone();
        let uris: Vec<String> =
            serde_json::from_value(filter["resourceSubscriptions"].clone()).unwrap_or_default();
        let params = json!({"_meta": {SUBSCRIPTION_KEY: id}, "notifications": filter});
        send(out, json!({"method": "notifications/subscriptions/acknowledged", "params": params}));
        peer.state.lock().listens.push(ListenStream { id: id.clone(), filter, out: out.clone() });
        self.ledger.record(Event::Listening);
        uris.iter().for_each(|uri| self.ledger.record(Event::Subscribed(uri.clone())));
        end.await;
        peer.state.lock().listens.retain(|listen| listen.id != id);
        uris.into_iter().for_each(|uri| self.ledger.record(Event::Unsubscribed(uri)));
    }

    pub fn announce_change(&self, list: &str) {
        let notification = json!({"method": format!("notifications/{list}/list_changed")});
        let wanted = |filter: &Value| filter[format!("{list}ListChanged")] == true;
        self.announce(&notification, |_| true, wanted);
    }

    pub fn announce_update(&self, uri: &str) {
        let notification =
            json!({"method": "notifications/resources/updated", "params": {"uri": uri}});
        let wanted = |filter: &Value| {
            filter["resourceSubscriptions"].as_array().is_some_and(|all| all.contains(&json!(uri)))
        };
        self.announce(&notification, |peer| peer.subscribed.contains(uri), wanted);
    }

    fn announce(
        &self,
        notification: &Value,
        legacy_wants: impl Fn(&PeerState) -> bool,
        modern_wants: impl Fn(&Value) -> bool,
    ) {
        for peer in self.peers.lock().iter().filter_map(Weak::upgrade) {
            let state = peer.state.lock();
            if let Some(out) = &state.listening
                && state.initialized
                && legacy_wants(&state)
            {
                send(out, notification.clone());
            }
            for listen in state.listens.iter().filter(|listen| modern_wants(&listen.filter)) {
                let tag = json!({"params": {"_meta": {SUBSCRIPTION_KEY: listen.id}}});
                send(&listen.out, merged(notification.clone(), tag));
            }
        }
    }
}
