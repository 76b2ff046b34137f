//! Rules that ask an outside service.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use tokio::net::TcpListener;

use super::*;

type Seen = Arc<Mutex<Vec<(String, Message)>>>;

/// Starts a webhook that answers with the call's argument `answer`, or never if that is `hang`.
async fn service() -> (String, Seen) {
    let (listener, seen) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Seen::default());
    let (url, log) = (format!("http://{}/decide", listener.local_addr().unwrap()), seen.clone());
    let answer = move |request: hyper::Request<Incoming>| {
        let log = log.clone();
        async move {
            let head = format!("{} {:?}", request.uri(), request.headers().get("x-token"));
            let body =
                Message::new(String::from_utf8_lossy(&request.collect().await.unwrap().to_bytes()));
            let answer = body["arguments"]["answer"].as_str().unwrap_or_default().to_owned();
            log.lock().unwrap().push((head, body));
            if answer == "hang" {
                std::future::pending::<()>().await;
            }
            let response =
                hyper::Response::builder().status(if answer.contains("fail") { 500 } else { 200 });
            Ok::<_, Infallible>(response.body(Full::new(Bytes::from(answer))).unwrap())
        }
    };
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let (socket, service) =
                (hyper_util::rt::TokioIo::new(socket), hyper::service::service_fn(answer.clone()));
            tokio::spawn(
                hyper::server::conn::http1::Builder::new().serve_connection(socket, service),
            );
        }
    });
    (url, seen)
}

#[tokio::test]
async fn a_webhook_decides_and_anything_but_a_decision_denies() {
    let (server, (url, seen)) = (Server::stdio(Script::legacy()), service().await);
    let home = home(with_policies(&server, json!([
        {"tools": "s__echo", "webhook": {"url": url, "headers": {"x-token": "own-${TOKEN}"}, "timeout": 50}},
        {"tools": "s__peek", "webhook": {"url": url, "timeout": 0.2}},
    ])))
    .with_env("TOKEN", "sesame");
    let gateway = home.serve().await;
    let client = gateway.client(no_questions(Era::Modern)).await;
    let call = |text: &str, answer: &str| {
        client.start_call("s__echo", json!({"text": text, "answer": answer}))
    };

    assert_eq!(call("allowed", r#"{"action":"allow"}"#).reply().await.text(), "allowed");
    let (head, body) = seen.lock().unwrap().remove(0);
    assert_eq!(head, r#"/decide Some("own-sesame")"#);
    assert_eq!([&body["tool"], &body["principal"], &body["phase"]], ["s__echo", "local", "call"]);
    assert_mentions(
        call("no", r#"{"action":"deny","reason":"Closed."}"#).reply().await.raw(),
        "Closed.",
    );
    for answer in ["", "allow", "{}", r#"{"action":"permit"}"#, r#"{"action":"allow","fail":1}"#] {
        assert_denied(&call("no", answer).reply().await);
    }
    assert_denied(&client.call("s__peek", json!({"text": "no", "answer": "hang"})).await);

    seen.lock().unwrap().clear();
    let pending = call("asked", r#"{"action":"ask","reason":"Unusual."}"#);
    let approval = wait_for_approvals(&gateway, 1).await.remove(0);
    assert_eq!(approval["reason"], "Unusual.");
    decide(&gateway, &approval, "approve").await;
    assert_eq!(pending.reply().await.text(), "asked");
    assert_eq!((seen.lock().unwrap().len(), server.ledger().runs("no")), (1, 0));
    // The server's path may name a build target, such as `aarch64-unknown-linux-gnu`.
    let shown = home.run(&["config", "show"]).await.stdout.replace("-unknown-linux", "");
    assert!(!shown.contains("own-") && !shown.contains("sesame"), "{shown}");
}
