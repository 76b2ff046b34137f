//! Proxies: which one the environment names, and asking it for a tunnel.

use std::io;
use std::net::SocketAddr;

use http::HeaderValue;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio_socks::TargetAddr;
use tokio_socks::tcp::{Socks4Stream, Socks5Stream};

const MAX_TUNNEL_REPLY_BYTES: usize = 16 * 1024;

/// Reads `HTTPS_PROXY`, `HTTP_PROXY`, `ALL_PROXY` and `NO_PROXY`, each also in lower case.
pub(super) fn proxies_from_env() -> Matcher {
    let variable = |name: &str| {
        let value = std::env::var(name).or_else(|_| std::env::var(name.to_lowercase()));
        // GNOME writes `socks://`, which the matcher would take for no proxy.
        value.unwrap_or_default().replacen("socks://", "socks5h://", 1)
    };
    let matcher = Matcher::builder().all(variable("ALL_PROXY")).no(variable("NO_PROXY"));
    matcher.http(variable("HTTP_PROXY")).https(variable("HTTPS_PROXY")).build()
}

/// What a proxy speaks, with the credentials for it.
pub(super) enum ProxyProtocol {
    Http {
        authorization: Option<HeaderValue>,
    },
    /// The proxy resolves names, whether it is written `socks5` or `socks5h`.
    Socks5 {
        login: Option<(String, String)>,
    },
    /// `socks4a` resolves names, and `socks4` takes only addresses.
    Socks4 {
        resolves: bool,
    },
}

impl ProxyProtocol {
    pub fn of(proxy: &Intercept) -> Self {
        match proxy.uri().scheme_str() {
            Some("socks5" | "socks5h") => Self::Socks5 {
                login: proxy.raw_auth().map(|(user, password)| (user.into(), password.into())),
            },
            Some(scheme @ ("socks4" | "socks4a")) => Self::Socks4 { resolves: scheme == "socks4a" },
            _ => Self::Http { authorization: proxy.basic_auth().cloned() },
        }
    }

    /// Asks the proxy on `socket` for a tunnel. `host` is as in a URL.
    pub async fn tunnel(
        &self,
        socket: &mut (impl AsyncRead + AsyncWrite + Unpin),
        host: &str,
        port: u16,
    ) -> io::Result<()> {
        let target = match format!("{host}:{port}").parse() {
            Ok(address) => TargetAddr::Ip(address),
            Err(_) => TargetAddr::Domain(host.into(), port),
        };
        let connected = match self {
            Self::Http { authorization } => {
                return connect_by_http(socket, host, port, authorization.as_ref()).await;
            }
            Self::Socks5 { login: None } => {
                Socks5Stream::connect_with_socket(socket, target).await.map(drop)
            }
            Self::Socks5 { login: Some((user, password)) } => {
                Socks5Stream::connect_with_password_and_socket(socket, target, user, password)
                    .await
                    .map(drop)
            }
            Self::Socks4 { resolves } => {
                let target = if *resolves { target } else { ipv4_target(host, port).await? };
                Socks4Stream::connect_with_socket(socket, target).await.map(drop)
            }
        };
        connected.map_err(io::Error::other)
    }
}

async fn ipv4_target(host: &str, port: u16) -> io::Result<TargetAddr<'static>> {
    let address = tokio::net::lookup_host((host, port)).await?.find(SocketAddr::is_ipv4);
    address.map(TargetAddr::Ip).ok_or_else(|| io::Error::other("the name has no IPv4 address"))
}

async fn connect_by_http(
    socket: &mut (impl AsyncRead + AsyncWrite + Unpin),
    host: &str,
    port: u16,
    authorization: Option<&HeaderValue>,
) -> io::Result<()> {
    let mut request = format!("CONNECT {host}:{port} HTTP/1.1\r\nHost: {host}:{port}\r\n");
    if let Some(value) = authorization.and_then(|value| value.to_str().ok()) {
        request += &format!("Proxy-Authorization: {value}\r\n");
    }
    socket.write_all((request + "\r\n").as_bytes()).await?;
    socket.flush().await?;
    // A TLS server waits for the client, so nothing can follow the proxy's reply.
    let mut reply = Vec::with_capacity(1024);
    while memchr::memmem::find(&reply, b"\r\n\r\n").is_none() {
        if reply.len() > MAX_TUNNEL_REPLY_BYTES || socket.read_buf(&mut reply).await? == 0 {
            return Err(io::Error::other("the proxy gave no HTTP reply"));
        }
    }
    let status = String::from_utf8_lossy(&reply).split(' ').nth(1).map(str::parse::<u16>);
    Err(io::Error::other(match status {
        Some(Ok(200..300)) => return Ok(()),
        Some(Ok(407)) => {
            "the proxy wants credentials (HTTP 407); write them as http://user:password@host:port"
                .to_owned()
        }
        Some(Ok(status)) => format!("the proxy answered HTTP {status}"),
        _ => "the proxy gave no HTTP reply".to_owned(),
    }))
}
