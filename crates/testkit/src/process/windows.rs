//! Processes on Windows.

#![allow(unsafe_code)]

use std::os::windows::io::{AsRawHandle, AsRawSocket, FromRawHandle, OwnedHandle};

use windows_sys::Win32::Foundation::{
    CloseHandle, HANDLE, HANDLE_FLAG_INHERIT, SetHandleInformation, WAIT_TIMEOUT,
};
use windows_sys::Win32::System::Diagnostics::ToolHelp::{
    CreateToolhelp32Snapshot, PROCESSENTRY32W, Process32FirstW, Process32NextW, TH32CS_SNAPPROCESS,
};
use windows_sys::Win32::System::ProcessStatus::{K32GetProcessMemoryInfo, PROCESS_MEMORY_COUNTERS};
use windows_sys::Win32::System::Threading::{
    EVENT_MODIFY_STATE, GetProcessHandleCount, OpenEventW, OpenProcess, PROCESS_ALL_ACCESS,
    SetEvent, TerminateProcess, WaitForSingleObject,
};

#[link(name = "ntdll")]
unsafe extern "system" {
    fn NtSuspendProcess(process: HANDLE) -> i32;
    fn NtResumeProcess(process: HANDLE) -> i32;
}

/// The signals of Unix, each of which stands for the nearest thing here.
#[derive(Clone, Copy, Debug, PartialEq)]
#[expect(missing_docs)]
pub enum Signal {
    CONT,
    HUP,
    INT,
    KILL,
    STOP,
    TERM,
}

fn own(handle: HANDLE) -> Option<OwnedHandle> {
    // SAFETY: each caller passes a new handle.
    (!handle.is_null()).then(|| unsafe { OwnedHandle::from_raw_handle(handle) })
}

fn open(pid: u32) -> Option<OwnedHandle> {
    // SAFETY: the call takes no pointers.
    own(unsafe { OpenProcess(PROCESS_ALL_ACCESS, 0, pid) })
}

/// Sends `signal` to one process, which may have ended already. `TERM` and `INT` set mcpool's event
/// for a stop. `TERM` kills a program that has no such event.
pub fn signal(pid: u32, signal: Signal) {
    let Some(process) = open(pid) else { return };
    let name = Vec::from_iter(format!("Local\\mcpool-stop-{pid}\0").encode_utf16());
    // SAFETY: the handles are open, and the name ends with 0.
    unsafe {
        match (signal, own(OpenEventW(EVENT_MODIFY_STATE, 0, name.as_ptr()))) {
            (Signal::TERM | Signal::INT, Some(event)) => SetEvent(event.as_raw_handle()),
            (Signal::INT, None) => return,
            (Signal::STOP, _) => NtSuspendProcess(process.as_raw_handle()),
            (Signal::CONT, _) => NtResumeProcess(process.as_raw_handle()),
            (Signal::HUP, _) => panic!("Windows has nothing like SIGHUP"),
            _ => TerminateProcess(process.as_raw_handle(), 137),
        };
    }
}

/// Whether the process still runs.
pub fn is_alive(pid: u32) -> bool {
    // SAFETY: the handle is open.
    open(pid)
        .is_some_and(|it| unsafe { WaitForSingleObject(it.as_raw_handle(), 0) } == WAIT_TIMEOUT)
}

/// The same as [`is_alive`], since there are no zombies.
pub fn exists(pid: u32) -> bool {
    is_alive(pid)
}

/// The children of a process.
pub fn children(pid: u32) -> Vec<u32> {
    let mut entry =
        PROCESSENTRY32W { dwSize: size_of::<PROCESSENTRY32W>() as u32, ..Default::default() };
    let mut found = Vec::new();
    // SAFETY: the snapshot is open, and the entry says its own size.
    unsafe {
        let snapshot = own(CreateToolhelp32Snapshot(TH32CS_SNAPPROCESS, 0)).expect("a snapshot");
        let mut has_entry = Process32FirstW(snapshot.as_raw_handle(), &raw mut entry);
        while has_entry != 0 {
            found.extend((entry.th32ParentProcessID == pid).then_some(entry.th32ProcessID));
            has_entry = Process32NextW(snapshot.as_raw_handle(), &raw mut entry);
        }
    }
    found
}

/// How many handles a process holds.
pub fn descriptors(pid: u32) -> usize {
    let (process, mut count) = (open(pid).expect("a live process"), 0);
    // SAFETY: the handle is open, and the pointer is to a live number.
    unsafe { GetProcessHandleCount(process.as_raw_handle(), &raw mut count) };
    count as usize
}

/// The same as [`descriptors`].
pub fn open_files(pid: u32) -> usize {
    descriptors(pid)
}

fn memory(pid: u32) -> PROCESS_MEMORY_COUNTERS {
    let (process, mut counters) =
        (open(pid).expect("a live process"), PROCESS_MEMORY_COUNTERS::default());
    let size = size_of_val(&counters) as u32;
    // SAFETY: the handle is open, and the pointer and the size describe `counters`.
    unsafe { K32GetProcessMemoryInfo(process.as_raw_handle(), &raw mut counters, size) };
    counters
}

/// The memory that a process has resident, in bytes.
pub fn resident_memory(pid: u32) -> usize {
    memory(pid).WorkingSetSize
}

/// The most memory that a process has had resident, in bytes.
pub fn peak_memory(pid: u32) -> usize {
    memory(pid).PeakWorkingSetSize
}

/// Closes this process's stdout.
pub(crate) fn close_stdout() {
    // SAFETY: nothing writes to stdout afterwards.
    unsafe { CloseHandle(std::io::stdout().as_raw_handle()) };
}

/// Keeps later children from inheriting an accepted socket, as they would under Wine.
pub(crate) fn keep_from_children(socket: &impl AsRawSocket) {
    // SAFETY: the socket is open.
    unsafe { SetHandleInformation(socket.as_raw_socket() as HANDLE, HANDLE_FLAG_INHERIT, 0) };
}

/// The requests to exit that a process gets, of which there are none here.
pub(crate) struct Terminations;

impl Terminations {
    pub fn catch() -> Self {
        Self
    }

    pub async fn next(&mut self) -> Option<()> {
        std::future::pending().await
    }
}
