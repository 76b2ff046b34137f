//! `mcpool import`: builds one config from the files of the programs that the user already has.

mod claude_rules;
mod editors;
mod launcher;
mod locations;
mod merge;
mod plan;
mod point;
mod program_file;
mod report;
mod single;
mod undo;
mod voided;

use std::collections::HashSet;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

pub use editors::{EditorEntry, editor_entries};
use launcher::Launcher;
pub use launcher::quote;
use locations::Location;
use mcpool::internal::config::{ExportedServer, config_files_at};
use mcpool::internal::text::decode_text;
use plan::ImportPlan;
use program_file::{Pointing, ProgramImporter};
use report::{FileReport, Report};
use serde::Serialize;
use serde_json::{Value, json};
use undo::FileChange;

use super::file::{self, ConfigFile};
use super::{EditError, EditTarget, print_line};

#[derive(clap::Args, Default)]
pub struct Import {
    /// The files, or omnigent folders, to read [default: those of every program found for this user]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Also make each program's entries run `mcpool stdio --server`, under their old names
    #[arg(long)]
    point: bool,
    /// With --point: replace them all with one entry, which voids the program's rules on them
    #[arg(long, requires = "point")]
    single: bool,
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
        let report = self.import(target)?;
        if as_json {
            print_json(&report);
        } else {
            report.print(&self, &target.home.secrets_file());
        }
        Ok(report.files.iter().all(|file| file.error.is_none()))
    }

    /// Adds the servers of this user's programs, whose own files stay as they are. Returns the
    /// report as JSON.
    pub fn servers_only(target: &EditTarget, dry_run: bool) -> Result<Value, EditError> {
        let _lock = (!dry_run).then(|| file::lock(&target.home)).transpose()?;
        let report = Import { dry_run, ..Import::default() }.import(target)?;
        // Only a path that is not UTF-8 has no JSON.
        serde_json::to_value(report).map_err(|error| EditError::Refused(error.to_string()))
    }

    fn import(&self, target: &EditTarget) -> Result<Report, EditError> {
        let config = ConfigFile::open(&target.path)?;
        let (locations, pointing) = (self.locations(target)?, self.pointing());
        let adjustable = match pointing {
            Pointing::EachServer => adjustable_servers(target, &config, &locations),
            _ => Vec::new(),
        };
        let plan = ImportPlan::of(target, &config, |name| adjustable.iter().any(|it| it == name))?;
        let launcher = Launcher::new(target);
        let mut importer =
            ProgramImporter { target, launcher, pointing, plan, changes: Vec::new() };
        let mut report =
            Report { config: target.path.clone(), dry_run: self.dry_run, ..Report::default() };
        for location in &locations {
            let (program, path) = (location.label.clone(), location.path.clone());
            let mut found = FileReport { program, path, ..FileReport::default() };
            match importer.import(location, &mut found) {
                Ok(()) => {}
                Err(error) if self.files.is_empty() => found.error = Some(error.one_line()),
                Err(error) => return Err(error),
            }
            if !found.servers.is_empty() || found.error.is_some() {
                report.files.push(found);
            }
        }
        if self.files.is_empty() {
            report.project_files = locations::project_files().collect();
        }
        let own = self.extend_config(target, config, importer.plan, &mut report)?;
        self.save(target, own, importer.changes, &mut report)?;
        Ok(report)
    }

    fn pointing(&self) -> Pointing {
        match (self.point, self.single) {
            (false, _) => Pointing::None,
            (true, false) => Pointing::EachServer,
            (true, true) => Pointing::Single,
        }
    }

    /// The files to import. Each comes once, however many links lead to it, and mcpool's own config
    /// is left out.
    fn locations(&self, target: &EditTarget) -> Result<Vec<Location>, EditError> {
        let real = |path: &Path| dunce::canonicalize(path).map_err(EditError::io("read", path));
        let mut locations =
            if self.files.is_empty() { locations::user_files() } else { Vec::new() };
        for named in &self.files {
            for path in config_files_at(named)? {
                let real_path = real(&path)?;
                let mut known = locations::user_files().into_iter();
                let known = known.find(|it| real(&it.path).is_ok_and(|it| it == real_path));
                // The folder is resolved, so that a project has the path that its editors run in.
                let folder = real(
                    std::path::absolute(&path)
                        .as_deref()
                        .ok()
                        .and_then(Path::parent)
                        .unwrap_or(&path),
                )?;
                let path = path.file_name().map_or(real_path, |name| folder.join(name));
                locations.push(known.unwrap_or_else(|| Location::named(path, named.is_dir())));
            }
        }
        let mut seen: HashSet<_> = real(&target.path).into_iter().collect();
        locations.retain(|location| real(&location.path).is_ok_and(|path| seen.insert(path)));
        Ok(locations)
    }

    /// Adds the new servers to mcpool's config and adjusts the known ones, in memory.
    fn extend_config(
        &self,
        target: &EditTarget,
        config: ConfigFile,
        plan: ImportPlan,
        report: &mut Report,
    ) -> Result<FileChange, EditError> {
        let secrets = std::fs::read(target.home.secrets_file()).unwrap_or_default();
        let secrets = decode_text(&secrets).unwrap_or_default();
        let is_set = |name: &String| {
            let names = secrets.lines().filter_map(|line| line.split_once('=').map(|it| it.0));
            names.filter_map(|head| head.split_whitespace().last()).any(|own| own == name)
        };
        let (root, mut change) = (target.servers_path(&config), FileChange::new(config));
        change.sources = report.files.iter().map(|file| file.path.clone()).collect();
        for server in plan.present.into_iter().filter(|it| it.wanted != it.entry) {
            change.edit(&root, &server.name, |file| {
                let written = file.root().find(&root).and_then(|it| it.get(&server.name));
                let mut entry =
                    written.and_then(|it| it.to_json().as_object().cloned()).unwrap_or_default();
                entry.retain(|key, _| {
                    server.wanted.contains_key(key) || !server.entry.contains_key(key)
                });
                let mut changed = server.wanted.clone();
                changed.retain(|key, value| server.entry.get(key) != Some(value));
                super::spell_out_unit(&mut changed, &root);
                entry.extend(changed);
                file.set(&root, &server.name, Some(entry.into()))
            })?;
            report.adjusted.push(server.name);
        }
        for (name, ExportedServer { mut entry, variables, .. }) in plan.new {
            if merge::is_shareable(&entry) {
                report.shareable.push(name.clone());
                entry.extend(self.share_all.then(|| ("share".to_owned(), json!("all"))));
            }
            // A pointed program passes its variables on.
            let is_pointed = |it: &report::ServerReport| {
                it.pointed_in.is_some() && it.outcome.server() == Some(&name)
            };
            let is_pointed = report.files.iter().flat_map(|it| &it.servers).any(is_pointed);
            let is_passed_on = |name: &String| {
                is_pointed && (name.starts_with("MCPOOL_") || std::env::var_os(name).is_some())
            };
            if !entry.contains_key("enabled") {
                let unset =
                    variables.into_iter().filter(|name| !is_set(name) && !is_passed_on(name));
                report.variables.extend(unset);
            }
            change.edit(&root, &name, |file| target.insert(file, &name, entry))?;
            report.added.push(name);
        }
        Ok(change)
    }

    /// Backs up and saves the changed files. mcpool's config is saved first, so that no program
    /// loses a server before mcpool has it.
    fn save(
        &self,
        target: &EditTarget,
        own: FileChange,
        pointed: Vec<FileChange>,
        report: &mut Report,
    ) -> Result<(), EditError> {
        let changes: Vec<_> =
            std::iter::once(own).chain(pointed).filter(|it| !it.is_empty()).collect();
        if !self.dry_run && self.point {
            let kept = crate::system::keep_copy(&target.home);
            kept.map_err(EditError::io("copy mcpool to", &target.home.state_dir()))?;
        }
        if !self.dry_run && !changes.is_empty() {
            report.backup = Some(undo::back_up(&target.home, &changes)?);
        }
        for FileChange { file, .. } in changes {
            let saved = if self.dry_run { Ok(()) } else { file.save_for_import() };
            if file.path() == target.path {
                saved?;
                continue;
            }
            let error = saved.err().map(|error| error.one_line());
            for row in &mut report.files {
                let is_here =
                    |it: &&mut report::ServerReport| it.pointed_in.as_deref() == Some(file.path());
                let mut has_entries = row.path == file.path();
                for server in row.servers.iter_mut().filter(is_here) {
                    has_entries = true;
                    server.pointed_in.take_if(|_| error.is_some());
                }
                if has_entries {
                    (row.pointed, row.error) =
                        (error.is_none(), error.clone().or(row.error.take()));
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
            if !file.kept.is_empty() {
                let names = file.kept.join(", ");
                print_line(&format!("  It keeps these, as no program's file has them: {names}"));
            }
        }
        if restored.iter().any(|file| !file.exactly) {
            print_line(&format!("The originals stay in {}", backup.display()));
        }
        Ok(())
    }
}

/// The servers of the config whose restrictions an import may leave to the programs: those that an
/// import wrote, unless a program will go on getting all servers through one entry.
fn adjustable_servers(
    target: &EditTarget,
    config: &ConfigFile,
    imported: &[Location],
) -> Vec<String> {
    let is_converted = |it: &EditorEntry| {
        let has_origin = it.path.ends_with(".claude.json")
            || !undo::entries_replaced_in(&target.home, &it.path).is_empty();
        it.name == single::NAME && has_origin && imported.iter().any(|file| file.path == it.path)
    };
    match editor_entries(target).iter().any(|it| it.server.is_none() && !is_converted(it)) {
        true => Vec::new(),
        false => undo::untouched_servers(&target.home, config),
    }
}

fn print_json(value: &impl Serialize) {
    // The files are already written, so a closed pipe is no failure.
    let _ = serde_json::to_writer_pretty(io::stdout(), value).map(|()| writeln!(io::stdout()));
}
