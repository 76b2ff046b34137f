//! The watchdog: a shell that ends the children's groups when this process dies, however it dies.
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

use super::{DEFAULT_PATH, Tree, as_pid};

const SCRIPT: &str = include_str!("watchdog.sh");

/// Keeps a shell that cannot run the script from being restarted in a tight loop.
const RESTART_DELAY: Duration = Duration::from_millis(100);

/// A fork costs as much as the process is large, so forks alone would start a large pool in
/// quadratic time. Below this many groups, one fork is cheaper than the two spawns that avoid it.
const MANY_GROUPS: usize = 32;

#[derive(Clone)]
pub(crate) struct Warden(Arc<Shared>);

struct Shared {
    table: Mutex<Table>,
    tasks: TaskTracker,
    warned: Once,
}

/// Groups go by slot, because a child that fails to `exec` has announced an id that we never learn.
#[derive(Default)]
struct Table {
    slots: Vec<Slot>,
    link: Option<Arc<Link>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Slot {
    Free,
    Starting,
    Group(Pid),
}

/// The pipe to one watchdog.
struct Link {
    writer: PipeWriter,
    /// Held so that a write after the watchdog's death raises no `SIGPIPE`.
    _reader: PipeReader,
    dismissed: CancellationToken,
}

impl Link {
    /// Runs between `fork` and `exec` too, so it neither allocates nor locks.
    fn send(&self, slot: usize, group: Option<Pid>) -> io::Result<()> {
        let mut line = io::Cursor::new([0; 40]);
        match group {
            Some(group) => writeln!(line, "{slot} {}", group.as_raw_nonzero())?,
            None => writeln!(line, "{slot}")?,
        }
        (&self.writer).write_all(&line.get_ref()[..line.position() as usize])
    }
}

impl Table {
    fn set(&mut self, slot: usize, group: Option<Pid>) {
        self.slots[slot] = group.map_or(Slot::Free, Slot::Group);
        let Some(link) = &self.link else { return };
        // A full pipe means that the watchdog is frozen; dismissing it brings a new one.
        if link.send(slot, group).is_err() || !self.is_in_use() {
            link.dismissed.cancel();
        }
    }

    fn is_in_use(&self) -> bool {
        self.slots.iter().any(|slot| *slot != Slot::Free)
    }
}

impl Warden {
    pub(crate) fn new(tasks: TaskTracker) -> Self {
        Self(Arc::new(Shared { table: Mutex::default(), tasks, warned: Once::new() }))
    }

    /// Blocks until the program is loaded.
    pub(crate) fn spawn(&self, mut command: Command) -> io::Result<(Child, Tree)> {
        let entry = self.reserve();
        // On a failure the other way is tried: only it runs a script that has no `#!` line.
        if cfg!(target_os = "linux")
            && entry.slot >= MANY_GROUPS
            && let Ok((child, pid, group)) = self.spawn_without_fork(&mut command, &entry)
        {
            let own = entry.another(pid);
            return Ok((child, Tree::joined((pid, own), (group, entry))));
        }
        command.process_group(0);
        if let Some(link) = self.link() {
            let slot = entry.slot;
            // The child announces itself. Until `exec` it holds the pipe open, so the watchdog
            // hears of it even if this process is killed in between.
            let announce = move || link.send(slot, Some(rustix::process::getpid())).or(Ok(()));
            // SAFETY: the closure makes only the calls `getpid` and `write`, which are
            // async-signal-safe, and formats integers on the stack.
            #[allow(unsafe_code)]
            unsafe {
                command.pre_exec(announce)
            };
        }
        let child = command.spawn()?;
        let group = child.id().and_then(as_pid).ok_or(io::ErrorKind::Other)?;
        self.0.table.lock().set(entry.slot, Some(group));
        Ok((child, Tree::new(group, entry)))
    }

    /// The child cannot announce itself without a fork, so it joins a group that the watchdog knows
    /// already. A shell that waits for its input to end founds that group, and is then dismissed.
    fn spawn_without_fork(
        &self,
        command: &mut Command,
        entry: &Entry,
    ) -> io::Result<(Child, Pid, Pid)> {
        self.link();
        let mut founder = std::process::Command::new("/bin/sh");
        founder.args(["-c", "read _"]).env_clear().process_group(0);
        let mut founder =
            founder.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        let started = as_pid(founder.id()).ok_or(io::ErrorKind::Other.into()).and_then(|group| {
            self.0.table.lock().set(entry.slot, Some(group));
            let child = command.process_group(group.as_raw_nonzero().get()).spawn()?;
            let pid = child.id().and_then(as_pid).ok_or(io::ErrorKind::Other)?;
            Ok((child, pid, group))
        });
        let _ = founder.kill();
        let _ = founder.wait();
        started
    }

    fn reserve(&self) -> Entry {
        let slots = &mut self.0.table.lock().slots;
        let slot = slots.iter().position(|slot| *slot == Slot::Free).unwrap_or_else(|| {
            slots.push(Slot::Free);
            slots.len() - 1
        });
        slots[slot] = Slot::Starting;
        Entry { warden: self.clone(), slot }
    }

    /// The link to a watchdog that knows every group, which is started if need be.
    fn link(&self) -> Option<Arc<Link>> {
        let mut table = self.0.table.lock();
        table.link.take_if(|link| link.dismissed.is_cancelled());
        if table.link.is_none() && table.is_in_use() {
            match self.start(&table.slots) {
                Ok(link) => table.link = Some(link),
                Err(error) => self.0.warned.call_once(|| {
                    tracing::warn!(
                        "cannot run /bin/sh as a watchdog ({error}): \
                         servers may outlive this process if it is killed"
                    );
                }),
            }
        }
        table.link.clone()
    }

    fn start(&self, slots: &[Slot]) -> io::Result<Arc<Link>> {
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
        let link = Arc::new(Link { writer, _reader: reader, dismissed: CancellationToken::new() });
        for (index, slot) in slots.iter().enumerate() {
            if let Slot::Group(group) = slot {
                let _ = link.send(index, Some(*group));
            }
        }
        self.0.tasks.spawn(self.clone().attend(shell, link.clone()));
        Ok(link)
    }

    /// Holds the pipe open until the shell is dead, so that a dismissed one kills nothing.
    async fn attend(self, mut shell: Child, link: Arc<Link>) {
        if link.dismissed.run_until_cancelled(shell.wait()).await.is_some() {
            link.dismissed.cancel();
            tokio::time::sleep(RESTART_DELAY).await;
        } else {
            let _ = shell.kill().await;
        }
        let _ = tokio::task::spawn_blocking(move || self.link()).await;
    }
}

/// Where the script finds `sleep`.
fn search_path() -> std::ffi::OsString {
    let mut path = std::ffi::OsString::from(DEFAULT_PATH);
    if let Some(own) = std::env::var_os("PATH") {
        path.extend([":".into(), own]);
    }
    path
}

/// One group's place in the watchdog's table, until it is dropped.
pub(super) struct Entry {
    warden: Warden,
    slot: usize,
}

impl Entry {
    pub(super) fn another(&self, group: Pid) -> Self {
        let entry = self.warden.reserve();
        self.warden.0.table.lock().set(entry.slot, Some(group));
        entry
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        self.warden.0.table.lock().set(self.slot, None);
    }
}
