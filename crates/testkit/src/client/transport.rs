//! The client's transports: Streamable HTTP, legacy SSE and stdio.

use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::Child;
use tokio::sync::mpsc;
use tokio::task::{AbortHandle, JoinHandle};

use super::{ClientOptions, ClientState};
use crate::http::{Http, Request, Response, mirrored_headers};
use crate::process::{self, Signal};
use crate::{ADMIN_TOKEN, Era, Home, Message, until, within};

/// A client's connection to mcpool, and the tasks that read from it.
pub struct ClientTransport {
    channel: Channel,
    tasks: Mutex<Vec<AbortHandle>>,
    /// Keeps the temporary home alive while `mcpool stdio` uses it.
    _home: Option<Home>,
}

/// The state of each kind of transport.
enum Channel {
    Http { http: Http, path: String, session: Mutex<Option<String>> },
    Sse { http: Http, path: String, stream: Mutex<Option<Box<Response>>> },
    Stdio { child: Mutex<Box<Child>>, input: Mutex<Option<mpsc::UnboundedSender<String>>> },
}

impl ClientTransport {
    fn new(channel: Channel) -> Self {
        Self { channel, tasks: Mutex::default(), _home: None }
    }

    pub fn http(http: Http, options: &ClientOptions) -> Self {
        let path = match (&options.endpoint, &options.agent) {
            (Some((path, _)), _) => path.clone(),
            (None, Some(agent)) => format!("/v1/agents/{agent}/mcp"),
            (None, None) => "/mcp".to_owned(),
        };
        Self::new(Channel::Http { http, path, session: Mutex::default() })
    }

    pub async fn sse(http: Http, options: &ClientOptions) -> Self {
        let mut request = http.request("GET", "/sse").header("accept", "text/event-stream");
        if let Some((_, token)) = &options.endpoint {
            request = request.bearer(token);
        }
        let mut stream = request.send().await;
        assert_eq!(stream.status, 200, "GET /sse");
        let path = loop {
            let event = within("the endpoint", stream.event()).await.expect("an endpoint event");
            if event.name.as_deref() == Some("endpoint") {
                break event.data;
            }
        };
        Self::new(Channel::Sse { http, path, stream: Mutex::new(Some(Box::new(stream))) })
    }

    pub fn stdio(mut child: Child) -> Self {
        let mut stdin = child.stdin.take().expect("a piped input");
        let (input, mut lines) = mpsc::unbounded_channel::<String>();
        tokio::spawn(async move {
            while let Some(line) = lines.recv().await {
                let _ = stdin.write_all((line + "\n").as_bytes()).await;
            }
        });
        Self::new(Channel::Stdio {
            child: Mutex::new(Box::new(child)),
            input: Mutex::new(Some(input)),
        })
    }

    pub fn at(self, home: Home) -> Self {
        Self { _home: Some(home), ..self }
    }

    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) -> JoinHandle<()> {
        let task = tokio::spawn(task);
        let mut tasks = self.tasks.lock();
        tasks.retain(|task| !task.is_finished());
        tasks.push(task.abort_handle());
        task
    }

    /// Ends `mcpool stdio` with a signal, or else by closing its input. Returns the exit code.
    pub async fn end(&self, signal: Option<Signal>) -> Option<i32> {
        let Channel::Stdio { child, input } = &self.channel else { panic!("not a stdio client") };
        match signal {
            Some(signal) => process::signal(child.lock().id().expect("a live child"), signal),
            None => drop(input.lock().take()),
        }
        let status = || child.lock().try_wait().expect("a child");
        until("the exit status of mcpool stdio", status, Option::is_some).await?.code()
    }

    /// Drops every connection abruptly, as a crashed client would.
    pub fn close(&self) {
        self.tasks.lock().drain(..).for_each(|task| task.abort());
        if let Channel::Stdio { child, .. } = &self.channel {
            let _ = child.lock().start_kill();
        }
    }
}

