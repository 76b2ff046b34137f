//! Opening a socket to one origin, directly or through a proxy.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::future::select_ok;
use http::HeaderValue;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpStream, lookup_host};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsConnector;
use tokio_util::either::Either;

use super::zone::AddressClass;
use crate::net::Cause;

/// RFC 8305's head start for each address over the next.
const HEAD_START: Duration = Duration::from_millis(250);
/// Behind a proxy, names often cannot be resolved here at all.
const PROXIED_LOOKUP: Duration = Duration::from_secs(2);
const TUNNEL_REPLY_BYTES: usize = 16 * 1024;

pub(super) trait Stream: AsyncRead + AsyncWrite + Send + Sync + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Stream for T {}

pub(super) type Socket = Either<TcpStream, Box<dyn Stream>>;

/// A server or a proxy.
pub(super) struct Hop {
    /// As in a URL: an IPv6 address has its brackets.
    pub host: String,
    pub port: u16,
    pub tls: Option<Arc<ClientConfig>>,
}

pub(super) struct Proxy {
    pub hop: Hop,
    pub authorization: Option<HeaderValue>,
}

pub(super) struct Dialer {
    target: Hop,
    proxy: Option<Proxy>,
    named_from: Option<AddressClass>,
    reached: OnceLock<AddressClass>,
    limit: Duration,
}

enum Refusal {
    Io(io::Error),
    Guarded(AddressClass),
}

impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl Dialer {
    pub fn new(
        target: Hop,
        proxy: Option<Proxy>,
        named_from: Option<AddressClass>,
        limit: Duration,
    ) -> Self {
        Self { target, proxy, named_from, reached: OnceLock::new(), limit }
    }

    /// The proxy to which requests are sent as they are, since there is no TLS to tunnel.
    pub fn forwarder(&self) -> Option<&Proxy> {
        self.proxy.as_ref().filter(|_| self.target.tls.is_none())
    }

    /// Where the server is. The first connection decides, so that a name which later resolves
    /// to a private address earns nothing by it.
    pub async fn zone(&self) -> AddressClass {
        if let Some(zone) = self.reached.get() {
            return *zone;
        }
        let zones = self.proxied_zones().await;
        let agreed = zones.first().filter(|first| zones.iter().all(|zone| zone == *first));
        *self.reached.get_or_init(|| agreed.copied().unwrap_or(AddressClass::Public))
    }

    /// A socket, and whether it speaks HTTP/2.
    pub async fn dial(&self) -> Result<(Socket, bool), Cause> {
        let dialled = timeout(self.limit, self.open()).await;
        let Hop { host, port, .. } = &self.target;
        dialled.unwrap_or_else(|late| Err(Refusal::Io(late.into()))).map_err(|refusal| {
            match (refusal, &self.proxy) {
                (Refusal::Guarded(zone), _) => Cause::Misconfigured(format!(
                    "it points to {host}:{port}, which is {}; if you trust it to, set `allow_private_addresses: true`",
                    zone.describe()
                )),
                (Refusal::Io(error), None) => {
                    Cause::Unreachable(format!("cannot connect to {host}:{port}: {error}"))
                }
                (Refusal::Io(error), Some(Proxy { hop, .. })) => Cause::Unreachable(format!(
                    "cannot connect to {host}:{port} through the proxy {}:{}: {error}",
                    hop.host, hop.port
                )),
            }
        })
    }

    async fn open(&self) -> Result<(Socket, bool), Refusal> {
        let Some(proxy) = &self.proxy else {
            // The addresses that were checked are the ones dialled.
            let addresses = self.target.addresses().await?;
            self.check(addresses.iter().map(|address| AddressClass::of(address.ip())))?;
            let tcp = connect(addresses).await?;
            let _ = self.reached.set(AddressClass::of(tcp.peer_addr()?.ip()));
            return Ok(self.target.secure(Either::Left(tcp)).await?);
        };
        if self.named_from.is_some() {
            self.check(self.proxied_zones().await)?;
        }
        let tcp = connect(proxy.hop.addresses().await?).await?;
        let (mut socket, _) = proxy.hop.secure(Either::Left(tcp)).await?;
        if self.target.tls.is_some() {
            proxy.tunnel(&mut socket, &self.target).await?;
        }
        Ok(self.target.secure(socket).await?)
    }

    fn check(&self, zones: impl IntoIterator<Item = AddressClass>) -> Result<(), Refusal> {
        let is_forbidden =
            |zone: &AddressClass| self.named_from.is_some_and(|own| !own.may_steer_to(*zone));
        zones.into_iter().find(is_forbidden).map_or(Ok(()), |zone| Err(Refusal::Guarded(zone)))
    }

    /// What can be known here of a name that the proxy resolves.
    async fn proxied_zones(&self) -> Vec<AddressClass> {
        let found = timeout(PROXIED_LOOKUP, self.target.addresses()).await;
        found
            .into_iter()
            .flatten()
            .flatten()
            .map(|address| AddressClass::of(address.ip()))
            .collect()
    }
}

