//! The Streamable HTTP transport, and the legacy SSE transport, which posts in the same way.

mod incoming;
mod quirks;
mod refusal;
mod streams;

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};
use mcpool_wire::framing::{Invalid, Parsed};
use mcpool_wire::{Era, Frame, Kind, Message, Method, Version, WireError, code, headers, json};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use self::incoming::{EVENT_STREAM, EventReader, JsonBodyReader};
use self::quirks::{ConfiguredAccept, is_event_stream};
use super::messages::for_each_message;
use super::{HeaderFields, MessageHandler};
use crate::base::deadline::timeout;
use crate::base::pacer::Pacer;
use crate::config::{RemoteEndpoint, ServerConfig};
use crate::credentials::Credential;
use crate::net::{Cause, Fault, HttpEndpoint, Response};
use crate::shared_io::SharedIo;

const JSON: &str = "application/json";
/// The limit on a post that nobody waits for, such as a cancellation or an answer.
const BACKGROUND_POST_TIMEOUT: Duration = Duration::from_secs(10);
const END_SESSION_TIMEOUT: Duration = Duration::from_secs(1);
/// Bounds the sockets that a server can make mcpool open by sending request after request.
const MAX_BACKGROUND_POSTS: usize = 1024;

/// A connection to a remote server.
pub(crate) struct HttpTransport {
    endpoint: HttpEndpoint,
    io: Arc<SharedIo>,
    handler: OnceLock<Weak<dyn MessageHandler>>,
    /// The id of the legacy session, from the response to `initialize`.
    session: OnceLock<HeaderValue>,
    is_legacy_sse: bool,
    /// The legacy SSE stream, between its first event and the start of its reader.
    unstarted: Mutex<Option<EventReader>>,
    /// Whether an unexpected content type means that the URL is wrong.
    checks_type: bool,
    accept: ConfiguredAccept,
    /// Whether the listening stream is open, or may yet open.
    is_listening: AtomicBool,
    background_posts: Arc<Semaphore>,
    closed: CancellationToken,
}

impl HttpTransport {
    pub async fn open(
        io: &Arc<SharedIo>,
        config: &ServerConfig,
        remote: &RemoteEndpoint,
        credential: Option<Arc<Credential>>,
        is_legacy_sse: bool,
    ) -> Result<Arc<Self>, Cause> {
        let transport = Arc::new(Self {
            endpoint: HttpEndpoint::new(&io.network, config, remote, credential.map(|it| it as _))
                .await?,
            io: io.clone(),
            handler: OnceLock::new(),
            session: OnceLock::new(),
            is_legacy_sse,
            unstarted: Mutex::default(),
            checks_type: !remote.skip_preflight,
            accept: ConfiguredAccept::of(remote),
            is_listening: AtomicBool::new(false),
            background_posts: Arc::new(Semaphore::new(MAX_BACKGROUND_POSTS)),
            closed: CancellationToken::new(),
        });
        if is_legacy_sse {
            let events = transport.open_legacy_stream().await?;
            *transport.unstarted.lock() = Some(events);
        }
        Ok(transport)
    }

    pub fn is_listening(&self) -> bool {
        self.is_listening.load(Ordering::Relaxed)
    }

    pub fn is_legacy_sse(&self) -> bool {
        self.is_legacy_sse
    }

    pub(super) fn start(self: &Arc<Self>, handler: Weak<dyn MessageHandler>) {
        let _ = self.handler.set(handler);
        if let Some(events) = self.unstarted.lock().take() {
            self.spawn(self.clone().read_legacy_stream(events));
        }
    }

