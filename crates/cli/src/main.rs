//! The `mcpool` command.

mod browser;
mod commands;
mod config_edit;
mod context;
mod daemon;
mod demo;
mod error;
mod gateway_client;
mod live_config;
mod logging;
mod output;
mod registry;
mod reload;
mod serving;
mod system;
mod terminal;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;

use crate::commands::{Cli, Command};
use crate::context::Context;
use crate::error::Outcome;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    if let Some(code) = mcpool::internal::system::run_as_init() {
        std::process::exit(code);
    }
    match run(Cli::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => error.report(),
    }
}

fn run(Cli { options, command }: Cli) -> Outcome {
    if let Command::DemoServer = command {
        return demo::serve();
    }
    let context = Context::new(options)?;
    if let Command::Stdio { no_daemon: false, server } = &command
        && let Some(outcome) = daemon::attach(&context, server.clone())
    {
        return outcome;
    }
    system::update_copy(&context.home);
    let _logging = logging::start(command.is_gateway(), log_output(&context, &command));
    let runtime = system::runtime()?;
    let outcome = runtime.block_on(commands::run(&context, command));
    runtime.block_on(context.checkpoint_store());
    // A read of stdin cannot be interrupted, so the exit does not wait for the runtime's threads.
    runtime.shutdown_background();
    outcome
}

/// Where the log goes: stderr, which a daemon also keeps from growing without end.
fn log_output(context: &Context, command: &Command) -> Box<dyn Write + Send> {
    if let Command::Daemon { .. } = command
        && let Some(log) = daemon::DaemonLog::of_stderr(&context.home)
    {
        return Box::new(log);
    }
    Box::new(io::stderr())
}
