//! An agent's spec, with what it borrows and inherits filled in.

use std::sync::Arc;
use std::time::Duration;

use super::interceptor::Interceptor;
use crate::catalog::Naming;
use crate::config::{AgentSpec, Config, DEFAULT_AGENT, Expose, Exposure, ServerEntry, Share};
use crate::llm::OpenAiSampler;

/// Everything about an agent that is the same for all its users and sessions.
pub(super) struct AgentPlan {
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

impl AgentPlan {
    pub fn new(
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
