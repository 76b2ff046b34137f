//! Signals and limits on Unix.

use std::io;
use std::process::{Child, Command};

use rustix::process::{Pid, Resource, Rlimit, getrlimit, kill_process, setrlimit};
use tokio::signal::unix::{Signal, SignalKind, signal};

/// The descriptor limit to ask for. It is no higher because children inherit the limit, and
/// some close every descriptor up to it when they start.
const DESCRIPTORS: u64 = 65_536;

/// Raises the limit on open descriptors. The usual 1,024 is used up by 250 servers or 1,000
/// clients.
pub fn raise_descriptor_limit() {
    let limit = getrlimit(Resource::Nofile);
    let wanted = limit.maximum.map_or(DESCRIPTORS, |maximum| maximum.min(DESCRIPTORS));
    if limit.current.is_some_and(|current| current < wanted) {
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..limit });
    }
}

pub struct Signals(Vec<Signal>);

impl Signals {
    pub fn to_stop() -> std::io::Result<Self> {
        Ok(Self(vec![signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?]))
    }

    pub fn to_reload() -> std::io::Result<Self> {
        Ok(Self(vec![signal(SignalKind::hangup())?]))
    }

    pub async fn next(&mut self) {
        std::future::poll_fn(|context| {
            match self.0.iter_mut().any(|signal| signal.poll_recv(context).is_ready()) {
                true => std::task::Poll::Ready(()),
                false => std::task::Poll::Pending,
            }
        })
        .await;
    }
}

/// Asks another mcpool to finish its calls and exit.
pub fn ask_to_stop(pid: u32) {
    let pid = pid.try_into().ok().and_then(Pid::from_raw);
    let _ = pid.map(|pid| kill_process(pid, rustix::process::Signal::TERM));
}

/// Starts the daemon. If this process is a server of another mcpool, the daemon does not count as
/// its descendant.
pub fn spawn_detached(command: &mut Command) -> io::Result<Child> {
    command.env_remove(mcpool::internal::system::TAG_VARIABLE).spawn()
}
