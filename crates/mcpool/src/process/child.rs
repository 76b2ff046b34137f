//! One child process, from its start until it and its descendants are gone.

use std::fmt;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join;
use tokio::process::{Child as Process, ChildStderr};
use tokio::sync::{oneshot, watch};
use tokio::time::sleep;
use tokio_util::task::TaskTracker;

use super::platform::{self, ProcessTree};
use super::sandbox::ScratchDir;
use super::stderr::StderrCapture;
use crate::base::deadline::timeout;

/// How long a child may take to exit after its stdin closes. The official SDKs need far less.
const EOF_GRACE: Duration = Duration::from_millis(500);
/// How long a child may clean up between TERM and KILL.
const TERM_GRACE: Duration = Duration::from_secs(2);
/// How long to wait after KILL, which is immediate unless a process is stuck in the kernel.
const KILL_WAIT: Duration = Duration::from_secs(1);
/// How often to check whether a process group is empty, since no event says so.
const GROUP_POLL: Duration = Duration::from_millis(10);
/// How long to wait for the end of a dead child's stderr. What the child wrote is already in the
/// pipe, but a grandchild may keep the pipe open.
const STDERR_WAIT: Duration = Duration::from_millis(100);

/// How a child ended. `None` if something else in this process reaped the child.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Exit(Option<ExitStatus>);

impl Exit {
    pub(crate) fn is_success(self) -> bool {
        self.0.is_some_and(|status| status.success())
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let code = self.0.and_then(|status| status.code());
        match (code, self.0.and_then(platform::fatal_signal)) {
            (Some(code), _) => write!(f, "exited with status {code}"),
            (None, Some(signal)) => write!(f, "was killed by {signal}"),
            (None, None) => f.write_str("exited"),
        }
    }
}

/// A running server. Dropping it stops the server in the background.
pub(crate) struct Child {
    pid: u32,
    /// The child's exit. The channel closes once the whole process tree is gone.
    exit: watch::Receiver<Option<Exit>>,
    capture: Arc<StderrCapture>,
    /// Never sent on: dropping it stops the child.
    keep_running: oneshot::Sender<()>,
}

impl Child {
    /// Starts the background task that reads the child's stderr, reaps it and cleans up after it.
    pub(super) fn supervise(
        tasks: &TaskTracker,
        pid: u32,
        process: Process,
        tree: ProcessTree,
        stderr: ChildStderr,
        capture: StderrCapture,
        scratch: Option<ScratchDir>,
    ) -> Self {
        let capture = Arc::new(capture);
        let (keep_running, stop) = oneshot::channel();
        let (exit_sender, exit) = watch::channel(None);
        let reader = tasks.spawn(capture.clone().drain(stderr));
        let child = Self { pid, exit, capture: capture.clone(), keep_running };
        tasks.spawn(async move {
            let exit = wait_and_kill(process, tree, stop, &exit_sender).await;
            capture.wait_for_end(STDERR_WAIT).await;
            reader.abort();
            capture.log_line(&format!("--- process {pid} {exit}"));
            if let Some(scratch) = scratch {
                let _ = tokio::task::spawn_blocking(|| drop(scratch)).await;
            }
        });
        child
    }

    pub(crate) fn pid(&self) -> u32 {
        self.pid
    }

    /// Resolves when the process has ended. Cancel-safe, and callable any number of times.
    pub(crate) async fn exited(&self) -> Exit {
        let mut exit = self.exit.clone();
        exit.wait_for(Option::is_some).await.ok().and_then(|exit| *exit).unwrap_or(Exit(None))
    }

    /// The last lines of stderr, redacted and printable, joined by ` | `.
    pub(crate) async fn stderr_tail(&self) -> String {
        if self.exit.borrow().is_some() {
            self.capture.wait_for_end(STDERR_WAIT).await;
        }
        self.capture.last_lines()
    }

    /// Appends a line to this server's log.
    pub(crate) fn log_line(&self, line: &str) {
        self.capture.log_line(line);
    }

    /// Stops the process and all that it started. Close its stdin first.
    pub(crate) async fn stop(self) {
        let Self { mut exit, keep_running, .. } = self;
        drop(keep_running);
        while exit.changed().await.is_ok() {}
    }
}

/// Waits until the process exits or is told to stop, and then ends its whole tree: with TERM first,
/// and KILL if that is not enough.
async fn wait_and_kill(
    mut process: Process,
    mut tree: ProcessTree,
    stop: oneshot::Receiver<()>,
    exit_sender: &watch::Sender<Option<Exit>>,
) -> Exit {
    let mut reap = async || {
        let exit = Exit(process.wait().await.ok());
        exit_sender.send_replace(Some(exit));
        exit
    };
    let has_exited = tokio::select! {
        _ = reap() => true,
        _ = stop => false,
    };
    if !has_exited {
        let _ = timeout(EOF_GRACE, reap()).await;
    }
    for (signal, limit) in [
        (ProcessTree::terminate as fn(&mut ProcessTree), TERM_GRACE),
        (ProcessTree::kill as fn(&mut ProcessTree), KILL_WAIT),
    ] {
        signal(&mut tree);
        let emptied = async {
            while !tree.poll_empty().await {
                sleep(GROUP_POLL).await;
            }
        };
        if let Ok((exit, ())) = timeout(limit, join(reap(), emptied)).await {
            return exit;
        }
    }
    // The process has left its own group, or only zombies remain.
    let _ = process.start_kill();
    let exit = Exit(timeout(KILL_WAIT, process.wait()).await.ok().and_then(Result::ok));
    exit_sender.send_replace(Some(exit));
    exit
}
