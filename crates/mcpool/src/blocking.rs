//! The pool for programs without an async runtime.
//!
//! ```no_run
//! use mcpool::{Config, Provider, blocking::Pool};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let reply = serde_json::Value::Null;
//! let pool = Pool::new(Config::load("mcpool.yaml")?)?;
//! let tools = pool.agent("default")?.toolset(Provider::OpenAi)?;
//! let definitions = tools.definitions();
//! let messages = tools.run(&reply);
//! # Ok(()) }
//! ```
//!
//! Each type dereferences to its async twin, for the methods that do not wait. Anything else that
//! is async runs through [`Pool::block_on`].

use std::io;
use std::ops::Deref;
use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;
use tokio::runtime::{Builder, Handle, Runtime};

use crate::base::error::Error;
use crate::base::provider::Provider;
use crate::base::tool_result::ToolResult;
use crate::caller::Handlers;
use crate::catalog::Tool;
use crate::config::{AgentSpec, Config};
use crate::llm::Rendered;
use crate::pool;
use crate::toolset::{self, Changes, ToolsetBuilder};

/// A pool with the runtime that drives it. The runtime's one thread supervises the servers between
/// calls too.
#[derive(Debug)]
struct PoolRuntime {
    pool: pool::Pool,
    handle: Handle,
    /// `None` only while the value is dropped.
    runtime: Option<Runtime>,
}

