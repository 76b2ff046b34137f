//! The command line's grammar, and one module for each command.
//!
//! To add a command, give it a variant of [`Command`], whose doc comment is its help, and an arm in
//! `run`. Its flags and its code go in a new file here. It gets the config, the home and the store
//! from [`Context`], and prints through `crate::output`. Describe it in `docs/reference/cli.md`.

mod add;
mod agent;
mod approvals;
mod audit;
mod browse;
mod call;
mod completions;
mod config;
mod dashboard;
mod doctor;
mod keys;
mod list;
mod login;
mod logs;
mod memory;
mod pins;
mod policy;
mod quotas;
mod record;
mod secret;
mod serve;
mod service;
mod status;
mod stop;
mod store;
mod time;
mod tool_help;
mod tools;
mod users;

#[cfg(all(test, unix))]
mod tests;

use clap::{Parser, Subcommand};
use mcpool::internal::calls::ListKind;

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
// Only the command that runs has its arguments built, which saves every launch time and memory.
#[command(defer = true)]
pub enum Command {
    /// Run the gateway over HTTP
    Serve(serve::Args),
    /// Run the gateway on stdin and stdout, for a client that launches a command
    Stdio {
        /// Run the servers in this process, instead of sharing them through the daemon
        #[arg(long)]
        no_daemon: bool,
        /// Serve this server alone, as it is: its own tool names, instructions and capabilities
        #[arg(long, value_name = "NAME")]
        server: Option<String>,
    },
    /// Keep your gateway running, through systemd, launchd or the task scheduler
    #[command(subcommand)]
    Service(service::Command),
    /// Print the manual page, for packages
    #[command(hide = true)]
    ManualPage,
    /// Run the daemon behind `stdio`, which starts it when it is needed
    #[command(hide = true)]
    Daemon {
        #[arg(long)]
        address: String,
    },
    /// List the servers of the config
    List,
    /// List the tools, or show one
    Tools(tools::Args),
    /// Call one tool
    Call(call::Args),
    /// List the resources and their templates
    Resources,
    /// Print one resource
    Read {
        /// The URI, as `mcpool resources` has it
        uri: String,
    },
    /// List the prompts
    Prompts,
    /// Print one prompt
    Prompt(browse::PromptArgs),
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
    /// Stop a server until its next call, or stop the daemon
    Stop(stop::Args),
    /// Restart a server, or the daemon
    Restart(stop::Args),
    /// Keep the value of a variable in the store, instead of in a file
    #[command(subcommand)]
    Secret(secret::Command),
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
    /// List people, or suspend one
    Users {
        #[command(subcommand)]
        command: Option<users::Command>,
    },
    /// Show or reset what has been used of quotas
    Quotas(quotas::Args),
    /// Copy the store into Postgres, or rotate its secret key
    #[command(subcommand)]
    Store(store::Command),
    /// Show or check the config
    #[command(subcommand)]
    Config(config::Command),
    /// Copy other programs' servers into the config
    Import(config_edit::Import),
    /// Find servers in the MCP registry
    Search(add::SearchArgs),
    /// Add a server to the config, and try it
    Add(config_edit::Add),
    /// Remove a server from the config
    Remove(config_edit::Remove),
    /// Change keys of a server's entry
    Set(config_edit::Set),
    /// Switch servers on
    Enable(config_edit::Switch),
    /// Switch servers off, and keep their entries
    Disable(config_edit::Switch),
    /// Print the names that may follow these words, for the completion scripts
    #[command(hide = true)]
    CompleteNames { words: Vec<String> },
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
    /// Whether the command expands the config's variables.
    fn reads_variables(&self) -> bool {
        use Command::*;
        self.is_gateway()
            || matches!(
                self,
                Tools(_)
                    | Call(_)
                    | Resources
                    | Read { .. }
                    | Prompts
                    | Prompt(_)
                    | Doctor(_)
                    | Login(_)
                    | Logout(_)
                    | Policy(_)
                    | Add(_)
                    | Config(config::Command::Check | config::Command::Edit)
            )
    }

    /// Whether the command runs a long-lived gateway.
    pub fn is_gateway(&self) -> bool {
        matches!(self, Self::Serve(_) | Self::Stdio { .. } | Self::Daemon { .. })
    }
}

pub async fn run(context: &Context, command: Command) -> Outcome {
    if command.reads_variables() {
        context.load_secrets().await?;
    }
    match command {
        Command::Serve(args) => serve::over_http(context, args).await,
        Command::Stdio { server, .. } => serve::over_stdio(context, server).await,
        Command::Daemon { address } => crate::daemon::serve(context, &address).await,
        Command::Tools(args) => tools::run(context, args).await,
        Command::Call(args) => call::run(context, args).await,
        Command::Service(command) => service::run(context, command),
        Command::ManualPage => Ok(clap_mangen::Man::new(<Cli as clap::CommandFactory>::command())
            .render(&mut std::io::stdout())?),
        Command::List => list::run(context),
        Command::Resources => {
            browse::list(context, &[ListKind::Resources, ListKind::Templates]).await
        }
        Command::Read { uri } => browse::read(context, &uri).await,
        Command::Prompts => browse::list(context, &[ListKind::Prompts]).await,
        Command::Prompt(args) => browse::prompt(context, args).await,
        Command::Stop(args) => stop::stop(context, args).await,
        Command::Restart(args) => stop::restart(context, args).await,
        Command::Secret(command) => secret::run(context, command).await,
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
        Command::Users { command } => users::run(context, command).await,
        Command::Quotas(args) => quotas::run(context, args).await,
        Command::Store(command) => store::run(context, command).await,
        Command::Config(command) => config::run(context, command),
        Command::Import(args) => {
            let is_complete = args.run(&EditTarget::of(context)?, context.options.json)?;
            if is_complete { Ok(()) } else { Err(CliError::Reported) }
        }
        Command::Search(args) => add::search(context, args).await,
        Command::Add(args) => add::add(context, args).await,
        Command::Set(args) => Ok(args.run(&EditTarget::of(context)?)?),
        Command::Enable(args) => Ok(args.run(&EditTarget::of(context)?, true)?),
        Command::Disable(args) => Ok(args.run(&EditTarget::of(context)?, false)?),
        Command::CompleteNames { words } => completions::names(&words).await,
        Command::Remove(args) => Ok(args.run(&EditTarget::of(context)?)?),
        Command::Completions { shell } => completions::print(shell),
        Command::DemoServer => crate::demo::serve(),
    }
}
