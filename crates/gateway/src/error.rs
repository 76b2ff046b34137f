//! The error type of the crate.

use mcpool::ConfigError;
use mcpool_store::StoreError;

/// Why a gateway cannot start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The agent that it was to serve does not exist.
    #[error(transparent)]
    Pool(#[from] mcpool::Error),
    /// Anyone on the network could use it.
    #[error(
        "refusing to listen on {0} without authentication; listen on 127.0.0.1, make a key with `mcpool keys create`, or set up `auth`"
    )]
    OpenToNetwork(std::net::SocketAddr),
    /// The address for other nodes is not one.
    #[error("the address to advertise must look like http://10.0.0.5:7411, with no path")]
    Advertise,
    /// The settings for traces cannot be used.
    #[error("cannot export traces: {0}")]
    Otlp(&'static str),
    /// The config's `auth`, `policies` or `audit` are at fault.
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
    /// The system failed it.
    #[error(transparent)]
    Io(#[from] std::io::Error),
}
