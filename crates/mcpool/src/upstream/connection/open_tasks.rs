//! The tasks that were started on a connection and that their clients may still come back for.

use std::collections::HashMap;

use mcpool_wire::Method;
use mcpool_wire::json::{self, Object};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::Connection;
use crate::base::deadline::timeout;

/// Beyond this many open tasks, a new one does not keep the process running.
const MAX_OPEN_TASKS: usize = 4096;

/// The open tasks by id, each with the time at which it counts as abandoned. A task lives in its
/// process, so a process that has one is not stopped for being idle or old.
#[derive(Default)]
pub(crate) struct OpenTasks(Mutex<HashMap<String, Instant>>);

impl OpenTasks {
    pub fn keep_until(&self, id: &str, until: Instant) {
        let (mut tasks, now) = (self.0.lock(), Instant::now());
        if tasks.len() >= MAX_OPEN_TASKS {
            tasks.retain(|_, until| now < *until);
        }
        if tasks.len() < MAX_OPEN_TASKS || tasks.contains_key(id) {
            tasks.insert(id.to_owned(), until);
        }
    }

    pub fn close(&self, id: &str) {
        self.0.lock().remove(id);
    }

    pub fn contains(&self, id: &str) -> bool {
        self.0.lock().contains_key(id)
    }

    pub fn is_empty(&self) -> bool {
        let now = Instant::now();
        self.0.lock().values().all(|until| *until <= now)
    }
}

impl Connection {
    /// Whether a task must keep the process running. An abandoned task does so for as long as the
    /// server says that it is working.
    pub async fn has_open_tasks(&self) -> bool {
        while self.tasks.is_empty() {
            let Some(id) = self.tasks.0.lock().keys().next().cloned() else { return false };
            let request = self.request(Method::GetTask, Object::new().text("taskId", &id));
            match timeout(self.targets.server.config.retry.check_timeout, request).await {
                Ok(Ok(task)) if json::get(task.body(), "status") == Some(b"\"working\"") => break,
                Ok(Ok(_)) if self.tasks.is_empty() => self.tasks.close(&id),
                Ok(Ok(_)) => {}
                _ => return false,
            }
        }
        true
    }
}
