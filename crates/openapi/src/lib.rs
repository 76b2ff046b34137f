//! Turns the operations of an OpenAPI 3.0 or 3.1 document into MCP tools, a tool's arguments into
//! an HTTP request, and a response into a tool's result.
//!
//! It does no I/O, and a request names only a path: the origin is the caller's to choose, whatever
//! the document says. This crate is a part of mcpool, and not of its public API.

mod api;
mod body;
mod document;
mod error;
mod operation;
mod request;
mod response;
mod schema;
mod style;
#[cfg(test)]
mod tests;

pub use api::Api;
pub use error::{ArgumentError, DocumentError};
pub use operation::{Configured, Operation};
pub use request::Request;
pub use response::{error_result, result};
