//! MCP messages, framing and era translation, without I/O and without a clock.
//!
//! A [`Message`] is its bytes plus the spans of the few fields that routing reads. An [`Edit`]
//! splices new values in, so everything else passes unchanged.
//!
//! This crate serves the other mcpool crates and changes with them. Depend on `mcpool` instead.

mod build;
pub mod code;
mod edit;
mod error;
mod frame;
pub mod framing;
pub mod headers;
pub mod json;
mod key;
mod message;
mod method;
mod scan;
mod version;

#[cfg(test)]
mod tests;

pub use build::{RpcError, notification, request, result};
pub use edit::Edit;
pub use error::WireError;
pub use frame::{Frame, FrameBuilder};
pub use key::Key;
pub use message::{Kind, Message};
pub use method::{LogLevel, Method, TASKS_EXTENSION};
pub use version::{Era, Version};

/// The limits on one message.
#[derive(Clone, Copy, Debug)]
pub struct Bounds {
    /// The greatest length, in bytes.
    pub bytes: usize,
    /// The deepest nesting of objects and arrays.
    pub depth: usize,
}
