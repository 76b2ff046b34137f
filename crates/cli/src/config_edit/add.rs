//! `mcpool add` and `mcpool remove`.

use serde_json::{Map, Value, json};

use super::file::{self, ConfigFile};
use super::set::{apply_setting, set_at};
use super::{EditError, EditTarget, editor_entries, print_line};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  mcpool add git -- uvx mcp-server-git
  mcpool add docs https://docs.example.com/mcp --header 'Authorization: Bearer ${DOCS_TOKEN}'
  mcpool add --from-registry com.example/files")]
pub struct Add {
    /// The server's name [default with --from-registry: the end of its name there]
    #[arg(required_unless_present = "from_registry")]
    pub name: Option<String>,
    /// A URL, or a command and its arguments (after `--` if any starts with a dash)
    #[arg(
        required_unless_present = "from_registry",
        conflicts_with = "from_registry",
        value_name = "URL | COMMAND"
    )]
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
    /// Take the command or URL from this server of the MCP registry, as `mcpool search` names it
    #[arg(long, value_name = "NAME")]
    pub from_registry: Option<String>,
    /// Add and start a server from the registry without asking
    #[arg(short, long)]
    pub yes: bool,
    /// Do not start the server to see whether it works
    #[arg(long)]
    pub no_check: bool,
}

#[derive(clap::Args)]
pub struct Remove {
    /// The server's name
    server: String,
}

impl Add {
    /// Adds the server `name`, with the flags applied on top of `base`.
    pub fn run(
        &self,
        target: &EditTarget,
        name: &str,
        base: Map<String, Value>,
    ) -> Result<(), EditError> {
        let entry = self.entry(base)?;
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
        target.check_server(&file, name, Some(known))?;
        file.save()?;
        print_line(&format!("Added {name} to {}", target.path.display()));
        let entries = editor_entries(target);
        let gets_it = |program: &String| {
            let mut own = entries.iter().filter(|it| it.program == *program);
            own.any(|it| it.server.as_deref().is_none_or(|server| server == name))
        };
        let lacking = entries.iter().map(|it| &it.program).filter(|it| !gets_it(it));
        for program in std::collections::BTreeSet::from_iter(lacking) {
            print_line(&format!(
                "{program} has one entry for each server. To give it this one, add an entry that runs `mcpool stdio --server {name}`."
            ));
        }
        Ok(())
    }

    /// The server's config entry, built from the flags.
    fn entry(&self, mut entry: Map<String, Value>) -> Result<Map<String, Value>, EditError> {
        let refused = |message: &str| Err(EditError::Refused(message.to_owned()));
        match &self.endpoint[..] {
            [] => {}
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
            set_at(&mut entry, &["env", name], Some(value.into()));
        }
        for pair in &self.header {
            let Some((name, value)) = pair.split_once(':') else {
                return refused("write --header as 'Name: value'");
            };
            set_at(&mut entry, &["headers", name.trim()], Some(value.trim().into()));
        }
        self.set.iter().try_for_each(|pair| apply_setting(&mut entry, pair))?;
        Ok(entry)
    }
}

impl Remove {
    pub fn run(self, target: &EditTarget) -> Result<(), EditError> {
        let name = &self.server;
        let _lock = file::lock(&target.home)?;
        let mut file = ConfigFile::open(&target.path)?;
        target.remove(&mut file, name)?;
        file.save()?;
        print_line(&format!("Removed {name} from {}", target.path.display()));
        for it in editor_entries(target).iter().filter(|it| it.server.as_ref() == Some(name)) {
            print_line(&format!(
                "{} still asks for it; remove `{}` from {}",
                it.program,
                it.name,
                it.path.display()
            ));
        }
        Ok(())
    }
}

fn is_url(word: &str) -> bool {
    word.split_once("://").is_some_and(|(scheme, _)| !scheme.contains(char::is_whitespace))
}
