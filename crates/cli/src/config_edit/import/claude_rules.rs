//! Claude Code's rules on which servers may run. They are in other files than the servers, and some
//! go by a server's command or URL, which pointing changes.

use std::path::{Path, PathBuf};

use mcpool::internal::config::Globs;
use serde_json::Value;

use super::locations;
use crate::config_edit::file::ConfigFile;

const MANAGED_FOLDERS: [&str; 3] =
    ["/etc/claude-code", "/Library/Application Support/ClaudeCode", r"C:\Program Files\ClaudeCode"];

/// The settings that bind one project, or with none, every project.
pub struct ClaudeRules(Vec<Value>);

impl ClaudeRules {
    pub fn read(project: Option<&Path>) -> Self {
        let read = |path: PathBuf| Some(ConfigFile::open(&path).ok()?.root().to_json());
        let own = std::env::var_os("CLAUDE_CONFIG_DIR").map(PathBuf::from);
        let own = own.or_else(|| Some(std::env::home_dir()?.join(".claude")));
        let folders = own.into_iter().chain(project.map(|it| it.join(".claude")));
        let files = folders
            .flat_map(|it| ["settings.json", "settings.local.json"].map(|name| it.join(name)))
            .chain(MANAGED_FOLDERS.map(|it| Path::new(it).join("managed-settings.json")));
        let for_project = project.zip(locations::claude_state().and_then(read));
        let for_project = for_project
            .map(|(project, state)| state["projects"][locations::claude_key(project)].clone());
        Self(files.filter_map(read).chain(for_project).collect())
    }

    fn items<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a Value> {
        self.0.iter().filter_map(move |settings| settings[key].as_array()).flatten()
    }

    /// Whether the user has refused the server of this name in the project's `.mcp.json`.
    pub fn refuses_teams(&self, name: &str) -> bool {
        self.items("disabledMcpjsonServers").any(|it| it == name)
    }

    /// Whether a rule denies the server whose entry, as Claude Code has it, is `written`.
    pub fn denies(&self, name: &str, written: &Value) -> bool {
        let args = written["args"].as_array().into_iter().flatten();
        let line: Value = std::iter::once(&written["command"]).chain(args).cloned().collect();
        self.items("deniedMcpServers").any(|rule| {
            let urls = rule["serverUrl"].as_str().zip(written["url"].as_str());
            rule["serverName"] == name
                || rule["serverCommand"] == line
                || urls.is_some_and(|(glob, url)| Globs::new(vec![glob.to_owned()]).matches(url))
        })
    }

    /// Whether servers are allowed by their command or URL, so that a pointed entry would not be.
    pub fn allows_by_endpoint(&self) -> bool {
        self.items("allowedMcpServers").any(|rule| rule.get("serverName").is_none())
    }
}
