//! The accept loop, and the graceful shutdown of its connections.

use std::io;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join;
use mcpool::internal::time::timeout;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio::time::sleep;
use tokio_util::task::TaskTracker;

use super::LOG_TARGET;
use super::connection::{Io, reject, serve_http1, serve_tls};
use super::descriptors::is_exhaustion;
use super::limiter::ConnectionLimiter;
use super::workers::Workers;
use crate::http::service::HttpService;
use crate::tls::Tls;

/// The wait after a failed accept. Accepting fails while the process is out of file descriptors,
/// so trying again at once would spin.
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(50);
/// How many connections over the limit may be answered with 503 at once. More are just closed.
const MAX_REJECTIONS: usize = 32;

/// A source of connections: a TCP listener, or a channel of in-memory pipes in tests.
pub(crate) trait Accept {
    type Stream: Io;

    fn accept(&mut self)
    -> impl Future<Output = io::Result<(Self::Stream, Option<IpAddr>)>> + Send;

    /// Has the current runtime watch a stream that another accepted.
    fn adopt(stream: Self::Stream) -> io::Result<Self::Stream> {
        Ok(stream)
    }
}

impl Accept for TcpListener {
    type Stream = TcpStream;

    async fn accept(&mut self) -> io::Result<(TcpStream, Option<IpAddr>)> {
        let (socket, peer) = TcpListener::accept(self).await?;
        let _ = socket.set_nodelay(true);
        Ok((socket, Some(peer.ip())))
    }

    fn adopt(socket: TcpStream) -> io::Result<TcpStream> {
        TcpStream::from_std(socket.into_std()?)
    }
}

/// Serves connections until shutdown begins, and then waits up to `limits.drain` for them to end.
///
/// Meanwhile it still accepts, so that `/readyz` can answer 503, and so that a request which a load
/// balancer sends before it has noticed is served. Those late connections get `limits.drain` too.
pub(crate) async fn serve<A: Accept + 'static>(
    service: HttpService,
    workers: &Workers,
    mut listener: A,
    tls: Option<Tls>,
) {
    let service = Arc::new(service);
    let mcp = &service.mcp;
    let (connections, late_connections) = (TaskTracker::new(), TaskTracker::new());
    let limiter = ConnectionLimiter::new(mcp.limits.connections);
    let rejections = Arc::new(Semaphore::new(MAX_REJECTIONS));
    let accepting = async {
        let mut is_failing = false;
        loop {
            limiter.wait_for_evictions().await;
            let accepted = listener.accept().await;
            let was_failing = std::mem::replace(&mut is_failing, accepted.is_err());
            let (socket, peer) = match accepted {
                Ok(accepted) => accepted,
                Err(error) => {
                    if !was_failing {
                        tracing::warn!(target: LOG_TARGET, "cannot accept a connection: {error}");
                    }
                    if is_exhaustion(&error) {
                        limiter.free_descriptors();
                    }
                    sleep(ACCEPT_RETRY_DELAY).await;
                    continue;
                }
            };
            let connections =
                if mcp.draining.is_cancelled() { &late_connections } else { &connections };
            match (limiter.try_acquire(), tls.as_ref().map(Tls::acceptor)) {
                (Some(permit), tls) => {
                    let (service, worker) = (service.clone(), workers.assign());
                    let runtime = worker.runtime.clone().unwrap_or_else(Handle::current);
                    let serving = async move {
                        let socket =
                            if worker.runtime.is_some() { A::adopt(socket) } else { Ok(socket) };
                        match (socket, tls) {
                            (Ok(socket), Some(tls)) => {
                                Box::pin(serve_tls(service, tls, socket, peer, permit)).await
                            }
                            (Ok(socket), None) => serve_http1(service, socket, peer, permit).await,
                            (Err(error), _) => {
                                tracing::warn!(target: LOG_TARGET, "cannot serve a connection: {error}")
                            }
                        }
                        drop(worker);
                    };
                    connections.spawn_on(serving, &runtime);
                }
                (None, tls) => {
                    let Ok(permit) = rejections.clone().try_acquire_owned() else { continue };
                    tokio::spawn(async move {
                        reject(socket, tls).await;
                        drop(permit);
                    });
                }
            }
        }
    };
    let drain = async |connections: &TaskTracker| {
        connections.close();
        let ending = async {
            tokio::select! { () = connections.wait() => {}, () = mcp.sessions.drain() => {} }
        };
        let _ = timeout(mcp.limits.drain, ending).await;
    };
    let stopping = async {
        mcp.draining.cancelled().await;
        drain(&connections).await;
    };
    // Accepting comes first, so that the listener closes with no connection in its backlog.
    tokio::select! { biased; _ = join(limiter.follow_descriptors(), accepting) => {}, () = stopping => {} }
    drop(listener);
    drain(&late_connections).await;
}
