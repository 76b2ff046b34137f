//! Reads messages from a child's stdout.

use std::sync::Weak;

use bytes::Bytes;
use mcpool_wire::framing::{self, Invalid, StdioFramer};
use mcpool_wire::{Bounds, Message};
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::net::Cause;
use crate::transport::MessageHandler;

const READ_BYTES: usize = 16 * 1024;

/// Passes each message to the handler, until stdout ends or the handler is gone.
pub(super) async fn read_messages(
    mut stdout: impl AsyncRead + Unpin,
    bounds: Bounds,
    handler: &Weak<dyn MessageHandler>,
) -> Result<(), Cause> {
    let mut framer = StdioFramer::new(bounds.bytes);
    let mut open = true;
    while open {
        let buffer = framer.buffer();
        if buffer.capacity() - buffer.len() < READ_BYTES / 4 {
            buffer.reserve(READ_BYTES.max(buffer.len()));
        }
        open = stdout.read_buf(buffer).await.is_ok_and(|count| count > 0);
        if !open {
            framer.end();
        }
        let Some(handler) = handler.upgrade() else { break };
        while let Some(text) = framer.next_text() {
            match text {
                Ok(text) => deliver(text, bounds.depth, &*handler),
                Err(invalid) => handler.on_message(Err(invalid), None),
            }
            // Yield during a burst, so that the calls can empty their mailboxes.
            tokio::task::consume_budget().await;
        }
        if let Some(invalid) = framer.endless() {
            handler.on_message(Err(invalid), None);
            return Err(Cause::endless_message());
        }
    }
    Ok(())
}

fn deliver(text: Bytes, depth: usize, handler: &dyn MessageHandler) {
    let is_prose = !text.trim_ascii_start().starts_with(b"{");
    for parsed in framing::from_server(text.clone(), depth) {
        let is_junk = is_prose && matches!(parsed, Err(Invalid { id: None, .. }));
        handler.on_message(parsed, None);
        if is_junk && let Some(reply) = reply_after_banner(&text, depth) {
            return handler.on_message(Ok(reply), None);
        }
    }
}

/// Finds a reply on the same line as a banner, where it lands if the banner has no line end.
fn reply_after_banner(line: &Bytes, depth: usize) -> Option<Message> {
    let start = memchr::memmem::find(line, b"{\"")?;
    let message = Message::parse(line.slice(start..), depth).ok()?;
    (message.is_reply() && message.get(mcpool_wire::Key::Jsonrpc).is_some()).then_some(message)
}
