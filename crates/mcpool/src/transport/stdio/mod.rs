//! The stdio transport.

mod outbox;

use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use mcpool_wire::framing::{self, Invalid, StdioFramer};
use mcpool_wire::{Bounds, Frame, Message};
use parking_lot::Mutex;
use tokio::io::AsyncReadExt;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use self::outbox::Outbox;
use super::Receiver;
use crate::base::redact::Redactor;
use crate::config::CommandSpec;
use crate::net::{Cause, Fault};
use crate::process::{Child, SpawnError, Stdin, Stdout};
use crate::shared_io::SharedIo;

const READ_BYTES: usize = 16 * 1024;
/// How long one end of a dying child (its exit, its pipes) is awaited after the other.
const LAST_GASP: Duration = Duration::from_millis(250);

pub(crate) struct Pipe {
    outbox: Arc<Outbox>,
    pid: u32,
    /// The task that reads owns the child, and stops it by ending.
    child: Weak<Child>,
    unstarted: Mutex<Option<(Arc<Child>, Stdin, Stdout)>>,
    bounds: Bounds,
    closed: CancellationToken,
    gone: CancellationToken,
}

impl From<SpawnError> for Cause {
    fn from(error: SpawnError) -> Self {
        match error.is_permanent() {
            true => Self::Misconfigured(error.to_string()),
            false => Self::Unreachable(error.to_string()),
        }
    }
}

impl Pipe {
    pub async fn open(
        io: &SharedIo,
        label: &str,
        launch: &CommandSpec,
        redactor: Arc<Redactor>,
    ) -> Result<Self, Cause> {
        let (child, stdin, stdout) = io.spawner.spawn(label, launch, redactor).await?;
        let (child, bounds) = (Arc::new(child), io.bounds());
        Ok(Self {
            outbox: Arc::new(Outbox::new(bounds.bytes.max(io.limits.buffered_bytes / 4))),
            pid: child.pid(),
            child: Arc::downgrade(&child),
            unstarted: Mutex::new(Some((child, stdin, stdout))),
            bounds,
            closed: CancellationToken::new(),
            gone: CancellationToken::new(),
        })
    }

    pub(super) fn start(&self, receiver: Weak<dyn Receiver>) {
        let Some((child, stdin, stdout)) = self.unstarted.lock().take() else { return };
        let (outbox, closed) = (self.outbox.clone(), self.closed.clone());
        let writer =
            tokio::spawn(closed.run_until_cancelled_owned(async move { outbox.pump(stdin).await }));
        let (outbox, bounds) = (self.outbox.clone(), self.bounds);
        let (closed, gone) = (self.closed.clone(), self.gone.clone().drop_guard());
        tokio::spawn(async move {
            let serving = async {
                // A grandchild may hold the pipe open, so its end is not the only sign of death.
                let dying = async {
                    tokio::select! { _ = child.exited() => {}, _ = writer => {} }
                    outbox.seal();
                    sleep(LAST_GASP).await;
                };
                let outcome = tokio::select! {
                    biased;
                    outcome = read(stdout, bounds, &receiver) => outcome,
                    () = dying => Ok(()),
                };
                outbox.seal();
                let cause = match outcome {
                    Ok(()) => Cause::Exited(describe_end(&child).await),
                    Err(cause) => cause,
                };
                receiver.upgrade().inspect(|receiver| receiver.closed(cause));
            };
            closed.run_until_cancelled(serving).await;
            if let Some(child) = Arc::into_inner(child) {
                child.stop().await;
            }
            drop(gone);
        });
    }

    pub(super) fn send(&self, id: Option<u64>, frame: Frame) -> Result<(), Fault> {
        self.outbox.push(id, frame)
    }

    pub(super) fn retract(&self, id: u64) -> bool {
        self.outbox.retract(id)
    }

    pub(super) fn close(&self) {
        self.outbox.seal();
        self.closed.cancel();
    }

    pub fn pid(&self) -> u32 {
        self.pid
    }

    /// Resolves once the child has been stopped.
    pub fn gone(&self) -> impl Future<Output = ()> + use<> {
        self.gone.clone().cancelled_owned()
    }

    /// Appends a line to the server's log.
    pub fn note(&self, line: &str) {
        if let Some(child) = self.child.upgrade() {
            child.log_line(line);
        }
    }

    /// The end of the child's stderr, as a clause to append to an error.
    pub async fn last_words(&self) -> String {
        match self.child.upgrade() {
            Some(child) => last_words(&child).await,
            None => String::new(),
        }
    }
}

async fn read(
    mut stdout: Stdout,
    bounds: Bounds,
    receiver: &Weak<dyn Receiver>,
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
        let Some(receiver) = receiver.upgrade() else { break };
        while let Some(text) = framer.next_text() {
            match text {
                Ok(text) => deliver(text, bounds.depth, &*receiver),
                Err(invalid) => receiver.receive(Err(invalid), None),
            }
            // A burst must let the calls empty their mailboxes.
            tokio::task::consume_budget().await;
        }
        if let Some(invalid) = framer.endless() {
            receiver.receive(Err(invalid), None);
            return Err(Cause::endless_message());
        }
    }
    Ok(())
}

fn deliver(text: Bytes, depth: usize, receiver: &dyn Receiver) {
    let is_prose = !text.trim_ascii_start().starts_with(b"{");
    for parsed in framing::from_server(text.clone(), depth) {
        let is_junk = is_prose && matches!(parsed, Err(Invalid { id: None, .. }));
        receiver.receive(parsed, None);
        if is_junk && let Some(reply) = reply_after_banner(&text, depth) {
            return receiver.receive(Ok(reply), None);
        }
    }
}

/// A banner that lacks its line end puts the next reply on its line.
fn reply_after_banner(line: &Bytes, depth: usize) -> Option<Message> {
    let start = memchr::memmem::find(line, b"{\"")?;
    let message = Message::parse(line.slice(start..), depth).ok()?;
    (message.is_reply() && message.get(mcpool_wire::Key::Jsonrpc).is_some()).then_some(message)
}

async fn describe_end(child: &Child) -> String {
    let end = match timeout(LAST_GASP, child.exited()).await {
        Ok(exit) => exit.to_string(),
        Err(_) => "closed its standard input or output".to_owned(),
    };
    end + &last_words(child).await
}

async fn last_words(child: &Child) -> String {
    match child.stderr_tail().await.trim() {
        "" => String::new(),
        words => format!("; its last output was: {words}"),
    }
}
