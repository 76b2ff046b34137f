//! All that differs between operating systems.
//!
//! A `Warden` starts children so that they cannot outlive this process. A `Tree` is one child
//! with all that it started; dropping it kills them.

#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

#[cfg(unix)]
pub use self::unix::*;
#[cfg(windows)]
pub use self::windows::*;

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
pub(super) use self::linux::*;

#[cfg(not(target_os = "linux"))]
pub(super) fn confine(
    _: &mut std::process::Command,
    _: &crate::config::Sandbox,
    _: &super::sandbox::Grants,
) -> Result<(), super::SandboxError> {
    Err(super::SandboxError::Unenforceable("it needs Linux".to_owned()))
}
