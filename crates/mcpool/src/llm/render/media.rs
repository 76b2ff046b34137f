//! A folder of saved media that stays within a size, and that several processes may share.

use std::collections::VecDeque;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::process::{create_private_dir, create_private_file};

/// The prefix of the files that may be evicted. The folder may hold the user's own files too.
const PREFIX: &str = "mcp-";
const RANDOM_DIGITS: usize = 12;
const NAME_BYTES: usize = 150;
/// The least size that a file is counted as, so that the bound on size also bounds the number of
/// files.
const FILE_BYTES: u64 = 32 * 1024;

/// The media folder, opened to save the files of one result.
pub(super) struct MediaFolder<'a> {
    dir: &'a Path,
    capacity: u64,
    /// The files of earlier results, oldest first, with their costs. Read on first use.
    earlier: Option<VecDeque<(PathBuf, u64)>>,
    earlier_bytes: u64,
    own_bytes: u64,
}

impl<'a> MediaFolder<'a> {
    pub(super) fn new(dir: &'a Path, capacity: u64) -> Self {
        Self { dir, capacity, earlier: None, earlier_bytes: 0, own_bytes: 0 }
    }

    /// Saves under a new name that ends like `name`.
    pub(super) fn save(&mut self, name: &str, bytes: &[u8]) -> io::Result<PathBuf> {
        self.make_room((bytes.len() as u64).max(FILE_BYTES))?;
        let safe = name.replace(|c: char| !c.is_alphanumeric() && !"._-".contains(c), "_");
        // A long name is cut at its start, to keep the extension.
        let safe =
            safe[safe.ceil_char_boundary(safe.len().saturating_sub(NAME_BYTES))..].to_owned();
        let random = fastrand::u64(..1 << (4 * RANDOM_DIGITS));
        let path = self.dir.join(format!("{PREFIX}{random:0RANDOM_DIGITS$x}-{safe}"));
        let path = std::path::absolute(path)?;
        let mut file = create_private_file(&path)?;
        file.write_all(bytes).inspect_err(|_| drop(fs::remove_file(&path)))?;
        Ok(path)
    }

    /// Evicts the oldest files of earlier results until `cost` more bytes fit.
    fn make_room(&mut self, cost: u64) -> io::Result<()> {
        if self.own_bytes + cost > self.capacity {
            return Err(io::Error::other("the result is larger than the media folder may be"));
        }
        let earlier = match &mut self.earlier {
            Some(earlier) => earlier,
            unread => {
                let files = saved_files(self.dir)?;
                self.earlier_bytes = files.iter().map(|(_, cost)| cost).sum();
                unread.insert(files)
            }
        };
        self.own_bytes += cost;
        while self.earlier_bytes + self.own_bytes > self.capacity
            && let Some((oldest, cost)) = earlier.pop_front()
        {
            // Another process may have removed the file already.
            let _ = fs::remove_file(oldest);
            self.earlier_bytes -= cost;
        }
        Ok(())
    }
}

fn saved_files(dir: &Path) -> io::Result<VecDeque<(PathBuf, u64)>> {
    create_private_dir(dir)?;
    let mut files: Vec<_> = fs::read_dir(dir)?
        .flatten()
        .filter(|entry| entry.file_name().to_str().is_some_and(is_saved_name))
        .filter_map(|entry| {
            let metadata = entry.metadata().ok().filter(fs::Metadata::is_file)?;
            Some((metadata.modified().ok()?, entry.path(), metadata.len().max(FILE_BYTES)))
        })
        .collect();
    files.sort_unstable();
    Ok(files.into_iter().map(|(_, path, cost)| (path, cost)).collect())
}

fn is_saved_name(name: &str) -> bool {
    name.strip_prefix(PREFIX).and_then(|rest| rest.split_once('-')).is_some_and(|(random, _)| {
        random.len() == RANDOM_DIGITS && random.bytes().all(|digit| digit.is_ascii_hexdigit())
    })
}
