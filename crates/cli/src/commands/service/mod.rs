//! `mcpool service`: keeps a user's gateway running, through the system's own service manager.

mod definition;
#[cfg(test)]
mod tests;

use std::process::Command as Process;

use mcpool::internal::text::printable;

use self::definition::{Definition, Manager, Service};
use crate::config_edit::{quote, write_atomically};
use crate::context::Context;
use crate::error::{CliError, Outcome};
use crate::output::{note, print};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run `mcpool serve` now, at each login, and again if it fails
    Install {
        /// The address to listen on
        #[arg(long, default_value = "127.0.0.1:7411", value_name = "HOST:PORT")]
        listen: String,
        /// Print the service's definition, and change nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Stop the service and remove it
    Uninstall,
}

pub fn run(context: &Context, command: Command) -> Outcome {
    let manager = Manager::of(std::env::consts::OS).ok_or_else(|| {
        CliError::Usage(
            "mcpool knows no service manager here; have yours run `mcpool serve`".into(),
        )
    })?;
    let listen = if let Command::Install { listen, .. } = &command { listen } else { "" };
    let definition = manager.define(&service(context, listen)?)?;
    let path = definition.path.display();
    match command {
        Command::Install { dry_run: true, .. } => print(&definition.text)?,
        Command::Install { listen, .. } => {
            context.load_config()?;
            crate::system::keep_copy(&context.home)?;
            install(&definition)?;
            note(format_args!("Installed {path}. The gateway listens on {}.", printable(&listen)));
            note(manager.advice());
        }
        Command::Uninstall if !definition.path.exists() => note("No service is installed."),
        Command::Uninstall => {
            stop(&definition);
            std::fs::remove_file(&definition.path)?;
            note(format_args!("Stopped the service, and removed {path}."));
        }
    }
    Ok(())
}

fn service(context: &Context, listen: &str) -> Outcome<Service> {
    let text = |path: &std::path::Path| path.to_string_lossy().into_owned();
    let mut line = vec![text(&crate::system::program_for_entries(&context.home)), "serve".into()];
    line.extend(["--listen".to_owned(), listen.to_owned()]);
    for config in &context.options.config {
        line.extend(["--config".to_owned(), text(&std::path::absolute(config)?)]);
    }
    line.extend(context.options.agent.iter().map(|agent| format!("--agent={agent}")));
    let mut variables = mcpool::internal::system::process_variables();
    variables.retain(|name, _| {
        matches!(&**name, "PATH" | "XDG_CONFIG_HOME" | "XDG_STATE_HOME")
            || (name.starts_with("MCPOOL_") && name != "MCPOOL_PROCESS_TAG")
    });
    let state = context.home.state_dir();
    variables.entry("MCPOOL_HOME".to_owned()).and_modify(|home| *home = text(&state));
    let user_home = std::env::home_dir();
    let user_home = user_home.ok_or(CliError::Usage("you have no home folder; set HOME".into()))?;
    Ok(Service { line, variables, user_home, state, user: user() })
}

/// The user as the service manager names them.
fn user() -> String {
    #[cfg(unix)]
    return rustix::process::getuid().as_raw().to_string();
    #[cfg(not(unix))]
    ["USERDOMAIN", "USERNAME"].map(|name| std::env::var(name).unwrap_or_default()).join("\\")
}

fn install(definition: &Definition) -> Outcome {
    if definition.path.exists() {
        stop(definition);
    }
    write_atomically(&definition.path, &definition.bytes())?;
    let started = definition.start.iter().try_for_each(|line| run_manager(line));
    started.inspect_err(|_| drop(std::fs::remove_file(&definition.path)))
}

/// Stops the service. A step fails if it was not running, which is no fault.
fn stop(definition: &Definition) {
    definition.stop.iter().for_each(|line| drop(run_manager(line)));
}

fn run_manager(line: &[String]) -> Outcome {
    let why = match Process::new(&line[0]).args(&line[1..]).output() {
        Ok(output) if output.status.success() => return Ok(()),
        Ok(output) => String::from_utf8_lossy(&output.stderr).trim().to_owned(),
        Err(error) => error.to_string(),
    };
    let line = Vec::from_iter(line.iter().map(|word| quote(word))).join(" ");
    Err(CliError::Failed(format!(
        "`{line}` failed: {}; nothing was installed. Without a service manager, run `mcpool serve` yourself",
        printable(&why)
    )))
}
