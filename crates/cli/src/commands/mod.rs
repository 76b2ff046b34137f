//! One module for each command.

pub mod approvals;
pub mod audit;
pub mod call;
mod completions;
pub mod config;
pub mod dashboard;
pub mod doctor;
pub mod keys;
pub mod login;
pub mod logs;
pub mod pins;
pub mod policy;
pub mod serve;
mod served;
mod starting;
mod status;
pub mod store;
pub mod tools;

use crate::args::Command;
use crate::context::Context;
use crate::error::{CliError, Outcome};
use crate::upkeep::Target;

pub async fn run(context: &Context, command: Command) -> Outcome {
    match command {
        Command::Serve(args) => serve::over_http(context, args).await,
        Command::Stdio { .. } => serve::over_stdio(context).await,
        #[cfg(unix)]
        Command::Daemon { address } => crate::daemon::serve(context, &address).await,
        Command::Tools(args) => tools::run(context, args).await,
        Command::Call(args) => call::run(context, args).await,
        Command::Status => status::show(context).await,
        Command::Doctor(args) => doctor::run(context, args).await,
        Command::Dashboard(args) => dashboard::run(context, args).await,
        Command::Reconnect { server } => status::reconnect(context, &server).await,
        Command::Login(args) => login::login(context, args).await,
        Command::Logout(target) => login::logout(context, target).await,
        Command::Logs(args) => logs::run(context, args).await,
        Command::Approvals(args) => approvals::run(context, args).await,
        Command::Audit(args) => audit::run(context, *args).await,
        Command::Policy(command) => policy::run(context, command).await,
        Command::Pins { command } => pins::run(context, command).await,
        Command::Keys { command } => keys::run(context, command).await,
        Command::Store(command) => store::run(context, command).await,
        Command::Config(command) => config::run(context, command),
        Command::Import(args) => {
            let is_complete = args.run(&Target::of(context)?, context.options.json)?;
            if is_complete { Ok(()) } else { Err(CliError::Reported) }
        }
        Command::Add(args) => Ok(args.run(&Target::of(context)?)?),
        Command::Remove(args) => Ok(args.run(&Target::of(context)?)?),
        Command::Completions { shell } => completions::print(shell),
        Command::DemoServer => crate::demo::serve(),
    }
}
