//! The pool: its agents, the upstreams that they share, and the route from a name to a server.
//!
//! An agent's spec becomes a `plan`. For each user or session that needs servers of its own, the
//! plan is opened as a `view`, which leases upstreams from the `registry`. A lookup in a view gives
//! a `route`, and every request leaves through [`Route::send`], after its `checks`.

mod agent;
mod checks;
mod client_env;
mod events;
mod eviction;
mod fallback_sampler;
mod interceptor;
mod listeners;
mod local_caller;
mod logins;
mod pins;
mod plan;
mod probe;
mod registered_agent;
mod registry;
mod renewal;
mod route;
mod subscription_index;
mod view;

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use futures_util::future::join_all;
use parking_lot::{Mutex, RwLock};

use self::agent::ScriptPermits;
pub use self::agent::{Agent, Canceller, Request, ResolvedCall};
pub use self::agent::{OfferedTool, ToolState};
pub use self::client_env::{LocalClient, LocalClientKind};
pub use self::events::{Event, Events};
use self::eviction::WarmAgents;
pub use self::interceptor::InterceptorFactory;
pub use self::interceptor::{CallerContext, Identity, Interceptor, PolicyRequest, TaskOrigin};
pub use self::listeners::{Listener, ListenerRegistration};
pub use self::logins::LoginLinkTarget;
use self::plan::AgentPlan;
pub use self::probe::EndpointHint;
use self::registered_agent::RegisteredAgent;
use self::registry::{Registry, Scope};
pub use self::route::Route;
use crate::base::error::Error;
use crate::base::thread_safe::thread_safe;
use crate::catalog::search::{Download, Meanings, SearchHost};
use crate::config::{AgentSpec, Config, Limits};
use crate::credentials::{LoginStore, MemoryTokenStore, TokenStore};
use crate::process::{SandboxPaths, Spawner};
use crate::screening::{MemoryPinStore, PinStore, Pins};
use crate::shared_io::SharedIo;
use crate::upstream::{CatalogCache, MemoryCache, ServerStatus, Upstream, UpstreamDependencies};

/// How long shutdown waits for background tasks, such as a write to the cache.
const BACKGROUND_TASKS_WAIT: Duration = Duration::from_secs(5);

/// What all clones of a [`Pool`] and its agents' handles point to.
struct PoolState {
    config: ArcSwap<Config>,
    registry: Registry,
    log_dir: Option<PathBuf>,
    interceptor_factory: Mutex<Option<Arc<dyn InterceptorFactory>>>,
    agents: RwLock<BTreeMap<String, Arc<RegisteredAgent>>>,
    warm: Arc<WarmAgents>,
    /// Held while the set of agents or a spec changes, so that changes come one at a time. Lookups
    /// do not take it.
    changing: Mutex<()>,
    /// Makes the ids of sessions' clients, so that nobody can choose two names that collide.
    session_hasher: std::hash::RandomState,
    meanings: Meanings,
    scripts: ScriptPermits,
}

thread_safe!(
    PoolState: config registry log_dir interceptor_factory agents warm changing session_hasher
    meanings scripts
);

/// Connects to many MCP servers, keeps them healthy and shares them among agents.
///
/// Nothing starts until an agent is used. Clones share one pool; its servers stop on
/// [`shutdown`](Self::shutdown), or when the last clone and the last [`Agent`] are dropped.
#[derive(Clone)]
pub struct Pool(Arc<PoolState>);

