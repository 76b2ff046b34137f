//! Clients that stall, never read or come in floods are refused or dropped, and others are served.

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};

use crate::support::*;

const MEBIBYTE: usize = 1 << 20;
/// More than the kernel buffers for a client that does not read.
const LARGE: usize = 12 * MEBIBYTE;
const HALF_A_HEAD: &str = "POST /mcp HTTP/1.1\r\nhost: localhost\r\ncontent-";

async fn serve_limited(limits: Value) -> (Server, Gateway) {
    let server = Server::stdio(Script::modern());
    let gateway =
        serve_started(merged(with_server(&server, json!({})), json!({"limits": limits}))).await;
    (server, gateway)
}

fn head(length: usize) -> String {
    format!(
        "POST /mcp HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\n\
         mcp-protocol-version: {MODERN_VERSION}\r\nmcp-method: tools/call\r\nmcp-name: s__echo\r\n\
         content-length: {length}\r\n\r\n"
    )
}

fn call(gateway: &Gateway, arguments: Value) -> String {
    let mut params = json!({"name": "s__echo", "arguments": arguments});
    params["_meta"]["progressToken"] = json!(1);
    let body = gateway.modern().compose("tools/call", params).to_string();
    head(body.len()) + &body
}

/// Opens a connection with a small receive buffer, and sends `text` on it.
async fn send(gateway: &Gateway, text: &str) -> TcpStream {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_recv_buffer_size(16 * 1024).unwrap();
    let mut stream = socket.connect(gateway.address()).await.unwrap();
    let _ = stream.write_all(text.as_bytes()).await;
    stream
}

/// Reads until the gateway closes the connection.
async fn read_until_closed(mut stream: TcpStream) -> String {
    let mut bytes = Vec::new();
    let _ = within("the connection to be closed", stream.read_to_end(&mut bytes)).await;
    String::from_utf8_lossy(&bytes).into_owned()
}

async fn status_line(stream: &mut TcpStream) -> String {
    let mut line = [0; 12];
    within("a response", stream.read_exact(&mut line)).await.unwrap();
    String::from_utf8_lossy(&line).into_owned()
}

#[tokio::test]
async fn endless_headers_are_refused() {
    let (_server, gateway) = serve_limited(json!({})).await;
    let mut stream = send(&gateway, &(HALF_A_HEAD.to_owned() + &"x".repeat(140_000))).await;
    assert_eq!(status_line(&mut stream).await, "HTTP/1.1 431");
    gateway.modern().echo("s__echo", "still here").await;
}

#[tokio::test]
async fn headers_past_64_kib_are_refused_however_they_arrive() {
    let gateway = serve(json!({})).await;
    for (size, status) in [(65_000, 200), (65_600, 431), (100_000, 431), (LARGE, 431)] {
        let padding = "y".repeat(size);
        let head = format!("GET /healthz HTTP/1.1\r\nhost: localhost\r\nx: {padding}\r\n\r\n");
        let mut stream = send(&gateway, "").await;
        stream.write_all(head.as_bytes()).await.unwrap();
        assert_eq!(status_line(&mut stream).await, format!("HTTP/1.1 {status}"), "{size}");
    }
}

#[tokio::test]
async fn the_unread_replies_of_an_ended_session_leave_the_budget() {
    let (server, gateway) = serve_limited(json!({"buffered_bytes": "3MiB"})).await;
    let (leaving, other) = (gateway.legacy().await, gateway.modern());
    let fetch = async || other.call("s__echo", plan("other", [Step::Fill(2 * MEBIBYTE)])).await;
    // The gateway may write a reply before it notices that its stream is lost, so this is repeated.
    let mut attempts = 0;
    retry("a lost stream's reply to use up the budget", async || {
        attempts += 1;
        let text = format!("lost-{attempts}");
        let arguments = plan(&text, [Step::Progress, Step::gate(&text), Step::Fill(2 * MEBIBYTE)]);
        let params =
            json!({"name": "s__echo", "arguments": arguments, "_meta": {"progressToken": 1}});
        drop(leaving.post(leaving.compose("tools/call", params).to_string()).send().await);
        other.echo("s__echo", "meanwhile").await;
        server.open(&text);
        server.wait_for_event(Event::Finished(text)).await;
        fetch().await.is_failure().then_some(()).ok_or("the budget is free")
    })
    .await;
    assert_eq!(leaving.http("DELETE").send().await.status, 200);
    eventually("the budget to be free", async || fetch().await.is_failure(), |it| !it).await;
}

