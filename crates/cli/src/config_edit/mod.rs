//! The commands that change config files: `add`, `remove`, `set`, `enable`, `disable` and `import`.

mod add;
mod draft;
mod file;
mod import;
mod pasted;
mod secret;
mod set;
mod splice;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

pub use self::file::write as write_atomically;
pub use add::{Add, Remove};
pub use draft::Draft;
pub use import::{EditorEntry, Import, editor_entries, quote};
use mcpool::internal::config::{Export, export};
use mcpool::internal::text::printable;
use mcpool::{ConfigError, Diagnostic};
use mcpool_store::Home;
pub use pasted::parse_pasted;
pub use secret::{check_secret_name, secret_value};
use serde_json::{Map, Value};
pub use set::{Set, Switch};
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
    pub fn one_line(&self) -> String {
        match self {
            EditError::Config(error) => error.diagnostic().summary(),
            other => other.to_string(),
        }
    }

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

    /// The same file, for another of its agents.
    pub fn for_agent(self, agent: &str) -> EditTarget {
        EditTarget { agent: agent.to_owned(), ..self }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    fn is_default_agent(&self) -> bool {
        self.agent == "default"
    }

    /// The agent's servers in `file`.
    fn servers(&self, file: &ConfigFile) -> Result<Export, EditError> {
        Ok(export(file.source(), &self.agent, None)?)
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
        spell_out_unit(&mut entry, &path);
        file.insert(&path, name, entry.into())?;
        self.check_server(file, name, None)
    }

    /// Removes a server, unless another agent borrows it.
    fn remove(&self, file: &mut ConfigFile, name: &str) -> Result<(), EditError> {
        self.require_server(file, name)?;
        let agents = file.root().get("agents").filter(|_| self.is_default_agent());
        for (agent, _, spec) in agents.into_iter().flat_map(|agents| agents.entries()) {
            let Some(list) = spec.get("servers") else { continue };
            let borrowed = list.items().unwrap_or(std::slice::from_ref(list));
            if borrowed.iter().any(|item| item.text() == Some(name)) {
                return Err(EditError::Refused(format!(
                    "the agent `{agent}` uses `{name}`; take it out of that agent's `servers` first"
                )));
            }
        }
        file.remove(&self.servers_path(file), name)
    }

    /// The agent's servers in `file`, if one of them is called `name`.
    fn require_server(&self, file: &ConfigFile, name: &str) -> Result<Export, EditError> {
        let found = self.servers(file)?;
        let names: Vec<_> = found.servers.iter().map(|(name, _)| name.as_str()).collect();
        if !names.contains(&name) {
            let known = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
            let path = self.path.display();
            return Err(EditError::Refused(format!(
                "{path} has no server `{name}`; it has {known}"
            )));
        }
        Ok(found)
    }

    /// Checks that an edited server reads. With `known_warnings`, the number of warnings before the
    /// edit, a new one about the server is an error, as the user can simply retype the command.
    fn check_server(
        &self,
        file: &ConfigFile,
        name: &str,
        known_warnings: Option<usize>,
    ) -> Result<(), EditError> {
        let Export { servers, warnings, .. } = self.servers(file)?;
        match servers.into_iter().find(|(own, _)| own == name) {
            Some((_, Ok(_))) => {}
            Some((_, Err(reason))) => {
                return Err(EditError::Refused(format!("server `{name}`: {reason}")));
            }
            None => return Err(EditError::Layout(self.path.clone())),
        }
        let (own, has_more) =
            (format!("server `{name}`"), known_warnings.is_some_and(|it| warnings.len() > it));
        let new = warnings.into_iter().find(|it| has_more && it.message().contains(&own));
        new.map_or(Ok(()), |warning| Err(warning.into()))
    }
}

/// Writes out the unit of `timeout` under `mcpServers`, where some programs count milliseconds.
fn spell_out_unit(entry: &mut Map<String, Value>, path: &[&str]) {
    if let Some(timeout @ Value::Number(_)) = entry.get_mut("timeout")
        && path.ends_with(&["mcpServers"])
    {
        *timeout = format!("{timeout}s").into();
    }
}

/// Prints a line of the result. The files are already written, so a closed pipe is no failure.
fn print_line(line: &str) {
    let _ = writeln!(io::stdout(), "{}", printable(line));
}
