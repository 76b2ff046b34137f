//! A raw MCP client: both eras, over HTTP, legacy SSE and stdio.

mod options;
mod transport;

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::oneshot;
use tokio::task::AbortHandle;

pub use self::options::{ClientKind, ClientOptions, Via};
pub(crate) use self::transport::ClientTransport;
use crate::http::Request;
use crate::script::{CAPABILITIES_KEY, VERSION_KEY};
use crate::{Era, Message, merged, until, within, within_observing};

/// An MCP client. Every client counts its request ids from 1, so that the ids of different clients
/// collide.
pub struct Client(Arc<ClientState>);

/// What a [`Client`] shares with its reading tasks.
struct ClientState {
    options: ClientOptions,
    transport: ClientTransport,
    next_id: AtomicU64,
    waiting: Mutex<HashMap<String, oneshot::Sender<Message>>>,
    received: Mutex<Vec<Message>>,
    initialize_result: Mutex<Value>,
}

/// A request that awaits its reply.
pub struct Pending {
    /// The request's id.
    pub id: Value,
    reply: oneshot::Receiver<Message>,
    /// The task that runs the request's HTTP exchange.
    exchange: Option<AbortHandle>,
    /// The client that sent the request, whose messages a timeout reports.
    client: Weak<ClientState>,
}

impl Pending {
    /// Waits for the reply. If the transport ends first, the message is the reason, in plain text.
    pub async fn reply(self) -> Message {
        let (what, client) = (format!("the reply to request {}", self.id), self.client.clone());
        let other_messages = || client.upgrade().map(|client| client.received.lock().clone());
        within_observing(&what, self.unbounded_reply(), other_messages).await
    }

    pub(crate) async fn unbounded_reply(self) -> Message {
        self.reply.await.unwrap_or_else(|_| Message::new("the connection ended"))
    }

    /// Whether a reply has come.
    pub fn is_answered(&self) -> bool {
        !self.reply.is_empty()
    }

    /// Closes the request's HTTP connection.
    pub fn hang_up(&self) {
        self.exchange.as_ref().expect("an HTTP request").abort();
    }
}

impl Client {
    /// Every era on every transport that carries it.
    pub const KINDS: [ClientKind; 5] = [
        (Era::Legacy, Via::Http),
        (Era::Legacy, Via::Sse),
        (Era::Legacy, Via::Stdio),
        (Era::Modern, Via::Http),
        (Era::Modern, Via::Stdio),
    ];

    pub(crate) fn new(options: ClientOptions, transport: ClientTransport) -> Self {
        let shared = Arc::new(ClientState {
            options,
            transport,
            next_id: AtomicU64::new(1),
            waiting: Mutex::default(),
            received: Mutex::default(),
            initialize_result: Mutex::default(),
        });
        shared.start_reading();
        Self(shared)
    }

    /// Performs the `initialize` handshake, if the client's era has one.
    pub(crate) async fn initialize(self) -> Self {
        let options = &self.0.options;
        if options.era == Era::Legacy {
            let params = json!({
                "protocolVersion": options.version,
                "capabilities": options.capabilities,
                "clientInfo": {"name": options.name, "version": "1"},
            });
            let reply = self.request("initialize", params).await;
            *self.0.initialize_result.lock() = reply.result().clone();
            self.notify("notifications/initialized", json!({})).await;
        }
        self
    }

    /// The client's era.
    pub fn era(&self) -> Era {
        self.0.options.era
    }

    /// The gateway's result for `initialize` or `server/discover`.
    pub async fn handshake_result(&self) -> Value {
        match self.era() {
            Era::Legacy => self.0.initialize_result.lock().clone(),
            Era::Modern => self.request("server/discover", json!({})).await.result().clone(),
        }
    }

    /// The `_meta` that the client's era requires in each request.
    pub fn meta(&self) -> Value {
        let options = &self.0.options;
        match options.era {
            Era::Legacy => json!({}),
            Era::Modern => {
                json!({VERSION_KEY: options.version, CAPABILITIES_KEY: options.capabilities})
            }
        }
    }

