use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use super::*;

/// Starts a script in a new process group. Its input stays open until the child is waited for.
fn start(script: &str) -> Child {
    let mut shell = Command::new("sh");
    shell.args(["-c", script]).process_group(0);
    shell.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap()
}

#[test]
fn late_marking_reaches_descendants_and_no_other_process() {
    let reader = "sh -c 'echo $$; read _' <&3 &";
    // An orphan in the group, and a child in a session of its own.
    let mut child = start(&format!("exec 3<&0; ({reader}); setsid {reader} read _"));
    let mut stranger = start("read _");
    let lines = BufReader::new(child.stdout.take().unwrap()).lines().take(2);
    let descendants: Vec<_> =
        lines.map(|line| Pid::from_raw(line.unwrap().parse().unwrap()).unwrap()).collect();

    let (marker, pid) = (Marker::new().unwrap(), Pid::from_child(&child));
    marker.mark_running(pid, pid);
    assert!(marker.is_on(pid) && descendants.iter().all(|pid| marker.is_on(*pid)));
    assert!(!marker.is_on(Pid::from_child(&stranger)));
    child.wait().unwrap();
    stranger.wait().unwrap();
}

/// The process stands for one that was given the id of a descendant which has ended.
#[test]
fn a_process_with_another_marker_or_none_gets_no_signal() {
    let (marker, other) = (Marker::new().unwrap(), Marker::new().unwrap());
    let mut stranger = start("read _; exit 7");
    let pid = Pid::from_child(&stranger);
    marker.signal(pid, Signal::KILL);
    other.mark_running(pid, pid);
    marker.signal(pid, Signal::KILL);
    assert_eq!(stranger.wait().unwrap().code(), Some(7));
}
