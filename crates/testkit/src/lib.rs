//! Scripted MCP servers, a raw client and a harness for the `mcpool` binary.
//!
//! Nothing here shares code with mcpool, so a mistake in one shows up against the other. Failures
//! panic: the callers are tests.
//!
//! ```no_run
//! use mcpool_testkit::{Home, Script, Server, Step, plan};
//! use serde_json::json;
//!
//! # async fn example() {
//! let server = Server::stdio(Script::legacy());
//! let home = Home::new("target/debug/mcpool", json!({"mcp_servers": {"s": server.entry()}}));
//! let gateway = home.serve().await;
//!
//! let reply = gateway.modern().call("s__echo", plan("once", [Step::Die])).await;
//! assert_eq!(reply.failure(), Some("outcome_unknown"));
//! assert_eq!(server.ledger().runs("once"), 1);
//! # }
//! ```
//!
//! A stdio server is the running executable, started again: any test that links this crate can
//! put [`Server::entry`] in a config, with nothing else to build.

pub mod chaos;
mod client;
mod harness;
pub mod http;
mod ledger;
pub mod manual;
mod message;
mod mock_api;
mod oauth;
pub mod process;
mod proxy;
mod script;
mod server;
mod wait;

pub use client::{Client, ClientKind, ClientOptions, Pending, Via};
pub use harness::{ADMIN_TOKEN, Gateway, Home, Output};
pub use ledger::{Event, Launch, Ledger, Received};
pub use message::{Message, merged};
pub use mock_api::MockApi;
pub use oauth::{OAuthServer, OAuthState};
pub use proxy::{Certificates, Proxy};
pub use script::{Era, MODERN_VERSION, Quirk, STEPS_KEY, Script, Step, plan, tool};
pub use server::{Server, ServerKind, Transport};
pub use wait::{WAIT_LIMIT, eventually, retry, until, within, within_observing};

#[cfg(test)]
mod tests;
