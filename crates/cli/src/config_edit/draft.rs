//! A config file in which whole entries are read and replaced, for the admin API.

use std::fs::File;

use mcpool::Config;
use serde_json::{Map, Value};

use super::file::{self, ConfigFile};
use super::set::change_entry;
use super::{EditError, EditTarget};

/// The config file with changes that are not saved yet. Other edits wait until it is dropped.
pub struct Draft {
    target: EditTarget,
    file: ConfigFile,
    _lock: File,
}

impl Draft {
    pub fn open(target: EditTarget) -> Result<Self, EditError> {
        let lock = file::lock(&target.home)?;
        Ok(Self { file: ConfigFile::open(&target.path)?, target, _lock: lock })
    }

    /// The agent's own servers as they are written. An entry that is no map counts as empty.
    pub fn servers(&self) -> Vec<(String, Map<String, Value>)> {
        let map = self.file.root().find(&self.target.servers_path(&self.file));
        let entries = map.into_iter().flat_map(|map| map.entries()).map(|(name, _, entry)| {
            (name.to_owned(), entry.to_json().as_object().cloned().unwrap_or_default())
        });
        entries.collect()
    }

    pub fn server(&self, name: &str) -> Option<Map<String, Value>> {
        self.servers().into_iter().find(|(own, _)| own == name).map(|(_, entry)| entry)
    }

    /// Adds or replaces a server, or with `None` removes it.
    pub fn set(&mut self, name: &str, new: Option<Map<String, Value>>) -> Result<(), EditError> {
        let exists = self.server(name).is_some();
        let Self { target, file, .. } = self;
        match new {
            None => target.remove(file, name),
            Some(new) if exists => change_entry(target, file, name, |entry| {
                *entry = new;
                Ok(())
            }),
            Some(new) => {
                let known = target.servers(file)?.warnings.len();
                target.insert(file, name, new)?;
                target.check_server(file, name, Some(known))
            }
        }
    }

    /// The config that saving would give.
    pub fn config(&self) -> Result<Config, EditError> {
        Ok(Config::load_draft(&self.target.path, self.file.source())?)
    }

    pub fn save(self) -> Result<(), EditError> {
        self.file.save()
    }
}
