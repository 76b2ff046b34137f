//! The response bodies of a scripted HTTP server.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use tokio::sync::mpsc::UnboundedReceiver;

use super::http_service::HttpService;
use super::protocol::Frame;
use crate::Quirk;

pub type Body = UnsyncBoxBody<Bytes, io::Error>;

static FILLER: [u8; 64 * 1024] = [b'x'; 64 * 1024];

pub fn whole(text: impl Into<Bytes>) -> Body {
    Full::new(text.into()).map_err(io::Error::other).boxed_unsync()
}

/// A body that begins with `start` and never ends.
pub fn endless(start: String) -> Body {
    let chunks = stream::iter([start.into()]).chain(stream::repeat(Bytes::from_static(&FILLER)));
    StreamBody::new(chunks.map(|chunk| Ok(hyper::body::Frame::data(chunk)))).boxed_unsync()
}

/// An event stream that is fed by [`Frame`]s.
pub struct Events {
    service: Arc<HttpService>,
    frames: Option<UnboundedReceiver<Frame>>,
    chunks: VecDeque<io::Result<Bytes>>,
    /// Whether the stream belongs to one request.
    ends_at_reply: bool,
    endless: bool,
}

impl Events {
    pub fn new(
        service: &Arc<HttpService>,
        frames: UnboundedReceiver<Frame>,
        ends_at_reply: bool,
    ) -> Self {
        let script = service.protocol.script();
        let lingers = script.has(Quirk::LeavesStreamsOpen) || script.has(Quirk::JsonLines);
        let mut events = Self {
            service: service.clone(),
            frames: Some(frames),
            chunks: VecDeque::new(),
            ends_at_reply: ends_at_reply && !lingers,
            endless: false,
        };
        if script.has(Quirk::EmptyEvent) {
            events.write(": hello\n\nid: primer\ndata: \n\n");
        }
        events
    }

    pub fn write(&mut self, text: &str) {
        let script = self.service.protocol.script();
        let text = match (script.has(Quirk::CrLf), script.has(Quirk::Cr)) {
            (true, _) => text.replace('\n', "\r\n"),
            (_, true) => text.replace('\n', "\r"),
            _ => text.to_owned(),
        };
        if script.has(Quirk::SplitsLineEnds) {
            let pieces = text.split_inclusive(['\r', '\n']);
            self.chunks.extend(pieces.map(|piece| Ok(piece.to_owned().into())));
        } else {
            self.chunks.push_back(Ok(text.into()));
        }
    }

    pub fn push(&mut self, frame: Frame) {
        let ends = self.ends_at_reply && matches!(frame, Frame::Reply(_));
        match frame {
            Frame::Message(text) | Frame::Reply(text) => {
                if self.service.protocol.script().has(Quirk::JsonLines) {
                    self.write(&format!("{text}\n"));
                } else {
                    self.write(&format!(
                        "event: message\ndata: {}\n\n",
                        text.replace('\n', "\ndata: ")
                    ));
                }
            }
            Frame::Endless(start) => {
                self.write(&format!("data: {start}"));
                self.endless = true;
            }
            Frame::Suspend => {
                let id = self.service.suspend(self.frames.take().expect("a live stream"));
                self.write(&format!("id: {id}\nretry: 10\ndata:\n\n"));
            }
            Frame::HangUp | Frame::Status(_) => self.frames = None,
            Frame::Die => self.chunks.push_back(Err(io::ErrorKind::ConnectionAborted.into())),
        }
        if ends {
            self.frames = None;
        }
    }

    async fn next(&mut self) -> Option<io::Result<Bytes>> {
        let script = self.service.protocol.script();
        loop {
            if let Some(chunk) = self.chunks.pop_front() {
                if script.has(Quirk::SplitsLineEnds) {
                    tokio::time::sleep(Duration::from_millis(2)).await;
                }
                return Some(chunk);
            }
            if self.endless {
                return Some(Ok(Bytes::from_static(&FILLER)));
            }
            match self.frames.as_mut()?.recv().await {
                Some(frame) => self.push(frame),
                None if script.has(Quirk::LeavesStreamsOpen) || script.has(Quirk::JsonLines) => {
                    return std::future::pending().await;
                }
                None => return None,
            }
        }
    }

    pub fn into_body(self) -> Body {
        let chunks = stream::unfold(self, |mut events| async move {
            Some((events.next().await?.map(hyper::body::Frame::data), events))
        });
        StreamBody::new(chunks).boxed_unsync()
    }
}
