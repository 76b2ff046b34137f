//! What the admin API needs from the program that owns the config file.

use std::collections::BTreeSet;
use std::path::PathBuf;

use async_trait::async_trait;
use mcpool::Config;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Map, Value};

/// A server's entry as a config file has it. It may hold secrets.
pub type ServerEntry = Map<String, Value>;

/// Makes a server's new entry from its present one. `None` is no server.
pub type ServerChange =
    Box<dyn FnOnce(Option<ServerEntry>) -> Result<Option<ServerEntry>, EditorError> + Send>;

/// Why a [`ConfigEditor`] did not do what was asked. The text holds no secret.
#[derive(Debug, thiserror::Error)]
pub enum EditorError {
    /// The request is wrong.
    #[error("{0}")]
    Invalid(String),
    /// There is no such agent, server or secret.
    #[error("{0}")]
    NotFound(String),
    /// The file, as it is, cannot take the change.
    #[error("{0}")]
    Conflict(String),
    /// The entry has changed since the caller read it.
    #[error("the server has been changed since it was read; read it again")]
    Outdated,
    /// The change was saved, and then the reload was refused.
    #[error("the change is saved, but is not in force: {0}")]
    NotInForce(String),
    /// The MCP registry gave no usable answer.
    #[error("{0}")]
    Registry(String),
    /// A file or the store failed.
    #[error("{0}")]
    Failed(String),
}

/// The servers that a text describes.
#[derive(Serialize, JsonSchema)]
#[schemars(title = "ParsedServers")]
pub struct ParsedServers {
    /// In the order of the text.
    pub servers: Vec<ParsedServer>,
    /// What was not understood.
    pub warnings: Vec<String>,
}

/// One server of a text.
#[derive(Serialize, JsonSchema)]
#[schemars(title = "ParsedServer")]
pub struct ParsedServer {
    /// Its name, which is empty if the text is one bare entry.
    pub name: String,
    /// Its entry in mcpool's own keys, unless it is unusable.
    pub entry: Option<ServerEntry>,
    /// The variables that it cannot start without.
    pub variables: BTreeSet<String>,
    /// Why it is unusable.
    pub error: Option<String>,
}

/// A server of the MCP registry, in its publisher's words.
#[derive(Serialize, JsonSchema)]
#[schemars(title = "RegistryServer")]
pub struct RegistryServer {
    /// Its name in the registry.
    pub name: String,
    /// Its name for people.
    pub title: Option<String>,
    /// What it does.
    pub description: String,
    /// Its latest version.
    pub version: String,
}

/// The entry that runs a server of the MCP registry.
#[derive(Serialize, JsonSchema)]
#[schemars(title = "RegistryEntry")]
pub struct RegistryEntry {
    /// The name to save it under.
    pub name: String,
    /// The entry.
    pub entry: ServerEntry,
    /// The variables that it cannot start without.
    pub variables: BTreeSet<String>,
    /// The version that it runs.
    pub version: String,
    /// Whether its publisher has deprecated it.
    pub deprecated: bool,
}

/// Reads and changes the config file of a running gateway, and the secrets that the file names.
///
/// A change is validated before it is written, and is in force when its method returns.
#[async_trait]
pub trait ConfigEditor: Send + Sync + 'static {
    /// The file that changes go to, or why there is none.
    async fn file(&self) -> Result<PathBuf, EditorError>;

    /// An agent's own servers, in the order written.
    async fn servers(&self, agent: &str) -> Result<Vec<(String, ServerEntry)>, EditorError>;

    /// Changes one server while nothing else changes the file. Returns its entry as now written.
    async fn change_server(
        &self,
        agent: &str,
        name: &str,
        change: ServerChange,
    ) -> Result<Option<ServerEntry>, EditorError>;

    /// The config that a change would give. Nothing is written.
    async fn draft(
        &self,
        agent: &str,
        name: &str,
        change: ServerChange,
    ) -> Result<Config, EditorError>;

    /// The servers in a text that was copied from an editor's config or a README.
    async fn parse(&self, text: String) -> Result<ParsedServers, EditorError>;

    /// Adds the servers of this user's editors, and returns the report of `mcpool import --json`.
    async fn import(&self, is_dry_run: bool) -> Result<Value, EditorError>;

    /// The names of the stored secrets.
    async fn secret_names(&self) -> Result<Vec<String>, EditorError>;

    /// Stores a secret, or with `None` forgets it.
    async fn set_secret(&self, name: &str, value: Option<&str>) -> Result<(), EditorError>;

    /// Reads the config and the secrets again.
    async fn reload(&self) -> Result<(), EditorError>;

    /// The servers of the MCP registry that have all of `words`.
    async fn search_registry(
        &self,
        words: &str,
        limit: usize,
    ) -> Result<Vec<RegistryServer>, EditorError>;

    /// The entry for the registry's server `listed`, to be saved under `name` or a default name.
    async fn registry_entry(
        &self,
        listed: &str,
        name: Option<&str>,
    ) -> Result<RegistryEntry, EditorError>;
}
