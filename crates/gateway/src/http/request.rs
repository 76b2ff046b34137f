//! Reads an MCP request: its body, within the limits, and its transport headers.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::OriginalUri;
use bytes::{Bytes, BytesMut};
use http::{HeaderMap, HeaderName, Request, StatusCode, header};
use http_body_util::BodyExt;
use hyper::body::Body;
use mcpool::Limits;
use mcpool::internal::calls::{Budget, Pacer};
use mcpool::internal::time::Deadline;
use mcpool_wire::{Frame, WireError, headers};
use tokio::time::timeout;

use super::response::Rejection;
use crate::admin::api::is_json;

pub(super) const SESSION: HeaderName = HeaderName::from_static(headers::SESSION);
/// A client that moves fewer bytes than this within `limits.stall` has stalled, so a trickle cannot
/// hold resources for long.
pub(super) const MIN_PROGRESS_BYTES: usize = 16 * 1024;
/// How long the rest of a rejected body is read and discarded. Closing while the client still sends
/// would reset the connection before the client has read the response.
const LINGER: Duration = Duration::from_secs(10);

/// hyper's own body, or that of a program that embeds the gateway.
pub(crate) trait RequestBody:
    Body<Data = Bytes, Error: Into<axum::BoxError> + Send> + Send + Unpin + 'static
{
}

impl<B: Body<Data = Bytes, Error: Into<axum::BoxError> + Send> + Send + Unpin + 'static> RequestBody
    for B
{
}

/// Reads a JSON body, subject to `limits.message_bytes`, `limits.stall` and the memory budget.
pub(super) async fn read_body(
    limits: &Limits,
    budget: &Arc<Budget>,
    headers: &HeaderMap,
    mut body: impl RequestBody,
) -> Result<Bytes, Rejection> {
    // A web page can post other content types to any origin without a CORS preflight.
    let text = match is_json(headers) {
        true => read(limits, budget, &mut body).await.and_then(|text| hold(budget, text)),
        false => Err(Rejection::new(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "Send the header `Content-Type: application/json`.",
        )),
    };
    if text.is_err() {
        tokio::spawn(timeout(LINGER, async move { while let Some(Ok(_)) = body.frame().await {} }));
    }
    text
}

/// Counts a request against the budget for as long as anything keeps its bytes.
fn hold(budget: &Arc<Budget>, text: Bytes) -> Result<Bytes, Rejection> {
    budget.hold(text.into()).map(Frame::into_bytes).ok_or_else(over_budget)
}

fn over_budget() -> Rejection {
    let why = "Large requests have used up limits.buffered_bytes; try again.";
    Rejection::new(StatusCode::SERVICE_UNAVAILABLE, why)
}

async fn read(
    limits: &Limits,
    budget: &Arc<Budget>,
    body: &mut impl RequestBody,
) -> Result<Bytes, Rejection> {
    let (limit, stall) = (limits.message_bytes, limits.stall);
    let (mut text, mut reservation) = (BytesMut::new(), budget.reserve());
    // Most bodies come with their heads, and so need no timer.
    let (mut deadline, mut renewed_at) = (None, 0);
    let mut pacer = Pacer::default();
    loop {
        let promised = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
        if text.len().saturating_add(promised) > limit {
            return Err(Rejection::of(
                StatusCode::PAYLOAD_TOO_LARGE,
                WireError::TooLarge(limit).into(),
            ));
        }
        if !reservation.resize(text.len()) {
            return Err(over_budget());
        }
        if text.len() - renewed_at >= MIN_PROGRESS_BYTES {
            (deadline, renewed_at) = (None, text.len());
        }
        let broken = || {
            let why = "The body broke off, or paused for longer than limits.stall.";
            Rejection::new(StatusCode::REQUEST_TIMEOUT, why)
        };
        let frame = tokio::select! {
            biased;
            frame = body.frame() => frame,
            () = async { deadline.get_or_insert_with(|| Box::pin(Deadline::after(stall))).await } => {
                return Err(broken());
            }
        };
        let Some(frame) = frame else { return Ok(text.freeze()) };
        let before = text.len();
        match frame.map_err(|_| broken())?.into_data() {
            Ok(whole) if text.is_empty() && body.is_end_stream() && whole.len() <= limit => {
                return Ok(whole);
            }
            Ok(chunk) => text.extend_from_slice(&chunk),
            Err(_trailers) => {}
        }
        pacer.after_read(text.len() - before).await;
    }
}

/// The path as the client wrote it, with the prefix that the host nests the gateway under.
pub(super) fn whole_path<B>(request: &Request<B>) -> &str {
    request.extensions().get::<OriginalUri>().map_or(request.uri(), |original| &original.0).path()
}

/// The value of `Mcp-Session-Id`.
pub(super) fn session_id_in(received: &HeaderMap) -> Result<&str, Rejection> {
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

/// Whether the response may be an event stream. Only a client that accepts JSON alone gets none.
pub(super) fn accepts_sse(received: &HeaderMap) -> bool {
    received.get(header::ACCEPT).is_none_or(|accept| accept != "application/json")
}
