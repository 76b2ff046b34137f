//! Accepting connections, and ending them in good order.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use tokio_util::task::TaskTracker;

use super::Server;
use crate::{Shared, Tls};

/// How long a connection may sit idle, or take over its headers. Clients' pools give up sooner.
const HEADER_TIMEOUT: Duration = Duration::from_secs(120);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// Accepting fails while descriptors are exhausted; trying again at once would spin.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);
/// A platform may carry many conversations' standing streams on one connection.
const MAX_STREAMS: u32 = 4096;
/// A JWT with hundreds of groups fits.
const HEADER_BYTES: u32 = 64 * 1024;

pub(crate) async fn serve(
    shared: Arc<Shared>,
    listener: TcpListener,
    is_loopback: bool,
    tls: Option<Tls>,
) {
    let scheme = if tls.is_some() { "https" } else { "http" };
    shared.listening.lock().extend(listener.local_addr().map(|at| format!("{scheme}://{at}")));
    let server = Arc::new(Server::new(shared.clone(), is_loopback, scheme));
    let connections = TaskTracker::new();
    let accepting = async {
        loop {
            match listener.accept().await {
                Ok((socket, _)) => {
                    let _ = socket.set_nodelay(true);
                    match &tls {
                        Some(tls) => {
                            connections.spawn(server.clone().serve_tls(tls.acceptor(), socket))
                        }
                        None => connections.spawn(server.clone().serve_http1(socket)),
                    };
                }
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    sleep(ACCEPT_PAUSE).await;
                }
            }
        }
    };
    shared.draining.run_until_cancelled(accepting).await;
    drop(listener);
    connections.close();
    let _ = timeout(shared.pool.limits().drain, async {
        tokio::select! { () = connections.wait() => {}, () = end_sessions(&shared) => {} }
    })
    .await;
}

/// A standing stream would hold its connection open, so it ends as soon as its calls have.
pub(super) async fn end_sessions(shared: &Shared) {
    loop {
        shared.sessions.end_where(|session| !session.is_busy());
        sleep(ACCEPT_PAUSE).await;
    }
}

impl Server {
    async fn serve_tls(self: Arc<Self>, acceptor: TlsAcceptor, socket: TcpStream) {
        let handshake = timeout(HANDSHAKE_TIMEOUT, acceptor.accept(socket));
        match self.shared.draining.child_token().run_until_cancelled(handshake).await {
            Some(Ok(Ok(stream))) if stream.get_ref().1.alpn_protocol() == Some(b"h2") => {
                self.serve_http2(stream).await;
            }
            Some(Ok(Ok(stream))) => self.serve_http1(stream).await,
            Some(Ok(Err(error))) => tracing::debug!("a TLS handshake failed: {error}"),
            _ => {}
        }
    }

    async fn serve_http1(self: Arc<Self>, stream: impl AsyncRead + AsyncWrite + Unpin + 'static) {
        // A token of its own keeps each poll off a lock that all connections share.
        let draining = self.shared.draining.child_token();
        let server = &*self;
        let service =
            service_fn(
                move |request| async move { Ok::<_, Infallible>(server.answer(request).await) },
            );
        let mut builder = http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT).writev(true);
        let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
        tokio::select! {
            biased;
            _ = &mut connection => return,
            () = draining.cancelled() => connection.as_mut().graceful_shutdown(),
        }
        let _ = connection.await;
    }

    async fn serve_http2(self: Arc<Self>, stream: TlsStream<TcpStream>) {
        let (draining, requests) = (self.shared.draining.child_token(), AtomicU64::new(0));
        let service = service_fn(|request| {
            requests.fetch_add(1, Ordering::Relaxed);
            let server = self.clone();
            async move { Ok::<_, Infallible>(server.answer(request).await) }
        });
        let mut builder = http2::Builder::new(TokioExecutor::new());
        builder.timer(TokioTimer::new()).keep_alive_interval(HEADER_TIMEOUT);
        builder.max_concurrent_streams(MAX_STREAMS).max_header_list_size(HEADER_BYTES);
        let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
        // Pings find a dead peer, but not one that never finishes its greeting.
        let unused = async {
            sleep(HEADER_TIMEOUT).await;
            requests.load(Ordering::Relaxed) == 0
        };
        tokio::select! {
            biased;
            _ = &mut connection => return,
            () = draining.cancelled() => connection.as_mut().graceful_shutdown(),
            true = unused => return,
        }
        let _ = connection.await;
    }
}
