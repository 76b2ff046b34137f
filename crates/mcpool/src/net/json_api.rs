//! A client for a JSON API that is not MCP, such as a model provider or a webhook.

use http::{HeaderValue, Method, StatusCode, header};

use super::Cause;
use super::endpoint::HttpEndpoint;
use crate::config::{self, RemoteEndpoint, ServerConfig};

/// The limit on a response's body, which is far more than a model says in one reply.
const MAX_RESPONSE_BYTES: usize = 16 * 1024 * 1024;

/// One URL that takes JSON by POST. Its headers and redirects are handled as an MCP server's are.
pub(crate) struct JsonApi(HttpEndpoint);

impl JsonApi {
    /// The API at `path` below the URL of `base`. The variables in `base` must already be expanded.
    pub async fn new(base: &ServerConfig, path: &str) -> Result<Self, Cause> {
        let config::ServerEndpoint::Remote(remote) = &base.endpoint else {
            return Err(Cause::Misconfigured("it has no URL".to_owned()));
        };
        let (url, query) = remote.url.split_at(remote.url.find('?').unwrap_or(remote.url.len()));
        let url = format!("{}/{path}{query}", url.trim_end_matches(path).trim_end_matches('/'));
        let url = if path.is_empty() { remote.url.clone() } else { url };
        HttpEndpoint::new(
            &Default::default(),
            base,
            &RemoteEndpoint { url, ..remote.clone() },
            None,
        )
        .await
        .map(Self)
    }

    /// Posts JSON, and returns the response's status and body.
    pub async fn post(&self, body: Vec<u8>) -> Result<(StatusCode, Vec<u8>), Cause> {
        let body = body.into();
        let sent = self.0.send(Method::POST, &body, None, |headers| {
            headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        });
        let mut response = sent.await.map_err(|fault| fault.cause)?;
        let (status, mut reply) = (response.status, Vec::new());
        while let Some(chunk) = response.chunk().await? {
            if reply.len() + chunk.len() > MAX_RESPONSE_BYTES {
                return Err(Cause::Malformed(mcpool_wire::WireError::TooLarge(MAX_RESPONSE_BYTES)));
            }
            reply.extend_from_slice(&chunk);
        }
        response.finish();
        Ok((status, reply))
    }
}
