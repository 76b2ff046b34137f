//! Unix: a process group per child, a marker or a tag too, and a watchdog over both.

mod groups;
mod init;
mod marker;
mod procfs;
mod scanner;
mod tag;
mod tree;
mod watchdog;

use std::ffi::OsString;
use std::fs::{DirBuilder, OpenOptions};
use std::io;
pub(crate) use std::os::fd::AsFd as PipeEnd;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use rustix::process::Signal;

pub(crate) use self::groups::ProcessGroups;
pub use self::init::run_as_init;
pub use self::tag::TAG_VARIABLE;
pub(crate) use self::tree::ProcessTree;

pub(crate) const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// The canonical form of an environment variable's name, which on Unix is the name itself.
pub(crate) fn variable_name(name: OsString) -> OsString {
    name
}

/// The files that a command with this path may refer to.
pub(crate) fn program_files(path: PathBuf, _pathext: Option<&std::ffi::OsStr>) -> Vec<PathBuf> {
    vec![path]
}

pub(crate) fn is_executable(file: &Path) -> bool {
    rustix::fs::access(file, rustix::fs::Access::EXEC_OK).is_ok()
}

/// The name of the signal that killed a process, if one did.
pub(crate) fn fatal_signal(status: ExitStatus) -> Option<String> {
    const NAMES: [(Signal, &str); 10] = [
        (Signal::HUP, "SIGHUP"),
        (Signal::INT, "SIGINT"),
        (Signal::QUIT, "SIGQUIT"),
        (Signal::ILL, "SIGILL"),
        (Signal::ABORT, "SIGABRT"),
        (Signal::BUS, "SIGBUS"),
        (Signal::KILL, "SIGKILL"),
        (Signal::SEGV, "SIGSEGV"),
        (Signal::PIPE, "SIGPIPE"),
        (Signal::TERM, "SIGTERM"),
    ];
    let number = status.signal()?;
    let known = NAMES.iter().find(|(signal, _)| signal.as_raw() == number);
    Some(known.map_or_else(|| format!("signal {number}"), |(_, name)| (*name).to_owned()))
}

/// Sets a pipe's capacity, and returns whether that worked.
#[cfg(target_os = "linux")]
pub(crate) fn resize_pipe(end: &impl PipeEnd, bytes: usize) -> bool {
    rustix::pipe::fcntl_setpipe_size(end, bytes).is_ok()
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn resize_pipe(_: &impl PipeEnd, _: usize) -> bool {
    false
}

/// Creates a folder, and any above it, that only this user can access.
pub fn create_private_dir(dir: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(dir)
}

/// Creates a new file that only this user can access.
pub fn create_private_file(path: &Path) -> io::Result<std::fs::File> {
    OpenOptions::new().read(true).write(true).create_new(true).mode(0o600).open(path)
}

/// Makes this process independent of whatever started it, so that neither a signal to the starter's
/// process group nor the end of a server that started it ends this process.
pub fn detach_process() {
    let _ = rustix::process::setsid();
    marker::unmark(rustix::process::getpid());
}

/// Whether a process with this id exists.
pub fn process_exists(pid: u32) -> bool {
    as_pid(pid)
        .is_some_and(|pid| rustix::process::test_kill_process(pid) != Err(rustix::io::Errno::SRCH))
}

fn as_pid(pid: u32) -> Option<rustix::process::Pid> {
    rustix::process::Pid::from_raw(pid.try_into().ok()?)
}
