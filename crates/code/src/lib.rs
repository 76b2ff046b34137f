//! Runs a model's JavaScript in QuickJS, and describes tools to it as TypeScript.
//!
//! A script can compute, print and ask for calls, and nothing else: the engine is given no files,
//! network, environment, timers or modules. The host makes the calls. This crate is a part of
//! mcpool, and not of its public API.

mod allocator;
mod engine;
mod limits;
mod script;
mod signature;
#[cfg(test)]
mod tests;
mod usage;

pub use engine::{Call, Event, Settlement};
pub use limits::{Limits, ScriptError};
pub use script::Script;
pub use signature::signature;
