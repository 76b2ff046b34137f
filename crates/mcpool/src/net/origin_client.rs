//! HTTP to one origin, over pooled connections.
//!
//! The task that makes a request also drives its HTTP/1 connection, which spares two task switches
//! for each call. hyper hands back a request that it never wrote, which is how a *not sent* failure
//! is told from an *unknown* one.

use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use http::{HeaderMap, HeaderValue, Request, StatusCode, Uri, header};
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Incoming};
use hyper::client::conn::{TrySendError, http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use mcpool_wire::Frame;
use parking_lot::Mutex;
use tokio::runtime::{self, Handle};
use tokio::time::{Instant, sleep, timeout};

use super::compression::Decompressor;
use super::dialer::{Dialer, Socket};
use super::inline_driver::InlineDriver;
use super::proxy::ProxyProtocol;
use super::writes::{CoalescingWriter, yield_before_write};
use super::{Cause, Fault};
use crate::base::thread_safe::thread_safe;

/// How long an HTTP/1 connection may be idle and still be reused. Node and uvicorn close after 5 s,
/// and a request that crosses such a close has an unknown outcome.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);
/// How long the end of a body is awaited after the reply, so that its connection can be reused.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(1);
/// The time between HTTP/2 pings, which detect a connection that a NAT has forgotten.
const HTTP2_PING_INTERVAL: Duration = Duration::from_secs(30);

pub(super) const USER_AGENT: HeaderValue =
    HeaderValue::from_static(concat!("mcpool/", env!("CARGO_PKG_VERSION")));

/// The body of a request.
pub(super) type Payload = Full<Frame>;

/// An HTTP/1 connection, which does I/O only while its user runs `driver`.
struct Http1Connection {
    sender: http1::SendRequest<Payload>,
    driver: InlineDriver<http1::Connection<TokioIo<CoalescingWriter<Socket>>, Payload>>,
    /// The runtime that watches its socket.
    runtime: runtime::Id,
}

enum Connection {
    Http1(Http1Connection),
    Http2(http2::SendRequest<Payload>),
}

/// The open connections to one origin.
#[derive(Default)]
struct ConnectionPool {
    /// The idle HTTP/1 connections, each with the time at which it expires, newest last.
    idle: Vec<(Http1Connection, Instant)>,
    /// The one HTTP/2 connection, which all requests share.
    http2: Option<http2::SendRequest<Payload>>,
    /// Whether a [`sweep`] task is running.
    is_sweeping: bool,
}

/// An HTTP client for one origin.
pub(super) struct OriginClient {
    pub dialer: Dialer,
    origin: Uri,
    host: HeaderValue,
    pool: Mutex<ConnectionPool>,
}

thread_safe!(OriginClient: dialer origin host pool);

impl OriginClient {
    pub fn new(dialer: Dialer, origin: Uri) -> Arc<Self> {
        let host = origin.authority().and_then(|host| HeaderValue::from_str(host.as_str()).ok());
        let host = host.unwrap_or(HeaderValue::from_static(""));
        Arc::new(Self { dialer, origin, host, pool: Mutex::default() })
    }

    /// Sends a request whose URI is a path. If a pooled connection turns out to be closed before
    /// the request is written, another connection is tried.
    pub async fn send(self: &Arc<Self>, mut request: Request<Payload>) -> Result<Response, Fault> {
        yield_before_write().await;
        loop {
            let pooled = self.take_pooled();
            let is_fresh = pooled.is_none();
            let connection = match pooled {
                Some(connection) => connection,
                None => self.open().await.map_err(Cause::not_sent)?,
            };
            let mut error = match self.send_on(connection, request).await {
                Ok(response) => return Ok(response),
                Err(error) => error,
            };
            let unwritten = error.take_message();
            let cause = Cause::broken(&error.into_error());
            request = match unwritten {
                Some(request) if !is_fresh => request,
                Some(_) => return Err(cause.not_sent()),
                None => return Err(cause.unknown()),
            };
        }
    }

    async fn send_on(
        self: &Arc<Self>,
        connection: Connection,
        mut request: Request<Payload>,
    ) -> Result<Response, TrySendError<Request<Payload>>> {
        let (response, http1) = match connection {
            Connection::Http1(mut http1) => {
                request.headers_mut().entry(header::HOST).or_insert_with(|| self.host.clone());
                if let Some(ProxyProtocol::Http { authorization }) = self.dialer.forward_proxy() {
                    self.make_absolute(&mut request);
                    let credentials = authorization.clone();
                    request
                        .headers_mut()
                        .extend(credentials.map(|value| (header::PROXY_AUTHORIZATION, value)));
                }
                // A connection that has ended hands the request back below.
                let _ = http1.driver.drive(http1.sender.ready()).await;
                (http1.driver.drive(http1.sender.try_send_request(request)).await?, Some(http1))
            }
            Connection::Http2(mut sender) => {
                self.make_absolute(&mut request);
                request.headers_mut().remove(header::HOST);
                let sent = sender.try_send_request(request).await;
                (sent.inspect_err(|_| self.pool.lock().http2 = None)?, None)
            }
        };
        let (head, body) = response.into_parts();
        Ok(Response {
            status: head.status,
            headers: head.headers,
            body,
            peeked: None,
            decompressor: None,
            http1,
            client: self.clone(),
        })
    }

    /// Puts the origin into the request's URI, as HTTP/2 and forward proxies require.
    fn make_absolute(&self, request: &mut Request<Payload>) {
        let mut parts = self.origin.clone().into_parts();
        parts.path_and_query = request.uri().path_and_query().cloned();
        *request.uri_mut() = Uri::from_parts(parts).unwrap_or_default();
    }

    /// The HTTP/2 connection, or else the newest idle HTTP/1 connection unless it has expired. One that
    /// this runtime watches comes first, since another's would need a second thread for each reply.
    fn take_pooled(&self) -> Option<Connection> {
        let (runtime, now) = (Handle::current().id(), Instant::now());
        let mut pool = self.pool.lock();
        if let Some(sender) = pool.http2.as_ref().filter(|sender| !sender.is_closed()) {
            return Some(Connection::Http2(sender.clone()));
        }
        let own = pool.idle.iter().rposition(|(it, expiry)| it.runtime == runtime && now < *expiry);
        let index = own.or(pool.idle.len().checked_sub(1))?;
        let (http1, expiry) = pool.idle.remove(index);
        (now < expiry).then_some(Connection::Http1(http1))
    }

    fn open(&self) -> BoxFuture<'_, Result<Connection, Cause>> {
        Box::pin(async move {
            let (socket, is_http2) = self.dialer.dial().await?;
            let socket = TokioIo::new(CoalescingWriter(socket));
            if !is_http2 {
                let (sender, driver) = http1::Builder::new()
                    .writev(true)
                    .handshake(socket)
                    .await
                    .map_err(|error| Cause::broken(&error))?;
                return Ok(Connection::Http1(Http1Connection {
                    sender,
                    driver: InlineDriver::new(driver),
                    runtime: Handle::current().id(),
                }));
            }
            let mut builder = http2::Builder::new(TokioExecutor::new());
            builder.timer(TokioTimer::new()).adaptive_window(true);
            builder.keep_alive_interval(HTTP2_PING_INTERVAL).keep_alive_while_idle(true);
            let (sender, driver) =
                builder.handshake(socket).await.map_err(|error| Cause::broken(&error))?;
            tokio::spawn(driver);
            self.pool.lock().http2 = Some(sender.clone());
            Ok(Connection::Http2(sender))
        })
    }

    /// Returns an HTTP/1 connection to the pool.
    fn release(self: &Arc<Self>, http1: Http1Connection, idle_timeout: Duration) {
        let mut pool = self.pool.lock();
        pool.idle.push((http1, Instant::now() + idle_timeout));
        if !std::mem::replace(&mut pool.is_sweeping, true) {
            tokio::spawn(sweep(Arc::downgrade(self)));
        }
    }
}

