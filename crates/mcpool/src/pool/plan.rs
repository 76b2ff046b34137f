//! An agent's spec, with what it borrows and inherits filled in.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::client_env::ClientEnv;
use super::interceptor::Interceptor;
use super::registered_agent::RegisteredAgent;
use super::registry::ResolvedServer;
use crate::catalog::Naming;
use crate::config::{
    AgentSpec, Config, DEFAULT_AGENT, Expose, Exposure, ResolveError, ServerConfig, ServerEntry,
    Share,
};
use crate::llm::OpenAiSampler;

/// Everything about an agent that is the same for all its users and sessions.
pub(super) struct AgentPlan {
    pub agent: Weak<RegisteredAgent>,
    /// Set once a new config or spec has replaced this plan, or has removed the agent.
    pub is_outdated: AtomicBool,
    pub servers: Vec<ServerEntry>,
    pub naming: Naming,
    pub interceptor: Option<Arc<dyn Interceptor>>,
    pub exposure: Arc<Exposure>,
    /// The config's `sampler`, which answers for callers that cannot sample.
    pub sampler: Option<OpenAiSampler>,
    /// The narrowest `share` among the servers, which decides who needs a view of their own.
    pub narrowest_share: Share,
    /// How long a list or lookup waits for a server on its first attempt to connect.
    pub startup_wait: Duration,
}

/// A plan with the variables of its enabled servers expanded, for one client environment.
pub(super) struct ResolvedPlan {
    pub plan: Arc<AgentPlan>,
    /// Each enabled server as it is configured, and as it resolved.
    pub servers: Vec<(Arc<ServerConfig>, Result<ResolvedServer, ResolveError>)>,
}

impl ResolvedPlan {
    /// Reads the files that the variables name, and so must not run under a lock that calls take.
    pub fn new(plan: &Arc<AgentPlan>, client_env: Option<&ClientEnv>) -> Self {
        let servers = plan.servers.iter().filter_map(|entry| match entry {
            ServerEntry::Valid(config) if config.enabled => {
                let resolved = client_env.map_or_else(|| config.resolve(), |it| it.resolve(config));
                Some((config.clone(), resolved.map(ResolvedServer::new)))
            }
            _ => None,
        });
        Self { plan: plan.clone(), servers: servers.collect() }
    }
}

impl AgentPlan {
    pub fn new(
        agent: &Arc<RegisteredAgent>,
        spec: &AgentSpec,
        config: &Config,
        interceptor: Option<Arc<dyn Interceptor>>,
    ) -> Self {
        let top = config.agent(DEFAULT_AGENT);
        let borrow = |name: &String| {
            let found = top.and_then(|top| top.servers.iter().find(|entry| entry.name() == name));
            let reason =
                "it is borrowed under `servers`, but the top level has no server of that name"
                    .to_owned();
            found.cloned().unwrap_or(ServerEntry::Invalid { name: name.clone(), reason })
        };
        let is_shadowed = |name: &&String| spec.servers.iter().any(|own| own.name() == *name);
        let borrowed = spec.borrowed.iter().filter(|name| !is_shadowed(name)).map(borrow);
        let servers: Vec<_> = borrowed.chain(spec.servers.iter().cloned()).collect();
        let has = |share: &Share| {
            servers.iter().any(|entry| matches!(entry, ServerEntry::Valid(server) if server.enabled && server.share == *share))
        };
        let narrowest_share =
            [Share::Session, Share::User].into_iter().find(has).unwrap_or(Share::Agent);
        let tool_prefix =
            spec.tool_prefix.clone().or_else(|| top?.tool_prefix.clone()).unwrap_or_default();
        let exposure = Arc::new(Exposure {
            search: spec.expose.or_else(|| top?.expose) == Some(Expose::Search),
            keep_listed: spec
                .keep_listed
                .clone()
                .or_else(|| top?.keep_listed.clone())
                .unwrap_or_default(),
            dialect: spec.schema_dialect.or_else(|| top?.schema_dialect).flatten(),
        });
        let sampler = spec.sampler.as_ref().or_else(|| top?.sampler.as_ref());
        let sampler = sampler.map(|it| OpenAiSampler::at(it.endpoint.clone(), &it.model));
        Self {
            agent: Arc::downgrade(agent),
            is_outdated: AtomicBool::new(false),
            servers,
            interceptor,
            exposure,
            sampler,
            naming: Naming { tool_prefix, max_len: config.limits().name_length },
            narrowest_share,
            startup_wait: config.settings().startup_wait,
        }
    }
}
