//! Keeps a task with the process that started it. Another process of the same server, a replica or
//! a later one, may give the same id to another client's task.

use std::fmt;
use std::sync::{Arc, Weak};
use std::time::Duration;

use mcpool_wire::json::{self, Object};
use mcpool_wire::{Era, Key, Kind, Message, Method, RpcError, code};
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::Call;
use super::attempt::Attempt;
use crate::net::{Cause, Fault};
use crate::upstream::connection::Connection;
use crate::upstream::instance::Instance;

/// A task that a server started, and where it runs.
pub struct TaskHandle {
    id: String,
    /// `None` for a task of the primary.
    replica: Option<Weak<Instance>>,
    connection: Weak<Connection>,
    /// Whether the server is a child, whose tasks end with the connection. A remote server may keep
    /// its tasks.
    is_child: bool,
    /// The task's `createdAt`, which tells it from a later task with the same id.
    created_at: Option<String>,
    ttl: Option<Duration>,
    /// How long the task keeps an idle process running after a request about it.
    lifetime: Duration,
    /// The keys of the task's latest questions, oldest first.
    pub(super) questions: Mutex<Vec<(String, QuestionState)>>,
}

/// What became of a question inside a task.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum QuestionState {
    /// The client has got the question.
    Shown,
    AnsweredByClient,
    AnsweredHere,
}

impl TaskHandle {
    /// The task that `reply` announces, if it does.
    pub(super) fn announced_by(
        reply: &Message,
        call: Call<'_>,
        instance: &Arc<Instance>,
        connection: &Arc<Connection>,
    ) -> Option<Arc<Self>> {
        reply.get(Key::Task).or(reply.get(Key::TaskId))?;
        let (task, ttl_key) = match connection.era() {
            Era::Legacy => (call.request.get(Key::Task).and(reply.get(Key::Task))?, "ttl"),
            Era::Modern => (reply.has_result_type("task").then(|| reply.body())?, "ttlMs"),
        };
        if reply.kind() != Kind::Result || call.task.is_some() {
            return None;
        }
        let ttl = json::get(task, ttl_key).and_then(json::number).map(Duration::from_millis);
        let longest = instance.server.config.max_timeout;
        let handle = Self {
            id: json::get_text(task, "taskId")?.into_owned(),
            replica: instance.is_replica.then(|| Arc::downgrade(instance)),
            connection: Arc::downgrade(connection),
            is_child: connection.transport.stdio().is_some(),
            created_at: json::get_text(task, "createdAt").map(Into::into),
            ttl,
            lifetime: ttl.map_or(longest, |ttl| ttl.min(longest)),
            questions: Mutex::default(),
        };
        connection.tasks.keep_until(&handle.id, Instant::now() + handle.lifetime);
        Some(Arc::new(handle))
    }

    /// A remote server's task that another process saw start.
    pub fn restored(id: String, created_at: String) -> Arc<Self> {
        Arc::new(Self {
            id,
            replica: None,
            connection: Weak::new(),
            is_child: false,
            created_at: Some(created_at),
            ttl: None,
            lifetime: Duration::ZERO,
            questions: Mutex::default(),
        })
    }

    /// The task's `createdAt`.
    pub fn created_at(&self) -> Option<&str> {
        self.created_at.as_deref()
    }

    /// How long the server said that it keeps the task.
    pub fn ttl(&self) -> Option<Duration> {
        self.ttl
    }

    /// The server's own id for the task.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// A number that two handles of one upstream share if their ids come from the same process.
    pub fn process(&self) -> usize {
        // A `Weak` keeps its allocation, so no other process can get the same address.
        match self.is_child {
            true => self.connection.as_ptr().addr(),
            false => self.replica.as_ref().map_or(0, |replica| replica.as_ptr().addr()),
        }
    }

    /// The instance that runs the task, unless the task is known to have ended with its process.
    pub(super) fn instance(&self, primary: &Arc<Instance>) -> Option<Arc<Instance>> {
        let instance = match &self.replica {
            Some(replica) => replica.upgrade().filter(|it| !it.lifecycle.is_stopped())?,
            None => primary.clone(),
        };
        let is_running = || self.connection.upgrade().is_some_and(|it| !it.retired.is_cancelled());
        (!self.is_child || is_running()).then_some(instance)
    }

    /// Runs an attempt of a request about this task, if the attempt's connection leads to the task.
    pub(super) async fn run(
        &self,
        attempt: &Attempt<'_>,
        started: Instant,
    ) -> Result<Message, Fault> {
        let connection = attempt.connection;
        let is_same_connection = std::ptr::eq(self.connection.as_ptr(), connection);
        if !is_same_connection && (self.is_child || !self.is_kept(attempt, started).await?) {
            return not_found().map_err(|error| Cause::Malformed(error).not_sent());
        }
        let reply = attempt.run(started).await?;
        match is_collected(attempt.call.request.method(), &reply, connection.era()) {
            true => connection.tasks.close(&self.id),
            false => connection.tasks.keep_until(&self.id, Instant::now() + self.lifetime),
        }
        Ok(reply)
    }

    /// Asks a remote server whether the id still means this task.
    async fn is_kept(&self, attempt: &Attempt<'_>, started: Instant) -> Result<bool, Fault> {
        let request = &self.request(Method::GetTask);
        let request = request.as_ref().map_err(|it| Cause::Malformed(it.clone()).not_sent())?;
        // The id may mean another client's task, whose messages this client must not get.
        let call = Call { request, caller: attempt.call.caller.client(), ..attempt.call };
        let reply = Attempt { call, continuation: None, ..*attempt }.run(started).await?;
        let created_at = json::get_text(reply.body(), "createdAt");
        Ok(created_at.is_some() && created_at.as_deref() == self.created_at.as_deref())
    }

    /// A request of mcpool's own about this task.
    pub(super) fn request(&self, method: Method) -> Result<Message, mcpool_wire::WireError> {
        let params = Object::new().text("taskId", &self.id).finish();
        Message::from_frame(mcpool_wire::request(b"0", method, &params))
    }
}

impl fmt::Debug for TaskHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TaskHandle").field(&self.id).finish()
    }
}

/// The reply to a request about a task that has ended with its process.
pub(super) fn not_found() -> Result<Message, mcpool_wire::WireError> {
    let message = "Task not found: the server has restarted since. Call the tool again if needed.";
    Message::from_frame(RpcError::invalid_params(message).reply(b"0"))
}

/// Whether the client has got all that it can get of a task.
fn is_collected(method: Method, reply: &Message, era: Era) -> bool {
    match method {
        Method::TaskResult => true,
        Method::CancelTask => reply.kind() == Kind::Result,
        Method::GetTask if reply.kind() == Kind::Error => {
            reply.error_code() == Some(code::INVALID_PARAMS)
        }
        Method::GetTask if era == Era::Modern => json::get_text(reply.body(), "status")
            .is_some_and(|status| ["completed", "failed", "cancelled"].contains(&&*status)),
        _ => false,
    }
}
