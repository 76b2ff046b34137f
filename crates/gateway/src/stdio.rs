//! The stdio transport: serves one client on a pair of pipes.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;

use bytes::Buf;
use mcpool::internal::calls::Pacer;
use mcpool::internal::time::timeout;
use mcpool_wire::framing::{Packet, StdioFramer};
use mcpool_wire::{FrameBuilder, Kind};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio_util::task::TaskTracker;

use crate::auth::Access;
use crate::mcp::{McpService, OutboundQueue, Session, SessionId, accept_piped, parse_packet};

/// The least that the read buffer grows by.
const READ_BYTES: usize = 16 * 1024;
/// Queued messages are joined into one write until it has this size.
const BATCH_BYTES: usize = 64 * 1024;

/// Serves the client until its input ends, its output fails or shutdown begins.
pub(crate) async fn serve(
    mcp: &Arc<McpService>,
    access: Access,
    input: impl AsyncRead + Unpin,
    output: impl AsyncWrite + Unpin,
) {
    let Ok(session) = SessionId::random().map(|name| Session::new(name, access)) else { return };
    let calls = TaskTracker::new();
    let mut writing = pin!(write(&session.queue, output));
    let is_writable = tokio::select! {
        _ = mcp.draining.run_until_cancelled(read(mcp, &session, &calls, input)) => true,
        () = &mut writing => false,
        () = session.follow_roots() => false,
    };
    if is_writable {
        session.close_input();
        calls.close();
        let finishing = async {
            calls.wait().await;
            session.queue.close();
        };
        let _ = timeout(mcp.limits.drain, async { tokio::join!(finishing, writing) }).await;
    }
    session.end();
}

/// Reads messages until the input ends, and spawns a task for each request.
async fn read(
    mcp: &Arc<McpService>,
    session: &Arc<Session>,
    calls: &TaskTracker,
    mut input: impl AsyncRead + Unpin,
) {
    let limits = &mcp.limits;
    let (mut framer, mut open) = (StdioFramer::new(limits.message_bytes), true);
    let mut pacer = Pacer::default();
    while open {
        let buffer = framer.buffer();
        if buffer.capacity() - buffer.len() < READ_BYTES / 4 {
            buffer.reserve(READ_BYTES.max(buffer.len()));
        }
        let count = input.read_buf(buffer).await.unwrap_or(0);
        open = count > 0;
        if !open {
            framer.end();
        }
        while let Some(text) = framer.next_text() {
            let packet = match text {
                Ok(text) => parse_packet(mcp, &session.access, text).await,
                Err(invalid) => Packet::Single(Err(invalid)),
            };
            let is_request =
                matches!(&packet, Packet::Single(Ok(it)) if it.kind() == Kind::Request);
            if let Some(work) = accept_piped(mcp, session, &session.access, packet) {
                calls.spawn(work);
            }
            // Backpressure: stop reading requests while the client does not read responses.
            session.queue.wait_for_space().await;
            pacer.after_message(is_request).await;
        }
        pacer.after_read(count).await;
    }
}

/// Writes queued messages, one a line, until the queue closes or a write fails.
async fn write(queue: &Arc<OutboundQueue>, mut output: impl AsyncWrite + Unpin) {
    let mut reader = queue.read_from(None);
    while let Some((_, first)) = poll_fn(|context| reader.poll_next(context)).await {
        let mut lines = FrameBuilder::for_copy_of(first.remaining(), 1);
        let (mut next, mut bytes) = (Some(first), 0);
        while let Some(frame) = next {
            bytes += frame.remaining();
            lines.append(&frame).push(b"\n");
            next = if bytes < BATCH_BYTES { reader.try_next() } else { None };
        }
        if output.write_all_buf(&mut lines.finish()).await.is_err() || output.flush().await.is_err()
        {
            return;
        }
    }
}