impl ClientState {
    /// Starts reading the single stream that carries all messages over legacy SSE and stdio.
    pub(super) fn start_reading(self: &Arc<Self>) {
        let client = self.clone();
        match &self.transport.channel {
            Channel::Http { .. } => {}
            Channel::Sse { stream, .. } => {
                let mut stream = stream.lock().take().expect("a stream");
                self.transport.spawn(async move {
                    client.read_stream(&mut stream).await;
                    client.waiting.lock().clear();
                });
            }
            Channel::Stdio { child, .. } => {
                let stdout = child.lock().stdout.take().expect("a piped output");
                self.transport.spawn(async move {
                    let mut lines = BufReader::with_capacity(1 << 16, stdout).lines();
                    while let Ok(Some(line)) = lines.next_line().await {
                        client.deliver(Message::new(line));
                    }
                    client.waiting.lock().clear();
                });
            }
        }
    }

    async fn read_stream(self: &Arc<Self>, stream: &mut Response) {
        while let Some(message) = stream.message().await {
            self.deliver(message);
        }
    }

    pub(super) async fn open_listening_stream(self: &Arc<Self>) {
        if let Channel::Http { .. } = self.transport.channel {
            let mut stream =
                self.bodiless("GET").header("accept", "text/event-stream").send().await;
            assert_eq!(stream.status, 200, "the listening stream");
            let client = self.clone();
            self.transport.spawn(async move { client.read_stream(&mut stream).await });
        }
    }

    /// Sends a message. `awaited` is the id under which a reply is expected.
    pub(super) fn send(
        self: &Arc<Self>,
        message: Message,
        awaited: Option<String>,
    ) -> Option<JoinHandle<()>> {
        if let Channel::Stdio { input, .. } = &self.transport.channel {
            let _ = input.lock().as_ref().expect("an open input").send(message.raw().to_owned());
            return None;
        }
        let request = self.post(&message, message.raw().to_owned());
        let client = self.clone();
        Some(self.transport.spawn(async move {
            if let Some(instead) = client.exchange(request).await
                && let Some(waiter) = awaited.and_then(|id| client.waiting.lock().remove(&id))
            {
                let _ = waiter.send(Message::new(instead));
            }
        }))
    }

    /// Sends an HTTP request and delivers the messages in its response. Returns the text to give a
    /// caller who is still waiting then, or `None` if the reply will come on the SSE stream.
    async fn exchange(self: &Arc<Self>, request: Request) -> Option<String> {
        let mut response = match request.try_send().await {
            Ok(response) => response,
            Err(error) => return Some(format!("the request failed: {error}")),
        };
        match (&self.transport.channel, response.header("mcp-session-id")) {
            (Channel::Sse { .. }, _) if response.status == 202 => return None,
            (Channel::Http { session, .. }, Some(id)) => *session.lock() = Some(id.to_owned()),
            _ => {}
        }
        if response.is_stream() {
            self.read_stream(&mut response).await;
            return Some("the stream ended without a reply".to_owned());
        }
        let status = response.status;
        let body = response.text().await;
        if status == 200 {
            self.deliver(Message::new(body));
            return Some("the body was not this request's reply".to_owned());
        }
        Some(if body.starts_with('{') { body } else { format!("HTTP {status}: {body}") })
    }

    fn endpoint(&self) -> (&Http, &str) {
        match &self.transport.channel {
            Channel::Http { http, path, .. } | Channel::Sse { http, path, .. } => (http, path),
            Channel::Stdio { .. } => panic!("not an HTTP client"),
        }
    }

    /// Adds the client's session id, protocol version and token to a request.
    fn identify(&self, mut request: Request) -> Request {
        if let Channel::Http { session, .. } = &self.transport.channel
            && let Some(id) = &*session.lock()
        {
            request = request.header("mcp-session-id", id);
            // This revision introduced the header.
            if self.options.version.as_str() >= "2025-06-18" {
                request = request.header("mcp-protocol-version", &self.options.version);
            }
        }
        match &self.options.endpoint {
            Some((_, token)) => request.bearer(token),
            None if self.options.agent.is_some() => request.bearer(ADMIN_TOKEN),
            None => request,
        }
    }

    pub(super) fn bodiless(&self, method: &str) -> Request {
        let (http, path) = self.endpoint();
        self.identify(http.request(method, path))
    }

    pub(super) fn post(&self, message: &Message, body: impl Into<Bytes>) -> Request {
        let (http, path) = self.endpoint();
        let mut request = self.identify(http.post(path, body));
        if self.options.era == Era::Modern {
            for (name, value) in mirrored_headers(message) {
                request = request.header(&name, &value);
            }
        }
        request
    }
}
