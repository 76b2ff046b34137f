//! Finds a program's own rules that name a server, and so stop applying once all servers are folded
//! into one entry.

use std::fs;
use std::path::{Path, PathBuf};

use mcpool::internal::config::{ConfigNode, Program};

use crate::config_edit::file::ConfigFile;

/// The keys of an entry that hold the program's approvals for that server.
const APPROVAL_KEYS: [&str; 5] =
    ["default_tools_approval_mode", "autoApprove", "alwaysAllow", "trust", "required"];
/// The words in a key under which a program names servers or their tools.
const RULE_WORDS: [&str; 9] =
    ["permission", "hook", "tool", "rule", "polic", "allow", "exclude", "disable", "enable"];

/// One line for each such rule: its file, its place there, and the server that it names. `entries`
/// are the servers that `file` is losing, by name.
pub fn voided_rules(
    file: &ConfigFile,
    program: Program,
    entries: &[(&str, &ConfigNode)],
) -> Vec<String> {
    let mut found = Vec::new();
    for (name, entry) in entries {
        let approves_tools = program == Program::Codex && entry.get("tools").is_some();
        let keys = APPROVAL_KEYS.into_iter().chain(approves_tools.then_some("tools"));
        let present = keys.filter(|key| entry.get(key).is_some());
        found.extend(present.map(|key| format!("{}: `{key}` of {name}", file.path().display())));
    }
    let others = related_files(file.path(), program);
    let others = others.iter().filter_map(|path| ConfigFile::open(path).ok());
    for file in std::iter::once(file.clone()).chain(others) {
        let mut report = |path: &[&str], text: &str| {
            found.push(format!("{}: {text} under {}", file.path().display(), path.join(".")));
        };
        search(file.root(), &mut Vec::new(), entries, &mut report);
    }
    found.dedup();
    found
}

/// The files beside its config in which a program keeps rules, for the user and for this project.
fn related_files(path: &Path, program: Program) -> Vec<PathBuf> {
    let folder = path.parent().unwrap_or(path);
    let in_folder =
        |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten().map(|it| it.path());
    let here = std::env::current_dir().unwrap_or_default();
    let mut files: Vec<_> = match program {
        Program::ClaudeCode => [folder.to_owned(), folder.join(".claude"), here.join(".claude")]
            .iter()
            .flat_map(|it| ["settings.json", "settings.local.json"].map(|name| it.join(name)))
            .collect(),
        Program::Gemini => in_folder(folder.join("policies"))
            .chain(in_folder(here.join(".gemini/policies")))
            .chain([here.join(".gemini/settings.json")])
            .collect(),
        Program::Codex => vec![folder.join("hooks.json"), here.join(".codex/config.toml")],
        Program::OpenCode => vec![here.join("opencode.json"), here.join("opencode.jsonc")],
        _ => Vec::new(),
    };
    files.retain(|file| file.is_file() && file != path);
    files.sort();
    files.dedup();
    files
}

/// Reports each key and each text that names one of the servers, in a place for rules.
fn search<'a>(
    node: &'a ConfigNode,
    path: &mut Vec<&'a str>,
    servers: &[(&str, &ConfigNode)],
    report: &mut impl FnMut(&[&str], &str),
) {
    let is_about_rules =
        |key: &&str| RULE_WORDS.iter().any(|word| key.to_lowercase().contains(word));
    let is_in_rules = path.iter().any(is_about_rules);
    let is_named = |text: &str| servers.iter().any(|(name, _)| names_server(text, name));
    if let Some(text) = node.text().filter(|text| is_in_rules && is_named(text)) {
        report(path, text);
    }
    node.items().unwrap_or_default().iter().for_each(|item| search(item, path, servers, report));
    for (key, _, value) in node.entries() {
        if servers.iter().any(|(_, entry)| std::ptr::eq(*entry, value)) {
            continue;
        }
        // A project's file may switch one of the user's servers off.
        let is_switch = value.get("enabled").is_some() && servers.iter().any(|it| it.0 == key);
        if is_switch || (is_in_rules && is_named(key)) {
            report(path, key);
        }
        path.push(key);
        search(value, path, servers, report);
        path.pop();
    }
}

/// Whether `text` is a server's name, or any program's name or pattern for its tools.
fn names_server(text: &str, server: &str) -> bool {
    let plain = |text: &str| text.to_lowercase().replace('-', "_");
    let (text, server) = (plain(text), plain(server));
    let is_tool = |rest: &str| !rest.starts_with(char::is_alphanumeric);
    let after_prefix = ["mcp__", "mcp_"].iter().flat_map(|prefix| text.split(prefix).skip(1));
    after_prefix.chain([&*text]).any(|it| it.strip_prefix(&server).is_some_and(is_tool))
}
