//! How deployed servers depart from the HTTP transports. Each item says who does it.

use std::sync::atomic::{AtomicBool, Ordering};

use http::HeaderValue;

use super::incoming::EVENT_STREAM;
use crate::config::RemoteEndpoint;
use crate::net::{Cause, Response};

/// How a line of an event stream can begin.
const EVENT_FIELDS: [&[u8]; 5] = [b"data:", b"event:", b"id:", b"retry:", b":"];
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// Whether a body is an event stream, going by its first bytes and else by its `Content-Type`.
/// Hand-written servers and API gateways put either type on either kind of body.
pub(super) async fn is_event_stream(response: &mut Response) -> Result<bool, Cause> {
    let is_labelled = response.has_type(EVENT_STREAM);
    let start = response.peek().await?;
    Ok(match start.strip_prefix(BYTE_ORDER_MARK).unwrap_or(start).trim_ascii_start() {
        [b'{' | b'[', ..] => false,
        [] => is_labelled,
        start => {
            is_labelled
                || EVENT_FIELDS.iter().any(|it| start.starts_with(it) || it.starts_with(start))
        }
    })
}

/// The `Accept` in a server's `headers`. Some servers want the types in one order, or only one of
/// them. But many configs have a value that their server refuses, since the official SDKs replace it.
pub(super) struct ConfiguredAccept {
    value: Option<HeaderValue>,
    is_refused: AtomicBool,
}

impl ConfiguredAccept {
    pub fn of(remote: &RemoteEndpoint) -> Self {
        let written = remote.headers.iter().find(|(name, _)| name.eq_ignore_ascii_case("accept"));
        let value = written.and_then(|(_, value)| value.trim().try_into().ok());
        Self { value, is_refused: AtomicBool::new(false) }
    }

    /// The value to send in place of the usual one.
    pub fn get(&self) -> Option<&HeaderValue> {
        self.value.as_ref().filter(|_| !self.is_refused.load(Ordering::Relaxed))
    }

    /// Notes that the server answered the value with 406.
    pub fn refused(&self) {
        self.is_refused.store(true, Ordering::Relaxed);
    }
}
