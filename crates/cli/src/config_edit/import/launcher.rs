//! The command with which another program starts mcpool.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::config_edit::EditTarget;

/// The variables by which mcpool finds its home and its store. Most programs do not pass them on.
const HOME_VARIABLES: [&str; 2] = ["XDG_CONFIG_HOME", "XDG_STATE_HOME"];
const SECRET_VARIABLES: [&str; 2] = ["MCPOOL_STORE", "MCPOOL_SECRET_KEY"];

/// A command line that runs `mcpool stdio` on the config that is being edited.
#[derive(Clone)]
pub struct Launcher {
    pub program: String,
    pub args: Vec<String>,
    /// The variables that the entry must set.
    pub env: BTreeMap<String, String>,
    /// The variables that the entry must pass on, and whose values do not belong in a file.
    pub passed_on: Vec<String>,
}

impl Launcher {
    pub fn new(target: &EditTarget) -> Launcher {
        let mut args = vec!["stdio".to_owned()];
        if target.path != target.home.config_file() {
            args.extend(["--config".to_owned(), target.path.to_string_lossy().into_owned()]);
        }
        if !target.is_default_agent() {
            args.extend(["--agent".to_owned(), target.agent.clone()]);
        }
        let value = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
        let env = match value("MCPOOL_HOME") {
            Some(_) => {
                [("MCPOOL_HOME".into(), target.home.state_dir().to_string_lossy().into())].into()
            }
            None => {
                HOME_VARIABLES.iter().filter_map(|it| Some(((*it).into(), value(it)?))).collect()
            }
        };
        let passed_on = SECRET_VARIABLES.into_iter().filter(|name| value(name).is_some());
        // The path is absolute, as desktop programs rarely have the shell's PATH.
        let program =
            crate::system::program_for_entries(&target.home).to_string_lossy().into_owned();
        Launcher { program, args, env, passed_on: passed_on.map(Into::into).collect() }
    }

    /// The launcher for a file that a team shares, which must hold nobody's own path.
    pub fn portable() -> Launcher {
        let (env, passed_on) = Default::default();
        Launcher { program: "mcpool".to_owned(), args: vec!["stdio".to_owned()], env, passed_on }
    }

    /// The launcher that serves one server as it is.
    pub fn for_server(&self, server: &str) -> Launcher {
        let mut launcher = self.clone();
        match server.starts_with('-') {
            true => launcher.args.push(format!("--server={server}")),
            false => launcher.args.extend(["--server".to_owned(), server.to_owned()]),
        }
        launcher
    }

    /// Whether `args` run mcpool on the same config and agent as this launcher does.
    pub fn has_same_target(&self, args: &[String]) -> bool {
        ["--config", "--agent"].iter().all(|flag| {
            flag_value(args, flag).map(PathBuf::from)
                == flag_value(&self.args, flag).map(PathBuf::from)
        })
    }
}

/// The value of a flag on a command line.
pub fn flag_value<'a>(args: &'a [String], flag: &str) -> Option<&'a str> {
    args.iter().enumerate().find_map(|(at, word)| match word.strip_prefix(flag)? {
        "" => args.get(at + 1).map(String::as_str),
        rest => rest.strip_prefix('='),
    })
}

/// Whether `command` is a path at which there is no program any more.
pub fn is_missing(command: &str) -> bool {
    Path::new(command).is_absolute() && !Path::new(command).is_file()
}

/// Quotes a word for a POSIX shell.
pub fn quote(word: &str) -> String {
    let is_plain = word.chars().all(|it| it.is_ascii_alphanumeric() || "-_./=@:".contains(it));
    if is_plain && !word.is_empty() {
        word.to_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}
