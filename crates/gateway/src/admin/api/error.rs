//! The API's error responses.

use std::fmt::Display;

use axum::Json;
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use mcpool_store::StoreError;
use serde_json::json;

use super::guard::{Recorded, TookEffect};
use crate::admin::editor::EditorError;
use crate::auth::AuthError;
use crate::auth::tokens::IssueError;

pub(crate) type ApiResult<T = Response> = Result<T, ApiError>;

/// An error response, sent as `{"error": message}`. The OpenAPI document calls it `Problem`.
pub(crate) struct ApiError {
    status: StatusCode,
    message: String,
    took_effect: Option<TookEffect>,
}

impl ApiError {
    pub fn new(status: StatusCode, message: impl Display) -> Self {
        Self { status, message: message.to_string(), took_effect: None }
    }

    pub fn invalid(message: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn into_message(self) -> String {
        self.message
    }

    pub fn no_such(kind: &str, id: &str) -> Self {
        Self::new(StatusCode::NOT_FOUND, format_args!("there is no {kind} {id:?}"))
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let body = Json(json!({"error": self.message}));
        Recorded { reason: Some(self.message), ..Recorded::default() }.with((
            self.status,
            self.took_effect.map(axum::Extension),
            body,
        ))
    }
}

impl From<AuthError> for ApiError {
    fn from(error: AuthError) -> Self {
        Self::new(error.status(), error)
    }
}

impl From<EditorError> for ApiError {
    fn from(error: EditorError) -> Self {
        let status = match error {
            EditorError::Invalid(_) => StatusCode::BAD_REQUEST,
            EditorError::NotFound(_) => StatusCode::NOT_FOUND,
            EditorError::Conflict(_) | EditorError::NotInForce(_) => StatusCode::CONFLICT,
            EditorError::Outdated => StatusCode::PRECONDITION_FAILED,
            EditorError::Registry(_) => StatusCode::BAD_GATEWAY,
            EditorError::Failed(_) => StatusCode::INTERNAL_SERVER_ERROR,
        };
        let took_effect = matches!(error, EditorError::NotInForce(_)).then_some(TookEffect);
        Self { took_effect, ..Self::new(status, error) }
    }
}

impl From<StoreError> for ApiError {
    fn from(error: StoreError) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, error)
    }
}

impl From<std::io::Error> for ApiError {
    fn from(error: std::io::Error) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, error)
    }
}

impl From<mcpool::ConfigError> for ApiError {
    fn from(error: mcpool::ConfigError) -> Self {
        error.diagnostic().into()
    }
}

impl From<&mcpool::Diagnostic> for ApiError {
    fn from(diagnostic: &mcpool::Diagnostic) -> Self {
        Self::invalid(without_line(diagnostic))
    }
}

/// A diagnostic's text without its line number, which is always 1: a spec is read as one line,
/// whatever the request looked like.
pub(super) fn without_line(diagnostic: &mcpool::Diagnostic) -> String {
    diagnostic.summary().trim_start_matches("line 1: ").to_owned()
}

impl From<IssueError> for ApiError {
    fn from(error: IssueError) -> Self {
        match error {
            IssueError::Store(error) => error.into(),
            IssueError::UnknownAgent(_) => Self::new(StatusCode::NOT_FOUND, error),
            IssueError::Name(_) | IssueError::Useless | IssueError::Groups => Self::invalid(error),
        }
    }
}
