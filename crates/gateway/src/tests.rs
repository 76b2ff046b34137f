//! The HTTP server's timeouts, tested on Tokio's paused clock. Clients connect over in-memory pipes
//! to the same accept loop that serves a TCP listener.

use std::sync::Arc;
use std::time::Duration;

use http::Request;
use hyper::client::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use mcpool::{Config, Pool};
use mcpool_wire::Version;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use super::Gateway;
use crate::http::{Accept, serve};
use crate::tls::Tls;

/// Smaller than the dashboard's style sheet, so a client that does not read it blocks the gateway.
const PIPE_BYTES: usize = 2048;
const LARGE_FILE: &str = "/dashboard/style.css";
const HALF_A_HEAD: &str = "POST /mcp HTTP/1.1\r\nhost: localhost\r\ncontent-";
/// Longer than any timeout under test.
const GIVE_UP: Duration = Duration::from_secs(1000);

impl Accept for mpsc::UnboundedReceiver<DuplexStream> {
    type Stream = DuplexStream;

    async fn accept(&mut self) -> std::io::Result<(DuplexStream, Option<std::net::IpAddr>)> {
        match self.recv().await {
            Some(stream) => Ok((stream, None)),
            None => std::future::pending().await,
        }
    }
}

struct TestGateway {
    gateway: Gateway,
    connections: mpsc::UnboundedSender<DuplexStream>,
    serving: JoinHandle<()>,
}

impl TestGateway {
    fn start(config: Value) -> Self {
        Self::start_with(config, None)
    }

    fn start_with(config: Value, tls: Option<Tls>) -> Self {
        let pool = Pool::new(Config::parse(&config.to_string()).unwrap());
        let gateway = Gateway::builder(pool).build().unwrap();
        let (connections, listener) = mpsc::unbounded_channel();
        let serving = {
            let service = gateway.http_service(true, "http");
            tokio::spawn(async move { serve(service, &Default::default(), listener, tls).await })
        };
        Self { gateway, connections, serving }
    }

    /// A gateway that serves TLS, and a connector that trusts it and asks for HTTP/2.
    fn start_tls(config: Value) -> (Self, TlsConnector) {
        let identity = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
        let folder = tempfile::tempdir().unwrap();
        let (certificate, key) = (folder.path().join("cert.pem"), folder.path().join("key.pem"));
        std::fs::write(&certificate, identity.cert.pem()).unwrap();
        std::fs::write(&key, identity.signing_key.serialize_pem()).unwrap();
        // The gateway keeps the certificate that it has loaded when the files go away.
        let tls = Tls::from_pem_files(certificate, key).unwrap();

        let mut roots = rustls::RootCertStore::empty();
        roots.add(identity.cert.der().clone()).unwrap();
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let mut client = rustls::ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots)
            .with_no_client_auth();
        client.alpn_protocols = vec![b"h2".to_vec()];
        (Self::start_with(config, Some(tls)), Arc::new(client).into())
    }

    /// Opens a connection and writes `text` to it.
    async fn send(&self, text: &str) -> DuplexStream {
        let (mut client, server) = tokio::io::duplex(PIPE_BYTES);
        self.connections.send(server).unwrap();
        client.write_all(text.as_bytes()).await.unwrap();
        client
    }

    async fn connect_tls(&self, connector: &TlsConnector) -> TlsStream<DuplexStream> {
        connector.connect("localhost".try_into().unwrap(), self.send("").await).await.unwrap()
    }

    /// Opens a legacy session, and returns the header line that names it.
    async fn open_session(&self) -> String {
        let body = json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {}});
        let head = read_head(&mut self.send(&post("", &body)).await).await;
        let line = head.lines().find(|line| line.starts_with("mcp-session-id"));
        format!("{}\r\n", line.unwrap_or_else(|| panic!("no session in {head:?}")))
    }

    async fn has_session(&self, session: &str) -> bool {
        let ping = json!({"jsonrpc": "2.0", "id": "ping", "method": "ping"});
        read_head(&mut self.send(&post(session, &ping)).await).await.starts_with("HTTP/1.1 200")
    }
}

