//! Imports the servers of one program's file, and points that file at mcpool if asked.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use mcpool::internal::config::{ExportedServer, Program, export};
use serde_json::{Value, json};

use super::claude_rules::ClaudeRules;
use super::editors::entries_in;
use super::launcher::{Launcher, flag_value};
use super::locations::{self, Location};
use super::plan::ImportPlan;
use super::report::{FileReport, ServerOutcome, ServerReport};
use super::undo::{self, FileChange};
use super::{merge, point, single};
use crate::config_edit::file::ConfigFile;
use crate::config_edit::{EditError, EditTarget};

/// What becomes of the programs' own entries.
#[derive(Clone, Copy, PartialEq)]
pub enum Pointing {
    None,
    /// Each runs `mcpool stdio --server`.
    EachServer,
    /// One entry that runs `mcpool stdio` replaces them all.
    Single,
}

/// One import's work on the programs' files.
pub struct ProgramImporter<'a> {
    pub target: &'a EditTarget,
    pub launcher: Launcher,
    pub pointing: Pointing,
    pub plan: ImportPlan,
    /// The files as edited so far.
    pub changes: Vec<FileChange>,
}

/// A server that is about to be imported.
struct Candidate<'a> {
    name: String,
    server: ExportedServer,
    program: Program,
    /// The project whose list in Claude Code's own file has the server.
    listed_for: Option<&'a Path>,
}

