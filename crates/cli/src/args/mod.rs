//! The command line's grammar.

use std::path::PathBuf;

use clap::{Parser, Subcommand};

use crate::commands::{
    approvals, audit, call, config, dashboard, doctor, keys, login, logs, pins, policy, serve,
    store, tools,
};
use crate::upkeep;

/// Many MCP servers, kept healthy, behind one endpoint.
#[derive(Parser)]
#[command(name = "mcpool", version, after_help = "Start with: mcpool serve --demo")]
pub struct Args {
    #[command(flatten)]
    pub options: Options,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(clap::Args, Default)]
pub struct Options {
    /// A config file; repeat it to combine several [default: your own, in the mcpool home]
    #[arg(long, short, global = true, value_name = "FILE")]
    pub config: Vec<PathBuf>,
    /// The agent to act for [default: the top level of the config]
    #[arg(long, global = true, value_name = "NAME")]
    pub agent: Option<String>,
    /// Print results as JSON
    #[arg(long, global = true)]
    pub json: bool,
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
    /// The daemon behind `stdio`, which starts it when it is needed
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
    /// Start every server, and say how to mend what is wrong
    Doctor(doctor::Args),
    /// Open the running gateway's dashboard, signed in
    Dashboard(dashboard::Args),
    /// Wake a parked server of the running gateway, or rebuild a live one
    Reconnect {
        /// The server's name
        server: String,
    },
    /// Log in to a server, or store its secret
    Login(login::Args),
    /// Forget the login to a server
    Logout(login::Target),
    /// Show what a server wrote to stderr
    Logs(logs::Args),
    /// List or decide the calls that wait for an operator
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
    /// Make, list and revoke API keys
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
    Import(upkeep::Import),
    /// Add a server to the config
    Add(upkeep::Add),
    /// Remove a server from the config
    Remove(upkeep::Remove),
    /// Print a script that completes mcpool's commands in a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// The server behind `serve --demo`
    #[command(hide = true)]
    DemoServer,
}

impl Command {
    pub fn is_gateway(&self) -> bool {
        match self {
            Self::Serve(_) | Self::Stdio { .. } => true,
            #[cfg(unix)]
            Self::Daemon { .. } => true,
            _ => false,
        }
    }
}

#[cfg(all(test, unix))]
mod tests;
