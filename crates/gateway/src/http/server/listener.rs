//! The accept loop, and the graceful shutdown of its connections.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join3;
use mcpool::internal::time::timeout;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::sleep;
use tokio_util::task::TaskTracker;

use super::LOG_TARGET;
use super::connection::{Io, reject, serve_http1, serve_tls};
use super::descriptors::is_exhaustion;
use super::limiter::ConnectionLimiter;
use super::socket::MovableSocket;
use super::workers::Workers;
use crate::http::service::HttpService;
use crate::tls::Tls;

/// The wait after a failed accept. Accepting fails while the process is out of file descriptors,
/// so trying again at once would spin.
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(50);
/// How many connections over the limit may be answered with 503 at once. More are just closed.
const MAX_REJECTIONS: usize = 32;
/// The most connections that are still taken when the listener closes.
const MAX_BACKLOG: usize = 4096;

/// A source of connections: a TCP listener, or a channel of in-memory pipes in tests.
pub(crate) trait Accept: Sized {
    type Stream: Io;

    fn accept(&mut self)
    -> impl Future<Output = io::Result<(Self::Stream, Option<IpAddr>)>> + Send;

    /// Stops listening, and gives the connections that were still waiting to be accepted.
    fn close(self) -> Vec<(Self::Stream, Option<IpAddr>)> {
        Vec::new()
    }
}

impl Accept for TcpListener {
    type Stream = MovableSocket;

    async fn accept(&mut self) -> io::Result<(MovableSocket, Option<IpAddr>)> {
        let (socket, peer) = TcpListener::accept(self).await?;
        let _ = socket.set_nodelay(true);
        Ok((MovableSocket::new(socket), Some(peer.ip())))
    }

    /// Closing resets the connections in the backlog, whose requests a proxy then fails. Tokio may not
    /// have seen them yet, so the system is asked, right before the listener closes.
    fn close(self) -> Vec<(MovableSocket, Option<IpAddr>)> {
        let Ok(listener) = self.into_std() else { return Vec::new() };
        let waiting: Vec<_> =
            std::iter::from_fn(|| listener.accept().ok()).take(MAX_BACKLOG).collect();
        drop(listener);
        let adopt = |(socket, peer): (std::net::TcpStream, SocketAddr)| {
            socket.set_nonblocking(true).ok()?;
            Some((MovableSocket::new(TcpStream::from_std(socket).ok()?), Some(peer.ip())))
        };
        waiting.into_iter().filter_map(adopt).collect()
    }
}

/// Serves connections until shutdown begins, and then waits up to `limits.drain` for them to end.
///
/// Meanwhile it still accepts, so that `/readyz` can answer 503, and so that a request which a load
/// balancer sends before it has noticed is served. Those late connections get `limits.drain` too.
pub(crate) async fn serve(
    service: HttpService,
    workers: &Workers,
    mut listener: impl Accept,
    tls: Option<Tls>,
) {
    let service = Arc::new(service);
    let mcp = &service.mcp;
    let (connections, late_connections) = (TaskTracker::new(), TaskTracker::new());
    let placement = workers.placement();
    let limiter = ConnectionLimiter::new(mcp.limits.connections);
    let rejections = Arc::new(Semaphore::new(MAX_REJECTIONS));
    let admit = |socket, peer| {
        let connections =
            if mcp.draining.is_cancelled() { &late_connections } else { &connections };
        match (limiter.try_acquire(), tls.as_ref().map(Tls::acceptor)) {
            (Some(permit), Some(tls)) => {
                let serving = serve_tls(service.clone(), tls, socket, peer, permit);
                placement.spawn(Box::pin(connections.track_future(serving)));
            }
            (Some(permit), None) => {
                let serving = serve_http1(service.clone(), socket, peer, permit);
                placement.spawn(Box::pin(connections.track_future(serving)));
            }
            (None, tls) => {
                let Ok(permit) = rejections.clone().try_acquire_owned() else { return };
                tokio::spawn(async move {
                    reject(socket, tls).await;
                    drop(permit);
                });
            }
        }
    };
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
            admit(socket, peer);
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
    tokio::select! { biased; _ = join3(limiter.follow_descriptors(), placement.follow_load(), accepting) => {}, () = stopping => {} }
    listener.close().into_iter().for_each(|(socket, peer)| admit(socket, peer));
    drain(&late_connections).await;
}
