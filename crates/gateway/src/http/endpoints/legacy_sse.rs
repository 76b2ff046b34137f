//! The HTTP+SSE transport of revision 2024-11-05: one event stream to the client, and a POST for
//! each message from it.

use std::sync::Arc;

use bytes::Bytes;
use http::request::Parts;
use http::{Request, StatusCode};
use mcpool::internal::calls::Budget;

use crate::auth::Access;
use crate::http::body::EventStream;
use crate::http::cluster::{ClusterRouter, failure_response};
use crate::http::request::{RequestBody, read_body, unknown_session};
use crate::http::response::{self, HttpResponse, Rejection};
use crate::mcp::{McpService, accept_piped, parse_packet};

/// Ends the session with this key when its stream is dropped.
struct EndOnDrop(Arc<McpService>, String);

impl Drop for EndOnDrop {
    fn drop(&mut self) {
        self.0.sessions.end(&self.1);
    }
}

/// Handles `GET /sse`: opens a session and its stream. `path` is the path as the client wrote it.
pub(crate) async fn open(
    mcp: &Arc<McpService>,
    access: &Access,
    head: Parts,
    path: String,
) -> Result<HttpResponse, Rejection> {
    let router = ClusterRouter::of(mcp, access, &head, &Bytes::new())?;
    if let Some(router) = &router
        && let Some(response) = router.route_new_session(None).await
    {
        return Ok(response);
    }
    let session = mcp.sessions.open(access, mcp.cluster.get(), None)?;
    let base = path.trim_end_matches('/').strip_suffix("sse").unwrap_or("/");
    let node = session.node().map(|node| format!("&node={node}")).unwrap_or_default();
    let opening =
        format!("event: endpoint\ndata: {base}messages?sessionId={}{node}\n\n", session.key());
    let guard = EndOnDrop(mcp.clone(), session.key().to_owned());
    Ok(response::events(
        EventStream::new(session.queue.read_from(None), guard)
            .opening_with(opening)
            .until(access.jwt_expiry()),
    ))
}

/// Handles `POST /messages`. The response to the message goes to the session's stream.
pub(crate) async fn post(
    mcp: &Arc<McpService>,
    budget: &Arc<Budget>,
    access: &Access,
    request: Request<impl RequestBody>,
) -> Result<HttpResponse, Rejection> {
    let (head, body) = request.into_parts();
    let text = read_body(&mcp.limits, budget, &head.headers, body).await?;
    let query = head.uri.query().unwrap_or_default();
    let parameter = |start| query.split('&').find_map(|pair| pair.strip_prefix(start));
    if let Some((router, node)) =
        ClusterRouter::of(mcp, access, &head, &text)?.zip(parameter("node="))
        && let Some(sent) = router.forward_to_node(node, None).await
    {
        return Ok(sent.unwrap_or_else(|failure| failure_response(None, &failure)));
    }
    let session = parameter("sessionId=").and_then(|id| mcp.sessions.find(id, access));
    let session = session.ok_or_else(unknown_session)?;
    let packet = parse_packet(mcp, &session.access, text).await;
    if session.queue.is_full() {
        return Err(Rejection::new(
            StatusCode::TOO_MANY_REQUESTS,
            "The event stream is not being read; read it before sending more.",
        ));
    }
    if let Some(work) = accept_piped(mcp, &session, access, packet) {
        tokio::spawn(work);
    }
    Ok(response::empty(StatusCode::ACCEPTED))
}
