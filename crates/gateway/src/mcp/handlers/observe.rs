//! Metrics and tracing for a request on its way to a server.

use mcpool::internal::calls::Route;
use mcpool_policy::internal::LiveCall;
use mcpool_wire::{Key, Message, json};

use crate::mcp::context::RequestContext;
use crate::mcp::response::{Outcome, RequestError};
use crate::telemetry::{CallInfo, CallOutcome, Observation, WatchedCall};

/// Starts measuring the request. If it is traced, also returns a copy to send instead, which names
/// mcpool's span as its parent.
pub(super) fn observe(
    context: RequestContext<'_>,
    route: &Route,
) -> (Observation, Option<Box<Message>>) {
    let mut observation = context.mcp.telemetry.observe(&CallInfo {
        agent: context.access.agent.name(),
        server: route.server(),
        name: route.name(),
        request: context.request,
        headers: context.headers,
    });
    if context.mcp.audit.live().is_watched() && !route.is_intercepted() {
        observation.watched = Some(watch(context, route));
    }
    let traced = observation.traceparent().and_then(|traceparent| {
        let meta = Some(context.request.get(Key::Meta).unwrap_or(b"{}"))
            .filter(|meta| json::is_object(meta))?;
        let meta = json::with(meta, "traceparent", Some(&json::quote(&traceparent)));
        Message::from_frame(context.request.edit().set(Key::Meta, &meta).finish()).ok()
    });
    (observation, traced.map(Box::new))
}

#[cold]
fn watch(context: RequestContext<'_>, route: &Route) -> Box<WatchedCall> {
    let (agent, method) = (&context.access.agent, context.request.method());
    let tool = format!("{}__{}", route.server(), route.name());
    let call = LiveCall::new(
        agent.name(),
        &agent.caller_context(),
        method.name(),
        (route.server(), &tool),
    );
    Box::new(WatchedCall { audit: context.mcp.audit.clone(), call })
}

pub(super) fn call_outcome(outcome: &Outcome) -> CallOutcome {
    match outcome {
        Ok(response) if response.is_tool_error => CallOutcome::ToolError,
        Ok(response) if response.error_code.is_none() => CallOutcome::Ok,
        Err(RequestError::Failed(failure)) => failure.kind().into(),
        _ => CallOutcome::ProtocolError,
    }
}