impl Hop {
    /// A proxy is spoken to in HTTP/1.
    pub fn without_http2(mut self) -> Self {
        if let Some(tls) = &mut self.tls {
            Arc::make_mut(tls).alpn_protocols.clear();
        }
        self
    }

    fn name(&self) -> &str {
        self.host.trim_matches(['[', ']'])
    }

    async fn addresses(&self) -> io::Result<Vec<SocketAddr>> {
        match self.name().parse::<IpAddr>() {
            Ok(address) => Ok(vec![(address, self.port).into()]),
            Err(_) => Ok(lookup_host((self.name(), self.port)).await?.collect()),
        }
    }

    async fn secure(&self, socket: Socket) -> io::Result<(Socket, bool)> {
        let Some(tls) = &self.tls else { return Ok((socket, false)) };
        let name = ServerName::try_from(self.name().to_owned()).map_err(io::Error::other)?;
        let stream = TlsConnector::from(tls.clone()).connect(name, socket).await?;
        let is_http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
        Ok((Either::Right(Box::new(stream)), is_http2))
    }
}

impl Proxy {
    async fn tunnel(&self, socket: &mut Socket, Hop { host, port, .. }: &Hop) -> io::Result<()> {
        let mut request = format!("CONNECT {host}:{port} HTTP/1.1\r\nHost: {host}:{port}\r\n");
        if let Some(value) = self.authorization.as_ref().and_then(|value| value.to_str().ok()) {
            request += &format!("Proxy-Authorization: {value}\r\n");
        }
        socket.write_all((request + "\r\n").as_bytes()).await?;
        socket.flush().await?;
        // A TLS server waits for the client, so nothing can follow the proxy's reply.
        let mut reply = Vec::with_capacity(1024);
        while memchr::memmem::find(&reply, b"\r\n\r\n").is_none() {
            if reply.len() > TUNNEL_REPLY_BYTES || socket.read_buf(&mut reply).await? == 0 {
                return Err(io::Error::other("the proxy gave no HTTP reply"));
            }
        }
        let status = String::from_utf8_lossy(&reply).split(' ').nth(1).map(str::parse::<u16>);
        Err(io::Error::other(match status {
            Some(Ok(200..300)) => return Ok(()),
            Some(Ok(407)) => {
                "the proxy wants credentials (HTTP 407); write them as http://user:password@host:port".to_owned()
            }
            Some(Ok(status)) => format!("the proxy answered HTTP {status}"),
            _ => "the proxy gave no HTTP reply".to_owned(),
        }))
    }
}

async fn connect(addresses: Vec<SocketAddr>) -> io::Result<TcpStream> {
    let attempts = addresses.into_iter().zip(0..8).map(|(address, rank)| {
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
    let tcp = select_ok(attempts).await?.0;
    tcp.set_nodelay(true)?;
    Ok(tcp)
}
