//! An agent's spec, with what it borrows and inherits filled in.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::client_env::ClientEnv;
use super::interceptor::Interceptor;
use super::registered_agent::RegisteredAgent;
use super::registry::ResolvedServer;
use crate::catalog::Naming;
use crate::catalog::search::{Meaning, Meanings};
use crate::config::{
    AgentSpec, Config, DEFAULT_AGENT, DEFAULT_STARTUP_WAIT, DaemonSettings, Exposure, ResolveError,
    ServerConfig, ServerEntry, Share,
};
use crate::llm::OpenAiSampler;
use crate::upstream::Start;

/// How long the handshake of a client on the network waits for servers that are starting. Some
/// clients allow only ten seconds for it.
const HANDSHAKE_WAIT: Duration = Duration::from_secs(5);
/// How many times `daemon.handshake_wait` a handshake waits for a server that is served alone.
const SINGLE_HANDSHAKE_FACTOR: u32 = 3;

/// Everything about an agent that is the same for all its users and sessions.
pub(super) struct AgentPlan {
    pub agent: Weak<RegisteredAgent>,
    /// Set once a new config or spec has replaced this plan, or has removed the agent.
    pub is_outdated: AtomicBool,
    pub servers: Vec<ServerEntry>,
    /// The servers of a named agent that are the top level's in all but their filters and names.
    /// Local clients use the top level's copy of them, and its login.
    pub same_as_top_level: Vec<String>,
    pub presentation: Presentation,
    pub interceptor: Option<Arc<dyn Interceptor>>,
    /// The config's `sampler`, which answers for callers that cannot sample.
    pub sampler: Option<OpenAiSampler>,
    /// The model for search by meaning.
    pub meaning: Option<Arc<Meaning>>,
    /// The narrowest `share` among the servers, which decides who needs a view of their own.
    pub narrowest_share: Share,
    daemon: DaemonSettings,
}

/// A plan with the variables of its enabled servers expanded, for one local client or for none.
pub(super) struct ResolvedPlan {
    pub plan: Arc<AgentPlan>,
    /// Each enabled server as it is configured, and as it resolved.
    pub servers: Vec<(Arc<ServerConfig>, Result<ResolvedServer, ResolveError>)>,
    pub presentation: Presentation,
}

/// How a view shows its servers. It is the plan's, unless a client wants one server as it is.
#[derive(Clone)]
pub(super) struct Presentation {
    pub naming: Naming,
    pub exposure: Arc<Exposure>,
    /// How long a list or lookup waits for a server on its first attempt to connect.
    pub startup_wait: Duration,
    /// How long a handshake does. The server's instructions are then left out.
    pub handshake_wait: Duration,
}

impl ResolvedPlan {
    /// Reads the files that the variables name, and so must not run under a lock that calls take.
    pub fn new(plan: &Arc<AgentPlan>, client: Option<&ClientEnv>) -> Self {
        let servers = plan.servers_for(client).filter_map(|config| {
            let expanded = client.map_or_else(|| config.resolve(), |it| it.expand(config));
            let config = match &expanded {
                Ok(expanded) if !expanded.enabled => return None,
                Ok(expanded) if config.has_variable_switches() => {
                    let mut config = ServerConfig::clone(config);
                    config.tools = expanded.tools.clone();
                    Arc::new(config)
                }
                _ => config.clone(),
            };
            Some((config, expanded.map(|server| plan.resolved(server, client))))
        });
        let servers: Vec<_> = servers.collect();
        let mut presentation = plan.presentation.clone();
        if client.is_some_and(ClientEnv::is_editor) {
            presentation.handshake_wait = plan.daemon.handshake_wait;
        }
        if client.is_some_and(|client| client.server().is_some()) {
            presentation.naming.is_verbatim = true;
            presentation.naming.tool_prefix.clear();
            presentation.exposure = Arc::default();
            // No other server's tools wait meanwhile, and the editor has a timeout of its own.
            presentation.handshake_wait *= SINGLE_HANDSHAKE_FACTOR;
            if let ([(server, _)], DEFAULT_STARTUP_WAIT) = (&servers[..], presentation.startup_wait)
            {
                presentation.startup_wait = server.connect_timeout;
            }
        }
        Self { plan: plan.clone(), servers, presentation }
    }
}

impl AgentPlan {
    pub fn new(
        agent: &Arc<RegisteredAgent>,
        spec: &AgentSpec,
        config: &Config,
        interceptor: Option<Arc<dyn Interceptor>>,
        meanings: &Meanings,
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
            mode: spec.expose.or_else(|| top?.expose).unwrap_or_default(),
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
            same_as_top_level: match top
                .filter(|_| agent.name != DEFAULT_AGENT && config.agent(&agent.name).is_some())
            {
                Some(top) => servers
                    .iter()
                    .filter(|it| is_same_as_in(top, it))
                    .map(|it| it.name().into())
                    .collect(),
                None => Vec::new(),
            },
            servers,
            interceptor,
            presentation: Presentation {
                naming: Naming {
                    tool_prefix,
                    max_len: config.limits().name_length,
                    is_verbatim: false,
                },
                exposure,
                startup_wait: config.settings().startup_wait,
                handshake_wait: HANDSHAKE_WAIT,
            },
            sampler,
            meaning: spec
                .search
                .as_ref()
                .or_else(|| top?.search.as_ref())
                .and_then(|it| meanings.get(it)),
            narrowest_share,
            daemon: config.daemon(),
        }
    }

    /// The enabled servers that a local client gets, or else this process.
    pub fn servers_for<'a>(
        &'a self,
        client: Option<&'a ClientEnv>,
    ) -> impl Iterator<Item = &'a Arc<ServerConfig>> {
        let own = || std::env::current_dir().unwrap_or_default();
        let directory = client.map_or_else(own, |client| client.directory().to_owned());
        let wanted = client.and_then(ClientEnv::server);
        self.servers.iter().filter_map(move |entry| match entry {
            ServerEntry::Valid(server)
                if server.enabled
                    && wanted.is_none_or(|wanted| wanted == server.name)
                    && server.serves_directory(&directory) =>
            {
                Some(server)
            }
            _ => None,
        })
    }

    /// Readies an expanded server for the registry.
    fn resolved(&self, server: ServerConfig, client: Option<&ClientEnv>) -> ResolvedServer {
        let start = match client {
            Some(client) => Some(client.start_of(&server)),
            None => server.lazy.then_some(Start::Lazily),
        };
        let cache = start.map(|start| (start, server.portable_identities()));
        let Some(client) = client else { return ResolvedServer::new(server, cache, false) };
        let is_top_levels =
            self.same_as_top_level.contains(&server.name) && !client.has_own_login(&server.name);
        ResolvedServer::new(client.localize(server, self.daemon), cache, is_top_levels)
    }
}

/// Whether `entry` runs the same server as the top level's entry of its name, and nothing in it asks
/// for a copy for each agent.
fn is_same_as_in(top: &AgentSpec, entry: &ServerEntry) -> bool {
    let ServerEntry::Valid(server) = entry else { return false };
    let is_same = |other: &ServerEntry| {
        matches!(other, ServerEntry::Valid(other) if other.name == server.name
            && (Arc::ptr_eq(other, server) || other.fingerprint() == server.fingerprint()))
    };
    server.share == Share::Agent
        && server.section("share").is_none()
        && server.section("identity_header").is_none()
        && !matches!(server.credentials.auth, crate::config::Auth::Command { .. })
        && top.servers.iter().any(is_same)
}