#[tokio::test]
async fn idle_connections_leave_descriptors_for_new_clients_and_for_servers() {
    const LIMIT: usize = 160;
    let (server, scripts) = (Server::stdio(Script::legacy()), home(json!({})));
    let limited = format!("ulimit -n {LIMIT}; exec '{BINARY}' \"$@\"");
    let entry = |number| {
        let settings = merged(fast_retries(json!({})), json!({"env": {"N": format!("{number}")}}));
        (format!("s{number}"), server.entry_with(settings))
    };
    // No timeout closes the idle connections, so only the limit on descriptors can.
    let servers = Value::from_iter((0..12).map(entry));
    let settings = json!({"mcp_servers": servers, "limits": {"stall": NEVER}});
    let gateway = Home::new(install_script(&scripts, "mcpool", &limited), config(settings));
    let gateway = gateway.serve().await;
    let first = wait_until_callable(&gateway.modern(), "s0__echo").await;
    gateway.modern().tools().await;

    let mut idle = Vec::new();
    for _ in 0..LIMIT {
        idle.push(send(&gateway, "").await);
    }
    assert_eq!(gateway.http().request("GET", "/healthz").send().await.status, 200);
    let open = || process::open_files(gateway.pid());
    until("descriptors to be left free", open, |open| open + 20 <= LIMIT).await;
    process::signal(first, Signal::KILL);
    process::wait_for_exit(&[first]).await;
    assert_ne!(wait_until_callable(&gateway.modern(), "s0__echo").await, first);
}

#[tokio::test]
async fn a_client_that_never_reads_is_dropped() {
    let (_server, gateway) = serve_limited(json!({"stall": 0.5, "buffered_bytes": "16MiB"})).await;
    let client = gateway.modern();
    for steps in [vec![Step::Fill(LARGE)], vec![Step::Progress, Step::Fill(LARGE)]] {
        let unread = send(&gateway, &call(&gateway, plan("unread", steps))).await;
        unread.readable().await.unwrap();
        client.echo("s__echo", "served meanwhile").await;
        // Once the gateway has closed its end, a write is answered with a reset.
        until("the client to be dropped", || unread.try_write(b"\n"), Result::is_err)
            .await
            .unwrap_err();
        assert!(read_until_closed(unread).await.len() < LARGE);
    }
    // Each dropped reply was returned to the budget, or this one would not fit.
    let mut read = send(&gateway, &call(&gateway, plan("read", [Step::Fill(LARGE)]))).await;
    within("a large reply", read.read_exact(&mut vec![0; LARGE])).await.unwrap();
}

#[tokio::test]
async fn unread_replies_are_capped_by_buffered_bytes() {
    let (server, gateway) = serve_limited(json!({"stall": NEVER, "buffered_bytes": "13MiB"})).await;
    let client = gateway.modern();
    let mut slow_reader = send(&gateway, &call(&gateway, plan("hog", [Step::Fill(LARGE)]))).await;
    within("the reply to begin", slow_reader.read_exact(&mut [0; 4096])).await.unwrap();

    let fetch = async || client.call("s__echo", plan("large", [Step::Fill(2 * MEBIBYTE)])).await;
    let refused = fetch().await;
    assert_eq!(refused.failure(), Some("too_large"));
    assert_mentions(refused.raw(), "buffered_bytes");
    assert_eq!(server.ledger().runs("large"), 1);
    client.echo("s__echo", "small ones pass").await;
    drop(slow_reader);
    eventually("the budget to be free", fetch, |reply| !reply.is_failure()).await;
}

