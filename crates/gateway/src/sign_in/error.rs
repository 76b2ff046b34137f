//! Why a step of a sign-in fails.

use http::StatusCode;
use mcpool_store::StoreError;

/// A failure whose text is fit for the person or the client. Most are OAuth's error codes.
#[derive(Debug, thiserror::Error)]
pub(crate) enum SignInError {
    #[error("this gateway has no sign-in; ask its operator for a key")]
    Off,
    #[error("{0}")]
    InvalidRequest(String),
    #[error("{0}")]
    InvalidClient(String),
    #[error("{0}")]
    InvalidClientMetadata(String),
    #[error("{0}")]
    InvalidRedirectUri(String),
    #[error("{0}")]
    InvalidGrant(&'static str),
    #[error("`resource` must be this gateway's URL, or that of one of its MCP endpoints")]
    InvalidTarget,
    #[error("`grant_type` must be authorization_code or refresh_token")]
    UnsupportedGrantType,
    /// The provider or the gateway's settings keep this person out. Their name is given if it is known.
    #[error("{reason}")]
    AccessDenied { reason: String, user: Option<String> },
    #[error("too many sign-ins have failed from this address; try again in a minute")]
    TooManyFailures,
    /// The store or the provider failed. The cause is logged.
    #[error("signing in does not work just now; try again, and the gateway's log says why")]
    Unavailable,
}

impl SignInError {
    pub fn denied(reason: impl Into<String>) -> Self {
        Self::AccessDenied { reason: reason.into(), user: None }
    }

    /// Logs why the provider cannot be used.
    pub(super) fn provider(cause: impl std::fmt::Display) -> Self {
        let cause = cause.to_string();
        tracing::error!(
            "cannot use the provider of `auth.login`: {}",
            mcpool::internal::text::printable(&cause)
        );
        Self::Unavailable
    }

    pub fn code(&self) -> &'static str {
        match self {
            Self::Off | Self::InvalidRequest(_) => "invalid_request",
            Self::InvalidClient(_) => "invalid_client",
            Self::InvalidClientMetadata(_) => "invalid_client_metadata",
            Self::InvalidRedirectUri(_) => "invalid_redirect_uri",
            Self::InvalidGrant(_) => "invalid_grant",
            Self::InvalidTarget => "invalid_target",
            Self::UnsupportedGrantType => "unsupported_grant_type",
            Self::AccessDenied { .. } => "access_denied",
            Self::TooManyFailures | Self::Unavailable => "temporarily_unavailable",
        }
    }

    pub fn status(&self) -> StatusCode {
        match self {
            Self::Off => StatusCode::NOT_FOUND,
            Self::AccessDenied { .. } => StatusCode::FORBIDDEN,
            Self::TooManyFailures => StatusCode::TOO_MANY_REQUESTS,
            Self::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::BAD_REQUEST,
        }
    }
}

impl From<StoreError> for SignInError {
    fn from(error: StoreError) -> Self {
        tracing::error!("a sign-in failed: {error}");
        Self::Unavailable
    }
}

impl From<std::io::Error> for SignInError {
    fn from(error: std::io::Error) -> Self {
        StoreError::from(error).into()
    }
}
