//! One rotating log file per server, written away from the runtime's threads.

use std::fmt::Write as _;
use std::fs;
use std::io::{self, Write as _};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use aws_lc_rs::digest::{SHA256, digest};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio_util::task::TaskTracker;

use super::platform;
use crate::base::redact::{Redactor, printable, shorten, without_colours};

/// The size at which a log is renamed to `<name>.log.1`, replacing the previous such file.
pub(super) const ROTATE_BYTES: u64 = 1024 * 1024;
/// The most text that waits to be written for one server. Further lines are counted and dropped.
const BACKLOG_BYTES: usize = 256 * 1024;
/// How long lines are gathered into one write. It bounds what a chatty server costs.
const WRITE_DELAY: Duration = Duration::from_millis(20);
const LINE_CHARS: usize = 2000;
/// What a timestamp adds to a line.
const STAMP_BYTES: usize = 26;

/// The log file of the server called `log_name` (`<agent>/<server>`). Older lines are in the file
/// with `.1` appended.
pub fn server_log_path(log_dir: &Path, log_name: &str) -> PathBuf {
    let safe = |c: char| if c.is_ascii_alphanumeric() || c == '_' { c } else { '-' };
    let readable: String = log_name.chars().take(80).map(safe).collect();
    // The digest keeps apart names that clean up alike, or that differ only in case.
    let digest = digest(&SHA256, log_name.as_bytes());
    log_dir.join(format!("{readable}-{}.log", hex::encode(&digest.as_ref()[..8])))
}

/// The folder that holds a pool's server logs.
#[derive(Clone)]
pub(super) struct LogFolder {
    dir: PathBuf,
    /// One permit, so that all the logs of a pool are written on one thread at a time.
    write_permit: Arc<Semaphore>,
    tasks: TaskTracker,
}

impl LogFolder {
    pub(super) fn new(dir: PathBuf, tasks: TaskTracker) -> Self {
        Self { dir, write_permit: Arc::new(Semaphore::new(1)), tasks }
    }

    pub(super) fn open(&self, log_name: &str, redactor: Arc<Redactor>) -> Arc<ServerLog> {
        Arc::new(ServerLog {
            path: server_log_path(&self.dir, log_name),
            folder: self.clone(),
            runtime: tokio::runtime::Handle::current(),
            redactor,
            backlog: Mutex::default(),
            warn_once: std::sync::Once::new(),
        })
    }
}

/// One server's log file.
pub(super) struct ServerLog {
    path: PathBuf,
    folder: LogFolder,
    runtime: tokio::runtime::Handle,
    redactor: Arc<Redactor>,
    /// `Some` while a write is scheduled.
    backlog: Mutex<Option<Backlog>>,
    /// Makes sure that a failure to write is logged only once.
    warn_once: std::sync::Once,
}

/// The lines that wait to be written.
#[derive(Default)]
struct Backlog {
    text: String,
    lines: usize,
    dropped: usize,
}

impl ServerLog {
    /// Queues whole lines, given without the last line break. Never blocks.
    pub(super) fn append(self: &Arc<Self>, text: &str) {
        let mut backlog = self.backlog.lock();
        let backlog = backlog.get_or_insert_with(|| {
            self.folder.tasks.spawn_on(self.clone().write_soon(), &self.runtime);
            Backlog::default()
        });
        let lines = memchr::memchr_iter(b'\n', text.as_bytes()).count() + 1;
        if backlog.text.len() + backlog.lines * STAMP_BYTES > BACKLOG_BYTES {
            backlog.dropped += lines;
        } else {
            backlog.lines += lines;
            backlog.text.push_str(text);
            backlog.text.push('\n');
        }
    }

    async fn write_soon(self: Arc<Self>) {
        tokio::time::sleep(WRITE_DELAY).await;
        let _permit = self.folder.write_permit.clone().acquire_owned().await;
        let write = move || {
            let backlog = self.backlog.lock().take().unwrap_or_default();
            if let Err(error) = self.write(&self.format(&backlog)) {
                let path = self.path.display();
                self.warn_once.call_once(|| tracing::warn!("cannot write the log {path}: {error}"));
            }
        };
        let _ = tokio::task::spawn_blocking(write).await;
    }

    fn format(&self, backlog: &Backlog) -> String {
        let stamp = timestamp(SystemTime::now());
        let mut entries = String::new();
        for line in self.redactor.redact(&without_colours(&backlog.text)).lines() {
            let _ = writeln!(entries, "{stamp} {}", shorten(&printable(line), LINE_CHARS));
        }
        if backlog.dropped > 0 {
            let _ = writeln!(entries, "{stamp} --- {} lines came too fast to log", backlog.dropped);
        }
        entries
    }

    /// Appends to the file, and rotates it if it is full. The file is opened anew each time, since
    /// another process may have rotated it.
    fn write(&self, entries: &str) -> io::Result<()> {
        platform::create_private_dir(&self.folder.dir)?;
        let mut file =
            platform::open_private(&self.path, std::fs::File::options().read(true).append(true))?;
        file.write_all(entries.as_bytes())?;
        // If several processes find the file full, the first to lock it rotates it.
        if file.metadata()?.len() >= ROTATE_BYTES
            && file.try_lock().is_ok()
            && fs::metadata(&self.path).is_ok_and(|current| current.len() >= ROTATE_BYTES)
        {
            fs::rename(&self.path, self.path.with_extension("log.1"))?;
        }
        Ok(())
    }
}

/// Formats a time as RFC 3339, in UTC.
pub(super) fn timestamp(time: SystemTime) -> String {
    let since = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    let (mut day, second) = (since.as_secs() / 86_400, since.as_secs() % 86_400);
    let (mut year, mut month) = (1970, 1);
    loop {
        let length = match month {
            2 if year % 4 == 0 && (year % 100 != 0 || year % 400 == 0) => 29,
            2 => 28,
            4 | 6 | 9 | 11 => 30,
            _ => 31,
        };
        if day < length {
            break;
        }
        day -= length;
        (year, month) = if month == 12 { (year + 1, 1) } else { (year, month + 1) };
    }
    let (hour, minute, second) = (second / 3600, second / 60 % 60, second % 60);
    let (day, milli) = (day + 1, since.subsec_millis());
    format!("{year}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}.{milli:03}Z")
}
