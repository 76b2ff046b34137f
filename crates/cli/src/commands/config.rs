//! `mcpool config`: shows or checks the config, without starting a server.

use std::io::Write;

use mcpool::Config;
use mcpool::internal::system::{create_private_dir, open_private};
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
    /// Print the path of the config
    Path,
    /// Open the config in $VISUAL or $EDITOR, and then check it
    Edit,
}

pub fn run(context: &Context, command: Command) -> Outcome {
    match command {
        Command::Show => show(context),
        Command::Check => check(context),
        Command::Schema => Ok(print_json(&Config::schema())?),
        Command::Path if context.options.json => {
            Ok(print_json(&json!({"paths": context.config_paths()}))?)
        }
        Command::Path => {
            Ok(context.config_paths().iter().try_for_each(|it| print(it.display()))?)
        }
        Command::Edit => edit(context),
    }
}

fn edit(context: &Context) -> Outcome {
    let paths = context.config_paths();
    if !context.has_config() {
        create_private_dir(paths[0].parent().unwrap_or(&paths[0]))?;
        open_private(&paths[0], std::fs::File::options().write(true))?
            .write_all(b"mcp_servers:\n")?;
    }
    let named = ["VISUAL", "EDITOR"]
        .iter()
        .find_map(|it| std::env::var(it).ok().filter(|it| !it.is_empty()));
    let editor = named.unwrap_or(if cfg!(windows) { "notepad" } else { "vi" }.to_owned());
    // As for git, the variable is a shell's command line, such as `code --wait`.
    let mut command = std::process::Command::new(if cfg!(windows) { &editor } else { "/bin/sh" });
    if !cfg!(windows) {
        command.args(["-c", &format!("{editor} \"$@\""), "sh"]);
    }
    match command.args(paths).status() {
        Ok(status) if status.success() => check(context),
        _ => {
            Err(CliError::Failed(format!("the editor {editor:?} failed; name another in $EDITOR")))
        }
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
    let warnings = warnings.iter().map(|warning| warning.summary());
    let warnings: Vec<_> = warnings.chain(context.missing_config_warning()).collect();
    match context.options.json {
        true => {
            print_json(&json!({"ok": errors.is_empty(), "errors": errors, "warnings": warnings}))?
        }
        false => print(format_args!("errors: {}, warnings: {}", errors.len(), warnings.len()))?,
    }
    if errors.is_empty() { Ok(()) } else { Err(CliError::Reported) }
}
