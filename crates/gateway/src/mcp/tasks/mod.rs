//! Records who owns each task that a server started. A task id works only for its owner.

mod stored;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use mcpool::internal::calls::{Route, TaskHandle, TaskOrigin};
use parking_lot::Mutex;
use tokio::time::Instant;

pub(super) use self::stored::{StoredTasks, forget_earlier};

/// How long a task is remembered after its last use. Servers may keep tasks for ever.
const REMEMBERED_FOR: Duration = Duration::from_secs(24 * 3600);
/// Beyond this many tasks, an owner's least recently used task is forgotten.
const TASKS_PER_OWNER: usize = 4096;

/// The principal, the agent and the session.
pub(super) type TaskOwner = [String; 3];

/// The upstream, the process and the server's own id, which together name one task at a time.
type TaskKey = ([u8; 32], usize, String);

/// Where a task runs.
#[derive(Clone)]
pub(super) struct Task {
    pub server: String,
    pub upstream: [u8; 32],
    pub handle: Arc<TaskHandle>,
    /// The call that started the task, for policy.
    pub origin: Arc<TaskOrigin>,
    used: Instant,
}

impl Task {
    pub fn new(route: &Route, origin: Arc<TaskOrigin>, handle: Arc<TaskHandle>) -> Self {
        let (server, upstream) = (route.server().to_owned(), route.upstream_key());
        Self { server, upstream, handle, origin, used: Instant::now() }
    }

    fn key(&self) -> TaskKey {
        (self.upstream, self.handle.process(), self.handle.id().to_owned())
    }
}

#[derive(Default)]
struct TaskIndex {
    /// Each owner's tasks, by the id that the owner knows. A task stays here after the server has
    /// reused its id, so that the owner's id is not given to another task.
    owned: HashMap<TaskOwner, HashMap<String, Task>>,
    /// The task that each key now names. A remote server that has restarted may reuse an id.
    current: HashMap<TaskKey, Arc<TaskHandle>>,
    /// Numbers the tasks whose ids had to be changed.
    last_renamed: u64,
}

impl TaskIndex {
    fn is_current(&self, task: &Task) -> bool {
        self.current.get(&task.key()).is_some_and(|handle| Arc::ptr_eq(handle, &task.handle))
    }

    fn forget(&mut self, owner: &TaskOwner, id: &str) {
        let Some(tasks) = self.owned.get_mut(owner) else { return };
        let task = tasks.remove(id);
        if tasks.is_empty() {
            self.owned.remove(owner);
        }
        if let Some(task) = task.filter(|task| self.is_current(task)) {
            self.current.remove(&task.key());
        }
    }

    /// Forgets the owner's oldest task if it has too many, and expired tasks if the map would
    /// otherwise grow.
    fn make_room(&mut self, owner: &TaskOwner) {
        let all = self
            .owned
            .iter()
            .flat_map(|(owner, tasks)| tasks.iter().map(move |(id, task)| (owner, id, task)));
        let is_growing = self.current.len() == self.current.capacity()
            || (self.owned.len() == self.owned.capacity() && !self.owned.contains_key(owner));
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
    /// owner already has a task with that id, here or among the `stored` ones.
    pub async fn register(
        &self,
        owner: TaskOwner,
        task: Task,
        stored: Option<&StoredTasks<'_>>,
    ) -> String {
        // From here on, the server's id means this task and no earlier one.
        self.0.lock().current.insert(task.key(), task.handle.clone());
        let mut id = task.handle.id().to_owned();
        loop {
            let is_stored = match stored {
                Some(stored) => stored.contains(&id).await,
                None => false,
            };
            let index = &mut *self.0.lock();
            if !is_stored && index.owned.get(&owner).is_none_or(|it| !it.contains_key(&id)) {
                index.make_room(&owner);
                index.owned.entry(owner).or_default().insert(id.clone(), task);
                return id;
            }
            index.last_renamed += 1;
            id = format!("{}.{}.{}", task.handle.id(), task.server, index.last_renamed);
        }
    }

    /// Records a task from the store, unless the server has given its id to a later task.
    pub fn restore(&self, owner: TaskOwner, id: &str, task: Task) {
        let index = &mut *self.0.lock();
        index.make_room(&owner);
        if !index.current.contains_key(&task.key()) {
            index.forget(&owner, id);
            index.current.insert(task.key(), task.handle.clone());
            index.owned.entry(owner).or_default().insert(id.to_owned(), task);
        }
    }

    /// The owner's task with this id, unless the server has given its own id to a later task.
    pub fn find(&self, owner: &TaskOwner, id: &str) -> Option<Task> {
        let mut index = self.0.lock();
        let task = index.owned.get_mut(owner)?.get_mut(id)?;
        task.used = Instant::now();
        Some(task.clone()).filter(|task| index.is_current(task))
    }

    pub fn ids(&self, owner: &TaskOwner) -> Vec<String> {
        self.0.lock().owned.get(owner).into_iter().flat_map(HashMap::keys).cloned().collect()
    }
}
