//! Windows: a job object per child, and access lists in place of modes.

#![allow(unsafe_code)]

mod job;
mod owner;

use std::ffi::{OsStr, OsString};
use std::io;
pub(crate) use std::os::windows::io::AsHandle as PipeEnd;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use windows_sys::Win32::Foundation::{
    ERROR_ACCESS_DENIED, HANDLE, INVALID_HANDLE_VALUE, WAIT_TIMEOUT,
};
use windows_sys::Win32::System::Threading::{
    OpenProcess, PROCESS_SYNCHRONIZE, WaitForSingleObject,
};

pub(crate) use self::job::{ProcessGroups, ProcessTree};
pub use self::owner::{OwnerOnly, create_private_dir, create_private_file, is_owned_by_user};
use super::extensions;

pub(crate) const DEFAULT_PATH: &str = r"C:\Windows\System32";

/// The error of a call that returns 0 when it fails.
fn check(succeeded: i32) -> io::Result<()> {
    if succeeded == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Takes over the handle that a call has just returned, or else gives that call's error.
///
/// # Safety
/// Nothing else may own the handle.
unsafe fn own(handle: HANDLE) -> io::Result<OwnedHandle> {
    check((!handle.is_null() && handle != INVALID_HANDLE_VALUE).into())?;
    // SAFETY: the handle is open, and the caller gives it up.
    Ok(unsafe { OwnedHandle::from_raw_handle(handle) })
}

/// The canonical form of an environment variable's name, whose case Windows ignores.
pub(crate) fn variable_name(name: OsString) -> OsString {
    name.to_ascii_uppercase()
}

/// The files that a command with this path may refer to, given `PATHEXT`: `npx` is `npx.cmd`.
pub(crate) fn program_files(path: PathBuf, pathext: Option<&OsStr>) -> Vec<PathBuf> {
    extensions::candidates(path, pathext.and_then(OsStr::to_str))
}

pub(crate) fn is_executable(file: &Path) -> bool {
    extensions::is_runnable(file)
}

pub(crate) fn fatal_signal(_: ExitStatus) -> Option<String> {
    None
}

pub(crate) fn resize_pipe(_: &impl PipeEnd, _: usize) -> bool {
    false
}

/// Whether a process with this id is running. One that has ended may still have open handles.
pub fn process_exists(pid: u32) -> bool {
    // SAFETY: the call takes no pointers, and its handle is new.
    match unsafe { own(OpenProcess(PROCESS_SYNCHRONIZE, 0, pid)) } {
        // SAFETY: the handle is open.
        Ok(process) => unsafe { WaitForSingleObject(process.as_raw_handle(), 0) == WAIT_TIMEOUT },
        Err(error) => error.raw_os_error() == Some(ERROR_ACCESS_DENIED.cast_signed()),
    }
}

/// Does nothing, since a process is made independent when it is created.
pub fn detach_process() {}

/// Does nothing, since Windows has no process 1.
pub fn run_as_init() -> Option<i32> {
    None
}
