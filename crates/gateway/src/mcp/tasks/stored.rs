//! Keeps the tasks of remote servers in the store, so that their owners find them after a restart,
//! or on another node. If the store fails, a task works for as long as this process runs.

use std::sync::Arc;
use std::time::Duration;

use aws_lc_rs::digest::{SHA256, digest};
use mcpool::Agent;
use mcpool::internal::calls::{ListKind, Route, TaskHandle, TaskOrigin};
use mcpool_store::{Store, StoreError};
use mcpool_wire::Method;
use serde::{Deserialize, Serialize};

use super::TaskOwner;

/// The least and the most time that a task is kept, whatever its server says.
const SHORTEST_KEEP: Duration = Duration::from_secs(24 * 3600);
const LONGEST_KEEP: Duration = Duration::from_secs(30 * 24 * 3600);
/// The longest id that is stored. A database cannot index much more.
const MAX_ID_BYTES: usize = 1024;

/// What is stored of a task. The field names are part of the stored format.
#[derive(Serialize, Deserialize)]
struct TaskRecord {
    server: String,
    /// The digest of which server that name stood for.
    identity: String,
    /// The server's own id.
    id: String,
    created_at: String,
    /// The call that started the task, for policy.
    method: String,
    name: String,
    arguments: Option<String>,
}

/// The stored tasks of one owner.
pub(in crate::mcp) struct StoredTasks<'a> {
    store: &'a Store,
    owner: String,
}

impl<'a> StoredTasks<'a> {
    pub fn of(store: &'a Store, owner: &TaskOwner) -> Self {
        Self { store, owner: hex_digest(serde_json::json!(owner).to_string()) }
    }

    pub async fn contains(&self, id: &str) -> bool {
        self.load(id).await.is_some()
    }

    pub async fn ids(&self) -> Vec<String> {
        logged(self.store.tasks().ids(&self.owner).await).unwrap_or_default()
    }

    /// Saves the task that the owner knows by `id`, if it is a remote server's.
    pub async fn save(&self, id: &str, route: &Route, origin: &TaskOrigin, task: &TaskHandle) {
        let (Some(identity), Some(created_at), ..=MAX_ID_BYTES) =
            (route.remote_identity(), task.created_at(), id.len())
        else {
            return forget_earlier(self.store, route, task).await;
        };
        let record = TaskRecord {
            server: route.server().to_owned(),
            identity: hex::encode(identity),
            id: task.id().to_owned(),
            created_at: created_at.to_owned(),
            method: origin.method.name().to_owned(),
            name: origin.name.clone(),
            arguments: origin.arguments.as_ref().map(|it| String::from_utf8_lossy(it).into_owned()),
        };
        let record = serde_json::to_string(&record).unwrap_or_default();
        let keep_for = task.ttl().unwrap_or(LONGEST_KEEP).clamp(SHORTEST_KEEP, LONGEST_KEEP);
        let server_task = server_task(identity, task);
        logged(self.store.tasks().save(&self.owner, id, &server_task, &record, keep_for).await);
    }

    /// The route to the task that the owner knows by `id`, and the call that started it.
    pub async fn restore(
        &self,
        agent: &Agent,
        id: &str,
    ) -> Option<(Route, Arc<TaskOrigin>, Arc<TaskHandle>)> {
        let record = self.load(id).await?;
        let route = agent.route_to(&record.server, &record.id).ok()?;
        route.remote_identity().filter(|it| hex::encode(it) == record.identity)?;
        let tool = agent.route_within(&record.server, ListKind::Tools, &record.name).await.ok();
        let origin = TaskOrigin {
            method: Method::parse(&record.method)?,
            name: record.name,
            item: tool.and_then(|tool| tool.item().cloned()),
            arguments: record.arguments.map(Into::into),
        };
        Some((route, Arc::new(origin), TaskHandle::restored(record.id, record.created_at)))
    }

    async fn load(&self, id: &str) -> Option<TaskRecord> {
        let id = Some(id).filter(|id| id.len() <= MAX_ID_BYTES)?;
        serde_json::from_str(&logged(self.store.tasks().load(&self.owner, id).await)??).ok()
    }
}

/// Forgets any stored task whose id the server has now given to `task`, which is not stored.
pub(in crate::mcp) async fn forget_earlier(store: &Store, route: &Route, task: &TaskHandle) {
    if let Some(identity) = route.remote_identity() {
        logged(store.tasks().forget(&server_task(identity, task)).await);
    }
}

fn server_task(identity: [u8; 32], task: &TaskHandle) -> String {
    hex_digest([&identity[..], task.id().as_bytes()].concat())
}

fn hex_digest(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(digest(&SHA256, bytes.as_ref()))
}

fn logged<T>(outcome: Result<T, StoreError>) -> Option<T> {
    outcome.inspect_err(|error| tracing::warn!("cannot keep tasks in the store: {error}")).ok()
}
