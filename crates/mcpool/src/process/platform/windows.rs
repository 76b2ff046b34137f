//! Windows: a job object per child. The system kills a job's processes when its last handle closes.

#![allow(unsafe_code)]

use std::ffi::OsString;
use std::fs::OpenOptions;
pub(crate) use std::os::windows::io::AsHandle as PipeEnd;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::{io, ptr};

use tokio::process::{Child, Command};
use tokio_util::task::TaskTracker;
use windows_sys::Win32::Foundation::ERROR_INVALID_PARAMETER;
use windows_sys::Win32::System::JobObjects::{
    AssignProcessToJobObject, CreateJobObjectW, JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE,
    JOBOBJECT_BASIC_ACCOUNTING_INFORMATION, JOBOBJECT_EXTENDED_LIMIT_INFORMATION,
    JobObjectBasicAccountingInformation, JobObjectExtendedLimitInformation,
    QueryInformationJobObject, SetInformationJobObject, TerminateJobObject,
};
use windows_sys::Win32::System::Threading::{
    CREATE_NEW_PROCESS_GROUP, CREATE_NO_WINDOW, OpenProcess, PROCESS_QUERY_LIMITED_INFORMATION,
};

pub(crate) const DEFAULT_PATH: &str = r"C:\Windows\System32";

/// Starts each child in a job object of its own.
#[derive(Clone)]
pub(crate) struct ProcessGroups;

impl ProcessGroups {
    pub(crate) fn new(_: TaskTracker) -> Self {
        Self
    }

    pub(crate) fn spawn(
        &self,
        mut command: Command,
        _: super::Descendants,
    ) -> io::Result<(Child, ProcessTree)> {
        let tree = ProcessTree::new()?;
        command.creation_flags(CREATE_NEW_PROCESS_GROUP | CREATE_NO_WINDOW).kill_on_drop(true);
        let child = command.spawn()?;
        let process = child.raw_handle().ok_or(io::ErrorKind::Other)?;
        // SAFETY: both handles are open.
        check(unsafe { AssignProcessToJobObject(tree.0.as_raw_handle(), process) })?;
        Ok((child, tree))
    }
}

/// The job object that holds one child and its descendants.
pub(crate) struct ProcessTree(OwnedHandle);

impl ProcessTree {
    fn new() -> io::Result<Self> {
        // SAFETY: null asks for default security and no name.
        let job = unsafe { CreateJobObjectW(ptr::null(), ptr::null()) };
        check((!job.is_null()).into())?;
        // SAFETY: the handle is new, and nothing else owns it.
        let tree = Self(unsafe { OwnedHandle::from_raw_handle(job) });
        let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE;
        let (class, size) = (JobObjectExtendedLimitInformation, size_of_val(&limits) as u32);
        // SAFETY: the pointer and the size describe `limits`, whose type is the class's.
        check(unsafe { SetInformationJobObject(job, class, (&raw const limits).cast(), size) })?;
        Ok(tree)
    }

    /// Kills the processes, since one without a console or a window cannot be asked to exit.
    pub(crate) fn terminate(&mut self) {
        self.kill();
    }

    pub(crate) fn kill(&mut self) {
        // SAFETY: the handle is open.
        unsafe { TerminateJobObject(self.0.as_raw_handle(), 1) };
    }

    pub(crate) async fn poll_empty(&mut self) -> bool {
        let mut counts = JOBOBJECT_BASIC_ACCOUNTING_INFORMATION::default();
        let (class, size) = (JobObjectBasicAccountingInformation, size_of_val(&counts) as u32);
        let job = self.0.as_raw_handle();
        // SAFETY: the pointer and the size describe `counts`, whose type is the class's.
        unsafe {
            QueryInformationJobObject(job, class, (&raw mut counts).cast(), size, ptr::null_mut())
        };
        counts.ActiveProcesses == 0
    }
}

fn check(succeeded: i32) -> io::Result<()> {
    if succeeded == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// The canonical form of an environment variable's name, whose case Windows ignores.
pub(crate) fn variable_name(name: OsString) -> OsString {
    name.to_ascii_uppercase()
}

/// The files that a command with this path may refer to: `npx` is `npx.cmd`.
pub(crate) fn program_files(path: PathBuf) -> Vec<PathBuf> {
    let extended = ["com", "exe", "bat", "cmd"].map(|ending| path.with_added_extension(ending));
    path.extension().is_some().then(|| path.clone()).into_iter().chain(extended).collect()
}

pub(crate) fn is_executable(_: &Path) -> bool {
    true
}

pub(crate) fn fatal_signal(_: ExitStatus) -> Option<String> {
    None
}

pub(crate) fn resize_pipe(_: &impl PipeEnd, _: usize) -> bool {
    false
}

/// Creates a folder, and any above it. It inherits the access rules of the user's profile.
pub fn create_private_dir(dir: &Path) -> io::Result<()> {
    std::fs::create_dir_all(dir)
}

/// Options that create a missing file. It inherits the access rules of its folder.
pub fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.create(true);
    options
}

/// Whether a process with this id exists.
pub fn process_exists(pid: u32) -> bool {
    // SAFETY: the call takes no pointers.
    let process = unsafe { OpenProcess(PROCESS_QUERY_LIMITED_INFORMATION, 0, pid) };
    if process.is_null() {
        return io::Error::last_os_error().raw_os_error() != Some(ERROR_INVALID_PARAMETER as i32);
    }
    // SAFETY: the handle is new, and nothing else owns it.
    drop(unsafe { OwnedHandle::from_raw_handle(process) });
    true
}

/// Does nothing, since Windows has no process 1.
pub fn run_as_init() -> Option<i32> {
    None
}
