//! Processes on Unix.

use std::fs;

pub use rustix::process::Signal;
use rustix::process::{Pid, kill_process, test_kill_process};

use tokio::signal::unix::{self, SignalKind};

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

/// The children of a process, zombies included.
pub fn children(pid: u32) -> Vec<u32> {
    let Ok(entries) = fs::read_dir("/proc") else {
        let listed = std::process::Command::new("pgrep").args(["-P", &pid.to_string()]).output();
        return String::from_utf8_lossy(&listed.expect("pgrep").stdout)
            .lines()
            .flat_map(str::parse)
            .collect();
    };
    let pids = entries.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    pids.filter(|&child| status_field(child, "PPid:") == Some(pid.to_string())).collect()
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

/// Closes this process's stdout.
pub(crate) fn close_stdout() {
    rustix::stdio::dup2_stdout(fs::File::create("/dev/null").expect("a sink"))
        .expect("a descriptor");
}

/// The `SIGTERM`s that a process gets.
pub(crate) struct Terminations {
    caught: unix::Signal,
    /// Before `main`, Rust does not yet ignore `SIGPIPE`.
    _pipe: unix::Signal,
}

impl Terminations {
    pub fn catch() -> Self {
        let catch = |kind| unix::signal(kind).expect("a signal handler");
        Self { caught: catch(SignalKind::terminate()), _pipe: catch(SignalKind::pipe()) }
    }

    pub async fn next(&mut self) -> Option<()> {
        self.caught.recv().await
    }
}
