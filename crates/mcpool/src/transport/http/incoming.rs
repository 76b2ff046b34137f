//! Splits an HTTP response into messages, whether it is a JSON body or an event stream.

use bytes::{Bytes, BytesMut};
use mcpool_wire::WireError;
use mcpool_wire::framing::{BodyFramer, EventFramer, Invalid};

use crate::base::budget::BorrowedReservation;
use crate::base::pacer::Pacer;
use crate::net::{Cause, Response};

pub(super) const EVENT_STREAM: &str = "text/event-stream";

/// One item of an event stream.
pub(super) enum StreamItem {
    /// The text of a message, not yet parsed.
    Text(Bytes),
    /// The event by which a legacy SSE server says where to post.
    Endpoint(Bytes),
    Invalid(Invalid),
}

/// Reads a JSON body.
pub(super) struct JsonBodyReader {
    framer: BodyFramer,
    limit: usize,
}

impl JsonBodyReader {
    pub fn new(limit: usize) -> Self {
        Self { framer: BodyFramer::new(limit), limit }
    }

    /// Returns the next JSON text, or `None` at the end of the body.
    pub async fn next(
        &mut self,
        response: &mut Response,
        reservation: &mut BorrowedReservation<'_>,
    ) -> Result<Option<Bytes>, Cause> {
        if let Some(length) = response.length() {
            return read_whole_body(response, length, self.limit, reservation).await;
        }
        let mut pacer = Pacer::default();
        loop {
            if let Some(text) = self.framer.next_text().map_err(Cause::Malformed)? {
                return Ok(Some(text));
            }
            match response.chunk().await? {
                Some(chunk) => {
                    self.framer.push(&chunk);
                    pacer.after_read(chunk.len()).await;
                }
                None => {
                    return Ok(
                        Some(self.framer.rest()).filter(|rest| !rest.trim_ascii().is_empty())
                    );
                }
            }
            reserve(reservation, self.framer.held())?;
        }
    }
}

/// Reads a body of known length, without a copy if it comes in one chunk.
async fn read_whole_body(
    response: &mut Response,
    length: usize,
    limit: usize,
    reservation: &mut BorrowedReservation<'_>,
) -> Result<Option<Bytes>, Cause> {
    if length > limit {
        return Err(Cause::Malformed(WireError::TooLarge(limit)));
    }
    let Some(first) = response.chunk().await? else { return Ok(None) };
    if first.len() >= length {
        return Ok(Some(first));
    }
    reserve(reservation, length)?;
    let mut body = BytesMut::with_capacity(length);
    body.extend_from_slice(&first);
    drop(first);
    let mut pacer = Pacer::default();
    while let Some(chunk) = response.chunk().await? {
        body.extend_from_slice(&chunk);
        pacer.after_read(chunk.len()).await;
    }
    Ok(Some(body.freeze()))
}

/// Counts `bytes` against `limits.buffered_bytes`.
fn reserve(reservation: &mut BorrowedReservation<'_>, bytes: usize) -> Result<(), Cause> {
    if reservation.resize(bytes) { Ok(()) } else { Err(Cause::OverBudget) }
}

/// Reads an event stream.
pub(super) struct EventReader {
    pub framer: EventFramer,
    pub response: Response,
    limit: usize,
    /// Whether the stream serves many requests. A shared stream reads past an oversized event,
    /// where the stream of one request gives up.
    is_shared: bool,
    ended: bool,
    /// Counts the bytes read, since a stream of comments or other events yields no item.
    pacer: Pacer,
    last_chunk_bytes: usize,
}

impl EventReader {
    pub fn new(response: Response, limit: usize, is_shared: bool) -> Self {
        let (framer, pacer) = (EventFramer::new(limit), Pacer::default());
        Self { framer, response, limit, is_shared, ended: false, pacer, last_chunk_bytes: 0 }
    }

    pub async fn next(
        &mut self,
        reservation: &mut BorrowedReservation<'_>,
    ) -> Result<Option<StreamItem>, Cause> {
        loop {
            while let Some(event) = self.framer.next_event() {
                let event = match event {
                    Ok(event) => event,
                    Err(invalid) => return Ok(Some(StreamItem::Invalid(invalid))),
                };
                match event.name.as_deref().map(<[u8]>::trim_ascii) {
                    // The Python SDK has sent a request's error under the name `error`.
                    None | Some(b"message" | b"" | b"error") => {
                        return Ok(Some(StreamItem::Text(event.data)));
                    }
                    Some(b"endpoint") => return Ok(Some(StreamItem::Endpoint(event.data))),
                    Some(_) => {}
                }
            }
            if self.ended {
                return Ok(None);
            }
            if self.framer.is_overflowing() && !self.is_shared {
                return Err(Cause::Malformed(WireError::TooLarge(self.limit)));
            }
            if self.framer.endless().is_some() {
                return Err(Cause::endless_message());
            }
            reserve(reservation, self.framer.held())?;
            self.pacer.after_read(std::mem::take(&mut self.last_chunk_bytes)).await;
            match self.response.chunk().await? {
                Some(chunk) => {
                    self.last_chunk_bytes = chunk.len();
                    self.framer.push(&chunk);
                }
                None => {
                    self.ended = true;
                    self.framer.end();
                }
            }
        }
    }
}
