//! Replaces a program's servers with one entry that runs `mcpool stdio`.

use mcpool::internal::config::ConfigNode;
use serde_json::{Value, json};

use super::undo::{EntryRecord, FileChange};
use crate::config_edit::file::ConfigFile;
use crate::config_edit::{EditError, EditTarget};

const NAME: &str = "mcpool";
/// mcpool's call timeout, in seconds, for a server that sets no `timeout`.
const DEFAULT_TIMEOUT: f64 = 300.0;

/// The key paths of the maps in which programs keep their servers.
const ROOTS: &[&[&str]] = &[
    &["mcpServers"],
    &["mcp_servers"],
    &["servers"],
    &["context_servers"],
    &["extensions"],
    &["mcp", "servers"],
    &["mcp"],
];

/// The servers that an import takes from one file.
#[derive(Default)]
pub struct MovedServers {
    /// The servers that mcpool now has.
    pub names: Vec<String>,
    /// Whether the file has an entry for mcpool already.
    pub has_mcpool: bool,
    /// The call timeouts, in seconds, of those servers that set one.
    pub timeouts: Vec<f64>,
}

/// The command with which another program is to start mcpool.
pub struct Launcher {
    program: String,
    args: Vec<String>,
    /// The value for `MCPOOL_HOME`, which the entry must set as programs do not pass their
    /// environment on.
    home: Option<String>,
}

impl Launcher {
    pub fn new(target: &EditTarget) -> Launcher {
        // The path is absolute, as desktop programs rarely have the shell's PATH. A link on the
        // PATH is preferred: it survives an upgrade, while the file that it leads to may not.
        let own = std::env::current_exe().unwrap_or_else(|_| NAME.into());
        let path = std::env::var_os("PATH").unwrap_or_default();
        let mut links = std::env::split_paths(&path).map(|folder| folder.join(NAME));
        let link = links.find(|it| it.is_absolute() && it.canonicalize().is_ok_and(|it| it == own));
        let mut args = vec!["stdio".to_owned()];
        if target.path != target.home.config_file() {
            args.extend(["--config".to_owned(), target.path.to_string_lossy().into_owned()]);
        }
        if !target.is_default_agent() {
            args.extend(["--agent".to_owned(), target.agent.clone()]);
        }
        let has_home = std::env::var_os("MCPOOL_HOME").is_some_and(|home| !home.is_empty());
        Launcher {
            program: link.unwrap_or(own).to_string_lossy().into_owned(),
            args,
            home: has_home.then(|| target.home.state_dir().to_string_lossy().into_owned()),
        }
    }

    /// The entry for mcpool, in the format of `sibling`, an existing entry under the keys `root`.
    fn entry(&self, root: &[&str], sibling: &ConfigNode) -> Value {
        let Launcher { program, args, home } = self;
        let kind = sibling.get("type").and_then(ConfigNode::text);
        let (mut entry, env) = match root {
            ["extensions"] => (
                json!({"name": NAME, "type": "stdio", "cmd": program, "args": args, "enabled": true}),
                "envs",
            ),
            ["mcp", ..] if matches!(kind, Some("local" | "remote")) => {
                let command: Vec<_> = std::iter::once(program).chain(args).collect();
                (json!({"type": "local", "command": command}), "environment")
            }
            [.., "servers"] => (json!({"type": "stdio", "command": program, "args": args}), "env"),
            _ => (json!({"command": program, "args": args}), "env"),
        };
        if let Some(home) = home {
            entry[env] = json!({"MCPOOL_HOME": home});
        }
        entry
    }

    /// The commands with which Claude Code makes the change itself.
    pub fn claude_commands(&self, moved: &MovedServers) -> Vec<String> {
        let env = self
            .home
            .iter()
            .map(|home| format!(" --env {}", quote(&format!("MCPOOL_HOME={home}"))));
        let line: Vec<_> =
            std::iter::once(&self.program).chain(&self.args).map(|it| quote(it)).collect();
        let add = format!(
            "claude mcp add {NAME} --scope user{} -- {}",
            env.collect::<String>(),
            line.join(" ")
        );
        let remove = moved
            .names
            .iter()
            .map(|name| format!("claude mcp remove --scope user -- {}", quote(name)));
        (!moved.has_mcpool).then_some(add).into_iter().chain(remove).collect()
    }
}

/// Quotes a word for a POSIX shell.
fn quote(word: &str) -> String {
    let is_plain = word.chars().all(|it| it.is_ascii_alphanumeric() || "-_./=".contains(it));
    if is_plain { word.to_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

/// Removes the `moved` servers from `file`, and adds an entry for mcpool unless the file has one.
pub fn point(
    mut file: ConfigFile,
    moved: &MovedServers,
    launcher: &Launcher,
) -> Result<FileChange, EditError> {
    let top = file.root().clone();
    let locate = |name: &String| {
        let found = ROOTS.iter().find_map(|root| Some((*root, top.find(root)?.get(name)?)));
        found.ok_or_else(|| EditError::Layout(file.path().to_owned()))
    };
    let located = moved.names.iter().map(locate).collect::<Result<Vec<_>, _>>()?;
    let allowed = top.find(&["mcp", "allowed"]).and_then(ConfigNode::items);
    if allowed.is_some_and(|names| names.iter().all(|name| name.text() != Some(NAME))) {
        return Err(EditError::Refused(format!("add \"{NAME}\" to `mcp.allowed` in it first")));
    }
    let mut added = Vec::new();
    if let Some((root, sibling)) = located.first().filter(|_| !moved.has_mcpool) {
        let mut entry = launcher.entry(root, sibling);
        // The program's own timeout now covers calls to all of these servers, so it must be the
        // longest of theirs, in the program's unit.
        let longest = moved.timeouts.iter().copied().fold(DEFAULT_TIMEOUT, f64::max);
        for key in ["timeout", "tool_timeout_sec"] {
            let written = located.iter().filter_map(|(_, server)| server.get(key)?.number());
            if let Some(written) = written.reduce(f64::max) {
                let is_seconds = moved.timeouts.contains(&written) || written < 1000.0;
                entry[key] = json!((longest * if is_seconds { 1.0 } else { 1000.0 }).ceil() as u64);
            }
        }
        file.insert(root, NAME, entry.clone())?;
        added.push(EntryRecord::new(root, NAME, entry));
    }
    let mut removed = Vec::new();
    for (name, (root, server)) in moved.names.iter().zip(located) {
        file.remove(root, name)?;
        removed.push(EntryRecord::new(root, name, server.to_json()));
    }
    Ok(FileChange { file, added, removed })
}