impl ProgramImporter<'_> {
    /// Adds a file's servers to the plan, edits the file in memory, and fills in `report`.
    pub fn import(
        &mut self,
        location: &Location,
        report: &mut FileReport,
    ) -> Result<(), EditError> {
        let mut change = self.take_change(&location.path)?;
        let outcome = self.import_from(&mut change, location, report);
        self.changes.push(change);
        outcome
    }

    fn take_change(&mut self, path: &Path) -> Result<FileChange, EditError> {
        match self.changes.iter().position(|change| change.file.path() == path) {
            Some(at) => Ok(self.changes.remove(at)),
            None => Ok(FileChange::new(ConfigFile::open(path)?)),
        }
    }

    fn import_from(
        &mut self,
        change: &mut FileChange,
        location: &Location,
        report: &mut FileReport,
    ) -> Result<(), EditError> {
        if change.file.root().get("policies").is_some() && !location.is_in_agent_folder {
            let path = location.path.display();
            return Err(EditError::Refused(format!(
                "{path} has policies, which an import would leave behind; pass it as --config"
            )));
        }
        if self.pointing == Pointing::EachServer {
            self.update_mcpool_entries(change, location, report)?;
        }
        let file = change.file.clone();
        let projects = file.claude_projects().into_iter().map(Some);
        let is_pointing_each = self.pointing == Pointing::EachServer;
        let projects = projects.filter(|_| is_pointing_each);
        let mut moved = single::MovedServers::default();
        for project in std::iter::once(None).chain(projects) {
            let found = export(file.source(), "default", project.as_deref())?;
            let is_worth_a_warning = !found.servers.is_empty() || location.is_in_agent_folder;
            for warning in found.warnings.iter().filter(|_| is_worth_a_warning && project.is_none())
            {
                let _ = writeln!(io::stderr(), "warning: {}", warning.summary());
            }
            let is_here =
                |name: &str| project.is_none() || file.locate(name, project.as_deref()).is_some();
            for (name, server) in found.servers.into_iter().filter(|(name, _)| is_here(name)) {
                let mut row = ServerReport::new(&name, project.clone());
                match server {
                    Err(reason) => row.outcome = ServerOutcome::Skipped { reason },
                    Ok(server) if merge::is_mcpool(&name, &server.entry) => {
                        moved.has_mcpool |=
                            !merge::words(&server.entry).any(|it| it.starts_with("--server"));
                        row.outcome =
                            ServerOutcome::Skipped { reason: "it runs mcpool already".into() };
                    }
                    Ok(server) => {
                        moved.timeouts.extend(server.entry.get("timeout").and_then(Value::as_f64));
                        moved.is_for_project |=
                            server.project.is_some() || location.project.is_some();
                        let (program, listed_for) = (found.program, project.as_deref());
                        self.add(
                            Candidate { name, server, program, listed_for },
                            change,
                            location,
                            &mut row,
                        );
                    }
                }
                moved.names.extend(row.outcome.server().map(|_| row.name.clone()));
                report.servers.push(row);
            }
            moved.program = Some(found.program);
        }
        if self.pointing == Pointing::Single && !moved.names.is_empty() {
            report.error =
                single::point(change, &moved, &self.launcher, report).err().map(|it| it.one_line());
        }
        Ok(())
    }

    /// Adds one server to the plan, and points its entry if that is asked for and possible.
    fn add(
        &mut self,
        it: Candidate<'_>,
        change: &mut FileChange,
        location: &Location,
        row: &mut ServerReport,
    ) {
        let Candidate { name, mut server, program, listed_for } = it;
        let files_project = server.project.clone().or(location.project.clone());
        if let Some(project) = listed_for.or(files_project.as_deref()) {
            server.entry.insert("project".to_owned(), json!(project.to_string_lossy()));
            // Claude Code runs it in its own directory, which may be a worktree.
            if program == Program::ClaudeCode
                && server.entry.get("cwd") == server.entry.get("project")
            {
                server.entry.remove("cwd");
            }
        }
        let located = change.file.locate(&name, listed_for);
        let project = listed_for.or(files_project.as_deref());
        let rules = (program == Program::ClaudeCode).then(|| ClaudeRules::read(project));
        if let Some((rules, (_, written))) = rules.as_ref().zip(located.as_ref())
            && (rules.denies(&name, written)
                || (files_project.is_some() && rules.refuses_teams(&name)))
        {
            server.entry.insert("enabled".to_owned(), json!(false));
        }
        let place = match (self.pointing, located) {
            (Pointing::EachServer, _) if rules.is_some_and(|it| it.allows_by_endpoint()) => {
                row.left =
                    Some("`allowedMcpServers` goes by commands or URLs, which would change".into());
                None
            }
            (Pointing::EachServer, located) => self
                .place_for(&name, located, &server, program, files_project.as_deref())
                .inspect_err(|reason| row.left = Some(reason.clone()))
                .ok(),
            _ => None,
        };
        let (copy, references) = (server.entry.clone(), server.references.clone());
        let keeps_restriction = place.is_some() && point::loosen(&mut server.entry, program);
        if place.is_some() && program != Program::Codex {
            point::tolerate_unset_variables(&mut server);
        }
        if let Some(outdated) = place.as_ref().and_then(|it| it.replaces.as_ref()) {
            self.plan.update(outdated, &server.entry);
        }
        row.outcome =
            self.plan.add_server(&name, server, &location.label, place.as_ref().map(|_| &copy));
        let (Some(EntryLocation { path, root, written, .. }), Some(own)) =
            (place, row.outcome.server())
        else {
            return;
        };
        let entry = point::pointed(&written, program, &self.launcher.for_server(own), &references);
        let edited = match &path {
            None => change.set(&root, &name, Some(entry)),
            Some(path) => self.take_change(path).and_then(|mut other| {
                let edited = other.set(&root, &name, Some(entry));
                self.changes.push(other);
                edited
            }),
        };
        row.left = edited.err().map(|error| error.one_line());
        if row.left.is_none() {
            row.pointed_in = Some(path.unwrap_or_else(|| change.file.path().to_owned()));
            row.keeps_restriction = keeps_restriction;
            let headers = copy.get("headers").and_then(Value::as_object);
            row.may_need_login = copy.contains_key("url") && headers.is_none();
        }
    }

    /// Where a server's pointed entry goes, or the reason why it stays as it is.
    fn place_for(
        &self,
        name: &str,
        located: Option<(Vec<String>, Value)>,
        server: &ExportedServer,
        program: Program,
        project: Option<&Path>,
    ) -> Result<EntryLocation, String> {
        let (root, written) = located
            .filter(|_| !matches!(program, Program::Continue | Program::Omnigent))
            .ok_or("mcpool does not edit files of this kind")?;
        if let Some(reason) = point::obstacle(&written, &server.entry) {
            return Err(reason);
        }
        let Some(project) = project else {
            return Ok(EntryLocation { path: None, root, written, replaces: None });
        };
        // Claude Code lets one person override a project's server, so the team's file can stay.
        let state = locations::claude_state().filter(|_| program == Program::ClaudeCode);
        let state = state.ok_or("the file is the team's, and others may not have mcpool")?;
        let known = ConfigFile::open(&state).ok().and_then(|it| it.locate(name, Some(project)));
        let replaces = known.map(|(_, entry)| {
            let args: Vec<String> =
                serde_json::from_value(entry["args"].clone()).unwrap_or_default();
            let server = flag_value(&args, "--server").map(str::to_owned);
            server.ok_or("you have a server of your own with that name in this project")
        });
        let repository = project.ancestors().find(|folder| folder.join(".git").exists());
        if repository.is_some_and(|top| top != project) {
            return Err("Claude Code keeps personal entries only for a whole git repository".into());
        }
        let root = ["projects", &locations::claude_key(project), "mcpServers"].map(str::to_owned);
        Ok(EntryLocation {
            path: Some(state),
            root: root.into(),
            written,
            replaces: replaces.transpose()?,
        })
    }

    /// Mends entries whose mcpool has moved, and turns the one entry of `--single` back into the
    /// entries that it replaced.
    fn update_mcpool_entries(
        &mut self,
        change: &mut FileChange,
        location: &Location,
        report: &mut FileReport,
    ) -> Result<(), EditError> {
        for it in entries_in(&change.file, &location.label, &self.launcher) {
            let Some((root, written)) = change.file.locate(&it.name, it.project.as_deref()) else {
                continue;
            };
            let is_single = it.server.is_none() && it.name == single::NAME && it.project.is_none();
            let replaced = if is_single {
                undo::entries_replaced_in(&self.target.home, &it.path)
            } else {
                Vec::new()
            };
            if !replaced.is_empty() {
                for (root, name, entry) in replaced {
                    if change.file.locate(&name, None).is_none() {
                        change.set(&root, &name, Some(entry))?;
                    }
                }
            } else if is_single && change.file.is_claude_code_state() {
                // Claude Code made that change itself, so there is no record of its entries.
                let is_general = |it: &merge::ServerEntry| {
                    !it.contains_key("project") && !it.contains_key("enabled")
                };
                for server in self.plan.present.iter().filter(|it| is_general(&it.entry)) {
                    let launcher = self.launcher.for_server(&server.name);
                    let entry = point::pointed(
                        &written,
                        Program::ClaudeCode,
                        &launcher,
                        &Default::default(),
                    );
                    if change.file.locate(&server.name, None).is_none() {
                        change.set(&root, &server.name, Some(entry))?;
                    }
                }
            } else {
                if it.has_lost_program() {
                    change.set(
                        &root,
                        &it.name,
                        Some(point::with_program(&written, &self.launcher.program)),
                    )?;
                }
                continue;
            }
            change.set(&root, &it.name, None)?;
            report.converted = true;
        }
        Ok(())
    }
}

/// Where a pointed entry is written.
struct EntryLocation {
    /// The file, unless it is the one that has the server.
    path: Option<PathBuf>,
    root: Vec<String>,
    /// The program's entry as it is.
    written: Value,
    /// The server that an earlier import made of this entry of a team's file.
    replaces: Option<String>,
}
