//! What a response other than 2xx means for its request.

use std::time::Duration;

use bytes::Bytes;
use http::header;
use mcpool_wire::{Kind, Message, code, json};

use crate::base::deadline::timeout;
use crate::net::{Cause, Fault, Response, says_session_is_lost};

/// An error's body is read only this far, and for only this long.
const BODY_BYTES: usize = 64 * 1024;
const BODY_WAIT: Duration = Duration::from_secs(2);
const DETAIL_CHARS: usize = 200;
const LONGEST_RETRY: Duration = Duration::from_secs(86_400);

/// Returns the JSON-RPC error in the body if it answers the request `id`. Otherwise returns a
/// fault, which says whether the request may have run.
pub(super) async fn classify_refusal(
    mut response: Response,
    id: Option<u64>,
    in_session: bool,
    depth: usize,
) -> Result<Message, Fault> {
    let status = response.status.as_u16();
    let retry_after = response.header(header::RETRY_AFTER).and_then(|seconds| seconds.parse().ok());
    let is_page = response.has_type("text/html");
    let mut body = Vec::new();
    let _ = timeout(BODY_WAIT, async {
        while body.len() < BODY_BYTES
            && let Ok(Some(chunk)) = response.chunk().await
        {
            body.extend_from_slice(&chunk);
        }
    })
    .await;
    response.finish();
    let body = Bytes::from(body);
    let error =
        Message::parse(body.clone(), depth).ok().filter(|reply| reply.kind() == Kind::Error);
    let is_answer = |error: &Message| id.is_some() && json::number(error.id()) == id;
    let text = error
        .as_ref()
        .map_or_else(|| String::from_utf8_lossy(&body), Message::error_text)
        .into_owned();
    let says_expired = in_session && says_session_is_lost(&text);
    // A method's own error, under its id, proves that the request ran.
    let ran = error.as_ref().is_some_and(|error| {
        is_answer(error)
            && matches!(
                error.error_code(),
                Some(
                    code::METHOD_NOT_FOUND
                        | code::INVALID_PARAMS
                        | code::INTERNAL_ERROR
                        | code::RESOURCE_NOT_FOUND
                )
            )
    });
    match (status, error) {
        (400..=407 | 409 | 410 | 422, _) if says_expired && !ran => {
            Err(Cause::SessionExpired.rejected())
        }
        (401 | 403, _) => Err(Cause::Unauthorized(status).rejected()),
        (429, _) => Err(Cause::RateLimited(
            retry_after.map(|seconds| Duration::from_secs(seconds).min(LONGEST_RETRY)),
        )
        .rejected()),
        (404 | 410, _) if in_session && !ran => Err(Cause::SessionExpired.rejected()),
        (_, Some(error))
            if is_answer(&error) || error.error_code() == Some(code::UNSUPPORTED_VERSION) =>
        {
            Ok(error)
        }
        (500.., _) if says_expired => Err(Cause::SessionExpired.unknown()),
        _ => {
            let text: String = text.trim().chars().take(DETAIL_CHARS).collect();
            let detail =
                if is_page || text.is_empty() { String::new() } else { format!(": {text}") };
            let cause = Cause::Status { status, detail };
            // A proxy may say 408 after it has passed the request on.
            Err(if (400..500).contains(&status) && status != 408 {
                cause.rejected()
            } else {
                cause.unknown()
            })
        }
    }
}
