//! Markers, by which a server's descendants are found after they have left its process group.
//!
//! A marker is a random number in the soft limit on file locks, `RLIMIT_LOCKS`, which Linux does
//! not enforce. Every descendant inherits it and no other process has it. Unlike a variable, a
//! descriptor or a parent, it survives `setsid`, a double fork, a cleared or overwritten
//! environment and closed descriptors, and `/proc` shows it without privilege.

#[cfg(all(test, target_os = "linux", target_pointer_width = "64"))]
mod tests;

use std::fmt;

use rustix::process::{Pid, Signal};

use super::procfs::{self, ProcessStat};

/// The lowest marker. All markers have 19 digits, and are far above any limit that a person sets.
const LOWEST: u64 = 1 << 62;
/// The most searches for what a child started before it was marked. It bounds the work if the child
/// forks without end.
const MARKING_ROUNDS: usize = 8;

/// The number that one child and all its descendants carry.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Marker(u64);

impl fmt::Display for Marker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Marker {
    /// A new marker. `None` on a system without markers, under a hard limit on file locks, or
    /// without a `/proc` in which to find it.
    pub(super) fn new() -> Option<Self> {
        if !system::can_mark() || !procfs::is_usable() {
            return None;
        }
        let mut random = [0; 8];
        aws_lc_rs::rand::fill(&mut random).ok()?;
        Some(Self(LOWEST | (u64::from_ne_bytes(random) >> 2)))
    }

    /// The marker that a process carries, unless this process may not signal it.
    pub(super) fn of(pid: Pid) -> Option<Self> {
        system::soft_limit(pid).filter(|limit| (LOWEST..2 * LOWEST).contains(limit)).map(Self)
    }

    /// Marks the calling process. It runs between `fork` and `exec`, so it makes one system call
    /// and nothing else.
    pub(super) fn mark_self(self) {
        system::set_soft_limit(None, Some(self.0));
    }

    /// Marks a child that already runs in `group`, and what it has started meanwhile. Neither the
    /// child nor the group's leader may have been reaped, so that their ids are still theirs.
    pub(super) fn mark_running(self, child: Pid, group: Pid) {
        system::set_soft_limit(Some(child), Some(self.0));
        for _ in 0..MARKING_ROUNDS {
            let later = procfs::started_after(child).into_iter();
            if later.filter(|pid| self.mark_if_descendant(*pid, group)).count() == 0 {
                return;
            }
        }
    }

    /// Marks a process that is in `group` or has a marked parent. Returns whether it was new.
    fn mark_if_descendant(self, pid: Pid, group: Pid) -> bool {
        let Some(stat) = ProcessStat::of(pid) else { return false };
        let is_descendant =
            stat.group == Some(group) || stat.parent.is_some_and(|parent| self.is_on(parent));
        if !is_descendant || self.is_on(pid) {
            return false;
        }
        system::set_soft_limit(Some(pid), Some(self.0));
        // The id may have gone to another process since it was read.
        if ProcessStat::of(pid).is_some_and(|now| now.started != stat.started) && self.is_on(pid) {
            unmark(pid);
        }
        true
    }

    fn is_on(self, pid: Pid) -> bool {
        Self::of(pid) == Some(self)
    }

    /// Whether this process still runs, and carries the marker.
    pub(super) fn is_on_running(self, pid: Pid) -> bool {
        self.is_on(pid) && ProcessStat::of(pid).is_some_and(|stat| stat.is_running)
    }

    /// Signals a process, unless its id now belongs to a process without the marker.
    pub(super) fn signal(self, pid: Pid, signal: Signal) {
        system::signal_if(pid, signal, || self.is_on(pid));
    }
}

/// Removes the marker that a process has inherited, if it has one.
pub(super) fn unmark(pid: Pid) {
    if Marker::of(pid).is_some() {
        system::set_soft_limit(Some(pid), None);
    }
}

#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
mod system {
    use rustix::io::Errno;
    use rustix::process::{self, Pid, PidfdFlags, Resource, Rlimit, Signal};

    pub fn can_mark() -> bool {
        process::getrlimit(Resource::Locks).maximum.is_none()
    }

    pub fn set_soft_limit(pid: Option<Pid>, current: Option<u64>) {
        let _ = process::prlimit(pid, Resource::Locks, Rlimit { current, maximum: None });
    }

    pub fn soft_limit(pid: Pid) -> Option<u64> {
        let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        let raw = pid.as_raw_nonzero().get();
        // SAFETY: null sets no limit, and `limit` is valid for the write.
        #[allow(unsafe_code)]
        if unsafe { libc::prlimit(raw, libc::RLIMIT_LOCKS, std::ptr::null(), &raw mut limit) } == 0
        {
            return Some(limit.rlim_cur);
        }
        // The call is refused for a set-group-id program such as `ssh-agent`, which can yet be
        // signalled. The file is much slower to read.
        process::test_kill_process(pid).ok()?;
        let limits = std::fs::read_to_string(super::procfs::process_file(pid, "limits")).ok()?;
        limits.split_once("Max file locks")?.1.split_whitespace().next()?.parse().ok()
    }

    /// Signals a process if `is_meant` holds. A pidfd keeps the check and the signal on one process.
    pub fn signal_if(pid: Pid, signal: Signal, is_meant: impl Fn() -> bool) {
        let sent = process::pidfd_open(pid, PidfdFlags::empty()).and_then(|handle| {
            if is_meant() { process::pidfd_send_signal(handle, signal) } else { Ok(()) }
        });
        if sent.is_err_and(|error| error != Errno::SRCH) && is_meant() {
            let _ = process::kill_process(pid, signal);
        }
    }
}

/// Other systems have no such limit, or none that is wide enough for a random number.
#[cfg(not(all(target_os = "linux", target_pointer_width = "64")))]
mod system {
    use rustix::process::{Pid, Signal};

    pub fn can_mark() -> bool {
        false
    }

    pub fn set_soft_limit(_: Option<Pid>, _: Option<u64>) {}

    pub fn soft_limit(_: Pid) -> Option<u64> {
        None
    }

    pub fn signal_if(_: Pid, _: Signal, _: impl Fn() -> bool) {}
}
