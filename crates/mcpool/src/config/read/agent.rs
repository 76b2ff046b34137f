//! Reads an agent's keys, and lists its servers for `server` to read.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::features::require_feature;
use super::server::{read_server, refuse_env_file};
use super::unknown_keys::check_keys;
use crate::base::provider::Provider;
use crate::config::foreign::{FileDialect, ListedServer};
use crate::config::model::agent::{AgentSpec, ENDPOINT_KEYS, SamplerConfig, ServerEntry};
use crate::config::model::exposure::{EXPOSURES, Expose};
use crate::config::model::keys::{self, UnknownKeyPolicy};
use crate::config::model::scope::VariableScope;
use crate::config::model::search::SearchSettings;
use crate::config::model::server::ServerConfig;
use crate::config::syntax::diagnostic::{ConfigError, Diagnostic};
use crate::config::syntax::document::{self, ConfigNode, SourceText};
use crate::config::syntax::globs::Globs;
use crate::config::syntax::map_reader::{MapReader, Warnings};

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
        spec.add_agent(tree, VariableScope::default())?;
        spec.inherit_timeout(None);
        Ok(spec)
    }

    /// Reads the map of a named agent into this spec.
    pub(super) fn add_agent(
        &mut self,
        map: &ConfigNode,
        scope: VariableScope,
    ) -> Result<(), Diagnostic> {
        if !map.is_map() && !map.is_null() {
            return Err(map.error("an agent must be a map").help("write `mcp_servers:` under it"));
        }
        let warnings = Warnings::default();
        check_keys(map, &[keys::AGENT, keys::NAMED_AGENT], UnknownKeyPolicy::Warning, &warnings)?;
        let borrowed =
            MapReader::new(Some(map), &warnings).texts("servers").map_err(|problem| {
                problem.help("list top-level servers here; others go in `mcp_servers`")
            })?;
        self.borrowed.extend(borrowed.unwrap_or_default());
        let mut seen = HashSet::new();
        self.borrowed.retain(|name| seen.insert(name.clone()));
        let scope = self.add_settings(map, scope, &warnings)?;
        self.diagnostics.extend(warnings.into_vec());
        let dialect = FileDialect::own();
        self.add_servers(
            ListedServer::under(map, &["mcp_servers", "mcpServers"])?,
            &dialect,
            scope,
        );
        Ok(())
    }

    /// Reads the keys that agents share with the top level. Returns the scope for the variables of
    /// the agent's servers.
    pub(super) fn add_settings(
        &mut self,
        map: &ConfigNode,
        mut scope: VariableScope,
        warnings: &Warnings,
    ) -> Result<VariableScope, Diagnostic> {
        let reader = MapReader::new(Some(map), warnings);
        self.tool_prefix = reader.text("tool_prefix")?.or(self.tool_prefix.take());
        self.expose = reader.choice("expose", EXPOSURES)?.or(self.expose);
        if let (Some(Expose::Code), Some(node)) = (self.expose, reader.get("expose")) {
            require_feature(cfg!(feature = "code-mode"), "code-mode", "`expose: code`", node)?;
        }
        self.keep_listed = reader.texts("keep_listed")?.map(Globs::new).or(self.keep_listed.take());
        let dialects = Provider::ALL.iter().map(|provider| (provider.name(), Some(*provider)));
        let dialects: Vec<_> = [("none", None)].into_iter().chain(dialects).collect();
        self.schema_dialect = reader.choice("schema_dialect", &dialects)?.or(self.schema_dialect);
        self.timeout = reader.duration("timeout")?.or(self.timeout);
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
        scope.secrets = reader.text_map("secrets")?;
        scope.env_file = reader.text("env_file")?;
        self.add_webhooks(map.get("policies"), &scope, warnings)?;
        self.sampler = SamplerConfig::read(&reader, &scope, warnings)?.or(self.sampler.take());
        self.search = SearchSettings::read(&reader, &scope)?.or(self.search.take());
        Ok(scope)
    }

    /// Reads each server. A server with an error is kept as invalid, and the rest are still read.
    pub(super) fn add_servers(
        &mut self,
        listed: Vec<ListedServer>,
        dialect: &FileDialect,
        scope: VariableScope,
    ) {
        let scope = Arc::new(scope);
        let names = self.servers.iter().map(|entry| entry.name().to_owned());
        let mut positions: HashMap<String, usize> = names.zip(0..).collect();
        for ListedServer { name, key, entry } in listed {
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
            let mut problems = warnings.into_vec();
            let entry = match read {
                Ok(server) => ServerEntry::Valid(Arc::new(server)),
                Err(problem) => {
                    let reason = problem.summary();
                    problems.push(problem);
                    ServerEntry::Invalid { name: name.clone(), reason }
                }
            };
            self.diagnostics
                .extend(problems.into_iter().map(|problem| problem.about("server", &name)));
            self.put(known, entry);
        }
    }

    /// Reads the `webhook` endpoint of each rule that is being added to `policies`.
    fn add_webhooks(
        &mut self,
        rules: Option<&ConfigNode>,
        scope: &VariableScope,
        warnings: &Warnings,
    ) -> Result<(), Diagnostic> {
        for rule in rules.and_then(ConfigNode::items).unwrap_or_default() {
            let read = |node: &ConfigNode| {
                if node.get("url").is_none() {
                    let problem = node.error("`webhook` needs a `url`");
                    return Err(problem.help("write `webhook: {url: \"https://…\"}`"));
                }
                read_http_endpoint("webhook", node, scope, warnings)
            };
            self.webhooks.push(rule.get("webhook").map(read).transpose()?.map(Arc::new));
        }
        Ok(())
    }
}

impl SamplerConfig {
    fn read(
        agent: &MapReader,
        scope: &VariableScope,
        warnings: &Warnings,
    ) -> Result<Option<Self>, Diagnostic> {
        let Some(node) = agent.get("sampler") else { return Ok(None) };
        let reader = agent.nested("sampler")?;
        let (Some(_), Some(model)) = (reader.text("url")?, reader.text("model")?) else {
            return Err(node
                .error("`sampler` needs `url` and `model`")
                .help("add what is missing"));
        };
        let endpoint = read_http_endpoint("sampler", node, scope, warnings)?;
        Ok(Some(Self { endpoint: Arc::new(endpoint), model }))
    }
}

/// Reads the endpoint of a sampler, a search or a webhook as a remote server, which gives it the same
/// variables, masking and TLS settings.
pub(super) fn read_http_endpoint(
    name: &str,
    map: &ConfigNode,
    scope: &VariableScope,
    warnings: &Warnings,
) -> Result<ServerConfig, Diagnostic> {
    let own = map.entries().filter(|(name, ..)| ENDPOINT_KEYS.contains(name));
    let entry = map.with_entries(own.map(|(_, key, value)| (key.clone(), value.clone())));
    read_server(name, &entry, &FileDialect::own(), &Arc::new(scope.clone()), warnings)
}
