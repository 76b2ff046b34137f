//! TLS, and the hosts and origins that the gateway accepts.

use std::sync::Arc;

use http_body_util::BodyExt;
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::pki_types::CertificateDer;

use super::*;

/// Writes a new self-signed `cert.pem` and `key.pem` to the home, and returns the certificate.
fn write_certificate(home: &Home) -> CertificateDer<'static> {
    let made = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    std::fs::write(home.path().join("cert.pem"), made.cert.pem()).unwrap();
    std::fs::write(home.path().join("key.pem"), made.signing_key.serialize_pem()).unwrap();
    made.cert.der().clone()
}

async fn connect_tls(
    gateway: &Gateway,
    trusted: &CertificateDer<'static>,
    protocol: &str,
) -> TokioIo<tokio_rustls::client::TlsStream<tokio::net::TcpStream>> {
    let mut roots = rustls::RootCertStore::empty();
    roots.add(trusted.clone()).unwrap();
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let mut config = rustls::ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    config.alpn_protocols = vec![protocol.into()];
    let socket = tokio::net::TcpStream::connect(gateway.address()).await.unwrap();
    let connector = tokio_rustls::TlsConnector::from(Arc::new(config));
    TokioIo::new(connector.connect("localhost".try_into().unwrap(), socket).await.unwrap())
}

fn request(path: &str, body: Value) -> hyper::Request<String> {
    hyper::Request::post(format!("https://localhost{path}"))
        .header("authorization", format!("Bearer {ADMIN_TOKEN}"))
        .header("content-type", "application/json")
        .header("accept", "application/json")
        .body(body.to_string())
        .unwrap()
}

async fn post(
    gateway: &Gateway,
    trusted: &CertificateDer<'static>,
    protocol: &str,
    path: &str,
    body: Value,
) -> Value {
    let (stream, request) = (connect_tls(gateway, trusted, protocol).await, request(path, body));
    let response = if protocol == "h2" {
        let (mut sender, connection) =
            http2::handshake(TokioExecutor::new(), stream).await.unwrap();
        tokio::spawn(connection);
        sender.send_request(request).await
    } else {
        let (mut sender, connection) = http1::handshake(stream).await.unwrap();
        tokio::spawn(connection);
        sender.send_request(request).await
    };
    serde_json::from_slice(&response.unwrap().collect().await.unwrap().to_bytes()).unwrap()
}

#[tokio::test]
async fn tls_serves_both_protocols_and_follows_a_renewal() {
    let home = home(json!({}));
    let first = write_certificate(&home);
    let [cert, key] =
        ["cert.pem", "key.pem"].map(|file| home.path().join(file).display().to_string());
    let swapped = home.run(&["serve", "--tls-cert", &key, "--tls-key", &cert]).await;
    assert_eq!(swapped.code, Some(2));
    assert_mentions(&swapped.stderr, "key.pem for TLS: it holds no PEM certificate");

    let gateway =
        home.serve_with(&["--listen", "127.0.0.1:0", "--tls-cert", &cert, "--tls-key", &key]).await;
    assert!(initialize_request(&gateway, "/mcp").try_send().await.is_err());
    for protocol in ["h2", "http/1.1"] {
        let session =
            post(&gateway, &first, protocol, "/v1/sessions", json!({"agent": "default"})).await;
        let path = text(&session["mcp_url"]).strip_prefix("https://localhost").unwrap();
        let initialized = post(&gateway, &first, protocol, path, initialize_message()).await;
        assert_eq!(initialized["result"]["protocolVersion"], "2025-11-25");
    }
    std::fs::write(&cert, "half written").unwrap();
    assert!(post(&gateway, &first, "h2", "/mcp", initialize_message()).await["result"].is_object());
    assert!(post(&gateway, &write_certificate(&home), "h2", "/mcp", initialize_message()).await["result"].is_object());
    assert_eq!(home.run(&["status"]).await.code, Some(0));
    gateway.stop().await;
}

#[tokio::test]
async fn only_listed_hosts_and_origins_are_served() {
    const APP: &str = "https://app.example.com";
    let auth = json!({"allowed_hosts": ["Inner.example.com"], "allowed_origins": [APP]});
    let gateway = serve(json!({"auth": auth})).await;
    let with = async |name, value| {
        initialize_request(&gateway, "/mcp").bearer(ADMIN_TOKEN).header(name, value).send().await
    };
    let cases = [
        ("host", "inner.example.com:8443", 200),
        ("host", "192.0.2.1:7411", 200),
        ("host", "example.com", 403),
        ("host", "inner.example.com.example.org", 403),
        ("origin", "http://app.example.com", 403),
        ("origin", "https://app.example.com:8443", 403),
        ("origin", "null", 403),
    ];
    for (name, value, expected) in cases {
        assert_eq!(with(name, value).await.status, expected, "{name}: {value}");
    }
    assert_eq!(with("origin", APP).await.header("access-control-allow-origin"), Some(APP));
    assert_eq!(
        with("origin", "http://localhost:3000").await.header("access-control-allow-origin"),
        None
    );
    let asking = gateway.http().request("OPTIONS", "/mcp").header("origin", APP);
    let answer = asking.header("access-control-request-headers", "authorization").send().await;
    assert_eq!(
        (answer.status, answer.header("access-control-allow-headers")),
        (204, Some("authorization"))
    );
}
