//! The Streamable HTTP endpoint, for both eras.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use bytes::Bytes;
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, Request, StatusCode, header};
use mcpool_wire::framing::{self, Packet};
use mcpool_wire::{Era, Kind, Message, Method, Version, code, headers};
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::body::{Events, HEARTBEAT};
use super::crossing::Crossing;
use super::event_id::StreamName;
use super::receive::{self, RequestBody};
use super::reply::{self, HttpResponse, Rejection};
use crate::Shared;
use crate::auth::Access;
use crate::mcp::{self, Awaiting, Exchange, Outlet, Response, Session, Sessions, Work, modern};

const SESSION: HeaderName = HeaderName::from_static(headers::SESSION);
const VERSION: HeaderName = HeaderName::from_static(headers::VERSION);
/// How long a reply waits for a legacy client that lost its stream to come back for it.
const RESUME_WAIT: Duration = Duration::from_secs(300);
/// How long a reply is kept after it was written, in case it never arrived.
const REPLAY_WAIT: Duration = Duration::from_secs(15);

pub(super) async fn post(
    shared: &Arc<Shared>,
    access: Access,
    request: Request<impl RequestBody>,
) -> Result<HttpResponse, Rejection> {
    let (head, body) = request.into_parts();
    let text = receive::text(shared, &head.headers, body).await?;
    let crossing = Crossing::of(shared, &access, &head, &text)?;
    let packet = framing::from_client(text, shared.pool.limits().json_depth);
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
            if let Some(crossing) = &crossing
                && let Some(response) = Box::pin(crossing.newcomer(Some(request))).await
            {
                return Ok(response);
            }
            let session = Sessions::open(shared, &access, Some(request.body()));
            let session = session.map_err(|it| Rejection::from(it).with_id(request.id()))?;
            if let Some(crossing) = &crossing {
                Box::pin(crossing.adopt(&session)).await.map_err(|it| it.with_id(request.id()))?;
            }
            session
        }
        Packet::Single(Ok(request))
            if says_modern
                || modern::is_modern(&request)
                || (request.method() == Method::Discover && !has_session) =>
        {
            if let Some(crossing) = &crossing
                && request.kind() == Kind::Request
                && let Some(response) = Box::pin(crossing.modern(&request)).await
            {
                return Ok(response);
            }
            drop(crossing);
            return post_modern(shared, access, head.headers, request).await;
        }
        Packet::Single(Err(invalid))
            if invalid.is_request || invalid.id.is_none() || !has_session =>
        {
            return Ok(reply::json(StatusCode::BAD_REQUEST, mcp::refusal(invalid).frame));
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
            if let Some(crossing) = &crossing
                && let crossed = Box::pin(crossing.post_in_session(&packet)).await
                && let Some(response) = crossed.map_err(|it| it.with_id(id))?
            {
                return Ok(response);
            }
            find_session(shared, &access, &head.headers).map_err(|it| it.with_id(id))?
        }
    };
    let (is_invalid, is_greeting) =
        (matches!(packet, Packet::Single(Err(_))), session.greeted.load().is_none());
    let awaiting = match (&crossing, &packet) {
        (Some(_), Packet::Single(Ok(request))) => Some(Awaiting::of(request, Era::Legacy)),
        _ => None,
    };
    let outlet = Outlet::new();
    let Some(work) = session.accept(shared, packet, &outlet) else {
        return Ok(reply::empty(StatusCode::ACCEPTED));
    };
    let mut call = LegacyCall { work: Some(work) };
    let mut response = match first(call.work.as_mut(), &outlet, takes_events(&head.headers)).await {
        Some(response) => {
            call.work = None;
            let status = if is_invalid { StatusCode::BAD_REQUEST } else { StatusCode::OK };
            response.map_or_else(
                || reply::empty(StatusCode::ACCEPTED),
                |response| reply::json(status, response.frame),
            )
        }
        None => stream_legacy(&session, call.work.take(), outlet, awaiting),
    };
    if is_greeting && let Ok(id) = HeaderValue::from_str(session.key()) {
        response.headers_mut().insert(SESSION, id);
    }
    Ok(response)
}

