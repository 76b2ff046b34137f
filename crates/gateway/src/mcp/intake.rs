//! Turns a client's messages into futures that produce the responses. Accepting never waits, so
//! messages take effect in the order in which they came.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::{Abortable, BoxFuture, join_all};
use http::HeaderMap;
use mcpool::internal::calls::{Client, Job, Offloadable, offload};
use mcpool_wire::framing::{self, Invalid, Packet, Parsed};
use mcpool_wire::{FrameBuilder, Kind, Message, Method, RpcError, WireError, code, json};

use super::context::RequestContext;
use super::handlers::respond;
use super::modern;
use super::outbound::OutboundQueue;
use super::response::Response;
use super::service::McpService;
use super::session::Session;
use crate::auth::Access;

/// Handles a request when polled. A cancelled request has no response.
pub(crate) type ResponseFuture = Offloadable<Option<Response>>;
type Work = BoxFuture<'static, Option<Response>>;

/// The longest `initialize`, which is read in place as its session opens.
const MAX_INITIALIZE_BYTES: usize = 2 << 20;
/// Where a modern request has its client's name.
const CLIENT_INFO_KEY: &str = "io.modelcontextprotocol/clientInfo";
/// The most requests of a batch that are handled in place. One task handles them all.
const INLINE_REQUESTS: usize = 8;

/// Parses what a client sent. A large text is parsed on a blocking thread.
pub(crate) async fn parse_packet(mcp: &McpService, access: &Access, text: Bytes) -> Packet {
    let depth = mcp.limits.json_depth;
    if !Job::is_large(text.len()) {
        return framing::from_client(text, depth);
    }
    let parse = move || match framing::from_client(text, depth) {
        Packet::Single(Ok(request))
            if request.method() == Method::Initialize
                && request.bytes().len() > MAX_INITIALIZE_BYTES =>
        {
            let error = WireError::HandshakeTooLarge(MAX_INITIALIZE_BYTES);
            let id = Some(Bytes::copy_from_slice(request.id()));
            Packet::Single(Err(Invalid { error, id, is_request: true, start: Bytes::new() }))
        }
        packet => packet,
    };
    Box::pin(Job::Message.run_for(&access.principal.id, parse)).await
}

/// The error response to a message that could not be parsed.
pub(crate) fn invalid_message(invalid: Invalid) -> Response {
    Response::error(&invalid.error.into(), invalid.id.as_deref().unwrap_or(b"null"))
}

fn done(response: Response) -> Option<Work> {
    Some(Box::pin(std::future::ready(Some(response))))
}

/// Accepts a modern HTTP request, which belongs to no session. `queue` takes the messages that
/// precede the response.
pub(crate) fn accept_stateless(
    mcp: &Arc<McpService>,
    access: Access,
    headers: Option<HeaderMap>,
    request: Message,
    client: Client,
    queue: &Arc<OutboundQueue>,
) -> ResponseFuture {
    let (mcp, queue) = (mcp.clone(), queue.clone());
    Offloadable::new(Box::pin(async move {
        let context = RequestContext {
            mcp: &mcp,
            access: &access,
            session: None,
            initialized: None,
            request: &request,
            client: &client,
            queue: &queue,
            headers: headers.as_ref(),
        };
        Some(respond(context).await)
    }))
}

