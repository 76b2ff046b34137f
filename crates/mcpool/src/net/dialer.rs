//! Opening a socket to one origin, directly or through a proxy.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::future::select_ok;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, lookup_host};
use tokio::time::sleep;
use tokio_rustls::TlsConnector;
use tokio_util::either::Either;

use super::Cause;
use super::address_class::AddressClass;
use super::proxy::ProxyProtocol;
use crate::base::deadline::timeout;

/// The delay between connection attempts to successive addresses (RFC 8305).
const ATTEMPT_DELAY: Duration = Duration::from_millis(250);
/// The limit on resolving a name locally when a proxy is used. Behind a proxy, names often cannot
/// be resolved locally at all.
const PROXIED_LOOKUP_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) trait Stream: AsyncRead + AsyncWrite + Send + Sync + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Stream for T {}

/// A plain TCP socket, or a TLS stream.
pub(super) type Socket = Either<TcpStream, Box<dyn Stream>>;

/// The host and port of a server or a proxy, with its TLS config if it uses TLS.
pub(super) struct DialTarget {
    /// As in a URL: an IPv6 address has its brackets.
    pub host: String,
    pub port: u16,
    pub tls: Option<Arc<ClientConfig>>,
}

/// Where a proxy is, and what it speaks.
pub(super) struct Proxy {
    pub target: DialTarget,
    pub protocol: ProxyProtocol,
}

/// Opens sockets to one origin, and refuses addresses that the origin's referrer may not point to.
pub(super) struct Dialer {
    target: DialTarget,
    proxy: Option<Proxy>,
    /// The address class of the server that supplied the URL. `None` allows any address.
    referrer_class: Option<AddressClass>,
    /// The class of the target's address, once that is known.
    address_class: OnceLock<AddressClass>,
    connect_timeout: Duration,
    /// How long the other machine may acknowledge nothing before the connection counts as lost.
    silence_limit: Option<Duration>,
}

enum DialError {
    Io(io::Error),
    /// The target has an address in this class, to which the referrer may not point.
    Forbidden(AddressClass),
}

impl From<io::Error> for DialError {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl Dialer {
    pub fn new(
        target: DialTarget,
        proxy: Option<Proxy>,
        referrer_class: Option<AddressClass>,
        connect_timeout: Duration,
    ) -> Self {
        Self {
            target,
            proxy,
            referrer_class,
            address_class: OnceLock::new(),
            connect_timeout,
            silence_limit: None,
        }
    }

    pub fn with_silence_limit(self, silence_limit: Option<Duration>) -> Self {
        Self { silence_limit, ..self }
    }

    /// The proxy's protocol, if requests are sent to it as plain HTTP. A target with TLS, and any
    /// target behind a SOCKS proxy, gets a tunnel instead.
    pub fn forward_proxy(&self) -> Option<&ProxyProtocol> {
        let protocol = &self.proxy.as_ref()?.protocol;
        (self.target.tls.is_none() && matches!(protocol, ProxyProtocol::Http { .. }))
            .then_some(protocol)
    }

    /// The class of the target's address. The first connection decides, so that a server gains
    /// nothing if its name later resolves to a private address.
    pub async fn address_class(&self) -> AddressClass {
        if let Some(class) = self.address_class.get() {
            return *class;
        }
        let classes = self.resolve_classes().await;
        let agreed = classes.first().filter(|first| classes.iter().all(|class| class == *first));
        *self.address_class.get_or_init(|| agreed.copied().unwrap_or(AddressClass::Public))
    }

    /// Opens a socket. Also returns whether HTTP/2 was negotiated.
    pub async fn dial(&self) -> Result<(Socket, bool), Cause> {
        let dialled = timeout(self.connect_timeout, self.open()).await;
        let DialTarget { host, port, .. } = &self.target;
        dialled.unwrap_or_else(|elapsed| Err(DialError::Io(elapsed.into()))).map_err(|error| {
            match (error, &self.proxy) {
                (DialError::Forbidden(class), _) => Cause::Misconfigured(format!(
                    "it points to {host}:{port}, which is {}; if you trust it to, set `allow_private_addresses: true`",
                    class.describe()
                )),
                (DialError::Io(error), None) => {
                    Cause::Unreachable(format!("cannot connect to {host}:{port}: {error}"))
                }
                (DialError::Io(error), Some(Proxy { target: proxy, .. })) => Cause::Unreachable(format!(
                    "cannot connect to {host}:{port} through the proxy {}:{}: {error}",
                    proxy.host, proxy.port
                )),
            }
        })
    }

