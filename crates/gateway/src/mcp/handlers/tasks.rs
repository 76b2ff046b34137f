//! The `tasks/*` requests. Tasks pass through only between a client and a server of the same era.

use std::sync::Arc;

use futures_util::future::{BoxFuture, join_all};
use mcpool::internal::calls::{Answer, Caller, Client, Question, Reply, Route, TaskHandle};
use mcpool_wire::json::{self, Object};
use mcpool_wire::{Era, Key, Kind, Message, Method, RpcError, TASKS_EXTENSION, code};

use super::translate::translate;
use crate::mcp::context::RequestContext;
use crate::mcp::response::{Outcome, RequestError, Response};
use crate::mcp::tasks::{StoredTasks, Task, TaskOwner, forget_earlier};

/// Turns a server's final reply to a call into the response, and records the task if it starts one.
pub(super) async fn final_response(
    context: RequestContext<'_>,
    route: &Route,
    reply: &Reply,
) -> Response {
    match reply.task.as_ref().filter(|_| reply.era == context.client.era) {
        Some(task) => Box::pin(announce_task(context, route, reply, task)).await,
        None => translate(context, reply, &[]),
    }
}

async fn announce_task(
    context: RequestContext<'_>,
    route: &Route,
    reply: &Reply,
    handle: &Arc<TaskHandle>,
) -> Response {
    let (origin, stored) = (route.task_origin(context.request), stored_tasks(context));
    let task = Task::new(route, origin.clone(), handle.clone());
    let id = context.mcp.tasks.register(task_owner(context), task, stored.as_ref()).await;
    match stored {
        Some(stored) => stored.save(&id, route, &origin, handle).await,
        None => forget_earlier(&context.mcp.store, route, handle).await,
    }
    let (id, created) = (json::quote(&id), reply.message.get(Key::Task).unwrap_or_default());
    match reply.era {
        Era::Legacy => {
            translate(context, reply, &[(Key::Task, &json::with(created, "taskId", Some(&id)))])
        }
        Era::Modern => translate(context, reply, &[(Key::TaskId, &id)]),
    }
}

/// Relays a request about one task to the process that runs it.
pub(super) async fn relay_task(context: RequestContext<'_>) -> Outcome {
    let _permit = context.acquire_call_permit()?;
    if context.client.era == Era::Modern
        && !context.client.declares(&["extensions", TASKS_EXTENSION])
    {
        let required = json::with_path(b"{}", &["extensions", TASKS_EXTENSION], Some(b"{}"));
        let message = format!("This request needs the extension {TASKS_EXTENSION}; declare it.");
        let error = RpcError::new(code::MISSING_CAPABILITY, message);
        return Err(error.with_data(Object::new().raw("requiredCapabilities", required)).into());
    }
    let id = context.required(Key::TaskId)?;
    let caller = TaskCaller {
        context,
        id: json::quote(&id),
        related: Object::new().text("taskId", &id).finish(),
    };
    let reply = send_to_task(context, &id, context.request, &caller).await?;
    let mut changes = vec![(Key::TaskId, &caller.id[..]), (Key::RelatedTask, &caller.related[..])];
    changes.retain(|(key, _)| reply.message.get(*key).is_some());
    Ok(translate(context, &reply, &changes))
}

/// The caller of a request about a task. It puts the client's id for the task in the server's
/// notifications and questions, where the server's own id may mean another task to the client.
struct TaskCaller<'a> {
    context: RequestContext<'a>,
    /// The client's id for the task, as JSON.
    id: Vec<u8>,
    /// The `_meta` member that ties a message to the task.
    related: Vec<u8>,
}

impl Caller for TaskCaller<'_> {
    fn client(&self) -> &Client {
        self.context.client
    }

    fn notify(&self, notification: &Message) {
        let mut edit = notification.edit();
        for (key, value) in [(Key::TaskId, &self.id), (Key::RelatedTask, &self.related)] {
            if notification.get(key).is_some() {
                edit.set(key, value);
            }
        }
        if let Ok(renamed) = Message::from_frame(edit.finish()) {
            self.context.notify(&renamed);
        }
    }

    fn ask(&self, mut question: Question) -> BoxFuture<'_, Answer> {
        let path = ["_meta", Key::RelatedTask.name(), "taskId"];
        if json::path(&question.params, &path).is_some() {
            question.params = json::with_path(&question.params, &path, Some(&self.id)).into();
        }
        self.context.ask(question)
    }

    fn gone(&self) -> BoxFuture<'_, ()> {
        self.context.gone()
    }
}

/// Handles `tasks/list` by looking up each of the owner's tasks, because a server's own list would
/// show other clients' tasks.
pub(super) async fn list_tasks(context: RequestContext<'_>) -> Outcome {
    let _permit = context.acquire_call_permit()?;
    let look_up = async |id: String| {
        let request =
            Message::from_frame(mcpool_wire::request(b"0", Method::GetTask, b"{}")).ok()?;
        let reply = send_to_task(context, &id, &request, context.client).await.ok()?.message;
        (reply.kind() == Kind::Result)
            .then(|| json::with(reply.body(), "taskId", Some(&json::quote(&id))))
    };
    let mut ids =
        std::collections::BTreeSet::from_iter(context.mcp.tasks.ids(&task_owner(context)));
    if let Some(stored) = stored_tasks(context) {
        ids.extend(stored.ids().await);
    }
    let tasks = join_all(ids.into_iter().map(look_up)).await;
    Ok(context.result(Object::new().raw("tasks", json::array(tasks.into_iter().flatten()))))
}

/// Sends a request to the task that the caller knows by `id`.
async fn send_to_task(
    context: RequestContext<'_>,
    id: &str,
    request: &Message,
    caller: &dyn Caller,
) -> Result<Reply, RequestError> {
    let unknown =
        || RpcError::invalid_params("Task not found: it has expired, or is not this caller's.");
    let find = || context.mcp.tasks.find(&task_owner(context), id).ok_or_else(unknown);
    let agent = &context.access.agent;
    let find_with_route = || -> Result<_, RequestError> {
        let task = find()?;
        let route = agent.route_to(&task.server, task.handle.id())?;
        if route.upstream_key() == task.upstream {
            Ok((task, route))
        } else {
            Err(unknown().into())
        }
    };
    if find_with_route().is_err()
        && let Some(stored) = stored_tasks(context)
        && let Some((route, origin, handle)) = stored.restore(agent, id).await
    {
        context.mcp.tasks.restore(task_owner(context), id, Task::new(&route, origin, handle));
    }
    let (task, route) = find_with_route()?;
    let reply = route.for_task_of(task.origin, task.handle).send(request, caller).await?;
    // The server may have given the id to another client's task in the meantime.
    find()?;
    Ok(reply)
}

/// The caller's stored tasks. `None` for a session that ends with this process, since nobody could
/// come back for its tasks.
fn stored_tasks(context: RequestContext<'_>) -> Option<StoredTasks<'_>> {
    let is_lasting =
        context.access.has_stored_session() || context.session.is_none_or(|it| it.node().is_some());
    is_lasting.then(|| StoredTasks::of(&context.mcp.store, &task_owner(context)))
}

fn task_owner(context: RequestContext<'_>) -> TaskOwner {
    let agent = &context.access.agent;
    [&*context.access.principal.id, agent.name(), agent.session().unwrap_or_default()]
        .map(str::to_owned)
}
