//! Errors on their way to Python, where `mcpool.errors` has a class for each kind.

use std::fmt::Display;

use mcpool::{ConfigError, Error, LoginError};
use mcpool_store::{HomeError, StoreError};
use pyo3::prelude::*;
use serde_json::json;

/// An error's kind, its message, and its other attributes as a JSON object.
pub struct Raised {
    kind: &'static str,
    message: String,
    attributes: String,
}

impl Raised {
    pub fn new(kind: &'static str, message: impl Display) -> Self {
        Self { kind, message: message.to_string(), attributes: "{}".to_owned() }
    }

    pub fn invalid(message: impl Display) -> Self {
        Self::new("invalid_request", message)
    }

    pub fn into_exception(self, py: Python<'_>) -> PyResult<Bound<'_, PyAny>> {
        let errors = py.import("mcpool.errors")?;
        errors.call_method1("_from_native", (self.kind, self.message, self.attributes))
    }
}

impl From<Raised> for PyErr {
    fn from(raised: Raised) -> Self {
        Python::attach(|py| raised.into_exception(py).map_or_else(|it| it, PyErr::from_value))
    }
}

impl From<Error> for Raised {
    fn from(error: Error) -> Self {
        let kind = match &error {
            Error::Failed(failure) => {
                let retry_after = failure.retry_after().map(|wait| wait.as_secs_f64());
                let attributes = json!({"server": failure.server(), "retry_after": retry_after});
                let attributes = attributes.to_string();
                return Self { attributes, ..Self::new(failure.kind().as_str(), failure) };
            }
            Error::Server { code, message, data, .. } => {
                let (message, data) = (json!(message), data.as_deref().unwrap_or("null"));
                let attributes = format!(r#"{{"code":{code},"message":{message},"data":{data}}}"#);
                return Self { attributes, ..Self::new("server", error) };
            }
            Error::UnknownAgent(_) => "unknown_agent",
            Error::UnknownServer(_) => "unknown_server",
            Error::UnknownTool(_) => "unknown_tool",
            Error::UnknownPrompt(_) => "unknown_prompt",
            Error::UnknownResource(_) => "unknown_resource",
            Error::TooManyTools { .. } => "too_many_tools",
            Error::ConfiguredAgent(_) => "config",
            Error::Search(_) => {
                let attributes = json!({"server": null, "retry_after": null}).to_string();
                return Self { attributes, ..Self::new("unavailable", error) };
            }
            _ => "invalid_request",
        };
        Self::new(kind, error)
    }
}

impl From<LoginError> for Raised {
    fn from(error: LoginError) -> Self {
        match error {
            LoginError::Pool(error) => error.into(),
            error => Self::new("login", error),
        }
    }
}

impl From<ConfigError> for Raised {
    fn from(error: ConfigError) -> Self {
        Self::new("config", error)
    }
}

impl From<StoreError> for Raised {
    fn from(error: StoreError) -> Self {
        Self::new("store", error)
    }
}

impl From<HomeError> for Raised {
    fn from(error: HomeError) -> Self {
        Self::new("store", error)
    }
}

impl From<serde_json::Error> for Raised {
    fn from(error: serde_json::Error) -> Self {
        Self::invalid(error)
    }
}