/// A config in which `tools/list` takes `seconds`, as it waits for a server that never answers. The
/// server is the returned socket.
fn slow_listing(seconds: u64, limits: Value) -> (Value, std::net::TcpListener) {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/mcp", silent.local_addr().unwrap());
    let servers = json!({"silent": {"url": url, "connect_timeout": 3000}});
    (json!({"mcpServers": servers, "startup_wait": seconds, "limits": limits}), silent)
}

fn get(path: &str, headers: &str) -> String {
    format!("GET {path} HTTP/1.1\r\nhost: localhost\r\n{headers}\r\n")
}

fn post_head(headers: &str, length: usize) -> String {
    format!("{HALF_A_HEAD}type: application/json\r\ncontent-length: {length}\r\n{headers}\r\n")
}

fn post(headers: &str, body: &Value) -> String {
    let body = body.to_string();
    post_head(headers, body.len()) + &body
}

/// A modern `tools/list`.
fn list_tools(headers: &str) -> String {
    let version = Version::MODERN.name();
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": version,
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    post(
        &format!("mcp-protocol-version: {version}\r\nmcp-method: tools/list\r\n{headers}"),
        &json!({"jsonrpc": "2.0", "id": 1, "method": "tools/list", "params": {"_meta": meta}}),
    )
}

/// Reads up to and including `end`.
async fn read_until(stream: &mut (impl AsyncRead + Unpin), end: &str) -> String {
    let mut text = String::new();
    while !text.ends_with(end) {
        match timeout(GIVE_UP, stream.read_u8()).await {
            Ok(Ok(byte)) => text.push(byte.into()),
            failed => panic!("waited for {end:?} and got {failed:?} after {text:?}"),
        }
    }
    text
}

async fn read_head(stream: &mut DuplexStream) -> String {
    read_until(stream, "\r\n\r\n").await
}

/// Reads until the gateway closes the connection.
async fn read_to_close(mut stream: impl AsyncRead + Unpin) -> String {
    let mut bytes = Vec::new();
    let is_closed = timeout(GIVE_UP, stream.read_to_end(&mut bytes)).await.is_ok();
    let text = String::from_utf8_lossy(&bytes).into_owned();
    assert!(is_closed, "the connection is still open after {text:?}");
    text
}

/// Writes `chunk` once a second until the gateway closes the connection, and returns its response.
async fn trickle(stream: DuplexStream, chunk: &[u8]) -> String {
    let (reader, mut writer) = tokio::io::split(stream);
    let writing = async {
        loop {
            let _ = writer.write_all(chunk).await;
            sleep(Duration::from_secs(1)).await;
        }
    };
    tokio::select! { text = read_to_close(reader) => text, never = writing => never }
}

#[track_caller]
fn assert_elapsed(since: Instant, seconds: std::ops::RangeInclusive<u64>) {
    let elapsed = since.elapsed();
    assert!(seconds.contains(&elapsed.as_secs()), "{elapsed:?} passed, not {seconds:?} s");
}

#[track_caller]
fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in {text:?}");
}

#[tokio::test(start_paused = true)]
async fn an_idle_http1_connection_is_closed() {
    let gateway = TestGateway::start(json!({}));
    for request in [String::new(), get("/healthz", "")] {
        let start = Instant::now();
        let response = read_to_close(gateway.send(&request).await).await;
        assert_eq!(response.ends_with("ok\n"), !request.is_empty(), "{response:?}");
        assert_elapsed(start, 120..=240);
    }
}

