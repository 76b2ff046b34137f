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

mod budget;
mod cache;
mod caller;
mod catalog;
mod config;
mod error;
#[doc(hidden)]
pub mod internal;
mod pool;
mod process;
mod redact;
mod services;
mod tool;
mod transport;
mod upstream;

pub use cache::{CacheError, CatalogCache};
pub use config::{AgentSpec, Config, ConfigError, Diagnostic, Limits, ServerConfig};
pub use error::{Error, Failure, FailureKind};
pub use pool::{Agent, Pool, PoolBuilder};
pub use tool::{Tool, ToolResult};
pub use upstream::{ServerState, ServerStatus};
