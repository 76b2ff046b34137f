//! Reading the texts of messages from a response, whichever way it is framed.

use bytes::{Bytes, BytesMut};
use mcpool_wire::WireError;
use mcpool_wire::framing::{BodyFramer, EventFramer, Invalid};

use crate::base::budget::Claim;
use crate::net::{Cause, Response};

pub(super) const EVENT_STREAM: &str = "text/event-stream";

pub(super) enum Piece {
    Text(Bytes),
    /// The event by which a legacy SSE server says where to post.
    Endpoint(Bytes),
    Invalid(Invalid),
}

/// Reads a JSON body.
pub(super) struct JsonBody {
    framer: BodyFramer,
    limit: usize,
}

impl JsonBody {
    pub fn new(limit: usize) -> Self {
        Self { framer: BodyFramer::new(limit), limit }
    }

    pub async fn next(
        &mut self,
        response: &mut Response,
        claim: &mut Claim<'_>,
    ) -> Result<Option<Bytes>, Cause> {
        if let Some(length) = response.length() {
            return whole(response, length, self.limit, claim).await;
        }
        loop {
            if let Some(text) = self.framer.next_text().map_err(Cause::Malformed)? {
                return Ok(Some(text));
            }
            match response.chunk().await? {
                Some(chunk) => self.framer.push(&chunk),
                None => {
                    return Ok(
                        Some(self.framer.rest()).filter(|rest| !rest.trim_ascii().is_empty())
                    );
                }
            }
            cover(claim, self.framer.held())?;
        }
    }
}

async fn whole(
    response: &mut Response,
    length: usize,
    limit: usize,
    claim: &mut Claim<'_>,
) -> Result<Option<Bytes>, Cause> {
    if length > limit {
        return Err(Cause::Malformed(WireError::TooLarge(limit)));
    }
    let Some(first) = response.chunk().await? else { return Ok(None) };
    if first.len() >= length {
        return Ok(Some(first));
    }
    cover(claim, length)?;
    let mut body = BytesMut::with_capacity(length);
    body.extend_from_slice(&first);
    drop(first);
    while let Some(chunk) = response.chunk().await? {
        body.extend_from_slice(&chunk);
    }
    Ok(Some(body.freeze()))
}

fn cover(claim: &mut Claim<'_>, bytes: usize) -> Result<(), Cause> {
    if claim.cover(bytes) { Ok(()) } else { Err(Cause::OverBudget) }
}

/// Reads an event stream.
pub(super) struct Events {
    pub framer: EventFramer,
    pub response: Response,
    limit: usize,
    /// A stream that serves one request gives up on an oversized event. A shared one reads past it.
    is_shared: bool,
    ended: bool,
}

impl Events {
    pub fn new(response: Response, limit: usize, is_shared: bool) -> Self {
        Self { framer: EventFramer::new(limit), response, limit, is_shared, ended: false }
    }

    pub async fn next(&mut self, claim: &mut Claim<'_>) -> Result<Option<Piece>, Cause> {
        loop {
            while let Some(event) = self.framer.next_event() {
                let event = match event {
                    Ok(event) => event,
                    Err(invalid) => return Ok(Some(Piece::Invalid(invalid))),
                };
                match event.name.as_deref().map(<[u8]>::trim_ascii) {
                    None | Some(b"message" | b"") => return Ok(Some(Piece::Text(event.data))),
                    Some(b"endpoint") => return Ok(Some(Piece::Endpoint(event.data))),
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
            cover(claim, self.framer.held())?;
            match self.response.chunk().await? {
                Some(chunk) => self.framer.push(&chunk),
                None => {
                    self.ended = true;
                    self.framer.end();
                }
            }
        }
    }
}
