//! Why a caller is rejected.

use std::sync::Arc;

use http::StatusCode;

use super::roles::Role;

/// A failure to authenticate or authorize a request. Its text is sent to the caller.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum AuthError {
    #[error("This route needs a credential: send `Authorization: Bearer <token>`.")]
    Missing,
    #[error(
        "This request may come from another machine, so it needs a credential: send `Authorization: Bearer <token>`."
    )]
    Forwarded,
    #[error("The credential is not valid: {0}.")]
    Invalid(&'static str),
    #[error("The credential does not open this route, which takes {0}.")]
    WrongCredential(&'static str),
    #[error("The token lacks a scope that this gateway requires.")]
    Scope,
    #[error("The credential does not open this route, which takes the admin token or the role {}.", .0.name())]
    LacksRole(Role),
    #[error(
        "This token is for MCP, and does not open this route. Sign in to the dashboard, use a key with a role, or ask for a token for the gateway's URL followed by /v1."
    )]
    NotForApi,
    #[error("This account is suspended. Ask the gateway's operator.")]
    Suspended(Arc<str>),
    #[error("Too many wrong credentials have come from this address. Try again in a minute.")]
    TooManyFailures,
    #[error("There is no such {0}.")]
    NotFound(&'static str),
    /// The store or the JWT issuer failed. The cause is logged, but not sent to the caller.
    #[error("Credentials cannot be checked just now; try again. The gateway's log says why.")]
    Unavailable,
}

impl AuthError {
    pub(super) const UNKNOWN: Self = Self::Invalid("it is unknown, expired or revoked");

    pub(super) const EXPIRED: Self = Self::Invalid("it has expired");
    pub(super) const SIGNED_OUT: Self = Self::Invalid("its sign-in has ended");
    pub(super) const OTHER_AUDIENCE: &str = "it is for another audience";

    /// Whether the caller may have guessed the credential, as opposed to keeping one for too long.
    pub(super) fn may_be_guess(&self) -> bool {
        matches!(self, Self::Invalid(_)) && ![Self::EXPIRED, Self::SIGNED_OUT].contains(self)
    }

    pub fn status(&self) -> StatusCode {
        match self {
            Self::Missing | Self::Forwarded | Self::Invalid(_) => StatusCode::UNAUTHORIZED,
            Self::WrongCredential(_)
            | Self::Scope
            | Self::LacksRole(_)
            | Self::NotForApi
            | Self::Suspended(_) => StatusCode::FORBIDDEN,
            Self::TooManyFailures => StatusCode::TOO_MANY_REQUESTS,
            Self::NotFound(_) => StatusCode::NOT_FOUND,
            Self::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        }
    }

    /// The value of `WWW-Authenticate`, if this error has one. `sign_in` holds the URL of the
    /// protected resource metadata and the scopes to ask for.
    pub fn challenge(&self, sign_in: Option<(String, &[String])>) -> Option<String> {
        let error = match self {
            Self::Missing | Self::Forwarded => "",
            Self::Invalid(_) => r#", error="invalid_token""#,
            Self::Scope => r#", error="insufficient_scope""#,
            _ => return None,
        };
        let mut challenge = format!(r#"Bearer realm="mcpool"{error}"#);
        if let Some((metadata, scopes)) = sign_in {
            let metadata = metadata.replace('"', "%22").replace('\\', "%5C");
            challenge += &format!(r#", resource_metadata="{metadata}""#);
            if !scopes.is_empty() {
                challenge += &format!(r#", scope="{}""#, scopes.join(" "));
            }
        }
        Some(challenge)
    }
}

impl From<mcpool_store::StoreError> for AuthError {
    fn from(error: mcpool_store::StoreError) -> Self {
        tracing::error!("cannot check a credential: {error}");
        Self::Unavailable
    }
}
