//! `mcpool import`: builds one config from the files of the programs that the user already has.

mod locations;
mod merge;
mod point;
mod report;
mod undo;

use std::collections::HashSet;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use mcpool::internal::config::{ExportedServer, export};
use mcpool::internal::text::decode_text;
use serde::Serialize;
use serde_json::{Value, json};

use super::file::{self, ConfigFile};
use super::{EditError, EditTarget, print_line};
use locations::Location;
use merge::ServerEntry;
use point::{Launcher, MovedServers};
use report::{FileReport, Report, ServerOutcome, ServerReport};
use undo::{EntryRecord, FileChange};

#[derive(clap::Args)]
pub struct Import {
    /// The files to read [default: those of every program found for this user]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Also replace the servers in each program's file with `mcpool stdio`
    #[arg(long)]
    point: bool,
    /// Let one copy of each local server that names no path serve every project
    #[arg(long)]
    share_all: bool,
    /// Show what would change, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Undo the latest import
    #[arg(long, conflicts_with_all = ["files", "point", "share_all"])]
    undo: bool,
}

impl Import {
    /// Runs the command. Returns whether every file that was found could be read and, with
    /// `--point`, rewritten.
    pub fn run(self, target: &EditTarget, as_json: bool) -> Result<bool, EditError> {
        let _lock = (!self.dry_run).then(|| file::lock(&target.home)).transpose()?;
        if self.undo {
            return self.run_undo(target, as_json).map(|()| true);
        }
        let config = ConfigFile::open(&target.path)?;
        let mut servers = ImportPlan::of(target, &config)?;
        let mut report =
            Report { config: target.path.clone(), dry_run: self.dry_run, ..Report::default() };
        let mut pointed = Vec::new();
        for location in self.locations(target)? {
            let mut found = FileReport {
                program: location.label.clone(),
                path: location.path.clone(),
                servers: Vec::new(),
                pointed: false,
                error: None,
                commands: Vec::new(),
            };
            match servers.read_file(&location, &mut found.servers) {
                Ok((file, moved)) if self.point && !moved.names.is_empty() => {
                    let launcher = Launcher::new(target);
                    if file.is_claude_code_state() {
                        found.commands = launcher.claude_commands(&moved);
                    } else {
                        match point::point(file, &moved, &launcher) {
                            Ok(change) => pointed.push((report.files.len(), change)),
                            Err(error) => found.error = Some(one_line(&error)),
                        }
                    }
                }
                Ok(_) => {}
                Err(error) if self.files.is_empty() => found.error = Some(one_line(&error)),
                Err(error) => return Err(error),
            }
            if !found.servers.is_empty() || found.error.is_some() {
                report.files.push(found);
            }
        }
        if self.files.is_empty() {
            report.project_files = locations::project_files().collect();
        }
        let own = self.extend_config(target, config, servers, &mut report)?;
        self.save(target, own, pointed, &mut report)?;
        if as_json {
            print_json(&report);
        } else {
            report.print(&self, &target.home.secrets_file());
        }
        Ok(report.files.iter().all(|file| file.error.is_none()))
    }

    /// The files to import. Each comes once, however many links lead to it, and mcpool's own config
    /// is left out.
    fn locations(&self, target: &EditTarget) -> Result<Vec<Location>, EditError> {
        let real = |path: &Path| path.canonicalize().map_err(EditError::io("read", path));
        let mut locations = locations::user_files();
        if !self.files.is_empty() {
            let named = |path: &PathBuf| {
                let real_path = real(path)?;
                let known =
                    locations.iter().find(|it| real(&it.path).is_ok_and(|it| it == real_path));
                let stem = path.file_stem().unwrap_or_default().to_string_lossy();
                Ok(Location {
                    label: known.map_or(stem.into_owned(), |known| known.label.clone()),
                    path: std::path::absolute(path).unwrap_or(real_path),
                })
            };
            locations = self.files.iter().map(named).collect::<Result<_, EditError>>()?;
        }
        let mut seen: HashSet<_> = real(&target.path).into_iter().collect();
        locations.retain(|location| real(&location.path).is_ok_and(|path| seen.insert(path)));
        Ok(locations)
    }