/// Closes expired connections, for as long as there are idle connections.
async fn sweep(client: Weak<OriginClient>) {
    loop {
        sleep(IDLE_TIMEOUT / 2).await;
        let Some(client) = client.upgrade() else { return };
        let (mut pool, now) = (client.pool.lock(), Instant::now());
        pool.idle.retain(|(_, expiry)| now < *expiry);
        if pool.idle.is_empty() {
            pool.is_sweeping = false;
            return;
        }
    }
}

/// A response whose body is read as it arrives. Dropping the response closes its stream, and
/// [`finish`](Self::finish) keeps its connection.
pub(crate) struct Response {
    pub status: StatusCode,
    pub headers: HeaderMap,
    body: Incoming,
    /// The part that was looked at and is still to be read.
    peeked: Option<Bytes>,
    decompressor: Option<Box<Decompressor>>,
    /// The HTTP/1 connection that the body arrives on. `None` for HTTP/2.
    http1: Option<Http1Connection>,
    client: Arc<OriginClient>,
}

impl Response {
    pub fn header(&self, name: impl header::AsHeaderName) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// Whether the `Content-Type` starts with `expected`, ignoring case.
    pub fn has_type(&self, expected: &str) -> bool {
        let found = self
            .headers
            .get(header::CONTENT_TYPE)
            .and_then(|value| value.as_bytes().get(..expected.len()));
        found.is_some_and(|found| found.eq_ignore_ascii_case(expected.as_bytes()))
    }

