//! One client on a pair of pipes.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;

use bytes::Buf;
use mcpool_wire::FrameBuilder;
use mcpool_wire::framing::{self, Packet, StdioFramer};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::timeout;
use tokio_util::task::TaskTracker;

use crate::Shared;
use crate::auth::Access;
use crate::mcp::{Name, Outlet, Session};

const READ_BYTES: usize = 16 * 1024;
const BATCH_BYTES: usize = 64 * 1024;

pub(crate) async fn serve(
    shared: &Arc<Shared>,
    access: Access,
    input: impl AsyncRead + Unpin,
    output: impl AsyncWrite + Unpin,
) {
    let Ok(session) = Name::random().map(|name| Session::new(name, access)) else { return };
    let calls = TaskTracker::new();
    let mut writing = pin!(write(&session.outlet, output));
    let is_writable = tokio::select! {
        _ = shared.draining.run_until_cancelled(read(shared, &session, &calls, input)) => true,
        () = &mut writing => false,
    };
    if is_writable {
        session.hang_up();
        calls.close();
        let finishing = async {
            calls.wait().await;
            session.outlet.close();
        };
        let _ =
            timeout(shared.pool.limits().drain, async { tokio::join!(finishing, writing) }).await;
    }
    session.end();
}

async fn read(
    shared: &Arc<Shared>,
    session: &Arc<Session>,
    calls: &TaskTracker,
    mut input: impl AsyncRead + Unpin,
) {
    let limits = shared.pool.limits();
    let (mut framer, mut open) = (StdioFramer::new(limits.message_bytes), true);
    while open {
        let buffer = framer.buffer();
        if buffer.capacity() - buffer.len() < READ_BYTES / 4 {
            buffer.reserve(READ_BYTES.max(buffer.len()));
        }
        open = input.read_buf(buffer).await.is_ok_and(|count| count > 0);
        if !open {
            framer.end();
        }
        while let Some(text) = framer.next_text() {
            let packet = text.map_or_else(
                |invalid| Packet::Single(Err(invalid)),
                |text| framing::from_client(text, limits.json_depth),
            );
            if let Some(work) = session.accept_piped(shared, packet) {
                calls.spawn(work);
            }
            // A client that does not read is not read either.
            session.outlet.room().await;
        }
    }
}

async fn write(outlet: &Arc<Outlet>, mut output: impl AsyncWrite + Unpin) {
    let mut reader = outlet.read_from(None);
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
