//! A mock JSON API, which stands in for a Chat Completions endpoint, a webhook, OSV, the MCP
//! registry or a trace collector.

use std::sync::Arc;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use crate::Received;

/// A JSON API on loopback, which runs on the current Tokio runtime until it is dropped.
pub struct MockApi {
    url: String,
    received: Arc<Mutex<Vec<Received>>>,
    _server: JoinSet<()>,
}

impl MockApi {
    /// Starts an API whose `answer` maps each request's body to a status and a body.
    pub async fn new(answer: impl Fn(&Value) -> (u16, Value) + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a free port");
        let url = format!("http://{}/v1", listener.local_addr().expect("an address"));
        let received = Arc::<Mutex<Vec<Received>>>::default();
        let shared = Arc::new((answer, received.clone()));
        let service = service_fn(move |request: Request<Incoming>| {
            let shared = shared.clone();
            async move {
                let (head, body) = request.into_parts();
                let raw = String::from_utf8_lossy(&body.collect().await?.to_bytes()).into_owned();
                let sent = if raw.is_empty() { "null" } else { &raw };
                let (status, reply) = shared.0(&serde_json::from_str(sent).expect("JSON"));
                let headers = head.headers.iter().map(|(name, value)| {
                    (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into_owned())
                });
                let line = format!("{} {}", head.method, head.uri);
                shared.1.lock().push(Received { raw, line, headers: headers.collect() });
                let response =
                    Response::builder().status(status).header("content-type", "application/json");
                Ok::<_, hyper::Error>(
                    response.body(Full::<Bytes>::from(reply.to_string())).expect("a response"),
                )
            }
        });
        let mut server = JoinSet::new();
        server.spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                tokio::spawn(
                    http1::Builder::new().serve_connection(TokioIo::new(socket), service.clone()),
                );
            }
        });
        Self { url, received, _server: server }
    }

    /// Starts a Chat Completions API that always answers with `text`.
    pub async fn saying(text: &'static str) -> Self {
        Self::new(move |request| Self::reply(request, json!({"content": text}))).await
    }

    /// A successful Chat Completions response with this message, which reports 7 tokens used.
    pub fn reply(request: &Value, message: Value) -> (u16, Value) {
        let message = crate::merged(json!({"role": "assistant"}), message);
        let choices = json!([{"message": message, "finish_reason": "stop"}]);
        (200, json!({"model": request["model"], "choices": choices, "usage": {"total_tokens": 7}}))
    }

    /// The base URL, without `/chat/completions`.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The requests so far.
    pub fn received(&self) -> Vec<Received> {
        self.received.lock().clone()
    }

    /// The JSON bodies of the requests so far.
    pub fn bodies(&self) -> Vec<Value> {
        self.received().iter().map(|it| serde_json::from_str(&it.raw).expect("JSON")).collect()
    }
}
