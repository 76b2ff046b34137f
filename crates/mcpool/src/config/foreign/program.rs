//! Detects which program a config file belongs to, from its path and its keys.

use std::path::{Path, PathBuf};

use super::roots::{has_endpoint, is_omnigent_tool};
use crate::config::syntax::document::{ConfigNode, FileFormat};
use crate::config::syntax::spelling::nearest;
use crate::config::syntax::variables::VariableStyle;

/// A program whose config files mcpool reads.
#[derive(Clone, Copy, Debug, PartialEq)]
#[expect(missing_docs, reason = "each is a program's name")]
pub enum Program {
    Mcpool,
    /// An `mcpServers` file that could be any program's. It is read as mcpool's, except that the
    /// unit of its timeouts is inferred.
    Unknown,
    Amp,
    ClaudeCode,
    ClaudeDesktop,
    Cline,
    Codex,
    Continue,
    Copilot,
    Crush,
    Cursor,
    /// Gemini CLI, or its fork Qwen Code.
    Gemini,
    Goose,
    Hermes,
    Omnigent,
    OpenCode,
    Pi,
    Roo,
    VsCode,
    Windsurf,
    Zed,
}

use Program::*;

/// Top-level keys that no other program has.
const OWN_KEYS: &[&str] = &[
    "tool_prefix",
    "expose",
    "startup_wait",
    "limits",
    "pool",
    "daemon",
    "registry",
    "audit",
    "auth",
    "timeout",
    "env_file",
];

/// The words that programs put in the names of their files and folders.
const NAMES: &[(&str, Program)] = &[
    ("mcpool", Mcpool),
    ("claude_desktop", ClaudeDesktop),
    ("claude", ClaudeCode),
    ("cline", Cline),
    ("codex", Codex),
    ("copilot", Copilot),
    ("crush", Crush),
    ("cursor", Cursor),
    ("qwen", Gemini),
    ("gemini", Gemini),
    ("geminicli", Gemini),
    ("goose", Goose),
    ("hermes", Hermes),
    ("opencode", OpenCode),
    ("roo", Roo),
    ("vscode", VsCode),
    ("windsurf", Windsurf),
    ("devin", Windsurf),
    ("zed", Zed),
];

/// The keys of an entry that only one program uses.
const DISTINCTIVE_KEYS: &[(&str, Program)] = &[
    ("autoApprove", Cline),
    ("alwaysAllow", Roo),
    ("watchPaths", Roo),
    ("httpUrl", Gemini),
    ("includeTools", Gemini),
    ("excludeTools", Gemini),
    ("serverUrl", Windsurf),
    ("headersHelper", ClaudeCode),
    ("alwaysLoad", ClaudeCode),
    ("cmd", Goose),
];

/// Top-level keys that tell a hermes config from mcpool's.
const HERMES_KEYS: &[&str] =
    &["model", "terminal", "toolsets", "platform_toolsets", "_config_version"];

impl Program {
    pub(in crate::config) fn detect(root: &ConfigNode) -> Program {
        let has = |key: &str| root.get(key).is_some();
        let inline_tools = root.get("tools").into_iter().flat_map(ConfigNode::entries);
        let is_omnigent = has("spec_version")
            || inline_tools.into_iter().any(|(.., tool)| is_omnigent_tool(tool))
            || (has("name") && has("transport") && has_endpoint(root))
            || root.get("transport").and_then(ConfigNode::text) == Some("registry");
        if is_omnigent && !has("mcp_servers") && !has("mcpServers") {
            return Omnigent;
        }
        if has_endpoint(root) {
            return root.source().path().and_then(by_path).unwrap_or(Unknown);
        }
        let by_path = root.source().path().and_then(by_path);
        let is_policies = |name| nearest(name, ["policies"].into_iter()).is_some();
        // A rule must never be dropped because the file's name resembles another program's.
        let has_rules = root.entries().any(|(name, ..)| is_policies(name));
        let is_toml = root.source().format() == FileFormat::Toml;
        let names_agents = has("agents") && !is_toml && !has("mcp") && by_path != Some(Gemini);
        if has_rules
            || (by_path != Some(Hermes) && (names_agents || OWN_KEYS.iter().any(|it| has(it))))
        {
            return Mcpool;
        }
        by_path.unwrap_or_else(|| by_content(root))
    }

    /// Whether the top level holds mcpool's settings.
    pub(super) fn is_own(self) -> bool {
        matches!(self, Mcpool | Unknown)
    }

    /// What the program passes on of its own environment beyond the safe variables, as globs for
    /// `inherit_env`.
    pub fn inherited_variables(self) -> &'static [&'static str] {
        match self {
            Amp | ClaudeCode | Crush | Cursor | Goose | OpenCode | Pi | VsCode | Windsurf | Zed => {
                &["*"]
            }
            Gemini => &[
                "*",
                "!*TOKEN*",
                "!*SECRET*",
                "!*PASSW*",
                "!*KEY*",
                "!*AUTH*",
                "!*CRED*",
                "!*PRIVATE*",
                "!*CERT*",
            ],
            _ => &[],
        }
    }

    /// How the program spells variables in `env` and `headers`.
    pub(super) fn style(self) -> VariableStyle {
        match self {
            ClaudeDesktop | Codex | Zed => VariableStyle::Literal,
            Copilot | Crush | Gemini | Goose | Omnigent => VariableStyle::Shell,
            OpenCode => VariableStyle::Braces,
            _ => VariableStyle::Standard,
        }
    }
}

