//! Configuration: files, variables and the settings that they yield.
//!
//! Text becomes a tree (`document`), other programs' keys become mcpool's (`foreign`), and the tree
//! becomes settings (`load`, `agent`, `entry`). Variables stay as written until a server is about
//! to start (`resolve`), so a missing one fails that server alone and listings hold no secrets.

mod agent;
mod check;
mod credentials;
mod diagnostic;
mod digest;
mod document;
mod dotenv;
mod entry;
mod export;
mod exposure;
mod fields;
mod foreign;
mod globs;
mod guards;
mod keys;
mod load;
mod resolve;
mod sampler;
mod schema;
mod secrets;
mod server;
mod settings;
mod show;
mod suspicious;
mod table;
mod variables;
mod webhooks;

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use agent::AgentSpec;
pub(crate) use agent::{Expose, ServerEntry};
pub(crate) use credentials::{
    Auth, ClientAuth, ClientCertificate, OAuth, OAuthFlow, TokenPlacement,
};
pub use diagnostic::{ConfigError, Diagnostic};
pub use document::{ConfigNode, FileFormat, SourceText, parse as parse_document};
#[cfg(any(test, fuzzing))]
pub(crate) use dotenv::parse as parse_dotenv;
pub use export::{Export, ExportedServer, export};
pub(crate) use exposure::Exposure;
pub use fields::StrictMapReader;
pub use globs::Globs;
pub(crate) use guards::{OsvFailureMode, OsvSettings, Sandbox};
pub(crate) use resolve::ResolveError;
pub use secrets::{
    in_arguments as secrets_in_arguments, in_url as secrets_in_url, is_secret_setting,
};
pub use server::ServerConfig;
pub(crate) use server::{
    BreakerSettings, CommandSpec, Protocol, RemoteEndpoint, RemoteTransport, RetrySettings,
    SamplingSettings, ServerEndpoint, Share, TlsVerification, Trust,
};
pub(crate) use settings::PoolSettings;
pub use settings::{DaemonSettings, Limits};
pub use show::MASK;
pub(crate) use suspicious::{is_shell, program_name};

/// The agent that the top level of a config describes.
pub(crate) const DEFAULT_AGENT: &str = "default";

/// Servers, agents and limits, read from mcpool's own files or from other programs'.
///
/// A fault in one server's entry fails that server alone, and is listed in
/// [`diagnostics`](Config::diagnostics).
///
/// ```
/// let config = mcpool::Config::parse("mcp_servers: {git: {command: uvx mcp-server-git}}")?;
/// assert_eq!(config.show()["mcp_servers"]["git"]["args"][0], "mcp-server-git");
/// # Ok::<(), mcpool::ConfigError>(())
/// ```
#[derive(Clone, Default)]
pub struct Config {
    top: AgentSpec,
    agents: Vec<(String, AgentSpec)>,
    settings: PoolSettings,
    sections: BTreeMap<&'static str, ConfigNode>,
    diagnostics: Vec<Diagnostic>,
    files: Vec<PathBuf>,
}

impl Config {
    /// Reads a YAML, JSON or TOML file, or the folder of an omnigent agent.
    pub fn load(path: impl AsRef<Path>) -> Result<Config, ConfigError> {
        Config::load_all(&[path.as_ref().to_owned()])
    }

    /// Reads several files as one. A later server or setting replaces an earlier one of the same
    /// name, and policies add up.
    pub fn load_all(paths: &[PathBuf]) -> Result<Config, ConfigError> {
        let mut config = Config::default();
        for path in paths {
            for file in load::files_at(path)? {
                config.add(&SourceText::read(&file)?)?;
                config.files.push(file);
            }
        }
        Ok(config.finish())
    }

    /// Reads the text of a config file.
    pub fn parse(text: &str) -> Result<Config, ConfigError> {
        let mut config = Config::default();
        config.add(&SourceText::decode(None, text.as_bytes())?)?;
        Ok(config.finish())
    }

