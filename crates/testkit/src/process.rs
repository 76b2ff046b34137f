//! Observing and signalling the processes of a test.

use std::fs;

pub use rustix::process::Signal;
use rustix::process::{Pid, kill_process, test_kill_process};

use crate::until;

fn to_pid(pid: u32) -> Pid {
    i32::try_from(pid).ok().and_then(Pid::from_raw).expect("a process id")
}

/// Sends `signal` to one process, which may have ended already.
pub fn signal(pid: u32, signal: Signal) {
    let _ = kill_process(to_pid(pid), signal);
}

/// Whether the process has an entry in the process table, even as a zombie.
pub fn exists(pid: u32) -> bool {
    test_kill_process(to_pid(pid)) != Err(rustix::io::Errno::SRCH)
}

/// Whether the process still runs. A zombie does not.
pub fn is_alive(pid: u32) -> bool {
    status_field(pid, "State:").is_none_or(|state| !state.starts_with(['Z', 'X'])) && exists(pid)
}

/// Waits until none of these processes runs. A timeout reports the state of each survivor.
pub async fn wait_for_exit(pids: &[u32]) {
    let survivors = || {
        let alive = pids.iter().filter(|&&pid| is_alive(pid));
        alive.map(|&pid| (pid, status_field(pid, "Name:"), status_field(pid, "State:"))).collect()
    };
    until("processes to exit", survivors, Vec::is_empty).await;
}

/// The children of a process, zombies included. Linux only.
pub fn children(pid: u32) -> Vec<u32> {
    let parent = pid.to_string();
    let entries = fs::read_dir("/proc").expect("the process table").flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    pids.filter(|&pid| status_field(pid, "PPid:").as_ref() == Some(&parent)).collect()
}

/// How many pipes, sockets and other kernel objects a process holds. Files are left out, since a
/// database or a log opens them as it likes. Linux only.
pub fn descriptors(pid: u32) -> usize {
    let entries = fs::read_dir(format!("/proc/{pid}/fd")).expect("a live process").flatten();
    let targets = entries.filter_map(|entry| fs::read_link(entry.path()).ok());
    targets.filter(|target| !target.is_absolute()).count()
}

/// How many descriptors of any kind a process holds. Linux only.
pub fn open_files(pid: u32) -> usize {
    fs::read_dir(format!("/proc/{pid}/fd")).expect("a live process").count()
}

/// The memory that a process has resident, in bytes. Linux only.
pub fn resident_memory(pid: u32) -> usize {
    memory(pid, "VmRSS:")
}

/// The most memory that a process has had resident, in bytes. Linux only.
pub fn peak_memory(pid: u32) -> usize {
    memory(pid, "VmHWM:")
}

fn memory(pid: u32, name: &str) -> usize {
    let field = status_field(pid, name).expect("a live process");
    field.trim_end_matches(" kB").parse::<usize>().expect("a size") * 1024
}

fn status_field(pid: u32, name: &str) -> Option<String> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    status.lines().find_map(|line| Some(line.strip_prefix(name)?.trim().to_owned()))
}

/// A guard that keeps a process stopped with `SIGSTOP`, until the guard is dropped.
pub struct Frozen(u32);

impl Frozen {
    /// Stops `pid`.
    pub fn new(pid: u32) -> Self {
        signal(pid, Signal::STOP);
        Self(pid)
    }
}

impl Drop for Frozen {
    fn drop(&mut self) {
        if status_field(self.0, "State:").is_none_or(|state| !state.starts_with('Z')) {
            signal(self.0, Signal::CONT);
        }
    }
}
