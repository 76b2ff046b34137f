//! The state that serving MCP needs.

use std::sync::Arc;

use mcpool::Limits;
use mcpool::internal::build::thread_safe;
use mcpool::internal::calls::Budget;
use mcpool_policy::Audit;
use mcpool_store::Store;
use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;

use super::login_link::LoginLinks;
use super::questions::RequestStateStore;
use super::session::SessionRegistry;
use super::tasks::TaskRegistry;
use crate::cluster::Cluster;
use crate::telemetry::Telemetry;

/// The state of the MCP server, which all transports and connections share. It has no pool: each
/// request reaches servers through the agent that its caller was authorized for.
pub(crate) struct McpService {
    pub limits: Limits,
    pub sessions: Arc<SessionRegistry>,
    pub(super) request_states: RequestStateStore,
    pub(super) tasks: TaskRegistry,
    pub(super) store: Store,
    pub login_links: Arc<LoginLinks>,
    pub telemetry: Arc<Telemetry>,
    /// The memory budget for replies that clients have yet to read.
    pub reply_budget: Arc<Budget>,
    /// Set once the gateway listens, if its store is shared.
    pub cluster: Arc<OnceCell<Cluster>>,
    pub(super) audit: Audit,
    /// Cancelled when shutdown begins.
    pub draining: CancellationToken,
}

thread_safe!(
    McpService: limits sessions request_states tasks store login_links telemetry reply_budget
    cluster audit draining
);

impl McpService {
    /// Fails only if the system gives no random bytes.
    pub fn new(
        limits: &Limits,
        store: Store,
        sessions: Arc<SessionRegistry>,
        telemetry: Arc<Telemetry>,
        login_links: LoginLinks,
        audit: Audit,
    ) -> std::io::Result<Self> {
        Ok(Self {
            limits: limits.clone(),
            sessions,
            request_states: RequestStateStore::new()?,
            tasks: TaskRegistry::default(),
            store,
            login_links: Arc::new(login_links),
            telemetry,
            reply_budget: Budget::new(limits.buffered_bytes),
            cluster: Arc::default(),
            audit,
            draining: CancellationToken::new(),
        })
    }
}