    async fn open(&self) -> Result<(Socket, bool), DialError> {
        let Some(proxy) = &self.proxy else {
            // The name is resolved once, so the addresses that are checked are the addresses
            // dialled.
            let addresses = self.target.addresses().await?;
            self.check_allowed(addresses.iter().map(|address| AddressClass::of(address.ip())))?;
            let tcp = connect(addresses).await?;
            self.silence_limit.map_or(Ok(()), |limit| limit_silence(&tcp, limit))?;
            let _ = self.address_class.set(AddressClass::of(tcp.peer_addr()?.ip()));
            return Ok(self.target.start_tls(Either::Left(tcp)).await?);
        };
        if self.referrer_class.is_some() {
            self.check_allowed(self.resolve_classes().await)?;
        }
        let tcp = connect(proxy.target.addresses().await?).await?;
        let (mut socket, _) = proxy.target.start_tls(Either::Left(tcp)).await?;
        if self.forward_proxy().is_none() {
            proxy.protocol.tunnel(&mut socket, &self.target.host, self.target.port).await?;
        }
        Ok(self.target.start_tls(socket).await?)
    }

    /// Fails if the referrer may not point to one of these classes.
    fn check_allowed(
        &self,
        classes: impl IntoIterator<Item = AddressClass>,
    ) -> Result<(), DialError> {
        let is_forbidden = |class: &AddressClass| {
            self.referrer_class.is_some_and(|referrer| !referrer.may_refer_to(*class))
        };
        classes
            .into_iter()
            .find(is_forbidden)
            .map_or(Ok(()), |class| Err(DialError::Forbidden(class)))
    }

    /// The classes of the target's addresses, by a local lookup. Empty if the lookup fails. A proxy
    /// resolves the name for itself, and may get other addresses.
    async fn resolve_classes(&self) -> Vec<AddressClass> {
        let found = timeout(PROXIED_LOOKUP_TIMEOUT, self.target.addresses()).await;
        found
            .into_iter()
            .flatten()
            .flatten()
            .map(|address| AddressClass::of(address.ip()))
            .collect()
    }
}

impl DialTarget {
    /// Stops offering HTTP/2, since mcpool speaks HTTP/1 to a proxy.
    pub fn without_http2(mut self) -> Self {
        if let Some(tls) = &mut self.tls {
            Arc::make_mut(tls).alpn_protocols.clear();
        }
        self
    }

    /// The host, without the brackets of an IPv6 address.
    fn name(&self) -> &str {
        self.host.trim_matches(['[', ']'])
    }

    async fn addresses(&self) -> io::Result<Vec<SocketAddr>> {
        match self.name().parse::<IpAddr>() {
            Ok(address) => Ok(vec![(address, self.port).into()]),
            Err(_) => Ok(lookup_host((self.name(), self.port)).await?.collect()),
        }
    }

    /// Runs the TLS handshake, if the target uses TLS. Also returns whether HTTP/2 was negotiated.
    async fn start_tls(&self, socket: Socket) -> io::Result<(Socket, bool)> {
        let Some(tls) = &self.tls else { return Ok((socket, false)) };
        let name = ServerName::try_from(self.name().to_owned()).map_err(io::Error::other)?;
        let stream = TlsConnector::from(tls.clone()).connect(name, socket).await.map_err(advise)?;
        let is_http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
        Ok((Either::Right(Box::new(stream)), is_http2))
    }
}

/// Adds the mend to an error about a certificate that nothing vouches for.
fn advise(error: io::Error) -> io::Error {
    use rustls::CertificateError::{Other, UnknownIssuer};
    match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(Other(_) | UnknownIssuer)) => {
            io::Error::other(format!(
                "{error}; if it is self-signed or from a private authority, name that PEM file in `ssl_verify`"
            ))
        }
        _ => error,
    }
}

/// Has the kernel end the connection once the other machine has acknowledged nothing for `limit`.
/// A cut network resets nothing, so a request would otherwise wait for many minutes.
fn limit_silence(tcp: &TcpStream, limit: Duration) -> io::Result<()> {
    let socket = socket2::SockRef::from(tcp);
    #[cfg(target_os = "linux")]
    socket.set_tcp_user_timeout(Some(limit))?;
    socket.set_tcp_keepalive(
        &socket2::TcpKeepalive::new().with_time(limit / 2).with_interval(Duration::from_secs(1)),
    )
}

/// Races connections to the first eight addresses, with staggered starts.
async fn connect(addresses: Vec<SocketAddr>) -> io::Result<TcpStream> {
    let attempts = addresses.into_iter().zip(0..8).map(|(address, rank)| {
        Box::pin(async move {
            // Loopback answers or refuses at once, so `localhost` need not wait for its turn.
            if rank > 0 && !address.ip().is_loopback() {
                sleep(ATTEMPT_DELAY * rank).await;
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