async fn post_modern(
    shared: &Arc<Shared>,
    access: Access,
    headers: HeaderMap,
    request: Message,
) -> Result<HttpResponse, Rejection> {
    if request.kind() != Kind::Request {
        return Ok(reply::empty(StatusCode::ACCEPTED));
    }
    let checked = modern::client_of(&request, access.agent.plain_client()).and_then(|client| {
        modern::check_headers(&request, &headers)?;
        modern::check_version(&request).map(|()| client)
    });
    let client = checked
        .map_err(|error| Rejection::of(StatusCode::BAD_REQUEST, error).with_id(request.id()))?;
    let (outlet, takes_events) = (Outlet::new(), takes_events(&headers));
    let (shared, own_outlet) = (shared.clone(), outlet.clone());
    let mut work: Work = Box::pin(async move {
        let exchange = Exchange {
            shared: &shared,
            access: &access,
            session: None,
            greeted: None,
            request: &request,
            client: &client,
            outlet: &own_outlet,
            headers: Some(&headers),
        };
        Some(exchange.respond().await)
    });
    if let Some(Some(response)) = first(Some(&mut work), &outlet, takes_events).await {
        let status = match response.error_code {
            Some(code::HEADER_MISMATCH | code::MISSING_CAPABILITY | code::UNSUPPORTED_VERSION) => {
                StatusCode::BAD_REQUEST
            }
            Some(code::METHOD_NOT_FOUND) => StatusCode::NOT_FOUND,
            _ => StatusCode::OK,
        };
        return Ok(reply::json(status, response.frame));
    }
    // Closing the stream is how a modern client cancels.
    let reader = outlet.read_from(None);
    Ok(reply::events(Events::new(
        reader,
        AbortOnDropHandle::new(tokio::spawn(finish(work, outlet))),
    )))
}

/// The response, unless something has to be said before it or it takes long: then a stream is due.
async fn first(
    work: Option<&mut Work>,
    outlet: &Outlet,
    takes_events: bool,
) -> Option<Option<Response>> {
    let (work, mut patience) = (work?, pin!(sleep(HEARTBEAT)));
    poll_fn(|context| match work.as_mut().poll(context) {
        Poll::Ready(response) if takes_events && outlet.poll_filled(context) => {
            *work = Box::pin(std::future::ready(response));
            Poll::Ready(None)
        }
        Poll::Ready(response) => Poll::Ready(Some(response)),
        Poll::Pending
            if takes_events
                && (outlet.poll_filled(context) || patience.as_mut().poll(context).is_ready()) =>
        {
            Poll::Ready(None)
        }
        Poll::Pending => Poll::Pending,
    })
    .await
}

/// Runs in a task of its own, so that a client that reads slowly holds up no server.
async fn finish(work: Work, outlet: Arc<Outlet>) {
    if let Some(response) = work.await {
        outlet.send(response.frame);
    }
    outlet.close();
}

/// In the legacy era a lost connection cancels nothing, so the call goes on without it.
struct LegacyCall {
    work: Option<Work>,
}

impl Drop for LegacyCall {
    fn drop(&mut self) {
        if let (Some(work), Ok(runtime)) = (self.work.take(), tokio::runtime::Handle::try_current())
        {
            runtime.spawn(work);
        }
    }
}

fn stream_legacy(
    session: &Arc<Session>,
    work: Option<Work>,
    outlet: Arc<Outlet>,
    awaiting: Option<Awaiting>,
) -> HttpResponse {
    let number = session.add_stream(&outlet);
    let name = StreamName { number, node: None, awaiting };
    let response = resumable(session, &outlet, name, None);
    let session = Arc::downgrade(session);
    tokio::spawn(async move {
        if let Some(work) = work {
            finish(work, outlet.clone()).await;
        }
        let _ = timeout(RESUME_WAIT, outlet.drained()).await;
        drop(outlet);
        sleep(REPLAY_WAIT).await;
        session.upgrade().inspect(|session| session.remove_stream(number));
    });
    response
}