    /// Adds the new servers to mcpool's config, in memory. Returns the change, if there is one.
    fn extend_config(
        &self,
        target: &EditTarget,
        mut config: ConfigFile,
        servers: ImportPlan,
        report: &mut Report,
    ) -> Result<Option<FileChange>, EditError> {
        let secrets = std::fs::read(target.home.secrets_file()).unwrap_or_default();
        let secrets = decode_text(&secrets).unwrap_or_default();
        let is_set = |name: &String| {
            let names = secrets.lines().filter_map(|line| line.split_once('=').map(|it| it.0));
            names.filter_map(|head| head.split_whitespace().last()).any(|own| own == name)
        };
        let mut added = Vec::new();
        for (name, ExportedServer { mut entry, variables, .. }) in servers.new {
            if merge::is_shareable(&entry) {
                report.shareable.push(name.clone());
                entry.extend(self.share_all.then(|| ("share".to_owned(), json!("all"))));
            }
            if !entry.contains_key("enabled") {
                report.variables.extend(variables.into_iter().filter(|name| !is_set(name)));
            }
            target.insert(&mut config, &name, entry)?;
            let root = target.servers_path(&config);
            let written = config.root().find(&root).and_then(|servers| servers.get(&name));
            added.extend(written.map(|entry| EntryRecord::new(&root, &name, entry.to_json())));
            report.added.push(name);
        }
        Ok((!added.is_empty()).then_some(FileChange { file: config, added, removed: Vec::new() }))
    }

    /// Backs up and saves the changed files. mcpool's config is saved first, so that no program
    /// loses a server before mcpool has it. Each change in `pointed` comes with its file's index in
    /// the report.
    fn save(
        &self,
        target: &EditTarget,
        own: Option<FileChange>,
        pointed: Vec<(usize, FileChange)>,
        report: &mut Report,
    ) -> Result<(), EditError> {
        let all = own.map(|own| (None, own)).into_iter();
        let all = all.chain(pointed.into_iter().map(|(position, it)| (Some(position), it)));
        let (positions, changes): (Vec<_>, Vec<_>) = all.unzip();
        if !self.dry_run && !changes.is_empty() {
            report.backup = Some(undo::back_up(&target.home, &changes)?);
        }
        for (position, change) in positions.into_iter().zip(changes) {
            let saved = if self.dry_run { Ok(()) } else { change.file.save() };
            match (position, saved) {
                (None, saved) => saved?,
                (Some(position), Ok(())) => report.files[position].pointed = true,
                (Some(position), Err(error)) => {
                    report.files[position].error = Some(one_line(&error))
                }
            }
        }
        Ok(())
    }

    fn run_undo(&self, target: &EditTarget, as_json: bool) -> Result<(), EditError> {
        let (restored, backup) = undo::undo(&target.home, self.dry_run)?;
        if as_json {
            print_json(&json!({"dry_run": self.dry_run, "restored": restored}));
            return Ok(());
        }
        let verb = if self.dry_run { "Would restore" } else { "Restored" };
        for file in &restored {
            let how = if file.exactly { "" } else { ", keeping the changes made since" };
            print_line(&format!("{verb} {}{how}", file.path.display()));
        }
        if restored.iter().any(|file| !file.exactly) {
            print_line(&format!("The originals stay in {}", backup.display()));
        }
        Ok(())
    }
}

/// The servers that the config has, and those that it will gain.
struct ImportPlan {
    present: Vec<(String, ServerEntry)>,
    new: Vec<(String, ExportedServer)>,
    /// The names in use, in lower case, since names that differ only in case confuse people and
    /// models alike.
    taken: HashSet<String>,
}

