//! The stdio transport: one message to a line, over a child's stdin and stdout.

#[cfg(test)]
pub(crate) mod memory;
mod outbox;
mod reader;

use std::sync::{Arc, Weak};
use std::time::Duration;

use mcpool_wire::{Bounds, Frame};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::sync::CancellationToken;

use self::outbox::Outbox;
use self::reader::read_messages;
use super::MessageHandler;
use crate::base::deadline::{Deadline, timeout};
use crate::base::redact::Redactor;
use crate::config::CommandSpec;
use crate::net::{Cause, Fault};
use crate::process::{Child, SpawnError};
use crate::shared_io::SharedIo;

/// A dying child exits and closes its pipes in either order. This is the wait for the second sign.
const EXIT_GRACE: Duration = Duration::from_millis(250);

/// The process at the other end of the streams. Tests run the transport without a real one.
trait ServerProcess: Send + Sync + 'static {
    /// Resolves when the process has exited.
    fn wait(&self) -> impl Future<Output = ()> + Send;

    /// Says how the process ended, as a clause that follows "its process".
    fn describe_end(&self) -> impl Future<Output = String> + Send;

    /// Ends the process and all that it started.
    fn shutdown(self) -> impl Future<Output = ()> + Send;
}

impl ServerProcess for Child {
    async fn wait(&self) {
        self.exited().await;
    }

    async fn describe_end(&self) -> String {
        let end = match timeout(EXIT_GRACE, self.exited()).await {
            Ok(exit) => exit.to_string(),
            Err(_) => "closed its standard input or output".to_owned(),
        };
        end + &stderr_clause(self).await
    }

    async fn shutdown(self) {
        self.stop().await;
    }
}

/// Spawns a transport's tasks. It owns the process and its streams until then.
type SpawnTasks = Box<dyn FnOnce(&StdioTransport, Weak<dyn MessageHandler>) + Send>;

/// A connection to a child process, with one task that writes and one that reads.
pub(crate) struct StdioTransport {
    outbox: Arc<Outbox>,
    pid: u32,
    /// Weak, because the reading task owns the child and stops it when the task ends.
    child: Weak<Child>,
    unstarted: Mutex<Option<SpawnTasks>>,
    bounds: Bounds,
    closed: CancellationToken,
    /// Cancelled once the child has been stopped.
    stopped: CancellationToken,
}

impl From<SpawnError> for Cause {
    fn from(error: SpawnError) -> Self {
        match error.is_permanent() {
            true => Self::Misconfigured(error.to_string()),
            false => Self::Unreachable(error.to_string()),
        }
    }
}

impl StdioTransport {
    /// Starts the child. Nothing is read or written until [`Self::start`].
    pub async fn open(
        io: &SharedIo,
        label: &str,
        launch: &CommandSpec,
        redactor: Arc<Redactor>,
    ) -> Result<Self, Cause> {
        #[cfg(test)]
        if let Some(transport) = memory::connect(io) {
            return Ok(transport);
        }
        let (child, stdin, stdout) = io.spawner.spawn(label, launch, redactor).await?;
        let child = Arc::new(child);
        let (pid, weak) = (child.pid(), Arc::downgrade(&child));
        Ok(Self { pid, child: weak, ..Self::new(io, child, stdin, stdout) })
    }

    fn new(
        io: &SharedIo,
        process: Arc<impl ServerProcess>,
        stdin: impl AsyncWrite + Unpin + Send + 'static,
        stdout: impl AsyncRead + Unpin + Send + 'static,
    ) -> Self {
        let bounds = io.bounds();
        let spawn: SpawnTasks =
            Box::new(|this, handler| this.spawn_tasks(process, stdin, stdout, handler));
        Self {
            outbox: Arc::new(Outbox::new(bounds.bytes.max(io.limits.buffered_bytes / 4))),
            pid: 0,
            child: Weak::new(),
            unstarted: Mutex::new(Some(spawn)),
            bounds,
            closed: CancellationToken::new(),
            stopped: CancellationToken::new(),
        }
    }

    pub(super) fn start(&self, handler: Weak<dyn MessageHandler>) {
        let Some(spawn_tasks) = self.unstarted.lock().take() else { return };
        spawn_tasks(self, handler);
    }

    fn spawn_tasks(
        &self,
        process: Arc<impl ServerProcess>,
        stdin: impl AsyncWrite + Unpin + Send + 'static,
        stdout: impl AsyncRead + Unpin + Send + 'static,
        handler: Weak<dyn MessageHandler>,
    ) {
        let (outbox, closed) = (self.outbox.clone(), self.closed.clone());
        let writer = tokio::spawn(
            closed.run_until_cancelled_owned(async move { outbox.write_to(stdin).await }),
        );
        let (outbox, bounds) = (self.outbox.clone(), self.bounds);
        let (closed, stopped) = (self.closed.clone(), self.stopped.clone().drop_guard());
        tokio::spawn(async move {
            let serving = async {
                // A grandchild may hold stdout open, so the end of stdout is not the only sign that
                // the child is dead.
                let parsing = tokio::sync::Mutex::new(());
                let dying = async {
                    tokio::select! { () = process.wait() => {}, _ = writer => {} }
                    outbox.close();
                    Deadline::after(EXIT_GRACE).await;
                    // A large last reply may take longer than that to parse.
                    drop(parsing.lock().await);
                };
                let outcome = tokio::select! {
                    biased;
                    outcome = read_messages(stdout, bounds, &handler, &parsing) => outcome,
                    () = dying => Ok(()),
                };
                outbox.close();
                let cause = match outcome {
                    Ok(()) => Cause::Exited(process.describe_end().await),
                    Err(cause) => cause,
                };
                handler.upgrade().inspect(|handler| handler.on_close(cause));
            };
            closed.run_until_cancelled(serving).await;
            if let Some(process) = Arc::into_inner(process) {
                process.shutdown().await;
            }
            drop(stopped);
        });
    }

    /// Queues a message. `id` is set for a request, which can then be retracted.
    pub(super) fn send(&self, id: Option<u64>, frame: Frame) -> Result<(), Fault> {
        self.outbox.push(id, frame)
    }

    pub(super) fn retract(&self, id: u64) -> bool {
        self.outbox.retract(id)
    }

    pub(super) fn close(&self) {
        self.outbox.close();
        self.closed.cancel();
    }

    pub fn pid(&self) -> u32 {
        self.pid
    }

    /// Resolves once the child has been stopped.
    pub fn stopped(&self) -> impl Future<Output = ()> + use<> {
        self.stopped.clone().cancelled_owned()
    }

    /// Appends a line to the server's log.
    pub fn append_to_log(&self, line: &str) {
        if let Some(child) = self.child.upgrade() {
            child.log_line(line);
        }
    }

    /// The end of the child's stderr, as a clause to append to an error.
    pub async fn stderr_clause(&self) -> String {
        match self.child.upgrade() {
            Some(child) => stderr_clause(&child).await,
            None => String::new(),
        }
    }
}

async fn stderr_clause(child: &Child) -> String {
    match child.stderr_tail().await.trim() {
        "" => String::new(),
        text => format!("; its last output was: {text}"),
    }
}
