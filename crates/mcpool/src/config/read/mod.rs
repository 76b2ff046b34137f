//! Fills the model from parsed files, and expands a server's variables.
//!
//! `files` reads a file's top level, `agent` each agent, and `server` each server's entry.

mod agent;
mod credentials;
mod features;
mod files;
pub(super) mod resolve;
mod sandbox;
mod search;
pub(super) mod section;
mod server;
mod settings;
pub(super) mod shell_scan;
mod unknown_keys;

use std::path::Path;
use std::sync::Arc;

pub use self::files::files_at;
use self::resolve::{ResolveError, resolve_server};
use self::server::read_server;
use crate::config::foreign::FileDialect;
use crate::config::model::inherit_env::{Variables, process_variables};
use crate::config::model::server::ServerConfig;
use crate::config::syntax::diagnostic::ConfigError;
use crate::config::syntax::document::ConfigNode;
use crate::config::syntax::map_reader::Warnings;

impl ServerConfig {
    /// Reads one entry of `mcp_servers`.
    ///
    /// The entry may come from anyone, so it never expands this process's variables or files.
    pub fn from_json(name: &str, entry: &serde_json::Value) -> Result<ServerConfig, ConfigError> {
        let entry = ConfigNode::from_json(entry)?;
        let warnings = Warnings::default();
        let server = read_server(name, &entry, &FileDialect::own(), &Arc::default(), &warnings)
            .map_err(|problem| problem.about("server", name))?;
        for warning in warnings.into_vec() {
            tracing::warn!("{}", warning.about("server", name).summary());
        }
        Ok(server)
    }

    /// Returns a copy with its variables expanded, its paths absolute, and its URL and headers
    /// validated. This reads the small files that hold variables.
    pub(crate) fn resolve(&self) -> Result<ServerConfig, ResolveError> {
        let directory = std::env::current_dir().unwrap_or_default();
        self.resolve_for(&directory, &process_variables())
    }

    /// As [`resolve`](Self::resolve), for a client with a directory and an environment of its own.
    pub(crate) fn resolve_for(
        &self,
        directory: &Path,
        variables: &Variables,
    ) -> Result<ServerConfig, ResolveError> {
        resolve_server(self, directory, variables)
    }
}