    /// Builds a request with a new id, without sending it.
    pub fn compose(&self, method: &str, mut params: Value) -> Value {
        if self.era() == Era::Modern {
            params = merged(json!({"_meta": self.meta()}), params);
        }
        let id = self.0.next_id.fetch_add(1, Ordering::Relaxed);
        let mut request = json!({"jsonrpc": "2.0", "id": id, "method": method});
        request["params"] = params;
        request
    }

    /// Sends exact text, and expects a reply with this id. An error response without an id matches
    /// the id `null`.
    pub fn start_raw(&self, id: Value, text: impl Into<String>) -> Pending {
        let (sender, reply) = oneshot::channel();
        self.0.waiting.lock().insert(id.to_string(), sender);
        let exchange = self.0.send(Message::new(text), Some(id.to_string()));
        Pending {
            id,
            reply,
            exchange: exchange.map(|task| task.abort_handle()),
            client: Arc::downgrade(&self.0),
        }
    }

    /// Sends a request, without waiting for the reply.
    pub fn start(&self, method: &str, params: Value) -> Pending {
        let request = self.compose(method, params);
        self.start_raw(request["id"].clone(), request.to_string())
    }

    /// Sends a `tools/call`, with its id as its progress token.
    pub fn start_call(&self, tool: &str, arguments: Value) -> Pending {
        let mut request = self.compose("tools/call", json!({"name": tool, "arguments": arguments}));
        request["params"]["_meta"]["progressToken"] = request["id"].clone();
        self.start_raw(request["id"].clone(), request.to_string())
    }

    /// Sends a request, and waits for the reply.
    pub async fn request(&self, method: &str, params: Value) -> Message {
        self.start(method, params).reply().await
    }

    /// Sends a request, and retries it with answers for as long as the reply is `input_required`.
    pub async fn request_answering(&self, method: &str, params: Value) -> Message {
        let mut reply = self.request(method, params.clone()).await;
        while reply["result"]["resultType"] == "input_required" {
            assert_eq!(self.era(), Era::Modern, "a legacy client cannot read {reply:?}");
            reply = self.request(method, merged(params.clone(), self.answer_all(&reply))).await;
        }
        reply
    }

    /// The parameters that a retry adds: the answers to the questions in `reply`, and its
    /// `requestState`.
    pub fn answer_all(&self, reply: &Message) -> Value {
        let mut retry = json!({"inputResponses": {}});
        for (key, question) in reply.result()["inputRequests"].as_object().into_iter().flatten() {
            self.0.received.lock().push(Message::new(question.to_string()));
            retry["inputResponses"][key] = self.0.answer(question);
        }
        if let Some(state) = reply.result().get("requestState") {
            retry["requestState"] = state.clone();
        }
        retry
    }

    /// Calls a tool, and answers its questions.
    pub async fn call(&self, tool: &str, arguments: Value) -> Message {
        self.request_answering("tools/call", json!({"name": tool, "arguments": arguments})).await
    }

    /// Calls a scripted server's tool, checks that `text` comes back, and returns the server's pid.
    pub async fn echo(&self, tool: &str, text: &str) -> u32 {
        let reply = self.call(tool, json!({"text": text})).await;
        assert_eq!(reply.text(), text);
        reply.pid()
    }

    /// The items of a list, over all its pages.
    pub async fn list(&self, method: &str, field: &str) -> Vec<Value> {
        let (mut items, mut params) = (Vec::new(), json!({}));
        loop {
            let reply = self.request(method, params).await;
            items.extend_from_slice(reply.result()[field].as_array().expect("a list"));
            match reply.result().get("nextCursor") {
                Some(cursor) => params = json!({"cursor": cursor}),
                None => return items,
            }
        }
    }

    /// The names of the tools, in order.
    pub async fn tools(&self) -> Vec<String> {
        let tools = self.list("tools/list", "tools").await;
        tools.iter().map(|tool| tool["name"].as_str().expect("a name").to_owned()).collect()
    }

    /// Sends a notification or a response. Over HTTP, waits until the message is accepted.
    pub async fn send(&self, message: Value) {
        let message = Message::new(merged(json!({"jsonrpc": "2.0"}), message).to_string());
        if let Some(exchange) = self.0.send(message, None) {
            within("a message to be accepted", exchange).await.expect("an exchange");
        }
    }

    /// Sends a notification.
    pub async fn notify(&self, method: &str, params: Value) {
        self.send(json!({"method": method, "params": params})).await;
    }

