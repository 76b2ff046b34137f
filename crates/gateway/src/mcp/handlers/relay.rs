//! Relays requests to servers: tool calls, prompts, resource reads and completions.

use mcpool::internal::calls::{ListKind, ResolvedCall, Route};

use mcpool_wire::json::{self, Object};
use mcpool_wire::{Era, Key, Message, RpcError, code};

use super::tasks::final_response;
use super::translate::translate;
use super::{modern_call, observe, run_code, unlisted};
use crate::mcp::context::RequestContext;
use crate::mcp::modern;
use crate::mcp::response::{Outcome, RequestError};

/// Handles `tools/call` and `prompts/get`.
pub(super) async fn relay_named(context: RequestContext<'_>, kind: ListKind) -> Outcome {
    let _permit = context.acquire_call_permit()?;
    let name = context.required(Key::Name)?;
    for key in [Key::Arguments, Key::Meta] {
        if context.request.get(key).is_some_and(|value| !json::is_object(value)) {
            let message = format!("params.{} must be an object.", key.name());
            return Err(RpcError::invalid_params(message).into());
        }
    }
    if kind == ListKind::Tools && context.access.agent.rewrites_tools() {
        return Box::pin(relay_rewritten_tool(context, &name)).await;
    }
    let route = match context.access.agent.route(kind, &name).await {
        Ok(route) => route,
        Err(error) => return Box::pin(unrouted(context, kind, &name, error)).await,
    };
    context.offload_if_large(mirroring_cost(context.request, &route)).await;
    if let (Some(headers), Some(item)) = (context.headers, route.item()) {
        modern::check_params(context.request, item.mirrored(), headers)?;
    }
    relay(context, &route).await
}

/// The bytes that are read to find the arguments which a tool mirrors in headers.
fn mirroring_cost(request: &Message, route: &Route) -> usize {
    request.bytes().len().saturating_mul(route.item().map_or(0, |item| item.mirrored().len()))
}

/// Handles a call in search mode or to a repaired schema, by relaying the real call that it stands
/// for. Mirrored headers are not checked: the client saw another schema, and they are rebuilt.
async fn relay_rewritten_tool(context: RequestContext<'_>, name: &str) -> Outcome {
    let (agent, sent) =
        (&context.access.agent, context.request.get(Key::Arguments).unwrap_or(b"{}"));
    let (name, arguments) = match agent.resolve_call(name, sent).await? {
        ResolvedCall::Call { name, arguments } => (name, arguments),
        ResolvedCall::Code(code) => return Box::pin(run_code::run_code(context, code)).await,
        ResolvedCall::Answered { text, is_error } => {
            let content =
                json::array([Object::new().text("type", "text").text("text", &text).finish()]);
            return Ok(context.result(
                Object::new().raw("content", content).raw("isError", is_error.to_string()),
            ));
        }
    };
    let route = match agent.route(ListKind::Tools, &name).await {
        Ok(route) => route,
        Err(error) => return unrouted(context, ListKind::Tools, &name, error).await,
    };
    let name = json::quote(&name);
    let meant =
        context.request.edit().set(Key::Name, &name).set(Key::Arguments, &arguments).finish();
    let request = &Message::from_frame(meant).map_err(RpcError::from)?;
    context.offload_if_large(mirroring_cost(request, &route)).await;
    relay(RequestContext { request, ..context }, &route).await
}

/// Handles `resources/read`. If no list says which server has the resource, each server with
/// resources is tried in turn.
pub(super) async fn read_resource(context: RequestContext<'_>) -> Outcome {
    let _permit = context.acquire_call_permit()?;
    let uri = context.required(Key::Uri)?;
    let mut routes = context.access.agent.routes_to_resource(&uri).await?;
    if routes.len() > 1
        && context.initialized.is_none()
        && context.request.get(Key::RequestState).is_some()
    {
        modern_call::prepare_digest(context).await;
        routes.retain(|route| modern_call::has_request_state_for(context, route));
    }
    let mut first = None;
    for route in &routes {
        match relay(context, route).await {
            Ok(response) if response.error_code.is_none() => return Ok(response),
            outcome => first = first.or(Some(outcome)),
        }
    }
    first.unwrap_or_else(|| Err(context.no_such_resource(&uri).into()))
}

/// Handles `completion/complete`. The result is empty if no server can complete the reference.
pub(super) async fn complete(context: RequestContext<'_>) -> Outcome {
    let _permit = context.acquire_call_permit()?;
    let (agent, reference) =
        (&context.access.agent, context.request.get(Key::Ref).unwrap_or_default());
    let is_prompt = json::get_text(reference, "type").as_deref() == Some("ref/prompt");
    let key = if is_prompt { "name" } else { "uri" };
    let name = json::get_text(reference, key)
        .ok_or_else(|| RpcError::invalid_params("params.ref must name a prompt or a resource."))?;
    let route = match is_prompt {
        true => Some(
            agent
                .route(ListKind::Prompts, &name)
                .await
                .map_err(|error| unknown(ListKind::Prompts, error))?,
        ),
        false => agent.routes_to_resource(&name).await?.into_iter().next(),
    };
    if let Some(route) = route {
        // Rebuild the reference, so that it names nothing but what was looked up.
        let own = Object::new()
            .text("type", if is_prompt { "ref/prompt" } else { "ref/resource" })
            .text(key, route.name())
            .finish();
        let request = Message::from_frame(context.request.edit().set(Key::Ref, &own).finish())
            .map_err(RpcError::from)?;
        let reply = route.send(&request, &context).await?;
        if reply.message.error_code() != Some(code::METHOD_NOT_FOUND) {
            return Ok(translate(context, &reply, &[]));
        }
    }
    Ok(context.result(Object::new().raw("completion", r#"{"values":[]}"#)))
}

/// Sends the request along `route`, and records its metrics and span.
async fn relay(context: RequestContext<'_>, route: &Route) -> Outcome {
    let (observation, traced) = observe::observe(context, route);
    let request = traced.as_deref().unwrap_or(context.request);
    let outcome = send(RequestContext { request, ..context }, route).await;
    observation.end(observe::call_outcome(&outcome));
    outcome
}

async fn send(context: RequestContext<'_>, route: &Route) -> Outcome {
    if context.client.era == Era::Modern {
        return modern_call::relay_modern(context, route).await;
    }
    let reply = route.send(context.request, &context).await?;
    Ok(final_response(context, route, &reply).await)
}

async fn unrouted(
    context: RequestContext<'_>,
    kind: ListKind,
    name: &str,
    error: mcpool::Error,
) -> Outcome {
    unlisted::answer_unrouted(context, name, &error)
        .await
        .unwrap_or_else(|| Err(unknown(kind, error)))
}

/// Words a routing error for the client.
fn unknown(kind: ListKind, error: mcpool::Error) -> RequestError {
    match error {
        mcpool::Error::UnknownTool(name) => {
            let noun = if kind == ListKind::Tools { "tool" } else { "prompt" };
            RpcError::invalid_params(format!(
                "Unknown {noun}: {name:?}. List the {noun}s to see their names."
            ))
            .into()
        }
        other => other.into(),
    }
}
