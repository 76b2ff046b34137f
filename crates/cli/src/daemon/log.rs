//! `daemon.log`: the stderr of every daemon of a home, kept within a size.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use mcpool::internal::system::open_private;
use mcpool_store::Home;

/// The size at which the log's lines move to `daemon.log.1`, replacing those that were there.
const ROTATE_BYTES: u64 = 4 << 20;

/// The open log. Writing to it rotates it when it is full.
pub struct DaemonLog {
    file: File,
    path: PathBuf,
}

impl DaemonLog {
    pub fn path(home: &Home) -> PathBuf {
        home.state_dir().join("daemon.log")
    }

    /// Opens the log, to be the stderr of a new daemon.
    pub(super) fn open_file(home: &Home) -> io::Result<File> {
        let path = Self::path(home);
        let log = Self { file: open_private(&path, File::options().append(true))?, path };
        let _ = log.rotate_if_full();
        Ok(log.file)
    }

    /// This process's stderr, if that is the home's log.
    pub fn of_stderr(home: &Home) -> Option<Self> {
        let path = Self::path(home);
        let is_stderr =
            same_file::Handle::stderr().ok()? == same_file::Handle::from_path(&path).ok()?;
        Some(Self {
            file: File::options().append(true).open(&path).ok().filter(|_| is_stderr)?,
            path,
        })
    }

    /// Copies a full log and empties it. It is not renamed, since other daemons have it open too,
    /// and a panic's message goes straight to stderr.
    fn rotate_if_full(&self) -> io::Result<()> {
        let is_full = || self.file.metadata().is_ok_and(|file| file.len() >= ROTATE_BYTES);
        if !is_full() {
            return Ok(());
        }
        // If several daemons find the log full, the first to take the lock rotates it.
        let lock =
            open_private(&self.path.with_extension("log-lock"), File::options().write(true))?;
        if matches!(lock.try_lock(), Err(fs::TryLockError::WouldBlock)) || !is_full() {
            return Ok(());
        }
        // The log is emptied even if the copy fails, as it does on a full disk.
        let _ = copy_end(&self.path, &self.path.with_extension("log.1"));
        File::options().write(true).open(&self.path)?.set_len(0)
    }
}

/// Copies a log, or only the end of one that is far past its size.
fn copy_end(from: &Path, to: &Path) -> io::Result<u64> {
    let (mut from, most) = (File::open(from)?, ROTATE_BYTES + ROTATE_BYTES / 4);
    from.seek(SeekFrom::Start(from.metadata()?.len().saturating_sub(most)))?;
    io::copy(
        &mut from.take(most),
        &mut open_private(to, File::options().write(true).truncate(true))?,
    )
}

impl Write for DaemonLog {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let _ = self.rotate_if_full();
        self.file.write(line)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