/// Accepts a message or a batch in a session. Returns `None` if no response is due. `queue` takes
/// the messages that precede the response. `access` is the one that the packet came with.
pub(crate) fn accept(
    mcp: &Arc<McpService>,
    session: &Arc<Session>,
    access: &Access,
    packet: Packet,
    queue: &Arc<OutboundQueue>,
) -> Option<ResponseFuture> {
    let renewed = session.access_under(access);
    let items = match packet {
        Packet::Single(parsed) => {
            return accept_one(mcp, session, renewed, parsed, queue).map(Offloadable::new);
        }
        Packet::Batch(items) => items,
    };
    let accept = |parsed| match &parsed {
        Ok(request) if modern::is_modern(request) || request.method() == Method::Initialize => {
            done(Response::error(
                &RpcError::new(
                    code::INVALID_REQUEST,
                    "This request cannot be part of a batch; send it alone.",
                ),
                request.id(),
            ))
        }
        _ => accept_one(mcp, session, renewed.clone(), parsed, queue),
    };
    let works: Vec<_> = items.into_iter().filter_map(accept).collect();
    let principal = session.access.principal.id.clone();
    (!works.is_empty()).then(|| {
        Offloadable::new(Box::pin(async move {
            if works.len() > INLINE_REQUESTS {
                offload(&principal).await;
            }
            let responses: Vec<_> = join_all(works).await.into_iter().flatten().collect();
            let mut array = FrameBuilder::default();
            for (at, response) in responses.iter().enumerate() {
                array.push(if at == 0 { b"[" } else { b"," }).append(&response.frame);
            }
            array.push(b"]");
            (!responses.is_empty()).then(|| array.finish().into())
        }))
    })
}

/// As [`accept`], for stdio and HTTP+SSE, where responses too go to the session's standing stream.
pub(crate) fn accept_piped(
    mcp: &Arc<McpService>,
    session: &Arc<Session>,
    access: &Access,
    packet: Packet,
) -> Option<impl Future<Output = ()> + use<>> {
    let (work, queue) =
        (accept(mcp, session, access, packet, &session.queue)?, session.queue.clone());
    Some(async move {
        if let Some(response) = work.await {
            queue.send(response.frame);
        }
    })
}

fn accept_one(
    mcp: &Arc<McpService>,
    session: &Arc<Session>,
    renewed: Option<Arc<Access>>,
    parsed: Parsed,
    queue: &Arc<OutboundQueue>,
) -> Option<Work> {
    let request = match parsed {
        Ok(request) if request.kind() == Kind::Request => request,
        Ok(other) => {
            session.handle_message(&other);
            return None;
        }
        Err(invalid) => {
            // If this was meant to answer a question, tell the server rather than leave it waiting.
            if let (Some(id), false, Some(initialized)) =
                (&invalid.id, invalid.is_request, &*session.initialized.load())
            {
                initialized.legacy_client.resolve_question(id, Err(invalid.error.clone().into()));
            }
            return done(invalid_message(invalid));
        }
    };
    if request.method() == Method::Initialize && !modern::is_modern(&request) {
        session.initialize(request.body());
    }
    let initialized = session.initialized.load_full().filter(|_| !modern::is_modern(&request));
    let client = match &initialized {
        Some(initialized) => Ok(Client {
            log_level: *initialized.legacy_client.log_level.lock(),
            ..initialized.legacy_client.client.clone()
        }),
        None if request.method() == Method::Ping && !modern::is_modern(&request) => {
            Ok(session.client.clone())
        }
        None => modern::client_of(&request, session.client.clone())
            .and_then(|client| modern::check_version(&request).map(|()| client)),
    };
    let client = match client {
        Ok(client) => client,
        Err(error) => return done(Response::error(&error, request.id())),
    };
    if request.method() != Method::Ping && session.access.agent.has_local_client() {
        let meta = || json::path(request.body(), &["_meta", CLIENT_INFO_KEY]);
        session.access.agent.introduce(&client, || client.info.as_deref().or_else(meta));
    }
    let (tracked, cancellation) = session.track(request.id());
    let (mcp, session, queue) = (mcp.clone(), session.clone(), queue.clone());
    Some(Box::pin(async move {
        let context = RequestContext {
            mcp: &mcp,
            access: renewed.as_deref().unwrap_or(&session.access),
            session: Some(&session),
            initialized: initialized.as_deref(),
            request: &request,
            client: &client,
            queue: &queue,
            headers: None,
        };
        let response = Abortable::new(respond(context), cancellation).await.ok();
        drop(tracked);
        response
    }))
}