/// Sets up a [`Pool`].
#[must_use]
pub struct PoolBuilder {
    config: Config,
    cache: Arc<dyn CatalogCache>,
    tokens: Arc<dyn TokenStore>,
    log_dir: Option<PathBuf>,
    pins: Pins,
    sandbox_paths: SandboxPaths,
    search: SearchHost,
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
        self.sandbox_paths.cache_dir = Some(dir.into());
        self
    }

    /// A path that no sandbox may open. A server whose sandbox would does not start.
    pub fn hide_from_sandboxes(mut self, path: impl Into<PathBuf>) -> Self {
        self.sandbox_paths.hidden.push(path.into());
        self
    }

    /// Where search by meaning keeps its models and vectors. The default is `mcpool/search` in the
    /// user's folder for caches.
    pub fn search_dir(mut self, dir: impl Into<PathBuf>) -> Self {
        self.search.dir = Some(dir.into());
        self
    }

    /// Takes the progress of the download of the model in `search`. It must not block.
    pub fn on_download(mut self, handler: impl Fn(Download<'_>) + Send + Sync + 'static) -> Self {
        self.search.on_download = Some(Arc::new(handler));
        self
    }

    /// Makes the pool. No server starts yet.
    pub fn build(self) -> Pool {
        let mut spawner = Spawner::new(self.log_dir.clone());
        spawner.sandbox_paths = self.sandbox_paths;
        let io = Arc::new(SharedIo::new(self.config.limits().clone(), spawner));
        let deps = Arc::new(UpstreamDependencies::new(io, self.cache, self.pins));
        let pool = Pool(Arc::new(PoolState {
            config: ArcSwap::default(),
            log_dir: self.log_dir,
            registry: Registry::new(deps, LoginStore::new(self.tokens)),
            interceptor_factory: Mutex::default(),
            agents: RwLock::default(),
            warm: Arc::default(),
            changing: Mutex::default(),
            session_hasher: Default::default(),
            meanings: Meanings::new(self.search),
            scripts: ScriptPermits::default(),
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

    /// A builder, for a pool with a persistent cache, stored logins or log files.
    pub fn builder(config: Config) -> PoolBuilder {
        PoolBuilder {
            config,
            cache: Arc::new(MemoryCache::default()),
            tokens: Arc::new(MemoryTokenStore::default()),
            log_dir: None,
            pins: Pins(Arc::new(MemoryPinStore::default())),
            sandbox_paths: SandboxPaths::default(),
            search: SearchHost::default(),
        }
    }

    /// The agent of this name. The top level of the config is the agent `default`.
    pub fn agent(&self, name: &str) -> Result<Agent, Error> {
        let registered = self
            .0
            .agents
            .read()
            .get(name)
            .cloned()
            .ok_or_else(|| Error::UnknownAgent(name.to_owned()))?;
        Ok(Agent {
            identity: None,
            principal: None,
            pool: self.0.clone(),
            registered,
            scope: Scope::default(),
            handlers: Default::default(),
        })
    }

    /// Adds an agent, or replaces its spec. Only the servers that changed restart, and their calls
    /// in flight finish on the old connections.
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
    /// `limits` keep the values that the pool began with. The files that variables name are read on
    /// the calling thread, while calls go on under the old config.
    pub fn reload(&self, config: Config) {
        let _changing = self.0.changing.lock();
        self.apply(Arc::new(config));
    }

    /// Gives every agent, present and future, an interceptor made by `factory`.
    #[doc(hidden)]
    pub fn attach(&self, factory: Arc<dyn InterceptorFactory>) {
        let _changing = self.0.changing.lock();
        *self.0.interceptor_factory.lock() = Some(factory);
        self.apply(self.config());
    }

    /// The factory that [`attach`](Self::attach) was given.
    #[doc(hidden)]
    pub fn interceptor_factory(&self) -> Option<Arc<dyn InterceptorFactory>> {
        self.0.interceptor_factory.lock().clone()
    }

    /// Makes `config` the config in force, and replans every agent. The caller holds `changing`.
    fn apply(&self, config: Arc<Config>) {
        self.0.config.store(config.clone());
        self.0.warm.set_limit(config.settings().max_agents);
        self.0.registry.deps.osv.configure(config.settings().osv.clone());
        *self.0.registry.deps.io.spawner.sandbox_paths.config_files.lock() =
            config.files().to_vec();
        // These leases last until the end, so that a shared server that moves between agents keeps
        // running.
        let _leases = self.0.registry.all();
        for name in config.agent_names() {
            self.plan_agent(name, None, &config);
        }
        for agent in self.all_agents().iter().filter(|agent| config.agent(&agent.name).is_none()) {
            let runtime_spec = agent.state.lock().runtime_spec.clone();
            match runtime_spec {
                Some(spec) => self.plan_agent(&agent.name, Some(spec), &config),
                None => agent.change_plan(|| self.remove(agent)),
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

    /// Call this in a forked child, which must then neither use nor drop the pool. It closes the
    /// child's copy of the pipe whose end tells the watchdog that the parent has died.
    #[doc(hidden)]
    #[cfg(unix)]
    pub fn release_in_forked_child(&self) {
        self.0.registry.deps.io.spawner.release_in_forked_child();
    }

    /// Where the servers' stderr is logged.
    #[doc(hidden)]
    pub fn log_dir(&self) -> Option<&Path> {
        self.0.log_dir.as_deref()
    }

    /// The names of the agents, in order.
    #[doc(hidden)]
    pub fn agent_names(&self) -> Vec<String> {
        self.0.agents.read().keys().cloned().collect()
    }

    /// Stops a user's own copies of servers, once their calls have ended.
    #[doc(hidden)]
    pub fn end_user(&self, user: &str) {
        for agent in self.all_agents() {
            let is_own = |scope: &Scope, _: &mut _| scope.user.as_deref() == Some(user);
            let views: Vec<_> = agent.state.lock().views.extract_if(is_own).collect();
            views.iter().for_each(|(_, view)| view.retire());
        }
    }

    /// The status of every agent's servers. Asking starts no server.
    pub fn status(&self) -> Vec<ServerStatus> {
        self.all_agents().iter().flat_map(|agent| agent.status()).collect()
    }

    /// Stops an agent's servers, once their calls have ended or `limits.drain` has passed. An agent
    /// from [`put_agent`](Self::put_agent) is forgotten; an agent from the config starts again when
    /// it is next used.
    pub async fn shutdown_agent(&self, name: &str) {
        let mut upstreams: Vec<_> = {
            let _changing = self.0.changing.lock();
            let Ok(Agent { registered, .. }) = self.agent(name) else { return };
            let views = registered.retire_views();
            if self.0.config.load().agent(name).is_none() {
                self.remove(&registered);
            }
            views
                .iter()
                .flat_map(|view| &view.servers)
                .map(|handle| handle.upstream.clone())
                .collect()
        };
        upstreams.retain(|upstream| !upstream.is_watched());
        self.stop(&upstreams, self.limits().drain).await;
    }

    /// Stops every server, once its calls have ended or `limits.drain` has passed, and forgets
    /// every agent.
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
        let _ = tokio::time::timeout(BACKGROUND_TASKS_WAIT, io.tasks.wait()).await;
        io.spawner.wait_until_idle().await;
    }

    async fn stop(&self, upstreams: &[Arc<Upstream>], drain: Duration) {
        let stops = upstreams.iter().map(|upstream| async {
            upstream.drain(drain).await;
            // Another agent may have leased the upstream in the meantime.
            if !upstream.is_watched() {
                upstream.stop().await;
            }
        });
        join_all(stops).await;
    }

    /// Adds or replans the agent `name`, from `runtime_spec` if there is one and else from
    /// `config`.
    fn plan_agent(&self, name: &str, runtime_spec: Option<AgentSpec>, config: &Arc<Config>) {
        let spec = runtime_spec.clone().map(|spec| config.with_defaults(spec));
        let Some(spec) = spec.as_ref().or_else(|| config.agent(name)) else { return };
        let registered =
            self.agent(name).map_or_else(|_| RegisteredAgent::new(name), |agent| agent.registered);
        registered.state.lock().runtime_spec = runtime_spec;
        let interceptor = match self.interceptor_factory() {
            Some(factory) => Some(factory.interceptor(config, name, spec)),
            None => interceptor::without_policy(config, spec),
        };
        let plan =
            Arc::new(AgentPlan::new(&registered, spec, config, interceptor, &self.0.meanings));
        registered.change_plan(|| registered.replan(&self.0.registry, plan));
        // A shutdown does not wait for a reload, so it may have removed the agent meanwhile.
        let mut agents = self.0.agents.write();
        if registered.state.lock().plan.is_some() {
            agents.insert(name.to_owned(), registered);
        }
    }

    fn remove(&self, agent: &RegisteredAgent) {
        agent.mark_removed();
        self.0.agents.write().remove(&agent.name);
    }

    fn all_agents(&self) -> Vec<Arc<RegisteredAgent>> {
        self.0.agents.read().values().cloned().collect()
    }
}

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.agents.read().keys()).finish()
    }
}
