//! The settings outside a server's entry that switch the server off.

use std::collections::HashSet;

use super::program::Program;
use crate::config::syntax::diagnostic::Diagnostic;
use crate::config::syntax::document::{self, ConfigNode, SourceText};

/// Which of a file's servers are off.
#[derive(Default)]
pub(super) struct ServerSwitches {
    off: HashSet<String>,
    /// If set, only these servers are on.
    allowed: Option<HashSet<String>>,
    /// Gemini CLI compares names in any case, and without the spaces around them.
    ignores_case: bool,
}

impl ServerSwitches {
    /// Reads the switches in a file, and in the files that its program keeps beside it. `project` is
    /// Claude Code's settings for the current project.
    pub fn read(
        program: Program,
        root: &ConfigNode,
        project: Option<&ConfigNode>,
    ) -> Result<Self, Diagnostic> {
        let mut switches = Self { ignores_case: program == Program::Gemini, ..Self::default() };
        let beside = |name: &str| {
            let path = root.source().path().map(|own| own.with_file_name(name));
            let path = path.filter(|path| path.is_file());
            path.map(|path| document::parse(&SourceText::read(&path)?)).transpose()
        };
        let is_off = |it: &ConfigNode| it.get("enabled").and_then(ConfigNode::flag) == Some(false);
        let mut off = names(root.find(&["mcp", "excluded"]));
        off.extend(names(root.get("excludeMCPServers")));
        off.extend(names(project.and_then(|project| project.get("disabledMcpServers"))));
        if program == Program::Gemini
            && let Some(states) = beside("mcp-server-enablement.json")?
        {
            off.extend(states.entries().filter(|it| is_off(it.2)).map(|it| it.0.to_owned()));
        }
        if root.source().path().is_some_and(|path| path.ends_with(".mcp.json")) {
            for file in [".claude/settings.json", ".claude/settings.local.json"] {
                off.extend(names(
                    beside(file)?.as_ref().and_then(|it| it.get("disabledMcpjsonServers")),
                ));
            }
        }
        // OpenCode merges its two files, so one may only switch the other's server.
        for file in
            ["opencode.json", "opencode.jsonc"].iter().filter(|_| program == Program::OpenCode)
        {
            let other = beside(file)?;
            let entries = other.iter().filter_map(|it| it.get("mcp")).flat_map(ConfigNode::entries);
            off.extend(
                entries
                    .filter(|it| is_off(it.2) && it.2.get("type").is_none())
                    .map(|it| it.0.to_owned()),
            );
        }
        switches.off = off.iter().map(|name| switches.normal(name)).collect();
        let allowed = root.find(&["mcp", "allowed"]).or(root.get("allowMCPServers"));
        switches.allowed =
            allowed.map(|list| names(Some(list)).iter().map(|it| switches.normal(it)).collect());
        Ok(switches)
    }

    pub fn is_off(&self, name: &str) -> bool {
        let name = self.normal(name);
        self.off.contains(&name) || self.allowed.as_ref().is_some_and(|it| !it.contains(&name))
    }

    fn normal(&self, name: &str) -> String {
        if self.ignores_case { name.trim().to_lowercase() } else { name.to_owned() }
    }
}

/// The names in a list, or one name.
fn names(list: Option<&ConfigNode>) -> Vec<String> {
    let items = list.into_iter().flat_map(|it| it.items().unwrap_or(std::slice::from_ref(it)));
    items.filter_map(ConfigNode::text).map(str::to_owned).collect()
}
