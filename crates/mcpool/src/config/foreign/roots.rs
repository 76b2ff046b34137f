//! Finds the servers in a file, under whichever key its program keeps them.

use std::collections::HashSet;
use std::path::Path;

use super::FileDialect;
use super::program::Program;
use crate::config::model::keys;
use crate::config::syntax::diagnostic::Diagnostic;
use crate::config::syntax::document::ConfigNode;
use crate::config::syntax::map_reader::Warnings;

/// The top-level keys under which programs keep servers.
const ROOTS: &[&str] =
    &["mcp_servers", "mcpServers", "servers", "context_servers", "mcp.servers", "amp.mcpServers"];

/// One server of a file, not yet read.
pub(in crate::config) struct ListedServer {
    pub name: String,
    pub key: ConfigNode,
    pub entry: ConfigNode,
}

impl ListedServer {
    /// The servers under any of the `roots` of `map`.
    pub fn under(map: &ConfigNode, roots: &[&str]) -> Result<Vec<ListedServer>, Diagnostic> {
        let mut listed = Vec::new();
        for (root, _, servers) in map.entries().filter(|(key, ..)| roots.contains(key)) {
            let by_name = || {
                servers
                    .error(format!("`{root}` must be a map of servers by name"))
                    .help(format!("write `{root}: {{name: {{command: …}}}}`"))
            };
            if let Some(items) = servers.items() {
                let named =
                    items.iter().map(|entry| ListedServer::named(entry).ok_or_else(by_name));
                listed.extend(named.collect::<Result<Vec<_>, _>>()?);
            } else if servers.is_map() && !has_endpoint(servers) {
                listed.extend(ListedServer::all(servers));
            } else if !servers.is_null() {
                return Err(by_name());
            }
        }
        Ok(listed)
    }

    /// Every entry of a map of servers, except those that stand for comments.
    fn all(servers: &ConfigNode) -> impl Iterator<Item = ListedServer> {
        let is_comment =
            |name: &str, entry: &ConfigNode| name.starts_with(['_', '/', '$']) && !entry.is_map();
        servers.entries().filter(move |(name, _, entry)| !is_comment(name, entry)).map(
            |(name, key, entry)| ListedServer {
                name: name.into(),
                key: key.clone(),
                entry: entry.clone(),
            },
        )
    }

    /// A server whose name is the `name` key of its entry.
    fn named(entry: &ConfigNode) -> Option<ListedServer> {
        let key = entry.get("name")?;
        Some(ListedServer { name: key.text()?.into(), key: key.clone(), entry: entry.clone() })
    }
}

