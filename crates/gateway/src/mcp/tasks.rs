//! Records who owns each task that a server started. A task id works only for its owner.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use mcpool::internal::calls::{Route, TaskOrigin};

use mcpool_wire::Message;
use parking_lot::Mutex;
use tokio::time::Instant;

/// How long a task is remembered after its last use. Servers may keep tasks for ever.
const REMEMBERED_FOR: Duration = Duration::from_secs(24 * 3600);
/// Beyond this many tasks, an owner's least recently used task is forgotten.
const TASKS_PER_OWNER: usize = 4096;

/// The principal, the agent and the session.
pub(super) type TaskOwner = [String; 3];

/// Where a task runs.
#[derive(Clone)]
pub(super) struct Task {
    pub server: String,
    pub upstream: [u8; 32],
    /// The server's own id for the task.
    pub upstream_id: String,
    /// The call that started the task, for policy.
    pub origin: Arc<TaskOrigin>,
    used: Instant,
}

#[derive(Default)]
struct TaskIndex {
    /// Each owner's tasks, by the id that the owner knows.
    owned: HashMap<TaskOwner, HashMap<String, Task>>,
    /// The owner and the owner's id for each upstream and id of the upstream's own. A restarted
    /// server may reuse an id.
    holders: HashMap<([u8; 32], String), (TaskOwner, String)>,
}

impl TaskIndex {
    fn forget(&mut self, owner: &TaskOwner, id: &str) {
        let Some(tasks) = self.owned.get_mut(owner) else { return };
        if let Some(task) = tasks.remove(id) {
            self.holders.remove(&(task.upstream, task.upstream_id));
        }
        if tasks.is_empty() {
            self.owned.remove(owner);
        }
    }

    /// Forgets the owner's oldest task if it has too many, and expired tasks if the map would
    /// otherwise grow.
    fn make_room(&mut self, owner: &TaskOwner) {
        let all = self
            .owned
            .iter()
            .flat_map(|(owner, tasks)| tasks.iter().map(move |(id, task)| (owner, id, task)));
        let is_growing = self.holders.len() == self.holders.capacity();
        let expired = all
            .take_while(|_| is_growing)
            .filter(|(.., task)| task.used.elapsed() > REMEMBERED_FOR);
        let full = self.owned.get(owner).filter(|tasks| tasks.len() >= TASKS_PER_OWNER);
        let oldest = full
            .and_then(|tasks| tasks.iter().min_by_key(|(_, task)| task.used))
            .map(|(id, task)| (owner, id, task));
        let due: Vec<_> =
            expired.chain(oldest).map(|(owner, id, _)| (owner.clone(), id.clone())).collect();
        due.iter().for_each(|(owner, id)| self.forget(owner, id));
    }
}

/// The tasks of all callers.
#[derive(Default)]
pub(super) struct TaskRegistry(Mutex<TaskIndex>);

impl TaskRegistry {
    /// Records a new task, and returns the id that its owner will use: the server's own, unless the
    /// owner already has a task with that id.
    pub fn register(
        &self,
        owner: TaskOwner,
        route: &Route,
        request: &Message,
        upstream_id: &str,
    ) -> String {
        let mut index = self.0.lock();
        let key = (route.upstream_key(), upstream_id.to_owned());
        if let Some((holder, id)) = index.holders.get(&key).cloned() {
            index.forget(&holder, &id);
        }
        index.make_room(&owner);
        let tasks = index.owned.entry(owner.clone()).or_default();
        let mut id = upstream_id.to_owned();
        while tasks.contains_key(&id) {
            id = format!("{id}.{}", route.server());
        }
        tasks.insert(
            id.clone(),
            Task {
                server: route.server().to_owned(),
                upstream: key.0,
                upstream_id: key.1.clone(),
                origin: route.task_origin(request),
                used: Instant::now(),
            },
        );
        index.holders.insert(key, (owner, id.clone()));
        id
    }

    pub fn find(&self, owner: &TaskOwner, id: &str) -> Option<Task> {
        let mut index = self.0.lock();
        let task = index.owned.get_mut(owner)?.get_mut(id)?;
        task.used = Instant::now();
        Some(task.clone())
    }

    pub fn ids(&self, owner: &TaskOwner) -> Vec<String> {
        let mut ids: Vec<_> = self
            .0
            .lock()
            .owned
            .get(owner)
            .into_iter()
            .flat_map(|tasks| tasks.keys().cloned())
            .collect();
        ids.sort();
        ids
    }
}
