//! The admin API, and who may call what.

mod agents;
mod authorization;
mod durability;
mod issuer;
mod jwt;
mod keys;
mod listener;
mod sessions;

use mcpool_testkit::http;

use crate::support::*;

const NO_BODY: Value = Value::Null;

/// A request that must succeed.
async fn ok(gateway: &Gateway, method: &str, path: &str, body: Value) -> Value {
    let (status, answer) = gateway.admin(method, path, body).await;
    assert!((200..300).contains(&status), "{method} {path}: {status} {answer}");
    answer
}

async fn put_agent(gateway: &Gateway, id: &str, spec: Value) -> Value {
    ok(gateway, "PUT", &format!("/v1/agents/{id}"), spec).await
}

/// A key or a session.
struct Pass {
    id: String,
    token: String,
    /// Its endpoint.
    path: String,
}

impl Pass {
    async fn session(gateway: &Gateway, request: Value) -> Self {
        let made = ok(gateway, "POST", "/v1/sessions", request).await;
        let origin = format!("http://{}", gateway.address());
        Self::new(&made, text(&made["mcp_url"]).strip_prefix(&origin).unwrap())
    }

    async fn key(gateway: &Gateway, request: Value) -> Self {
        Self::new(&ok(gateway, "POST", "/v1/keys", request).await, "/mcp")
    }

    fn new(made: &Value, path: &str) -> Self {
        Self { id: text(&made["id"]).into(), token: text(&made["token"]).into(), path: path.into() }
    }

    async fn client(&self, gateway: &Gateway, era: Era) -> Client {
        gateway.client(ClientOptions::http(era).at(&self.path, &self.token)).await
    }

    async fn knock(&self, gateway: &Gateway) -> u16 {
        knock(gateway, &self.path, &self.token).await
    }
}

#[track_caller]
fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("not a string: {value}"))
}

fn greeting() -> Value {
    let client = json!({"name": "test", "version": "1"});
    let params = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client});
    json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params})
}

fn greet(gateway: &Gateway, path: &str) -> http::Request {
    gateway.http().post(path, greeting().to_string())
}

/// The status of an `initialize`.
async fn knock(gateway: &Gateway, path: &str, token: &str) -> u16 {
    greet(gateway, path).bearer(token).send().await.status
}

/// Opens a legacy session, and gives its id and its standing stream.
async fn standing_stream(gateway: &Gateway, pass: &Pass) -> (String, http::Response) {
    let greeted = greet(gateway, &pass.path).bearer(&pass.token).send().await;
    let id = greeted.header("mcp-session-id").expect("a session").to_owned();
    let request = gateway.http().request("GET", &pass.path).bearer(&pass.token);
    let stream = request.header("mcp-session-id", &id).send().await;
    assert!(stream.is_stream());
    (id, stream)
}

async fn ends(mut stream: http::Response) {
    let events = std::cell::RefCell::new(Vec::new());
    let drain = async {
        while let Some(event) = stream.event().await {
            events.borrow_mut().push(event);
        }
    };
    within_observing("the stream to end", drain, || events.take()).await;
}
