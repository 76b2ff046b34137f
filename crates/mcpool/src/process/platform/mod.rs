//! All that differs between operating systems.
//!
//! `ProcessGroups` starts children so that they cannot outlive this process. A `ProcessTree` is one
//! child with all that it started, and dropping the tree kills them.

#[cfg(any(windows, test))]
mod extensions;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

#[cfg(unix)]
pub use self::unix::*;
#[cfg(windows)]
pub use self::windows::*;

#[cfg(all(target_os = "linux", feature = "sandbox"))]
mod linux;
#[cfg(all(target_os = "linux", feature = "sandbox"))]
pub(super) use self::linux::*;

/// Opens a file with `options`. If it is missing, it is first created for this user alone.
pub fn open_private(
    path: &std::path::Path,
    options: &std::fs::OpenOptions,
) -> std::io::Result<std::fs::File> {
    // Closing a second descriptor of a file that exists would release this process's locks on it.
    let created = if path.exists() { Ok(()) } else { create_private_file(path).map(drop) };
    options.open(path).map_err(|error| created.err().unwrap_or(error))
}

/// Which of a child's descendants end with it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Descendants {
    /// All that the system lets mcpool find.
    All,
    /// Those in its process group. A credential helper's agent, such as `gpg-agent`, stays.
    InGroup,
}

/// Refuses to start a sandboxed server, since this build cannot enforce a sandbox.
#[cfg(not(all(target_os = "linux", feature = "sandbox")))]
pub(super) fn confine(
    _: &mut std::process::Command,
    _: &crate::config::Sandbox,
    _: &super::sandbox::Grants,
) -> Result<(), super::sandbox::SandboxError> {
    let reason = match cfg!(target_os = "linux") {
        true => "this program was built without mcpool's Cargo feature `sandbox`",
        false => "it needs Linux",
    };
    Err(super::sandbox::SandboxError::Unenforceable(reason.to_owned()))
}
