//! A JSON API that is not MCP, over the same connections and with the same care for headers.

use http::{HeaderValue, Method, StatusCode, header};

use super::endpoint::HttpEndpoint;
use crate::config::{self, RemoteEndpoint, ServerConfig};
use crate::net::Cause;

/// Far more than a model says in one reply.
const REPLY_BYTES: usize = 16 * 1024 * 1024;

pub(crate) struct JsonApi(HttpEndpoint);

impl JsonApi {
    /// The API at `path` below the URL of `base`, whose variables are expanded.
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

    pub async fn post(&self, body: Vec<u8>) -> Result<(StatusCode, Vec<u8>), Cause> {
        let sent = self.0.send(Method::POST, body.into(), |headers| {
            headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        });
        let mut response = sent.await.map_err(|fault| fault.cause)?;
        let (status, mut reply) = (response.status, Vec::new());
        while let Some(chunk) = response.chunk().await? {
            if reply.len() + chunk.len() > REPLY_BYTES {
                return Err(Cause::Malformed(mcpool_wire::WireError::TooLarge(REPLY_BYTES)));
            }
            reply.extend_from_slice(&chunk);
        }
        response.finish();
        Ok((status, reply))
    }
}
