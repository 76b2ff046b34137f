//! Folds files into a [`Config`].

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::agent::check_name;
use super::check::{Unknown, check_keys, nearest};
use super::diagnostic::quoted;
use super::document::{self, ConfigNode, SourceText};
use super::foreign::Dialect;
use super::keys;
use super::table::{Table, Warnings};
use super::variables::Scope;
use super::{AgentSpec, Config, DEFAULT_AGENT, Diagnostic, ServerEntry};

/// Set to a true value, it switches every server off, to get a broken setup to start.
const SAFE_MODE: &str = "MCPOOL_SAFE_MODE";

/// The file itself, or the files of the omnigent agent whose folder this is.
pub(super) fn files_at(path: &Path) -> Result<Vec<PathBuf>, Diagnostic> {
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
    pub(super) fn add(&mut self, source: &Arc<SourceText>) -> Result<(), Diagnostic> {
        self.add_for_directory(source, std::env::current_dir().ok().as_deref())
    }

    /// `directory` picks the project, in files that keep servers for several.
    pub(super) fn add_for_directory(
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
        let dialect = Dialect::detect(&root, directory);
        let (settings, servers) = dialect.split(&root, &warnings)?;
        let scope = dialect.scope(&root);

        check_keys(&settings, &[keys::POOL, keys::AGENT], Unknown::Warning, &warnings)?;
        self.settings.update(Table::new(Some(&settings), &warnings))?;
        let hermes_timeouts = Table::new(settings.find(&["timeouts", "mcp"]), &warnings);
        self.top.timeout = hermes_timeouts.duration("tool_call")?.or(self.top.timeout);
        for key in keys::sections(keys::POOL) {
            let Some(node) = settings.get(key) else { continue };
            if self.sections.insert(key, node.clone()).is_some() {
                let twice = node.warning(format!("`{key}` replaces that of an earlier file"));
                warnings.add(twice.help("keep it in one file"));
            }
        }
        let top_scope = self.top.add_settings(&settings, scope.clone(), &warnings)?;
        Table::new(Some(&settings), &warnings).table("agents")?;
        self.diagnostics.extend(warnings.into_vec());
        self.top.add_servers(servers, &dialect, top_scope);
        self.diagnostics.append(&mut self.top.diagnostics);
        settings.get("agents").map_or(Ok(()), |agents| self.add_agents(agents, &scope))
    }

    fn add_agents(&mut self, agents: &ConfigNode, scope: &Scope) -> Result<(), Diagnostic> {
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
            spec.add_agent(map, scope.clone()).map_err(|fault| fault.about("agent", name))?;
            self.diagnostics.extend(spec.diagnostics.drain(..).map(|it| it.about("agent", name)));
            if let Some(servers) = map.get("servers") {
                spec.borrowed_at = Some(servers.clone());
            }
        }
        Ok(())
    }

    /// Applies what depends on every file.
    pub(super) fn finish(mut self) -> Config {
        self.top.inherit_timeout(None);
        let lent: HashSet<_> = self.top.servers.iter().map(ServerEntry::name).collect();
        for (agent, spec) in &mut self.agents {
            spec.inherit_timeout(self.top.timeout);
            let Some(place) = &spec.borrowed_at else { continue };
            if let Some(name) = spec.borrowed.iter().find(|name| !lent.contains(name.as_str())) {
                let help = match nearest(name, self.top.servers.iter().map(ServerEntry::name)) {
                    Some(nearest) => format!("did you mean {}?", quoted(nearest)),
                    None => "define it under the top-level `mcp_servers`".to_owned(),
                };
                let fault = place.error(format!("there is no top-level server {}", quoted(name)));
                self.diagnostics.push(fault.help(help).about("agent", agent));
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
