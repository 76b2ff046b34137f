//! `mcpool add` and `mcpool remove`.

use serde_json::{Map, Value, json};

use super::file::{self, ConfigFile};
use super::{EditError, EditTarget, print_line};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  mcpool add git -- uvx mcp-server-git
  mcpool add docs https://docs.example.com/mcp --header 'Authorization: Bearer ${DOCS_TOKEN}'")]
pub struct Add {
    /// The server's name
    name: String,
    /// A URL, or a command and its arguments (after `--` if any starts with a dash)
    #[arg(required = true, value_name = "URL | COMMAND")]
    endpoint: Vec<String>,
    /// An environment variable for the command
    #[arg(short, long, value_name = "NAME=VALUE")]
    env: Vec<String>,
    /// An HTTP header for the URL
    #[arg(short = 'H', long, value_name = "NAME: VALUE")]
    header: Vec<String>,
    /// Any other key of the entry, as in `--set lazy=true` or `--set retry.max_retries=9`
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Replace a server of the same name
    #[arg(long)]
    replace: bool,
}

#[derive(clap::Args)]
pub struct Remove {
    /// The server's name
    name: String,
}

impl Add {
    pub fn run(self, target: &EditTarget) -> Result<(), EditError> {
        let entry = self.entry()?;
        let name = &self.name;
        let _lock = file::lock(&target.home)?;
        let mut file = ConfigFile::open(&target.path)?;
        if target.servers(&file)?.servers.iter().any(|(own, _)| own == name) {
            if !self.replace {
                let taken =
                    format!("there is a server `{name}` already; add --replace, or rename it");
                return Err(EditError::Refused(taken));
            }
            file.remove(&target.servers_path(&file), name)?;
        }
        let known = target.servers(&file)?.warnings.len();
        target.insert(&mut file, name, entry)?;
        // A suspicious key in a file is only a warning. Here it is an error, as the user can simply
        // retype the command.
        let warnings = target.servers(&file)?.warnings;
        let own = format!("server `{name}`");
        if warnings.len() > known
            && let Some(warning) = warnings.iter().find(|it| it.message().contains(&own))
        {
            return Err(warning.clone().into());
        }
        file.save()?;
        print_line(&format!("Added {name} to {}", target.path.display()));
        Ok(())
    }

    /// The server's config entry, built from the flags.
    fn entry(&self) -> Result<Map<String, Value>, EditError> {
        let refused = |message: &str| Err(EditError::Refused(message.to_owned()));
        let mut entry = Map::new();
        match &self.endpoint[..] {
            [url, rest @ ..] if is_url(url) => {
                if !rest.is_empty() || !self.env.is_empty() {
                    return refused("a URL takes no arguments and no --env; use --header");
                }
                entry.insert("url".into(), json!(url));
            }
            _ if !self.header.is_empty() => return refused("--header needs a URL; use --env"),
            words => {
                entry.insert("command".into(), json!(words.first()));
                entry.extend((words.len() > 1).then(|| ("args".into(), json!(words[1..]))));
            }
        }
        for pair in &self.env {
            let Some((name, value)) = pair.split_once('=') else {
                return refused("write --env as NAME=VALUE");
            };
            set(&mut entry, &["env", name], value.into());
        }
        for pair in &self.header {
            let Some((name, value)) = pair.split_once(':') else {
                return refused("write --header as 'Name: value'");
            };
            set(&mut entry, &["headers", name.trim()], value.trim().into());
        }
        for pair in &self.set {
            let Some((key, value)) = pair.split_once('=') else {
                return refused("write --set as KEY=VALUE");
            };
            let value = serde_json::from_str(value).unwrap_or_else(|_| Value::from(value));
            set(&mut entry, &key.splitn(4, '.').collect::<Vec<_>>(), value);
        }
        Ok(entry)
    }
}

impl Remove {
    pub fn run(self, target: &EditTarget) -> Result<(), EditError> {
        let name = &self.name;
        let _lock = file::lock(&target.home)?;
        let mut file = ConfigFile::open(&target.path)?;
        let servers = target.servers(&file)?.servers;
        let names: Vec<_> = servers.iter().map(|(name, _)| name.as_str()).collect();
        if !names.contains(&name.as_str()) {
            let known = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
            let path = target.path.display();
            return Err(EditError::Refused(format!(
                "{path} has no server `{name}`; it has {known}"
            )));
        }
        let agents = file.root().get("agents").filter(|_| target.is_default_agent());
        for (agent, _, spec) in agents.into_iter().flat_map(|agents| agents.entries()) {
            let Some(list) = spec.get("servers") else { continue };
            let borrowed = list.items().unwrap_or(std::slice::from_ref(list));
            if borrowed.iter().any(|item| item.text() == Some(name)) {
                return Err(EditError::Refused(format!(
                    "the agent `{agent}` uses `{name}`; take it out of that agent's `servers` first"
                )));
            }
        }
        file.remove(&target.servers_path(&file), name)?;
        file.save()?;
        print_line(&format!("Removed {name} from {}", target.path.display()));
        Ok(())
    }
}

fn is_url(word: &str) -> bool {
    word.split_once("://").is_some_and(|(scheme, _)| !scheme.contains(char::is_whitespace))
}

/// Sets the value at a path of keys, creating the maps on the way.
fn set(map: &mut Map<String, Value>, path: &[&str], value: Value) {
    match path {
        [] => {}
        [key] => drop(map.insert((*key).to_owned(), value)),
        [key, rest @ ..] => {
            let mut inner = map.get(*key).and_then(Value::as_object).cloned().unwrap_or_default();
            set(&mut inner, rest, value);
            map.insert((*key).to_owned(), inner.into());
        }
    }
}
