//! The gateway as part of someone else's axum program.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::{ConnectInfo, OriginalUri};
use bytes::Buf;
use http::{HeaderValue, Request, header};
use http_body_util::BodyExt;
use tokio_util::task::AbortOnDropHandle;

use super::Server;
use crate::Shared;

pub(crate) fn router(shared: Arc<Shared>) -> axum::Router {
    let server = Server::new(shared.clone(), true, "http");
    let upkeep = AbortOnDropHandle::new(tokio::spawn(async move {
        shared.draining.cancelled().await;
        super::listener::end_sessions(&shared).await;
    }));
    let embedded = Arc::new((server, upkeep));
    axum::Router::new().fallback(move |mut request: axum::extract::Request| {
        // The host may listen anywhere, so a caller that could be remote counts as forwarded.
        let peer = request.extensions().get::<ConnectInfo<SocketAddr>>();
        if !peer.is_some_and(|peer| peer.ip().to_canonical().is_loopback()) {
            request
                .headers_mut()
                .append(header::FORWARDED, HeaderValue::from_static("for=unknown"));
        }
        let embedded = embedded.clone();
        async move {
            let response = embedded.0.answer(request).await;
            response.map(|body| {
                body.map_frame(|frame| frame.map_data(|mut it| it.copy_to_bytes(it.remaining())))
            })
        }
    })
}

/// The path as the client wrote it, with the prefix that the host nests the gateway under.
pub(super) fn whole_path<B>(request: &Request<B>) -> &str {
    request.extensions().get::<OriginalUri>().map_or(request.uri(), |original| &original.0).path()
}
