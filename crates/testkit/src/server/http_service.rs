//! The HTTP transports of a scripted server.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use http::{Method, Request};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use parking_lot::Mutex;
use tokio::sync::mpsc::{self, UnboundedReceiver};
use tokio::sync::watch;

use super::Transport;
use super::protocol::{Frame, MockProtocol, Peer, error};
use super::streams::{Body, Events, endless, whole};
use crate::http::mirrored_headers;
use crate::{Era, Event, Message, Quirk, Received};

type Response = http::Response<Body>;

const JSON: &str = "application/json";

/// The HTTP handler of a scripted server, with its sessions.
pub struct HttpService {
    pub protocol: Arc<MockProtocol>,
    pub frozen: watch::Sender<bool>,
    transport: Transport,
    sessions: Mutex<HashMap<String, Arc<Peer>>>,
    suspended: Mutex<HashMap<String, UnboundedReceiver<Frame>>>,
    counter: AtomicU64,
}

fn respond(status: u16, content_type: &str, body: Body) -> Response {
    let response = http::Response::builder().status(status).header("content-type", content_type);
    response.body(body).expect("a response")
}

fn bare(status: u16) -> Response {
    http::Response::builder().status(status).body(whole("")).expect("a response")
}

impl HttpService {
    pub fn new(protocol: Arc<MockProtocol>, transport: Transport) -> Self {
        Self {
            protocol,
            frozen: watch::Sender::new(false),
            transport,
            sessions: Mutex::default(),
            suspended: Mutex::default(),
            counter: AtomicU64::new(0),
        }
    }

    pub fn forget_sessions(&self) {
        self.sessions.lock().clear();
    }

    /// Keeps the rest of a stream for the client that resumes it with the returned event id.
    pub fn suspend(&self, frames: UnboundedReceiver<Frame>) -> String {
        let id = self.new_id("event");
        self.suspended.lock().insert(id.clone(), frames);
        id
    }

    fn new_id(&self, kind: &str) -> String {
        format!("{kind}-{}", self.counter.fetch_add(1, Ordering::Relaxed))
    }

    fn new_session(&self) -> Arc<Peer> {
        let peer = self.protocol.new_peer(self.new_id("session"), None);
        self.sessions.lock().insert(peer.name.clone(), peer.clone());
        peer
    }

    fn session(&self, id: Option<&str>) -> Option<Arc<Peer>> {
        self.sessions.lock().get(id?).cloned()
    }

    fn stream(&self, events: Events) -> Response {
        let lines = self.protocol.script().has(Quirk::JsonLines);
        respond(200, if lines { JSON } else { "text/event-stream" }, events.into_body())
    }

    /// Handles one HTTP request. An error drops the connection.
    pub async fn handle(self: Arc<Self>, request: Request<Incoming>) -> io::Result<Response> {
        let (head, body) = request.into_parts();
        let body = body.collect().await.map_err(io::Error::other)?.to_bytes();
        let body = String::from_utf8(body.into()).map_err(io::Error::other)?;
        let mut received = Received::new(&body);
        received.line = format!("{} {} {:?}", head.method, head.uri.path(), head.version);
        for (name, value) in &head.headers {
            let value = String::from_utf8_lossy(value.as_bytes()).into_owned();
            received.headers.insert(name.to_string(), value);
        }
        self.protocol.ledger.record(Event::Received(received.clone()));

        let _ = self.frozen.subscribe().wait_for(|frozen| !frozen).await;
        let script = self.protocol.script();
        if let Some(target) = &script.redirect {
            let mut response = bare(307);
            response.headers_mut().insert("location", target.parse().expect("a header"));
            return Ok(response);
        }
        for quirk in &script.quirks {
            match quirk {
                Quirk::SlowStart => self.protocol.wait_at_gate("start").await,
                Quirk::WebPage => return Ok(respond(200, "text/html", whole("<h1>Welcome</h1>"))),
                Quirk::Refuses(status) => return Ok(bare(*status)),
                _ => {}
            }
        }
        let message = Message::new(body);
        match (self.transport, script.era, head.method) {
            (Transport::Sse, _, Method::GET) => Ok(self.open_sse()),
            (Transport::Sse, _, Method::POST) if head.uri.path() == "/messages" => {
                Ok(self.post_sse(head.uri.query(), message))
            }
            (Transport::Sse, ..) => Ok(bare(405)),
            (_, Era::Modern, Method::POST) => self.post_modern(&received, message).await,
            (_, Era::Legacy, Method::POST) => self.post_legacy(&received, message).await,
            (_, Era::Legacy, Method::GET) => Ok(self.get_legacy(&received)),
            (_, Era::Legacy, Method::DELETE) => {
                self.sessions.lock().remove(received.header("mcp-session-id").unwrap_or_default());
                Ok(bare(200))
            }
            _ => Ok(bare(405)),
        }
    }

