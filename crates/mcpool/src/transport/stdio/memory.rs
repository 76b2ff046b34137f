//! The stdio transport over in-memory streams, for tests on Tokio's paused clock.
//!
//! The framing, the outbox and both tasks are the real ones. Only the process is missing.

use std::cell::RefCell;
use std::future::pending;
use std::sync::Arc;

use tokio::io::{DuplexStream, duplex, split};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::{ServerProcess, StdioTransport};
use crate::shared_io::SharedIo;

/// The size of a default pipe on Linux.
const PIPE_BYTES: usize = 64 * 1024;

thread_local! {
    static LISTENER: RefCell<Option<UnboundedSender<DuplexStream>>> = const { RefCell::new(None) };
}

/// Takes the place of every process that this thread would start, until the receiver is dropped.
/// The receiver gets the server's end of each connection. Dropping that end is the server's exit.
pub(crate) fn listen() -> UnboundedReceiver<DuplexStream> {
    let (sender, receiver) = unbounded_channel();
    LISTENER.set(Some(sender));
    receiver
}

/// Connects to this thread's listener, if it has one.
pub(super) fn connect(io: &SharedIo) -> Option<StdioTransport> {
    let listener = LISTENER.with_borrow(Clone::clone)?;
    let (client, server) = duplex(PIPE_BYTES);
    listener.send(server).ok()?;
    let (stdout, stdin) = split(client);
    Some(StdioTransport::new(io, Arc::new(NoProcess), stdin, stdout))
}

struct NoProcess;

impl ServerProcess for NoProcess {
    async fn wait(&self) {
        pending().await
    }

    async fn describe_end(&self) -> String {
        "exited".to_owned()
    }

    async fn shutdown(self) {}
}
