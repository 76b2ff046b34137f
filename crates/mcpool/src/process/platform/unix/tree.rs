//! The process groups of one child.

use std::fs;

use rustix::process::{self, Pid, Signal};

use super::as_pid;
use super::watchdog::Entry;

/// Bounds the search of a child that forks without end.
const MOST_DESCENDANTS: usize = 1024;

/// The child's own group comes first.
pub(crate) struct Tree {
    groups: Vec<(Pid, Entry)>,
}

impl Tree {
    pub(super) fn new(group: Pid, entry: Entry) -> Self {
        Self { groups: vec![(group, entry)] }
    }

    /// For a child that joined a group. It leads none, but may yet found one under its own id.
    pub(super) fn joined(child: (Pid, Entry), group: (Pid, Entry)) -> Self {
        Self { groups: vec![child, group] }
    }

    /// Adds the groups that descendants have made for themselves, as browser drivers do. They can
    /// be traced only while their parents live, and only on Linux.
    pub(crate) fn find_strays(&mut self) {
        let mut unvisited: Vec<Pid> = self.groups.iter().map(|(leader, _)| *leader).collect();
        for _ in 0..MOST_DESCENDANTS {
            let Some(pid) = unvisited.pop() else { break };
            // Only a group that a descendant leads: one that it merely joined may be anyone's.
            if process::getpgid(Some(pid)) == Ok(pid)
                && self.groups.iter().all(|(group, _)| *group != pid)
                && let Some((_, entry)) = self.groups.first()
            {
                self.groups.push((pid, entry.another(pid)));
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

    /// Also forgets the groups that have emptied, whose ids the system may now reuse.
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

impl Drop for Tree {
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