    /// Cancels a request, in the way that the client's era and transport prescribe.
    pub async fn cancel(&self, pending: &Pending) {
        if (self.era(), self.0.options.via) == (Era::Modern, Via::Http) {
            pending.hang_up();
        } else {
            self.notify("notifications/cancelled", json!({"requestId": pending.id})).await;
        }
    }

    /// Subscribes to list changes, and to updates of `uris`. For a modern client, returns the open
    /// `subscriptions/listen` request.
    pub async fn listen(&self, uris: &[&str]) -> Option<Pending> {
        if self.era() == Era::Legacy {
            self.0.open_listening_stream().await;
            for uri in uris {
                self.request("resources/subscribe", json!({"uri": uri})).await.result();
            }
            return None;
        }
        let filter = json!({
            "toolsListChanged": true,
            "promptsListChanged": true,
            "resourcesListChanged": true,
            "resourceSubscriptions": uris,
        });
        let acknowledged = "notifications/subscriptions/acknowledged";
        let earlier = self.received(acknowledged).len();
        let pending = self.start("subscriptions/listen", json!({"notifications": filter}));
        self.wait_for_messages(acknowledged, earlier + 1).await;
        Some(pending)
    }

    /// The notifications and questions with this method that have arrived so far. The method `""`
    /// gives the replies that no request waited for.
    pub fn received(&self, method: &str) -> Vec<Message> {
        self.0
            .received
            .lock()
            .iter()
            .filter(|received| received.method() == method)
            .cloned()
            .collect()
    }

    /// Waits until `count` messages with this method have come, and returns all of them.
    pub async fn wait_for_messages(&self, method: &str, count: usize) -> Vec<Message> {
        let is_enough =
            |all: &Vec<Message>| all.iter().filter(|it| it.method() == method).count() >= count;
        until(&format!("{count} of {method}"), || self.0.received.lock().clone(), is_enough).await;
        self.received(method)
    }

    /// Begins an HTTP request to the client's endpoint, with the client's session and credential.
    pub fn http(&self, method: &str) -> Request {
        self.0.bodiless(method)
    }

    /// Begins a POST of exact bytes, with the headers that the client would send for them.
    pub fn post(&self, body: impl AsRef<[u8]>) -> Request {
        let body = body.as_ref();
        self.0.post(&Message::new(String::from_utf8_lossy(body)), body.to_vec())
    }

    /// Closes the input of the client's `mcpool stdio`, and returns the exit code.
    pub async fn close_input(&self) -> Option<i32> {
        self.0.transport.end(None).await
    }

    /// Sends the client's `mcpool stdio` a `SIGTERM`, and returns the exit code.
    pub async fn terminate(&self) -> Option<i32> {
        self.0.transport.end(Some(crate::process::Signal::TERM)).await
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.0.transport.close();
    }
}

impl ClientState {
    /// Hands a reply to its request, or else records the message and answers it if it is a
    /// question.
    fn deliver(self: &Arc<Self>, message: Message) {
        if message.method().is_empty()
            && let Some(waiter) = self.waiting.lock().remove(&message["id"].to_string())
        {
            let _ = waiter.send(message);
            return;
        }
        let answer = (message.is_request() && self.options.answers).then(
            || json!({"jsonrpc": "2.0", "id": message["id"], "result": self.answer(&message)}),
        );
        self.received.lock().push(message);
        if let Some(answer) = answer {
            self.send(Message::new(answer.to_string()), None);
        }
    }

    /// Answers a question, in words that show which client answered and what was asked.
    fn answer(&self, question: &Value) -> Value {
        let name = &self.options.name;
        match question["method"].as_str().unwrap_or_default() {
            "elicitation/create" if question["params"]["mode"] == "url" => {
                json!({"action": "accept"})
            }
            "elicitation/create" => {
                let asked = question["params"]["message"].as_str().unwrap_or_default();
                json!({"action": "accept", "content": {"answer": format!("{name} answers {asked}")}})
            }
            "sampling/createMessage" => json!({
                "role": "assistant",
                "model": "scripted",
                "content": {"type": "text", "text": format!("{name} says hello")},
            }),
            "roots/list" => json!({"roots": [{"uri": format!("file:///home/{name}")}]}),
            _ => json!({}),
        }
    }
}
