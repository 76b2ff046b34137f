//! Why a login, a logout or the renewal of a token failed.

use crate::net::{Cause, HttpError};

/// Why a login or a logout failed. The error holds no secret, and any earlier login stays in force.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum LoginError {
    /// The agent or the server does not exist.
    #[error(transparent)]
    Pool(#[from] crate::base::error::Error),
    /// The server's settings have to change first.
    #[error("{0}")]
    Settings(String),
    /// The server or its authorization server is down.
    #[error("{0}")]
    Unreachable(String),
    /// The authorization server, or the person, said no.
    #[error("the authorization server answered `{code}`{}{reason}", if reason.is_empty() { "" } else { ": " })]
    #[non_exhaustive]
    Refused {
        /// The OAuth error code, such as `access_denied`.
        code: String,
        /// The authorization server's description of the error.
        reason: String,
    },
    /// An answer was malformed, or could not be trusted.
    #[error("{0}")]
    Protocol(String),
    /// The pasted address or secret does not fit this login, which can still be finished.
    #[error("{0}")]
    Input(String),
    /// The login was not finished in time, or was finished before.
    #[error("this login has expired or was already used; start a new one")]
    Expired,
    /// The [`TokenStore`](crate::TokenStore) failed.
    #[error("the token store failed: {0}")]
    Store(String),
}

impl From<HttpError> for LoginError {
    fn from(error: HttpError) -> Self {
        match error {
            HttpError::Refused(reason) => Self::Settings(reason),
            HttpError::Invalid | HttpError::TooLarge(_) => {
                Self::Protocol(format!("the authorization server cannot be used: {error}"))
            }
            _ => Self::Unreachable(format!("the authorization server is unreachable: {error}")),
        }
    }
}

impl From<LoginError> for Cause {
    fn from(error: LoginError) -> Self {
        match error {
            LoginError::Settings(reason) => Self::Misconfigured(reason),
            LoginError::Refused { .. } => Self::NeedsLogin(error.to_string()),
            _ => Self::Unreachable(format!("no token could be had: {error}")),
        }
    }
}
