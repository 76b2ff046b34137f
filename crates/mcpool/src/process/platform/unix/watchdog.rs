//! The watchdog: a shell that kills the children and their descendants when this process dies,
//! however it dies.
//!
//! It is a script because a library has no program of its own to run, and it runs only while
//! there are children. Its command line does not name mcpool, so a kill by name spares it.

use std::io::{self, PipeReader, PipeWriter, Write};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::process::Stdio;
use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::{Arc, Once};
use std::time::Duration;

use parking_lot::Mutex;
use rustix::process::Pid;
use tokio::process::{Child, Command};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::marker::{Marker, unmark};
use super::tag::Tag;
use super::{DEFAULT_PATH, as_pid, resize_pipe};

const SCRIPT: &str = include_str!("watchdog.sh");

/// The wait before a dead watchdog is restarted, so that a broken shell causes no tight loop.
const RESTART_DELAY: Duration = Duration::from_millis(100);

/// The most bytes in a line to the watchdog.
const LINE_BYTES: usize = 48;
/// The most slots whose lines are sure to fit in a pipe of the usual size.
const SLOTS_IN_PIPE: usize = 1024;
/// The size of the pipe to a watchdog that starts with more slots than that.
const LARGE_PIPE_BYTES: usize = 1024 * 1024;

/// Runs a pool's watchdog, and keeps it informed of what it must kill.
#[derive(Clone)]
pub(super) struct Watchdog(Arc<WatchdogState>);

struct WatchdogState {
    table: Mutex<TargetTable>,
    tasks: TaskTracker,
    /// Makes sure that a failure to start the watchdog is logged only once.
    warn_once: Once,
    /// The descriptor that writes to the current watchdog, or -1. A forked child reads it without
    /// the table's lock, which a thread that it lacks may hold.
    writer: Arc<AtomicI32>,
}

/// What the watchdog must kill. Targets are addressed by slot, because a child that fails to `exec`
/// has announced a group id that this process never learns.
#[derive(Default)]
struct TargetTable {
    slots: Vec<Slot>,
    pipe: Option<Arc<WatchdogPipe>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Slot {
    Free,
    Reserved,
    Set(Target),
}

/// Processes that the watchdog must kill.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Target {
    Group(Pid),
    Marker(Marker),
    Tag(Tag),
}

/// The pipe to one watchdog.
pub(super) struct WatchdogPipe {
    writer: PipeWriter,
    /// Held so that a write after the watchdog's death raises no `SIGPIPE`.
    _reader: PipeReader,
    /// Cancelled when this watchdog is to be killed, or has died.
    retired: CancellationToken,
    published_writer: Arc<AtomicI32>,
}

impl Drop for WatchdogPipe {
    fn drop(&mut self) {
        let own = self.writer.as_raw_fd();
        let _ = self.published_writer.compare_exchange(own, -1, Ordering::SeqCst, Ordering::SeqCst);
    }
}

impl WatchdogPipe {
    /// Tells the watchdog to set or clear a slot. It runs between `fork` and `exec` too, so it
    /// neither allocates nor locks.
    pub(super) fn send(&self, slot: usize, target: Option<Target>) -> io::Result<()> {
        let mut line = io::Cursor::new([0; LINE_BYTES]);
        match target {
            Some(Target::Group(group)) => writeln!(line, "{slot} g{}", group.as_raw_nonzero())?,
            Some(Target::Marker(marker)) => writeln!(line, "{slot} m{marker}")?,
            Some(Target::Tag(tag)) => writeln!(line, "{slot} t{tag}")?,
            None => writeln!(line, "{slot}")?,
        }
        (&self.writer).write_all(&line.get_ref()[..line.position() as usize])
    }
}

impl TargetTable {
    /// Sets or clears a slot, here and in the watchdog. A watchdog without targets is retired.
    fn set(&mut self, slot: usize, target: Option<Target>) {
        self.slots[slot] = target.map_or(Slot::Free, Slot::Set);
        let Some(pipe) = &self.pipe else { return };
        // A full pipe means that the watchdog is frozen, and retiring it starts a new one.
        if pipe.send(slot, target).is_err() || !self.is_in_use() {
            pipe.retired.cancel();
        }
    }

    fn is_in_use(&self) -> bool {
        self.slots.iter().any(|slot| *slot != Slot::Free)
    }
}

impl Watchdog {
    pub(super) fn new(tasks: TaskTracker) -> Self {
        let (table, writer) = (Mutex::default(), Arc::new(AtomicI32::new(-1)));
        Self(Arc::new(WatchdogState { table, tasks, warn_once: Once::new(), writer }))
    }

