//! Starts each child in a process group of its own, with a marker, under the watchdog.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Stdio;

use rustix::process::Pid;
use tokio::process::{Child, Command};
use tokio_util::task::TaskTracker;

use super::as_pid;
use super::marker::Marker;
use super::scanner::Scanner;
use super::tag::{TAG_VARIABLE, Tag};
use super::tree::{Detached, ProcessTree};
use super::watchdog::{Registration, Target, Watchdog};
use crate::process::platform::Descendants;

/// The watchdog's slot from which children are started without a fork. A child takes two slots, for
/// its group and its marker, so this is the 33rd child's.
///
/// A fork's cost grows with this process's size, so forks alone would start a large pool in
/// quadratic time. With fewer children, one fork is cheaper than the two spawns that avoid it.
const FORKLESS_FROM_SLOT: usize = 64;

/// Starts the children of one pool so that they cannot outlive this process.
#[derive(Clone)]
pub(crate) struct ProcessGroups {
    watchdog: Watchdog,
    scanner: Scanner,
    /// Whether markers are used where the system has them. A test of tags turns that off.
    pub(in crate::process) uses_markers: bool,
}

impl ProcessGroups {
    pub(crate) fn new(tasks: TaskTracker) -> Self {
        Self { watchdog: Watchdog::new(tasks), scanner: Scanner::default(), uses_markers: true }
    }

    pub(crate) fn release_in_forked_child(&self) {
        self.watchdog.release_in_forked_child();
    }

    /// Starts a child in a new process group. Blocks until the program is loaded.
    pub(crate) fn spawn(
        &self,
        mut command: Command,
        descendants: Descendants,
    ) -> io::Result<(Child, ProcessTree)> {
        let follows_all = descendants == Descendants::All;
        let marker = Marker::new().filter(|_| follows_all && self.uses_markers);
        let tag = (follows_all && marker.is_none()).then(Tag::new);
        command.envs(tag.map(|tag| (TAG_VARIABLE, tag.to_string())));
        let tag = tag.map(|tag| (tag, self.watchdog.register(Target::Tag(tag))));
        self.spawn_marked(command, marker).map(|(child, tree)| (child, tree.with_tag(tag)))
    }

    fn spawn_marked(
        &self,
        mut command: Command,
        marker: Option<Marker>,
    ) -> io::Result<(Child, ProcessTree)> {
        let registration = self.watchdog.reserve();
        let pipe = self.watchdog.pipe();
        let detached = marker.map(|marker| {
            let registration = self.watchdog.register(Target::Marker(marker));
            Detached::new(marker, self.scanner.clone(), registration)
        });
        if cfg!(target_os = "linux") && registration.slot() >= FORKLESS_FROM_SLOT {
            // If this fails, a fork is tried, since only that way runs a script without a `#!` line.
            if let Ok((child, pid, group)) = spawn_without_fork(&mut command, &registration, marker)
            {
                // The child leads no group, but may yet create one under its own id.
                let own = self.watchdog.register(Target::Group(pid));
                let groups = vec![(pid, own), (group, registration)];
                return Ok((child, ProcessTree::new(groups, detached)));
            }
        }
        let slot = registration.slot();
        // The child announces its own group. Until `exec` it holds the pipe open, so the watchdog
        // learns the group even if this process is killed in between.
        let prepare = move || {
            if let Some(marker) = marker {
                marker.mark_self();
            }
            if let Some(pipe) = &pipe {
                let _ = pipe.send(slot, Some(Target::Group(rustix::process::getpid())));
            }
            Ok(())
        };
        // SAFETY: the closure makes only the system calls `prlimit`, `getpid` and `write`, and
        // formats integers on the stack.
        #[allow(unsafe_code)]
        unsafe {
            command.pre_exec(prepare)
        };
        let child = command.process_group(0).spawn()?;
        let group = child.id().and_then(as_pid).ok_or(io::ErrorKind::Other)?;
        registration.set(Target::Group(group));
        Ok((child, ProcessTree::new(vec![(group, registration)], detached)))
    }
}

/// Starts a child without a fork, and returns it with its own id and its group's.
///
/// Such a child cannot announce itself, so it joins a group that the watchdog already knows. A shell
/// that waits on its stdin creates that group, and is killed once the child has joined. Nor can the
/// child mark itself, so it is marked as soon as it runs.
fn spawn_without_fork(
    command: &mut Command,
    registration: &Registration,
    marker: Option<Marker>,
) -> io::Result<(Child, Pid, Pid)> {
    let mut leader = std::process::Command::new("/bin/sh");
    leader.args(["-c", "read _"]).env_clear().process_group(0);
    let mut leader =
        leader.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    let started = as_pid(leader.id()).ok_or(io::ErrorKind::Other.into()).and_then(|group| {
        registration.set(Target::Group(group));
        let child = command.process_group(group.as_raw_nonzero().get()).spawn()?;
        let pid = child.id().and_then(as_pid).ok_or(io::ErrorKind::Other)?;
        if let Some(marker) = marker {
            marker.mark_running(pid, group);
        }
        Ok((child, pid, group))
    });
    let _ = leader.kill();
    let _ = leader.wait();
    started
}
