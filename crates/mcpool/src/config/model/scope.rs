//! The sources that a server's variables and relative paths are resolved against.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The sources that the variables of an agent's servers may be read from. The default has none.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct VariableScope {
    /// Whether the entry may read this process's environment and files. Only config files may.
    pub reads_host: bool,
    /// The agent's own secrets.
    pub secrets: BTreeMap<String, String>,
    /// The agent's own file of secrets.
    pub env_file: Option<String>,
    /// The `.env` that the program which owns the config keeps beside it.
    pub program_secrets_file: Option<PathBuf>,
    /// The `.env` of mcpool's home.
    pub secrets_file: Option<PathBuf>,
    /// The secrets that `mcpool secret set` has stored.
    pub stored_secrets: Arc<BTreeMap<String, String>>,
    /// The folder of the Claude Code plugin that the file belongs to.
    pub plugin_root: Option<PathBuf>,
    /// The folder that relative paths start from. `None` is the client's directory.
    pub base: Option<PathBuf>,
    /// The project that the file belongs to. `None` is the client's directory.
    pub workspace: Option<PathBuf>,
    /// The defaults of VS Code's `inputs`.
    pub inputs: BTreeMap<String, String>,
}

/// Replaces a leading `~` with `home`.
pub(crate) fn expand_home(text: String, home: &Path) -> String {
    match text.strip_prefix('~') {
        Some(rest) if rest.is_empty() || rest.starts_with(std::path::is_separator) => {
            format!("{}{rest}", home.display())
        }
        _ => text,
    }
}
