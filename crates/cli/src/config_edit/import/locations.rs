//! The files in which other programs configure their MCP servers.

use std::env;
use std::path::{Path, PathBuf};

/// The config files that a project may contain. Their servers run commands, so they are imported
/// only if the user names the files.
const PROJECT_FILES: &[&str] = &[
    ".mcp.json",
    ".cursor/mcp.json",
    ".vscode/mcp.json",
    ".roo/mcp.json",
    ".codex/config.toml",
    ".gemini/settings.json",
    ".zed/settings.json",
    "opencode.json",
    "opencode.jsonc",
    ".qwen/settings.json",
    "crush.json",
    ".crush.json",
];

/// A file to import.
pub struct Location {
    /// The name of the program that owns the file, or else the file's own name.
    pub label: String,
    pub path: PathBuf,
    /// The project that the file is for, where its name alone does not show that.
    pub project: Option<PathBuf>,
    /// Whether the file is one of an omnigent agent's folder.
    pub is_in_agent_folder: bool,
}

impl Location {
    /// A file that the user has named, and that is no program's per-user file.
    pub fn named(path: PathBuf, is_in_agent_folder: bool) -> Self {
        let label = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let is_projects = PROJECT_FILES.iter().any(|it| !it.contains('/') && path.ends_with(it));
        let project = path.parent().filter(|it| is_projects && !it.join(".claude-plugin").exists());
        let project =
            project.filter(|it| Some(*it) != env::home_dir().as_deref()).map(Path::to_owned);
        Self { label, path, project, is_in_agent_folder }
    }
}

/// Claude Code's own file, if the user has one.
pub fn claude_state() -> Option<PathBuf> {
    user_files().into_iter().find(|it| it.label == "Claude Code").map(|it| it.path)
}

/// The key under which Claude Code keeps a project. It has forward slashes on Windows too.
pub fn claude_key(project: &Path) -> String {
    project.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/")
}

/// The known programs' per-user config files that exist.
pub fn user_files() -> Vec<Location> {
    let Some(home) = env::home_dir().filter(|home| home.is_absolute()) else { return Vec::new() };
    let named = |name: &str| env::var_os(name).map(PathBuf::from).filter(|it| it.is_absolute());
    let located = |(label, path): (&str, _)| Location {
        label: label.to_owned(),
        path,
        project: None,
        is_in_agent_folder: false,
    };
    let files = usual_files(env::consts::OS, &home, named).into_iter();
    files.filter(|(_, path)| path.is_file()).map(located).collect()
}