fn by_path(path: &Path) -> Option<Program> {
    let lowercase = |part: &std::ffi::OsStr| part.to_string_lossy().to_lowercase();
    let file = lowercase(path.file_name()?);
    let named = |part: &str| {
        let part = part.trim_start_matches('.');
        let starts = |name| {
            part.strip_prefix(name).is_some_and(|rest: &str| !rest.starts_with(char::is_alphabetic))
        };
        NAMES.iter().find(|(name, _)| starts(name)).map(|(_, program)| *program)
    };
    let folders: Vec<_> = path.parent()?.iter().rev().take(3).map(lowercase).collect();
    let is_under = |name: &str| folders.iter().any(|folder| folder == name);
    let is_in_home = |variable| named_folder(variable).is_some_and(|home| path.starts_with(home));
    match file.as_str() {
        ".mcp.json" => Some(ClaudeCode),
        "mcp_settings.json" => Some(Roo),
        "mcp_config.json" => Some(Windsurf),
        "mcp-config.json" if is_under(".copilot") || is_in_home("COPILOT_HOME") => Some(Copilot),
        "config.yaml" if is_under(".hermes") || is_in_home("HERMES_HOME") => Some(Hermes),
        _ if is_under(".continue") => Some(Continue),
        "mcp.json" if is_under(".pi") || is_in_home("PI_CODING_AGENT_DIR") => Some(Pi),
        // The folder counts only for these standard file names, since it may be a user's project.
        "mcp.json" | "settings.json" | "config.toml" | "config.yaml" => {
            let folder = folders.first()?;
            let is_theirs = folder.starts_with('.')
                || ["hermes", "zed", "goose", "gemini-cli", "geminicli"].contains(&folder.as_str());
            named(folder).filter(|_| is_theirs)
        }
        // Of the others, only Goose and hermes use YAML.
        _ if file.ends_with(".yaml") || file.ends_with(".yml") => {
            named(&file).filter(|program| matches!(program, Mcpool | Goose | Hermes))
        }
        _ => named(&file),
    }
}

fn by_content(root: &ConfigNode) -> Program {
    let has = |key: &str| root.get(key).is_some();
    let is_map = |path: &[&str]| root.find(path).is_some_and(ConfigNode::is_map);
    if has("mcp_servers") {
        return match root.source().format() {
            FileFormat::Toml => Codex,
            _ if HERMES_KEYS.iter().any(|key| has(key)) => Hermes,
            _ => Mcpool,
        };
    }
    let schema = |key| root.get(key).and_then(ConfigNode::text).unwrap_or_default();
    if schema("$schema").ends_with("crush.json") {
        return Crush;
    }
    if schema("schema") == "v1" && root.get("mcpServers").is_some_and(|it| it.items().is_some()) {
        return Continue;
    }
    if root.entries().any(|(name, ..)| name.starts_with("amp.")) {
        return Amp;
    }
    if has("context_servers") {
        return Zed;
    }
    if has("numStartups") || is_map(&["projects"]) {
        return ClaudeCode;
    }
    let nested = root.find(&["mcp", "servers"]).or(root.get("mcp"));
    let servers = root.get("mcpServers").or(root.get("servers")).or(nested).unwrap_or(root);
    let entries = || servers.entries().map(|(.., entry)| entry);
    let typed = |entry: &ConfigNode| {
        matches!(entry.get("type").and_then(ConfigNode::text), Some("local" | "remote"))
    };
    if !has("mcpServers") {
        if is_map(&["extensions"]) && !has_endpoint(root) {
            return Goose;
        } else if entries().any(typed) && !has("servers") {
            return OpenCode;
        } else if is_map(&["servers"]) || is_map(&["mcp", "servers"]) || has("mcp.servers") {
            return VsCode;
        } else if is_map(&["mcp"]) {
            return OpenCode;
        }
    }
    if is_map(&["mcp"]) {
        return Gemini;
    }
    // One pasted entry must not change how the others are read; see `of_entry`.
    Unknown
}

impl Program {
    /// The program that an entry came from, where the file does not say.
    pub(super) fn of_entry(self, entry: &ConfigNode) -> Program {
        if self != Unknown {
            return self;
        }
        let distinctive = DISTINCTIVE_KEYS.iter().find(|(key, _)| entry.get(key).is_some());
        let trusts = entry.get("trust").is_some_and(ConfigNode::is_bool)
            && entry.source().format() == FileFormat::Json;
        distinctive.map(|(_, program)| *program).or(trusts.then_some(Gemini)).unwrap_or(Unknown)
    }
}

/// The folder of the project that `file` configures. `None` for a user's global config.
pub(super) fn project_of(file: &Path) -> Option<&Path> {
    let folder = file.parent()?;
    let is_named = |path: &Path, names: &[&str]| names.iter().any(|name| path.ends_with(name));
    let project = if is_named(
        folder,
        &[".vscode", ".cursor", ".roo", ".gemini", ".qwen", ".codex", ".zed"],
    ) {
        folder.parent()?
    } else if is_named(file, &[".mcp.json"]) {
        folder
    } else {
        return None;
    };
    let is_users = [std::env::home_dir(), named_folder("GEMINI_CLI_HOME")]
        .contains(&Some(project.into()))
        || named_folder("CODEX_HOME").as_deref() == Some(folder);
    (!is_users).then_some(project)
}

/// The folder that a variable of this process names.
fn named_folder(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable).map(PathBuf::from).filter(|folder| folder.is_absolute())
}
