//! Reads messages from a child's stdout.

use std::ops::ControlFlow;
use std::sync::Weak;

use bytes::Bytes;
use mcpool_wire::framing::{Invalid, StdioFramer};
use mcpool_wire::{Bounds, Message};
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::base::pacer::Pacer;
use crate::base::workers::Job;
use crate::net::Cause;
use crate::transport::MessageHandler;
use crate::transport::messages::for_each_message;

const READ_BYTES: usize = 16 * 1024;

/// Passes each message to the handler, until stdout ends or the handler is gone. `parsing` is
/// held while a large text is parsed.
pub(super) async fn read_messages(
    mut stdout: impl AsyncRead + Unpin,
    bounds: Bounds,
    handler: &Weak<dyn MessageHandler>,
    parsing: &tokio::sync::Mutex<()>,
) -> Result<(), Cause> {
    let mut framer = StdioFramer::new(bounds.bytes);
    let (mut open, mut pacer) = (true, Pacer::default());
    while open {
        let buffer = framer.buffer();
        if buffer.capacity() - buffer.len() < READ_BYTES / 4 {
            buffer.reserve(READ_BYTES.max(buffer.len()));
        }
        let count = stdout.read_buf(buffer).await.unwrap_or(0);
        open = count > 0;
        if !open {
            framer.end();
        }
        let Some(handler) = handler.upgrade() else { break };
        while let Some(text) = framer.next_text() {
            match text {
                Ok(text) => {
                    let _parsing = Job::is_large(text.len()).then(|| parsing.try_lock());
                    deliver(text, bounds.depth, &*handler, &mut pacer).await;
                }
                Err(invalid) => handler.on_message(Err(invalid), None),
            }
        }
        if let Some(invalid) = framer.endless() {
            handler.on_message(Err(invalid), None);
            return Err(Cause::endless_message());
        }
        drop(handler);
        pacer.after_read(count).await;
    }
    Ok(())
}

async fn deliver(text: Bytes, depth: usize, handler: &dyn MessageHandler, pacer: &mut Pacer) {
    let line = (!text.trim_ascii_start().starts_with(b"{")).then(|| text.clone());
    let (mut has_junk, mut has_message) = (false, false);
    for_each_message(text, depth, pacer, |parsed| {
        has_junk |= matches!(parsed, Err(Invalid { id: None, .. }));
        has_message |= parsed.is_ok();
        handler.on_message(parsed, None);
        ControlFlow::<()>::Continue(())
    })
    .await;
    if let Some(line) = line.filter(|_| has_junk && !has_message) {
        let is_large = Job::is_large(line.len());
        let found = Job::Message.run_if(is_large, move || reply_after_banner(&line, depth)).await;
        if let Some(reply) = found {
            handler.on_message(Ok(reply), None);
        }
    }
}

/// Finds a reply on the same line as a banner, where it lands if the banner has no line end.
fn reply_after_banner(line: &Bytes, depth: usize) -> Option<Message> {
    let start = memchr::memmem::find(line, b"{\"")?;
    let message = Message::parse(line.slice(start..), depth).ok()?;
    (message.is_reply() && message.get(mcpool_wire::Key::Jsonrpc).is_some()).then_some(message)
}
