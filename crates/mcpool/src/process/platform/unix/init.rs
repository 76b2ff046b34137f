//! The duties of process 1, for a container that runs mcpool without an init.

use std::future::poll_fn;
use std::io::{self, IsTerminal};
use std::process::Command;
use std::task::Poll;

use rustix::process::{self, Pid, Signal, WaitOptions};
use tokio::signal::unix::{SignalKind, signal};

/// Call first in `main`. As process 1, runs this program again as a child, forwards signals to it,
/// reaps orphans and returns its exit code. Otherwise returns `None` at once.
///
/// Orphans are reaped in a process of their own because waiting for any child would take the exit
/// statuses of servers from the pool.
pub fn run_as_init() -> Option<i32> {
    if std::process::id() != 1 {
        return None;
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build();
    let supervised = runtime.and_then(|runtime| runtime.block_on(supervise()));
    supervised.inspect_err(|error| eprintln!("warning: orphans will not be reaped: {error}")).ok()
}

/// Runs this program again as a child, and returns the child's exit code.
async fn supervise() -> io::Result<i32> {
    use Signal as S;
    let mut listeners = Vec::new();
    for kind in [S::CHILD, S::TERM, S::INT, S::QUIT, S::HUP, S::USR1, S::USR2] {
        listeners.push((kind, signal(SignalKind::from_raw(kind.as_raw()))?));
    }
    let child = Command::new(std::env::current_exe()?).args(std::env::args_os().skip(1)).spawn()?;
    let child = Pid::from_child(&child);
    let at_terminal = io::stdin().is_terminal();
    loop {
        let received = poll_fn(|cx| {
            let mut listeners = listeners.iter_mut();
            listeners
                .find_map(|(kind, listener)| listener.poll_recv(cx).is_ready().then_some(*kind))
                .map_or(Poll::Pending, Poll::Ready)
        });
        match received.await {
            S::CHILD => {
                if let Some(code) = reap(child) {
                    return Ok(code);
                }
            }
            // The terminal signals the child too, and a second signal would cut its shutdown short.
            S::INT | S::QUIT if at_terminal => {}
            other => drop(process::kill_process(child, other)),
        }
    }
}

/// Reaps every process that has ended, and returns the exit code of `child` if it is among them.
fn reap(child: Pid) -> Option<i32> {
    while let Ok(Some((pid, status))) = process::wait(WaitOptions::NOHANG) {
        if pid == child {
            return status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal));
        }
    }
    None
}
