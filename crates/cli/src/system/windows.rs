//! What stands in for signals on Windows: the console's events, and a named event for a process that
//! has no console.

#![allow(unsafe_code)]

use std::io;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::os::windows::process::CommandExt;
use std::process::{Child, Command};

use mcpool::internal::system::OwnerOnly;
use tokio::signal::windows::{ctrl_break, ctrl_c, ctrl_close, ctrl_shutdown};
use tokio::sync::mpsc;
use windows_sys::Win32::Foundation::{HANDLE_FLAG_INHERIT, SetHandleInformation, WAIT_OBJECT_0};
use windows_sys::Win32::System::Threading::{
    CREATE_BREAKAWAY_FROM_JOB, CREATE_NEW_PROCESS_GROUP, CREATE_NO_WINDOW, CreateEventW,
    EVENT_MODIFY_STATE, INFINITE, OpenEventW, SetEvent, WaitForSingleObject,
};

pub fn raise_descriptor_limit() {}

fn stop_event_name(pid: u32) -> Vec<u16> {
    format!("Local\\mcpool-stop-{pid}\0").encode_utf16().collect()
}

/// Takes over the handle of an event that a call has just returned.
fn own_event(event: *mut std::ffi::c_void) -> io::Result<OwnedHandle> {
    // SAFETY: the handle is open if it is not null, and nothing else owns it.
    (!event.is_null())
        .then(|| unsafe { OwnedHandle::from_raw_handle(event) })
        .ok_or_else(io::Error::last_os_error)
}

pub struct Signals(Option<mpsc::UnboundedReceiver<()>>);

impl Signals {
    pub fn to_stop() -> io::Result<Self> {
        let (sender, caught) = mpsc::unbounded_channel();
        let (name, security) = (stop_event_name(std::process::id()), OwnerOnly::new()?);
        // SAFETY: the name ends with 0, and the attributes outlive the call.
        let event = own_event(unsafe { CreateEventW(security.as_ptr(), 0, 0, name.as_ptr()) })?;
        let from_event = sender.clone();
        std::thread::Builder::new().spawn(move || {
            // SAFETY: the handle is open.
            let wait = || unsafe { WaitForSingleObject(event.as_raw_handle(), INFINITE) };
            while wait() == WAIT_OBJECT_0 && from_event.send(()).is_ok() {}
        })?;
        let mut console = (ctrl_c()?, ctrl_break()?, ctrl_close()?, ctrl_shutdown()?);
        tokio::spawn(async move {
            while tokio::select! {
                it = console.0.recv() => it,
                it = console.1.recv() => it,
                it = console.2.recv() => it,
                it = console.3.recv() => it,
            }
            .is_some_and(|()| sender.send(()).is_ok())
            {}
        });
        Ok(Self(Some(caught)))
    }

    /// No signal reloads the config. A change to its file does.
    #[expect(clippy::unnecessary_wraps, reason = "it is as on Unix")]
    pub fn to_reload() -> io::Result<Self> {
        Ok(Self(None))
    }

    pub async fn next(&mut self) {
        if let Some(caught) = &mut self.0
            && caught.recv().await.is_some()
        {
            return;
        }
        std::future::pending().await
    }
}

/// Asks another mcpool to finish its calls and exit.
pub fn ask_to_stop(pid: u32) {
    let name = stop_event_name(pid);
    // SAFETY: the name ends with 0.
    let event = own_event(unsafe { OpenEventW(EVENT_MODIFY_STATE, 0, name.as_ptr()) });
    // SAFETY: the handle is open.
    let _ = event.map(|event| unsafe { SetEvent(event.as_raw_handle()) });
}

/// Starts the daemon without a window, and outside the editor's job if that job allows it.
pub fn spawn_detached(command: &mut Command) -> io::Result<Child> {
    // A child inherits every handle that may be inherited, and would keep the editor's pipes open.
    for pipe in
        [io::stdin().as_raw_handle(), io::stdout().as_raw_handle(), io::stderr().as_raw_handle()]
    {
        // SAFETY: the call takes no pointers, and fails on a handle that is not open.
        unsafe { SetHandleInformation(pipe, HANDLE_FLAG_INHERIT, 0) };
    }
    let flags = CREATE_NO_WINDOW | CREATE_NEW_PROCESS_GROUP;
    let outside = command.creation_flags(flags | CREATE_BREAKAWAY_FROM_JOB).spawn();
    outside.or_else(|_| command.creation_flags(flags).spawn())
}
