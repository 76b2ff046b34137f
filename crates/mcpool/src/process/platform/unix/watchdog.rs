//! The watchdog: a shell that kills the children's groups when this process dies, however it dies.
//!
//! It is a script because a library has no program of its own to run, and it runs only while
//! there are children. Its command line does not name mcpool, so a kill by name spares it.

use std::io::{self, PipeReader, PipeWriter, Write};
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::sync::{Arc, Once};
use std::time::Duration;

use parking_lot::Mutex;
use rustix::process::Pid;
use tokio::process::{Child, Command};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::{DEFAULT_PATH, ProcessTree, as_pid};

const SCRIPT: &str = include_str!("watchdog.sh");

/// The wait before a dead watchdog is restarted, so that a broken shell causes no tight loop.
const RESTART_DELAY: Duration = Duration::from_millis(100);

/// The number of groups from which children are started without a fork.
///
/// A fork's cost grows with this process's size, so forks alone would start a large pool in
/// quadratic time. Below this many groups, one fork is cheaper than the two spawns that avoid it.
const FORKLESS_FROM_GROUPS: usize = 32;

/// Starts children in process groups, and keeps the watchdog informed of those groups.
#[derive(Clone)]
pub(crate) struct ProcessGroups(Arc<GroupsState>);

struct GroupsState {
    table: Mutex<GroupTable>,
    tasks: TaskTracker,
    /// Makes sure that a failure to start the watchdog is logged only once.
    warn_once: Once,
}

/// The process groups that the watchdog must kill. They are addressed by slot, because a child
/// that fails to `exec` has announced a group id that this process never learns.
#[derive(Default)]
struct GroupTable {
    slots: Vec<GroupSlot>,
    pipe: Option<Arc<WatchdogPipe>>,
}

#[derive(Clone, Copy, PartialEq)]
enum GroupSlot {
    Free,
    Starting,
    Group(Pid),
}

/// The pipe to one watchdog.
struct WatchdogPipe {
    writer: PipeWriter,
    /// Held so that a write after the watchdog's death raises no `SIGPIPE`.
    _reader: PipeReader,
    /// Cancelled when this watchdog is to be killed, or has died.
    retired: CancellationToken,
}

impl WatchdogPipe {
    /// Tells the watchdog to set or clear a slot. It runs between `fork` and `exec` too, so it
    /// neither allocates nor locks.
    fn send(&self, slot: usize, group: Option<Pid>) -> io::Result<()> {
        let mut line = io::Cursor::new([0; 40]);
        match group {
            Some(group) => writeln!(line, "{slot} {}", group.as_raw_nonzero())?,
            None => writeln!(line, "{slot}")?,
        }
        (&self.writer).write_all(&line.get_ref()[..line.position() as usize])
    }
}

impl GroupTable {
    /// Sets or clears a slot, here and in the watchdog. A watchdog without groups is retired.
    fn set(&mut self, slot: usize, group: Option<Pid>) {
        self.slots[slot] = group.map_or(GroupSlot::Free, GroupSlot::Group);
        let Some(pipe) = &self.pipe else { return };
        // A full pipe means that the watchdog is frozen, and retiring it starts a new one.
        if pipe.send(slot, group).is_err() || !self.is_in_use() {
            pipe.retired.cancel();
        }
    }

    fn is_in_use(&self) -> bool {
        self.slots.iter().any(|slot| *slot != GroupSlot::Free)
    }
}

impl ProcessGroups {
    pub(crate) fn new(tasks: TaskTracker) -> Self {
        Self(Arc::new(GroupsState { table: Mutex::default(), tasks, warn_once: Once::new() }))
    }

