//! The admin API, and who may call what.

mod agents;
mod authorization;
mod config_file;
mod durability;
mod insight;
mod issuer;
mod jwt;
mod keys;
mod listener;
mod lost_store;
mod sessions;

use mcpool_testkit::http;

use crate::support::*;

const NO_BODY: Value = Value::Null;

/// Sends an admin request that must succeed, and returns the body.
async fn ok(gateway: &Gateway, method: &str, path: &str, body: Value) -> Value {
    let (status, answer) = gateway.admin(method, path, body).await;
    assert!((200..300).contains(&status), "{method} {path}: {status} {answer}");
    answer
}

async fn put_agent(gateway: &Gateway, id: &str, spec: Value) -> Value {
    ok(gateway, "PUT", &format!("/v1/agents/{id}"), spec).await
}

/// An API key or a session, with its token.
struct Credential {
    id: String,
    token: String,
    /// The path of the MCP endpoint to use the token at.
    path: String,
}

impl Credential {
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

    async fn initialize_status(&self, gateway: &Gateway) -> u16 {
        initialize_status(gateway, &self.path, &self.token).await
    }
}

#[track_caller]
fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("not a string: {value}"))
}

fn initialize_message() -> Value {
    let client = json!({"name": "test", "version": "1"});
    let params = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client});
    json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params})
}

fn initialize_request(gateway: &Gateway, path: &str) -> http::Request {
    gateway.http().post(path, initialize_message().to_string())
}

/// The HTTP status of an `initialize` request with this token.
async fn initialize_status(gateway: &Gateway, path: &str, token: &str) -> u16 {
    initialize_request(gateway, path).bearer(token).send().await.status
}

/// Opens a legacy session, and returns its id and its listening stream.
async fn open_listening_stream(
    gateway: &Gateway,
    credential: &Credential,
) -> (String, http::Response) {
    let initialized =
        initialize_request(gateway, &credential.path).bearer(&credential.token).send().await;
    let id = initialized.header("mcp-session-id").expect("a session").to_owned();
    let request = gateway.http().request("GET", &credential.path).bearer(&credential.token);
    let stream = request.header("mcp-session-id", &id).send().await;
    assert!(stream.is_stream());
    (id, stream)
}

async fn wait_for_end(mut stream: http::Response) {
    let events = std::cell::RefCell::new(Vec::new());
    let drain = async {
        while let Some(event) = stream.event().await {
            events.borrow_mut().push(event);
        }
    };
    within_observing("the stream to end", drain, || events.take()).await;
}
