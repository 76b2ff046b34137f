//! Connects to many MCP servers, keeps them healthy and shares them among agents.
//!
//! ```no_run
//! # async fn run() -> Result<(), Box<dyn std::error::Error>> {
//! let pool = mcpool::Pool::new(mcpool::Config::load("mcpool.yaml")?);
//! let agent = pool.agent("default")?;
//! for tool in agent.list_tools().await {
//!     println!("{} from {}", tool.name(), tool.server());
//! }
//! let result = agent.call_tool("git", "git_log", serde_json::json!({"repo_path": "."})).await?;
//! println!("{}", result.text());
//! pool.shutdown().await;
//! # Ok(()) }
//! ```

pub mod blocking;
mod budget;
mod cache;
mod caller;
mod catalog;
mod config;
mod consent;
mod credentials;
mod error;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzzing;
mod gate;
mod guard;
mod handlers;
#[doc(hidden)]
pub mod internal;
mod packages;
mod pool;
mod process;
mod provider;
mod random;
mod redact;
mod services;
mod text;
mod tool;
mod toolset;
mod transport;
mod upstream;
mod webhook;

/// For the traits that a host implements.
pub use async_trait::async_trait;
pub use cache::CatalogCache;
pub use config::{AgentSpec, Config, ConfigError, Diagnostic, Limits, ServerConfig};
pub use credentials::{Login, LoginError, LoginOptions, LoginStep, TokenStore};
pub use error::{BoxError, Error, Failure, FailureKind};
pub use guard::{Finding, PinChange, PinKey, PinStore};
pub use handlers::{
    Approver, CallContext, Elicitation, Elicited, Elicitor, Handlers, OpenAiSampler, Roots, Sampler,
};
pub use pool::{Agent, Event, Events, Pool, PoolBuilder};
pub use provider::{Provider, UnknownProvider};
pub use tool::{Tool, ToolResult};
pub use toolset::{
    Changes, Image, Rendered, Renderer, SavedToolset, Toolset, ToolsetBuilder, Withheld,
};
pub use upstream::{ElicitationCounts, SamplingCounts, ServerState, ServerStatus};
