//! The runtime, signals and process limits.

#[cfg_attr(unix, path = "system/unix.rs")]
#[cfg_attr(windows, path = "system/windows.rs")]
mod platform;
mod program;
#[cfg(all(test, unix))]
mod tests;

use std::io;
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};
use tokio::time::Instant;

/// Builds the Tokio runtime. It has one thread; `mcpool serve` starts more, with a runtime each.
pub fn runtime() -> io::Result<Runtime> {
    Builder::new_current_thread().enable_all().build()
}

pub use platform::{ask_to_stop, raise_descriptor_limit, spawn_detached};
pub use program::{keep_copy, lasting_program, program_for_entries, programs_on_path, update_copy};

/// A stop signal that follows another this closely is a copy of it. `timeout` signals both its child
/// and its process group, and `npx` passes on a Ctrl-C that the terminal has sent too; a person who
/// sees that the first signal did not suffice takes longer.
const COPY_WINDOW: Duration = Duration::from_millis(500);

/// A set of signals, which are caught from the moment that this value is created.
pub struct Signals {
    caught: platform::Signals,
    /// How long after a signal further ones are ignored.
    copy_window: Duration,
    last: Option<Instant>,
}

impl Signals {
    pub fn to_stop() -> io::Result<Self> {
        Ok(Self { caught: platform::Signals::to_stop()?, copy_window: COPY_WINDOW, last: None })
    }

    pub fn to_reload() -> io::Result<Self> {
        let caught = platform::Signals::to_reload()?;
        Ok(Self { caught, copy_window: Duration::ZERO, last: None })
    }

    /// Waits for the next signal. Dropping the future loses none.
    pub async fn next(&mut self) {
        self.caught.next().await;
        while self.last.is_some_and(|last| last.elapsed() < self.copy_window) {
            self.caught.next().await;
        }
        self.last = Some(Instant::now());
    }
}
