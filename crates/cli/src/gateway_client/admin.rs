//! An HTTP client for a running gateway's admin API.

use std::net::SocketAddr;

use std::time::Duration;

use bytes::Bytes;
use http::request::Builder;
use http::{Method, Request, header};
use http_body_util::{BodyExt, Full};
use mcpool::internal::text::printable;
use mcpool::internal::time::timeout;
use mcpool_store::Home;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use super::registry;
use crate::error::{CliError, Outcome};

const ANSWER_WAIT: Duration = Duration::from_secs(30);
/// A client of the admin API.
pub struct AdminClient {
    address: SocketAddr,
    token: String,
}

impl AdminClient {
    /// The client for this home's newest `mcpool serve`, or else for its newest daemon.
    pub fn find(home: &Home) -> Outcome<Option<Self>> {
        Self::at(home, registry::find_any(home))
    }

    /// The client for the newest `mcpool serve` that runs the config with this fingerprint. Without
    /// a fingerprint, any config will do.
    pub(super) fn find_serving(home: &Home, fingerprint: Option<&str>) -> Outcome<Option<Self>> {
        Self::at(home, registry::find_serving(home, fingerprint))
    }

    fn at(home: &Home, address: Option<SocketAddr>) -> Outcome<Option<Self>> {
        address.map(|address| Ok(Self { address, token: home.admin_token()? })).transpose()
    }

    /// As [`Self::find`], but fails if nothing is running.
    pub fn require(home: &Home) -> Outcome<Self> {
        Self::find(home)?.ok_or_else(|| {
            CliError::Failed("no gateway is running; start one with `mcpool serve`, or open an editor that runs `mcpool stdio`".to_owned())
        })
    }

    /// The origin at which a browser on this machine reaches the gateway.
    pub fn origin(&self) -> String {
        match self.address.ip().is_unspecified() {
            true => format!("http://localhost:{}", self.address.port()),
            false => format!("http://{}", self.address),
        }
    }

    /// The value of the `Authorization` header, with the admin token.
    pub fn authorization(&self) -> String {
        format!("Bearer {}", self.token)
    }

    /// Sends a request, and returns the JSON body of a successful response.
    pub async fn request(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
    ) -> Outcome<Value> {
        let answer =
            self.send(Request::builder().method(method).uri(path), body, ANSWER_WAIT).await?;
        Ok(serde_json::from_slice(&answer).unwrap_or_default())
    }

    /// Sends a request with a timeout of `wait`, and returns the raw body of a successful response.
    pub async fn send(
        &self,
        head: Builder,
        body: Option<&Value>,
        wait: Duration,
    ) -> Outcome<Bytes> {
        let exchanged =
            timeout(wait, self.exchange(head, body)).await.unwrap_or_else(|late| Err(late.into()));
        let (status, answer) = exchanged.map_err(|error| {
            CliError::Failed(format!("the gateway at {} did not answer: {error}", self.address))
        })?;
        let reason = || {
            let answer: Value = serde_json::from_slice(&answer).unwrap_or_default();
            printable(answer["error"].as_str().unwrap_or("no reason given")).into_owned()
        };
        match status {
            200..300 => Ok(answer),
            401 => Err(CliError::Usage("the gateway refused the admin token; give MCPOOL_ADMIN_TOKEN the value that it started with".to_owned())),
            400 | 404 => Err(CliError::Usage(reason())),
            _ => Err(CliError::Failed(reason())),
        }
    }

    async fn exchange(
        &self,
        head: Builder,
        body: Option<&Value>,
    ) -> Result<(u16, Bytes), mcpool::BoxError> {
        let socket = tokio::net::TcpStream::connect(self.address).await?;
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(hyper_util::rt::TokioIo::new(socket)).await?;
        tokio::spawn(connection);
        let request = head
            .header(header::HOST, "localhost")
            .header(header::AUTHORIZATION, self.authorization())
            .header(header::ACCEPT, "application/json")
            .header(header::CONTENT_TYPE, "application/json")
            .body(Full::new(Bytes::from(body.map(Value::to_string).unwrap_or_default())))?;
        let (head, body) = sender.send_request(request).await?.into_parts();
        Ok((head.status.as_u16(), body.collect().await?.to_bytes()))
    }
}

/// Percent-encodes `text` as one segment of a URL's path.
pub fn path_segment(text: &str) -> impl std::fmt::Display {
    utf8_percent_encode(text, NON_ALPHANUMERIC)
}
