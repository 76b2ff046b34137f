//! The sockets of a scripted HTTP server.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::{JoinHandle, JoinSet};
use tokio_rustls::TlsAcceptor;

use super::http_service::HttpService;
use crate::Event;

/// A listening port that can be stopped and started again.
pub struct Listener {
    service: Arc<HttpService>,
    tls: Option<TlsAcceptor>,
    /// A socket that is bound but never listens. While the server is down, its port thus refuses
    /// connections, and no other test can take it.
    reservation: TcpSocket,
    accepting: Mutex<Option<JoinHandle<()>>>,
    connections: Arc<Mutex<JoinSet<()>>>,
}

impl Listener {
    pub fn new(service: Arc<HttpService>, tls: Option<TlsAcceptor>) -> Self {
        let reservation = bind((Ipv4Addr::LOCALHOST, 0).into()).expect("a port");
        let listener = Self {
            service,
            tls,
            reservation,
            accepting: Mutex::default(),
            connections: Arc::default(),
        };
        listener.start();
        listener
    }

    pub fn service(&self) -> &HttpService {
        &self.service
    }

    pub fn address(&self) -> SocketAddr {
        self.reservation.local_addr().expect("an address")
    }

    pub fn start(&self) {
        let socket = bind(self.address()).and_then(|socket| socket.listen(1024)).expect("a port");
        let accept =
            accept(socket, self.service.clone(), self.tls.clone(), self.connections.clone());
        let earlier = self.accepting.lock().replace(tokio::spawn(accept));
        assert!(earlier.is_none(), "the server is up already");
    }

    pub async fn stop(&self) {
        let accepting = self.accepting.lock().take();
        if let Some(accepting) = accepting {
            accepting.abort();
            let _ = accepting.await;
        }
        let mut connections = std::mem::take(&mut *self.connections.lock());
        connections.shutdown().await;
        self.service.forget_sessions();
    }

    pub fn drop_connections(&self) {
        self.connections.lock().abort_all();
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if let Some(accepting) = self.accepting.get_mut() {
            accepting.abort();
        }
        self.drop_connections();
    }
}

fn bind(address: SocketAddr) -> io::Result<TcpSocket> {
    let socket = TcpSocket::new_v4()?;
    #[cfg(unix)]
    socket.set_reuseport(true)?;
    #[cfg(windows)]
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    Ok(socket)
}

async fn accept(
    socket: TcpListener,
    service: Arc<HttpService>,
    tls: Option<TlsAcceptor>,
    connections: Arc<Mutex<JoinSet<()>>>,
) {
    loop {
        let Ok((stream, _)) = socket.accept().await else { continue };
        #[cfg(windows)]
        crate::process::keep_from_children(&stream);
        service.protocol.ledger.record(Event::Connected);
        let mut connections = connections.lock();
        while connections.try_join_next().is_some() {}
        connections.spawn(serve(stream, service.clone(), tls.clone()));
    }
}

async fn serve(stream: TcpStream, service: Arc<HttpService>, tls: Option<TlsAcceptor>) {
    let _ = stream.set_nodelay(true);
    let service = service_fn(move |request| service.clone().handle(request));
    let _ = match tls {
        None => http1::Builder::new().serve_connection(TokioIo::new(stream), service).await,
        Some(tls) => {
            let Ok(stream) = tls.accept(stream).await else { return };
            let builder = http2::Builder::new(TokioExecutor::new());
            builder.serve_connection(TokioIo::new(stream), service).await
        }
    };
}