    /// Closes a forked child's copy of the pipe. The child must never use or drop the watchdog.
    #[expect(unsafe_code)]
    pub(super) fn release_in_forked_child(&self) {
        let writer = self.0.writer.swap(-1, Ordering::SeqCst);
        if writer >= 0 {
            // SAFETY: the descriptor was open at the fork, and its owner never runs in this process.
            drop(unsafe { OwnedFd::from_raw_fd(writer) });
        }
    }

    /// Takes a slot, for a target that is not known yet.
    pub(super) fn reserve(&self) -> Registration {
        let slots = &mut self.0.table.lock().slots;
        let slot = slots.iter().position(|slot| *slot == Slot::Free).unwrap_or_else(|| {
            slots.push(Slot::Free);
            slots.len() - 1
        });
        slots[slot] = Slot::Reserved;
        Registration { watchdog: self.clone(), slot }
    }

    pub(super) fn register(&self, target: Target) -> Registration {
        let registration = self.reserve();
        registration.set(target);
        registration
    }

    /// The pipe to a watchdog that knows every target. The watchdog is started if need be.
    pub(super) fn pipe(&self) -> Option<Arc<WatchdogPipe>> {
        let mut table = self.0.table.lock();
        table.pipe.take_if(|pipe| pipe.retired.is_cancelled());
        if table.pipe.is_none() && table.is_in_use() {
            match self.start_watchdog(&table.slots) {
                Ok(pipe) => table.pipe = Some(pipe),
                Err(error) => self.0.warn_once.call_once(|| {
                    tracing::warn!(
                        "cannot run /bin/sh as a watchdog ({error}): \
                         servers may outlive this process if it is killed"
                    );
                }),
            }
        }
        table.pipe.clone()
    }

    fn start_watchdog(&self, slots: &[Slot]) -> io::Result<Arc<WatchdogPipe>> {
        let (reader, writer) = io::pipe()?;
        rustix::io::ioctl_fionbio(&writer, true)?;
        if slots.len() > SLOTS_IN_PIPE {
            resize_pipe(&writer, LARGE_PIPE_BYTES);
        }
        let shell = Command::new("/bin/sh")
            .args(["-c", SCRIPT, "watchdog"])
            .env_clear()
            .env("PATH", search_path())
            .current_dir("/")
            .stdin(reader.try_clone()?)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        // If this process is another pool's server, that pool must not kill the watchdog with it.
        shell.id().and_then(as_pid).into_iter().for_each(unmark);
        let (retired, published_writer) = (CancellationToken::new(), self.0.writer.clone());
        published_writer.store(writer.as_raw_fd(), Ordering::SeqCst);
        let pipe = Arc::new(WatchdogPipe { writer, _reader: reader, retired, published_writer });
        for (index, slot) in slots.iter().enumerate() {
            if let Slot::Set(target) = slot {
                let _ = pipe.send(index, Some(*target));
            }
        }
        self.0.tasks.spawn(self.clone().supervise_watchdog(shell, pipe.clone()));
        Ok(pipe)
    }

    /// Waits until the watchdog dies or is retired, and then starts another if targets remain.
    ///
    /// The pipe stays open until the shell is dead, so that a retired watchdog kills nothing.
    async fn supervise_watchdog(self, mut shell: Child, pipe: Arc<WatchdogPipe>) {
        if pipe.retired.run_until_cancelled(shell.wait()).await.is_some() {
            pipe.retired.cancel();
            tokio::time::sleep(RESTART_DELAY).await;
        } else {
            let _ = shell.kill().await;
        }
        let _ = tokio::task::spawn_blocking(move || self.pipe()).await;
    }
}

/// The `PATH` on which the script finds `sleep` and `grep`.
fn search_path() -> std::ffi::OsString {
    let mut path = std::ffi::OsString::from(DEFAULT_PATH);
    if let Some(own) = std::env::var_os("PATH") {
        path.extend([":".into(), own]);
    }
    path
}

/// One slot in the watchdog's table, which is freed on drop.
pub(super) struct Registration {
    watchdog: Watchdog,
    slot: usize,
}

impl Registration {
    pub(super) fn slot(&self) -> usize {
        self.slot
    }

    pub(super) fn set(&self, target: Target) {
        self.watchdog.0.table.lock().set(self.slot, Some(target));
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.watchdog.0.table.lock().set(self.slot, None);
    }
}
