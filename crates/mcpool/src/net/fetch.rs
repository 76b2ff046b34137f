//! Small HTTP exchanges beside the MCP traffic, bounded in time and size.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderValue, Method, Request, Response, header};
use parking_lot::Mutex;
use url::{Origin, Position, Url};

use super::client::{Client, Payload};
use super::network::Network;
use super::tls::TlsSettings;
use super::zone::AddressClass;
use crate::net::Cause;

pub(super) const USER_AGENT: HeaderValue =
    HeaderValue::from_static(concat!("mcpool/", env!("CARGO_PKG_VERSION")));
/// The most origins whose connections are kept.
const MAX_ORIGINS: usize = 16;

/// Why an exchange gave no response. It quotes no path, query or header.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum HttpError {
    /// The URL or a header cannot be sent.
    #[error("the URL or a header is not valid; a URL looks like https://host/path")]
    Invalid,
    /// A setting forbids the connection, or cannot be used.
    #[error("{0}")]
    Refused(String),
    /// The connection could not be made, or broke.
    #[error("{0}")]
    Connection(String),
    /// The whole exchange took too long.
    #[error("there was no answer within {} s", .0.as_secs_f64())]
    Timeout(Duration),
    /// The body passed the limit.
    #[error("the answer is larger than {0} bytes")]
    TooLarge(usize),
}

impl From<Cause> for HttpError {
    fn from(cause: Cause) -> Self {
        match cause {
            Cause::Misconfigured(reason) => Self::Refused(reason),
            other => Self::Connection(other.to_string()),
        }
    }
}

/// An HTTP client that honours the proxy variables and keeps its connections. It follows no
/// redirect, and a response of any status is `Ok`.
pub struct HttpClient {
    network: Arc<Network>,
    tls: TlsSettings,
    /// The zone of the server that supplies the URLs, and its own origin.
    guard: Option<(AddressClass, Origin)>,
    origins: Mutex<HashMap<Origin, Arc<Client>>>,
    time: Duration,
    bytes: usize,
}

impl HttpClient {
    /// Each exchange may take `time` in all, and its response's body may hold `bytes`.
    pub fn new(time: Duration, bytes: usize) -> Self {
        Self::on(Arc::default(), TlsSettings::default(), None, time, bytes)
    }

    pub(crate) fn on(
        network: Arc<Network>,
        tls: TlsSettings,
        guard: Option<(AddressClass, Origin)>,
        time: Duration,
        bytes: usize,
    ) -> Self {
        Self { network, tls, guard, origins: Mutex::default(), time, bytes }
    }

    /// Gets a URL.
    pub async fn get(&self, url: &str) -> Result<Response<Bytes>, HttpError> {
        self.send(Request::get(url).body(Bytes::new()).map_err(|_| HttpError::Invalid)?).await
    }

    /// Posts a JSON text.
    pub async fn post_json(
        &self,
        url: &str,
        body: impl Into<Bytes>,
    ) -> Result<Response<Bytes>, HttpError> {
        let request = Request::post(url).header(header::CONTENT_TYPE, "application/json");
        self.send(request.body(body.into()).map_err(|_| HttpError::Invalid)?).await
    }

    /// Sends a request whose URI is absolute.
    pub async fn send(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let exchange = tokio::time::timeout(self.time, Box::pin(self.exchange(request)));
        exchange.await.map_err(|_| HttpError::Timeout(self.time))?
    }

    async fn exchange(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let url = Url::parse(&request.uri().to_string()).map_err(|_| HttpError::Invalid)?;
        let mut request = request.map(|body| Payload::new(body.into()));
        *request.uri_mut() = url[Position::BeforePath..Position::AfterQuery]
            .parse()
            .map_err(|_| HttpError::Invalid)?;
        request.headers_mut().entry(header::USER_AGENT).or_insert(USER_AGENT);
        let has_body = request.method() != Method::HEAD;
        let mut response =
            self.client(&url).await?.send(request).await.map_err(|fault| fault.cause)?;
        let mut body = Vec::new();
        while has_body && let Some(chunk) = response.chunk().await? {
            if body.len() + chunk.len() > self.bytes {
                return Err(HttpError::TooLarge(self.bytes));
            }
            body.extend_from_slice(&chunk);
        }
        let mut whole = Response::new(Bytes::from(body));
        *whole.status_mut() = response.status;
        whole.headers_mut().clone_from(&response.headers);
        response.finish();
        Ok(whole)
    }

    async fn client(&self, url: &Url) -> Result<Arc<Client>, Cause> {
        let origin = url.origin();
        if let Some(client) = self.origins.lock().get(&origin) {
            return Ok(client.clone());
        }
        let named_from =
            self.guard.as_ref().filter(|(_, own)| *own != origin).map(|(zone, _)| *zone);
        let client = self.network.client(url, &self.tls, named_from, self.time).await?;
        let mut origins = self.origins.lock();
        if origins.len() >= MAX_ORIGINS {
            origins.clear();
        }
        origins.insert(origin, client.clone());
        Ok(client)
    }
}
