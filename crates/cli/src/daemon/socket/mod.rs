//! The connection between a client and the daemon: a Unix socket, or on Windows a named pipe.
//!
//! Both are found through one file in the daemon's folder, and only their user can open them.

#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

#[cfg(unix)]
pub use self::unix::*;
#[cfg(windows)]
pub use self::windows::*;
