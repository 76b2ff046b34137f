//! The Streamable HTTP endpoint, for both eras.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, Request, StatusCode};
use mcpool::internal::calls::{Budget, Client};
use mcpool_wire::framing::Packet;
use mcpool_wire::{Era, Kind, Message, Method, Version, code, headers};
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::auth::{Access, CredentialKind};
use crate::http::body::{EventStream, HEARTBEAT};
use crate::http::cluster::ClusterRouter;
use crate::http::event_id::StreamId;
use crate::http::request::{
    RequestBody, SESSION, accepts_sse, read_body, session_id_in, unknown_session,
};
use crate::http::response::{self, HttpResponse, Rejection};
use crate::mcp::{
    self, McpService, OutboundQueue, PendingRequest, Response, ResponseFuture, Session, modern,
};

const VERSION: HeaderName = HeaderName::from_static(headers::VERSION);
/// How long a reply waits for a legacy client that lost its stream to come back for it.
const RESUME_WAIT: Duration = Duration::from_secs(300);
/// How long a reply is kept after it was written, in case it never arrived.
const REPLAY_WAIT: Duration = Duration::from_secs(15);

/// Handles a POST: a modern request, a legacy `initialize`, or messages in a legacy session.
pub(crate) async fn post(
    mcp: &Arc<McpService>,
    budget: &Arc<Budget>,
    access: Access,
    request: Request<impl RequestBody>,
) -> Result<HttpResponse, Rejection> {
    let (head, body) = request.into_parts();
    let text = read_body(&mcp.limits, budget, &head.headers, body).await?;
    let router = ClusterRouter::of(mcp, &access, &head, &text)?;
    let packet = mcp::parse_packet(mcp, &access, text).await;
    let version = head
        .headers
        .get(VERSION)
        .map(|name| name.to_str().ok().and_then(Version::parse).ok_or(name));
    let says_modern = matches!(version, Some(Ok(version)) if version.era() == Era::Modern);
    let has_session = head.headers.contains_key(SESSION);
    let session = match packet {
        Packet::Single(Ok(ref request))
            if request.method() == Method::Initialize && !modern::is_modern(request) =>
        {
            if let Some(router) = &router
                && let Some(response) = Box::pin(router.route_new_session(Some(request))).await
            {
                return Ok(response);
            }
            let session = mcp.sessions.open(&access, mcp.cluster.get(), Some(request.body()));
            let session = session.map_err(|it| Rejection::from(it).with_id(request.id()))?;
            if let Some(router) = &router {
                Box::pin(router.claim_session(&session))
                    .await
                    .map_err(|it| it.with_id(request.id()))?;
            }
            session
        }
        Packet::Single(Ok(request))
            if says_modern
                || modern::is_modern(&request)
                || (request.method() == Method::Discover && !has_session) =>
        {
            if let Some(router) = &router
                && request.kind() == Kind::Request
                && let Some(response) = Box::pin(router.route_modern(&request)).await
            {
                return Ok(response);
            }
            drop(router);
            return post_modern(mcp, access, head.headers, request).await;
        }
        // The token names the conversation, so omnigent's proxy client sends no handshake.
        Packet::Single(Ok(request))
            if !has_session && access.principal.credential == CredentialKind::Session =>
        {
            if let Some(router) = &router
                && request.kind() == Kind::Request
                && let Some(response) = Box::pin(router.route_modern(&request)).await
            {
                return Ok(response);
            }
            drop(router);
            return Ok(Box::pin(post_without_handshake(mcp, access, request)).await);
        }
        Packet::Single(Err(invalid))
            if invalid.is_request || invalid.id.is_none() || !has_session =>
        {
            return Ok(response::json(
                StatusCode::BAD_REQUEST,
                mcp::invalid_message(invalid).frame,
            ));
        }
        _ => {
            let id = if let Packet::Single(Ok(request)) = &packet { request.id() } else { b"null" };
            if let Some(Err(name)) = version {
                return Err(Rejection::of(
                    StatusCode::BAD_REQUEST,
                    modern::unsupported(&String::from_utf8_lossy(name.as_bytes())),
                )
                .with_id(id));
            }
            if let Some(router) = &router
                && let routed = Box::pin(router.route_session_post(&packet)).await
                && let Some(response) = routed.map_err(|it| it.with_id(id))?
            {
                return Ok(response);
            }
            find_session(mcp, &access, &head.headers).map_err(|it| it.with_id(id))?
        }
    };
    let (is_invalid, is_initializing) =
        (matches!(packet, Packet::Single(Err(_))), session.initialized.load().is_none());
    let pending = match (&router, &packet) {
        (Some(_), Packet::Single(Ok(request))) => Some(PendingRequest::of(request, Era::Legacy)),
        _ => None,
    };
    let queue = OutboundQueue::new();
    let Some(work) = mcp::accept(mcp, &session, &access, packet, &queue) else {
        return Ok(response::empty(StatusCode::ACCEPTED));
    };
    let mut call = LegacyCall { work: Some(work), queue: &queue };
    let mut response =
        match response_or_stream(call.work.as_mut(), &queue, accepts_sse(&head.headers)).await {
            Some(response) => {
                call.work = None;
                let status = if is_invalid { StatusCode::BAD_REQUEST } else { StatusCode::OK };
                response.map_or_else(
                    || response::empty(StatusCode::ACCEPTED),
                    |response| response::json(status, response.frame),
                )
            }
            None => stream_legacy(&session, call.work.take(), queue.clone(), pending),
        };
    if is_initializing && let Ok(id) = HeaderValue::from_str(session.key()) {
        response.headers_mut().insert(SESSION, id);
    }
    Ok(response)
}

