//! The three event streams: a request's own, the listening stream, and that of legacy SSE.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, header};
use mcpool_wire::{Era, Frame, Message, Method, Version, headers};
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep};

use super::incoming::{EVENT_STREAM, EventReader, StreamItem};
use super::quirks::is_event_stream;
use super::{HttpTransport, no_reply};
use crate::base::deadline::timeout;
use crate::base::pacer::Pacer;
use crate::net::{Cause, Response};
use crate::transport::HeaderFields;
use crate::transport::messages::for_each_message;

/// The shortest and the longest pause before a stream is opened again.
const REOPEN: Duration = Duration::from_millis(100);
const REOPEN_MAX: Duration = Duration::from_secs(30);
/// How often in a row resuming a request's stream may yield nothing.
const RESUME_TRIES: u32 = 3;
/// How long to wait for the listening stream to open. Some servers hold back its headers until the
/// first event.
const LISTEN_WAIT: Duration = Duration::from_millis(500);

/// Where a dropped stream resumes, and the pause that the server asked for.
#[derive(Default)]
struct ResumePoint {
    last_id: Option<Bytes>,
    retry: Option<Duration>,
}

impl ResumePoint {
    /// Moves to the stream's last event. Returns whether that is a new event.
    fn advance(&mut self, events: &EventReader) -> bool {
        self.retry = events.framer.retry().or(self.retry);
        let newer = events.framer.last_id().filter(|id| Some(*id) != self.last_id.as_ref());
        newer.map(|id| self.last_id = Some(id.clone())).is_some()
    }

    fn pause(&self, at_least: Duration) -> Duration {
        self.retry.unwrap_or_default().max(at_least).min(REOPEN_MAX)
    }
}

impl HttpTransport {
    /// Reads a request's own stream until the reply. A legacy stream that breaks is resumed.
    pub(super) async fn read_reply_stream(
        &self,
        response: Response,
        id: u64,
        fields: HeaderFields<'_>,
    ) -> Result<Message, Cause> {
        let mut events = EventReader::new(response, self.io.limits.message_bytes, false);
        let (mut resume, mut empty_tries) = (ResumePoint::default(), 0);
        loop {
            let cause = match self.await_reply(&mut events, id).await {
                Ok(reply) => {
                    events.response.finish();
                    return Ok(reply);
                }
                Err(cause @ Cause::Broken(_)) => cause,
                Err(cause) => return Err(cause),
            };
            // A server that closes cleanly and names a pause is asking to be polled.
            let is_polled = events.framer.retry().is_some();
            empty_tries = if resume.advance(&events) || is_polled { 0 } else { empty_tries + 1 };
            let is_modern = fields.version.is_some_and(|version| version.era() == Era::Modern);
            if is_modern || resume.last_id.is_none() || empty_tries >= RESUME_TRIES {
                return Err(cause);
            }
            sleep(resume.pause(REOPEN)).await;
            events = self.open_stream(fields, &resume, false).await.map_err(|_| cause)?;
        }
    }

    async fn await_reply(&self, events: &mut EventReader, id: u64) -> Result<Message, Cause> {
        let (mut reservation, mut pacer) = (self.io.budget.reserve(), Pacer::default());
        loop {
            match events.next(&mut reservation).await?.ok_or_else(no_reply)? {
                StreamItem::Text(text) => {
                    if let Some(reply) = self.extract_reply(text, id, true, &mut pacer).await? {
                        return Ok(reply);
                    }
                }
                StreamItem::Invalid(invalid) => return Err(Cause::Malformed(invalid.error)),
                StreamItem::Endpoint(_) => {
                    return Err(Cause::Protocol(
                        "it speaks legacy SSE; set `transport: sse`".to_owned(),
                    ));
                }
            }
        }
    }

    /// Keeps a legacy session's listening stream open, in the background. Returns once the stream
    /// is open, since a question sent before then would be lost.
    pub async fn listen(self: &Arc<Self>, version: Version) {
        if self.is_legacy_sse {
            return;
        }
        self.is_listening.store(true, Ordering::Relaxed);
        let (opened, is_open) = oneshot::channel();
        self.spawn(self.clone().keep_listening(version, opened));
        let _ = timeout(LISTEN_WAIT, is_open).await;
    }