    pub(super) async fn request(
        &self,
        id: u64,
        frame: Frame,
        fields: HeaderFields<'_>,
    ) -> Result<Option<Message>, Fault> {
        let mut response = self.post(&frame, fields).await?;
        if !response.status.is_success() {
            return self.classify_request_refusal(response, id, fields).await.map(Some);
        }
        if fields.method == Method::Initialize
            && let Some(session) = response.headers.get(headers::SESSION)
            && let Ok(session) = HeaderValue::from_bytes(session.as_bytes())
        {
            let _ = self.session.set(session);
        }
        // The reply comes on the stream that serves all requests. That is the rule in legacy SSE,
        // and servers that were ported from it answer 202 over Streamable HTTP too.
        let is_deferred = match self.is_legacy_sse {
            true => !response.has_type(JSON) && !response.has_type(EVENT_STREAM),
            false => response.status == StatusCode::ACCEPTED && response.length() == Some(0),
        };
        let reply = match is_deferred {
            true => Ok(None),
            false if is_event_stream(&mut response).await.map_err(Cause::unknown)? => {
                let reply = Box::pin(self.read_reply_stream(response, id, fields)).await;
                return reply.map(Some).map_err(Cause::unknown);
            }
            false => self.read_reply_body(&mut response, id).await,
        };
        let may_come_later =
            self.is_legacy_sse || (response.status == StatusCode::ACCEPTED && self.is_listening());
        let has_wrong_type =
            self.checks_type && !response.has_type(JSON) && !response.has_type(EVENT_STREAM);
        let outcome = match (reply, response.header(header::CONTENT_TYPE)) {
            (Ok(Some(reply)), _) => Ok(Some(reply)),
            _ if may_come_later => Ok(None),
            (Ok(None) | Err(Cause::Malformed(_)), Some(found)) if has_wrong_type => {
                Err(Cause::NotMcp(found.to_owned()))
            }
            (Ok(None), _) => Err(no_reply()),
            (Err(cause), _) => Err(cause),
        };
        if outcome.is_ok() {
            response.finish();
        }
        outcome.map_err(Cause::unknown)
    }

    pub(super) async fn send(&self, frame: Frame, fields: HeaderFields<'_>) -> Result<(), Fault> {
        let response = self.post(&frame, fields).await?;
        if response.status.is_success() {
            response.finish();
            return Ok(());
        }
        self.classify_refusal(response, None).await.map(drop)
    }

    pub(super) fn send_detached(self: &Arc<Self>, frame: Frame, fields: HeaderFields<'static>) {
        let Ok(permit) = self.background_posts.clone().try_acquire_owned() else { return };
        let transport = self.clone();
        self.spawn_detached(async move {
            drop((timeout(BACKGROUND_POST_TIMEOUT, transport.send(frame, fields)).await, permit))
        });
    }

    /// Stops the streams, and ends the legacy session in the background.
    pub(super) fn close(self: &Arc<Self>) {
        if self.closed.is_cancelled() {
            return;
        }
        self.closed.cancel();
        self.unstarted.lock().take();
        if self.session.get().is_some() {
            let transport = self.clone();
            self.spawn_detached(async move {
                let add_headers = |map: &mut HeaderMap| {
                    transport.add_headers(map, HeaderFields::new(None, Method::Other))
                };
                let _ = timeout(
                    END_SESSION_TIMEOUT,
                    transport.endpoint.send(
                        http::Method::DELETE,
                        &Frame::default(),
                        None,
                        add_headers,
                    ),
                )
                .await;
            });
        }
    }

    async fn post(&self, frame: &Frame, fields: HeaderFields<'_>) -> Result<Response, Fault> {
        loop {
            let configured = self.accept.get();
            let add_headers = |map: &mut HeaderMap| {
                let usual =
                    const { HeaderValue::from_static("application/json, text/event-stream") };
                map.insert(header::CONTENT_TYPE, const { HeaderValue::from_static(JSON) });
                map.insert(header::ACCEPT, configured.cloned().unwrap_or(usual));
                self.add_headers(map, fields);
            };
            let response =
                self.endpoint.send(http::Method::POST, frame, fields.user, add_headers).await?;
            if configured.is_none() || response.status != StatusCode::NOT_ACCEPTABLE {
                return Ok(response);
            }
            self.accept.refused();
            response.finish();
        }
    }

    /// Adds MCP's headers: the session, the revision and, in the modern era, the request's fields.
    fn add_headers(&self, map: &mut HeaderMap, fields: HeaderFields<'_>) {
        if let Some(session) = self.session.get() {
            map.insert(const { HeaderName::from_static(headers::SESSION) }, session.clone());
        }
        let Some(version) = fields.version else { return };
        map.insert(
            const { HeaderName::from_static(headers::VERSION) },
            HeaderValue::from_static(version.name()),
        );
        if version.era() == Era::Legacy {
            return;
        }
        map.insert(
            const { HeaderName::from_static(headers::METHOD) },
            HeaderValue::from_static(fields.method.name()),
        );
        let encode = |text: &str| HeaderValue::from_str(&headers::encode(text)).ok();
        if let Some(name) = fields.name.and_then(encode) {
            map.insert(const { HeaderName::from_static(headers::NAME) }, name);
        }
        for param in fields.mirrored {
            if let Some(value) = param.value(fields.arguments).as_deref().and_then(encode)
                && let Ok(name) = HeaderName::try_from(param.header())
            {
                let _ = map.try_insert(name, value);
            }
        }
    }

