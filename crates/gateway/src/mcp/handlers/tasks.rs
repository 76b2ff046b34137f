//! The `tasks/*` requests. Tasks pass through only between a client and a server of the same era.

use futures_util::future::join_all;
use mcpool::internal::calls::{Reply, Route};
use mcpool_wire::json::{self, Object};
use mcpool_wire::{Era, Key, Kind, Message, Method, RpcError};

use super::translate::translate;
use crate::mcp::context::RequestContext;
use crate::mcp::response::{Outcome, RequestError, Response};
use crate::mcp::tasks::TaskOwner;

/// Turns a server's final reply to a call into the response, and records the task if it starts one.
pub(super) fn final_response(
    context: RequestContext<'_>,
    route: &Route,
    reply: &Reply,
) -> Response {
    let may_be_task = reply.message.kind() == Kind::Result
        && reply.era == context.client.era
        && reply.message.get(Key::Task).or(reply.message.get(Key::TaskId)).is_some();
    match may_be_task {
        true => register_task(context, route, reply),
        false => translate(context, reply, &[]),
    }
}

/// Records the task that a result announces, if it does.
fn register_task(context: RequestContext<'_>, route: &Route, reply: &Reply) -> Response {
    let created = reply.message.get(Key::Task).unwrap_or_default();
    let upstream_id = match reply.era {
        Era::Legacy => {
            json::get_text(created, "taskId").filter(|_| context.request.get(Key::Task).is_some())
        }
        Era::Modern => {
            reply.message.text(Key::TaskId).filter(|_| reply.message.has_result_type("task"))
        }
    };
    let Some(upstream_id) = upstream_id else { return translate(context, reply, &[]) };
    let id = json::quote(&context.mcp.tasks.register(
        task_owner(context),
        route,
        context.request,
        &upstream_id,
    ));
    match reply.era {
        Era::Legacy => {
            translate(context, reply, &[(Key::Task, &json::with(created, "taskId", Some(&id)))])
        }
        Era::Modern => translate(context, reply, &[(Key::TaskId, &id)]),
    }
}

/// Relays a request about one task to the upstream that runs it.
pub(super) async fn relay_task(context: RequestContext<'_>) -> Outcome {
    let _permit = context.acquire_call_permit()?;
    let id = context.required(Key::TaskId)?;
    let reply = route_to_task(context, &id)?.send(context.request, &context).await?;
    let (id, related) = (json::quote(&id), Object::new().text("taskId", &id).finish());
    let mut changes = vec![(Key::TaskId, &id[..]), (Key::RelatedTask, &related[..])];
    changes.retain(|(key, _)| reply.message.get(*key).is_some());
    Ok(translate(context, &reply, &changes))
}

/// Handles `tasks/list` by looking up each of the owner's tasks, because a server's own list would
/// show other clients' tasks.
pub(super) async fn list_tasks(context: RequestContext<'_>) -> Outcome {
    let _permit = context.acquire_call_permit()?;
    let look_up = async |id: String| {
        let request =
            Message::from_frame(mcpool_wire::request(b"0", Method::GetTask, b"{}")).ok()?;
        let reply =
            route_to_task(context, &id).ok()?.send(&request, context.client).await.ok()?.message;
        (reply.kind() == Kind::Result)
            .then(|| json::with(reply.body(), "taskId", Some(&json::quote(&id))))
    };
    let tasks =
        join_all(context.mcp.tasks.ids(&task_owner(context)).into_iter().map(look_up)).await;
    Ok(context.result(Object::new().raw("tasks", json::array(tasks.into_iter().flatten()))))
}

fn route_to_task(context: RequestContext<'_>, id: &str) -> Result<Route, RequestError> {
    let unknown =
        || RpcError::invalid_params("Task not found: it has expired, or is not this caller's.");
    let task = context.mcp.tasks.find(&task_owner(context), id).ok_or_else(unknown)?;
    let route =
        context.access.agent.route_to(&task.server, &task.upstream_id)?.for_task_of(task.origin);
    Ok(Some(route).filter(|route| route.upstream_key() == task.upstream).ok_or_else(unknown)?)
}

fn task_owner(context: RequestContext<'_>) -> TaskOwner {
    let agent = &context.access.agent;
    [&*context.access.principal.id, agent.name(), agent.session().unwrap_or_default()]
        .map(str::to_owned)
}
