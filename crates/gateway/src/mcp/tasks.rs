//! Tasks, passed through between peers of one era. A task id works only for its owner.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use mcpool::internal::{Origin, Reply, Route};
use mcpool_wire::json::{self, Object};
use mcpool_wire::{Era, Key, Kind, Message, Method, RpcError};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{Exchange, Outcome, Refusal, Response};

/// Servers may keep a task for ever; its owner is remembered this long after it was last used.
const REMEMBERED_FOR: Duration = Duration::from_secs(24 * 3600);
/// Past this, an owner's least recently used task is forgotten.
const TASKS_PER_OWNER: usize = 4096;

/// The principal, the agent and the session.
type Owner = [String; 3];

#[derive(Clone)]
struct Task {
    server: String,
    upstream: [u8; 32],
    own_id: String,
    origin: Arc<Origin>,
    used: Instant,
}

#[derive(Default)]
struct Table {
    /// By the id that the owner knows.
    owned: HashMap<Owner, HashMap<String, Task>>,
    /// Whose each upstream's ids are now. A restarted server may give an id out again.
    holders: HashMap<([u8; 32], String), (Owner, String)>,
}

impl Table {
    fn forget(&mut self, owner: &Owner, id: &str) {
        let Some(tasks) = self.owned.get_mut(owner) else { return };
        if let Some(task) = tasks.remove(id) {
            self.holders.remove(&(task.upstream, task.own_id));
        }
        if tasks.is_empty() {
            self.owned.remove(owner);
        }
    }

    fn make_room(&mut self, owner: &Owner) {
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

#[derive(Default)]
pub(crate) struct Tasks(Mutex<Table>);

impl Tasks {
    /// Gives the id that the owner will know it by: the server's own, unless that is taken.
    fn adopt(&self, owner: Owner, route: &Route, request: &Message, own_id: &str) -> String {
        let mut table = self.0.lock();
        let key = (route.upstream_key(), own_id.to_owned());
        if let Some((holder, id)) = table.holders.get(&key).cloned() {
            table.forget(&holder, &id);
        }
        table.make_room(&owner);
        let tasks = table.owned.entry(owner.clone()).or_default();
        let mut id = own_id.to_owned();
        while tasks.contains_key(&id) {
            id = format!("{id}.{}", route.server());
        }
        tasks.insert(
            id.clone(),
            Task {
                server: route.server().to_owned(),
                upstream: key.0,
                own_id: key.1.clone(),
                origin: route.as_origin(request),
                used: Instant::now(),
            },
        );
        table.holders.insert(key, (owner, id.clone()));
        id
    }

    fn find(&self, owner: &Owner, id: &str) -> Option<Task> {
        let mut table = self.0.lock();
        let task = table.owned.get_mut(owner)?.get_mut(id)?;
        task.used = Instant::now();
        Some(task.clone())
    }

    fn ids(&self, owner: &Owner) -> Vec<String> {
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

impl Exchange<'_> {
    /// Records the task that a result announces, if it does.
    pub(super) fn adopt_task(self, route: &Route, reply: &Reply) -> Response {
        let created = reply.message.get(Key::Task).unwrap_or_default();
        let own_id = match reply.era {
            Era::Legacy => {
                json::get_text(created, "taskId").filter(|_| self.request.get(Key::Task).is_some())
            }
            Era::Modern => {
                reply.message.text(Key::TaskId).filter(|_| reply.message.has_result_type("task"))
            }
        };
        let Some(own_id) = own_id else { return self.translate(reply, &[]) };
        let id =
            json::quote(&self.shared.tasks.adopt(self.task_owner(), route, self.request, &own_id));
        match reply.era {
            Era::Legacy => {
                self.translate(reply, &[(Key::Task, &json::with(created, "taskId", Some(&id)))])
            }
            Era::Modern => self.translate(reply, &[(Key::TaskId, &id)]),
        }
    }

    pub(super) async fn relay_task(self) -> Outcome {
        let _counted = self.count_call()?;
        let id = self.required(Key::TaskId)?;
        let reply = self.route_to_task(&id)?.send(self.request, &self).await?;
        let (id, related) = (json::quote(&id), Object::new().text("taskId", &id).finish());
        let mut changes = vec![(Key::TaskId, &id[..]), (Key::RelatedTask, &related[..])];
        changes.retain(|(key, _)| reply.message.get(*key).is_some());
        Ok(self.translate(&reply, &changes))
    }

    /// A server's own list would show other clients' tasks, so each of the owner's is looked up.
    pub(super) async fn list_tasks(self) -> Outcome {
        let _counted = self.count_call()?;
        let look_up = async |id: String| {
            let request =
                Message::from_frame(mcpool_wire::request(b"0", Method::GetTask, b"{}")).ok()?;
            let reply =
                self.route_to_task(&id).ok()?.send(&request, self.client).await.ok()?.message;
            (reply.kind() == Kind::Result)
                .then(|| json::with(reply.body(), "taskId", Some(&json::quote(&id))))
        };
        let tasks =
            join_all(self.shared.tasks.ids(&self.task_owner()).into_iter().map(look_up)).await;
        Ok(self.result(Object::new().raw("tasks", json::array(tasks.into_iter().flatten()))))
    }

    fn route_to_task(self, id: &str) -> Result<Route, Refusal> {
        let unknown =
            || RpcError::invalid_params("Task not found: it has expired, or is not this caller's.");
        let task = self.shared.tasks.find(&self.task_owner(), id).ok_or_else(unknown)?;
        let route =
            self.access.agent.route_to(&task.server, &task.own_id)?.for_task_of(task.origin);
        Ok(Some(route).filter(|route| route.upstream_key() == task.upstream).ok_or_else(unknown)?)
    }

    fn task_owner(self) -> Owner {
        let agent = &self.access.agent;
        [&*self.access.principal.id, agent.name(), agent.session().unwrap_or_default()]
            .map(str::to_owned)
    }
}
