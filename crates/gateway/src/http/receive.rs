//! Reading a client's POST, within the limits.

use std::time::Duration;

use bytes::{Bytes, BytesMut};
use http::{HeaderMap, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Body;
use mcpool_wire::{Frame, WireError};
use tokio::time::{Instant, timeout, timeout_at};

use super::reply::Rejection;
use super::stall::LEAST_PROGRESS;
use crate::Shared;
use crate::api::is_json;

/// How long the rest of a refused body is read and dropped. Closing on a client that is still
/// sending would reset the connection before it has read why.
const LINGER: Duration = Duration::from_secs(10);

/// hyper's own body, or that of a program that embeds the gateway.
pub(super) trait RequestBody:
    Body<Data = Bytes, Error: Into<axum::BoxError> + Send> + Send + Unpin + 'static
{
}

impl<B: Body<Data = Bytes, Error: Into<axum::BoxError> + Send> + Send + Unpin + 'static> RequestBody
    for B
{
}

pub(super) async fn text(
    shared: &Shared,
    headers: &HeaderMap,
    mut body: impl RequestBody,
) -> Result<Bytes, Rejection> {
    // A page can post other types to any origin without asking first.
    let text = match is_json(headers) {
        true => read(shared, &mut body).await.and_then(|text| hold(shared, text)),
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

/// A request counts against the budget for as long as anything keeps its bytes.
fn hold(shared: &Shared, text: Bytes) -> Result<Bytes, Rejection> {
    shared.requests_budget.hold(text.into()).map(Frame::into_bytes).ok_or_else(over_budget)
}

fn over_budget() -> Rejection {
    let why = "Large requests have used up limits.buffered_bytes; try again.";
    Rejection::new(StatusCode::SERVICE_UNAVAILABLE, why)
}

async fn read(shared: &Shared, body: &mut impl RequestBody) -> Result<Bytes, Rejection> {
    let (limit, stall) = (shared.pool.limits().message_bytes, shared.pool.limits().stall);
    let (mut text, mut claim) = (BytesMut::new(), shared.requests_budget.claim());
    let (mut deadline, mut renewed_at) = (Instant::now() + stall, 0);
    loop {
        let promised = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
        if text.len().saturating_add(promised) > limit {
            return Err(Rejection::of(
                StatusCode::PAYLOAD_TOO_LARGE,
                WireError::TooLarge(limit).into(),
            ));
        }
        if !claim.cover(text.len()) {
            return Err(over_budget());
        }
        if text.len() - renewed_at >= LEAST_PROGRESS {
            (deadline, renewed_at) = (Instant::now() + stall, text.len());
        }
        let broken = || {
            let why = "The body broke off, or paused for longer than limits.stall.";
            Rejection::new(StatusCode::REQUEST_TIMEOUT, why)
        };
        let Some(frame) = timeout_at(deadline, body.frame()).await.map_err(|_| broken())? else {
            return Ok(text.freeze());
        };
        match frame.map_err(|_| broken())?.into_data() {
            Ok(whole) if text.is_empty() && body.is_end_stream() && whole.len() <= limit => {
                return Ok(whole);
            }
            Ok(chunk) => text.extend_from_slice(&chunk),
            Err(_trailers) => {}
        }
    }
}
