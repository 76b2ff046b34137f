//! Serves one connection, over HTTP/1 or HTTP/2, until it closes or a timeout ends it.

use std::convert::Infallible;
use std::net::IpAddr;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use http::{HeaderValue, Request, StatusCode, header};
use hyper::body::Incoming;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use mcpool::internal::net::CoalescingWriter;
use mcpool::internal::time::timeout;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, copy, sink};
use tokio::time::sleep;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use super::LOG_TARGET;
use super::limiter::ConnectionPermit;
use super::stall::{StallTimeout, TrackedBody, flow_control_stalled};
use crate::http::response::Rejection;
use crate::http::service::HttpService;

/// How long a connection may sit idle. Clients' connection pools give up sooner.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// The most HTTP/2 streams on a connection. A platform may carry many sessions' standing streams on
/// one.
const MAX_STREAMS: u32 = 4096;
/// The largest request head. A JWT with hundreds of groups fits.
const HEADER_BYTES: u32 = 64 * 1024;
/// How long a connection stays open for one more request once shutdown has begun. A request may be
/// on its way, and a proxy does not send a POST again if the connection closes under it.
const LAST_REQUEST_WAIT: Duration = Duration::from_millis(250);
/// How long a client may go on sending after its head was refused.
const LINGER: Duration = Duration::from_secs(2);

/// A connection's byte stream: a TCP socket, TLS over one, or an in-memory pipe in tests.
pub(crate) trait Io: AsyncRead + AsyncWrite + Unpin + Send + 'static {}

impl<S: AsyncRead + AsyncWrite + Unpin + Send + 'static> Io for S {}

/// Why a connection is to end before its client ends it.
enum Interruption {
    Shutdown,
    /// It is evicted or idle, and so has no request under way.
    Unwanted,
}

/// Makes the TLS handshake, and serves the HTTP version that the client chose.
pub(super) async fn serve_tls(
    service: Arc<HttpService>,
    acceptor: TlsAcceptor,
    socket: impl Io,
    peer: Option<IpAddr>,
    permit: ConnectionPermit,
) {
    let draining = service.mcp.draining.child_token();
    let out_of_time = async {
        draining.cancelled().await;
        sleep(LAST_REQUEST_WAIT).await
    };
    let handshake = tokio::select! {
        handshake = timeout(HANDSHAKE_TIMEOUT, acceptor.accept(socket)) => handshake,
        () = out_of_time => return,
        () = permit.evicted() => return,
    };
    match handshake {
        Ok(Ok(stream)) if chose_http2(&stream) => serve_http2(service, stream, peer, permit).await,
        Ok(Ok(stream)) => serve_http1(service, stream, peer, permit).await,
        Ok(Err(error)) => tracing::debug!(target: LOG_TARGET, "a TLS handshake failed: {error}"),
        Err(_) => {}
    }
}

pub(super) async fn serve_http1(
    service: Arc<HttpService>,
    stream: impl Io,
    peer: Option<IpAddr>,
    permit: ConnectionPermit,
) {
    // A child token keeps each poll off a lock that all connections share.
    let draining = service.mcp.draining.child_token();
    let (service, is_closing) = (&*service, &AtomicBool::new(draining.is_cancelled()));
    let handler = service_fn(|request: Request<Incoming>| {
        let (guard, request) = (permit.begin(), request.map(|body| permit.receive(body)));
        async move {
            let mut response = service.handle(request, peer).await;
            if is_closing.load(Ordering::Relaxed) {
                response
                    .headers_mut()
                    .insert(header::CONNECTION, HeaderValue::from_static("close"));
            }
            Ok::<_, Infallible>(response.map(|it| guard.on(it)))
        }
    });
    let stream = StallTimeout::new(
        CoalescingWriter(stream),
        permit.activity.clone(),
        service.mcp.limits.stall,
    );
    let mut builder = http1::Builder::new();
    // hyper's header timeout would set a timer for each request; `StallTimeout` does that job.
    builder.header_read_timeout(None).writev(true);
    builder.max_buf_size(HEADER_BYTES as usize).max_header_size(HEADER_BYTES as usize);
    let mut connection =
        builder.serve_connection(TokioIo::new(stream.with_header_timeout()), handler);
    // In a `FuturesUnordered`, these are polled when they are woken, and not with every request.
    let mut interruption = FuturesUnordered::from_iter([async {
        tokio::select! {
            biased;
            () = draining.cancelled() => Interruption::Shutdown,
            () = permit.evicted() => Interruption::Unwanted,
            () = permit.activity.idle_for(IDLE_TIMEOUT) => Interruption::Unwanted,
        }
    }]);
    let ended = tokio::select! {
        biased;
        ended = &mut connection => Some(ended),
        interruption = interruption.select_next_some() => match interruption {
            Interruption::Shutdown => None,
            Interruption::Unwanted => return,
        },
    };
    drop(interruption);
    let Some(ended) = ended else {
        is_closing.store(true, Ordering::Relaxed);
        if timeout(LAST_REQUEST_WAIT, &mut connection).await.is_ok() {
            return;
        }
        Pin::new(&mut connection).graceful_shutdown();
        return drop(connection.await);
    };
    if ended.is_err_and(|error| error.is_parse_too_large()) {
        Box::pin(linger(connection.into_parts().io.into_inner(), &permit)).await;
    }
}

