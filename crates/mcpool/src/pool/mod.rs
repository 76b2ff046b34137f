//! Agents, and the upstreams that they share.

mod accounts;
mod agent;
mod edit;
mod events;
mod eviction;
mod fallback_sampler;
mod followed;
mod interceptor;
mod links;
mod listeners;
mod local_caller;
mod lookup;
mod passage;
mod pins;
mod place;
mod plan;
mod presentation;
mod probe;
mod registry;
mod route;
mod view;

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use futures_util::future::join_all;
use parking_lot::{Mutex, RwLock};

pub use self::accounts::Link;
pub use self::agent::Agent;
use self::agent::AgentCore;
pub use self::events::{Event, Events};
use self::eviction::WarmAgents;
pub use self::interceptor::InterceptorFactory;
pub use self::interceptor::{CallerContext, Identity, Interceptor, Origin, PolicyRequest};
pub use self::listeners::{Listener, Watch};
use self::plan::Plan;
pub use self::presentation::Presented;
pub use self::probe::EndpointHint;
use self::registry::{Registry, Scope};
pub use self::route::Route;
use crate::base::error::Error;
use crate::config::{AgentSpec, Config, Limits};
use crate::credentials::{LoginStore, MemoryTokenStore, TokenStore};
use crate::process::{Grounds, Spawner};
use crate::screening::{MemoryPinStore, PinStore, Pins};
use crate::shared_io::SharedIo;
use crate::upstream::{CatalogCache, MemoryCache, ServerStatus, Upstream, UpstreamDependencies};

/// How long shutdown waits for last errands, such as a write to the cache.
const ERRANDS_WAIT: Duration = Duration::from_secs(5);

struct Shared {
    config: ArcSwap<Config>,
    registry: Registry,
    log_dir: Option<PathBuf>,
    engine: Mutex<Option<Arc<dyn InterceptorFactory>>>,
    agents: RwLock<BTreeMap<String, Arc<AgentCore>>>,
    warm: Mutex<WarmAgents>,
    /// Orders changes of the set of agents, without holding up lookups.
    changing: Mutex<()>,
}

/// Connects to many MCP servers, keeps them healthy and shares them among agents.
///
/// Nothing starts until an agent is used. Clones share one pool; its servers stop on
/// [`shutdown`](Self::shutdown), or when the last clone and the last [`Agent`] are dropped.
#[derive(Clone)]
pub struct Pool(Arc<Shared>);

/// Sets up a [`Pool`].
#[must_use]
pub struct PoolBuilder {
    config: Config,
    cache: Arc<dyn CatalogCache>,
    tokens: Arc<dyn TokenStore>,
    log_dir: Option<PathBuf>,
    pins: Pins,
    grounds: Grounds,
}

impl PoolBuilder {
    /// Where lazy servers' lists are kept. The default lives in memory.
    pub fn cache(self, cache: impl CatalogCache) -> Self {
        Self { cache: Arc::new(cache), ..self }
    }

    /// Where logins are kept. The default lives in memory.
    pub fn tokens(self, tokens: impl TokenStore) -> Self {
        Self { tokens: Arc::new(tokens), ..self }
    }

    /// Where each server's stderr is logged. By default only its last lines are kept, for errors.
    pub fn log_dir(self, dir: impl Into<PathBuf>) -> Self {
        Self { log_dir: Some(dir.into()), ..self }
    }

    /// Where pinned definitions are kept. The default lives in memory, so it notices only the
    /// changes that come while this process runs.
    pub fn pins(self, store: impl PinStore) -> Self {
        Self { pins: Pins(Arc::new(store)), ..self }
    }

    /// Where sandboxed servers keep their packages. By default they are deleted with the pool.
    pub fn sandbox_dir(mut self, dir: impl Into<PathBuf>) -> Self {
        self.grounds.cache_dir = Some(dir.into());
        self
    }

    /// A path that no sandbox may open. A server whose sandbox would does not start.
    pub fn hide_from_sandboxes(mut self, path: impl Into<PathBuf>) -> Self {
        self.grounds.hidden.push(path.into());
        self
    }

    /// The pool.
    pub fn build(self) -> Pool {
        let mut spawner = Spawner::new(self.log_dir.clone());
        spawner.grounds = self.grounds;
        let io = Arc::new(SharedIo::new(self.config.limits().clone(), spawner));
        let deps = Arc::new(UpstreamDependencies::new(io, self.cache, self.pins));
        let pool = Pool(Arc::new(Shared {
            config: ArcSwap::default(),
            log_dir: self.log_dir,
            registry: Registry::new(deps, LoginStore::new(self.tokens)),
            engine: Mutex::default(),
            agents: RwLock::default(),
            warm: Mutex::default(),
            changing: Mutex::default(),
        }));
        pool.reload(self.config);
        pool
    }
}

impl Pool {
    /// A pool with the agents and servers of `config`.
    pub fn new(config: Config) -> Self {
        Self::builder(config).build()
    }

    /// A pool with a persistent cache or logs.
    pub fn builder(config: Config) -> PoolBuilder {
        PoolBuilder {
            config,
            cache: Arc::new(MemoryCache::default()),
            tokens: Arc::new(MemoryTokenStore::default()),
            log_dir: None,
            pins: Pins(Arc::new(MemoryPinStore::default())),
            grounds: Grounds::default(),
        }
    }

    /// The agent of this name. The top level of the config is the agent `default`.
    pub fn agent(&self, name: &str) -> Result<Agent, Error> {
        let core = self
            .0
            .agents
            .read()
            .get(name)
            .cloned()
            .ok_or_else(|| Error::UnknownAgent(name.to_owned()))?;
        Ok(Agent {
            identity: None,
            shared: self.0.clone(),
            core,
            scope: Scope::default(),
            handlers: Default::default(),
        })
    }

