//! One process of a server, or one remote endpoint, with all that mcpool knows of it.

mod call_queue;
mod driver;
mod start_check;

use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Handle;

use self::call_queue::CallQueue;
pub(super) use self::call_queue::HeldSlots;
use self::start_check::StartCheck;
use super::connection::{DetectedProtocol, Lifecycle};
use super::dependencies::UpstreamDependencies;
use super::listing::ListKind;
use super::lists::{CachePlan, CachedListing, ListRefresher, Screener};
use super::questions::{InteractiveTools, QuestionLimits};
use super::server_info::ServerInfo;
use super::status::{ServerState, ServerStatus};
use super::watchers::Watchers;
use crate::base::thread_safe::thread_safe;
use crate::config::ServerConfig;

/// The idle timeout of a replica whose server has none. A replica is only for a busy moment.
const REPLICA_IDLE_TIMEOUT: Duration = Duration::from_secs(60);
const SHOWN_WARNINGS: usize = 20;

/// The parts of one server process. The calls and the driver task share it.
pub(super) struct Instance {
    pub server: Arc<ServerInfo>,
    /// Empty for a replica.
    pub watchers: Arc<Watchers>,
    pub lifecycle: Arc<Lifecycle>,
    pub lists: ListRefresher,
    pub questions: Arc<QuestionLimits>,
    pub interactive: Arc<InteractiveTools>,
    pub queue: CallQueue,
    pub is_replica: bool,
    start_check: StartCheck,
    idle_timeout: Option<Duration>,
    deps: Arc<UpstreamDependencies>,
    started: std::sync::Once,
}

thread_safe!(
    Instance: server watchers lifecycle lists questions interactive queue is_replica start_check
    idle_timeout deps started
);

impl Instance {
    /// An upstream's first instance.
    pub fn primary(
        server: Arc<ServerInfo>,
        cache: Option<CachePlan>,
        deps: Arc<UpstreamDependencies>,
    ) -> Arc<Self> {
        let interactive = Arc::new(InteractiveTools::new(server.config.clone()));
        Arc::new(Self::new(server, cache, None, interactive, deps))
    }

    /// Another instance of the same server, which skips the era probe where it can.
    pub fn replica(&self) -> Arc<Self> {
        let (server, protocol) = (self.server.clone(), self.lifecycle.protocol());
        Arc::new(Self {
            is_replica: true,
            idle_timeout: self.idle_timeout.or(Some(REPLICA_IDLE_TIMEOUT)),
            ..Self::new(server, None, protocol, self.interactive.clone(), self.deps.clone())
        })
    }

    fn new(
        server: Arc<ServerInfo>,
        cache: Option<CachePlan>,
        protocol: Option<DetectedProtocol>,
        interactive: Arc<InteractiveTools>,
        deps: Arc<UpstreamDependencies>,
    ) -> Self {
        let watchers = Arc::new(Watchers::default());
        let lifecycle = Arc::new(Lifecycle::new(server.clone(), watchers.clone(), protocol));
        let screener = Screener::new(server.clone(), watchers.clone(), deps.pins.clone());
        let cached = cache.map(|plan| CachedListing::new(server.clone(), deps.cache.clone(), plan));
        let io = deps.io.clone();
        Self {
            lists: ListRefresher::new(server.clone(), io, lifecycle.clone(), screener, cached),
            questions: Arc::new(QuestionLimits::new(server.config.clone())),
            queue: CallQueue::new(server.config.max_concurrent_calls),
            is_replica: false,
            start_check: StartCheck::default(),
            idle_timeout: server.config.idle_timeout,
            server,
            watchers,
            lifecycle,
            interactive,
            deps,
            started: std::sync::Once::new(),
        }
    }

    /// Spawns the driver task, unless that has been done.
    pub fn start(self: &Arc<Self>, runtime: &Handle) {
        self.started.call_once(|| {
            self.lifecycle.begin_first_attempt();
            self.deps.io.tasks.spawn_on(self.clone().drive(), runtime);
        });
    }

    /// The instance's status. `config` is the server as `agent` configured it.
    pub fn status(&self, agent: &str, config: &ServerConfig) -> ServerStatus {
        let status =
            self.lifecycle.status(ServerStatus::idle(agent, &config.name, Some(config), None));
        // Read after the lifecycle, so that a connected server always shows its lists.
        let listing = self.lists.screener().listing();
        let (counts, mut own_warnings) = (self.questions.counts(), self.start_check.warnings());
        own_warnings.extend(self.interactive.warning());
        let lists = listing.iter().flat_map(|listing| &listing.lists);
        let tools = listing.iter().flat_map(|listing| &listing.list(ListKind::Tools).items);
        let screened = || listing.iter().map(|listing| &listing.screened);
        let sanitize = |text: &String| self.server.sanitize(text);
        ServerStatus {
            state: match status.state {
                // The driver has not yet decided whether the server can stay asleep.
                ServerState::Asleep if listing.is_none() && self.started.is_completed() => {
                    ServerState::Connecting
                }
                state => state,
            },
            era: listing.as_ref().map(|listing| listing.era.name().to_owned()),
            tools: tools.clone().filter(|tool| config.tools.admits(&tool.key)).count(),
            sampling: counts.sampling,
            elicitation: counts.elicitation,
            withheld: screened().flat_map(|it| &it.withheld).map(sanitize).collect(),
            findings: screened().flat_map(|it| it.findings.clone()).collect(),
            warnings: (own_warnings.iter().chain(screened().flat_map(|it| &it.warning)))
                .chain(lists.flat_map(|list| &list.notes))
                .map(sanitize)
                .chain(tools.filter_map(|tool| tool.repair_warning()).map(|it| sanitize(&it)))
                .take(SHOWN_WARNINGS)
                .collect(),
            ..status
        }
    }
}
