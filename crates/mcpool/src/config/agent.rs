//! An agent: its servers, its secrets and how it sees their tools.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::check::{Unknown, check_keys};
use super::document::{self, ConfigNode, SourceText};
use super::foreign::{Dialect, Listed};
use super::globs::Globs;
use super::keys;
use super::sampler::SamplerConfig;
use super::table::{Table, Warnings};
use super::variables::Scope;
use super::{ConfigError, Diagnostic, ServerConfig, entry};
use crate::base::provider::Provider;

/// Longer names are mistakes, and would bloat every log line and metric.
const MAX_NAME: usize = 256;

pub(super) const EXPOSURES: &[(&str, Expose)] = &[("all", Expose::All), ("search", Expose::Search)];

/// A set of servers and rules, as under `agents` in a config file.
#[derive(Clone, Default)]
pub struct AgentSpec {
    /// In config order.
    pub(crate) servers: Vec<ServerEntry>,
    /// The names of top-level servers.
    pub(crate) borrowed: Vec<String>,
    /// `None` inherits the top level's.
    pub(crate) tool_prefix: Option<String>,
    /// `None` inherits the top level's.
    pub(crate) expose: Option<Expose>,
    /// `None` inherits the top level's.
    pub(crate) keep_listed: Option<Globs>,
    /// `None` inherits the top level's; `Some(None)` alters nothing.
    pub(crate) schema_dialect: Option<Option<Provider>>,
    /// `None` inherits the top level's.
    pub(crate) sampler: Option<SamplerConfig>,
    /// One for each rule in `policies`.
    pub(crate) webhooks: Vec<Option<Arc<ServerConfig>>>,
    pub(super) timeout: Option<Duration>,
    /// Where `borrowed` was written.
    pub(super) borrowed_at: Option<ConfigNode>,
    pub(super) sections: BTreeMap<&'static str, ConfigNode>,
    pub(super) diagnostics: Vec<Diagnostic>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum ServerEntry {
    Valid(Arc<ServerConfig>),
    Invalid { name: String, reason: String },
}

impl ServerEntry {
    pub fn name(&self) -> &str {
        match self {
            ServerEntry::Valid(server) => &server.name,
            ServerEntry::Invalid { name, .. } => name,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Expose {
    #[default]
    All,
    Search,
}

impl AgentSpec {
    /// Reads `{mcp_servers, servers, policies, …}`.
    ///
    /// The spec may come from anyone, so it never expands this process's variables or files: a
    /// `${NAME}` is taken from the spec's own `secrets`, or else stays as written.
    pub fn from_json(spec: &serde_json::Value) -> Result<AgentSpec, ConfigError> {
        AgentSpec::from_tree(&ConfigNode::from_json(spec)?)
    }

    /// As [`from_json`](AgentSpec::from_json), from YAML or JSON text. Servers keep their order.
    pub fn parse(text: &str) -> Result<AgentSpec, ConfigError> {
        AgentSpec::from_tree(&document::parse(&SourceText::decode(None, text.as_bytes())?)?)
    }

    fn from_tree(tree: &ConfigNode) -> Result<AgentSpec, ConfigError> {
        let mut spec = AgentSpec::default();
        spec.add_agent(tree, Scope::default())?;
        spec.inherit_timeout(None);
        Ok(spec)
    }

    /// Adds a server, in place of any of the same name.
    pub fn with_server(mut self, mut server: ServerConfig) -> AgentSpec {
        if let Some(timeout) = self.timeout {
            server.inherit_timeout(timeout);
        }
        let known = self.servers.iter().position(|entry| entry.name() == server.name);
        self.put(known, ServerEntry::Valid(Arc::new(server)));
        self
    }

    /// Removes the server of this name, whether its own or borrowed.
    pub fn without_server(mut self, name: &str) -> AgentSpec {
        self.servers.retain(|entry| entry.name() != name);
        self.borrowed.retain(|borrowed| borrowed != name);
        self
    }

    /// The warnings, and the errors that failed single servers.
    pub fn diagnostics(&self) -> &[Diagnostic] {
        &self.diagnostics
    }

    /// The value of a key that a feature reads for itself, such as `policies`.
    #[doc(hidden)]
    pub fn section(&self, key: &str) -> Option<&ConfigNode> {
        self.sections.get(key)
    }

    /// The names of its own valid servers, each with whether it is trusted.
    #[doc(hidden)]
    pub fn server_trust(&self) -> impl Iterator<Item = (&str, bool)> {
        self.servers.iter().filter_map(|entry| match entry {
            ServerEntry::Valid(server) => Some((&*server.name, server.trust == super::Trust::Full)),
            ServerEntry::Invalid { .. } => None,
        })
    }

    /// Takes in the map of a named agent.
    pub(super) fn add_agent(&mut self, map: &ConfigNode, scope: Scope) -> Result<(), Diagnostic> {
        if !map.is_map() && !map.is_null() {
            return Err(map.error("an agent must be a map").help("write `mcp_servers:` under it"));
        }
        let warnings = Warnings::default();
        check_keys(map, &[keys::AGENT, keys::BORROWER], Unknown::Warning, &warnings)?;
        let borrowed = Table::new(Some(map), &warnings).texts("servers").map_err(|fault| {
            fault.help("list top-level servers here; others go in `mcp_servers`")
        })?;
        self.borrowed.extend(borrowed.unwrap_or_default());
        let mut seen = std::collections::HashSet::new();
        self.borrowed.retain(|name| seen.insert(name.clone()));
        let scope = self.add_settings(map, scope, &warnings)?;
        self.diagnostics.extend(warnings.into_vec());
        let dialect = Dialect::own();
        self.add_servers(Listed::under(map, &["mcp_servers", "mcpServers"])?, &dialect, scope);
        Ok(())
    }

    /// Takes in the keys that agents share with the top level. Returns its servers' variables.
    pub(super) fn add_settings(
        &mut self,
        map: &ConfigNode,
        mut scope: Scope,
        warnings: &Warnings,
    ) -> Result<Scope, Diagnostic> {
        let table = Table::new(Some(map), warnings);
        self.tool_prefix = table.text("tool_prefix")?.or(self.tool_prefix.take());
        self.expose = table.choice("expose", EXPOSURES)?.or(self.expose);
        self.keep_listed = table.texts("keep_listed")?.map(Globs::new).or(self.keep_listed.take());
        let dialects = Provider::ALL.iter().map(|provider| (provider.name(), Some(*provider)));
        let dialects: Vec<_> = [("none", None)].into_iter().chain(dialects).collect();
        self.schema_dialect = table.choice("schema_dialect", &dialects)?.or(self.schema_dialect);
        self.timeout = table.duration("timeout")?.or(self.timeout);
        for key in keys::sections(keys::AGENT) {
            let Some(later) = map.get(key) else { continue };
            let merged =
                match self.sections.get(key).map(|earlier| earlier.items().zip(later.items())) {
                    None => later.clone(),
                    Some(Some((earlier, more))) => later.with_items([earlier, more].concat()),
                    Some(None) => {
                        return Err(later
                            .error(format!("`{key}` is in two files, and is not a list in both"))
                            .help("start each item with `- `"));
                    }
                };
            self.sections.insert(key, merged);
        }
        refuse_env_file(map, &scope)?;
        scope.secrets = table.text_map("secrets")?;
        scope.env_file = table.text("env_file")?;
        self.add_webhooks(map.get("policies"), &scope, warnings)?;
        self.sampler = SamplerConfig::read(&table, &scope, warnings)?.or(self.sampler.take());
        Ok(scope)
    }

    /// Reads each server. One that is at fault becomes invalid, and the others go on.
    pub(super) fn add_servers(&mut self, listed: Vec<Listed>, dialect: &Dialect, scope: Scope) {
        let scope = Arc::new(scope);
        let names = self.servers.iter().map(|entry| entry.name().to_owned());
        let mut positions: HashMap<String, usize> = names.zip(0..).collect();
        for Listed { name, key, entry } in listed {
            let warnings = Warnings::default();
            if let Some(reason) = dialect.cannot_start(&entry) {
                let skipped = key.warning(format!("skipped, as {reason}"));
                self.diagnostics.push(skipped.about("server", &name));
                continue;
            }
            let known = positions.get(&name).copied();
            if known.is_some() {
                let twice = key.warning("it replaces an earlier server of the same name");
                warnings.add(twice.help("rename one to keep both"));
            }
            positions.entry(name.clone()).or_insert(self.servers.len());
            let entry = if entry.is_null() { key.with_entries([]) } else { entry };
            let read = read_server(&name, &entry, dialect, &scope, &warnings);
            let mut faults = warnings.into_vec();
            let entry = match read {
                Ok(server) => ServerEntry::Valid(Arc::new(server)),
                Err(fault) => {
                    let reason = fault.summary();
                    faults.push(fault);
                    ServerEntry::Invalid { name: name.clone(), reason }
                }
            };
            self.diagnostics.extend(faults.into_iter().map(|fault| fault.about("server", &name)));
            self.put(known, entry);
        }
    }

    fn put(&mut self, position: Option<usize>, entry: ServerEntry) {
        match position {
            Some(position) => self.servers[position] = entry,
            None => self.servers.push(entry),
        }
    }

    /// Gives the servers that set no `timeout` the agent's, or else `outer`.
    pub(super) fn inherit_timeout(&mut self, outer: Option<Duration>) {
        if let Some(timeout) = self.timeout.or(outer) {
            self.change_servers(|server| server.inherit_timeout(timeout));
        }
    }

    pub(super) fn change_servers(&mut self, mut change: impl FnMut(&mut ServerConfig)) {
        for entry in &mut self.servers {
            if let ServerEntry::Valid(server) = entry {
                change(Arc::make_mut(server));
            }
        }
        self.sampler.iter_mut().for_each(|sampler| change(Arc::make_mut(&mut sampler.endpoint)));
        self.webhooks.iter_mut().flatten().for_each(|endpoint| change(Arc::make_mut(endpoint)));
    }
}

impl fmt::Debug for AgentSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AgentSpec")
            .field("servers", &self.servers)
            .field("borrowed", &self.borrowed)
            .finish_non_exhaustive()
    }
}

pub(super) fn read_server(
    name: &str,
    entry: &ConfigNode,
    dialect: &Dialect,
    scope: &Arc<Scope>,
    warnings: &Warnings,
) -> Result<ServerConfig, Diagnostic> {
    check_name(name, entry)?;
    if !entry.is_map() {
        return Err(entry
            .error("the entry must be a map")
            .help("write `command:` or `url:` under the name, indented further"));
    }
    let (written, style) = dialect.translate(name, entry, warnings)?;
    check_keys(&written, &[keys::SERVER], dialect.unknown_keys(), warnings)?;
    refuse_env_file(&written, scope)?;
    entry::read(name, written, style, scope, warnings)
}

pub(super) fn check_name(name: &str, place: &ConfigNode) -> Result<(), Diagnostic> {
    if name.trim().is_empty() || name.len() > MAX_NAME || name.contains(char::is_control) {
        return Err(place
            .error(format!("a name must be 1 to {MAX_NAME} bytes, with no control character"))
            .help("rename it"));
    }
    Ok(())
}

fn refuse_env_file(map: &ConfigNode, scope: &Scope) -> Result<(), Diagnostic> {
    match map.get("env_file") {
        Some(node) if !scope.reads_host => Err(node
            .error("`env_file` is only read from a config file")
            .help("give the values in the agent's `secrets`")),
        _ => Ok(()),
    }
}