    fn listen(self: &Arc<Self>, peer: &Peer) -> Events {
        let (out, frames) = mpsc::unbounded_channel();
        peer.state.lock().listening = Some(out);
        self.protocol.ledger.record(Event::Listening);
        Events::new(self, frames, false)
    }

    fn open_sse(self: &Arc<Self>) -> Response {
        let peer = self.new_session();
        let mut events = self.listen(&peer);
        events.write(&format!("event: endpoint\ndata: /messages?{}\n\n", peer.name));
        self.stream(events)
    }

    fn post_sse(&self, session: Option<&str>, message: Message) -> Response {
        let Some(peer) = self.session(session) else { return bare(404) };
        let out = peer.state.lock().listening.clone();
        let Some(out) = out.filter(|out| !out.is_closed()) else { return bare(404) };
        self.protocol.receive(&peer, message, out);
        bare(202)
    }

    fn get_legacy(self: &Arc<Self>, received: &Received) -> Response {
        let Some(id) = received.header("mcp-session-id") else { return bare(400) };
        let Some(peer) = self.session(Some(id)) else { return bare(404) };
        let resumed =
            received.header("last-event-id").and_then(|id| self.suspended.lock().remove(id));
        self.stream(match resumed {
            Some(frames) => Events::new(self, frames, true),
            None => self.listen(&peer),
        })
    }

    async fn post_legacy(
        self: &Arc<Self>,
        received: &Received,
        message: Message,
    ) -> io::Result<Response> {
        if message.method() == "initialize" {
            let peer = self.new_session();
            let mut response = self.exchange(&peer, message).await?;
            response.headers_mut().insert("mcp-session-id", peer.name.parse().expect("a header"));
            return Ok(response);
        }
        let script = self.protocol.script();
        let refuse = |why| Ok(respond(400, JSON, whole(error(&message["id"], -32000, why))));
        let Some(id) = received.header("mcp-session-id") else {
            let status = script.quirks.iter().find_map(|quirk| match quirk {
                Quirk::BareStatusOnProbe(status) => Some(*status),
                _ => None,
            });
            return status.map_or_else(|| refuse("no session"), |status| Ok(bare(status)));
        };
        let Some(peer) = self.session(Some(id)) else { return Ok(bare(404)) };
        if received.header("mcp-protocol-version").is_some_and(|given| given != script.version) {
            return refuse("not the negotiated version");
        }
        self.exchange(&peer, message).await
    }

    async fn post_modern(
        self: &Arc<Self>,
        received: &Received,
        message: Message,
    ) -> io::Result<Response> {
        let mut expected = mirrored_headers(&message);
        if message.method() == "tools/call" {
            expected.extend(self.parameter_headers(&message));
        }
        if message.is_request()
            && let Some((name, _)) =
                expected.iter().find(|(name, value)| received.header(name) != Some(value))
        {
            return Ok(respond(400, JSON, whole(error(&message["id"], -32020, name))));
        }
        self.exchange(&self.protocol.new_peer(String::new(), None), message).await
    }

    /// The headers that the `x-mcp-header` annotations on the tool's top-level parameters require.
    fn parameter_headers(&self, call: &Message) -> Vec<(String, String)> {
        let script = self.protocol.script();
        let marked = script.tools.iter().filter(|tool| tool.contains("x-mcp-header"));
        let mut tools = marked.map(Message::new);
        let Some(tool) = tools.find(|tool| tool["name"] == call["params"]["name"]) else {
            return Vec::new();
        };
        let properties = tool["inputSchema"]["properties"].as_object().into_iter().flatten();
        let headers = properties.filter_map(|(key, schema)| {
            let name = schema["x-mcp-header"].as_str()?.to_lowercase();
            let value = crate::http::header_value(&call["params"]["arguments"][key])?;
            Some((format!("mcp-param-{name}"), value))
        });
        headers.collect()
    }

    /// Hands a POSTed message to the protocol logic, and responds with JSON or an event stream.
    async fn exchange(
        self: &Arc<Self>,
        peer: &Arc<Peer>,
        message: Message,
    ) -> io::Result<Response> {
        let script = self.protocol.script();
        let is_request = message.is_request();
        let (out, mut frames) = mpsc::unbounded_channel();
        self.protocol.receive(peer, message, out);
        if !is_request {
            return Ok(bare(if script.has(Quirk::OkForNotifications) { 200 } else { 202 }));
        }
        if self.transport == Transport::Events {
            return Ok(self.stream(Events::new(self, frames, true)));
        }
        match frames.recv().await {
            Some(Frame::Reply(reply)) => Ok(respond(200, JSON, whole(reply))),
            Some(Frame::Endless(start)) => Ok(respond(200, JSON, endless(start))),
            Some(Frame::Status(status)) => Ok(bare(status)),
            Some(Frame::Die) => Err(io::ErrorKind::ConnectionAborted.into()),
            Some(first) => {
                let mut events = Events::new(self, frames, true);
                events.push(first);
                Ok(self.stream(events))
            }
            // Ignored or cancelled: the request stays unanswered.
            None => std::future::pending().await,
        }
    }
}
