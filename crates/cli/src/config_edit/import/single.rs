//! Replaces a program's servers with one entry that runs `mcpool stdio`, for `--point --single`.

use mcpool::internal::config::{ConfigNode, Program};
use serde_json::{Value, json};

use super::launcher::{Launcher, quote};
use super::report::FileReport;
use super::undo::FileChange;
use super::voided::voided_rules;
use crate::config_edit::EditError;

pub const NAME: &str = "mcpool";
/// mcpool's call timeout, in seconds, for a server that sets no `timeout`.
const DEFAULT_TIMEOUT: f64 = 300.0;

/// The servers that an import takes from one file.
#[derive(Default)]
pub struct MovedServers {
    /// The servers that mcpool now has.
    pub names: Vec<String>,
    /// Whether the file has an entry for mcpool already.
    pub has_mcpool: bool,
    /// The call timeouts, in seconds, of those servers that set one.
    pub timeouts: Vec<f64>,
    /// Whether the file is a project's, which a team may share.
    pub is_for_project: bool,
    pub program: Option<Program>,
}

/// The entry for mcpool, in the format of `sibling`, an existing entry under the keys `root`.
fn entry(launcher: &Launcher, root: &[&str], sibling: &ConfigNode) -> Value {
    let Launcher { program, args, env, .. } = launcher;
    let kind = sibling.get("type").and_then(ConfigNode::text);
    let (mut entry, env_key) = match root {
        ["extensions"] => (
            json!({"name": NAME, "type": "stdio", "cmd": program, "args": args, "enabled": true}),
            "envs",
        ),
        ["mcp", ..] if matches!(kind, Some("local" | "remote")) => {
            let command: Vec<_> = std::iter::once(program).chain(args).collect();
            (json!({"type": "local", "command": command}), "environment")
        }
        ["mcp"] | [.., "servers"] => {
            (json!({"type": "stdio", "command": program, "args": args}), "env")
        }
        _ => (json!({"command": program, "args": args}), "env"),
    };
    if !env.is_empty() {
        entry[env_key] = json!(env);
    }
    entry
}

/// The commands with which Claude Code makes the change itself.
fn claude_commands(launcher: &Launcher, moved: &MovedServers) -> Vec<String> {
    let env =
        launcher.env.iter().map(|(name, it)| format!(" --env {}", quote(&format!("{name}={it}"))));
    let words = std::iter::once(&launcher.program).chain(&launcher.args);
    let line = words.map(|word| quote(word)).collect::<Vec<_>>().join(" ");
    let add = format!("claude mcp add {NAME} --scope user{} -- {line}", env.collect::<String>());
    let remove = |name: &String| format!("claude mcp remove --scope user -- {}", quote(name));
    (!moved.has_mcpool).then_some(add).into_iter().chain(moved.names.iter().map(remove)).collect()
}

/// Removes the `moved` servers from a file, and adds an entry for mcpool unless the file has one.
/// `report` gets the program's rules that this voids. A failure changes nothing.
pub fn point(
    change: &mut FileChange,
    moved: &MovedServers,
    launcher: &Launcher,
    report: &mut FileReport,
) -> Result<(), EditError> {
    let file = change.file.clone();
    let locate = |name: &String| {
        let (root, _) = file.locate(name, None)?;
        let server =
            file.root().find(&Vec::from_iter(root.iter().map(String::as_str)))?.get(name)?;
        Some((root, server))
    };
    let located: Option<Vec<_>> = moved.names.iter().map(locate).collect();
    let located = located.ok_or_else(|| EditError::Layout(file.path().to_owned()))?;
    let allowed = file.root().find(&["mcp", "allowed"]).and_then(ConfigNode::items);
    if allowed.is_some_and(|names| names.iter().all(|name| name.text() != Some(NAME))) {
        return Err(EditError::Refused(format!("add \"{NAME}\" to `mcp.allowed` in it first")));
    }
    let entries: Vec<_> =
        moved.names.iter().zip(&located).map(|(name, it)| (&**name, it.1)).collect();
    report.voided_rules = voided_rules(&file, moved.program.unwrap_or(Program::Unknown), &entries);
    if file.is_claude_code_state() {
        report.commands = claude_commands(launcher, moved);
        return Ok(());
    }
    let mut edited = FileChange::new(file.clone());
    if let Some((root, sibling)) = located.first().filter(|_| !moved.has_mcpool) {
        let launcher = if moved.is_for_project { &Launcher::portable() } else { launcher };
        let mut entry = entry(launcher, &Vec::from_iter(root.iter().map(String::as_str)), sibling);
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
        edited.set(root, NAME, Some(entry))?;
    }
    for (name, (root, _)) in moved.names.iter().zip(&located) {
        edited.set(root, name, None)?;
    }
    *change = edited;
    Ok(())
}