/// Handles a modern message, which needs no session.
async fn post_modern(
    mcp: &Arc<McpService>,
    access: Access,
    headers: HeaderMap,
    request: Message,
) -> Result<HttpResponse, Rejection> {
    if request.kind() != Kind::Request {
        return Ok(response::empty(StatusCode::ACCEPTED));
    }
    let checked = modern::client_of(&request, access.agent.plain_client()).and_then(|client| {
        modern::check_headers(&request, &headers)?;
        modern::check_version(&request).map(|()| client)
    });
    let client = checked
        .map_err(|error| Rejection::of(StatusCode::BAD_REQUEST, error).with_id(request.id()))?;
    let (queue, accepts_sse) = (OutboundQueue::new(), accepts_sse(&headers));
    let mut work = mcp::accept_stateless(mcp, access, Some(headers), request, client, &queue);
    if let Some(Some(response)) = response_or_stream(Some(&mut work), &queue, accepts_sse).await {
        let status = match response.error_code {
            Some(code::HEADER_MISMATCH | code::MISSING_CAPABILITY | code::UNSUPPORTED_VERSION) => {
                StatusCode::BAD_REQUEST
            }
            Some(code::METHOD_NOT_FOUND) => StatusCode::NOT_FOUND,
            _ => StatusCode::OK,
        };
        return Ok(response::json(status, response.frame));
    }
    // Closing the stream is how a modern client cancels.
    let reader = queue.read_from(None);
    Ok(response::events(EventStream::new(
        reader,
        AbortOnDropHandle::new(tokio::spawn(finish(work, queue))),
    )))
}

/// Handles a message that has neither a handshake nor the modern era's `_meta`. Its client counts as
/// a modern one that takes forms, and reads only plain JSON.
async fn post_without_handshake(
    mcp: &Arc<McpService>,
    access: Access,
    request: Message,
) -> HttpResponse {
    if request.kind() != Kind::Request {
        return response::empty(StatusCode::ACCEPTED);
    }
    if request.method() == Method::Ping {
        return response::json(StatusCode::OK, mcpool_wire::result(request.id(), b"{}"));
    }
    let capabilities = Bytes::from_static(br#"{"elicitation":{}}"#);
    let client = Client { era: Era::Modern, capabilities, ..access.agent.plain_client() };
    match mcp::accept_stateless(mcp, access, None, request, client, &OutboundQueue::new()).await {
        Some(response) => response::json(StatusCode::OK, response.frame),
        None => response::empty(StatusCode::ACCEPTED),
    }
}

/// Waits for the response. Returns `None` if a stream must begin instead, because another message
/// precedes the response or [`HEARTBEAT`] has passed. `Some(None)` means that the request was
/// cancelled.
async fn response_or_stream(
    work: Option<&mut ResponseFuture>,
    queue: &OutboundQueue,
    accepts_sse: bool,
) -> Option<Option<Response>> {
    let (work, mut stream_timer) = (work?, pin!(sleep(HEARTBEAT)));
    poll_fn(|context| match work.poll_unpin(context) {
        Poll::Ready(response) if accepts_sse && queue.poll_filled(context) => {
            *work = ResponseFuture::new(Box::pin(std::future::ready(response)));
            Poll::Ready(None)
        }
        Poll::Ready(response) => Poll::Ready(Some(response)),
        Poll::Pending
            if accepts_sse
                && (queue.poll_filled(context)
                    || stream_timer.as_mut().poll(context).is_ready()) =>
        {
            Poll::Ready(None)
        }
        Poll::Pending => Poll::Pending,
    })
    .await
}

/// Queues the response and closes the stream. It runs in a task of its own, so that a client that
/// reads slowly holds up no server.
async fn finish(work: ResponseFuture, queue: Arc<OutboundQueue>) {
    if let Some(response) = work.await {
        queue.send(response.frame);
    }
    queue.close();
}

/// Moves an unfinished call to a task when dropped, because in the legacy era a lost connection
/// cancels nothing.
struct LegacyCall<'a> {
    work: Option<ResponseFuture>,
    queue: &'a OutboundQueue,
}

