//! Requests to one fixed address, past any proxy, with responses that are read as they come.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Request, StatusCode};
use hyper_util::client::proxy::matcher::Matcher;
use tokio::sync::OnceCell;
use url::Url;

use super::client::{Client, Payload, Response};
use super::network::Network;
use super::tls::{TlsCache, TlsSettings};
use crate::net::{Cause, Delivery};

/// Why a request got no whole response.
#[derive(Debug, thiserror::Error)]
pub enum PeerError {
    /// The other end cannot have seen it.
    #[error("{0}")]
    NotSent(String),
    /// It may have been acted on.
    #[error("{0}")]
    Unknown(String),
}

/// The connections to one address.
pub struct PeerClient {
    address: String,
    connect_limit: Duration,
    client: OnceCell<Arc<Client>>,
}

impl PeerClient {
    /// `address` is a URL without a path.
    pub fn new(address: &str, connect_limit: Duration) -> Self {
        Self { address: address.to_owned(), connect_limit, client: OnceCell::new() }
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

    async fn open(&self) -> Result<Arc<Client>, Cause> {
        let url = Url::parse(&self.address).map_err(|_| super::network::bad_url())?;
        let network = Network { tls: TlsCache::default(), proxies: Matcher::builder().build() };
        network.client(&url, &TlsSettings::default(), None, self.connect_limit).await
    }
}

/// Dropping it closes its stream.
pub struct PeerResponse(Response);

impl PeerResponse {
    /// Its status.
    pub fn status(&self) -> StatusCode {
        self.0.status
    }

    /// Its headers.
    pub fn headers(&self) -> &HeaderMap {
        &self.0.headers
    }

    /// The next part of its body.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>, PeerError> {
        self.0.chunk().await.map_err(|cause| PeerError::Unknown(cause.to_string()))
    }

    /// Keeps the connection for another request.
    pub fn finish(self) {
        self.0.finish();
    }
}
