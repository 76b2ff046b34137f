//! A whole config: the top-level agent, the named agents and the pool's settings.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use super::agent::AgentSpec;
use super::scope::VariableScope;
use super::server::ServerConfig;
use super::settings::{DaemonSettings, Limits, PoolSettings};
use crate::base::thread_safe::thread_safe;
use crate::config::syntax::diagnostic::Diagnostic;
use crate::config::syntax::document::ConfigNode;

/// The agent that the top level of a config describes.
pub(crate) const DEFAULT_AGENT: &str = "default";

/// Servers, agents and limits, read from mcpool's own files or from other programs'.
///
/// An error in one server's entry fails that server alone, and is listed in
/// [`diagnostics`](Config::diagnostics).
///
/// ```
/// let config = mcpool::Config::parse("mcp_servers: {git: {command: uvx mcp-server-git}}")?;
/// assert_eq!(config.show()["mcp_servers"]["git"]["args"][0], "mcp-server-git");
/// # Ok::<(), mcpool::ConfigError>(())
/// ```
#[derive(Clone, Default)]
pub struct Config {
    /// The agent `default`.
    pub(in crate::config) top: AgentSpec,
    pub(in crate::config) agents: Vec<(String, AgentSpec)>,
    pub(in crate::config) settings: PoolSettings,
    /// The top-level values that other crates read for themselves.
    pub(in crate::config) sections: BTreeMap<&'static str, ConfigNode>,
    /// Where the variables in `sections` come from.
    pub(in crate::config) section_scope: VariableScope,
    pub(in crate::config) diagnostics: Vec<Diagnostic>,
    pub(in crate::config) files: Vec<PathBuf>,
}

thread_safe!(Config: top agents settings sections section_scope diagnostics files);

impl Config {
    /// The warnings, and the errors that failed single servers.
    pub fn diagnostics(&self) -> &[Diagnostic] {
        &self.diagnostics
    }

    /// Adds the diagnostics from another crate's reading of its section.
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

    /// Looks variables up in this `.env` file before the environment. The file need not exist, and
    /// is read each time that a server starts.
    pub fn with_secrets_file(mut self, path: impl Into<PathBuf>) -> Config {
        let path = path.into();
        self.section_scope.secrets_file = Some(path.clone());
        self.change_servers(|server| {
            Arc::make_mut(&mut server.scope).secrets_file = Some(path.clone());
        });
        self
    }

    /// Looks variables up among these before the file of [`with_secrets_file`](Self::with_secrets_file).
    #[doc(hidden)]
    pub fn with_stored_secrets(mut self, secrets: Arc<BTreeMap<String, String>>) -> Config {
        self.section_scope.stored_secrets = secrets.clone();
        self.change_servers(|it| Arc::make_mut(&mut it.scope).stored_secrets = secrets.clone());
        self
    }

    /// The URL of the MCP registry, if the config names one.
    #[doc(hidden)]
    pub fn registry_url(&self) -> Option<&str> {
        self.settings.registry_url.as_deref()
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

    /// The agent of this name.
    pub fn agent(&self, name: &str) -> Option<&AgentSpec> {
        self.agents().find(|(own, _)| *own == name).map(|(_, spec)| spec)
    }

    /// Replaces the spec of an agent that the config has.
    pub(crate) fn with_agent(mut self, name: &str, spec: AgentSpec) -> Config {
        let named = self.agents.iter_mut().find(|(own, _)| own == name);
        *named.map_or(&mut self.top, |(_, own)| own) = spec;
        self
    }

    /// A config with the same pool settings, and `server` as its only server.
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

    /// Gives the top level's `timeout` to the servers in `spec` that set none.
    pub(crate) fn with_defaults(&self, mut spec: AgentSpec) -> AgentSpec {
        spec.inherit_timeout(self.top.timeout);
        spec
    }

    /// Applies `change` to the servers and other endpoints of every agent.
    pub(in crate::config) fn change_servers(&mut self, mut change: impl FnMut(&mut ServerConfig)) {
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
