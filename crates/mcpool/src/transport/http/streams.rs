//! The three event streams: a request's own, the listening one, and legacy SSE's.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, header};
use mcpool_wire::{Era, Frame, Message, Method, Version, framing, headers};
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, timeout};

use super::incoming::{EVENT_STREAM, Events, Piece};
use super::{HttpLink, no_reply};
use crate::net::{Cause, Response};
use crate::transport::Labels;

/// The pause before a stream is reopened, where the server names none, and its bounds.
const REOPEN: Duration = Duration::from_millis(100);
const REOPEN_MAX: Duration = Duration::from_secs(30);
/// How often in a row resuming a request's stream may yield nothing.
const RESUME_TRIES: u32 = 3;
/// Some servers hold back the listening stream's headers until its first event.
const LISTEN_WAIT: Duration = Duration::from_millis(500);

/// Where a dropped stream goes on from.
#[derive(Default)]
struct Bookmark {
    last_id: Option<Bytes>,
    retry: Option<Duration>,
}

impl Bookmark {
    /// Says whether the stream got further.
    fn advance(&mut self, events: &Events) -> bool {
        self.retry = events.framer.retry().or(self.retry);
        let newer = events.framer.last_id().filter(|id| Some(*id) != self.last_id.as_ref());
        newer.map(|id| self.last_id = Some(id.clone())).is_some()
    }

    fn pause(&self, at_least: Duration) -> Duration {
        self.retry.unwrap_or_default().max(at_least).min(REOPEN_MAX)
    }
}

impl HttpLink {
    pub(super) async fn read_answer_stream(
        &self,
        response: Response,
        id: u64,
        labels: Labels<'_>,
    ) -> Result<Message, Cause> {
        let mut events = Events::new(response, self.io.limits.message_bytes, false);
        let (mut bookmark, mut fruitless) = (Bookmark::default(), 0);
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
            fruitless = if bookmark.advance(&events) || is_polled { 0 } else { fruitless + 1 };
            let is_modern = labels.version.is_some_and(|version| version.era() == Era::Modern);
            if is_modern || bookmark.last_id.is_none() || fruitless >= RESUME_TRIES {
                return Err(cause);
            }
            sleep(bookmark.pause(REOPEN)).await;
            events = self.open_stream(labels.version, &bookmark, false).await.map_err(|_| cause)?;
        }
    }

    async fn await_reply(&self, events: &mut Events, id: u64) -> Result<Message, Cause> {
        let mut claim = self.io.budget.claim();
        loop {
            match events.next(&mut claim).await?.ok_or_else(no_reply)? {
                Piece::Text(text) => {
                    if let Some(reply) = self.sort(text, id, true)? {
                        return Ok(reply);
                    }
                    // A burst must let the call empty its mailbox.
                    tokio::task::consume_budget().await;
                }
                Piece::Invalid(invalid) => return Err(Cause::Malformed(invalid.error)),
                Piece::Endpoint(_) => {
                    return Err(Cause::Protocol(
                        "it speaks legacy SSE; set `transport: sse`".to_owned(),
                    ));
                }
            }
        }
    }

    /// Keeps a legacy session's listening stream open. Returns once it is, since a question sent
    /// before then would be lost.
    pub async fn listen(self: &Arc<Self>, version: Version) {
        if self.is_legacy_sse {
            return;
        }
        let (opened, is_open) = oneshot::channel();
        self.spawn(self.clone().keep_listening(version, opened));
        let _ = timeout(LISTEN_WAIT, is_open).await;
    }

    async fn keep_listening(self: Arc<Self>, version: Version, opened: oneshot::Sender<()>) {
        let (mut opened, mut bookmark, mut pause) = (Some(opened), Bookmark::default(), REOPEN);
        loop {
            let attempt = self.open_stream(Some(version), &bookmark, true).await;
            let is_first = opened.take().is_some();
            match attempt {
                Ok(mut events) => {
                    if !is_first && bookmark.last_id.is_none() {
                        self.receiver().inspect(|receiver| receiver.missed());
                    }
                    let since = Instant::now();
                    let _ = self.relay(&mut events).await;
                    if bookmark.advance(&events) || since.elapsed() > pause {
                        pause = REOPEN;
                    }
                }
                // The stream is optional, and servers decline it in many ways.
                Err(
                    Cause::Status { status: 400..=499 | 501, .. }
                    | Cause::NotMcp(_)
                    | Cause::SessionExpired,
                ) if is_first => return,
                Err(Cause::Status { status: 400..=499, .. }) => bookmark.last_id = None,
                Err(cause @ (Cause::SessionExpired | Cause::Unreachable(_))) => {
                    self.receiver().inspect(|receiver| receiver.disturbed(cause));
                }
                Err(_) => {}
            }
            sleep(bookmark.pause(pause)).await;
            pause = (pause * 2).min(REOPEN_MAX);
        }
    }

    pub(super) async fn open_legacy_stream(&self) -> Result<Events, Cause> {
        let mut events = self.open_stream(None, &Bookmark::default(), true).await.map_err(
            |cause| match cause {
                Cause::SessionExpired => Cause::Status { status: 404, detail: String::new() },
                other => other,
            },
        )?;
        let mut claim = self.io.budget.claim();
        loop {
            match events.next(&mut claim).await? {
                Some(Piece::Endpoint(reference)) => {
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

    /// The session lives only as long as its stream.
    pub(super) async fn read_legacy_stream(self: Arc<Self>, mut events: Events) {
        let ended = self.relay(&mut events).await;
        if let Some(receiver) = self.receiver() {
            receiver.closed(
                ended
                    .err()
                    .unwrap_or_else(|| Cause::Broken("it closed the event stream".to_owned())),
            );
        }
    }

    async fn relay(&self, events: &mut Events) -> Result<(), Cause> {
        let mut claim = self.io.budget.claim();
        while let Some(piece) = events.next(&mut claim).await.inspect_err(|_| {
            events.framer.endless().into_iter().for_each(|invalid| self.deliver(Err(invalid), None))
        })? {
            match piece {
                Piece::Text(text) => {
                    framing::from_server(text, self.io.limits.json_depth)
                        .for_each(|parsed| self.deliver(parsed, None));
                }
                Piece::Invalid(invalid) => self.deliver(Err(invalid), None),
                Piece::Endpoint(_) => {}
            }
            tokio::task::consume_budget().await;
        }
        Ok(())
    }

    async fn open_stream(
        &self,
        version: Option<Version>,
        from: &Bookmark,
        is_shared: bool,
    ) -> Result<Events, Cause> {
        let label = |map: &mut HeaderMap| {
            map.insert(header::ACCEPT, HeaderValue::from_static(EVENT_STREAM));
            if let Some(id) =
                from.last_id.as_deref().and_then(|id| HeaderValue::from_bytes(id).ok())
            {
                map.insert(headers::LAST_EVENT, id);
            }
            self.label(map, Labels::new(version, Method::Other));
        };
        let response = self
            .endpoint
            .send(http::Method::GET, Frame::default(), label)
            .await
            .map_err(|fault| fault.cause)?;
        if !response.status.is_success() {
            return Err(self
                .judge(response, None)
                .await
                .map_or_else(|fault| fault.cause, |_| Cause::RevisionChanged));
        }
        if !response.has_type(EVENT_STREAM) && (self.checks_type || !self.is_legacy_sse) {
            return Err(Cause::NotMcp(
                response.header(header::CONTENT_TYPE).unwrap_or("no content type").to_owned(),
            ));
        }
        Ok(Events::new(response, self.io.limits.message_bytes, is_shared))
    }
}
