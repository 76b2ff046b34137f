//! Reading a client's POST, within the limits.

use std::time::Duration;

use bytes::{Bytes, BytesMut};
use http::{HeaderMap, StatusCode, header};
use http_body_util::BodyExt;
use hyper::body::Body;
use mcpool_wire::WireError;
use mcpool_wire::framing::{self, Packet};
use tokio::time::timeout;

use super::reply::Rejection;
use crate::Shared;

/// How long a client may stall in the middle of a body.
const STALL_LIMIT: Duration = Duration::from_secs(30);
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

pub(super) async fn packet(
    shared: &Shared,
    headers: &HeaderMap,
    mut body: impl RequestBody,
) -> Result<Packet, Rejection> {
    // A page can post other types to any origin without asking first.
    let text = match is_json(headers) {
        true => read(shared, &mut body).await,
        false => Err(Rejection::new(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "Send the header `Content-Type: application/json`.",
        )),
    };
    if text.is_err() {
        tokio::spawn(timeout(LINGER, async move { while let Some(Ok(_)) = body.frame().await {} }));
    }
    Ok(framing::from_client(text?, shared.pool.limits().json_depth))
}

pub(crate) fn is_json(headers: &HeaderMap) -> bool {
    let value = headers.get(header::CONTENT_TYPE);
    let found = value.and_then(|value| value.as_bytes().split(|byte| *byte == b';').next());
    found.is_some_and(|found| found.trim_ascii().eq_ignore_ascii_case(b"application/json"))
}

async fn read(shared: &Shared, body: &mut impl RequestBody) -> Result<Bytes, Rejection> {
    let limit = shared.pool.limits().message_bytes;
    let (mut text, mut claim) = (BytesMut::new(), shared.budget.claim());
    loop {
        let promised = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
        if text.len().saturating_add(promised) > limit {
            return Err(Rejection::of(
                StatusCode::PAYLOAD_TOO_LARGE,
                WireError::TooLarge(limit).into(),
            ));
        }
        if !claim.cover(text.len()) {
            return Err(Rejection::new(
                StatusCode::SERVICE_UNAVAILABLE,
                "Large messages have used up limits.buffered_bytes; try again.",
            ));
        }
        let broken =
            || Rejection::new(StatusCode::REQUEST_TIMEOUT, "The body did not arrive whole.");
        let Some(frame) = timeout(STALL_LIMIT, body.frame()).await.map_err(|_| broken())? else {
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