/// Discards what a refused client is still sending. Closing at once would reset the connection, and
/// the client would not see the 431.
async fn linger(mut stream: impl Io, permit: &ConnectionPermit) {
    let discarding = async {
        stream.shutdown().await?;
        copy(&mut stream, &mut sink()).await
    };
    tokio::select! { _ = timeout(LINGER, discarding) => {}, () = permit.evicted() => {} }
}

async fn serve_http2(
    service: Arc<HttpService>,
    stream: impl Io,
    peer: Option<IpAddr>,
    permit: ConnectionPermit,
) {
    let (draining, stall) = (service.mcp.draining.child_token(), service.mcp.limits.stall);
    let handler = service_fn(|request| {
        let (guard, service, activity) = (permit.begin(), service.clone(), permit.activity.clone());
        async move {
            let response = service.handle(request, peer).await;
            Ok::<_, Infallible>(response.map(|it| TrackedBody::new(guard.on(it), activity)))
        }
    });
    let stream = StallTimeout::new(stream, permit.activity.clone(), stall);
    let mut builder = http2::Builder::new(TokioExecutor::new());
    builder.timer(TokioTimer::new()).keep_alive_interval(IDLE_TIMEOUT);
    builder.max_concurrent_streams(MAX_STREAMS).max_header_list_size(HEADER_BYTES);
    let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), handler));
    // Pings detect a dead peer, but not one that never finishes its connection preface.
    let unused = async {
        sleep(IDLE_TIMEOUT).await;
        permit.activity.begun.load(Ordering::Relaxed) == 0
    };
    tokio::select! {
        biased;
        _ = &mut connection => return,
        () = draining.cancelled() => connection.as_mut().graceful_shutdown(),
        true = unused => return,
        () = permit.evicted() => return,
        () = flow_control_stalled(&permit.activity, stall) => return,
    }
    let _ = connection.await;
}

/// Answers a connection with 503, because the connection limit is reached.
pub(super) async fn reject(socket: impl Io, tls: Option<TlsAcceptor>) {
    let rejecting = async {
        let Some(acceptor) = tls else { return respond_unavailable(Box::new(socket), false).await };
        if let Ok(stream) = acceptor.accept(socket).await {
            let is_http2 = chose_http2(&stream);
            respond_unavailable(Box::new(stream), is_http2).await;
        }
    };
    let _ = timeout(HANDSHAKE_TIMEOUT, rejecting).await;
}

async fn respond_unavailable(stream: Box<dyn Io>, is_http2: bool) {
    let handler = service_fn(async |_| {
        let why = "There are too many connections. Try again later, or raise limits.connections \
                   and the limit on open files.";
        Ok::<_, Infallible>(Rejection::new(StatusCode::SERVICE_UNAVAILABLE, why).into_response())
    });
    let stream = TokioIo::new(stream);
    let _ = match is_http2 {
        true => {
            let mut builder = http2::Builder::new(TokioExecutor::new());
            builder.max_header_list_size(HEADER_BYTES).serve_connection(stream, handler).await
        }
        false => {
            let mut builder = http1::Builder::new();
            builder.keep_alive(false).max_header_size(HEADER_BYTES as usize);
            builder.serve_connection(stream, handler).await
        }
    };
}

fn chose_http2<S>(stream: &TlsStream<S>) -> bool {
    stream.get_ref().1.alpn_protocol() == Some(b"h2")
}
