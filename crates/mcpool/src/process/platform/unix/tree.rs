//! The process groups of one child.

use std::fs;

use rustix::process::{self, Pid, Signal};

use super::as_pid;
use super::watchdog::GroupRegistration;

/// The most descendants that are visited. It bounds the search if a child forks without end.
const MAX_DESCENDANTS: usize = 1024;

/// The process groups of one child and its descendants, the child's own group first. Dropping the
/// tree kills them.
pub(crate) struct ProcessTree {
    groups: Vec<(Pid, GroupRegistration)>,
}

impl ProcessTree {
    pub(super) fn new(group: Pid, registration: GroupRegistration) -> Self {
        Self { groups: vec![(group, registration)] }
    }

    /// The tree of a child that joined an existing group. The child leads no group, but may yet
    /// create one under its own id.
    pub(super) fn joined(child: (Pid, GroupRegistration), group: (Pid, GroupRegistration)) -> Self {
        Self { groups: vec![child, group] }
    }

    /// Adds the groups that descendants have created for themselves, as browser drivers do.
    /// Descendants can be traced only while their parents live, and only on Linux.
    pub(crate) fn track_detached_groups(&mut self) {
        let mut unvisited: Vec<Pid> = self.groups.iter().map(|(leader, _)| *leader).collect();
        for _ in 0..MAX_DESCENDANTS {
            let Some(pid) = unvisited.pop() else { break };
            // Only a group that the descendant leads: a group that it joined may be anyone's.
            if process::getpgid(Some(pid)) == Ok(pid)
                && self.groups.iter().all(|(group, _)| *group != pid)
                && let Some((_, registration)) = self.groups.first()
            {
                self.groups.push((pid, registration.register_sibling(pid)));
            }
            unvisited.extend(children(pid));
        }
    }

    pub(crate) fn terminate(&self) {
        self.signal(Signal::TERM);
        // A stopped process acts on TERM only once it runs.
        self.signal(Signal::CONT);
    }

    pub(crate) fn kill(&self) {
        self.signal(Signal::KILL);
    }

    /// Whether every process is gone. It forgets empty groups, whose ids the system may reuse.
    pub(crate) fn is_empty(&mut self) -> bool {
        self.groups.retain(|(group, _)| process::test_kill_process_group(*group).is_ok());
        self.groups.is_empty()
    }

    fn signal(&self, signal: Signal) {
        for (group, _) in &self.groups {
            let _ = process::kill_process_group(*group, signal);
        }
    }
}

impl Drop for ProcessTree {
    fn drop(&mut self) {
        self.kill();
    }
}

fn children(parent: Pid) -> Vec<Pid> {
    let threads = fs::read_dir(format!("/proc/{}/task", parent.as_raw_nonzero()));
    let mut children = Vec::new();
    for thread in threads.into_iter().flatten().flatten() {
        let listed = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
        children.extend(listed.split_whitespace().filter_map(|pid| as_pid(pid.parse().ok()?)));
    }
    children
}
