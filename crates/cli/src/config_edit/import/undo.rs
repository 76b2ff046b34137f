//! Backs up the files that an import changes, and undoes an import.

use std::fs;
use std::path::{Path, PathBuf};

use mcpool_store::Home;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::config_edit::EditError;
use crate::config_edit::file::{self, ConfigFile};

const RECORD: &str = "record.json";

/// An edited file that is not yet saved.
pub struct FileChange {
    pub file: ConfigFile,
    pub added: Vec<EntryRecord>,
    pub removed: Vec<EntryRecord>,
}

/// A server's entry, with the keys that lead to it in its file.
#[derive(Clone, Serialize, Deserialize)]
pub struct EntryRecord {
    root: Vec<String>,
    name: String,
    entry: Value,
}

impl EntryRecord {
    pub fn new(root: &[&str], name: &str, entry: Value) -> EntryRecord {
        EntryRecord {
            root: root.iter().map(|key| (*key).to_owned()).collect(),
            name: name.into(),
            entry,
        }
    }

    fn root(&self) -> Vec<&str> {
        self.root.iter().map(String::as_str).collect()
    }

    fn in_file(&self, file: &ConfigFile) -> Option<Value> {
        Some(file.root().find(&self.root())?.get(&self.name)?.to_json())
    }
}

/// One changed file, as the backup's `record.json` describes it.
#[derive(Serialize, Deserialize)]
struct FileRecord {
    path: PathBuf,
    /// The names of the file's copies in the backup folder. A file that the import created has no
    /// `before`.
    before: Option<String>,
    after: String,
    added: Vec<EntryRecord>,
    removed: Vec<EntryRecord>,
}

/// The numbered backup folders, oldest first.
fn backups(home: &Home) -> Vec<(u64, PathBuf)> {
    let listed = fs::read_dir(home.state_dir().join("imports")).into_iter().flatten().flatten();
    let numbered =
        |entry: fs::DirEntry| Some((entry.file_name().to_str()?.parse().ok()?, entry.path()));
    let mut folders: Vec<_> = listed.filter_map(numbered).collect();
    folders.sort();
    folders
}

/// Writes the backup and its record, and returns the folder. This comes before any file is saved,
/// so that an interrupted import can be undone too.
pub fn back_up(home: &Home, changes: &[FileChange]) -> Result<PathBuf, EditError> {
    let number = backups(home).last().map_or(1, |(last, _)| last.saturating_add(1));
    let folder = home.state_dir().join("imports").join(number.to_string());
    let mut record = Vec::new();
    for (index, FileChange { file, added, removed }) in changes.iter().enumerate() {
        let copy = |stage: &str, bytes: &[u8]| {
            let own = file.path().file_name().unwrap_or_default().to_string_lossy();
            let name = format!("{index}-{stage}-{own}");
            file::write(&folder.join(&name), bytes).map(|()| name)
        };
        record.push(FileRecord {
            path: file.path().to_owned(),
            before: file.original().map(|bytes| copy("before", bytes)).transpose()?,
            after: copy("after", &file.bytes())?,
            added: added.clone(),
            removed: removed.clone(),
        });
    }
    let path = folder.join(RECORD);
    let text =
        serde_json::to_vec(&record).map_err(|it| EditError::io("write", &path)(it.into()))?;
    file::write(&path, &text)?;
    Ok(folder)
}

/// What undoing did to one file.
#[derive(Serialize)]
pub struct Restored {
    pub path: PathBuf,
    /// False if the file had changed since the import, so that only the import's own edits were
    /// undone.
    pub exactly: bool,
}

/// Undoes the latest import that has not been undone. Returns the restored files and the backup
/// folder.
pub fn undo(home: &Home, dry_run: bool) -> Result<(Vec<Restored>, PathBuf), EditError> {
    let latest = backups(home).into_iter().rfind(|(_, folder)| folder.join(RECORD).exists());
    let (_, folder) = latest.ok_or(EditError::Refused("there is no import to undo".into()))?;
    let path = folder.join(RECORD);
    let record: Vec<FileRecord> = serde_json::from_slice(&required(&path)?)
        .map_err(|error| EditError::io("read", &path)(error.into()))?;
    // The programs get their servers back before mcpool loses them.
    let restored = record.iter().rev().map(|saved| {
        Ok(Restored { path: saved.path.clone(), exactly: restore(saved, &folder, dry_run)? })
    });
    let restored = restored.collect::<Result<Vec<_>, EditError>>()?;
    if !dry_run {
        // If a file could not be restored exactly, the backup stays: only the backup has the
        // comments that were inside the removed entries.
        let is_obsolete = restored.iter().all(|file| file.exactly);
        let removed =
            if is_obsolete { fs::remove_dir_all(&folder) } else { fs::remove_file(&path) };
        removed.map_err(EditError::io("remove", &path))?;
    }
    Ok((restored, folder))
}

fn required(path: &Path) -> Result<Vec<u8>, EditError> {
    fs::read(path).map_err(EditError::io("read", path))
}

/// Undoes the import's changes to one file. Returns whether the file is exactly as it was before.
fn restore(saved: &FileRecord, folder: &Path, dry_run: bool) -> Result<bool, EditError> {
    let before = saved.before.as_ref().map(|name| required(&folder.join(name))).transpose()?;
    let current = file::read(&saved.path)?;
    if current == before {
        return Ok(true);
    }
    if current == Some(required(&folder.join(&saved.after))?) {
        match before {
            _ if dry_run => {}
            Some(bytes) => file::write(&saved.path, &bytes)?,
            None => fs::remove_file(&saved.path).map_err(EditError::io("remove", &saved.path))?,
        }
        return Ok(true);
    }
    let mut file = ConfigFile::open(&saved.path)?;
    for slot in &saved.removed {
        if slot.in_file(&file).is_none() {
            file.insert(&slot.root(), &slot.name, slot.entry.clone())?;
        }
    }
    for slot in &saved.added {
        // An entry that the user has edited since the import is kept.
        if slot.in_file(&file).as_ref() == Some(&slot.entry) {
            file.remove(&slot.root(), &slot.name)?;
        }
    }
    if !dry_run && current.is_some() {
        file.save()?;
    }
    Ok(false)
}
