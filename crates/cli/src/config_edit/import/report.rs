//! The report of what an import found and did. It holds no secret.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::Serialize;

use crate::config_edit::print_line;

#[derive(Default, Serialize)]
pub struct Report {
    pub config: PathBuf,
    pub dry_run: bool,
    pub files: Vec<FileReport>,
    /// The servers that are new to the config.
    pub added: Vec<String>,
    /// The new local servers that name no path.
    pub shareable: Vec<String>,
    /// The variables that the new servers need.
    pub variables: BTreeSet<String>,
    /// The files in the working directory that were not read.
    pub project_files: Vec<&'static str>,
    pub backup: Option<PathBuf>,
}

/// What happened to one program's file.
#[derive(Serialize)]
pub struct FileReport {
    pub program: String,
    pub path: PathBuf,
    pub servers: Vec<ServerReport>,
    pub pointed: bool,
    /// Why the file could not be read or pointed at mcpool.
    pub error: Option<String>,
    /// The commands that the user must run to point the program at mcpool, if mcpool does not write
    /// its file.
    pub commands: Vec<String>,
}

#[derive(Serialize)]
pub struct ServerReport {
    pub name: String,
    #[serde(flatten)]
    pub outcome: ServerOutcome,
}

/// What happened to one server. `server` is its name in mcpool's config.
#[derive(Serialize)]
#[serde(tag = "outcome", rename_all = "snake_case")]
pub enum ServerOutcome {
    Added {
        server: String,
        runs: String,
    },
    /// A copy of a server from another file.
    Merged {
        server: String,
    },
    /// The config already had this server.
    Present {
        server: String,
    },
    Skipped {
        reason: String,
    },
}

impl Report {
    pub fn print(&self, options: &super::Import, secrets_file: &std::path::Path) {
        let did = |done: &'static str, would: &'static str| if self.dry_run { would } else { done };
        for file in &self.files {
            print_line(&format!("{}  {}", file.program, file.path.display()));
            let width = file.servers.iter().map(|it| it.name.chars().count()).max().unwrap_or(0);
            for ServerReport { name, outcome } in &file.servers {
                let (mark, text) = match outcome {
                    ServerOutcome::Added { server, runs } if server == name => ('+', runs.clone()),
                    ServerOutcome::Added { server, runs } => ('+', format!("{runs} (as {server})")),
                    ServerOutcome::Merged { server } => ('=', format!("merged into {server}")),
                    ServerOutcome::Present { server } => {
                        ('=', format!("in the config as {server}"))
                    }
                    ServerOutcome::Skipped { reason } => ('-', format!("skipped: {reason}")),
                };
                print_line(&format!("  {mark} {name:width$}  {text}", width = width.min(32)));
            }
            if file.pointed {
                print_line(did("  now runs mcpool; restart it", "  would run mcpool"));
            }
            if let Some(error) = &file.error {
                print_line(&format!("  left as it is: {error}"));
            }
            if !file.commands.is_empty() {
                print_line("  only Claude Code writes this file; to point it at mcpool, run:");
                file.commands.iter().for_each(|command| print_line(&format!("    {command}")));
            }
            print_line("");
        }
        let (count, config) = (self.added.len(), self.config.display());
        match count {
            0 if self.files.is_empty() => {
                print_line("Found no servers. Name a file, or use `mcpool add`.")
            }
            0 => print_line(&format!("Nothing to add to {config}")),
            1 => print_line(&format!("{} 1 server to {config}", did("Added", "Would add"))),
            _ => print_line(&format!("{} {count} servers to {config}", did("Added", "Would add"))),
        }
        if let Some(backup) = &self.backup {
            print_line(&format!(
                "The backup is in {}; `mcpool import --undo` goes back.",
                backup.display()
            ));
        }
        if !self.variables.is_empty() {
            let names = self.variables.iter().cloned().collect::<Vec<_>>().join(", ");
            print_line(&format!("Set these in {}: {names}", secrets_file.display()));
        }
        if !self.shareable.is_empty() && !options.share_all {
            print_line(&format!(
                "These name no path, so one copy might serve every project: {}. For that, set \
                 `share: all` on them, or import with --share-all.",
                self.shareable.join(", ")
            ));
        }
        if !self.project_files.is_empty() {
            let files = self.project_files.join(" ");
            print_line(&format!(
                "This project has files of its own. If you trust them: mcpool import {files}"
            ));
        }
        let has_servers = |it: &ServerReport| !matches!(it.outcome, ServerOutcome::Skipped { .. });
        if !options.point && self.files.iter().flat_map(|file| &file.servers).any(has_servers) {
            print_line("To have these programs use mcpool, run this again with --point.");
        }
    }
}
