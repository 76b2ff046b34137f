//! The HTTP+SSE transport of revision 2024-11-05: one stream down, and posts up.

use std::sync::Arc;

use bytes::Bytes;
use http::request::Parts;
use http::{Request, StatusCode};
use mcpool_wire::framing;

use super::body::Events;
use super::crossing::{Crossing, refuse};
use super::receive::{self, RequestBody};
use super::reply::{self, HttpResponse, Rejection};
use super::streamable::unknown_session;
use crate::Shared;
use crate::auth::Access;
use crate::mcp::Sessions;

/// The session lives as long as its stream.
struct EndOnDrop(Arc<Shared>, String);

impl Drop for EndOnDrop {
    fn drop(&mut self) {
        self.0.sessions.end(&self.1);
    }
}

/// `path` is as the client wrote it.
pub(super) async fn open(
    shared: &Arc<Shared>,
    access: &Access,
    head: Parts,
    path: String,
) -> Result<HttpResponse, Rejection> {
    let crossing = Crossing::of(shared, access, &head, &Bytes::new())?;
    if let Some(crossing) = &crossing
        && let Some(response) = crossing.newcomer(None).await
    {
        return Ok(response);
    }
    let session = Sessions::open(shared, access, None)?;
    let base = path.trim_end_matches('/').strip_suffix("sse").unwrap_or("/");
    let node = session.node().map(|node| format!("&node={node}")).unwrap_or_default();
    let opening =
        format!("event: endpoint\ndata: {base}messages?sessionId={}{node}\n\n", session.key());
    let guard = EndOnDrop(shared.clone(), session.key().to_owned());
    Ok(reply::events(Events::new(session.outlet.read_from(None), guard).opening_with(opening)))
}

pub(super) async fn post(
    shared: &Arc<Shared>,
    access: &Access,
    request: Request<impl RequestBody>,
) -> Result<HttpResponse, Rejection> {
    let (head, body) = request.into_parts();
    let text = receive::text(shared, &head.headers, body).await?;
    let query = head.uri.query().unwrap_or_default();
    let parameter = |start| query.split('&').find_map(|pair| pair.strip_prefix(start));
    if let Some((crossing, node)) =
        Crossing::of(shared, access, &head, &text)?.zip(parameter("node="))
        && let Some(sent) = crossing.at_node(node, None).await
    {
        return Ok(sent.unwrap_or_else(|failure| refuse(None, &failure)));
    }
    let session = parameter("sessionId=").and_then(|id| shared.sessions.find(id, access));
    let session = session.ok_or_else(unknown_session)?;
    let packet = framing::from_client(text, shared.pool.limits().json_depth);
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