    /// Like [`Self::classify_refusal`], but also notices that the server now speaks the other era.
    async fn classify_request_refusal(
        &self,
        response: Response,
        id: u64,
        fields: HeaderFields<'_>,
    ) -> Result<Message, Fault> {
        let is_bad_request = response.status == StatusCode::BAD_REQUEST;
        let error = self.classify_refusal(response, Some(id)).await?;
        match (fields.version.map(Version::era).filter(|_| is_bad_request), error.error_code()) {
            (Some(Era::Legacy), Some(code::HEADER_MISMATCH)) => {
                return Err(Cause::RevisionChanged.rejected());
            }
            // The error's text does not prove that the request did not run, so the request is not
            // sent again.
            (Some(Era::Modern), Some(-32019..=-32000))
                if error.error_text().to_lowercase().contains("session") =>
            {
                self.handler().inspect(|handler| handler.on_failure(Cause::RevisionChanged));
            }
            _ => {}
        }
        Ok(error)
    }

    async fn classify_refusal(
        &self,
        response: Response,
        id: Option<u64>,
    ) -> Result<Message, Fault> {
        let in_session = self.is_legacy_sse || self.session.get().is_some();
        Box::pin(refusal::classify_refusal(response, id, in_session, self.io.limits.json_depth))
            .await
    }

    async fn read_reply_body(
        &self,
        response: &mut Response,
        id: u64,
    ) -> Result<Option<Message>, Cause> {
        let (mut body, mut reservation) =
            (JsonBodyReader::new(self.io.limits.message_bytes), self.io.budget.reserve());
        let mut pacer = Pacer::default();
        while let Some(text) = body.next(response, &mut reservation).await? {
            if let Some(reply) = self.extract_reply(text, id, false, &mut pacer).await? {
                return Ok(Some(reply));
            }
        }
        Ok(None)
    }

    /// Picks the reply to the request `id` out of a text on that request's own stream, and passes
    /// other messages to the handler.
    async fn extract_reply(
        &self,
        text: Bytes,
        id: u64,
        is_event: bool,
        pacer: &mut Pacer,
    ) -> Result<Option<Message>, Cause> {
        let handle = |parsed: Parsed| {
            match parsed {
                Ok(reply) if reply.is_reply() && json::number(reply.id()) == Some(id) => {
                    return ControlFlow::Break(Ok(reply));
                }
                Ok(error) if error.kind() == Kind::Error && error.id() == b"null" => {
                    return ControlFlow::Break(Ok(error));
                }
                // An event may be other JSON, such as a heartbeat, with the reply still to come.
                Err(Invalid { error: WireError::Shape(_), id: None, .. }) if is_event => {}
                Err(Invalid { is_request: false, error, start, .. })
                    if error.is_limit() || start.starts_with(b"{") =>
                {
                    return ControlFlow::Break(Err(Cause::Malformed(error)));
                }
                other => self.deliver(other, Some(id)),
            }
            ControlFlow::Continue(())
        };
        for_each_message(text, self.io.limits.json_depth, pacer, handle).await.transpose()
    }

    fn handler(&self) -> Option<Arc<dyn MessageHandler>> {
        self.handler.get()?.upgrade()
    }

    fn deliver(&self, parsed: Parsed, stream_id: Option<u64>) {
        if let Some(handler) = self.handler() {
            handler.on_message(parsed, stream_id);
        }
    }

    /// Runs a task for as long as the transport is open.
    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.closed.clone().run_until_cancelled_owned(task));
    }

    /// Runs a short task that outlives the transport. Does nothing outside a runtime, where a
    /// transport may be dropped.
    fn spawn_detached(&self, task: impl Future<Output = ()> + Send + 'static) {
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            self.io.tasks.spawn_on(task, &runtime);
        }
    }
}

fn no_reply() -> Cause {
    Cause::Broken("the response ended without a reply".to_owned())
}
