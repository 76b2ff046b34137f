//! `mcpool config`: shows or checks the config, without starting a server.

use mcpool::Config;
use serde_json::json;

use crate::context::Context;
use crate::error::{CliError, Outcome};
use crate::output::{note, print, print_json, sanitize};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print the config as understood, with secrets masked
    Show,
    /// Report what is wrong with the config
    Check,
    /// Print the config's JSON Schema, for editors
    Schema,
}

pub fn run(context: &Context, command: Command) -> Outcome {
    match command {
        Command::Show => show(context),
        Command::Check => check(context),
        Command::Schema => Ok(print_json(&Config::schema())?),
    }
}

fn show(context: &Context) -> Outcome {
    let shown = context.load_config()?.show();
    match shown.as_object().filter(|_| !context.options.json) {
        Some(map) => Ok(print(sanitize(&crate::config_edit::yaml_block(map, "", "  ")))?),
        None => Ok(print_json(&shown)?),
    }
}

fn check(context: &Context) -> Outcome {
    let config = context.load_config()?;
    let unresolved = config.unresolved();
    unresolved.iter().for_each(|problem| note(format_args!("error: {problem}")));
    let (errors, warnings): (Vec<_>, Vec<_>) =
        config.diagnostics().iter().partition(|diagnostic| diagnostic.is_error());
    let errors: Vec<_> = errors.iter().map(|error| error.summary()).chain(unresolved).collect();
    let warnings: Vec<_> = warnings.iter().map(|warning| warning.summary()).collect();
    match context.options.json {
        true => {
            print_json(&json!({"ok": errors.is_empty(), "errors": errors, "warnings": warnings}))?
        }
        false => print(format_args!("errors: {}, warnings: {}", errors.len(), warnings.len()))?,
    }
    if errors.is_empty() { Ok(()) } else { Err(CliError::Reported) }
}
