//! Opening a socket to one origin.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::select_ok;
use rustls::pki_types::ServerName;
use tokio::net::{TcpStream, lookup_host};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_util::either::Either;
use url::Url;

use crate::transport::Cause;

/// RFC 8305's head start for each address over the next.
const HEAD_START: Duration = Duration::from_millis(250);

pub(super) type Socket = Either<TcpStream, Box<TlsStream<TcpStream>>>;

pub(super) struct Dialer {
    host: String,
    port: u16,
    tls: Option<TlsConnector>,
    limit: Duration,
}

impl Dialer {
    pub fn new(url: &Url, tls: Option<Arc<rustls::ClientConfig>>, limit: Duration) -> Self {
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']).to_owned();
        Self {
            host,
            port: url.port_or_known_default().unwrap_or(80),
            tls: tls.map(TlsConnector::from),
            limit,
        }
    }

    /// A socket, and whether it speaks HTTP/2.
    pub async fn dial(&self) -> Result<(Socket, bool), Cause> {
        let dialled =
            timeout(self.limit, self.open()).await.unwrap_or_else(|late| Err(late.into()));
        dialled.map_err(|error| {
            Cause::Unreachable(format!("cannot connect to {}:{}: {error}", self.host, self.port))
        })
    }

    async fn open(&self) -> io::Result<(Socket, bool)> {
        let tcp = self.connect().await?;
        tcp.set_nodelay(true)?;
        let Some(tls) = &self.tls else { return Ok((Either::Left(tcp), false)) };
        let name = ServerName::try_from(self.host.clone()).map_err(io::Error::other)?;
        let stream = tls.connect(name, tcp).await?;
        let is_http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
        Ok((Either::Right(Box::new(stream)), is_http2))
    }

    async fn connect(&self) -> io::Result<TcpStream> {
        let addresses = lookup_host((&*self.host, self.port)).await?;
        let attempts = addresses.zip(0..8).map(|(address, rank)| {
            Box::pin(async move {
                // Loopback answers or refuses at once, so `localhost` need not wait for its turn.
                if rank > 0 && !address.ip().is_loopback() {
                    sleep(HEAD_START * rank).await;
                }
                TcpStream::connect(address).await
            })
        });
        let attempts: Vec<_> = attempts.collect();
        if attempts.is_empty() {
            return Err(io::Error::other("the name has no address"));
        }
        Ok(select_ok(attempts).await?.0)
    }
}