fn resumable(
    session: &Session,
    outlet: &Arc<Outlet>,
    name: StreamName,
    last_seen: Option<u64>,
) -> HttpResponse {
    let is_primed = session
        .greeted
        .load()
        .as_ref()
        .is_some_and(|greeted| greeted.peer.version >= Version::V2025_11_25);
    reply::events(Events::new(outlet.read_from(last_seen), ()).resumable(
        &StreamName { node: session.node().map(str::to_owned), ..name },
        is_primed && last_seen.is_none(),
    ))
}

/// Opens the standing stream, in place of any earlier one, or resumes a stream that was lost.
pub(super) async fn get(
    shared: &Arc<Shared>,
    access: &Access,
    head: Parts,
) -> Result<HttpResponse, Rejection> {
    require_session(&head.headers)?;
    let last_event = head.headers.get(headers::LAST_EVENT);
    let mut resumed = last_event.and_then(|id| StreamName::parse(id.to_str().ok()?));
    if let Some(crossing) = Crossing::of(shared, access, &head, &Bytes::new())?
        && let Some(response) = crossing.get_in_session(&mut resumed).await?
    {
        return Ok(response);
    }
    let session = find_session(shared, access, &head.headers)?;
    session.touch();
    session.outlet.make_resumable();
    let (name, last_seen) = resumed.unzip();
    let name = name.unwrap_or_default();
    let outlet = session.stream(name.number).ok_or_else(|| {
        Rejection::new(
            StatusCode::BAD_REQUEST,
            "That stream has ended and can no longer be resumed.",
        )
    })?;
    Ok(resumable(&session, &outlet, name, last_seen))
}

pub(super) async fn delete(
    shared: &Arc<Shared>,
    access: &Access,
    head: Parts,
) -> Result<HttpResponse, Rejection> {
    require_session(&head.headers)?;
    match Crossing::of(shared, access, &head, &Bytes::new())? {
        Some(crossing) => crossing.end_session().await?,
        None => shared.sessions.end(find_session(shared, access, &head.headers)?.key()),
    }
    Ok(reply::empty(StatusCode::OK))
}

/// The modern era has neither GET nor DELETE.
fn require_session(received: &HeaderMap) -> Result<(), Rejection> {
    let mend = "This is an MCP endpoint: POST to it. Clients of the old SSE transport use /sse.";
    let refusal = || Rejection::new(StatusCode::METHOD_NOT_ALLOWED, mend);
    received.contains_key(SESSION).then_some(()).ok_or_else(refusal)
}

fn find_session(
    shared: &Shared,
    access: &Access,
    received: &HeaderMap,
) -> Result<Arc<Session>, Rejection> {
    shared.sessions.find(session_named(received)?, access).ok_or_else(unknown_session)
}

pub(super) fn session_named(received: &HeaderMap) -> Result<&str, Rejection> {
    let missing = "The request has no Mcp-Session-Id. Begin with `initialize`, or send a request of revision 2026-07-28.";
    let id =
        received.get(SESSION).ok_or_else(|| Rejection::new(StatusCode::BAD_REQUEST, missing))?;
    Ok(id.to_str().unwrap_or_default())
}

pub(super) fn unknown_session() -> Rejection {
    Rejection::new(
        StatusCode::NOT_FOUND,
        "Session not found: it has ended or expired. Begin a new one with `initialize`.",
    )
}

/// Only a client that names JSON alone is spared streams.
pub(super) fn takes_events(received: &HeaderMap) -> bool {
    received.get(header::ACCEPT).is_none_or(|accept| accept != "application/json")
}
