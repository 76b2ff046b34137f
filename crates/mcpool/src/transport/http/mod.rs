//! The Streamable HTTP transport, and the legacy SSE transport that shares its posts.

mod incoming;
mod refusal;
mod streams;

use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, header};
use mcpool_wire::framing::{self, Invalid, Parsed};
use mcpool_wire::{Era, Frame, Kind, Message, Method, Version, WireError, code, headers, json};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use self::incoming::{EVENT_STREAM, Events, JsonBody};
use super::{Labels, Receiver};
use crate::config::{RemoteEndpoint, ServerConfig};
use crate::credentials::Credential;
use crate::net::{Cause, Fault, HttpEndpoint, Response};
use crate::shared_io::SharedIo;

const JSON: &str = "application/json";
/// The limit on a post that nobody waits for: a cancellation, an answer, the end of a session.
const ERRAND_LIMIT: Duration = Duration::from_secs(10);
const FAREWELL_LIMIT: Duration = Duration::from_secs(1);
/// Bounds the sockets that a server can make mcpool open by asking and asking.
const MAX_ERRANDS: usize = 1024;

pub(crate) struct HttpLink {
    endpoint: HttpEndpoint,
    io: Arc<SharedIo>,
    receiver: OnceLock<Weak<dyn Receiver>>,
    session: OnceLock<HeaderValue>,
    is_legacy_sse: bool,
    /// The legacy SSE stream, between its first event and the start of its reader.
    unstarted: Mutex<Option<Events>>,
    /// Whether a foreign content type means that the URL is wrong.
    checks_type: bool,
    errands: Arc<Semaphore>,
    closed: CancellationToken,
}

impl HttpLink {
    pub async fn open(
        io: &Arc<SharedIo>,
        config: &ServerConfig,
        remote: &RemoteEndpoint,
        credential: Option<Arc<Credential>>,
        is_legacy_sse: bool,
    ) -> Result<Arc<Self>, Cause> {
        let link = Arc::new(Self {
            endpoint: HttpEndpoint::new(&io.network, config, remote, credential).await?,
            io: io.clone(),
            receiver: OnceLock::new(),
            session: OnceLock::new(),
            is_legacy_sse,
            unstarted: Mutex::default(),
            checks_type: !remote.skip_preflight,
            errands: Arc::new(Semaphore::new(MAX_ERRANDS)),
            closed: CancellationToken::new(),
        });
        if is_legacy_sse {
            let events = link.open_legacy_stream().await?;
            *link.unstarted.lock() = Some(events);
        }
        Ok(link)
    }

    pub fn is_legacy_sse(&self) -> bool {
        self.is_legacy_sse
    }

    pub(super) fn start(self: &Arc<Self>, receiver: Weak<dyn Receiver>) {
        let _ = self.receiver.set(receiver);
        if let Some(events) = self.unstarted.lock().take() {
            self.spawn(self.clone().read_legacy_stream(events));
        }
    }

