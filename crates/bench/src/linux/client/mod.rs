//! One MCP client on one connection. It checks every reply, after its clock has stopped.

mod check;
mod sender;
mod stream;
#[cfg(test)]
mod tests;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, Request, Uri};
use http_body_util::{BodyExt, Full};

use serde_json::Value;

use self::sender::Sender;
use super::echo::{Era, Tool};
use super::front::Front;

/// The members of the parameters of `initialize`, with an editor's capabilities.
pub const INITIALIZE: &str = r#""protocolVersion":"2025-11-25","capabilities":{"elicitation":{},"roots":{"listChanged":true}},"clientInfo":{"name":"bench","version":"1"}"#;
/// The `_meta` member of a modern request's parameters.
pub const MODERN_META: &str = r#""_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientInfo":{"name":"bench","version":"1"},"io.modelcontextprotocol/clientCapabilities":{"elicitation":{},"roots":{}}}"#;

pub struct Client {
    sender: Sender,
    path: Uri,
    headers: HeaderMap,
    era: Era,
    /// Goes into each call's text, so that a reply for another client fails the check. All clients
    /// use the same request ids.
    number: usize,
    id: u64,
}

/// An HTTP response, with the JSON message in it and the time that it took.
struct Response {
    headers: HeaderMap,
    message: Bytes,
    took: Duration,
}

impl Client {
    pub async fn connect(port: u16, path: &str, era: Era, number: usize) -> Result<Self> {
        Self::connect_with(port, path, era, number, None).await
    }

    /// Connects with a bearer token, if one is given. A legacy client also sends `initialize`.
    pub async fn connect_with(
        port: u16,
        path: &str,
        era: Era,
        number: usize,
        token: Option<&str>,
    ) -> Result<Self> {
        Self::begin(Sender::http1(port).await?, port, path, era, number, token).await
    }

    /// Connects in the way that `front` asks for.
    pub async fn connect_through(
        front: &Front,
        port: u16,
        path: &str,
        era: Era,
        number: usize,
    ) -> Result<Self> {
        let Front::TlsHttp2 { connector, .. } = front else {
            return Self::connect_with(port, path, era, number, front.token()).await;
        };
        let url = format!("https://127.0.0.1:{port}{path}");
        Self::begin(Sender::http2(port, connector).await?, port, &url, era, number, None).await
    }

    async fn begin(
        sender: Sender,
        port: u16,
        path: &str,
        era: Era,
        number: usize,
        token: Option<&str>,
    ) -> Result<Self> {
        let mut headers = HeaderMap::new();
        if let Sender::Http1(_) = sender {
            headers.insert("host", format!("127.0.0.1:{port}").try_into()?);
        }
        for (name, value) in [
            ("accept", "application/json, text/event-stream"),
            ("content-type", "application/json"),
            ("mcp-protocol-version", era.version()),
        ] {
            headers.insert(name, HeaderValue::from_static(value));
        }
        if let Some(token) = token {
            headers.insert("authorization", format!("Bearer {token}").try_into()?);
        }
        let mut client = Self { sender, path: path.parse()?, headers, era, number, id: 0 };
        if era == Era::Legacy {
            let opened = client.request("initialize", None, INITIALIZE).await?;
            if let Some(session) = opened.headers.get("mcp-session-id") {
                client.headers.insert("mcp-session-id", session.clone());
            }
            let initialized = r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#;
            client.post(client.headers.clone(), initialized.to_owned()).await?;
        }
        Ok(client)
    }

    /// Calls `tool`, which the proxy exposes as `name`.
    pub async fn call(&mut self, name: &str, tool: Tool) -> Result<Duration> {
        let text = format!("call {} of client {}", self.id + 1, self.number);
        let params = format!(r#""name":"{name}","arguments":{{"text":"{text}"}}"#);
        let response = self.request("tools/call", Some(name), &params).await?;
        check::text(&response.message, self.id, &text, tool.padding())?;
        Ok(response.took)
    }

    /// Calls [`Tool::Blob`] for a result of this many MiB.
    pub async fn fetch(&mut self, name: &str, mebibytes: usize) -> Result<()> {
        let params = format!(r#""name":"{name}","arguments":{{"repeat":{mebibytes}}}"#);
        let response = self.request("tools/call", Some(name), &params).await?;
        check::text(&response.message, self.id, "", &Tool::Blob.padding().repeat(mebibytes))
    }

    /// Lists the tools, of which there must be at least `tools`.
    pub async fn list(&mut self, tools: usize) -> Result<Duration> {
        let response = self.request("tools/list", None, "").await?;
        check::list(&response.message, self.id, tools)?;
        Ok(response.took)
    }

    pub async fn search(&mut self, query: &str) -> Result<Duration> {
        let params = format!(r#""name":"search_tools","arguments":{{"query":"{query}"}}"#);
        let response = self.request("tools/call", Some("search_tools"), &params).await?;
        check::found(&response.message, self.id)?;
        Ok(response.took)
    }

    /// A request to the admin API.
    pub async fn admin_request(&mut self, method: &str, path: &str, body: &Value) -> Result<Value> {
        let request = Request::builder().method(method).uri(path).body(body.to_string().into())?;
        Ok(serde_json::from_slice(&self.send(request, self.headers.clone()).await?.message)?)
    }

    async fn request(
        &mut self,
        method: &'static str,
        name: Option<&str>,
        params: &str,
    ) -> Result<Response> {
        let (headers, body) = self.build_request(method, name, params)?;
        self.post(headers, body).await
    }

    /// The headers and body of the next request. `params` are the members of an object.
    fn build_request(
        &mut self,
        method: &'static str,
        name: Option<&str>,
        params: &str,
    ) -> Result<(HeaderMap, String)> {
        self.id += 1;
        let mut headers = self.headers.clone();
        let mut meta = "";
        if self.era == Era::Modern {
            meta = MODERN_META;
            headers.insert("mcp-method", HeaderValue::from_static(method));
            if let Some(name) = name {
                headers.insert("mcp-name", name.try_into()?);
            }
        }
        let comma = if params.is_empty() || meta.is_empty() { "" } else { "," };
        let body = format!(
            r#"{{"jsonrpc":"2.0","id":{},"method":"{method}","params":{{{params}{comma}{meta}}}}}"#,
            self.id
        );
        Ok((headers, body))
    }

    async fn post(&mut self, headers: HeaderMap, body: String) -> Result<Response> {
        let request = Request::builder().method(Method::POST).uri(&self.path).body(body.into())?;
        self.send(request, headers).await
    }

    async fn send(
        &mut self,
        mut request: Request<Full<Bytes>>,
        headers: HeaderMap,
    ) -> Result<Response> {
        *request.headers_mut() = headers;
        self.sender.ready().await?;
        let start = Instant::now();
        let (head, body) = self.sender.send_request(request).await?.into_parts();
        let body = body.collect().await?;
        let took = start.elapsed();

        let mut message = body.to_bytes();
        ensure!(head.status.is_success(), "HTTP {}: {}", head.status, check::excerpt(&message));
        let content_type = head.headers.get("content-type").map(HeaderValue::as_bytes);
        if content_type.is_some_and(|value| value.starts_with(b"text/event-stream")) {
            let data = check::last_data(&message).context("the event stream holds no message")?;
            message = message.slice_ref(data);
        }
        Ok(Response { headers: head.headers, message, took })
    }
}