    async fn keep_listening(self: Arc<Self>, version: Version, opened: oneshot::Sender<()>) {
        let (mut opened, mut resume, mut pause) = (Some(opened), ResumePoint::default(), REOPEN);
        let fields = HeaderFields::new(Some(version), Method::Other);
        loop {
            let attempt = self.open_stream(fields, &resume, true).await;
            let is_first = opened.take().is_some();
            match attempt {
                Ok(mut events) => {
                    if !is_first && resume.last_id.is_none() {
                        self.handler().inspect(|handler| handler.on_gap());
                    }
                    let since = Instant::now();
                    let _ = self.forward_events(&mut events).await;
                    if resume.advance(&events) || since.elapsed() > pause {
                        pause = REOPEN;
                    }
                }
                // The stream is optional, and servers decline it in many ways.
                Err(
                    Cause::Status { status: 400..=499 | 501, .. }
                    | Cause::NotMcp(_)
                    | Cause::SessionExpired,
                ) if is_first => return self.is_listening.store(false, Ordering::Relaxed),
                Err(Cause::Status { status: 400..=499, .. }) => resume.last_id = None,
                Err(cause @ (Cause::SessionExpired | Cause::Unreachable(_))) => {
                    self.handler().inspect(|handler| handler.on_failure(cause));
                }
                Err(_) => {}
            }
            sleep(resume.pause(pause)).await;
            pause = (pause * 2).min(REOPEN_MAX);
        }
    }

    /// Opens the legacy SSE stream, and reads it up to the event that says where to post.
    pub(super) async fn open_legacy_stream(&self) -> Result<EventReader, Cause> {
        let fields = HeaderFields::new(None, Method::Other);
        let mut events =
            self.open_stream(fields, &ResumePoint::default(), true).await.map_err(|cause| {
                match cause {
                    Cause::SessionExpired => Cause::Status { status: 404, detail: String::new() },
                    other => other,
                }
            })?;
        let mut reservation = self.io.budget.reserve();
        loop {
            match events.next(&mut reservation).await? {
                Some(StreamItem::Endpoint(reference)) => {
                    self.endpoint.set_url(&String::from_utf8_lossy(&reference))?;
                    return Ok(events);
                }
                Some(_) => {}
                None => {
                    return Err(Cause::Broken(
                        "the stream ended before it said where to post".to_owned(),
                    ));
                }
            }
        }
    }

    /// Reads the legacy SSE stream, and then closes the connection: the session lives only as long
    /// as its stream.
    pub(super) async fn read_legacy_stream(self: Arc<Self>, mut events: EventReader) {
        let ended = self.forward_events(&mut events).await;
        if let Some(handler) = self.handler() {
            handler.on_close(
                ended
                    .err()
                    .unwrap_or_else(|| Cause::Broken("it closed the event stream".to_owned())),
            );
        }
    }

    /// Passes all messages of a shared stream to the handler, until the stream ends.
    async fn forward_events(&self, events: &mut EventReader) -> Result<(), Cause> {
        let (mut reservation, mut pacer) = (self.io.budget.reserve(), Pacer::default());
        while let Some(item) = events.next(&mut reservation).await.inspect_err(|_| {
            events.framer.endless().into_iter().for_each(|invalid| self.deliver(Err(invalid), None))
        })? {
            match item {
                StreamItem::Text(text) => {
                    for_each_message(text, self.io.limits.json_depth, &mut pacer, |parsed| {
                        self.deliver(parsed, None);
                        ControlFlow::<()>::Continue(())
                    })
                    .await;
                }
                StreamItem::Invalid(invalid) => self.deliver(Err(invalid), None),
                StreamItem::Endpoint(_) => {}
            }
        }
        Ok(())
    }

    async fn open_stream(
        &self,
        fields: HeaderFields<'_>,
        from: &ResumePoint,
        is_shared: bool,
    ) -> Result<EventReader, Cause> {
        let add_headers = |map: &mut HeaderMap| {
            let takes_events =
                |it: &&HeaderValue| it.to_str().is_ok_and(|it| it.contains(EVENT_STREAM));
            let configured = self.accept.get().filter(takes_events).cloned();
            map.insert(
                header::ACCEPT,
                configured.unwrap_or(HeaderValue::from_static(EVENT_STREAM)),
            );
            if let Some(id) =
                from.last_id.as_deref().and_then(|id| HeaderValue::from_bytes(id).ok())
            {
                map.insert(headers::LAST_EVENT, id);
            }
            self.add_headers(map, fields);
        };
        let mut response = self
            .endpoint
            .send(http::Method::GET, &Frame::default(), fields.user, add_headers)
            .await
            .map_err(|fault| fault.cause)?;
        if !response.status.is_success() {
            return Err(self
                .classify_refusal(response, None)
                .await
                .map_or_else(|fault| fault.cause, |_| Cause::RevisionChanged));
        }
        let is_taken_as_it_is =
            response.has_type(EVENT_STREAM) || (self.is_legacy_sse && !self.checks_type);
        if !is_taken_as_it_is && !is_event_stream(&mut response).await? {
            return Err(Cause::NotMcp(
                response.header(header::CONTENT_TYPE).unwrap_or("no content type").to_owned(),
            ));
        }
        Ok(EventReader::new(response, self.io.limits.message_bytes, is_shared))
    }
}
