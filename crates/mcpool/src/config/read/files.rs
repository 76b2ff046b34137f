//! Reads config files, and merges them into a [`Config`].

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::server::check_name;
use super::unknown_keys::check_keys;
use crate::config::foreign::FileDialect;
use crate::config::model::agent::{AgentSpec, ServerEntry};
use crate::config::model::config::{Config, DEFAULT_AGENT};
use crate::config::model::keys::{self, UnknownKeyPolicy};
use crate::config::model::scope::VariableScope;
use crate::config::model::server::NO_TIMEOUT;
use crate::config::syntax::diagnostic::{ConfigError, Diagnostic, quoted};
use crate::config::syntax::document::{self, ConfigNode, SourceText};
use crate::config::syntax::map_reader::{MapReader, Warnings};
use crate::config::syntax::spelling::nearest;

/// The environment variable that disables every server, so that a broken setup can start.
const SAFE_MODE: &str = "MCPOOL_SAFE_MODE";

/// The files to read for `path`: the file itself, or the files in an omnigent agent's folder.
pub fn files_at(path: &Path) -> Result<Vec<PathBuf>, Diagnostic> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let folder = if path.ends_with("tools/mcp") { path.to_owned() } else { path.join("tools/mcp") };
    let listed = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let mut files: Vec<_> = listed.map(|entry| entry.path()).collect();
    files.retain(|file| file.extension().is_some_and(|it| it == "yaml" || it == "yml"));
    files.sort();
    files.extend(Some(path.join("config.yaml")).filter(|file| file.is_file()));
    if files.is_empty() {
        return Err(Diagnostic::error(format!("{} is a folder", path.display()))
            .help("name a config file in it"));
    }
    Ok(files)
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
            for file in files_at(path)? {
                config.add_file(&SourceText::read(&file)?)?;
                config.files.push(file);
            }
        }
        Ok(config.finish())
    }

    /// Reads the text of a config file.
    pub fn parse(text: &str) -> Result<Config, ConfigError> {
        let mut config = Config::default();
        config.add_file(&SourceText::decode(None, text.as_bytes())?)?;
        Ok(config.finish())
    }

    /// Reads what a file would hold, as [`load`](Self::load) would read that file.
    #[doc(hidden)]
    pub fn load_draft(path: &Path, source: &Arc<SourceText>) -> Result<Config, ConfigError> {
        let mut config = Config::default();
        config.add_file(source)?;
        config.files.push(path.to_owned());
        Ok(config.finish())
    }

    /// For each server whose variables cannot be resolved at present, the reason. Starts no server.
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

    /// Merges one file into the config.
    pub(in crate::config) fn add_file(
        &mut self,
        source: &Arc<SourceText>,
    ) -> Result<(), Diagnostic> {
        self.add_file_for_directory(source, std::env::current_dir().ok().as_deref())
    }

    /// Merges one file into the config. `directory` selects the project, in files that keep servers
    /// for several projects.
    pub(in crate::config) fn add_file_for_directory(
        &mut self,
        source: &Arc<SourceText>,
        directory: Option<&Path>,
    ) -> Result<(), Diagnostic> {
        let root = document::parse(source)?;
        if root.is_null() {
            return Ok(());
        }
        if !root.is_map() {
            return Err(root
                .error("a config must be a map")
                .help("start it with `mcp_servers:`, and list the servers under that by name"));
        }
        let warnings = Warnings::default();
        let dialect = FileDialect::detect(&root, directory)?;
        let (settings, servers) = dialect.split(&root, &warnings)?;
        let scope = dialect.scope(&root);

        check_keys(
            &settings,
            &[keys::TOP_LEVEL, keys::AGENT],
            UnknownKeyPolicy::Warning,
            &warnings,
        )?;
        self.settings.update(MapReader::new(Some(&settings), &warnings))?;
        let hermes_timeouts = MapReader::new(settings.find(&["timeouts", "mcp"]), &warnings);
        self.top.timeout = match hermes_timeouts.get("tool_call").and_then(ConfigNode::number) {
            Some(..=0.0) => Some(NO_TIMEOUT),
            _ => hermes_timeouts.duration("tool_call")?.or(self.top.timeout),
        };
        for key in keys::sections(keys::TOP_LEVEL) {
            let Some(node) = settings.get(key) else { continue };
            if self.sections.insert(key, node.clone()).is_some() {
                let twice = node.warning(format!("`{key}` replaces that of an earlier file"));
                warnings.add(twice.help("keep it in one file"));
            }
        }
        let top_scope = self.top.add_settings(&settings, scope.clone(), &warnings)?;
        if keys::sections(keys::TOP_LEVEL).any(|key| settings.get(key).is_some()) {
            self.section_scope = top_scope.clone();
        }
        MapReader::new(Some(&settings), &warnings).nested("agents")?;
        self.diagnostics.extend(warnings.into_vec());
        self.top.add_servers(servers, &dialect, top_scope);
        self.diagnostics.append(&mut self.top.diagnostics);
        settings.get("agents").map_or(Ok(()), |agents| self.add_agents(agents, &scope))
    }

    /// Reads the `agents` map. An agent that an earlier file defines is extended.
    fn add_agents(&mut self, agents: &ConfigNode, scope: &VariableScope) -> Result<(), Diagnostic> {
        if let Some(key) = agents.repeated_key() {
            return Err(key
                .error("an agent is defined twice")
                .help("merge the two, or rename one"));
        }
        let earlier = self.agents.len();
        for (name, key, map) in agents.entries() {
            check_name(name, key)?;
            if name == DEFAULT_AGENT {
                return Err(key
                    .error("the agent `default` is the top level of the config")
                    .help("move these keys to the top level, or rename the agent"));
            }
            let known = self.agents[..earlier].iter().position(|(own, _)| own == name);
            let position = known.unwrap_or_else(|| {
                self.agents.push((name.to_owned(), AgentSpec::default()));
                self.agents.len() - 1
            });
            let spec = &mut self.agents[position].1;
            spec.add_agent(map, scope.clone()).map_err(|problem| problem.about("agent", name))?;
            self.diagnostics.extend(spec.diagnostics.drain(..).map(|it| it.about("agent", name)));
            if let Some(servers) = map.get("servers") {
                spec.borrowed_at = Some(servers.clone());
            }
        }
        Ok(())
    }

    /// Applies the steps that need all files: inherited timeouts, the check that borrowed servers
    /// exist, and safe mode.
    pub(in crate::config) fn finish(mut self) -> Config {
        self.top.inherit_timeout(None);
        let top_level: HashSet<_> = self.top.servers.iter().map(ServerEntry::name).collect();
        for (agent, spec) in &mut self.agents {
            spec.inherit_timeout(self.top.timeout);
            let Some(location) = &spec.borrowed_at else { continue };
            if let Some(name) = spec.borrowed.iter().find(|name| !top_level.contains(name.as_str()))
            {
                let help = match nearest(name, self.top.servers.iter().map(ServerEntry::name)) {
                    Some(nearest) => format!("did you mean {}?", quoted(nearest)),
                    None => "define it under the top-level `mcp_servers`".to_owned(),
                };
                let problem =
                    location.error(format!("there is no top-level server {}", quoted(name)));
                self.diagnostics.push(problem.help(help).about("agent", agent));
            }
        }
        if in_safe_mode() {
            self.change_servers(|server| server.enabled = false);
            let notice = Diagnostic::error(format!("{SAFE_MODE} is set, so every server is off"));
            self.diagnostics.push(notice.help("unset it to start them").into_warning());
        }
        self
    }
}

pub(super) fn in_safe_mode() -> bool {
    let value = std::env::var(SAFE_MODE).unwrap_or_default().to_lowercase();
    !matches!(value.trim(), "" | "0" | "false" | "no" | "off")
}