    /// Starts a child in a new process group. Blocks until the program is loaded.
    pub(crate) fn spawn(&self, mut command: Command) -> io::Result<(Child, ProcessTree)> {
        let registration = self.reserve();
        // If this fails, a fork is tried, since only that way runs a script without a `#!` line.
        if cfg!(target_os = "linux")
            && registration.slot >= FORKLESS_FROM_GROUPS
            && let Ok((child, pid, group)) = self.spawn_without_fork(&mut command, &registration)
        {
            let own = registration.register_sibling(pid);
            return Ok((child, ProcessTree::joined((pid, own), (group, registration))));
        }
        command.process_group(0);
        if let Some(pipe) = self.pipe() {
            let slot = registration.slot;
            // The child announces its own group. Until `exec` it holds the pipe open, so the
            // watchdog learns the group even if this process is killed in between.
            let announce = move || pipe.send(slot, Some(rustix::process::getpid())).or(Ok(()));
            // SAFETY: the closure makes only the calls `getpid` and `write`, which are
            // async-signal-safe, and formats integers on the stack.
            #[allow(unsafe_code)]
            unsafe {
                command.pre_exec(announce)
            };
        }
        let child = command.spawn()?;
        let group = child.id().and_then(as_pid).ok_or(io::ErrorKind::Other)?;
        self.0.table.lock().set(registration.slot, Some(group));
        Ok((child, ProcessTree::new(group, registration)))
    }

    /// Starts a child without a fork, and returns it with its own id and its group's.
    ///
    /// Such a child cannot announce itself, so it joins a group that the watchdog already knows. A
    /// shell that waits on its stdin creates that group, and is killed once the child has joined.
    fn spawn_without_fork(
        &self,
        command: &mut Command,
        registration: &GroupRegistration,
    ) -> io::Result<(Child, Pid, Pid)> {
        self.pipe();
        let mut leader = std::process::Command::new("/bin/sh");
        leader.args(["-c", "read _"]).env_clear().process_group(0);
        let mut leader =
            leader.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        let started = as_pid(leader.id()).ok_or(io::ErrorKind::Other.into()).and_then(|group| {
            self.0.table.lock().set(registration.slot, Some(group));
            let child = command.process_group(group.as_raw_nonzero().get()).spawn()?;
            let pid = child.id().and_then(as_pid).ok_or(io::ErrorKind::Other)?;
            Ok((child, pid, group))
        });
        let _ = leader.kill();
        let _ = leader.wait();
        started
    }

    fn reserve(&self) -> GroupRegistration {
        let slots = &mut self.0.table.lock().slots;
        let slot = slots.iter().position(|slot| *slot == GroupSlot::Free).unwrap_or_else(|| {
            slots.push(GroupSlot::Free);
            slots.len() - 1
        });
        slots[slot] = GroupSlot::Starting;
        GroupRegistration { groups: self.clone(), slot }
    }

    /// The pipe to a watchdog that knows every group. The watchdog is started if need be.
    fn pipe(&self) -> Option<Arc<WatchdogPipe>> {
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

    fn start_watchdog(&self, slots: &[GroupSlot]) -> io::Result<Arc<WatchdogPipe>> {
        let (reader, writer) = io::pipe()?;
        rustix::io::ioctl_fionbio(&writer, true)?;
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
        let pipe =
            Arc::new(WatchdogPipe { writer, _reader: reader, retired: CancellationToken::new() });
        for (index, slot) in slots.iter().enumerate() {
            if let GroupSlot::Group(group) = slot {
                let _ = pipe.send(index, Some(*group));
            }
        }
        self.0.tasks.spawn(self.clone().supervise_watchdog(shell, pipe.clone()));
        Ok(pipe)
    }

    /// Waits until the watchdog dies or is retired, and then starts another if groups remain.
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

/// The `PATH` on which the script finds `sleep`.
fn search_path() -> std::ffi::OsString {
    let mut path = std::ffi::OsString::from(DEFAULT_PATH);
    if let Some(own) = std::env::var_os("PATH") {
        path.extend([":".into(), own]);
    }
    path
}

/// One group's slot in the watchdog's table, which is freed on drop.
pub(super) struct GroupRegistration {
    groups: ProcessGroups,
    slot: usize,
}

impl GroupRegistration {
    /// Registers a further group with the same watchdog.
    pub(super) fn register_sibling(&self, group: Pid) -> Self {
        let registration = self.groups.reserve();
        self.groups.0.table.lock().set(registration.slot, Some(group));
        registration
    }
}

impl Drop for GroupRegistration {
    fn drop(&mut self) {
        self.groups.0.table.lock().set(self.slot, None);
    }
}
