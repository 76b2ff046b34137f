//! A config file that is edited in memory and saved in one step.

use std::fs::{self, File};
use std::io::{ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use mcpool::internal::config::{ConfigNode, SourceText, parse_document};
use mcpool::internal::system::{create_private_dir, create_private_file};
use mcpool::internal::text::TextEncoding;
use mcpool_store::Home;
use serde_json::Value;

use super::{EditError, splice};

/// The most bytes to read. This is more than a config may hold, so that decoding refuses a larger
/// file and says why.
const READ_LIMIT: u64 = 33 << 20;

/// The key paths of the maps in which programs keep their servers.
const ROOTS: &[&[&str]] = &[
    &["mcpServers"],
    &["mcp_servers"],
    &["servers"],
    &["context_servers"],
    &["amp.mcpServers"],
    &["extensions"],
    &["mcp", "servers"],
    &["mcp"],
];

/// A parsed config file, with the bytes that it had when it was opened.
#[derive(Clone)]
pub struct ConfigFile {
    path: PathBuf,
    /// The bytes on disk at opening, or `None` if the file did not exist.
    original: Option<Vec<u8>>,
    encoding: TextEncoding,
    root: ConfigNode,
}

impl ConfigFile {
    /// Reads and parses a file. A missing file opens as an empty one.
    pub fn open(path: &Path) -> Result<ConfigFile, EditError> {
        Self::of_bytes(path, read(path)?)
    }

    /// Parses what a file holds, or would hold.
    pub fn of_bytes(path: &Path, original: Option<Vec<u8>>) -> Result<ConfigFile, EditError> {
        let source = SourceText::decode(Some(path), original.as_deref().unwrap_or_default())?;
        let root = parse_document(&source)?;
        Ok(ConfigFile { path: path.to_owned(), original, encoding: source.encoding(), root })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn root(&self) -> &ConfigNode {
        &self.root
    }

    pub fn source(&self) -> &Arc<SourceText> {
        self.root.source()
    }

    pub fn original(&self) -> Option<&[u8]> {
        self.original.as_deref()
    }

    /// The bytes that saving would write, in the file's original encoding.
    pub fn bytes(&self) -> Vec<u8> {
        self.encoding.encode(self.source().text())
    }

    /// Whether this is `.claude.json`, in which Claude Code also keeps its login, and which it
    /// rewrites as it runs.
    pub fn is_claude_code_state(&self) -> bool {
        self.path.to_string_lossy().ends_with(".claude.json")
    }

    /// The projects for which this file of Claude Code's has servers.
    pub fn claude_projects(&self) -> Vec<PathBuf> {
        let projects = self.root.get("projects").filter(|_| self.is_claude_code_state());
        let has_servers =
            |it: &ConfigNode| it.get("mcpServers").is_some_and(|it| it.entries().next().is_some());
        let listed =
            projects.into_iter().flat_map(ConfigNode::entries).filter(|it| has_servers(it.2));
        listed.map(|(path, ..)| PathBuf::from(path)).filter(|path| path.is_absolute()).collect()
    }

    /// The keys that lead to a server's entry, and the entry. With `project`, it is the entry that
    /// Claude Code keeps for that project.
    pub fn locate(&self, name: &str, project: Option<&Path>) -> Option<(Vec<String>, Value)> {
        let project = project.map(Path::to_string_lossy);
        let own = project.as_deref().map(|project| ["projects", project, "mcpServers"]);
        let roots = own.as_ref().map_or(ROOTS.to_vec(), |own| vec![&own[..]]);
        roots.into_iter().find_map(|root| {
            let entry = self.root.find(root)?.get(name).filter(|entry| entry.is_map())?;
            Some((root.iter().map(|key| (*key).to_owned()).collect(), entry.to_json()))
        })
    }

    /// Sets the entry `name` under the keys `path`, or with `None` removes it. Where the layout
    /// allows, only the keys that differ are touched.
    pub fn set(
        &mut self,
        path: &[&str],
        name: &str,
        entry: Option<Value>,
    ) -> Result<(), EditError> {
        let edited = splice::set(&self.root, path, name, entry.as_ref());
        self.root = edited.ok_or_else(|| EditError::Layout(self.path.clone()))?;
        Ok(())
    }

    /// Adds `name` to the map under the keys `path`, making that map if need be.
    pub fn insert(&mut self, path: &[&str], name: &str, value: Value) -> Result<(), EditError> {
        let edited = splice::insert(&self.root, path, name, value);
        self.root = edited.ok_or_else(|| EditError::Layout(self.path.clone()))?;
        Ok(())
    }

    /// Removes `name` from the map under the keys `path`.
    pub fn remove(&mut self, path: &[&str], name: &str) -> Result<(), EditError> {
        let edited = splice::remove(&self.root, path, name);
        self.root = edited.ok_or_else(|| EditError::Layout(self.path.clone()))?;
        Ok(())
    }

    /// Writes the file, unless another program has changed it since it was opened.
    pub fn save(&self) -> Result<(), EditError> {
        if self.is_claude_code_state() {
            let path = self.path.display();
            return Err(EditError::Refused(format!(
                "only Claude Code writes {path}; use `claude mcp`"
            )));
        }
        self.save_for_import()
    }

    /// As [`save`](Self::save), but Claude Code's own file is written too.
    pub fn save_for_import(&self) -> Result<(), EditError> {
        replace(&self.path, self.original(), &self.bytes())
    }
}

/// Writes a file, unless it no longer holds `expected`.
pub fn replace(path: &Path, expected: Option<&[u8]>, bytes: &[u8]) -> Result<(), EditError> {
    let _lock = path.ends_with(".claude.json").then(|| ClaudeLock::take(path)).transpose()?;
    if read(path)?.as_deref() != expected {
        return Err(EditError::Changed(path.to_owned()));
    }
    write(path, bytes)
}

/// The lock under which Claude Code reads its file again, changes it and writes it: a folder beside
/// the file.
struct ClaudeLock(PathBuf);

impl ClaudeLock {
    /// The age at which Claude Code itself takes a lock for a dead process's.
    const STALE_AFTER: Duration = Duration::from_secs(10);

    fn take(file: &Path) -> Result<Self, EditError> {
        let (path, started) = (file.with_added_extension("lock"), Instant::now());
        loop {
            match fs::create_dir(&path) {
                Ok(()) => return Ok(Self(path)),
                Err(error)
                    if error.kind() != ErrorKind::AlreadyExists
                        || started.elapsed() > 2 * Self::STALE_AFTER =>
                {
                    return Err(EditError::io("lock", &path)(error));
                }
                Err(_) => {}
            }
            let age = fs::metadata(&path)
                .and_then(|it| it.modified())
                .ok()
                .and_then(|it| it.elapsed().ok());
            if age.is_some_and(|age| age > Self::STALE_AFTER) {
                let _ = fs::remove_dir(&path);
            }
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}

impl Drop for ClaudeLock {
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.0);
    }
}

/// The file's bytes, or `None` if it does not exist.
pub fn read(path: &Path) -> Result<Option<Vec<u8>>, EditError> {
    let mut bytes = Vec::new();
    match File::open(path).and_then(|file| file.take(READ_LIMIT).read_to_end(&mut bytes)) {
        Ok(_) => Ok(Some(bytes)),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(EditError::io("read", path)(error)),
    }
}

/// Replaces the file atomically. The file keeps its permissions, and a link to it stays a link.
/// Only the owner can read a new file.
pub fn write(path: &Path, bytes: &[u8]) -> Result<(), EditError> {
    let real = dunce::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let replace = || {
        let folder = real.parent().ok_or(ErrorKind::InvalidInput)?;
        if !folder.exists() {
            create_private_dir(folder)?;
        }
        let mut temporary =
            tempfile::Builder::new().prefix(".mcpool").make_in(folder, create_private_file)?;
        if let Ok(old) = fs::metadata(&real) {
            if old.permissions().readonly() || !old.is_file() {
                return Err(std::io::Error::new(ErrorKind::PermissionDenied, "it is read-only"));
            }
            temporary.as_file().set_permissions(old.permissions())?;
        }
        temporary.write_all(bytes)?;
        temporary.as_file().sync_all()?;
        temporary.persist(&real)?;
        Ok(())
    };
    replace().map_err(EditError::io("write", path))
}

/// Takes the lock that makes this user's other editing commands wait, until the returned file is
/// dropped.
pub fn lock(home: &Home) -> Result<File, EditError> {
    let path = home.state_dir().join("edit.lock");
    let lock = || {
        create_private_dir(&home.state_dir())?;
        let file = File::options().create(true).truncate(false).write(true).open(&path)?;
        file.lock().map(|()| file)
    };
    lock().map_err(EditError::io("lock", &path))
}