impl ImportPlan {
    fn of(target: &EditTarget, config: &ConfigFile) -> Result<ImportPlan, EditError> {
        let servers = target.servers(config)?.servers;
        let taken = servers.iter().map(|(name, _)| name.to_lowercase()).collect();
        let usable = servers.into_iter().filter_map(|(name, it)| Some((name, it.ok()?.entry)));
        Ok(ImportPlan { present: usable.collect(), new: Vec::new(), taken })
    }

    /// Adds the servers of one program's file to the plan, and reports on each in `reports`.
    fn read_file(
        &mut self,
        location: &Location,
        reports: &mut Vec<ServerReport>,
    ) -> Result<(ConfigFile, MovedServers), EditError> {
        let file = ConfigFile::open(&location.path)?;
        let found = export(file.source(), "default")?;
        if file.root().get("policies").is_some() {
            let path = location.path.display();
            return Err(EditError::Refused(format!(
                "{path} has policies, which an import would leave behind; pass it as --config"
            )));
        }
        for warning in found.warnings.iter().filter(|_| !found.servers.is_empty()) {
            let _ = writeln!(io::stderr(), "warning: {}", warning.summary());
        }
        let mut moved = MovedServers::default();
        for (name, server) in found.servers {
            let outcome = match server {
                Err(reason) => ServerOutcome::Skipped { reason },
                Ok(server) if merge::is_mcpool(&name, &server.entry) => {
                    moved.has_mcpool = true;
                    ServerOutcome::Skipped { reason: "it is mcpool itself".into() }
                }
                Ok(server) => {
                    moved.timeouts.extend(server.entry.get("timeout").and_then(Value::as_f64));
                    self.add_server(&name, server, &location.label)
                }
            };
            if !matches!(outcome, ServerOutcome::Skipped { .. }) {
                moved.names.push(name.clone());
            }
            reports.push(ServerReport { name, outcome });
        }
        Ok((file, moved))
    }

    /// Matches a server with one that is already known, or else adds it under a free name.
    fn add_server(&mut self, name: &str, server: ExportedServer, program: &str) -> ServerOutcome {
        let is_same = |entry: &ServerEntry| merge::is_same_server(entry, &server.entry);
        if let Some((own, entry)) = self.present.iter().find(|(_, entry)| is_same(entry)) {
            let (mut merged, mut alone) = (entry.clone(), entry.clone());
            merge::merge(&mut merged, &server.entry);
            merge::merge(&mut alone, entry);
            return match ["tools", "trust", "enabled"]
                .iter()
                .find(|key| merged.get(**key) != alone.get(**key))
            {
                Some(key) => ServerOutcome::Skipped {
                    reason: format!(
                        "the config has it as {own}, with another `{key}`; make them agree"
                    ),
                },
                None => ServerOutcome::Present { server: own.clone() },
            };
        }
        if let Some((own, first)) = self.new.iter_mut().find(|(_, it)| is_same(&it.entry)) {
            merge::merge(&mut first.entry, &server.entry);
            return ServerOutcome::Merged { server: own.clone() };
        }
        let suffix = program.trim_start_matches('.').to_lowercase().replace([' ', '.'], "-");
        let mut free = name.to_owned();
        for attempt in 1.. {
            if self.taken.insert(free.to_lowercase()) {
                break;
            }
            free =
                if attempt == 1 { format!("{name}-{suffix}") } else { format!("{name}-{attempt}") };
        }
        let outcome = ServerOutcome::Added { server: free.clone(), runs: server.summary.clone() };
        self.new.push((free, server));
        outcome
    }
}

fn one_line(error: &EditError) -> String {
    match error {
        EditError::Config(error) => error.diagnostic().summary(),
        other => other.to_string(),
    }
}

fn print_json(value: &impl Serialize) {
    // The files are already written, so a closed pipe is no failure.
    let _ = serde_json::to_writer_pretty(io::stdout(), value).map(|()| writeln!(io::stdout()));
}