/// Where each program keeps its per-user file on the system `os`. `named` gives a variable's path.
fn usual_files(
    os: &str,
    home: &Path,
    named: impl Fn(&str) -> Option<PathBuf>,
) -> Vec<(&'static str, PathBuf)> {
    let folder = |name: &str, usual: &str| named(name).unwrap_or_else(|| home.join(usual));
    let xdg = folder("XDG_CONFIG_HOME", ".config");
    let local = folder("LOCALAPPDATA", "AppData/Local");
    let apps = match os {
        "windows" => folder("APPDATA", "AppData/Roaming"),
        "macos" => home.join("Library/Application Support"),
        _ => xdg.clone(),
    };
    let store_app = local.join("Packages/Claude_pzs8sxrjxfjjc/LocalCache/Roaming");
    let mut files = vec![
        ("Claude Desktop", apps.join("Claude/claude_desktop_config.json")),
        ("Claude Desktop", store_app.join("Claude/claude_desktop_config.json")),
        ("Claude Code", folder("CLAUDE_CONFIG_DIR", "").join(".claude.json")),
        ("Cursor", home.join(".cursor/mcp.json")),
        ("Windsurf", home.join(".codeium/windsurf/mcp_config.json")),
        ("Windsurf", xdg.join("devin/mcp_config.json")),
        ("Windsurf", apps.join("devin/mcp_config.json")),
        (
            "Cline",
            folder("CLINE_MCP_SETTINGS_PATH", ".cline/data/settings/cline_mcp_settings.json"),
        ),
        ("Codex", folder("CODEX_HOME", ".codex").join("config.toml")),
        ("Gemini CLI", folder("GEMINI_CLI_HOME", "").join(".gemini/settings.json")),
        ("Qwen Code", home.join(".qwen/settings.json")),
        ("Copilot CLI", folder("COPILOT_HOME", ".copilot").join("mcp-config.json")),
        ("Amp", named("AMP_SETTINGS_FILE").unwrap_or(xdg.join("amp/settings.json"))),
        ("Crush", named("CRUSH_GLOBAL_CONFIG").unwrap_or(xdg.join("crush")).join("crush.json")),
        ("Crush", local.join("crush/crush.json")),
        ("pi", folder("PI_CODING_AGENT_DIR", ".pi/agent").join("mcp.json")),
        ("Continue", home.join(".continue/config.yaml")),
        ("Zed", xdg.join("zed/settings.json")),
        ("Zed", apps.join("Zed/settings.json")),
        ("Goose", xdg.join("goose/config.yaml")),
        ("Goose", apps.join("Block/goose/config/config.yaml")),
        ("hermes", folder("HERMES_HOME", ".hermes").join("config.yaml")),
        ("hermes", local.join("hermes/config.yaml")),
    ];
    for folder in [xdg.join("opencode")].into_iter().chain(named("OPENCODE_CONFIG_DIR")) {
        files.extend(
            ["opencode.json", "opencode.jsonc"].map(|name| ("OpenCode", folder.join(name))),
        );
    }
    files.extend(named("OPENCODE_CONFIG").map(|file| ("OpenCode", file)));
    files.extend(paths_in(&home.join(".continue/mcpServers")).map(|file| ("Continue", file)));
    let profiles = paths_in(&folder("HERMES_HOME", ".hermes").join("profiles"));
    files.extend(profiles.map(|profile| ("hermes", profile.join("config.yaml"))));
    for editor in ["Code", "Code - Insiders", "VSCodium", "Cursor", "Windsurf"] {
        let user = apps.join(editor).join("User");
        let storage = user.join("globalStorage");
        files.extend(["mcp.json", "settings.json"].map(|file| ("VS Code", user.join(file))));
        files.extend(paths_in(&user.join("profiles")).map(|it| ("VS Code", it.join("mcp.json"))));
        files.extend([
            ("Cline", storage.join("saoudrizwan.claude-dev/settings/cline_mcp_settings.json")),
            ("Roo Code", storage.join("rooveterinaryinc.roo-cline/settings/mcp_settings.json")),
        ]);
    }
    files
}

/// The project files in the working directory.
pub fn project_files() -> impl Iterator<Item = &'static str> {
    let in_home = env::current_dir().ok() == env::home_dir();
    PROJECT_FILES.iter().copied().filter(move |file| !in_home && Path::new(file).is_file())
}

fn paths_in(parent: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let listed = std::fs::read_dir(parent).into_iter().flatten().flatten();
    let mut paths: Vec<_> = listed.map(|entry| entry.path()).collect();
    paths.sort();
    paths.into_iter()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_system_has_the_editors_own_folders() {
        let moved = |name: &str| (name == "APPDATA").then(|| PathBuf::from("/roaming"));
        for (os, apps) in [
            ("windows", "/roaming"),
            ("macos", "/h/Library/Application Support"),
            ("linux", "/h/.config"),
        ] {
            let files = usual_files(os, Path::new("/h"), moved);
            let has = |path: PathBuf| files.iter().any(|it| it.1 == path);
            for file in ["Claude/claude_desktop_config.json", "Code/User/mcp.json"] {
                assert!(has(Path::new(apps).join(file)), "{os} {file}");
            }
            assert!(
                has("/h/.cursor/mcp.json".into())
                    && has("/h/.config/opencode/opencode.json".into())
            );
        }
    }
}