    /// Adds an agent or changes it. Only the servers that changed restart, and their calls in
    /// flight finish on the old ones.
    pub fn put_agent(&self, name: &str, spec: AgentSpec) -> Result<Agent, Error> {
        let _changing = self.0.changing.lock();
        let config = self.0.config.load();
        if config.agent(name).is_some() {
            return Err(Error::ConfiguredAgent(name.to_owned()));
        }
        self.plan_agent(name, Some(spec), &config);
        self.agent(name)
    }

    /// Replaces the config, as [`put_agent`](Self::put_agent) does for each of its agents.
    /// `limits` keep the values that the pool began with.
    pub fn reload(&self, config: Config) {
        let _changing = self.0.changing.lock();
        self.apply(Arc::new(config));
    }

    /// Puts every agent, now and later, behind the gates of `engine`.
    #[doc(hidden)]
    pub fn attach(&self, engine: Arc<dyn InterceptorFactory>) {
        let _changing = self.0.changing.lock();
        *self.0.engine.lock() = Some(engine);
        self.apply(self.config());
    }

    /// The engine that is attached.
    #[doc(hidden)]
    pub fn interceptor_factory(&self) -> Option<Arc<dyn InterceptorFactory>> {
        self.0.engine.lock().clone()
    }

    /// The caller holds `changing`.
    fn apply(&self, config: Arc<Config>) {
        self.0.config.store(config.clone());
        self.0.registry.deps.osv.configure(config.settings().osv.clone());
        *self.0.registry.deps.io.spawner.grounds.config_files.lock() = config.files().to_vec();
        // Held until the end, so that a shared server that moves between agents runs on.
        let _leases = self.0.registry.all();
        for name in config.agent_names() {
            self.plan_agent(name, None, &config);
        }
        for agent in self.all_agents().iter().filter(|agent| config.agent(&agent.name).is_none()) {
            let put = agent.state.lock().put.clone();
            match put {
                Some(spec) => self.plan_agent(&agent.name, Some(spec), &config),
                None => self.remove(agent),
            }
        }
    }

    /// The config in force.
    pub fn config(&self) -> Arc<Config> {
        self.0.config.load_full()
    }

    /// The limits in force.
    pub fn limits(&self) -> &Limits {
        &self.0.registry.deps.io.limits
    }

    /// Where the servers' stderr is logged.
    #[doc(hidden)]
    pub fn log_dir(&self) -> Option<&Path> {
        self.0.log_dir.as_deref()
    }

    /// Every agent's servers. It starts none.
    pub fn status(&self) -> Vec<ServerStatus> {
        self.all_agents().iter().flat_map(|agent| agent.status()).collect()
    }

    /// Stops an agent's servers, after their calls or `limits.drain`. An agent that was put is
    /// forgotten; one from the config starts again when it is next used.
    pub async fn shutdown_agent(&self, name: &str) {
        let mut upstreams: Vec<_> = {
            let _changing = self.0.changing.lock();
            let Ok(Agent { core, .. }) = self.agent(name) else { return };
            let views = core.cool();
            if self.0.config.load().agent(name).is_none() {
                self.remove(&core);
            }
            views.iter().flat_map(|view| &view.seats).map(|seat| seat.upstream.clone()).collect()
        };
        upstreams.retain(|upstream| !upstream.is_watched());
        self.stop(&upstreams, self.limits().drain).await;
    }

    /// Stops every server, after its calls or `limits.drain`, and forgets every agent.
    pub async fn shutdown(&self) {
        self.shut_down(self.limits().drain).await;
    }

    /// Like [`shutdown`](Self::shutdown), but the calls in flight fail at once.
    pub async fn shutdown_now(&self) {
        self.shut_down(Duration::ZERO).await;
    }

    async fn shut_down(&self, drain: Duration) {
        let upstreams = self.0.registry.all();
        self.all_agents().iter().for_each(|agent| self.remove(agent));
        self.stop(&upstreams, drain).await;
        let io = &self.0.registry.deps.io;
        io.tasks.close();
        let _ = tokio::time::timeout(ERRANDS_WAIT, io.tasks.wait()).await;
        io.spawner.drained().await;
    }

    async fn stop(&self, upstreams: &[Arc<Upstream>], drain: Duration) {
        let stops = upstreams.iter().map(|upstream| async {
            upstream.drain(drain).await;
            // Another agent may have taken it up in the meantime.
            if !upstream.is_watched() {
                upstream.stop().await;
            }
        });
        join_all(stops).await;
    }

    fn plan_agent(&self, name: &str, put: Option<AgentSpec>, config: &Arc<Config>) {
        let spec = put.clone().map(|spec| config.with_defaults(spec));
        let Some(spec) = spec.as_ref().or_else(|| config.agent(name)) else { return };
        let core = self.agent(name).map_or_else(|_| AgentCore::new(name), |agent| agent.core);
        core.state.lock().put = put;
        let gate = match self.interceptor_factory() {
            Some(engine) => Some(engine.interceptor(config, name, spec)),
            None => interceptor::without_engine(config, spec),
        };
        core.replan(&self.0, Arc::new(Plan::new(spec, config, gate)));
        self.0.agents.write().insert(name.to_owned(), core);
    }

    fn remove(&self, agent: &AgentCore) {
        self.0.agents.write().remove(&agent.name);
        agent.state.lock().plan = None;
        agent.cool();
        agent.listeners.stirred.notify_waiters();
    }

    fn all_agents(&self) -> Vec<Arc<AgentCore>> {
        self.0.agents.read().values().cloned().collect()
    }
}

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.agents.read().keys()).finish()
    }
}
