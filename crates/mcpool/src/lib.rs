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

mod base;
pub mod blocking;
mod caller;
mod catalog;
mod config;
mod credentials;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzzing;
#[doc(hidden)]
pub mod internal;
mod llm;
mod net;
mod pool;
mod process;
mod screening;
mod shared_io;
mod toolset;
mod transport;
mod upstream;

/// The attribute that implementations of this crate's traits need.
pub use async_trait::async_trait;
pub use base::error::{BoxError, Error, Failure, FailureKind};
pub use base::provider::{Provider, UnknownProvider};
pub use base::tool_result::ToolResult;
pub use caller::{
    Approver, CallContext, Elicitation, Elicited, Elicitor, Handlers, LogLevel, LogMessage,
    Progress, Roots, Sampler,
};
pub use catalog::search::Download;
pub use catalog::{Listed, PromptResult, ResourceResult, Tool};
pub use config::{AgentSpec, Config, ConfigError, Diagnostic, Limits, ServerConfig};
pub use credentials::{Login, LoginError, LoginOptions, LoginStep, TokenStore};
pub use llm::{Image, OpenAiSampler, Rendered, Renderer};
pub use pool::{Agent, Canceller, Event, Events, Pool, PoolBuilder, Request};
pub use screening::{Finding, PinChange, PinKey, PinStore};
pub use toolset::{Changes, SavedToolset, Toolset, ToolsetBuilder, Withheld};
pub use upstream::{CatalogCache, ElicitationCounts, SamplingCounts, ServerState, ServerStatus};
