//! `mcpool logs`: prints or follows a stdio server's stderr.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::Duration;

use mcpool::internal::system::server_log_path;

use crate::context::Context;
use crate::error::{CliError, Outcome};
use crate::output::{print, print_json, sanitize};

const POLL: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub struct Args {
    /// The server's name
    server: String,
    /// How many of the last lines to show
    #[arg(long, short = 'n', default_value_t = 200)]
    lines: usize,
    /// Keep printing new lines
    #[arg(long, short, conflicts_with = "json")]
    follow: bool,
}

pub async fn run(context: &Context, args: Args) -> Outcome {
    let path = log_path(context, &args.server);
    if !path.exists() {
        let (server, agent) = (&args.server, context.agent_name());
        return Err(CliError::Failed(format!(
            "the agent {agent:?} has no log for {server:?}; only stdio servers have one, once they have run (see --agent)"
        )));
    }
    let mut offset = 0;
    let text = read_from(&path.with_added_extension("1"), &mut 0).unwrap_or_default()
        + &read_from(&path, &mut offset)?;
    let lines: Vec<_> = text.lines().collect();
    let lines = &lines[lines.len().saturating_sub(args.lines)..];
    if context.options.json {
        return Ok(print_json(&serde_json::json!({"lines": lines}))?);
    }
    lines.iter().try_for_each(|line| print(sanitize(line)))?;
    if !args.follow {
        return Ok(());
    }
    loop {
        tokio::time::sleep(POLL).await;
        read_from(&path, &mut offset)
            .unwrap_or_default()
            .lines()
            .try_for_each(|line| print(sanitize(line)))?;
    }
}

/// The server's log. One that all agents share writes under the name of the agent that started it.
fn log_path(context: &Context, server: &str) -> PathBuf {
    let of = |agent: &str| server_log_path(&context.home.log_dir(), &format!("{agent}/{server}"));
    // A log is most wanted when something is broken, which may be the config.
    let config = context.read_config().unwrap_or_default();
    let shares = |agent: &&str| config.agent(agent).is_some_and(|it| it.shares_with_all(server));
    let own = context.agent_name();
    let sharers = config.agent_names().filter(|agent| shares(&own) && shares(agent));
    let newest = sharers.map(of).max_by_key(|it| it.metadata().and_then(|it| it.modified()).ok());
    newest.unwrap_or_else(|| of(own))
}

/// Reads the file from `offset` on, and advances `offset`. A file that has shrunk was rotated, and
/// is read from its start.
fn read_from(path: &Path, offset: &mut u64) -> io::Result<String> {
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    if file.metadata()?.len() < *offset {
        *offset = 0;
    }
    file.seek(SeekFrom::Start(*offset))?;
    *offset += file.read_to_end(&mut bytes)? as u64;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
