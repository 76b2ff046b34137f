//! HTTP to one origin, over pooled connections.
//!
//! The task that makes a request also drives its HTTP/1 connection, which spares two task
//! switches for each call. hyper hands back a request that it never wrote, and that is what
//! tells *not sent* from *unknown*.

use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use http::{HeaderMap, HeaderValue, Request, StatusCode, Uri, header};
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Incoming};
use hyper::client::conn::{TrySendError, http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use mcpool_wire::Frame;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};

use super::dial::{Dialer, Socket};
use super::inline::Inline;
use super::writes::{CoalescingWriter, yield_before_write};
use crate::net::{Cause, Fault};

/// Node and uvicorn close after 5 s. A request that crosses such a close has an unknown outcome,
/// so an older connection is not used.
const IDLE_LIMIT: Duration = Duration::from_secs(4);
/// How long the end of a body is awaited after the reply, to keep its connection.
const DRAIN_LIMIT: Duration = Duration::from_secs(1);
/// Finds an HTTP/2 connection that a NAT has forgotten.
const HTTP2_PING: Duration = Duration::from_secs(30);

pub(super) type Payload = Full<Frame>;

struct Http1 {
    sender: http1::SendRequest<Payload>,
    driver: Inline<http1::Connection<TokioIo<CoalescingWriter<Socket>>, Payload>>,
}

enum Channel {
    Http1(Http1),
    Http2(http2::SendRequest<Payload>),
}

#[derive(Default)]
struct Channels {
    /// Each with the time from which it is too old, newest last.
    idle: Vec<(Http1, Instant)>,
    http2: Option<http2::SendRequest<Payload>>,
    sweeping: bool,
}

pub(super) struct Client {
    pub dialer: Dialer,
    origin: Uri,
    host: HeaderValue,
    channels: Mutex<Channels>,
}

impl Client {
    pub fn new(dialer: Dialer, origin: Uri) -> Arc<Self> {
        let host = origin.authority().and_then(|host| HeaderValue::from_str(host.as_str()).ok());
        let host = host.unwrap_or(HeaderValue::from_static(""));
        Arc::new(Self { dialer, origin, host, channels: Mutex::default() })
    }

