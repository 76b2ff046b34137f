//! Decides what each of a program's servers becomes in mcpool's config.

use std::collections::HashSet;
use std::path::Path;

use mcpool::internal::config::ExportedServer;
use serde_json::json;

use super::merge::{self, ServerEntry};
use super::point::PROGRAMS_OWN_SETTINGS;
use super::report::ServerOutcome;
use crate::config_edit::file::ConfigFile;
use crate::config_edit::{EditError, EditTarget};

/// A server that the config already has.
pub struct PresentServer {
    pub name: String,
    pub entry: ServerEntry,
    /// The entry as this import wants it.
    pub wanted: ServerEntry,
    /// Whether an earlier import wrote the entry, and its restrictions protect nobody any more.
    is_adjustable: bool,
}

/// The servers that the config has, and those that it will gain.
pub struct ImportPlan {
    pub present: Vec<PresentServer>,
    pub new: Vec<(String, ExportedServer)>,
    /// The names in use, in lower case, since names that differ only in case confuse people and
    /// models alike.
    taken: HashSet<String>,
}

impl ImportPlan {
    pub fn of(
        target: &EditTarget,
        config: &ConfigFile,
        is_adjustable: impl Fn(&str) -> bool,
    ) -> Result<ImportPlan, EditError> {
        let servers = target.servers(config)?.servers;
        let taken = servers.iter().map(|(name, _)| name.to_lowercase()).collect();
        let usable = servers.into_iter().filter_map(|(name, it)| {
            let (entry, is_adjustable) = (it.ok()?.entry, is_adjustable(&name));
            Some(PresentServer { name, wanted: entry.clone(), entry, is_adjustable })
        });
        Ok(ImportPlan { present: usable.collect(), new: Vec::new(), taken })
    }

    /// Makes the server `name` run `entry` instead, if it is still as an import wrote it.
    pub fn update(&mut self, name: &str, entry: &ServerEntry) {
        let is_outdated = |it: &&mut PresentServer| {
            it.name == name && it.is_adjustable && !merge::is_same_server(&it.entry, entry)
        };
        if let Some(present) = self.present.iter_mut().find(is_outdated) {
            present.wanted.retain(|key, _| key == "prefix");
            present.wanted.extend(entry.clone());
        }
    }

    /// Matches a server with one that is already known, or else adds it under a free name.
    /// `pointed_copy` is the program's entry with its own restrictions, if the program will run
    /// `mcpool stdio --server` for it.
    pub fn add_server(
        &mut self,
        name: &str,
        mut server: ExportedServer,
        program: &str,
        pointed_copy: Option<&ServerEntry>,
    ) -> ServerOutcome {
        let is_same = |entry: &ServerEntry| merge::is_same_server(entry, &server.entry);
        if let Some(present) = self.present.iter_mut().find(|it| is_same(&it.wanted)) {
            let conflict = match pointed_copy {
                Some(copy) => present.adjust_for(&server.entry, copy),
                None => present.looser_setting(&server.entry),
            };
            return match conflict {
                Some(key) => ServerOutcome::Skipped {
                    reason: format!(
                        "the config has it as {}, with another `{key}`; make them agree",
                        present.name
                    ),
                },
                None => ServerOutcome::Present { server: present.name.clone() },
            };
        }
        if let Some((own, first)) = self.new.iter_mut().find(|(_, it)| is_same(&it.entry)) {
            merge::merge(&mut first.entry, &server.entry);
            return ServerOutcome::Merged { server: own.clone() };
        }
        let project =
            server.entry.get("project").and_then(|it| Path::new(it.as_str()?).file_name());
        let suffix = project.map_or(program.into(), |folder| folder.to_string_lossy());
        let suffix = suffix.trim_start_matches('.').to_lowercase().replace([' ', '.'], "-");
        let mut free = name.to_owned();
        for attempt in 1.. {
            if self.taken.insert(free.to_lowercase()) {
                break;
            }
            free =
                if attempt == 1 { format!("{name}-{suffix}") } else { format!("{name}-{attempt}") };
        }
        // Two projects' servers never meet, so both can keep their tools' names.
        if free != name && self.is_another_projects(name, &server.entry) {
            server.entry.entry("prefix").or_insert(json!(name));
        }
        let outcome = ServerOutcome::Added { server: free.clone(), runs: server.summary.clone() };
        self.new.push((free, server));
        outcome
    }

    /// Whether the server called `name` belongs to one project, and `entry` to another.
    fn is_another_projects(&self, name: &str, entry: &ServerEntry) -> bool {
        let present = self.present.iter().map(|it| (&it.name, &it.entry));
        let mut all = present.chain(self.new.iter().map(|(name, it)| (name, &it.entry)));
        let holder = all.find(|(own, _)| *own == name).and_then(|(_, it)| it.get("project"));
        holder.zip(entry.get("project")).is_some_and(|(other, own)| other != own)
    }
}

impl PresentServer {
    /// The key of a restriction that a program's copy has and this entry lacks.
    fn looser_setting(&self, copy: &ServerEntry) -> Option<&'static str> {
        let (mut merged, mut alone) = (self.entry.clone(), self.entry.clone());
        merge::merge(&mut merged, copy);
        merge::merge(&mut alone, &self.entry);
        ["tools", "trust", "enabled"].into_iter().find(|key| merged.get(*key) != alone.get(*key))
    }

    /// Makes the entry give a pointed program what it had. Returns the key of a restriction that is
    /// in the way, and is not an import's to lift.
    fn adjust_for(&mut self, loosened: &ServerEntry, copy: &ServerEntry) -> Option<&'static str> {
        let restrictions = PROGRAMS_OWN_SETTINGS.into_iter().chain(["enabled"]);
        if self.is_adjustable {
            restrictions.for_each(|key| drop(self.wanted.remove(key)));
            super::point::loosen(&mut self.wanted, mcpool::internal::config::Program::Mcpool);
            merge::merge(&mut self.wanted, loosened);
            return None;
        }
        // Its `trust` and the like are the user's own rules. A filter may be another program's.
        let differs =
            |key: &&str| self.entry.get(*key).is_some_and(|own| copy.get(*key) != Some(own));
        let conflict = ["tools", "enabled"].into_iter().find(differs);
        if conflict.is_none() && !self.entry.contains_key("inherit_env") {
            let inherited = loosened.iter().filter(|(key, _)| *key == "inherit_env");
            let inherited = inherited.map(|(key, value)| (key.clone(), value.clone())).collect();
            merge::merge(&mut self.wanted, &inherited);
        }
        conflict
    }
}
