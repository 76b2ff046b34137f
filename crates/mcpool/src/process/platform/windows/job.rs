//! A job object per child. The system kills a job's processes when its last handle closes.

use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::{io, ptr};

use tokio::process::{Child, Command};
use tokio_util::task::TaskTracker;
use windows_sys::Win32::System::Diagnostics::ToolHelp::{
    CreateToolhelp32Snapshot, TH32CS_SNAPTHREAD, THREADENTRY32, Thread32First, Thread32Next,
};
use windows_sys::Win32::System::JobObjects::{
    AssignProcessToJobObject, CreateJobObjectW, JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE,
    JOBOBJECT_BASIC_ACCOUNTING_INFORMATION, JOBOBJECT_EXTENDED_LIMIT_INFORMATION,
    JobObjectBasicAccountingInformation, JobObjectExtendedLimitInformation,
    QueryInformationJobObject, SetInformationJobObject, TerminateJobObject,
};
use windows_sys::Win32::System::Threading::{
    CREATE_NEW_PROCESS_GROUP, CREATE_NO_WINDOW, CREATE_SUSPENDED, OpenThread, ResumeThread,
    THREAD_SUSPEND_RESUME,
};

use super::{check, own};
use crate::process::platform::Descendants;

/// Starts each child in a job object of its own.
#[derive(Clone)]
pub(crate) struct ProcessGroups;

impl ProcessGroups {
    pub(crate) fn new(_: TaskTracker) -> Self {
        Self
    }

    /// Starts a child without a window. It runs only once it is in its job, so nothing that it starts
    /// can be outside.
    pub(crate) fn spawn(
        &self,
        mut command: Command,
        _: Descendants,
    ) -> io::Result<(Child, ProcessTree)> {
        let tree = ProcessTree::new()?;
        command
            .creation_flags(CREATE_NEW_PROCESS_GROUP | CREATE_NO_WINDOW | CREATE_SUSPENDED)
            .kill_on_drop(true);
        let child = command.spawn()?;
        let process = child.raw_handle().ok_or(io::ErrorKind::Other)?;
        // SAFETY: both handles are open.
        check(unsafe { AssignProcessToJobObject(tree.0.as_raw_handle(), process) })?;
        resume(child.id().ok_or(io::ErrorKind::Other)?)?;
        Ok((child, tree))
    }
}

/// The job object that holds one child and its descendants.
pub(crate) struct ProcessTree(OwnedHandle);

impl ProcessTree {
    fn new() -> io::Result<Self> {
        // SAFETY: null asks for default security and no name, and the handle is new.
        let tree = Self(unsafe { own(CreateJobObjectW(ptr::null(), ptr::null())) }?);
        let job = tree.0.as_raw_handle();
        let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE;
        let (class, size) = (JobObjectExtendedLimitInformation, size_of_val(&limits) as u32);
        // SAFETY: the pointer and the size describe `limits`, whose type is the class's.
        check(unsafe { SetInformationJobObject(job, class, (&raw const limits).cast(), size) })?;
        Ok(tree)
    }

    /// Does nothing. The end of its input is the only request to exit that a process without a
    /// window gets, and it has the same time to act on that as on `SIGTERM` elsewhere.
    pub(crate) fn terminate(&mut self) {}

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

/// Lets a process that was created suspended run. The standard library keeps no handle to its thread.
fn resume(pid: u32) -> io::Result<()> {
    let mut entry =
        THREADENTRY32 { dwSize: size_of::<THREADENTRY32>() as u32, ..Default::default() };
    // SAFETY: each handle is new, and the entry says its own size.
    unsafe {
        let snapshot = own(CreateToolhelp32Snapshot(TH32CS_SNAPTHREAD, 0))?;
        check(Thread32First(snapshot.as_raw_handle(), &raw mut entry))?;
        while entry.th32OwnerProcessID != pid {
            check(Thread32Next(snapshot.as_raw_handle(), &raw mut entry))?;
        }
        let thread = own(OpenThread(THREAD_SUSPEND_RESUME, 0, entry.th32ThreadID))?;
        check((ResumeThread(thread.as_raw_handle()) != u32::MAX).into())
    }
}
