//! The gateway as part of someone else's axum program.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::ConnectInfo;
use bytes::Buf;
use http::{HeaderValue, header};
use http_body_util::BodyExt;
use tokio_util::task::AbortOnDropHandle;

use super::service::HttpService;

/// Wraps the service in an axum router, for a host program that has its own listener.
pub(crate) fn router(service: HttpService) -> axum::Router {
    let mcp = service.mcp.clone();
    let drain_task = AbortOnDropHandle::new(tokio::spawn(async move {
        mcp.draining.cancelled().await;
        mcp.sessions.drain().await;
    }));
    let embedded = Arc::new((service, drain_task));
    axum::Router::new().fallback(move |mut request: axum::extract::Request| {
        // The host may listen anywhere, so a caller that could be remote counts as forwarded.
        let peer = request.extensions().get::<ConnectInfo<SocketAddr>>().map(|peer| peer.ip());
        if !peer.is_some_and(|peer| peer.to_canonical().is_loopback()) {
            request
                .headers_mut()
                .append(header::FORWARDED, HeaderValue::from_static("for=unknown"));
        }
        let embedded = embedded.clone();
        async move {
            let response = embedded.0.handle(request, peer).await;
            response.map(|body| {
                body.map_frame(|frame| frame.map_data(|mut it| it.copy_to_bytes(it.remaining())))
            })
        }
    })
}