#[tokio::test(start_paused = true)]
async fn a_pause_between_requests_is_neither_a_stall_nor_idleness() {
    let gateway = TestGateway::start(json!({"limits": {"stall": 30}}));
    let mut connection = gateway.send("").await;
    for _ in 0..6 {
        sleep(Duration::from_secs(119)).await;
        connection.write_all(get("/healthz", "").as_bytes()).await.unwrap();
        read_until(&mut connection, "ok\n").await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_connection_that_waits_for_its_response_is_not_idle() {
    let (config, _server) = slow_listing(590, json!({}));
    let (gateway, start) = (TestGateway::start(config), Instant::now());
    let mut connection = gateway.send(&list_tools("accept: application/json\r\n")).await;
    assert_contains(&read_head(&mut connection).await, "content-type: application/json");
    assert_elapsed(start, 590..=590);
    // The idle time counts from the response.
    read_to_close(connection).await;
    assert_elapsed(start, 590 + 120..=590 + 240);
}

#[tokio::test(start_paused = true)]
async fn headers_that_stop_or_trickle_are_dropped() {
    let gateway = TestGateway::start(json!({"limits": {"stall": 30}}));
    for chunk in ["", "x"] {
        let start = Instant::now();
        assert_eq!(trickle(gateway.send(HALF_A_HEAD).await, chunk.as_bytes()).await, "");
        assert_elapsed(start, 30..=30);
    }
}

#[tokio::test(start_paused = true)]
async fn a_body_that_stops_or_trickles_gets_408() {
    let gateway = TestGateway::start(json!({"limits": {"stall": 30}}));
    for chunk in ["", " "] {
        let start = Instant::now();
        let connection = gateway.send(&post_head("", 100_000)).await;
        let response = trickle(connection, chunk.as_bytes()).await;
        assert_contains(&response, "HTTP/1.1 408");
        assert_contains(&response, "limits.stall");
        // The gateway reads on for up to 10 s after its response.
        assert_elapsed(start, 30..=40);
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_body_that_makes_progress_is_read_whole() {
    let gateway = TestGateway::start(json!({"limits": {"stall": 30}}));
    let (request, padding) = (r#"{"jsonrpc":"2.0","id":1,"method":"initialize"}"#, [b' '; 20_000]);
    let mut connection = gateway.send(&post_head("", 10 * padding.len() + request.len())).await;
    for _ in 0..10 {
        sleep(Duration::from_secs(29)).await;
        connection.write_all(&padding).await.unwrap();
    }
    connection.write_all(request.as_bytes()).await.unwrap();
    assert_contains(&read_head(&mut connection).await, "HTTP/1.1 200");
}

#[tokio::test(start_paused = true)]
async fn a_client_that_does_not_read_is_dropped() {
    let gateway = TestGateway::start(json!({"limits": {"stall": 30}}));
    for (pause, is_cut_short) in [(29, false), (31, true)] {
        let connection = gateway.send(&get(LARGE_FILE, "connection: close\r\n")).await;
        sleep(Duration::from_secs(pause)).await;
        let received = read_to_close(connection).await.len();
        assert_eq!(received <= PIPE_BYTES, is_cut_short, "{received} bytes after {pause} s");
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_response_becomes_a_stream_with_heartbeats() {
    let (config, _server) = slow_listing(25, json!({}));
    let (gateway, start) = (TestGateway::start(config), Instant::now());
    let mut connection = gateway.send(&list_tools("")).await;
    assert_contains(&read_head(&mut connection).await, "content-type: text/event-stream");
    for second in [10, 20] {
        read_until(&mut connection, ":\n\n").await;
        assert_elapsed(start, second..=second);
    }
    read_until(&mut connection, r#""tools":[]"#).await;
    assert_elapsed(start, 25..=25);
}

#[tokio::test(start_paused = true)]
async fn shutdown_waits_for_requests_but_not_for_idle_connections_or_standing_streams() {
    let (config, _server) = slow_listing(20, json!({"drain": 100}));
    let (gateway, start) = (TestGateway::start(config), Instant::now());
    let session = gateway.open_session().await;
    let mut standing = gateway.send(&get("/mcp", &session)).await;
    assert_contains(&read_head(&mut standing).await, "HTTP/1.1 200");
    let mut idle = gateway.send(&get("/healthz", "")).await;
    let busy = gateway.send(&list_tools("accept: application/json\r\n")).await;
    read_until(&mut idle, "ok\n").await;
    sleep(Duration::from_secs(1)).await;

    gateway.gateway.shutdown();
    let shutdown = Instant::now();
    read_to_close(idle).await;
    read_to_close(standing).await;
    assert_elapsed(shutdown, 0..=0);
    assert_contains(&read_to_close(busy).await, r#""tools":[]"#);
    gateway.serving.await.unwrap();
    assert_elapsed(start, 20..=26);
}

#[tokio::test(start_paused = true)]
async fn shutdown_waits_no_longer_than_the_drain_limit() {
    let (config, _server) = slow_listing(500, json!({"drain": 7}));
    let gateway = TestGateway::start(config);
    let mut busy = gateway.send(&list_tools("")).await;
    read_head(&mut busy).await;
    gateway.gateway.shutdown();
    let start = Instant::now();
    gateway.serving.await.unwrap();
    assert_elapsed(start, 7..=7);
}

#[tokio::test(start_paused = true)]
async fn an_idle_session_expires_but_a_busy_or_listening_one_does_not() {
    let (config, _server) = slow_listing(500, json!({"session_idle": 100}));
    let gateway = TestGateway::start(config);
    let listening = gateway.open_session().await;
    let _standing = gateway.send(&get("/mcp", &listening)).await;
    let busy = gateway.open_session().await;
    let list = json!({"jsonrpc": "2.0", "id": 2, "method": "tools/list"});
    let _waiting = gateway.send(&post(&busy, &list)).await;
    let idle = gateway.open_session().await;

    sleep(Duration::from_secs(99)).await;
    assert!(gateway.has_session(&idle).await);
    // The sweep runs four times in each `session_idle`.
    sleep(Duration::from_secs(126)).await;
    assert!(!gateway.has_session(&idle).await);
    assert!(gateway.has_session(&listening).await);
    assert!(gateway.has_session(&busy).await);
}

#[tokio::test(start_paused = true)]
async fn a_tls_handshake_or_http2_preface_that_never_comes_is_given_up() {
    let ((gateway, connector), start) = (TestGateway::start_tls(json!({})), Instant::now());
    read_to_close(gateway.send("").await).await;
    assert_elapsed(start, 10..=10);

    let (connection, start) = (gateway.connect_tls(&connector).await, Instant::now());
    read_to_close(connection).await;
    assert_elapsed(start, 120..=120);
}

#[tokio::test(start_paused = true)]
async fn http2_headers_past_64_kib_get_431() {
    let (gateway, connector) = TestGateway::start_tls(json!({}));
    for (size, status) in [(65_000, 200), (65_600, 431), (70_000, 431)] {
        let stream = TokioIo::new(gateway.connect_tls(&connector).await);
        let (mut sender, connection) =
            http2::handshake(TokioExecutor::new(), stream).await.unwrap();
        tokio::spawn(connection);
        let request = Request::get("https://localhost/healthz").header("x", "y".repeat(size));
        let response = sender.send_request(request.body(String::new()).unwrap()).await;
        assert_eq!(response.unwrap().status(), status, "{size}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_http2_client_that_grants_no_window_is_dropped() {
    let (gateway, connector) = TestGateway::start_tls(json!({"limits": {"stall": 30}}));
    for window in [0, 1024] {
        let stream = TokioIo::new(gateway.connect_tls(&connector).await);
        let mut builder = http2::Builder::new(TokioExecutor::new());
        let handshake = builder.initial_stream_window_size(window).handshake(stream);
        let (mut sender, connection) = handshake.await.unwrap();
        let (connection, start) = (tokio::spawn(connection), Instant::now());
        let request = Request::get("https://localhost/openapi.json").body(String::new()).unwrap();
        let unread = sender.send_request(request).await.unwrap();
        assert_eq!(unread.status(), 200);
        while !sender.is_closed() && start.elapsed() < GIVE_UP {
            sleep(Duration::from_secs(1)).await;
        }
        assert_elapsed(start, 30..=61);
        connection.abort();
    }
}
