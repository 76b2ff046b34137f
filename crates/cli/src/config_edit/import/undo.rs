//! Backs up the files that an import changes, and undoes an import.

use std::fs;
use std::path::{Path, PathBuf};

use mcpool::internal::config::export;
use mcpool_store::Home;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::locations;
use super::merge::{self, ServerEntry};
use crate::config_edit::EditError;
use crate::config_edit::file::{self, ConfigFile};

const RECORD: &str = "record.json";

/// An edited file that is not yet saved.
pub struct FileChange {
    pub file: ConfigFile,
    /// The entries that were changed, as they are now and as they were. One that was replaced is in
    /// both.
    added: Vec<EntryRecord>,
    removed: Vec<EntryRecord>,
    /// For mcpool's own config: the files that its new servers came from.
    pub sources: Vec<PathBuf>,
}

impl FileChange {
    pub fn new(file: ConfigFile) -> Self {
        Self { file, added: Vec::new(), removed: Vec::new(), sources: Vec::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.added.is_empty() && self.removed.is_empty()
    }

    /// Sets the entry `name` under the keys `root`, or with `None` removes it.
    pub fn set(
        &mut self,
        root: &[String],
        name: &str,
        entry: Option<Value>,
    ) -> Result<(), EditError> {
        let keys = Vec::from_iter(root.iter().map(String::as_str));
        self.edit(&keys, name, |file| file.set(&keys, name, entry))
    }

    /// Runs `edit`, which changes that entry, and records the change. A failure changes nothing.
    pub fn edit(
        &mut self,
        root: &[&str],
        name: &str,
        edit: impl FnOnce(&mut ConfigFile) -> Result<(), EditError>,
    ) -> Result<(), EditError> {
        let keys = root.iter().map(|key| (*key).to_owned()).collect();
        let slot = EntryRecord { root: keys, name: name.to_owned(), entry: Value::Null };
        let (before, mut edited) = (slot.in_file(&self.file), self.file.clone());
        edit(&mut edited)?;
        self.file = edited;
        let after = slot.in_file(&self.file);
        if before != after {
            let was_changed = self.added.iter().chain(&self.removed).any(|it| it.is_at(&slot));
            let with = |entry| EntryRecord { entry, ..slot.clone() };
            self.removed.extend(before.filter(|_| !was_changed).map(with));
            self.added.retain(|it| !it.is_at(&slot));
            self.added.extend(after.map(with));
        }
        Ok(())
    }
}

/// A server's entry, with the keys that lead to it in its file.
#[derive(Clone, Serialize, Deserialize)]
struct EntryRecord {
    root: Vec<String>,
    name: String,
    entry: Value,
}

impl EntryRecord {
    fn root(&self) -> Vec<&str> {
        self.root.iter().map(String::as_str).collect()
    }