#[tokio::test]
async fn large_requests_are_capped_by_buffered_bytes_until_they_are_answered() {
    let (server, gateway) = serve_limited(json!({"stall": NEVER, "buffered_bytes": "1MiB"})).await;
    let client = gateway.modern();
    let large = |text, steps| merged(plan(text, steps), json!({"load": "x".repeat(700_000)}));
    let post = async |text| {
        let arguments = large(text, vec![]).to_string();
        client.post(raw_call(&client, "1", "s__echo", &arguments)).send().await
    };
    let wait_for_status = async |status| {
        let what = format!("a large request to get {status}");
        eventually(&what, async || post("probe").await.status, |&found| found == status).await;
    };

    let held = client.start_call("s__echo", large("held", vec![Step::gate("go")]));
    server.wait_for_run("held").await;
    let refused = post("refused").await;
    assert_eq!((refused.status, refused.header("retry-after")), (503, Some("1")));
    assert_mentions(&refused.text().await, "buffered_bytes");
    assert_eq!(server.ledger().runs("refused"), 0);
    client.echo("s__echo", "small ones pass").await;
    assert!(!client.call("s__echo", plan("reply", [Step::Fill(700_000)])).await.is_failure());
    server.open("go");
    assert_eq!(held.reply().await.text(), "held");
    wait_for_status(200).await;

    // A probe that races with the upload may take the budget first, so the upload is repeated.
    let stalled = retry("a stalled upload to hold the budget", async || {
        let stalled = send(&gateway, &(head(MEBIBYTE) + &" ".repeat(700_000))).await;
        let_time_pass(0.1).await;
        match post("probe").await.status {
            503 => Ok(stalled),
            other => Err(other),
        }
    })
    .await;
    drop(stalled);
    wait_for_status(200).await;
}

#[tokio::test]
async fn a_flood_of_stalled_connections_displaces_only_its_own_kind() {
    const CAP: usize = 16;
    let (server, gateway) = serve_limited(json!({"stall": NEVER, "connections": CAP})).await;
    let client = gateway.modern();
    let working = client.start_call("s__echo", plan("working", [Step::gate("go")]));
    server.wait_for_run("working").await;
    let listening = client.listen(&[]).await.unwrap();
    let before = process::descriptors(gateway.pid());

    let mut flood = Vec::new();
    for text in ["", HALF_A_HEAD, &head(100)].into_iter().cycle().take(10 * CAP) {
        flood.push(send(&gateway, text).await);
    }
    gateway.modern().echo("s__echo", "a newcomer").await;
    until(
        "the surplus to go",
        || process::descriptors(gateway.pid()),
        |&open| open <= before + CAP,
    )
    .await;
    assert_eq!(read_until_closed(flood.remove(0)).await, "");
    assert!(!listening.is_answered());
    server.open("go");
    assert_eq!(working.reply().await.text(), "working");
}

#[tokio::test]
async fn a_connection_past_the_cap_is_told_why_when_all_are_busy() {
    let (server, gateway) = serve_limited(json!({"connections": 3})).await;
    let mut held = Vec::new();
    for text in ["one", "two", "three"] {
        held.push(send(&gateway, &call(&gateway, plan(text, [Step::gate("go")]))).await);
        server.wait_for_run(text).await;
    }
    let refused = gateway.http().request("GET", "/healthz").send().await;
    assert_eq!((refused.status, refused.header("retry-after")), (503, Some("1")));
    assert_mentions(&refused.text().await, "limits.connections");

    server.open("go");
    for stream in &mut held {
        assert_eq!(status_line(stream).await, "HTTP/1.1 200");
    }
    wait_until_callable(&gateway.modern(), "s__echo").await;
}