impl PoolRuntime {
    fn block_on<T: Send>(&self, work: impl IntoFuture<Output = T> + Send) -> T {
        let run = || self.handle.block_on(work.into_future());
        if Handle::try_current().is_err() {
            return run();
        }
        // Tokio refuses to block a thread that runs async code.
        let joined = std::thread::scope(|scope| scope.spawn(run).join());
        joined.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

impl Drop for PoolRuntime {
    fn drop(&mut self) {
        self.block_on(self.pool.shutdown());
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

/// A [`Pool`](crate::Pool) with a thread of its own. Its servers stop, and are waited for, when
/// the last pool, agent and toolset are dropped.
#[derive(Clone, Debug)]
pub struct Pool(Arc<PoolRuntime>);

impl Pool {
    /// A pool with the agents and servers of `config`.
    pub fn new(config: Config) -> io::Result<Self> {
        Self::wrap(pool::Pool::new(config))
    }

    /// Takes over a pool that was set up with a [builder](crate::Pool::builder).
    pub fn wrap(pool: pool::Pool) -> io::Result<Self> {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        Ok(Self(Arc::new(PoolRuntime {
            pool,
            handle: runtime.handle().clone(),
            runtime: Some(runtime),
        })))
    }

    /// See [`Pool::agent`](crate::Pool::agent).
    pub fn agent(&self, name: &str) -> Result<Agent, Error> {
        Ok(Agent { agent: self.0.pool.agent(name)?, runtime: self.0.clone() })
    }

    /// See [`Pool::put_agent`](crate::Pool::put_agent).
    pub fn put_agent(&self, name: &str, spec: AgentSpec) -> Result<Agent, Error> {
        Ok(Agent { agent: self.0.pool.put_agent(name, spec)?, runtime: self.0.clone() })
    }

    /// See [`Pool::shutdown_agent`](crate::Pool::shutdown_agent).
    pub fn shutdown_agent(&self, name: &str) {
        self.block_on(self.0.pool.shutdown_agent(name));
    }

    /// See [`Pool::shutdown`](crate::Pool::shutdown).
    pub fn shutdown(&self) {
        self.block_on(self.0.pool.shutdown());
    }

    /// Waits for any future of this crate.
    pub fn block_on<T: Send>(&self, work: impl IntoFuture<Output = T> + Send) -> T {
        self.0.block_on(work)
    }
}

impl Deref for Pool {
    type Target = pool::Pool;

    fn deref(&self) -> &pool::Pool {
        &self.0.pool
    }
}

/// An [`Agent`](crate::Agent) whose methods block.
#[derive(Clone, Debug)]
pub struct Agent {
    agent: pool::Agent,
    runtime: Arc<PoolRuntime>,
}

impl Agent {
    /// See [`Agent::for_user`](crate::Agent::for_user).
    #[must_use]
    pub fn for_user(&self, user: &str) -> Self {
        Self { agent: self.agent.for_user(user), runtime: self.runtime.clone() }
    }

    /// See [`Agent::for_session`](crate::Agent::for_session).
    #[must_use]
    pub fn for_session(&self, session: &str) -> Self {
        Self { agent: self.agent.for_session(session), runtime: self.runtime.clone() }
    }

    /// See [`Agent::with_handlers`](crate::Agent::with_handlers).
    #[must_use]
    pub fn with_handlers(&self, handlers: Handlers) -> Self {
        Self { agent: self.agent.with_handlers(handlers), runtime: self.runtime.clone() }
    }

    /// See [`Agent::warm`](crate::Agent::warm).
    pub fn warm(&self) -> Result<(), Error> {
        self.runtime.block_on(async { self.agent.warm() })
    }

    /// See [`Agent::reconnect`](crate::Agent::reconnect).
    pub fn reconnect(&self, server: &str) -> Result<(), Error> {
        self.runtime.block_on(async { self.agent.reconnect(server) })
    }

    /// See [`Agent::list_tools`](crate::Agent::list_tools).
    pub fn list_tools(&self) -> Vec<Tool> {
        self.runtime.block_on(self.agent.list_tools())
    }

    /// See [`Agent::wait_for_search`](crate::Agent::wait_for_search).
    pub fn wait_for_search(&self) -> Result<(), Error> {
        self.runtime.block_on(self.agent.wait_for_search())
    }

    /// See [`Agent::call_tool`](crate::Agent::call_tool).
    pub fn call_tool(
        &self,
        server: &str,
        tool: &str,
        arguments: impl Serialize + Send,
    ) -> Result<ToolResult, Error> {
        self.runtime.block_on(self.agent.call_tool(server, tool, arguments))
    }

    /// Waits for a [`Request`](crate::Request), or for any other future of this crate:
    /// `agent.wait(agent.call(name, arguments).timeout(limit))`.
    pub fn wait<T: Send>(&self, work: impl IntoFuture<Output = T> + Send) -> T {
        self.runtime.block_on(work)
    }

    /// See [`Agent::toolset`](crate::Agent::toolset).
    pub fn toolset(&self, provider: Provider) -> Result<Toolset, Error> {
        self.toolset_with(provider, |builder| builder)
    }

    /// A toolset with the options that `choose` sets.
    pub fn toolset_with(
        &self,
        provider: Provider,
        choose: impl FnOnce(ToolsetBuilder) -> ToolsetBuilder,
    ) -> Result<Toolset, Error> {
        let toolset = self.runtime.block_on(choose(self.agent.toolset(provider)))?;
        Ok(Toolset { toolset, runtime: self.runtime.clone() })
    }
}

impl Deref for Agent {
    type Target = pool::Agent;

    fn deref(&self) -> &pool::Agent {
        &self.agent
    }
}

/// A [`Toolset`](crate::Toolset) whose methods block.
#[derive(Debug)]
pub struct Toolset {
    toolset: toolset::Toolset,
    runtime: Arc<PoolRuntime>,
}

impl Toolset {
    /// See [`Toolset::run`](crate::Toolset::run).
    pub fn run(&self, reply: &Value) -> Vec<Value> {
        self.runtime.block_on(self.toolset.run(reply))
    }

    /// See [`Toolset::run_with`](crate::Toolset::run_with).
    pub fn run_with(
        &self,
        reply: &Value,
        host: impl Fn(String, Value) -> Rendered + Sync,
    ) -> Vec<Value> {
        let host = |name, arguments| std::future::ready(host(name, arguments));
        self.runtime.block_on(self.toolset.run_with(reply, host))
    }

    /// See [`Toolset::call`](crate::Toolset::call).
    pub fn call(&self, name: &str, arguments: &str, call_id: Option<&str>) -> Rendered {
        self.runtime.block_on(self.toolset.call(name, arguments, call_id))
    }

    /// See [`Toolset::refresh`](crate::Toolset::refresh).
    pub fn refresh(&mut self) -> Result<Changes, Error> {
        self.runtime.block_on(self.toolset.refresh())
    }

    /// See [`Toolset::refresh_definitions`](crate::Toolset::refresh_definitions).
    pub fn refresh_definitions(&mut self) -> Result<Changes, Error> {
        self.runtime.block_on(self.toolset.refresh_definitions())
    }
}

impl Deref for Toolset {
    type Target = toolset::Toolset;

    fn deref(&self) -> &toolset::Toolset {
        &self.toolset
    }
}
