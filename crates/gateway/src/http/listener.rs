//! Accepting connections, and ending them in good order.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use http::{Request, StatusCode};
use hyper::body::Incoming;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use mcpool::internal::CoalescingWriter;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use tokio_util::task::TaskTracker;

use super::Server;
use super::connections::{Connections, Place};
use super::reply::Rejection;
use super::stall::{Impatient, Offered, offers_ignored};
use crate::{Shared, Tls};

/// How long a connection may sit idle. Clients' pools give up sooner.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// Accepting fails while descriptors are exhausted; trying again at once would spin.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);
/// A platform may carry many conversations' standing streams on one connection.
const MAX_STREAMS: u32 = 4096;
/// Past this many connections that are being told that there is no place, more are just closed.
const REFUSALS: usize = 32;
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
    let places = Connections::new(shared.pool.limits().connections);
    let refusals = Arc::new(Semaphore::new(REFUSALS));
    let accepting = async {
        loop {
            match listener.accept().await {
                Ok((socket, _)) => {
                    let _ = socket.set_nodelay(true);
                    let server = server.clone();
                    match (places.admit(), tls.as_ref().map(Tls::acceptor)) {
                        (Some(place), Some(tls)) => {
                            connections.spawn(server.serve_tls(tls, socket, place));
                        }
                        (Some(place), None) => {
                            connections.spawn(server.serve_http1(socket, place));
                        }
                        (None, tls) => {
                            let Ok(turn) = refusals.clone().try_acquire_owned() else { continue };
                            tokio::spawn(async move {
                                let _ = timeout(HANDSHAKE_TIMEOUT, turn_away(socket, tls)).await;
                                drop(turn);
                            });
                        }
                    }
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

/// Tells a client why there is no place for it.
async fn refuse(stream: impl AsyncRead + AsyncWrite + Unpin, is_http2: bool) {
    let service = service_fn(async |_| {
        let why = "There are too many connections. Try again later, or raise limits.connections.";
        Ok::<_, Infallible>(Rejection::new(StatusCode::SERVICE_UNAVAILABLE, why).into_response())
    });
    let stream = TokioIo::new(stream);
    let _ = match is_http2 {
        true => http2::Builder::new(TokioExecutor::new()).serve_connection(stream, service).await,
        false => http1::Builder::new().keep_alive(false).serve_connection(stream, service).await,
    };
}

async fn turn_away(socket: TcpStream, tls: Option<TlsAcceptor>) {
    let Some(acceptor) = tls else { return refuse(socket, false).await };
    if let Ok(stream) = acceptor.accept(socket).await {
        let is_http2 = chose_http2(&stream);
        refuse(stream, is_http2).await;
    }
}

fn chose_http2(stream: &TlsStream<TcpStream>) -> bool {
    stream.get_ref().1.alpn_protocol() == Some(b"h2")
}

impl Server {
    async fn serve_tls(self: Arc<Self>, acceptor: TlsAcceptor, socket: TcpStream, place: Place) {
        let draining = self.shared.draining.child_token();
        let handshake = tokio::select! {
            handshake = timeout(HANDSHAKE_TIMEOUT, acceptor.accept(socket)) => handshake,
            () = draining.cancelled() => return,
            () = place.displaced() => return,
        };
        match handshake {
            Ok(Ok(stream)) if chose_http2(&stream) => self.serve_http2(stream, place).await,
            Ok(Ok(stream)) => self.serve_http1(stream, place).await,
            Ok(Err(error)) => tracing::debug!("a TLS handshake failed: {error}"),
            Err(_) => {}
        }
    }

    async fn serve_http1(
        self: Arc<Self>,
        stream: impl AsyncRead + AsyncWrite + Unpin + 'static,
        place: Place,
    ) {
        // A token of its own keeps each poll off a lock that all connections share.
        let draining = self.shared.draining.child_token();
        let server = &*self;
        let service = service_fn(|request: Request<Incoming>| {
            let (mark, request) = (place.begin(), request.map(|body| place.receive(body)));
            async move { Ok::<_, Infallible>(server.answer(request).await.map(|it| mark.on(it))) }
        });
        let stream = Impatient::new(
            CoalescingWriter(stream),
            place.activity.clone(),
            self.shared.pool.limits().stall,
        );
        let mut builder = http1::Builder::new();
        // hyper would set a timer for each request.
        builder.header_read_timeout(None).writev(true);
        builder.max_buf_size(HEADER_BYTES as usize);
        let mut connection =
            pin!(builder.serve_connection(TokioIo::new(stream.with_heads()), service));
        tokio::select! {
            biased;
            _ = &mut connection => return,
            () = draining.cancelled() => connection.as_mut().graceful_shutdown(),
            () = place.displaced() => return,
            () = place.activity.idle_for(IDLE_TIMEOUT) => return,
        }
        let _ = connection.await;
    }

    async fn serve_http2(self: Arc<Self>, stream: TlsStream<TcpStream>, place: Place) {
        let (draining, stall) =
            (self.shared.draining.child_token(), self.shared.pool.limits().stall);
        let service = service_fn(|request| {
            let (mark, server, activity) = (place.begin(), self.clone(), place.activity.clone());
            async move {
                let response = server.answer(request).await;
                Ok::<_, Infallible>(response.map(|it| Offered::new(mark.on(it), activity)))
            }
        });
        let stream = Impatient::new(stream, place.activity.clone(), stall);
        let mut builder = http2::Builder::new(TokioExecutor::new());
        builder.timer(TokioTimer::new()).keep_alive_interval(IDLE_TIMEOUT);
        builder.max_concurrent_streams(MAX_STREAMS).max_header_list_size(HEADER_BYTES);
        let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
        // Pings find a dead peer, but not one that never finishes its greeting.
        let unused = async {
            sleep(IDLE_TIMEOUT).await;
            place.activity.begun.load(Ordering::Relaxed) == 0
        };
        tokio::select! {
            biased;
            _ = &mut connection => return,
            () = draining.cancelled() => connection.as_mut().graceful_shutdown(),
            true = unused => return,
            () = place.displaced() => return,
            () = offers_ignored(&place.activity, stall) => return,
        }
        let _ = connection.await;
    }
}
