//! Connects to many MCP servers, keeps them healthy and shares them among agents.

mod cache;
mod config;

pub use cache::{CacheError, CatalogCache};
