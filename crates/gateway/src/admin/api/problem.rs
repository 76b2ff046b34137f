//! How the API says no.

use std::fmt::Display;

use axum::Json;
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use mcpool_store::StoreError;
use serde_json::json;

use crate::auth::tokens::IssueError;

pub(crate) type Answer<T = Response> = Result<T, Problem>;

/// It is sent as `{"error": message}`.
pub(crate) struct Problem {
    status: StatusCode,
    message: String,
}

impl Problem {
    pub fn new(status: StatusCode, message: impl Display) -> Self {
        Self { status, message: message.to_string() }
    }

    pub fn invalid(message: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn no_such(kind: &str, id: &str) -> Self {
        Self::new(StatusCode::NOT_FOUND, format_args!("there is no {kind} {id:?}"))
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        (self.status, Json(json!({"error": self.message}))).into_response()
    }
}

impl From<StoreError> for Problem {
    fn from(error: StoreError) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, error)
    }
}

impl From<std::io::Error> for Problem {
    fn from(error: std::io::Error) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, error)
    }
}

impl From<mcpool::ConfigError> for Problem {
    fn from(error: mcpool::ConfigError) -> Self {
        error.diagnostic().into()
    }
}

impl From<&mcpool::Diagnostic> for Problem {
    fn from(fault: &mcpool::Diagnostic) -> Self {
        Self::invalid(without_line(fault))
    }
}

/// A spec is read as one line, whatever the request looked like.
pub(super) fn without_line(diagnostic: &mcpool::Diagnostic) -> String {
    diagnostic.summary().trim_start_matches("line 1: ").to_owned()
}

impl From<IssueError> for Problem {
    fn from(error: IssueError) -> Self {
        match error {
            IssueError::Store(error) => error.into(),
            IssueError::UnknownAgent(_) => Self::new(StatusCode::NOT_FOUND, error),
            IssueError::Name(_) => Self::invalid(error),
        }
    }
}
