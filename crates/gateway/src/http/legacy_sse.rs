//! The HTTP+SSE transport of revision 2024-11-05: one stream down, and posts up.

use std::sync::Arc;

use http::{Request, StatusCode};

use super::body::Events;
use super::receive::{self, RequestBody};
use super::reply::{self, HttpResponse, Rejection};
use super::streamable::unknown_session;
use crate::Shared;
use crate::auth::Access;

/// The session lives as long as its stream.
struct EndOnDrop(Arc<Shared>, String);

impl Drop for EndOnDrop {
    fn drop(&mut self) {
        self.0.sessions.end(&self.1);
    }
}

pub(super) fn open(
    shared: &Arc<Shared>,
    access: Access,
    path: &str,
) -> Result<HttpResponse, Rejection> {
    let session = shared
        .sessions
        .open(access, shared.pool.limits())
        .map_err(|full| Rejection::new(StatusCode::SERVICE_UNAVAILABLE, full))?;
    let base = path.trim_end_matches('/').strip_suffix("sse").unwrap_or("/");
    let events =
        Events::new(session.outlet.read_from(None), EndOnDrop(shared.clone(), session.id.clone()));
    Ok(reply::events(events.opening_with(format!(
        "event: endpoint\ndata: {base}messages?sessionId={}\n\n",
        session.id
    ))))
}

pub(super) async fn post(
    shared: &Arc<Shared>,
    access: &Access,
    request: Request<impl RequestBody>,
) -> Result<HttpResponse, Rejection> {
    let (head, body) = request.into_parts();
    let packet = receive::packet(shared, &head.headers, body).await?;
    let id = head
        .uri
        .query()
        .unwrap_or_default()
        .split('&')
        .find_map(|pair| pair.strip_prefix("sessionId="));
    let session = id.and_then(|id| shared.sessions.find(id, access)).ok_or_else(unknown_session)?;
    if session.outlet.is_full() {
        return Err(Rejection::new(
            StatusCode::TOO_MANY_REQUESTS,
            "The event stream is not being read; read it before sending more.",
        ));
    }
    if let Some(work) = session.accept_piped(shared, packet) {
        tokio::spawn(work);
    }
    Ok(reply::empty(StatusCode::ACCEPTED))
}