    /// Sends a request whose URI is a path.
    pub async fn send(self: &Arc<Self>, mut request: Request<Payload>) -> Result<Response, Fault> {
        yield_before_write().await;
        loop {
            let pooled = self.take();
            let is_fresh = pooled.is_none();
            let channel = match pooled {
                Some(channel) => channel,
                None => Box::pin(self.open()).await.map_err(Cause::not_sent)?,
            };
            let mut error = match self.send_on(channel, request).await {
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
        channel: Channel,
        mut request: Request<Payload>,
    ) -> Result<Response, TrySendError<Request<Payload>>> {
        let (response, lease) = match channel {
            Channel::Http1(mut lease) => {
                request.headers_mut().entry(header::HOST).or_insert_with(|| self.host.clone());
                if let Some(proxy) = self.dialer.forwarder() {
                    self.make_absolute(&mut request);
                    let credentials = proxy.authorization.clone();
                    request
                        .headers_mut()
                        .extend(credentials.map(|value| (header::PROXY_AUTHORIZATION, value)));
                }
                // A connection that has ended hands the request back below.
                let _ = lease.driver.drive(lease.sender.ready()).await;
                (lease.driver.drive(lease.sender.try_send_request(request)).await?, Some(lease))
            }
            Channel::Http2(mut sender) => {
                self.make_absolute(&mut request);
                request.headers_mut().remove(header::HOST);
                let sent = sender.try_send_request(request).await;
                (sent.inspect_err(|_| self.channels.lock().http2 = None)?, None)
            }
        };
        let (head, body) = response.into_parts();
        Ok(Response {
            status: head.status,
            headers: head.headers,
            body,
            lease,
            client: self.clone(),
        })
    }

    fn make_absolute(&self, request: &mut Request<Payload>) {
        let mut parts = self.origin.clone().into_parts();
        parts.path_and_query = request.uri().path_and_query().cloned();
        *request.uri_mut() = Uri::from_parts(parts).unwrap_or_default();
    }

    fn take(&self) -> Option<Channel> {
        let mut channels = self.channels.lock();
        if let Some(sender) = channels.http2.as_ref().filter(|sender| !sender.is_closed()) {
            return Some(Channel::Http2(sender.clone()));
        }
        let (lease, too_old) = channels.idle.pop()?;
        (Instant::now() < too_old).then_some(Channel::Http1(lease))
    }

    async fn open(&self) -> Result<Channel, Cause> {
        let (socket, is_http2) = self.dialer.dial().await?;
        let socket = TokioIo::new(CoalescingWriter(socket));
        if !is_http2 {
            let (sender, driver) = http1::Builder::new()
                .writev(true)
                .handshake(socket)
                .await
                .map_err(|error| Cause::broken(&error))?;
            return Ok(Channel::Http1(Http1 { sender, driver: Inline::new(driver) }));
        }
        let mut builder = http2::Builder::new(TokioExecutor::new());
        builder.timer(TokioTimer::new()).adaptive_window(true);
        builder.keep_alive_interval(HTTP2_PING).keep_alive_while_idle(true);
        let (sender, driver) =
            builder.handshake(socket).await.map_err(|error| Cause::broken(&error))?;
        tokio::spawn(driver);
        self.channels.lock().http2 = Some(sender.clone());
        Ok(Channel::Http2(sender))
    }

    fn put_back(self: &Arc<Self>, lease: Http1, idle_limit: Duration) {
        let mut channels = self.channels.lock();
        channels.idle.push((lease, Instant::now() + idle_limit));
        if !std::mem::replace(&mut channels.sweeping, true) {
            tokio::spawn(sweep(Arc::downgrade(self)));
        }
    }
}

/// Closes old connections for as long as there are idle ones.
async fn sweep(client: Weak<Client>) {
    loop {
        sleep(IDLE_LIMIT / 2).await;
        let Some(client) = client.upgrade() else { return };
        let (mut channels, now) = (client.channels.lock(), Instant::now());
        channels.idle.retain(|(_, too_old)| now < *too_old);
        if channels.idle.is_empty() {
            channels.sweeping = false;
            return;
        }
    }
}

/// Dropping it closes its stream.
pub(crate) struct Response {
    pub status: StatusCode,
    pub headers: HeaderMap,
    body: Incoming,
    lease: Option<Http1>,
    client: Arc<Client>,
}

impl Response {
    pub fn header(&self, name: impl header::AsHeaderName) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn has_type(&self, expected: &str) -> bool {
        let found = self
            .headers
            .get(header::CONTENT_TYPE)
            .and_then(|value| value.as_bytes().get(..expected.len()));
        found.is_some_and(|found| found.eq_ignore_ascii_case(expected.as_bytes()))
    }

    /// How much of the body is left, if the server said.
    pub fn length(&self) -> Option<usize> {
        self.body.size_hint().exact().map(|length| usize::try_from(length).unwrap_or(usize::MAX))
    }

    pub async fn chunk(&mut self) -> Result<Option<Bytes>, Cause> {
        while !self.body.is_end_stream() {
            let frame = match &mut self.lease {
                Some(lease) => lease.driver.drive(self.body.frame()).await,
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
        if self.lease.is_none() {
            return;
        }
        match self.chunk().now_or_never() {
            Some(Ok(None)) => self.recycle(),
            Some(Err(_)) => {}
            _ => drop(tokio::spawn(timeout(DRAIN_LIMIT, async move {
                while let Ok(chunk) = self.chunk().await {
                    if chunk.is_none() {
                        return self.recycle();
                    }
                }
            }))),
        }
    }

    fn recycle(self) {
        let hint = self.header("keep-alive").and_then(|hint| hint.split_once("timeout="));
        let hint =
            hint.and_then(|(_, seconds)| seconds.split(',').next()?.trim().parse::<u32>().ok());
        let idle_limit =
            hint.map_or(IDLE_LIMIT, |seconds| Duration::from_secs(seconds.min(60).into()) * 4 / 5);
        if let Some(lease) = self.lease.filter(|lease| lease.driver.is_open()) {
            self.client.put_back(lease, idle_limit);
        }
    }
}
