//! The entries in other programs' files that run mcpool, for the commands that check them.

use std::path::PathBuf;

use mcpool::internal::config::export;

use super::launcher::{Launcher, flag_value, is_missing};
use super::locations::{self, Location};
use super::merge::{self, ServerEntry};
use crate::config_edit::EditTarget;
use crate::config_edit::file::ConfigFile;

/// An entry that runs `mcpool stdio` on the config of an [`EditTarget`].
pub struct EditorEntry {
    /// The name of the program.
    pub program: String,
    pub path: PathBuf,
    /// The project for which Claude Code keeps the entry, if it is for one.
    pub project: Option<PathBuf>,
    pub name: String,
    /// The value of `--server`. Without one, the entry serves every server.
    pub server: Option<String>,
    /// The entry in mcpool's own keys.
    pub entry: ServerEntry,
}

impl EditorEntry {
    /// Whether the entry stands in for one of its project's `.mcp.json`.
    pub fn is_override(&self, home: &mcpool_store::Home) -> bool {
        let is_for =
            |project: &PathBuf| super::undo::is_override(home, &self.path, project, &self.name);
        self.project.as_ref().is_some_and(is_for)
    }

    /// Whether the user has since refused the entry of `.mcp.json` that this one stands in for.
    pub fn is_refused(&self) -> bool {
        super::claude_rules::ClaudeRules::read(self.project.as_deref()).refuses_teams(&self.name)
    }

    /// Whether the entry names a path at which mcpool no longer is.
    pub fn has_lost_program(&self) -> bool {
        merge::words(&self.entry).next().is_some_and(is_missing)
    }
}

/// Such entries in the files of every program that this user has. Unreadable files are passed over.
pub fn editor_entries(target: &EditTarget) -> Vec<EditorEntry> {
    let launcher = Launcher::new(target);
    let in_file = |location: Location| {
        let file = ConfigFile::open(&location.path).ok()?;
        Some(entries_in(&file, &location.label, &launcher))
    };
    locations::user_files().into_iter().filter_map(in_file).flatten().collect()
}

/// Such entries in one file of the program that is called `label`.
pub fn entries_in(file: &ConfigFile, label: &str, launcher: &Launcher) -> Vec<EditorEntry> {
    let mut found = Vec::new();
    for project in std::iter::once(None).chain(file.claude_projects().into_iter().map(Some)) {
        let Ok(exported) = export(file.source(), "default", project.as_deref()) else { continue };
        for (name, server) in exported.servers {
            let (Ok(server), Some(_)) = (server, file.locate(&name, project.as_deref())) else {
                continue;
            };
            let words: Vec<_> = merge::words(&server.entry).map(str::to_owned).collect();
            let is_stdio = words.get(1).is_some_and(|word| word == "stdio");
            if is_stdio
                && merge::is_mcpool(&name, &server.entry)
                && launcher.has_same_target(&words)
            {
                found.push(EditorEntry {
                    program: label.to_owned(),
                    path: file.path().to_owned(),
                    project: project.clone(),
                    name,
                    server: flag_value(&words, "--server").map(str::to_owned),
                    entry: server.entry,
                });
            }
        }
    }
    found
}