impl Drop for LegacyCall<'_> {
    fn drop(&mut self) {
        if let (Some(work), Ok(runtime)) = (self.work.take(), tokio::runtime::Handle::try_current())
        {
            self.queue.note_client_left();
            runtime.spawn(work);
        }
    }
}

/// Answers a legacy request with a resumable stream, and removes that stream from the session when
/// nobody can want it any more.
fn stream_legacy(
    session: &Arc<Session>,
    work: Option<ResponseFuture>,
    queue: Arc<OutboundQueue>,
    pending: Option<PendingRequest>,
) -> HttpResponse {
    let number = session.add_stream(&queue);
    let name = StreamId { number, node: None, pending };
    let (is_primed, ended) = (primes_streams(session), session.input_closed.clone());
    let response = response::events(resumable(session, &queue, name, None));
    let session = Arc::downgrade(session);
    tokio::spawn(async move {
        if let Some(work) = work {
            finish(work, queue.clone()).await;
        }
        // An unread reply counts against `buffered_bytes` while the queue lives. A client cannot
        // resume without an event id, nor once its session has ended.
        if is_primed || !queue.is_left_unread() {
            let resuming = async move {
                if timeout(RESUME_WAIT, queue.drained()).await.is_ok() {
                    sleep(REPLAY_WAIT).await;
                }
            };
            ended.run_until_cancelled(resuming).await;
        }
        session.upgrade().inspect(|session| session.remove_stream(number));
    });
    response
}

/// The stream that reads `queue`, with event ids, after `last_seen` if that is given.
fn resumable(
    session: &Session,
    queue: &Arc<OutboundQueue>,
    name: StreamId,
    last_seen: Option<u64>,
) -> EventStream {
    let is_primed = primes_streams(session);
    EventStream::new(queue.read_from(last_seen), ()).resumable(
        &StreamId { node: session.node().map(str::to_owned), ..name },
        is_primed && last_seen.is_none(),
    )
}

/// Whether the session's streams begin with an event id, before any message.
fn primes_streams(session: &Session) -> bool {
    let initialized = session.initialized.load();
    initialized.as_ref().is_some_and(|it| it.legacy_client.version >= Version::V2025_11_25)
}

/// Handles a GET: opens the standing stream in place of any earlier one, or resumes a lost stream.
pub(crate) async fn get(
    mcp: &Arc<McpService>,
    access: &Access,
    head: Parts,
) -> Result<HttpResponse, Rejection> {
    require_session(&head.headers)?;
    let last_event = head.headers.get(headers::LAST_EVENT);
    let mut resumed = last_event.and_then(|id| StreamId::parse(id.to_str().ok()?));
    if let Some(router) = ClusterRouter::of(mcp, access, &head, &Bytes::new())?
        && let Some(response) = router.route_session_get(&mut resumed).await?
    {
        return Ok(response);
    }
    let session = find_session(mcp, access, &head.headers)?;
    session.touch();
    session.access_under(access);
    session.queue.make_resumable();
    let (name, last_seen) = resumed.unzip();
    let name = name.unwrap_or_default();
    let queue = session.stream(name.number).ok_or_else(|| {
        Rejection::new(
            StatusCode::BAD_REQUEST,
            "That stream has ended and can no longer be resumed.",
        )
    })?;
    // A request's own stream ends with its response, which a call in flight is still owed.
    let is_standing = name.number == 0;
    let stream = resumable(&session, &queue, name, last_seen);
    Ok(response::events(if is_standing { stream.until(access.jwt_expiry()) } else { stream }))
}

/// Handles a DELETE, which ends the session.
pub(crate) async fn delete(
    mcp: &Arc<McpService>,
    access: &Access,
    head: Parts,
) -> Result<HttpResponse, Rejection> {
    require_session(&head.headers)?;
    match ClusterRouter::of(mcp, access, &head, &Bytes::new())? {
        Some(router) => router.end_session().await?,
        None => mcp.sessions.end(find_session(mcp, access, &head.headers)?.key()),
    }
    Ok(response::empty(StatusCode::OK))
}

/// Rejects a GET or DELETE without a session id. The modern era has neither method.
fn require_session(headers: &HeaderMap) -> Result<(), Rejection> {
    let message = "This is an MCP endpoint: POST to it. Clients of the old SSE transport use /sse.";
    let rejection = || Rejection::new(StatusCode::METHOD_NOT_ALLOWED, message);
    headers.contains_key(SESSION).then_some(()).ok_or_else(rejection)
}

fn find_session(
    mcp: &McpService,
    access: &Access,
    headers: &HeaderMap,
) -> Result<Arc<Session>, Rejection> {
    mcp.sessions.find(session_id_in(headers)?, access).ok_or_else(unknown_session)
}
