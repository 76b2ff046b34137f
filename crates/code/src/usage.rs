//! The state that a script's thread and its host both see.

use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::limits::{Limits, ScriptError};

/// One script's limits, and how much of them it has used.
pub(crate) struct ScriptUsage {
    pub limits: Limits,
    /// The size of the results that the script has yet to read.
    pub unread_bytes: AtomicUsize,
    /// The first reason to stop. The script cannot catch it.
    stop: OnceLock<ScriptError>,
    /// The time of the finished spells of computing, and the start of the present one.
    clock: Mutex<(Duration, Option<Instant>)>,
    #[cfg(target_os = "linux")]
    thread: Mutex<Option<rustix::process::Pid>>,
}

impl ScriptUsage {
    pub fn new(limits: Limits) -> Self {
        Self {
            limits,
            unread_bytes: AtomicUsize::new(0),
            stop: OnceLock::new(),
            clock: Mutex::default(),
            #[cfg(target_os = "linux")]
            thread: Mutex::default(),
        }
    }

    pub fn stop(&self, reason: ScriptError) {
        let _ = self.stop.set(reason);
    }

    pub fn stop_reason(&self) -> Option<&ScriptError> {
        self.stop.get()
    }

    /// Starts or stops the clock. The script's own thread calls this.
    pub fn set_computing(&self, is_computing: bool) {
        let (used, since) = &mut *self.clock.lock();
        *used += since.map_or(Duration::ZERO, |since| since.elapsed());
        *since = is_computing.then(Instant::now);
        #[cfg(target_os = "linux")]
        {
            *self.thread.lock() = is_computing.then(rustix::thread::gettid);
        }
    }

    pub fn compute_left(&self) -> Duration {
        let (used, since) = *self.clock.lock();
        self.limits.compute.saturating_sub(used + since.map_or(Duration::ZERO, |it| it.elapsed()))
    }

    /// Gives a thread that still computes the lowest priority. QuickJS cannot interrupt one step,
    /// such as a search in a huge string, so a stopped script may take a while to notice.
    pub fn demote(&self) {
        #[cfg(target_os = "linux")]
        if let Some(thread) = *self.thread.lock() {
            let _ = rustix::process::setpriority_process(Some(thread), 19);
        }
    }
}
