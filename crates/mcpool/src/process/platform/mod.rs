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
