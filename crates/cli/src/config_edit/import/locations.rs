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
];

/// A file to import.
pub struct Location {
    /// The name of the program that owns the file, or else the file's own name.
    pub label: String,
    pub path: PathBuf,
}

/// The known programs' per-user config files that exist.
pub fn user_files() -> Vec<Location> {
    let Some(home) = env::home_dir().filter(|home| home.is_absolute()) else { return Vec::new() };
    let named = |name: &str| env::var_os(name).map(PathBuf::from).filter(|it| it.is_absolute());
    let folder = |name: &str, usual: &str| named(name).unwrap_or_else(|| home.join(usual));
    let xdg = folder("XDG_CONFIG_HOME", ".config");
    let local = folder("LOCALAPPDATA", "AppData/Local");
    let apps = match env::consts::OS {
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
        ("Gemini CLI", home.join(".gemini/settings.json")),
        ("Zed", xdg.join("zed/settings.json")),
        ("Zed", apps.join("Zed/settings.json")),
        ("OpenCode", named("OPENCODE_CONFIG").unwrap_or(xdg.join("opencode/opencode.json"))),
        ("OpenCode", xdg.join("opencode/opencode.jsonc")),
        ("Goose", xdg.join("goose/config.yaml")),
        ("Goose", apps.join("Block/goose/config/config.yaml")),
        ("hermes", folder("HERMES_HOME", ".hermes").join("config.yaml")),
        ("hermes", local.join("hermes/config.yaml")),
    ];
    for editor in ["Code", "Code - Insiders", "VSCodium", "Cursor", "Windsurf"] {
        let user = apps.join(editor).join("User");
        let storage = user.join("globalStorage");
        files.extend(["mcp.json", "settings.json"].map(|file| ("VS Code", user.join(file))));
        files.extend(folders_in(&user.join("profiles")).map(|it| ("VS Code", it.join("mcp.json"))));
        files.extend([
            ("Cline", storage.join("saoudrizwan.claude-dev/settings/cline_mcp_settings.json")),
            ("Roo Code", storage.join("rooveterinaryinc.roo-cline/settings/mcp_settings.json")),
        ]);
    }
    files.retain(|(_, path)| path.is_file());
    files.into_iter().map(|(label, path)| Location { label: label.to_owned(), path }).collect()
}

/// The project files in the working directory.
pub fn project_files() -> impl Iterator<Item = &'static str> {
    let in_home = env::current_dir().ok() == env::home_dir();
    PROJECT_FILES.iter().copied().filter(move |file| !in_home && Path::new(file).is_file())
}

fn folders_in(parent: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let listed = std::fs::read_dir(parent).into_iter().flatten().flatten();
    let mut folders: Vec<_> = listed.map(|entry| entry.path()).collect();
    folders.sort();
    folders.into_iter()
}
