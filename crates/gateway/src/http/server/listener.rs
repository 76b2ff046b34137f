//! The accept loop, and the graceful shutdown of its connections.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join;
use mcpool::internal::time::timeout;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::sleep;
use tokio_util::task::TaskTracker;

use super::LOG_TARGET;
use super::connection::{Io, reject, serve_http1, serve_tls};
use super::descriptors::is_exhaustion;
use super::limiter::ConnectionLimiter;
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

    fn accept(&mut self) -> impl Future<Output = io::Result<Self::Stream>> + Send;
}

impl Accept for TcpListener {
    type Stream = TcpStream;

    async fn accept(&mut self) -> io::Result<TcpStream> {
        let (socket, _) = TcpListener::accept(self).await?;
        let _ = socket.set_nodelay(true);
        Ok(socket)
    }
}

/// Serves connections until shutdown begins, and then waits up to `limits.drain` for them to end.
pub(crate) async fn serve(service: HttpService, mut listener: impl Accept, tls: Option<Tls>) {
    let service = Arc::new(service);
    let mcp = &service.mcp;
    let connections = TaskTracker::new();
    let limiter = ConnectionLimiter::new(mcp.limits.connections);
    let rejections = Arc::new(Semaphore::new(MAX_REJECTIONS));
    let accepting = async {
        let mut is_failing = false;
        loop {
            limiter.wait_for_evictions().await;
            let accepted = listener.accept().await;
            let was_failing = std::mem::replace(&mut is_failing, accepted.is_err());
            let socket = match accepted {
                Ok(socket) => socket,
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
            match (limiter.try_acquire(), tls.as_ref().map(Tls::acceptor)) {
                (Some(permit), Some(tls)) => {
                    connections.spawn(serve_tls(service.clone(), tls, socket, permit));
                }
                (Some(permit), None) => {
                    connections.spawn(serve_http1(service.clone(), socket, permit));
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
    mcp.draining.run_until_cancelled(join(limiter.follow_descriptors(), accepting)).await;
    drop(listener);
    connections.close();
    let _ = timeout(mcp.limits.drain, async {
        tokio::select! { () = connections.wait() => {}, () = mcp.sessions.drain() => {} }
    })
    .await;
}