    /// How many bytes of the body are left, if the server gave a length.
    pub fn length(&self) -> Option<usize> {
        let unread = self.body.size_hint().exact().filter(|_| self.decompressor.is_none())?;
        let peeked = self.peeked.as_ref().map_or(0, Bytes::len);
        Some(usize::try_from(unread).unwrap_or(usize::MAX).saturating_add(peeked))
    }

    /// Undoes the body's `Content-Encoding` as it is read.
    pub(super) fn decompress(&mut self) {
        self.decompressor =
            self.header(header::CONTENT_ENCODING).and_then(Decompressor::for_encoding);
    }

    /// The next part of the body that is not blank, which stays unread. It is empty at the body's
    /// end. Blank parts before it are dropped.
    pub async fn peek(&mut self) -> Result<&[u8], Cause> {
        while let Some(chunk) = self.chunk().await? {
            if !chunk.trim_ascii_start().is_empty() {
                return Ok(self.peeked.insert(chunk));
            }
            tokio::task::yield_now().await;
        }
        Ok(&[])
    }

    /// The next part of the body, or `None` at its end.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>, Cause> {
        if self.peeked.is_some() {
            return Ok(self.peeked.take());
        }
        loop {
            if let Some(decompressor) = &mut self.decompressor
                && let Some(piece) = decompressor.next_piece()?
            {
                return Ok(Some(piece));
            }
            match (self.raw_chunk().await?, &mut self.decompressor) {
                (Some(input), Some(decompressor)) => decompressor.push(input),
                (chunk, _) => return Ok(chunk),
            }
        }
    }

    /// The next part of the body, as it was sent.
    async fn raw_chunk(&mut self) -> Result<Option<Bytes>, Cause> {
        while !self.body.is_end_stream() {
            let frame = match &mut self.http1 {
                Some(http1) => http1.driver.drive(self.body.frame()).await,
                None => self.body.frame().await,
            };
            let Some(frame) = frame else { break };
            if let Ok(data) = frame.map_err(|error| Cause::broken(&error))?.into_data() {
                return Ok(Some(data));
            }
        }
        Ok(None)
    }

    /// Keeps the connection for another request, without making the caller wait for the body's end.
    pub fn finish(mut self) {
        if self.http1.is_none() {
            return;
        }
        match self.raw_chunk().now_or_never() {
            Some(Ok(None)) => self.recycle(),
            Some(Err(_)) => {}
            _ => drop(tokio::spawn(timeout(DRAIN_TIMEOUT, async move {
                while let Ok(chunk) = self.raw_chunk().await {
                    if chunk.is_none() {
                        return self.recycle();
                    }
                }
            }))),
        }
    }

    /// Returns the connection to the pool. If the server gave a `Keep-Alive` timeout, the
    /// connection expires a fifth before that.
    fn recycle(self) {
        let hint = self.header("keep-alive").and_then(|hint| hint.split_once("timeout="));
        let hint =
            hint.and_then(|(_, seconds)| seconds.split(',').next()?.trim().parse::<u32>().ok());
        let idle_timeout = hint
            .map_or(IDLE_TIMEOUT, |seconds| Duration::from_secs(seconds.min(60).into()) * 4 / 5);
        if let Some(http1) = self.http1.filter(|http1| http1.driver.is_open()) {
            self.client.release(http1, idle_timeout);
        }
    }
}
