//! Connects to many MCP servers, keeps them healthy and shares them among agents.

mod cache;
mod config;
#[doc(hidden)]
pub mod internal;
mod process;
mod redact;

pub use cache::{CacheError, CatalogCache};
pub use config::{AgentSpec, Config, ConfigError, Diagnostic, Limits, ServerConfig};
