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
    /// The servers of the config that were changed, so that a pointed program gets what it had.
    pub adjusted: Vec<String>,
    /// The new local servers that name no path.
    pub shareable: Vec<String>,
    /// The variables that the new servers need.
    pub variables: BTreeSet<String>,
    /// The files in the working directory that were not read.
    pub project_files: Vec<&'static str>,
    pub backup: Option<PathBuf>,
}

/// What happened to one program's file.
#[derive(Default, Serialize)]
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
    /// The program's own rules that no longer apply once its servers are one entry.
    pub voided_rules: Vec<String>,
    /// Whether the one entry of `--single` became one for each server.
    pub converted: bool,
}

#[derive(Serialize)]
pub struct ServerReport {
    pub name: String,
    #[serde(flatten)]
    pub outcome: ServerOutcome,
    /// The project for which Claude Code keeps the server.
    pub project: Option<PathBuf>,
    /// The file in which its entry now runs mcpool.
    pub pointed_in: Option<PathBuf>,
    /// Why its entry does not, although that was asked for.
    pub left: Option<String>,
    /// Whether its filter or the like stays with the program, and is not in mcpool's entry.
    pub keeps_restriction: bool,
    /// Whether it is a remote server to which the program may have logged in.
    pub may_need_login: bool,
}

impl ServerReport {
    pub fn new(name: &str, project: Option<PathBuf>) -> Self {
        Self {
            name: name.to_owned(),
            outcome: ServerOutcome::Skipped { reason: String::new() },
            project,
            pointed_in: None,
            left: None,
            keeps_restriction: false,
            may_need_login: false,
        }
    }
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

impl ServerOutcome {
    /// The server's name in mcpool's config, if it is there.
    pub fn server(&self) -> Option<&str> {
        match self {
            Self::Added { server, .. } | Self::Merged { server } | Self::Present { server } => {
                Some(server)
            }
            Self::Skipped { .. } => None,
        }
    }
}

impl Report {
    /// The names in mcpool's config of the servers that pass `test`.
    fn names_of(&self, test: impl Fn(&ServerReport) -> bool) -> Option<String> {
        let servers = self.files.iter().flat_map(|file| &file.servers).filter(|it| test(it));
        let names: BTreeSet<_> = servers.filter_map(|it| it.outcome.server()).collect();
        (!names.is_empty()).then(|| Vec::from_iter(names).join(", "))
    }

    pub fn print(&self, options: &super::Import, secrets_file: &std::path::Path) {
        let did = |done: &'static str, would: &'static str| if self.dry_run { would } else { done };
        for file in &self.files {
            print_line(&format!("{}  {}", file.program, file.path.display()));
            let width = file.servers.iter().map(|it| it.name.chars().count()).max().unwrap_or(0);
            for ServerReport { name, outcome, project, pointed_in, left, .. } in &file.servers {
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
                project
                    .iter()
                    .for_each(|it| print_line(&format!("      for the project {}", it.display())));
                left.iter()
                    .for_each(|why| print_line(&format!("      not pointed at mcpool: {why}")));
                if let Some(other) = pointed_in.as_ref().filter(|it| **it != file.path) {
                    print_line(&format!("      pointed for you alone, in {}", other.display()));
                }
            }
            if file.converted {
                print_line("  its one `mcpool` entry gives way to one for each of its own servers");
            }
            if !file.voided_rules.is_empty() {
                print_line("  with --single, these rules no longer apply:");
                file.voided_rules.iter().for_each(|rule| print_line(&format!("    {rule}")));
            }
            if file.pointed {
                print_line(did("  now runs mcpool; restart it", "  would run mcpool"));
            }
            if let Some(error) = &file.error {
                print_line(&format!("  left as it is: {error}"));
            }
            if !file.commands.is_empty() {
                print_line("  to give it the one entry, run:");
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
            let file = secrets_file.display();
            print_line(&format!("Set these with `mcpool secret set NAME`, or in {file}: {names}"));
        }
        if !self.adjusted.is_empty() {
            let (verb, names) = (did("Changed", "Would change"), self.adjusted.join(", "));
            print_line(&format!(
                "{verb} these in the config, so that each program gets what it had: {names}"
            ));
        }
        if let Some(names) = self.names_of(|it| it.keeps_restriction) {
            print_line(&format!(
                "Each program still applies its own tool filter and limits to these, and mcpool's entry has none: {names}"
            ));
        }
        if let Some(names) = self.names_of(|it| it.may_need_login) {
            print_line(&format!(
                "A program's own login cannot be moved. If one of these needs a login, run `mcpool login NAME`: {names}"
            ));
        }
        if !self.dry_run && self.names_of(|it| it.pointed_in.is_some()).is_some() {
            print_line("Run `mcpool doctor` to check what each program now gets.");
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
        let has_servers = |it: &ServerReport| it.outcome.server().is_some();
        if !options.point && self.files.iter().flat_map(|file| &file.servers).any(has_servers) {
            print_line("To have these programs use mcpool, run this again with --point.");
        }
    }
}