    /// The warnings, and the errors that failed single servers.
    pub fn diagnostics(&self) -> &[Diagnostic] {
        &self.diagnostics
    }

    /// Adds what the owner of a section has to say about it.
    #[doc(hidden)]
    pub fn with_diagnostics(mut self, diagnostics: Vec<Diagnostic>) -> Config {
        self.diagnostics.extend(diagnostics);
        self
    }

    /// The files that were read.
    pub fn files(&self) -> &[PathBuf] {
        &self.files
    }

    /// The bounds on what clients and servers may ask.
    pub fn limits(&self) -> &Limits {
        &self.settings.limits
    }

    /// The agents' names, `default` first.
    pub fn agent_names(&self) -> impl Iterator<Item = &str> {
        self.agents().map(|(name, _)| name)
    }

    /// Looks variables up in this `.env` file before the environment. It need not exist, and is
    /// read each time that a server starts.
    pub fn with_secrets_file(mut self, path: impl Into<PathBuf>) -> Config {
        let path = path.into();
        self.change_servers(|server| {
            Arc::make_mut(&mut server.scope).secrets_file = Some(path.clone());
        });
        self
    }

    /// Adds a server to the agent `default`, in place of any of the same name.
    pub fn with_server(mut self, server: ServerConfig) -> Config {
        self.top = self.top.with_server(server);
        self
    }

    /// The value of a top-level key that a feature reads for itself, such as `policies` or `auth`.
    #[doc(hidden)]
    pub fn section(&self, key: &str) -> Option<&ConfigNode> {
        self.sections.get(key).or_else(|| self.top.section(key))
    }

    /// Why each server that could not start as things are, could not. It starts none.
    #[doc(hidden)]
    pub fn unresolved(&self) -> Vec<String> {
        let entries = self.agents().flat_map(|(_, spec)| &spec.servers);
        let problem = |entry: &ServerEntry| match entry {
            ServerEntry::Valid(server) if server.enabled => {
                server.resolve().err().map(|error| format!("server {:?}: {error}", server.name))
            }
            _ => None,
        };
        entries.filter_map(problem).collect()
    }

    /// The agent of this name.
    pub fn agent(&self, name: &str) -> Option<&AgentSpec> {
        self.agents().find(|(own, _)| *own == name).map(|(_, spec)| spec)
    }

    /// The same, with another spec for an agent that it has.
    pub(crate) fn with_agent(mut self, name: &str, spec: AgentSpec) -> Config {
        let named = self.agents.iter_mut().find(|(own, _)| own == name);
        *named.map_or(&mut self.top, |(_, own)| own) = spec;
        self
    }

    /// The same settings, with this server alone.
    pub(crate) fn with_only(&self, server: ServerConfig) -> Config {
        let (settings, files) = (self.settings.clone(), self.files.clone());
        Config { settings, files, ..Config::default() }.with_server(server)
    }

    /// The `daemon` section.
    #[doc(hidden)]
    pub fn daemon(&self) -> DaemonSettings {
        self.settings.daemon
    }

    pub(crate) fn settings(&self) -> &PoolSettings {
        &self.settings
    }

    pub(crate) fn agents(&self) -> impl Iterator<Item = (&str, &AgentSpec)> {
        let named = self.agents.iter().map(|(name, spec)| (name.as_str(), spec));
        std::iter::once((DEFAULT_AGENT, &self.top)).chain(named)
    }

    /// `spec` with the top level's `timeout` for the servers that have none.
    pub(crate) fn with_defaults(&self, mut spec: AgentSpec) -> AgentSpec {
        spec.inherit_timeout(self.top.timeout);
        spec
    }

    fn change_servers(&mut self, mut change: impl FnMut(&mut ServerConfig)) {
        self.top.change_servers(&mut change);
        for (_, spec) in &mut self.agents {
            spec.change_servers(&mut change);
        }
    }
}

impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.agents()).finish()
    }
}
