//! Tags, by which a server's descendants are found where there are no markers, as on macOS.
//!
//! A tag is a random number in an environment variable, which `ps` shows. Unlike a marker, it is lost
//! if a descendant is started with a cleared environment.

use std::fmt;
use std::process::{Command, Stdio};

use rustix::process::{Pid, getpgrp};

use super::{DEFAULT_PATH, as_pid};

/// The variable that holds the tag. `watchdog.sh` has the same name and the same `ps`.
pub const TAG_VARIABLE: &str = "MCPOOL_PROCESS_TAG";

/// The number that one child and its descendants carry.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Tag(u64);

impl fmt::Display for Tag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:020}", self.0)
    }
}

impl Tag {
    pub(super) fn new() -> Self {
        Self(fastrand::u64(..))
    }

    /// The process groups that have a process with this tag. It blocks while `ps` runs.
    pub(super) fn groups(self) -> Vec<Pid> {
        let mut ps = Command::new("ps");
        ps.args(["axeww", "-o", "pgid=", "-o", "command="]).env_clear().env("PATH", DEFAULT_PATH);
        let listed = ps.stdin(Stdio::null()).output().map(|it| it.stdout).unwrap_or_default();
        self.groups_in(&String::from_utf8_lossy(&listed), getpgrp())
    }

    /// Reads lines of a group, a command line and an environment. `own` is never among the groups.
    fn groups_in(self, listed: &str, own: Pid) -> Vec<Pid> {
        let wanted = format!("{TAG_VARIABLE}={self}");
        let group = |line: &str| {
            let mut words = line.split_whitespace();
            let group = as_pid(words.next()?.parse().ok()?)?;
            (group != own && group != Pid::INIT && words.any(|it| it == wanted)).then_some(group)
        };
        listed.lines().filter_map(group).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_groups_with_the_whole_tag_are_found() {
        let (tag, pid) = (Tag(7), |id| as_pid(id).unwrap());
        let listed = format!(
            "  20 chrome --headless HOME=/a b {TAG_VARIABLE}={tag} X=1\n 21 node {TAG_VARIABLE}={tag}1\n\
             1 launchd {TAG_VARIABLE}={tag}\n 9 own {TAG_VARIABLE}={tag}\n\nnot a line\n"
        );
        assert_eq!(tag.groups_in(&listed, pid(9)), [pid(20)]);
    }
}
