//! The error type of the crate.

use mcpool::ConfigError;
use mcpool_store::StoreError;

/// Why a gateway cannot start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The agent that the gateway was to serve does not exist.
    #[error(transparent)]
    Pool(#[from] mcpool::Error),
    /// Anyone on the network could use it.
    #[error(
        "refusing to listen on {0} without authentication; listen on 127.0.0.1, make a key with `mcpool keys create`, or set up `auth`"
    )]
    /// The listener is reachable from the network, and no credential is required.
    OpenToNetwork(std::net::SocketAddr),
    /// The address to advertise to other nodes is not an HTTP origin.
    #[error("the address to advertise must look like http://10.0.0.5:7411, with no path")]
    Advertise,
    /// A variable in `auth.login` has no value.
    #[error("cannot use `auth.login`: {0}")]
    Login(String),
    /// The settings for traces cannot be used.
    #[error("cannot export traces: {0}")]
    Otlp(&'static str),
    /// The config's `auth`, `policies` or `audit` section is invalid.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// The store cannot be read.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// A certificate or its key cannot be used.
    #[error("cannot use {} for TLS: {reason}", path.display())]
    #[non_exhaustive]
    Tls {
        /// The file.
        path: std::path::PathBuf,
        /// What is wrong with it.
        reason: String,
    },
    /// The operating system reported an error.
    #[error(transparent)]
    Io(#[from] std::io::Error),
}