    fn is_at(&self, other: &Self) -> bool {
        (&self.root, &self.name) == (&other.root, &other.name)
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
    #[serde(default)]
    sources: Vec<PathBuf>,
}

impl FileRecord {
    /// The entries that the import brought into mcpool's own config. A program's file gains only
    /// entries that run mcpool.
    fn imported(&self) -> impl Iterator<Item = &EntryRecord> {
        self.added.iter().filter(|it| {
            let runs_mcpool =
                it.entry.as_object().is_some_and(|entry| merge::is_mcpool(&it.name, entry));
            !runs_mcpool && !self.removed.iter().any(|old| old.is_at(it))
        })
    }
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

fn read_record(folder: &Path) -> Result<Vec<FileRecord>, EditError> {
    let path = folder.join(RECORD);
    serde_json::from_slice(&required(&path)?).map_err(|it| EditError::io("read", &path)(it.into()))
}

/// What the imports that have not been undone did to one file, oldest first.
fn history(home: &Home, path: &Path) -> Vec<FileRecord> {
    let records = backups(home).into_iter().filter_map(|(_, folder)| read_record(&folder).ok());
    records.flatten().filter(|record| record.path == path).collect()
}

/// The entries that earlier imports took out of a file and left nothing in place of: the keys that
/// lead to each, its name and its value.
pub fn entries_replaced_in(home: &Home, path: &Path) -> Vec<(Vec<String>, String, Value)> {
    let gone =
        history(home, path).into_iter().rev().flat_map(|FileRecord { added, removed, .. }| {
            removed.into_iter().filter(move |old| {
                old.name != super::single::NAME && !added.iter().any(|new| new.is_at(old))
            })
        });
    gone.map(|it| (it.root, it.name, it.entry)).collect()
}

/// Whether an import added the entry `name` for `project` where there was none, which it does to
/// override a team's entry.
pub fn is_override(home: &Home, path: &Path, project: &Path, name: &str) -> bool {
    let is_it = |it: &EntryRecord| {
        it.name == name && it.root.get(1).is_some_and(|own| Path::new(own) == project)
    };
    history(home, path).iter().any(|it| it.added.iter().any(is_it) && !it.removed.iter().any(is_it))
}

/// The names of the servers in mcpool's config that are still as an import wrote them.
pub fn untouched_servers(home: &Home, config: &ConfigFile) -> Vec<String> {
    let mut untouched = Vec::<EntryRecord>::new();
    for record in history(home, config.path()) {
        // An entry that an import only adjusted is the user's, unless an import made it too.
        let is_imported = |it: &&EntryRecord| match record.removed.iter().find(|old| old.is_at(it))
        {
            Some(old) => untouched.iter().any(|own| own.is_at(old) && own.entry == old.entry),
            None => true,
        };
        let imported: Vec<_> = record.added.iter().filter(is_imported).cloned().collect();
        untouched.extend(imported);
    }
    untouched.retain(|it| it.in_file(config).as_ref() == Some(&it.entry));
    untouched.into_iter().map(|it| it.name).collect()
}

/// Writes the backup and its record, and returns the folder. This comes before any file is saved,
/// so that an interrupted import can be undone too.
pub fn back_up(home: &Home, changes: &[FileChange]) -> Result<PathBuf, EditError> {
    let number = backups(home).last().map_or(1, |(last, _)| last.saturating_add(1));
    let folder = home.state_dir().join("imports").join(number.to_string());
    let mut record = Vec::new();
    for (index, FileChange { file, added, removed, sources }) in changes.iter().enumerate() {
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
            sources: sources.clone(),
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
    /// undone, or if it keeps a server.
    pub exactly: bool,
    /// The imported servers that stay, because no program's file has them any more.
    pub kept: Vec<String>,
}

/// Undoes the latest import that has not been undone. Returns the restored files and the backup
/// folder.
pub fn undo(home: &Home, dry_run: bool) -> Result<(Vec<Restored>, PathBuf), EditError> {
    let latest = backups(home).into_iter().rfind(|(_, folder)| folder.join(RECORD).exists());
    let (_, folder) = latest.ok_or(EditError::Refused("there is no import to undo".into()))?;
    let (mut restored, mut files) = (Vec::new(), Vec::<ConfigFile>::new());
    // The programs get their servers back before mcpool loses them.
    for saved in read_record(&folder)?.iter().rev() {
        let kept = only_copies(saved, &files);
        let (file, exactly) = restore(saved, &folder, &kept, dry_run)?;
        restored.push(Restored { path: saved.path.clone(), exactly, kept });
        files.extend(file);
    }
    if !dry_run {
        // If a file could not be restored exactly, the backup stays: only the backup has the
        // comments that were inside the removed entries.
        let (is_obsolete, path) = (restored.iter().all(|file| file.exactly), folder.join(RECORD));
        let removed =
            if is_obsolete { fs::remove_dir_all(&folder) } else { fs::remove_file(&path) };
        removed.map_err(EditError::io("remove", &path))?;
    }
    Ok((restored, folder))
}

/// The names of the imported servers that no program's file has. `restored` are the files as this
/// undo leaves them.
fn only_copies(saved: &FileRecord, restored: &[ConfigFile]) -> Vec<String> {
    let mut imported = saved.imported().peekable();
    if imported.peek().is_none() {
        return Vec::new();
    }
    let paths = locations::user_files().into_iter().map(|it| it.path).chain(saved.sources.clone());
    let others = paths.filter(|path| restored.iter().all(|file| file.path() != path));
    let files =
        others.filter_map(|path| ConfigFile::open(&path).ok()).chain(restored.iter().cloned());
    let mut copies = Vec::<ServerEntry>::new();
    for file in files {
        for project in std::iter::once(None).chain(file.claude_projects().into_iter().map(Some)) {
            let servers = export(file.source(), "default", project.as_deref()).map(|it| it.servers);
            copies.extend(servers.into_iter().flatten().filter_map(|(_, it)| Some(it.ok()?.entry)));
        }
    }
    let has_copy = |it: &EntryRecord| {
        it.entry
            .as_object()
            .is_some_and(|entry| copies.iter().any(|copy| merge::has_all_of(copy, entry)))
    };
    imported.filter(|it| !has_copy(it)).map(|it| it.name.clone()).collect()
}

fn required(path: &Path) -> Result<Vec<u8>, EditError> {
    fs::read(path).map_err(EditError::io("read", path))
}

/// Undoes the import's changes to one file, except that the servers in `kept` stay. Returns the file
/// as it then is, if it exists, and whether that is exactly as it was before.
fn restore(
    saved: &FileRecord,
    folder: &Path,
    kept: &[String],
    dry_run: bool,
) -> Result<(Option<ConfigFile>, bool), EditError> {
    let before = saved.before.as_ref().map(|name| required(&folder.join(name))).transpose()?;
    let current = file::read(&saved.path)?;
    let is_untouched = kept.is_empty() && current == Some(required(&folder.join(&saved.after))?);
    if current == before || is_untouched {
        match &before {
            _ if dry_run || current == before => {}
            Some(bytes) => file::replace(&saved.path, current.as_deref(), bytes)?,
            None => fs::remove_file(&saved.path).map_err(EditError::io("remove", &saved.path))?,
        }
        return Ok((before.and_then(|it| ConfigFile::of_bytes(&saved.path, Some(it)).ok()), true));
    }
    if current.is_none() {
        return Ok((None, false));
    }
    let mut file = ConfigFile::of_bytes(&saved.path, current)?;
    for old in &saved.removed {
        let new = saved.added.iter().find(|new| new.is_at(old));
        let entry = match (old.in_file(&file), new) {
            (None, None) => old.entry.clone(),
            (Some(now), Some(new)) => reverted(now, &old.entry, &new.entry),
            // The user has removed the entry, or has made another of that name.
            _ => continue,
        };
        file.set(&old.root(), &old.name, Some(entry))?;
    }
    for new in saved.added.iter().filter(|new| !saved.removed.iter().any(|old| old.is_at(new))) {
        // An entry that the user has edited since the import is kept.
        if new.in_file(&file).as_ref() == Some(&new.entry) && !kept.contains(&new.name) {
            file.set(&new.root(), &new.name, None)?;
        }
    }
    if !dry_run {
        file.save_for_import()?;
    }
    Ok((Some(file), false))
}

/// The entry `now` without the import's change from `old` to `new`. The user's own changes stay, and
/// an entry that they have made run something else is left alone.
fn reverted(mut now: Value, old: &Value, new: &Value) -> Value {
    let runs_mcpool = |entry: &Value| entry.as_object().is_some_and(|it| merge::is_mcpool("", it));
    let is_left_alone = runs_mcpool(new) && !runs_mcpool(&now);
    let keys = [old, new].into_iter().filter_map(Value::as_object).flat_map(|it| it.keys());
    if let Some(entry) = now.as_object_mut().filter(|_| !is_left_alone) {
        for key in keys.filter(|key| old.get(key) != new.get(key)) {
            match old.get(key) {
                Some(value) => entry.insert(key.clone(), value.clone()),
                None => entry.remove(key),
            };
        }
    }
    now
}
