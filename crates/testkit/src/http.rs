//! A plain HTTP/1.1 client for loopback, which sends exactly the headers that it is given.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use base64::Engine;
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::net::TcpStream;

use crate::script::VERSION_KEY;
use crate::wait::time_out;
use crate::{Message, WAIT_LIMIT, within};

/// An HTTP client for one address, which reuses its connections.
#[derive(Clone)]
pub struct Http {
    address: SocketAddr,
    connections: Arc<Mutex<Vec<SendRequest<Full<Bytes>>>>>,
}

impl Http {
    /// A client that has not connected yet.
    pub fn new(address: SocketAddr) -> Self {
        Self { address, connections: Arc::default() }
    }

    /// Begins a request that accepts JSON and events.
    pub fn request(&self, method: &str, path: &str) -> Request {
        let head = http::Request::builder().method(method).uri(path);
        Request { http: self.clone(), head, body: Bytes::new() }
            .header("host", &self.address.to_string())
            .header("accept", "application/json, text/event-stream")
    }

    /// Begins a POST of JSON.
    pub fn post(&self, path: &str, body: impl Into<Bytes>) -> Request {
        let request = self.request("POST", path).header("content-type", "application/json");
        Request { body: body.into(), ..request }
    }

    async fn connection(&self) -> io::Result<SendRequest<Full<Bytes>>> {
        {
            let mut connections = self.connections.lock();
            connections.retain(|connection| !connection.is_closed());
            if let Some(idle) = connections.iter().position(SendRequest::is_ready) {
                return Ok(connections.swap_remove(idle));
            }
        }
        let stream = TcpStream::connect(self.address).await?;
        stream.set_nodelay(true)?;
        let (sender, driver) =
            http1::handshake(TokioIo::new(stream)).await.map_err(io::Error::other)?;
        tokio::spawn(driver);
        Ok(sender)
    }
}

/// A request that has not been sent.
pub struct Request {
    http: Http,
    head: http::request::Builder,
    body: Bytes,
}

impl Request {
    /// Sets a header, in place of an earlier one.
    pub fn header(self, name: &str, value: &str) -> Self {
        let request = self.without(name);
        Self { head: request.head.header(name, value), ..request }
    }

    /// Sets a body of JSON.
    pub fn json(self, body: impl ToString) -> Self {
        Self { body: body.to_string().into(), ..self.header("content-type", "application/json") }
    }

    /// Removes a header.
    pub fn without(mut self, name: &str) -> Self {
        self.head.headers_mut().expect("a valid request").remove(name);
        self
    }

    /// Sets a bearer token.
    pub fn bearer(self, token: &str) -> Self {
        self.header("authorization", &format!("Bearer {token}"))
    }

    /// Sends the request, and waits for the head of the response.
    pub async fn try_send(self) -> io::Result<Response> {
        let mut connection = self.http.connection().await?;
        let request = self.head.body(Full::new(self.body)).expect("a valid request");
        let response = connection.send_request(request).await.map_err(io::Error::other)?;
        self.http.connections.lock().push(connection);
        let (head, body) = response.into_parts();
        let status = head.status.as_u16();
        Ok(Response { status, headers: head.headers, body, unread: Vec::new(), searched: 0 })
    }

    /// As [`Self::try_send`], but a failure panics.
    pub async fn send(self) -> Response {
        let what =
            format!("the response to {:?} {:?}", self.head.method_ref(), self.head.uri_ref());
        within(&what, self.try_send()).await.expect("an HTTP response")
    }
}

/// A response whose body is yet to be read. Dropping the response early closes its connection.
pub struct Response {
    /// The status code.
    pub status: u16,
    headers: http::HeaderMap,
    body: Incoming,
    unread: Vec<u8>,
    searched: usize,
}

/// One event or comment of an event stream.
#[derive(Debug, Default)]
pub struct SseEvent {
    /// The `event` field.
    pub name: Option<String>,
    /// The `id` field.
    pub id: Option<String>,
    /// The `data` lines, joined.
    pub data: String,
    /// Whether this is a comment line.
    pub is_comment: bool,
}

impl Response {
    /// One header.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// Whether the body is an event stream.
    pub fn is_stream(&self) -> bool {
        self.header("content-type").is_some_and(|kind| kind.starts_with("text/event-stream"))
    }

