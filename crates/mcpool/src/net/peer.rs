//! Requests to another node of a cluster. They bypass any proxy, and their responses are streamed.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Request, StatusCode};
use hyper_util::client::proxy::matcher::Matcher;
use tokio::sync::OnceCell;
use url::Url;

use super::network::Network;
use super::origin_client::{OriginClient, Payload, Response};
use super::tls::{TlsCache, TlsSettings};
use super::{Cause, Delivery};

/// How long a peer may acknowledge nothing before the requests to it fail.
const SILENCE_LIMIT: Duration = Duration::from_secs(10);

/// Why a request got no whole response.
#[derive(Debug, thiserror::Error)]
pub enum PeerError {
    /// The peer cannot have seen the request.
    #[error("{0}")]
    NotSent(String),
    /// The peer may have acted on the request.
    #[error("{0}")]
    Unknown(String),
}

/// An HTTP client for one peer. It connects on first use.
pub struct PeerClient {
    address: String,
    connect_timeout: Duration,
    client: OnceCell<Arc<OriginClient>>,
}

impl PeerClient {
    /// `address` is a URL without a path.
    pub fn new(address: &str, connect_timeout: Duration) -> Self {
        Self { address: address.to_owned(), connect_timeout, client: OnceCell::new() }
    }

    /// Sends a request whose URI is a path.
    pub async fn send(&self, request: Request<Bytes>) -> Result<PeerResponse, PeerError> {
        let client = self.client.get_or_try_init(|| self.open()).await;
        let client = client.map_err(|cause| PeerError::NotSent(cause.to_string()))?;
        let sent = client.send(request.map(|body| Payload::new(body.into()))).await;
        sent.map(PeerResponse).map_err(|fault| match fault.delivery {
            Delivery::NotSent => PeerError::NotSent(fault.cause.to_string()),
            Delivery::Rejected | Delivery::Unknown => PeerError::Unknown(fault.cause.to_string()),
        })
    }

    async fn open(&self) -> Result<Arc<OriginClient>, Cause> {
        let url = Url::parse(&self.address).map_err(|_| super::network::bad_url())?;
        let network = Network {
            tls: TlsCache::default(),
            proxies: Matcher::builder().build(),
            silence_limit: Some(SILENCE_LIMIT),
        };
        network.client(&url, &TlsSettings::default(), None, self.connect_timeout).await
    }
}

/// A response whose body is read as it arrives. Dropping the response closes its stream.
pub struct PeerResponse(Response);

impl PeerResponse {
    /// The response's status.
    pub fn status(&self) -> StatusCode {
        self.0.status
    }

    /// The response's headers.
    pub fn headers(&self) -> &HeaderMap {
        &self.0.headers
    }

    /// The next part of the body, or `None` at its end.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>, PeerError> {
        self.0.chunk().await.map_err(|cause| PeerError::Unknown(cause.to_string()))
    }

    /// Keeps the connection for another request.
    pub fn finish(self) {
        self.0.finish();
    }
}
