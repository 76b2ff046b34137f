//! Small HTTP requests other than MCP traffic, bounded in time and size.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::{HeaderMap, Method, Request, Response, header};
use parking_lot::Mutex;
use url::{Origin, Position, Url};

use super::Cause;
use super::address_class::AddressClass;
use super::endpoint::configured_headers;
use super::network::Network;
use super::origin_client::{OriginClient, Payload, USER_AGENT};
use super::tls::TlsSettings;
use crate::base::deadline::timeout;
use crate::config::RemoteEndpoint;

/// The most origins whose connections are kept.
const MAX_ORIGINS: usize = 16;

/// Why a request got no response. The text quotes no path, query or header.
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
    /// The request and its response together took too long.
    #[error("there was no answer within {} s", .0.as_secs_f64())]
    Timeout(Duration),
    /// The response's body exceeded the limit.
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
    /// The address class and the origin of the server that supplies the URLs. The class limits
    /// where requests to any other origin may go. `None` if the URLs are trusted.
    referrer: Option<(AddressClass, Origin)>,
    /// An origin, and the headers that go with every request to it and to no other.
    own_headers: Option<(Origin, HeaderMap)>,
    clients: Mutex<HashMap<Origin, Arc<OriginClient>>>,
    timeout: Duration,
    max_bytes: usize,
}

impl HttpClient {
    /// Each request may take `timeout` in all, and its response's body may hold `max_bytes`.
    pub fn new(timeout: Duration, max_bytes: usize) -> Self {
        Self::with_network(Arc::default(), TlsSettings::default(), None, timeout, max_bytes)
    }

    /// As [`new`](Self::new), for URLs that anybody may supply. It connects to public addresses only.
    pub fn for_public_addresses(timeout: Duration, max_bytes: usize) -> Self {
        let referrer = Some((AddressClass::Public, Origin::new_opaque()));
        Self::with_network(Arc::default(), TlsSettings::default(), referrer, timeout, max_bytes)
    }

    /// A client that shares a pool's trust roots and proxy settings.
    pub(crate) fn with_network(
        network: Arc<Network>,
        tls: TlsSettings,
        referrer: Option<(AddressClass, Origin)>,
        timeout: Duration,
        max_bytes: usize,
    ) -> Self {
        let (own_headers, clients) = Default::default();
        Self { network, tls, referrer, own_headers, clients, timeout, max_bytes }
    }

    /// Adds a server's `headers` to the requests to its own origin, where an access proxy may want
    /// them. Its `Authorization` and `User-Agent` are left out.
    pub(crate) fn with_headers_of(self, remote: &RemoteEndpoint) -> Result<Self, HttpError> {
        let url = Url::parse(&remote.url).map_err(|_| HttpError::Invalid)?;
        let mut headers = configured_headers(remote, &url)?;
        headers.remove(header::AUTHORIZATION);
        headers.remove(header::USER_AGENT);
        Ok(Self { own_headers: Some((url.origin(), headers)), ..self })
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
        let has_body = request.method() != Method::HEAD;
        self.send_reading(request, has_body).await
    }

    /// As [`send`](Self::send). Without `has_body`, the response's body is left unread.
    pub(crate) fn send_reading(
        &self,
        request: Request<Bytes>,
        has_body: bool,
    ) -> BoxFuture<'_, Result<Response<Bytes>, HttpError>> {
        Box::pin(async move {
            let exchange = timeout(self.timeout, Box::pin(self.exchange(request, has_body)));
            exchange.await.map_err(|_| HttpError::Timeout(self.timeout))?
        })
    }

    /// Sends a request, and leaves the response's body to be read, with no limit on time or size.
    pub(crate) async fn start(
        &self,
        request: Request<Bytes>,
    ) -> Result<super::Response, HttpError> {
        let url = Url::parse(&request.uri().to_string()).map_err(|_| HttpError::Invalid)?;
        let mut request = request.map(|body| Payload::new(body.into()));
        *request.uri_mut() = url[Position::BeforePath..Position::AfterQuery]
            .parse()
            .map_err(|_| HttpError::Invalid)?;
        request.headers_mut().entry(header::USER_AGENT).or_insert(USER_AGENT);
        if let Some((_, headers)) = self.own_headers.as_ref().filter(|it| it.0 == url.origin()) {
            for (name, value) in headers {
                request.headers_mut().entry(name).or_insert(value.clone());
            }
        }
        let mut response =
            self.client(&url).await?.send(request).await.map_err(|fault| fault.cause)?;
        response.decompress();
        Ok(response)
    }

    async fn exchange(
        &self,
        request: Request<Bytes>,
        has_body: bool,
    ) -> Result<Response<Bytes>, HttpError> {
        let mut response = self.start(request).await?;
        let mut body = Vec::new();
        while has_body && let Some(chunk) = response.chunk().await? {
            if body.len() + chunk.len() > self.max_bytes {
                return Err(HttpError::TooLarge(self.max_bytes));
            }
            body.extend_from_slice(&chunk);
        }
        let mut whole = Response::new(Bytes::from(body));
        *whole.status_mut() = response.status;
        whole.headers_mut().clone_from(&response.headers);
        response.finish();
        Ok(whole)
    }

    /// The client for the URL's origin, which is created on first use.
    async fn client(&self, url: &Url) -> Result<Arc<OriginClient>, Cause> {
        let origin = url.origin();
        if let Some(client) = self.clients.lock().get(&origin) {
            return Ok(client.clone());
        }
        let referrer_class = self
            .referrer
            .as_ref()
            .filter(|(_, own_origin)| *own_origin != origin)
            .map(|(class, _)| *class);
        let client = self.network.client(url, &self.tls, referrer_class, self.timeout).await?;
        let mut clients = self.clients.lock();
        if clients.len() >= MAX_ORIGINS {
            clients.clear();
        }
        clients.insert(origin, client.clone());
        Ok(client)
    }
}