    /// Reads the body until it ends or the connection fails.
    pub async fn text(mut self) -> String {
        while self.fill().await.is_some() {}
        String::from_utf8(self.unread).expect("UTF-8")
    }

    /// The JSON body, or the first response in the stream.
    pub async fn reply(mut self) -> Message {
        let mut skipped = Vec::new();
        let read = async {
            if !self.is_stream() {
                while self.fill().await.is_some() {}
                return Message::new(
                    String::from_utf8(std::mem::take(&mut self.unread)).expect("UTF-8"),
                );
            }
            loop {
                let message = self.message().await.expect("a reply before the stream ends");
                if message.method().is_empty() {
                    return message;
                }
                skipped.push(message);
            }
        };
        let outcome = tokio::time::timeout(WAIT_LIMIT, read).await;
        outcome.unwrap_or_else(|_| {
            time_out("a reply", &(self.status, skipped, String::from_utf8_lossy(&self.unread)))
        })
    }

    /// The next event that has data, or `None` at the end of the stream.
    pub async fn message(&mut self) -> Option<Message> {
        loop {
            let event = self.event().await?;
            if !event.data.is_empty() {
                return Some(Message::new(event.data));
            }
        }
    }

    /// The next event or comment, or `None` at the end of the stream.
    pub async fn event(&mut self) -> Option<SseEvent> {
        let mut event: Option<SseEvent> = None;
        loop {
            let line = self.line().await?;
            let (field, value) = line.split_once(':').unwrap_or((&line, ""));
            let value = value.strip_prefix(' ').unwrap_or(value);
            match field {
                "" if line.is_empty() && event.is_some() => return event,
                "" if !line.is_empty() && event.is_none() => {
                    return Some(SseEvent { is_comment: true, ..SseEvent::default() });
                }
                "event" => event.get_or_insert_default().name = Some(value.to_owned()),
                "id" => event.get_or_insert_default().id = Some(value.to_owned()),
                "data" => {
                    let data = &mut event.get_or_insert_default().data;
                    if !data.is_empty() {
                        data.push('\n');
                    }
                    data.push_str(value);
                }
                _ => {}
            }
        }
    }

    async fn line(&mut self) -> Option<String> {
        loop {
            if let Some(end) = memchr::memchr(b'\n', &self.unread[self.searched..]) {
                let rest = self.unread.split_off(self.searched + end + 1);
                let line = std::mem::replace(&mut self.unread, rest);
                self.searched = 0;
                let mut line = String::from_utf8(line).expect("UTF-8");
                line.truncate(line.trim_end_matches(['\r', '\n']).len());
                assert!(!line.contains('\r'), "a bare CR would end this line: {line}");
                return Some(line);
            }
            self.searched = self.unread.len();
            self.fill().await?;
        }
    }

    /// Reads one more chunk of the body. Returns `None` at the end.
    async fn fill(&mut self) -> Option<()> {
        let frame = self.body.frame().await?.ok()?;
        self.unread.extend_from_slice(frame.data_ref().map_or(&[], |data| data));
        Some(())
    }
}

/// The standard headers that mirror a modern request.
pub(crate) fn mirrored_headers(request: &Message) -> Vec<(String, String)> {
    let params = &request["params"];
    let name = match request.method() {
        "tools/call" | "prompts/get" => &params["name"],
        "resources/read" => &params["uri"],
        method if method.starts_with("tasks/") => &params["taskId"],
        _ => &Value::Null,
    };
    let version = params["_meta"][VERSION_KEY].as_str().unwrap_or(crate::MODERN_VERSION);
    let mut headers = vec![("mcp-protocol-version".to_owned(), version.to_owned())];
    headers.extend(header_value(&request["method"]).map(|value| ("mcp-method".to_owned(), value)));
    headers.extend(header_value(name).map(|value| ("mcp-name".to_owned(), value)));
    headers
}

/// Encodes a JSON value for a header, as the MCP specification prescribes.
pub(crate) fn header_value(value: &Value) -> Option<String> {
    let text = match value {
        Value::Null => return None,
        Value::String(text) => text,
        other => return Some(other.to_string()),
    };
    let plain = text.bytes().all(|byte| (0x20..0x7f).contains(&byte))
        && text.trim() == text
        && !(text.starts_with("=?base64?") && text.ends_with("?="));
    let encoded = || format!("=?base64?{}?=", base64::prelude::BASE64_STANDARD.encode(text));
    Some(if plain { text.clone() } else { encoded() })
}
