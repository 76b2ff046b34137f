//! The errors of commands, and their exit codes.

use std::io::{self, Write};
use std::process::ExitCode;

use mcpool_store::StoreError;

/// The result of a command.
pub type Outcome<T = ()> = Result<T, CliError>;

/// Why a command failed. The error's text is safe to print to a terminal.
#[derive(Debug, thiserror::Error)]
pub enum CliError {
    /// The call or check failed.
    #[error("{0}")]
    Failed(String),
    /// mcpool failed a request to a server.
    #[error(transparent)]
    Request(mcpool::Failure),
    /// As `Failed`, but the command has already printed why.
    #[error("failed")]
    Reported,
    /// The command or the config is wrong.
    #[error("{0}")]
    Usage(String),
    #[error(transparent)]
    Config(#[from] mcpool::ConfigError),
    #[error(transparent)]
    Home(#[from] mcpool_store::HomeError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl CliError {
    /// Prints the error, and returns the exit code: 2 for wrong usage or config, and otherwise 1.
    pub fn report(self) -> ExitCode {
        match &self {
            // A closed stdout is no failure: the reader has what it wanted, as with `| head`.
            Self::Io(error) if error.kind() == io::ErrorKind::BrokenPipe => {
                return ExitCode::SUCCESS;
            }
            Self::Reported => {}
            _ => drop(writeln!(io::stderr(), "error: {self}")),
        }
        ExitCode::from(match self {
            Self::Usage(_) | Self::Config(_) | Self::Home(_) => 2,
            Self::Store(StoreError::Url(_) | StoreError::NoSharedKey) => 2,
            _ => 1,
        })
    }
}

impl From<mcpool::Error> for CliError {
    fn from(error: mcpool::Error) -> Self {
        match error {
            mcpool::Error::Failed(failure) => Self::Request(failure),
            mcpool::Error::TooManyTools { .. } | mcpool::Error::Server { .. } => {
                Self::Failed(error.to_string())
            }
            _ => Self::Usage(error.to_string()),
        }
    }
}

impl From<mcpool_gateway::Error> for CliError {
    fn from(error: mcpool_gateway::Error) -> Self {
        match error {
            mcpool_gateway::Error::Io(error) => Self::Io(error),
            mcpool_gateway::Error::Store(error) => Self::Store(error),
            _ => Self::Usage(error.to_string()),
        }
    }
}

impl From<mcpool_store::internal::SecretsError> for CliError {
    fn from(error: mcpool_store::internal::SecretsError) -> Self {
        Self::Failed(error.to_string())
    }
}