impl FileDialect {
    /// Splits a file's top level into mcpool's settings and the list of servers.
    pub fn split(
        &self,
        root: &ConfigNode,
        warnings: &Warnings,
    ) -> Result<(ConfigNode, Vec<ListedServer>), Diagnostic> {
        let is_entry = has_endpoint(root)
            || self.cannot_start(root).is_some() && root.get("transport").is_some();
        if is_entry && !ROOTS.iter().chain(&["mcp"]).any(|key| root.get(key).is_some()) {
            let stem = root.source().path().and_then(Path::file_stem);
            let name = stem.map_or("server".into(), |stem| stem.to_string_lossy().into_owned());
            let unnamed = || ListedServer { name, key: root.clone(), entry: root.clone() };
            return Ok((
                root.with_entries([]),
                vec![ListedServer::named(root).unwrap_or_else(unnamed)],
            ));
        }
        let mut listed = ListedServer::under(root, ROOTS)?;
        self.add_nested(root, &mut listed)?;
        let is_setting =
            |name: &str| keys::TOP_LEVEL.iter().chain(keys::AGENT).any(|it| it.name == name);
        let is_loose = |name: &str, entry: &ConfigNode| has_endpoint(entry) && !is_setting(name);
        let has_root = root.entries().any(|(name, ..)| ROOTS.contains(&name));
        // A pasted fragment has entries where the root key should be. Elsewhere in another
        // program's file, a map with a `url` or a `command` is as likely to be something else.
        let is_fragment = !has_root
            && listed.is_empty()
            && (self.program.is_own() || root.entries().all(|(name, _, it)| is_loose(name, it)));
        if is_fragment {
            let is_anchor = |name: &str| name.starts_with("x-") || name.starts_with(['.', '_']);
            listed.extend(
                ListedServer::all(root)
                    .filter(|it| is_loose(&it.name, &it.entry) && !is_anchor(&it.name)),
            );
        }
        if listed.is_empty() && !has_root && !self.program.is_own() {
            warnings.add(root.warning("the file lists no MCP servers"));
        }
        if self.program == Program::Omnigent {
            for (name, key, _) in
                root.entries().filter(|it| ["policies", "guardrails"].contains(&it.0))
            {
                let ignored = key.warning(format!("omnigent's `{name}` are not applied by mcpool"));
                warnings.add(ignored.help("write them as `policies` in mcpool's own config"));
            }
        }
        for (name, key, _) in root.entries().filter(|it| it.0 == "amp.mcpPermissions") {
            let ignored = key.warning(format!("Amp's `{name}` are not applied by mcpool"));
            warnings
                .add(ignored.help("switch the servers that they reject off with `enabled: false`"));
        }
        if self.program == Program::Hermes
            && let Some(auth) = root.get("auth")
        {
            let ignored = auth.warning("`auth` is read as hermes's, and does not guard mcpool");
            warnings.add(ignored.help("put mcpool's settings in a file of their own"));
        }
        let own = ["tool_prefix", "expose", "startup_wait", "limits", "audit"].iter();
        for node in own.filter_map(|key| root.get(key)).filter(|_| self.program == Program::Hermes)
        {
            let ignored = node.warning("mcpool's own settings are not read from a file of hermes");
            warnings.add(ignored.help("put them in a second file, and pass both with --config"));
        }
        let keeps = |name: &str, node: &ConfigNode| match self.program {
            Program::Hermes => ["timeouts", "mcp_discovery_timeout"].contains(&name),
            _ if !self.program.is_own() || ROOTS.contains(&name) || name == "inputs" => false,
            _ => !(is_fragment && is_loose(name, node)),
        };
        let settings = root.entries().filter(|(name, _, node)| keeps(name, node));
        Ok((root.with_entries(settings.map(|(_, key, node)| (key.clone(), node.clone()))), listed))
    }

    /// Adds the servers that lie deeper than a root key.
    fn add_nested(
        &self,
        root: &ConfigNode,
        listed: &mut Vec<ListedServer>,
    ) -> Result<(), Diagnostic> {
        let under = |key| root.get(key).into_iter().flat_map(ListedServer::all);
        match self.program {
            Program::Crush => listed.extend(under("mcp")),
            Program::Goose => listed.extend(under("extensions")),
            Program::Omnigent => {
                listed.extend(under("tools").filter(|it| is_omnigent_tool(&it.entry)))
            }
            Program::OpenCode | Program::VsCode => {
                for server in under("mcp") {
                    let is_server = has_endpoint(&server.entry);
                    if server.name == "servers" && !is_server {
                        listed.extend(ListedServer::all(&server.entry));
                    } else if is_server
                        || (self.program == Program::OpenCode && server.name != "timeout")
                    {
                        listed.push(server);
                    }
                }
            }
            _ => {}
        }
        if let Some(project) = &self.project {
            let local = ListedServer::under(project, &["mcpServers"])?;
            let names: HashSet<_> = local.iter().map(|server| server.name.clone()).collect();
            listed.retain(|server| !names.contains(&server.name));
            listed.extend(local);
        }
        Ok(())
    }
}

/// Claude Code's settings for the innermost project that holds `directory`.
pub(super) fn project<'a>(root: &'a ConfigNode, directory: &Path) -> Option<&'a ConfigNode> {
    let projects = root.get("projects")?.entries();
    let holding = projects.filter(|(path, ..)| !path.is_empty() && directory.starts_with(path));
    holding.max_by_key(|(path, ..)| path.len()).map(|(.., project)| project)
}

/// Whether a map says how to reach a server.
pub(super) fn has_endpoint(entry: &ConfigNode) -> bool {
    let keys = ["command", "cmd", "url", "uri", "serverUrl", "httpUrl"];
    keys.iter().any(|key| entry.get(key).is_some_and(|node| !node.is_map()))
        || entry.find(&["command", "path"]).is_some_and(|path| path.text().is_some())
        || entry.find(&["transport", "type"]).is_some_and(|kind| kind.text().is_some())
}

pub(super) fn is_omnigent_tool(tool: &ConfigNode) -> bool {
    tool.get("type").and_then(ConfigNode::text) == Some("mcp")
}
