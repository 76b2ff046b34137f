//! Translates other programs' config files to mcpool's keys, keeping what they mean there.
//!
//! People paste entries between programs, so every spelling of a key is read in every file. The
//! program that wrote a file matters only where a spelling is ambiguous: for units, for the syntax
//! of variables, and for a few defaults.

mod command_line;
mod dialects;
mod editable_map;
mod filters;
mod program;
mod roots;
mod switches;
mod translate;
mod variables;

use std::path::Path;

use crate::config::model::keys::UnknownKeyPolicy;
use crate::config::model::scope::VariableScope;
use crate::config::syntax::diagnostic::Diagnostic;
use crate::config::syntax::document::ConfigNode;

pub use program::Program;
pub(super) use roots::ListedServer;
use switches::ServerSwitches;

/// How the entries of one file are read: the file's program, and its settings that affect entries.
pub(super) struct FileDialect {
    program: Program,
    /// The file's top level, which may hold timeouts and tool filters for its entries.
    root: Option<ConfigNode>,
    /// Claude Code's settings for the current project.
    project: Option<ConfigNode>,
    switches: ServerSwitches,
}

impl FileDialect {
    /// The dialect of mcpool's own files and specs.
    pub fn own() -> FileDialect {
        let switches = ServerSwitches::default();
        FileDialect { program: Program::Mcpool, root: None, project: None, switches }
    }

    /// Detects the dialect of a file. `directory` selects Claude Code's current project.
    pub fn detect(root: &ConfigNode, directory: Option<&Path>) -> Result<FileDialect, Diagnostic> {
        let program = Program::detect(root);
        let project = directory.and_then(|directory| roots::project(root, directory)).cloned();
        let switches = ServerSwitches::read(program, root, project.as_ref())?;
        Ok(FileDialect { program, root: Some(root.clone()), project, switches })
    }

    pub fn unknown_keys(&self) -> UnknownKeyPolicy {
        if self.program.is_own() { UnknownKeyPolicy::Warning } else { UnknownKeyPolicy::Ignored }
    }

    /// The reason, if the entry describes a server that only its own program can start.
    pub fn cannot_start(&self, entry: &ConfigNode) -> Option<&'static str> {
        match self.program {
            _ if entry.get("transport").and_then(ConfigNode::text) == Some("registry") => Some(
                "only omnigent knows the servers of its registry; write its `url` or `command`",
            ),
            _ if !entry.is_map() || roots::has_endpoint(entry) => None,
            Program::Goose if !translate::declares_transport(entry) => Some("it is part of Goose"),
            Program::Zed => Some("a Zed extension supplies it"),
            Program::OpenCode if entry.get("type").is_none() => {
                Some("it only switches a server that another file defines")
            }
            _ => None,
        }
    }

    /// What the file's variables and relative paths refer to.
    pub fn scope(&self, root: &ConfigNode) -> VariableScope {
        let file = root.source().path().and_then(|path| std::path::absolute(path).ok());
        let folder = file.as_deref().and_then(Path::parent);
        let mut folders = folder.into_iter().flat_map(|it| it.ancestors().take(2));
        let plugin_root = folders.find(|it| it.join(".claude-plugin/plugin.json").is_file());
        let workspace = file.as_deref().and_then(program::project_of).map(Path::to_owned);
        let workspace = workspace.filter(|_| plugin_root.is_none());
        let base = match self.program {
            Program::Mcpool | Program::Unknown | Program::Hermes | Program::OpenCode => {
                workspace.clone().or(folder.map(Path::to_owned))
            }
            _ => workspace.clone(),
        };
        let inputs =
            root.get("inputs").or(root.find(&["mcp", "inputs"])).and_then(ConfigNode::items);
        let default = |input: &ConfigNode| {
            Some((input.get("id")?.text()?.to_owned(), input.get("default")?.text()?.to_owned()))
        };
        let keeps_secrets = self.program == Program::Hermes;
        VariableScope {
            reads_host: true,
            program_secrets_file: folder.filter(|_| keeps_secrets).map(|it| it.join(".env")),
            plugin_root: plugin_root.map(Path::to_owned),
            base,
            workspace,
            inputs: inputs.unwrap_or_default().iter().filter_map(default).collect(),
            ..VariableScope::default()
        }
    }
}
