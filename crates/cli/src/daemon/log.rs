//! `daemon.log`: the stderr of every daemon of a home, kept within a size.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use mcpool::internal::system::private_file;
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
        let log = Self { file: private_file().append(true).open(&path)?, path };
        let _ = log.rotate_if_full();
        Ok(log.file)
    }

    /// This process's stderr, if that is the home's log.
    pub fn of_stderr(home: &Home) -> Option<Self> {
        let file = File::from(io::stderr().as_fd().try_clone_to_owned().ok()?);
        let path = Self::path(home);
        let (own, named) = (file.metadata().ok()?, fs::metadata(&path).ok()?);
        (own.dev() == named.dev() && own.ino() == named.ino()).then_some(Self { file, path })
    }

    /// Copies a full log and empties it. It is not renamed, since other daemons have it open too,
    /// and a panic's message goes straight to stderr.
    fn rotate_if_full(&self) -> io::Result<()> {
        let is_full = || self.file.metadata().is_ok_and(|file| file.len() >= ROTATE_BYTES);
        // If several daemons find the log full, the first to lock it rotates it.
        if !is_full() || matches!(self.file.try_lock(), Err(fs::TryLockError::WouldBlock)) {
            return Ok(());
        }
        let mut emptied = Ok(());
        if is_full() {
            // The log is emptied even if the copy fails, as it does on a full disk.
            let _ = copy_end(&self.path, &self.path.with_extension("log.1"));
            emptied = self.file.set_len(0);
        }
        self.file.unlock().and(emptied)
    }
}

/// Copies a log, or only the end of one that is far past its size.
fn copy_end(from: &Path, to: &Path) -> io::Result<u64> {
    let (mut from, most) = (File::open(from)?, ROTATE_BYTES + ROTATE_BYTES / 4);
    from.seek(SeekFrom::Start(from.metadata()?.len().saturating_sub(most)))?;
    io::copy(&mut from.take(most), &mut private_file().write(true).truncate(true).open(to)?)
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
