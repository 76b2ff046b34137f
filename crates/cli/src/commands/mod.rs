//! The command line's grammar, and one module for each command.
//!
//! To add a command, give it a variant of [`Command`], whose doc comment is its help, and an arm in
//! `run`. Its flags and its code go in a new file here. It gets the config, the home and the store
//! from [`Context`], and prints through `crate::output`. Describe it in `docs/reference/cli.md`.

mod agent;
mod approvals;
mod audit;
mod call;
mod completions;
mod config;
mod dashboard;
mod doctor;
mod keys;
mod login;
mod logs;
mod pins;
mod policy;
mod serve;
mod status;
mod store;
mod tools;

#[cfg(all(test, unix))]
mod tests;

use clap::{Parser, Subcommand};

use crate::config_edit::{self, EditTarget};
use crate::context::{Context, Options};
use crate::error::{CliError, Outcome};

/// Many MCP servers, kept healthy, behind one endpoint.
#[derive(Parser)]
#[command(name = "mcpool", version, after_help = "Start with: mcpool serve --demo")]
pub struct Cli {
    #[command(flatten)]
    pub options: Options,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run the gateway over HTTP
    Serve(serve::Args),
    /// Run the gateway on stdin and stdout, for a client that launches a command
    Stdio {
        /// Run the servers in this process, instead of sharing them through the daemon
        #[arg(long)]
        no_daemon: bool,
    },
    /// Run the daemon behind `stdio`, which starts it when it is needed
    #[cfg(unix)]
    #[command(hide = true)]
    Daemon {
        #[arg(long)]
        address: String,
    },
    /// List the tools
    Tools(tools::Args),
    /// Call one tool
    Call(call::Args),
    /// Show what the running gateway's servers are doing
    Status,
    /// Start every server, and say how to fix what is wrong
    Doctor(doctor::Args),
    /// Open the running gateway's dashboard, signed in
    Dashboard(dashboard::Args),
    /// Retry a failed server of the running gateway, or restart a working one
    Reconnect {
        /// The server's name
        server: String,
    },
    /// Log in to a server, or store its secret
    Login(login::Args),
    /// Forget the login to a server
    Logout(login::LoginTarget),
    /// Show what a server wrote to stderr
    Logs(logs::Args),
    /// List, approve or deny the calls that wait for an operator
    Approvals(approvals::Args),
    /// Show or follow the audit trail
    Audit(Box<audit::Args>),
    /// Try the rules on a sample call, or clear labels and counters
    #[command(subcommand)]
    Policy(policy::Command),
    /// Show how pinned servers' tools have changed, or accept the changes
    Pins {
        #[command(subcommand)]
        command: Option<pins::Command>,
    },
    /// Create, list and revoke API keys
    Keys {
        #[command(subcommand)]
        command: Option<keys::Command>,
    },
    /// Copy the store into Postgres, or rotate its secret key
    #[command(subcommand)]
    Store(store::Command),
    /// Show or check the config
    #[command(subcommand)]
    Config(config::Command),
    /// Copy other programs' servers into the config
    Import(config_edit::Import),
    /// Add a server to the config
    Add(config_edit::Add),
    /// Remove a server from the config
    Remove(config_edit::Remove),
    /// Print a script that completes mcpool's commands in a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Run the server behind `serve --demo`
    #[command(hide = true)]
    DemoServer,
}

impl Command {
    /// Whether the command runs a long-lived gateway.
    pub fn is_gateway(&self) -> bool {
        match self {
            Self::Serve(_) | Self::Stdio { .. } => true,
            #[cfg(unix)]
            Self::Daemon { .. } => true,
            _ => false,
        }
    }
}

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
            let is_complete = args.run(&EditTarget::of(context)?, context.options.json)?;
            if is_complete { Ok(()) } else { Err(CliError::Reported) }
        }
        Command::Add(args) => Ok(args.run(&EditTarget::of(context)?)?),
        Command::Remove(args) => Ok(args.run(&EditTarget::of(context)?)?),
        Command::Completions { shell } => completions::print(shell),
        Command::DemoServer => crate::demo::serve(),
    }
}
