//! The commands that change config files: `add`, `remove` and `import`.

mod add;
mod file;
mod import;
mod splice;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

pub use add::{Add, Remove};
pub use import::Import;
use mcpool::internal::config::{Export, export};
use mcpool::internal::text::printable;
use mcpool::{ConfigError, Diagnostic};
use mcpool_store::Home;
use serde_json::{Map, Value};
pub use splice::yaml_block;

use crate::context::Context;
use crate::error::CliError;
use file::ConfigFile;

/// Why an edit was not made.
#[derive(Debug, thiserror::Error)]
pub enum EditError {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error("cannot {action} {}: {source}", path.display())]
    Io { action: &'static str, path: PathBuf, source: io::Error },
    #[error("{} is laid out in a way that cannot be edited safely here; edit it by hand", .0.display())]
    Layout(PathBuf),
    #[error("{} changed while it was being edited; run the command again", .0.display())]
    Changed(PathBuf),
    #[error("{}", printable(.0))]
    Refused(String),
}

impl From<Diagnostic> for EditError {
    fn from(diagnostic: Diagnostic) -> EditError {
        EditError::Config(diagnostic.into())
    }
}

impl From<EditError> for CliError {
    fn from(error: EditError) -> CliError {
        match error {
            EditError::Changed(_) => CliError::Failed(error.to_string()),
            _ => CliError::Usage(error.to_string()),
        }
    }
}

impl EditError {
    fn io(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> EditError {
        let path = path.to_owned();
        move |source| EditError::Io { action, path, source }
    }
}

/// The config file and the agent that a command edits.
pub struct EditTarget {
    home: Home,
    path: PathBuf,
    agent: String,
}

impl EditTarget {
    /// The one file named with `--config`, or else the user's own config.
    pub fn of(context: &Context) -> Result<EditTarget, EditError> {
        let [path] = &context.config_paths()[..] else {
            return Err(EditError::Refused("give one --config, the file to change".into()));
        };
        let path = std::path::absolute(path).map_err(EditError::io("find", path))?;
        Ok(EditTarget { home: context.home.clone(), path, agent: context.agent_name().to_owned() })
    }

    fn is_default_agent(&self) -> bool {
        self.agent == "default"
    }

    /// The agent's servers in `file`.
    fn servers(&self, file: &ConfigFile) -> Result<Export, EditError> {
        Ok(export(file.source(), &self.agent)?)
    }

    /// The keys that lead to the agent's servers in `file`.
    fn servers_path(&self, file: &ConfigFile) -> Vec<&str> {
        let mut path = if self.is_default_agent() { vec![] } else { vec!["agents", &self.agent] };
        let has =
            |key| file.root().find(&path).is_some_and(|map| map.entries().any(|it| it.0 == key));
        let is_camel_case = has("mcpServers") && !has("mcp_servers");
        path.push(if is_camel_case { "mcpServers" } else { "mcp_servers" });
        path
    }

    /// Adds a server, and checks that the file still reads with every server that it had.
    fn insert(
        &self,
        file: &mut ConfigFile,
        name: &str,
        mut entry: Map<String, Value>,
    ) -> Result<(), EditError> {
        let path = self.servers_path(file);
        let before = self.servers(file)?.servers.len();
        if self.is_default_agent() && before > 0 && file.root().find(&path).is_none() {
            return Err(EditError::Refused(format!(
                "{} keeps its servers in another program's way; run `mcpool import` on it first",
                self.path.display()
            )));
        }
        // Under `mcpServers` some programs count milliseconds, so the unit is written out.
        if let Some(timeout @ Value::Number(_)) = entry.get_mut("timeout")
            && path.ends_with(&["mcpServers"])
        {
            *timeout = format!("{timeout}s").into();
        }
        file.insert(&path, name, entry.into())?;
        match self.servers(file)?.servers.into_iter().find(|(own, _)| own == name) {
            Some((_, Ok(_))) => Ok(()),
            Some((_, Err(reason))) => Err(EditError::Refused(format!("server `{name}`: {reason}"))),
            None => Err(EditError::Layout(self.path.clone())),
        }
    }
}

/// Prints a line of the result. The files are already written, so a closed pipe is no failure.
fn print_line(line: &str) {
    let _ = writeln!(io::stdout(), "{}", printable(line));
}
