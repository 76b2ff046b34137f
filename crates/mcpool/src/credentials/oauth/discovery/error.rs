//! Why discovery failed.

use crate::credentials::LoginError;
use crate::credentials::oauth::OAuthContext;
use crate::net::HttpError;

/// Why no usable metadata was found. The text quotes servers, and is not yet sanitized.
#[derive(Debug, thiserror::Error)]
pub(in crate::credentials::oauth) enum DiscoveryError {
    #[error(transparent)]
    Http(#[from] HttpError),
    /// A URL gave a temporary error, or a redirect that cannot be followed.
    #[error("OAuth metadata discovery failed for {url}: {reason}")]
    Unavailable { url: String, reason: String },
    #[error("the protected resource metadata at {url} {reason}")]
    InvalidResource { url: String, reason: String },
    #[error("{url} names the authorization servers {servers}, but none has usable metadata")]
    NoAuthorizationServer { url: String, servers: String },
    #[error("the issuer should be {expected}, but is {}", .found.as_deref().unwrap_or("not given"))]
    WrongIssuer { expected: String, found: Option<String> },
    #[error("the authorization server does not support {0}")]
    Unsupported(&'static str),
}

impl DiscoveryError {
    /// The error as a person sees it.
    pub fn into_login_error(self, context: OAuthContext<'_>) -> LoginError {
        match self {
            Self::Http(error) => error.into(),
            Self::Unavailable { .. } => LoginError::Unreachable(context.sanitize(self)),
            _ => LoginError::Protocol(format!(
                "the server's OAuth metadata cannot be used: {}",
                context.sanitize(self)
            )),
        }
    }
}
