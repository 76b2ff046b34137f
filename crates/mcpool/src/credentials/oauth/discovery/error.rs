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
    #[error("the protected resource metadata has no `resource`")]
    NoResource,
    #[error(
        "it is for the resource {found}, not for {server}; if that is this server, put it in `oauth.resource`"
    )]
    WrongResource { server: String, found: String },
    #[error("{0} has no authorization server's metadata; check `oauth.metadata_url`")]
    NoMetadata(String),
    #[error(
        "{url} names the authorization servers {servers}, but none has usable metadata; set `oauth.authorization_url` and `oauth.token_url`"
    )]
    NoAuthorizationServer { url: String, servers: String },
    #[error(
        "the issuer should be {expected}, but is {found}; if you trust that one, put it in `oauth.issuer`"
    )]
    WrongIssuer { expected: String, found: String },
    #[error(
        "it names no issuer; set `oauth.metadata_url`, or `oauth.authorization_url` and `oauth.token_url`"
    )]
    NoIssuer,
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
