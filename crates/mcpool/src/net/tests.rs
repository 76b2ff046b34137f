use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use hyper_util::client::proxy::matcher::Matcher;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;
use url::Url;

use super::{AddressClass, HttpClient, HttpError, Network, TlsSettings};

const TIMEOUT: Duration = Duration::from_secs(60);

#[test]
fn addresses_are_classified_however_they_are_spelled() {
    let classes = [
        (AddressClass::Public, "203.0.113.7 172.32.0.1 100.128.0.1 2001:db8::1 ::ffff:203.0.113.7"),
        (
            AddressClass::Private,
            "10.0.0.1 172.31.0.1 192.168.1.1 100.64.0.1 fd12::1 64:ff9b::10.0.0.1 2002:c0a8:101::",
        ),
        (AddressClass::Loopback, "127.0.0.1 127.9.9.9 0.0.0.0 ::1 :: ::ffff:127.0.0.1"),
        (
            AddressClass::Reserved,
            "169.254.1.1 ::ffff:169.254.1.1 224.0.0.1 255.255.255.255 fe80::1 ff02::1 fd00:ec2::1",
        ),
    ];
    for (class, addresses) in classes {
        for address in addresses.split(' ') {
            assert_eq!(AddressClass::of(address.parse::<IpAddr>().unwrap()), class, "{address}");
        }
    }
}

#[test]
fn a_server_refers_only_to_its_own_class_or_a_more_public_one() {
    use AddressClass::*;
    let reach =
        |from: AddressClass| [Public, Private, Loopback, Reserved].map(|to| from.may_refer_to(to));
    assert_eq!(reach(Public), [true, false, false, false]);
    assert_eq!(reach(Private), [true, true, false, false]);
    assert_eq!(reach(Loopback), [true, true, true, false]);
}

fn network(proxies: Matcher) -> Arc<Network> {
    Arc::new(Network { tls: Default::default(), proxies, silence_limit: None })
}

/// Answers one request, and returns the request's head.
async fn answer(listener: &TcpListener, response: &str) -> String {
    let (mut socket, mut head) = (listener.accept().await.unwrap().0, Vec::new());
    while !head.ends_with(b"\r\n\r\n") {
        head.push(socket.read_u8().await.unwrap());
    }
    socket.write_all(response.as_bytes()).await.unwrap();
    String::from_utf8(head).unwrap()
}

#[tokio::test]
async fn a_public_server_cannot_name_this_machine_but_a_local_one_can() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    let client = |class| {
        let referrer = Some((class, url::Origin::new_opaque()));
        HttpClient::with_network(
            network(Matcher::builder().build()),
            TlsSettings::default(),
            referrer,
            TIMEOUT,
            100,
        )
    };
    for host in ["127.0.0.1", "localhost", "2130706433", "[::ffff:127.0.0.1]"] {
        let refused =
            client(AddressClass::Public).get(&format!("http://{host}:{port}/public")).await;
        assert!(
            matches!(&refused, Err(HttpError::Refused(why)) if why.contains("this machine")),
            "{refused:?}"
        );
    }
    let (local, url) = (client(AddressClass::Loopback), format!("http://127.0.0.1:{port}/local"));
    let (got, head) =
        tokio::join!(local.get(&url), answer(&listener, "HTTP/1.1 200 OK\r\n\r\nyes"));
    assert_eq!(got.unwrap().body(), "yes");
    assert!(head.starts_with("GET /local "), "a refused request connected: {head}");
}

#[tokio::test]
async fn an_exchange_is_bounded_in_size_and_time() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    let client = HttpClient::new(TIMEOUT, 4);
    let (got, _) =
        tokio::join!(client.get(&url), answer(&listener, "HTTP/1.1 200 OK\r\n\r\n12345"));
    assert_eq!(got.unwrap_err(), HttpError::TooLarge(4));
    let limit = Duration::from_millis(20);
    assert_eq!(HttpClient::new(limit, 4).get(&url).await.unwrap_err(), HttpError::Timeout(limit));
}

/// This test only builds clients. None of them connects.
#[tokio::test]
async fn no_proxy_and_loopback_go_direct() {
    let network = network(
        Matcher::builder().all("http://proxy.test:3128").no(".inside.test, 10.0.0.0/8").build(),
    );
    let hosts = [
        ("outside.test", true),
        ("a.inside.test", false),
        ("10.1.2.3", false),
        ("localhost", false),
        ("[::1]", false),
    ];
    for (host, is_proxied) in hosts {
        let url = Url::parse(&format!("http://{host}/")).unwrap();
        let client = network.client(&url, &TlsSettings::default(), None, TIMEOUT).await.unwrap();
        assert_eq!(client.dialer.forward_proxy().is_some(), is_proxied, "{host}");
    }
}