    pub(super) async fn request(
        &self,
        id: u64,
        frame: Frame,
        labels: Labels<'_>,
    ) -> Result<Option<Message>, Fault> {
        let mut response = self.send(frame, labels).await?;
        if !response.status.is_success() {
            return self.refused(response, id, labels).await.map(Some);
        }
        if labels.method == Method::Initialize
            && let Some(session) = response.headers.get(headers::SESSION)
            && let Ok(session) = HeaderValue::from_bytes(session.as_bytes())
        {
            let _ = self.session.set(session);
        }
        if response.has_type(EVENT_STREAM) {
            return Box::pin(self.read_answer_stream(response, id, labels))
                .await
                .map(Some)
                .map_err(Cause::unknown);
        }
        let reply = match self.is_legacy_sse && !response.has_type(JSON) {
            true => Ok(None),
            false => self.read_answer_body(&mut response, id).await,
        };
        let is_foreign = self.checks_type && !response.has_type(JSON);
        let outcome = match (reply, response.header(header::CONTENT_TYPE)) {
            (Ok(Some(reply)), _) => Ok(Some(reply)),
            _ if self.is_legacy_sse => Ok(None),
            (Ok(None) | Err(Cause::Malformed(_)), Some(found)) if is_foreign => {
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

    pub(super) async fn tell(&self, frame: Frame, labels: Labels<'_>) -> Result<(), Fault> {
        let response = self.send(frame, labels).await?;
        if response.status.is_success() {
            response.finish();
            return Ok(());
        }
        self.judge(response, None).await.map(drop)
    }

    pub(super) fn post(self: &Arc<Self>, frame: Frame, labels: Labels<'static>) {
        let Ok(permit) = self.errands.clone().try_acquire_owned() else { return };
        let link = self.clone();
        self.errand(async move {
            drop((timeout(ERRAND_LIMIT, link.tell(frame, labels)).await, permit))
        });
    }

    pub(super) fn close(self: &Arc<Self>) {
        if self.closed.is_cancelled() {
            return;
        }
        self.closed.cancel();
        self.unstarted.lock().take();
        if self.session.get().is_some() {
            let link = self.clone();
            self.errand(async move {
                let label = |map: &mut HeaderMap| link.label(map, Labels::new(None, Method::Other));
                let _ = timeout(
                    FAREWELL_LIMIT,
                    link.endpoint.send(http::Method::DELETE, Frame::default(), label),
                )
                .await;
            });
        }
    }

    async fn send(&self, frame: Frame, labels: Labels<'_>) -> Result<Response, Fault> {
        let label = |map: &mut HeaderMap| {
            map.insert(header::CONTENT_TYPE, const { HeaderValue::from_static(JSON) });
            map.insert(
                header::ACCEPT,
                const { HeaderValue::from_static("application/json, text/event-stream") },
            );
            self.label(map, labels);
        };
        self.endpoint.send(http::Method::POST, frame, label).await
    }

    fn label(&self, map: &mut HeaderMap, labels: Labels<'_>) {
        if let Some(session) = self.session.get() {
            map.insert(const { HeaderName::from_static(headers::SESSION) }, session.clone());
        }
        let Some(version) = labels.version else { return };
        map.insert(
            const { HeaderName::from_static(headers::VERSION) },
            HeaderValue::from_static(version.name()),
        );
        if version.era() == Era::Legacy {
            return;
        }
        map.insert(
            const { HeaderName::from_static(headers::METHOD) },
            HeaderValue::from_static(labels.method.name()),
        );
        let encode = |text: &str| HeaderValue::from_str(&headers::encode(text)).ok();
        if let Some(name) = labels.name.and_then(encode) {
            map.insert(const { HeaderName::from_static(headers::NAME) }, name);
        }
        for param in labels.mirrored {
            if let Some(value) = param.value(labels.arguments).as_deref().and_then(encode)
                && let Ok(name) = HeaderName::try_from(param.header())
            {
                let _ = map.try_insert(name, value);
            }
        }
    }

    /// As [`Self::judge`], and notices a server that has been replaced by one of the other era.
    async fn refused(
        &self,
        response: Response,
        id: u64,
        labels: Labels<'_>,
    ) -> Result<Message, Fault> {
        let is_bad_request = response.status == http::StatusCode::BAD_REQUEST;
        let error = self.judge(response, Some(id)).await?;
        match (labels.version.map(Version::era).filter(|_| is_bad_request), error.error_code()) {
            (Some(Era::Legacy), Some(code::HEADER_MISMATCH)) => {
                return Err(Cause::RevisionChanged.rejected());
            }
            // Words are no proof that the request did not run, so it is not sent again.
            (Some(Era::Modern), Some(-32019..=-32000))
                if error.error_text().to_lowercase().contains("session") =>
            {
                self.receiver().inspect(|receiver| receiver.disturbed(Cause::RevisionChanged));
            }
            _ => {}
        }
        Ok(error)
    }

    async fn judge(&self, response: Response, id: Option<u64>) -> Result<Message, Fault> {
        let in_session = self.is_legacy_sse || self.session.get().is_some();
        Box::pin(refusal::judge(response, id, in_session, self.io.limits.json_depth)).await
    }

    async fn read_answer_body(
        &self,
        response: &mut Response,
        id: u64,
    ) -> Result<Option<Message>, Cause> {
        let (mut body, mut claim) =
            (JsonBody::new(self.io.limits.message_bytes), self.io.budget.claim());
        while let Some(text) = body.next(response, &mut claim).await? {
            if let Some(reply) = self.sort(text, id, false)? {
                return Ok(Some(reply));
            }
        }
        Ok(None)
    }

    /// Picks the reply to `id` out of a text on its own stream, and passes the rest on.
    fn sort(&self, text: Bytes, id: u64, is_event: bool) -> Result<Option<Message>, Cause> {
        for parsed in framing::from_server(text, self.io.limits.json_depth) {
            match parsed {
                Ok(reply) if reply.is_reply() && json::number(reply.id()) == Some(id) => {
                    return Ok(Some(reply));
                }
                Ok(error) if error.kind() == Kind::Error && error.id() == b"null" => {
                    return Ok(Some(error));
                }
                // An event may be JSON of another kind, such as a heartbeat, with the reply to come.
                Err(Invalid { error: WireError::Shape(_), id: None, .. }) if is_event => {}
                Err(Invalid { is_request: false, error, start, .. })
                    if error.is_limit() || start.starts_with(b"{") =>
                {
                    return Err(Cause::Malformed(error));
                }
                other => self.deliver(other, Some(id)),
            }
        }
        Ok(None)
    }

    fn receiver(&self) -> Option<Arc<dyn Receiver>> {
        self.receiver.get()?.upgrade()
    }

    fn deliver(&self, parsed: Parsed, stream_of: Option<u64>) {
        if let Some(receiver) = self.receiver() {
            receiver.receive(parsed, stream_of);
        }
    }

    /// Runs a task for as long as the link is open.
    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.closed.clone().run_until_cancelled_owned(task));
    }

    /// Runs a short task that outlives the link. A link may be dropped where no runtime is left.
    fn errand(&self, task: impl Future<Output = ()> + Send + 'static) {
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            self.io.tasks.spawn_on(task, &runtime);
        }
    }
}

fn no_reply() -> Cause {
    Cause::Broken("the response ended without a reply".to_owned())
}
