//! The address at which other nodes reach this one.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};

use url::Url;

use crate::error::Error;

/// Parses an origin, with or without its scheme, as given to `--advertise`.
pub(crate) fn parse_address(text: &str) -> Result<String, Error> {
    let scheme = if text.contains("://") { "" } else { "http://" };
    let is_origin = |url: &Url| {
        let origin = url.origin().ascii_serialization();
        matches!(url.scheme(), "http" | "https") && url.as_str() == origin + "/"
    };
    let url = Url::parse(&format!("{scheme}{text}")).ok().filter(is_origin);
    url.map(|url| url.origin().ascii_serialization()).ok_or(Error::Advertise)
}

/// The address to advertise for a listener. For one on all interfaces, this is the local address of
/// the default route.
pub(crate) fn reachable(listening: SocketAddr) -> SocketAddr {
    if !listening.ip().is_unspecified() {
        return listening;
    }
    // These addresses are reserved for documentation. Connecting a UDP socket picks a route and
    // sends nothing.
    let (far, loopback): (IpAddr, IpAddr) = match listening {
        SocketAddr::V4(_) => (Ipv4Addr::new(192, 0, 2, 1).into(), Ipv4Addr::LOCALHOST.into()),
        SocketAddr::V6(_) => ([0x2001, 0xdb8, 0, 0, 0, 0, 0, 1].into(), Ipv6Addr::LOCALHOST.into()),
    };
    let routed = UdpSocket::bind((listening.ip(), 0))
        .and_then(|socket| socket.connect((far, 9)).and_then(|()| socket.local_addr()));
    SocketAddr::new(routed.map_or(loopback, |own| own.ip()), listening.port())
}

#[cfg(test)]
mod tests {
    use super::parse_address;

    #[test]
    fn an_address_is_an_origin_and_nothing_more() {
        assert_eq!(parse_address("10.0.0.5:7411").unwrap(), "http://10.0.0.5:7411");
        assert_eq!(parse_address("https://A.example/").unwrap(), "https://a.example");
        for bad in ["", "ftp://a", "http://a/mcp", "http://u:p@a", "http://a?b", "a:b"] {
            assert!(parse_address(bad).is_err(), "{bad}");
        }
    }
}
