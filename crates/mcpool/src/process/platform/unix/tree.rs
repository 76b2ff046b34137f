//! One child and its descendants: its process groups, and the marked processes outside them.

use rustix::process::{self, Pid, Signal};

use super::marker::Marker;
use super::procfs::ProcessStat;
use super::scanner::{Scan, Scanner};
use super::tag::Tag;
use super::watchdog::Registration;

/// How often a dropped tree looks for marked processes, since they may fork while they are killed.
const KILL_ROUNDS: usize = 3;

/// One child with all that it started. Dropping the tree kills them.
pub(crate) struct ProcessTree {
    groups: Vec<(Pid, Registration)>,
    /// `None` if the child is not marked, and once no marked process is left.
    detached: Option<Detached>,
    tagged: Option<Tagged>,
}

/// The other process groups of a child that has a tag in place of a marker.
struct Tagged {
    tag: Tag,
    groups: Vec<Pid>,
    /// The signals that wait for a search for the groups.
    due: &'static [Signal],
    _registration: Registration,
}

/// The descendants that have left the child's groups, as browser drivers and daemons do.
pub(super) struct Detached {
    marker: Marker,
    scanner: Scanner,
    /// The processes that the last scan found, and that still ran at the last look.
    found: Vec<Pid>,
    /// What the processes of the next scan are sent.
    signals: &'static [Signal],
    is_scan_due: bool,
    _registration: Registration,
}

impl Detached {
    pub(super) fn new(marker: Marker, scanner: Scanner, registration: Registration) -> Self {
        let (found, signals) = (Vec::new(), &[]);
        Self { marker, scanner, found, signals, is_scan_due: true, _registration: registration }
    }

    /// Finds the marked processes, and signals those that a signal to `groups` has not reached.
    async fn scan(&mut self, groups: &[(Pid, Registration)]) {
        let mut found = self.scanner.carriers(self.marker).await;
        found.retain(|pid| {
            let own = ProcessStat::of(*pid).and_then(|stat| stat.group);
            self.marker.is_on_running(*pid) && groups.iter().all(|(group, _)| Some(*group) != own)
        });
        for signal in self.signals {
            found.iter().for_each(|pid| self.marker.signal(*pid, *signal));
        }
        // What was found may start more processes before it ends.
        (self.is_scan_due, self.found) = (!found.is_empty(), found);
    }
}

impl ProcessTree {
    pub(super) fn new(groups: Vec<(Pid, Registration)>, detached: Option<Detached>) -> Self {
        Self { groups, detached, tagged: None }
    }

    pub(super) fn with_tag(mut self, tag: Option<(Tag, Registration)>) -> Self {
        self.tagged =
            tag.map(|(tag, it)| Tagged { tag, groups: Vec::new(), due: &[], _registration: it });
        self
    }

    /// Asks the processes to exit. A stopped process acts on TERM only once it runs.
    pub(crate) fn terminate(&mut self) {
        self.signal(&[Signal::TERM, Signal::CONT]);
    }

    pub(crate) fn kill(&mut self) {
        self.signal(&[Signal::KILL]);
    }

    /// Whether every process is gone. It passes the last signal on to the detached processes that
    /// it finds, and forgets empty groups, whose ids the system may reuse.
    pub(crate) async fn poll_empty(&mut self) -> bool {
        self.groups.retain(|(group, _)| process::test_kill_process_group(*group).is_ok());
        if let Some(detached) = &mut self.detached {
            detached.found.retain(|pid| detached.marker.is_on_running(*pid));
            if detached.found.is_empty() && (detached.is_scan_due || self.groups.is_empty()) {
                detached.scan(&self.groups).await;
            }
        }
        self.detached.take_if(|detached| detached.found.is_empty() && self.groups.is_empty());
        if let Some(Tagged { tag, groups, due, .. }) = &mut self.tagged {
            if !due.is_empty() {
                let tag = *tag;
                *groups =
                    tokio::task::spawn_blocking(move || tag.groups()).await.unwrap_or_default();
                groups.retain(|found| self.groups.iter().all(|(own, _)| own != found));
                signal_groups(groups, std::mem::take(due));
            }
            groups.retain(|group| process::test_kill_process_group(*group).is_ok());
        }
        self.tagged.take_if(|tagged| tagged.groups.is_empty() && self.groups.is_empty());
        self.groups.is_empty() && self.detached.is_none() && self.tagged.is_none()
    }

    fn signal(&mut self, signals: &'static [Signal]) {
        signal_groups(&Vec::from_iter(self.groups.iter().map(|it| it.0)), signals);
        if let Some(tagged) = &mut self.tagged {
            tagged.due = signals;
        }
        if let Some(detached) = &mut self.detached {
            (detached.signals, detached.is_scan_due) = (signals, true);
            detached.found.clear();
        }
    }
}

fn signal_groups(groups: &[Pid], signals: &[Signal]) {
    for signal in signals {
        groups.iter().for_each(|group| _ = process::kill_process_group(*group, *signal));
    }
}

impl Drop for ProcessTree {
    fn drop(&mut self) {
        self.kill();
        self.tagged.iter().for_each(|it| signal_groups(&it.tag.groups(), &[Signal::KILL]));
        let Some(Detached { marker, .. }) = self.detached else { return };
        for _ in 0..KILL_ROUNDS {
            let mut left = Scan::run().carriers(marker);
            left.retain(|pid| marker.is_on_running(*pid));
            if left.is_empty() {
                break;
            }
            left.iter().for_each(|pid| marker.signal(*pid, Signal::KILL));
        }
    }
}
