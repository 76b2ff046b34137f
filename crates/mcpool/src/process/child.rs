//! The life of one child, from its start until nothing of it is left.

use std::fmt;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use tokio::process::{Child as Process, ChildStderr};
use tokio::sync::{oneshot, watch};
use tokio::time::{sleep, timeout};
use tokio_util::task::TaskTracker;

use super::output::Output;
use super::platform::{self, Tree};
use super::sandbox::Scratch;

/// Servers on the official SDKs leave well within this time of their stdin closing.
const EOF_GRACE: Duration = Duration::from_millis(500);
/// Time to clean up between TERM and KILL.
const TERM_GRACE: Duration = Duration::from_secs(2);
/// KILL takes effect at once, except on a process that is stuck in the kernel.
const KILL_WAIT: Duration = Duration::from_secs(1);
/// Nothing announces that a process group has emptied.
const POLL: Duration = Duration::from_millis(10);
/// What a dead child wrote is already in the pipe, but a grandchild may keep it from ending.
const STDERR_WAIT: Duration = Duration::from_millis(100);

/// How a child ended. `None`: something else in this process reaped it.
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
    /// Closed once the whole tree is gone.
    exit: watch::Receiver<Option<Exit>>,
    output: Arc<Output>,
    keep_running: oneshot::Sender<()>,
}

impl Child {
    pub(super) fn watch(
        tasks: &TaskTracker,
        pid: u32,
        process: Process,
        tree: Tree,
        stderr: ChildStderr,
        output: Output,
        scratch: Option<Scratch>,
    ) -> Self {
        let output = Arc::new(output);
        let (keep_running, stop) = oneshot::channel();
        let (announce, exit) = watch::channel(None);
        let reader = tasks.spawn(output.clone().drain(stderr));
        let child = Self { pid, exit, output: output.clone(), keep_running };
        tasks.spawn(async move {
            let exit = see_out(process, tree, stop, &announce).await;
            output.wait_for_end(STDERR_WAIT).await;
            reader.abort();
            output.note(&format!("--- process {pid} {exit}"));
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
    pub(crate) async fn last_words(&self) -> String {
        if self.exit.borrow().is_some() {
            self.output.wait_for_end(STDERR_WAIT).await;
        }
        self.output.last_lines()
    }

    /// Appends a line to this server's log.
    pub(crate) fn note(&self, line: &str) {
        self.output.note(line);
    }

    /// Ends the process and all that it started. Close its stdin first.
    pub(crate) async fn stop(self) {
        let Self { mut exit, keep_running, .. } = self;
        drop(keep_running);
        while exit.changed().await.is_ok() {}
    }
}

/// Waits for the process to end or to be given up, then clears its tree away.
async fn see_out(
    mut process: Process,
    mut tree: Tree,
    stop: oneshot::Receiver<()>,
    announce: &watch::Sender<Option<Exit>>,
) -> Exit {
    let mut reap = async || {
        let exit = Exit(process.wait().await.ok());
        announce.send_replace(Some(exit));
        exit
    };
    let left_by_itself = tokio::select! {
        _ = reap() => true,
        _ = stop => false,
    };
    if !left_by_itself {
        tree.find_strays();
        let _ = timeout(EOF_GRACE, reap()).await;
    }
    for (signal, patience) in
        [(Tree::terminate as fn(&Tree), TERM_GRACE), (Tree::kill as fn(&Tree), KILL_WAIT)]
    {
        signal(&tree);
        let emptied = async {
            let exit = reap().await;
            while !tree.is_empty() {
                sleep(POLL).await;
            }
            exit
        };
        if let Ok(exit) = timeout(patience, emptied).await {
            return exit;
        }
    }
    // Still here: the process has left its own group, or only zombies remain.
    let _ = process.start_kill();
    let exit = Exit(timeout(KILL_WAIT, process.wait()).await.ok().and_then(Result::ok));
    announce.send_replace(Some(exit));
    exit
}
