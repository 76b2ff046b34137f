//! The settings of an agent: its servers, its rules and how their tools are exposed.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::exposure::Expose;
use super::search::SearchSettings;
use super::server::{ServerConfig, Trust};
use crate::base::provider::Provider;
use crate::config::syntax::diagnostic::Diagnostic;
use crate::config::syntax::document::ConfigNode;
use crate::config::syntax::globs::Globs;

/// A set of servers and rules, as under `agents` in a config file.
#[derive(Clone, Default)]
pub struct AgentSpec {
    /// The agent's own servers, in config order.
    pub(crate) servers: Vec<ServerEntry>,
    /// The names of the top-level servers that the agent uses as well: the key `servers`.
    pub(crate) borrowed: Vec<String>,
    /// The text put before every exposed name. `None` inherits the top level's.
    pub(crate) tool_prefix: Option<String>,
    /// Whether tools are listed or searched for. `None` inherits the top level's.
    pub(crate) expose: Option<Expose>,
    /// The tools that are listed even in search mode. `None` inherits the top level's.
    pub(crate) keep_listed: Option<Globs>,
    /// The provider for which tools' schemas are repaired. `None` inherits the top level's, and
    /// `Some(None)` repairs nothing.
    pub(crate) schema_dialect: Option<Option<Provider>>,
    /// The model that samples for clients that cannot. `None` inherits the top level's.
    pub(crate) sampler: Option<SamplerConfig>,
    /// The model for search by meaning. `None` inherits the top level's.
    pub(crate) search: Option<SearchSettings>,
    /// For each rule in `policies`, the endpoint of its `webhook`, if it has a webhook.
    pub(crate) webhooks: Vec<Option<Arc<ServerConfig>>>,
    /// The `timeout` of the servers that set none.
    pub(in crate::config) timeout: Option<Duration>,
    /// The list that `borrowed` was read from, for diagnostics.
    pub(in crate::config) borrowed_at: Option<ConfigNode>,
    /// The values that other crates read for themselves, such as `policies`.
    pub(in crate::config) sections: BTreeMap<&'static str, ConfigNode>,
    pub(in crate::config) diagnostics: Vec<Diagnostic>,
}

/// One server under `mcp_servers`. An invalid entry is kept, so that its status can say why.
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

impl AgentSpec {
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

    /// Whether the agent has a server of this name with `share: all`.
    #[doc(hidden)]
    pub fn shares_with_all(&self, server: &str) -> bool {
        self.servers.iter().any(|entry| {
            matches!(entry, ServerEntry::Valid(it) if it.name == server && it.share == super::server::Share::All)
        })
    }

    /// The names of the agent's own valid servers, each with whether it is trusted.
    #[doc(hidden)]
    pub fn server_trust(&self) -> impl Iterator<Item = (&str, bool)> {
        self.servers.iter().filter_map(|entry| match entry {
            ServerEntry::Valid(server) => Some((&*server.name, server.trust == Trust::Full)),
            ServerEntry::Invalid { .. } => None,
        })
    }

    /// Replaces the server at `position`, or else appends `entry`.
    pub(in crate::config) fn put(&mut self, position: Option<usize>, entry: ServerEntry) {
        match position {
            Some(position) => self.servers[position] = entry,
            None => self.servers.push(entry),
        }
    }

    /// Gives the servers that set no `timeout` the agent's, or else `outer`.
    pub(in crate::config) fn inherit_timeout(&mut self, outer: Option<Duration>) {
        if let Some(timeout) = self.timeout.or(outer) {
            self.change_servers(|server| server.inherit_timeout(timeout));
        }
    }

    /// Applies `change` to each valid server, and to the endpoints of the sampler, search and webhooks.
    pub(in crate::config) fn change_servers(&mut self, mut change: impl FnMut(&mut ServerConfig)) {
        for entry in &mut self.servers {
            if let ServerEntry::Valid(server) = entry {
                change(Arc::make_mut(server));
            }
        }
        self.sampler.iter_mut().for_each(|sampler| change(Arc::make_mut(&mut sampler.endpoint)));
        let search = self.search.iter_mut().filter_map(|search| search.endpoint.as_mut());
        search.for_each(|endpoint| change(Arc::make_mut(endpoint)));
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

/// An agent's `sampler`: an OpenAI-compatible API that answers sampling requests.
#[derive(Clone)]
pub(crate) struct SamplerConfig {
    pub endpoint: Arc<ServerConfig>,
    pub model: String,
}

/// The keys that `sampler`, `search` and `webhook` share with a remote server.
pub(crate) const ENDPOINT_KEYS: [&str; 3] = ["url", "headers", "ssl_verify"];
