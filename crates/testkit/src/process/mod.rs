//! Observing and signalling the processes of a test.

#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

#[cfg(unix)]
pub use self::unix::*;
#[cfg(windows)]
pub use self::windows::*;
use crate::until;

/// Waits until none of these processes runs. A timeout reports the survivors.
pub async fn wait_for_exit(pids: &[u32]) {
    let survivors = || pids.iter().copied().filter(|&pid| is_alive(pid)).collect();
    until("processes to exit", survivors, Vec::is_empty).await;
}

/// A guard that keeps a process stopped, until the guard is dropped.
pub struct Frozen(u32);

impl Frozen {
    /// Stops `pid`.
    pub fn new(pid: u32) -> Self {
        signal(pid, Signal::STOP);
        Self(pid)
    }
}

impl Drop for Frozen {
    fn drop(&mut self) {
        if is_alive(self.0) {
            signal(self.0, Signal::CONT);
        }
    }
}
