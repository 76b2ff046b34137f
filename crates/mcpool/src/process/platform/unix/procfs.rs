//! What Linux's `/proc` says of processes. On other systems it says nothing.

use std::fs;

use rustix::process::Pid;

use super::as_pid;

/// The fields of `/proc/PID/stat` that mcpool uses.
pub(super) struct ProcessStat {
    pub parent: Option<Pid>,
    pub group: Option<Pid>,
    pub is_running: bool,
    /// In clock ticks since boot. It tells a process from a later one with the same id.
    pub started: u64,
}

impl ProcessStat {
    pub(super) fn of(pid: Pid) -> Option<Self> {
        let stat = fs::read(process_file(pid, "stat")).ok()?;
        // The fields follow the program's name, which may hold any bytes.
        let fields = str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?).ok()?;
        let fields: Vec<_> = fields.split_whitespace().collect();
        let pid_at = |at: usize| as_pid(fields.get(at)?.parse().ok()?);
        let (state, threads, started) = (*fields.first()?, *fields.get(17)?, *fields.get(19)?);
        // A process whose first thread has ended shows as a zombie, though other threads run.
        let is_running = !matches!(state, "Z" | "X") || !matches!(threads, "0" | "1");
        let started = started.parse().ok()?;
        Some(Self { parent: pid_at(1), group: pid_at(2), is_running, started })
    }
}

/// Whether `/proc` is that of this process's pid namespace. Another namespace's ids would name the
/// wrong processes.
pub(super) fn is_usable() -> bool {
    let own = std::process::id().to_string();
    fs::read_link("/proc/self").is_ok_and(|link| link.as_os_str() == own.as_str())
}

pub(super) fn process_file(pid: Pid, name: &str) -> String {
    format!("/proc/{}/{name}", pid.as_raw_nonzero())
}

pub(super) fn all_processes() -> impl Iterator<Item = Pid> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| as_pid(entry.file_name().to_str()?.parse().ok()?))
}

/// The ids that the system has given out since `pid`. If that is unknown, those of all processes.
pub(super) fn started_after(pid: Pid) -> Vec<Pid> {
    let first = pid.as_raw_nonzero().get();
    let read = |file| fs::read_to_string(file).ok();
    let last = read("/proc/sys/kernel/ns_last_pid").or_else(|| read("/proc/loadavg"));
    match last.and_then(|text| text.split_whitespace().next_back()?.parse::<i32>().ok()) {
        Some(last) if last >= first => (first..=last).skip(1).filter_map(Pid::from_raw).collect(),
        _ => all_processes().collect(),
    }
}
