//! Which variables of its parent a child gets beyond the safe ones, and which of them can select an
//! account.

use std::collections::BTreeMap;
use std::path::Path;

use crate::config::syntax::globs::glob_matches;

/// The variables that only their exact name passes on: mcpool's own secrets, and what ties a process
/// to one conversation of an editor, which a shared server must not act in.
const WITHHELD: &str = "MCPOOL_* CLAUDE_CODE_MESSAGING_* CLAUDE_CODE_*SESSION_ID* \
    CLAUDE_CODE_CHILD_* CODEX_THREAD_ID";

/// The variables that select no account, and that differ between two terminals or two editors of one
/// person. Clients that differ only in these share a server.
const INCIDENTAL: &str = "_ =* SESSIONNAME PATH MANPATH INFOPATH PWD OLDPWD SHLVL SHELL USER LOGNAME TMPDIR LANG \
    LANGUAGE LC_* TZ COLUMNS LINES PS1 PROMPT* LS_COLORS LSCOLORS *COLOR* EDITOR VISUAL *PAGER LESS* \
    TERM TERM_* TERMINFO* TERMINAL_* TMUX* STY WINDOW* ZELLIJ* ITERM* KITTY_* WEZTERM_* ALACRITTY_* \
    GHOSTTY_* KONSOLE_* WARP_* WT_* VTE_* GNOME_TERMINAL_* *_TTY SSH_CLIENT SSH_CONNECTION \
    STARSHIP_* ATUIN_* P9K_* _P9K_* DIRENV_* __MISE_* FNM_MULTISHELL_PATH *_PID XDG_SESSION_* \
    XDG_ACTIVATION_TOKEN DESKTOP_STARTUP_ID INVOCATION_ID JOURNAL_STREAM SYSTEMD_EXEC_PID GIO_* \
    MEMORY_PRESSURE_* XPC_* __CF* SECURITYSESSIONID LaunchInstanceID COMMAND_MODE \
    ORIGINAL_XDG_CURRENT_DESKTOP CHROME_DESKTOP ELECTRON_* VSCODE_* CURSOR_AGENT CURSOR_TRACE_ID \
    ZED_* AGENT AI_AGENT CLAUDECODE CLAUDE_CODE_ENTRYPOINT CLAUDE_CODE_SSE_PORT CLAUDE_CODE_EXECPATH \
    CLAUDE_CODE_*_FILTER CLAUDE_CODE_DISABLE_* CLAUDE_CODE_ENABLE_* ENABLE_IDE_INTEGRATION \
    COREPACK_ENABLE_AUTO_PIN NoDefaultCurrentDirectoryInExePath GEMINI_CLI GEMINI_CLI_NO_RELAUNCH \
    GEMINI_CLI_IDE_* OPENCODE OPENCODE_DISABLE_* CODEX_MANAGED_* npm_config_user_agent \
    DISABLE_TELEMETRY DO_NOT_TRACK";

/// The variables that every child gets, and that say whose files it reads, with their usual values
/// below the home folder.
const ACCOUNT_FOLDERS: [(&str, &str); 2] =
    [("XDG_CONFIG_HOME", ".config"), ("XDG_DATA_HOME", ".local/share")];

fn is_among(globs: &str, name: &str) -> bool {
    globs.split_whitespace().any(|glob| match cfg!(windows) {
        true => glob_matches(&glob.to_uppercase(), &name.to_uppercase()),
        false => glob_matches(glob, name),
    })
}

/// The value of `inherit_env`, as globs over names. One that starts with `!` excludes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct InheritEnv(pub(in crate::config) Vec<String>);

impl InheritEnv {
    /// The variables of `parent` that the child gets.
    pub(in crate::config) fn select(&self, parent: &Variables) -> Variables {
        let admitted = parent.iter().filter(|(name, _)| self.admits(name));
        admitted.map(|(name, value)| (name.clone(), value.clone())).collect()
    }

    fn admits(&self, name: &str) -> bool {
        let matches = |glob: &str| glob_matches(glob, name);
        let is_matched = self.0.iter().any(|it| matches(it));
        self.names(name) || (is_matched && !self.excludes(name) && !is_among(WITHHELD, name))
    }

    /// Whether the child must not get this variable, even if it is a safe one.
    pub(crate) fn excludes(&self, name: &str) -> bool {
        let mut globs = self.0.iter().filter_map(|it| it.strip_prefix('!'));
        globs.any(|glob| glob_matches(&glob.to_uppercase(), &name.to_uppercase()))
    }

    fn names(&self, name: &str) -> bool {
        self.0.iter().any(|own| own == name)
    }

    /// The variables of `parent` that reach the child and may select an account, a profile or a
    /// setting. Any variable may, unless it is known not to.
    pub(in crate::config) fn distinguishing(
        &self,
        parent: &Variables,
        directory: &Path,
    ) -> Variables {
        let home = Path::new(parent.get("HOME").map_or("", |home| home));
        let is_distinguishing = |name: &str, value: &str| {
            if let Some((_, usual)) = ACCOUNT_FOLDERS.iter().find(|(own, _)| *own == name) {
                return home.join(usual) != Path::new(value);
            }
            match name {
                "HOME" => std::env::home_dir().as_deref() != Some(home),
                _ if !self.admits(name) => false,
                // Only Claude Code sets it, so a server for several editors takes its directory.
                "CLAUDE_PROJECT_DIR" => Path::new(value) != directory,
                _ => self.names(name) || !is_among(INCIDENTAL, name),
            }
        };
        let found = parent.iter().filter(|(name, value)| is_distinguishing(name, value));
        found.map(|(name, value)| (name.clone(), value.clone())).collect()
    }
}

/// An environment: values by name.
pub(crate) type Variables = BTreeMap<String, String>;

/// This process's environment, without any variable that is not valid Unicode.
pub fn process_variables() -> BTreeMap<String, String> {
    let pairs = std::env::vars_os();
    pairs.filter_map(|(name, it)| name.into_string().ok().zip(it.into_string().ok())).collect()
}
