//! What all connections of a pool share: trust roots and proxy settings.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use http::Uri;
use hyper_util::client::proxy::matcher::Matcher;
use url::{Host, Url};

use super::Cause;
use super::address_class::AddressClass;
use super::dialer::{DialTarget, Dialer, Proxy};
use super::origin_client::OriginClient;
use super::proxy::{ProxyProtocol, proxies_from_env};
use super::tls::{TlsCache, TlsSettings};

const SOCKS_PORT: u16 = 1080;

/// The trust roots and proxy settings of a pool, from which its clients are made.
pub(crate) struct Network {
    pub(super) tls: TlsCache,
    pub(super) proxies: Matcher,
    /// How long the other machine may acknowledge nothing. `None` leaves that to the system.
    pub(super) silence_limit: Option<Duration>,
}

impl Default for Network {
    fn default() -> Self {
        Self { tls: TlsCache::default(), proxies: proxies_from_env(), silence_limit: None }
    }
}

impl Network {
    /// A client for `url`'s origin. `referrer_class` is the address class of the server that
    /// supplied the URL, and `None` for a URL that the operator wrote.
    pub(super) fn client<'a>(
        &'a self,
        url: &'a Url,
        tls: &'a TlsSettings,
        referrer_class: Option<AddressClass>,
        connect_timeout: Duration,
    ) -> BoxFuture<'a, Result<Arc<OriginClient>, Cause>> {
        Box::pin(async move {
            let origin: Uri = url.origin().ascii_serialization().parse().map_err(|_| bad_url())?;
            let target = self.dial_target(&origin, tls).await?;
            let proxy = match self.proxies.intercept(&origin).filter(|_| !is_loopback(url)) {
                Some(proxy) => Some(Proxy {
                    target: self.proxy_target(proxy.uri()).await?,
                    protocol: ProxyProtocol::of(&proxy),
                }),
                None => None,
            };
            let dialer = Dialer::new(target, proxy, referrer_class, connect_timeout);
            Ok(OriginClient::new(dialer.with_silence_limit(self.silence_limit), origin))
        })
    }

    async fn proxy_target(&self, proxy: &Uri) -> Result<DialTarget, Cause> {
        if proxy.scheme_str().is_some_and(|scheme| scheme.starts_with("socks")) {
            let host = proxy.host().ok_or_else(bad_url)?.to_owned();
            return Ok(DialTarget {
                host,
                port: proxy.port_u16().unwrap_or(SOCKS_PORT),
                tls: None,
            });
        }
        Ok(self.dial_target(proxy, &TlsSettings::default()).await?.without_http2())
    }

    async fn dial_target(&self, origin: &Uri, tls: &TlsSettings) -> Result<DialTarget, Cause> {
        let (tls, port) = match origin.scheme_str() {
            Some("http") => (None, 80),
            Some("https") => (Some(self.tls.get(tls).await?), 443),
            _ => return Err(bad_url()),
        };
        let host = origin.host().ok_or_else(bad_url)?.to_owned();
        Ok(DialTarget { host, port: origin.port_u16().unwrap_or(port), tls })
    }
}

/// Whether the URL names this machine, without asking a resolver.
pub(crate) fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name.trim_end_matches('.') == "localhost",
        Some(Host::Ipv4(address)) => AddressClass::of(address.into()) == AddressClass::Loopback,
        Some(Host::Ipv6(address)) => address.to_canonical().is_loopback(),
        None => false,
    }
}

pub(super) fn bad_url() -> Cause {
    Cause::Misconfigured("the URL is not valid; it should look like https://host/mcp".to_owned())
}
